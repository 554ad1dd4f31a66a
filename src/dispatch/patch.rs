//! Takes a fixer's patch from its answer, through `verify`, to the work tree.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Run, Setup};
use crate::base::{blocking, disk, sha256, text};
use crate::pipeline::Role;
use crate::repo::{self, Snapshot};

pub const CLASH: &str = "the fix no longer applies to the work tree";

pub struct Patch {
    text: String,
    pub files: Vec<String>,
    /// The fixer's snapshot with the patch applied.
    pub after: Snapshot,
}

impl Patch {
    pub fn read(answer: &Value, before: &Snapshot) -> Result<Self, String> {
        let text = answer.as_str().unwrap_or_default().to_owned();
        match blocking(|| anyhow::Ok((repo::patch_files(&text)?, before.with_patch(&text)?))) {
            Ok((files, after)) => Ok(Self { text, files, after }),
            Err(error) => Err(format!("the fixer's patch is unusable: {error:#}")),
        }
    }

    /// Puts the patch into the work tree. The inner error says why it stays out.
    pub async fn apply(&self, run: &Run, setup: &Setup, role: &Role) -> Result<Result<(), String>> {
        let records = setup.home().record_dirs();
        if let Some(record) =
            self.files.iter().find(|file| records.iter().any(|dir| Path::new(file).starts_with(dir)))
        {
            return Ok(Err(format!("the fixer edited {record}, which is a record of reviews")));
        }
        let verify: Vec<_> = role.verify.iter().map(|command| command.words()).collect();
        let output = match run.run_commands(setup, role, &self.after, &verify).await {
            Ok(ran) => {
                ran.iter().find(|ran| !ran.success).map(|ran| format!("{}\n{}", ran.stdout, ran.stderr))
            }
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(output) = output {
            return Ok(Err(format!(
                "verify failed: {}",
                text::tail(setup.secrets.redact(&output).trim(), 1_500)
            )));
        }
        blocking(|| {
            let (repo, store, patch) = (&setup.policy.repo, &self.after.store, &self.text);
            // Only a note made before a crash tells our own edit from a work tree that never had the fault.
            let intent = run.dir().join(format!("applying-{:.16}", sha256(patch)));
            let applied = match repo.is_applied(store, patch)? {
                true if intent.exists() => Ok(()),
                true => {
                    Err("it already reads as the fix would leave it, so it is not the code that was reviewed"
                        .into())
                }
                false => {
                    disk::write(&intent, "")?;
                    repo.apply(store, patch)?.inspect_err(|_| drop(std::fs::remove_file(&intent)))
                }
            };
            Ok(applied.map_err(|why| format!("{CLASH}: {why}")))
        })
    }
}
