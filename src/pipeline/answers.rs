//! What counts as an answer at each stage.

use serde_json::Value;

use super::{Stage, critique, gate};
use crate::base::secrets::Secrets;
use crate::findings::answer::{Audit, Briefing, Inspection};
use crate::findings::document;
use crate::levels::{Cause, Failure};

/// The valid answer that `text` holds. Nothing else makes an attempt a success.
pub fn read_answer(stage: Stage, text: &str) -> Result<Value, Failure> {
    if text.trim().is_empty() {
        return Err(Failure::new(Cause::Empty, "the answer is empty"));
    }
    let read = |key, check: fn(&Value) -> Result<(), String>| {
        let document = document::last(text, key)?;
        check(&document).map(|()| document)
    };
    let answer = match stage {
        Stage::Briefer => read("dynamic", |document| Briefing::read(document).map(drop)),
        Stage::Inspectors => read("issues", |document| Inspection::read(document).map(drop)),
        Stage::Auditor => read("issues", |document| Audit::read(document).map(drop)),
        Stage::Fixer => Ok(Value::String(text.to_owned())),
        Stage::Critic => read("findings", |document| critique::Answer::read(document).map(drop)),
        Stage::Gate => read("verdict", |document| gate::Answer::read(document).map(drop)),
    };
    answer.map_err(|reason| Failure::new(Cause::Unparsable, reason))
}

pub fn check_answer(stage: Stage, text: &str) -> Result<(), String> {
    read_answer(stage, text).map(drop).map_err(|failure| failure.reason)
}

/// [`read_answer`] without secrets. A fixer's patch stays as it is, since its secrets are the work tree's own.
pub fn read_redacted(stage: Stage, text: &str, secrets: &Secrets) -> Result<Value, Failure> {
    if stage == Stage::Fixer {
        return read_answer(stage, text);
    }
    let mut answer = read_answer(stage, &secrets.redact(text))?;
    secrets.redact_within(&mut answer);
    Ok(answer)
}
