//! The prompts, findings and logs that a batch keeps, in the shapes of sync-sdd.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::Dispatcher;
use crate::base::{disk, yaml};
use crate::brief::Brief;
use crate::findings::answer::Inspection;
use crate::pipeline::review::{Duty, Seat, whole_name};
use crate::pipeline::{Outcome, Panel, Stage, Task};

/// The largest log that is copied into a batch.
const MOST_LOG_BYTES: u64 = 64 << 20;

pub fn write_shared_prompts(dir: &Path, brief: &Brief) -> Result<()> {
    for (number, shared) in (1..).zip(&brief.shared) {
        let name = if number == 1 { "shared-prompt.md".into() } else { format!("shared-prompt.{number}.md") };
        disk::write(&dir.join(name), shared.as_bytes())?;
    }
    Ok(())
}

/// The file name and text of each inspector's own prompt. Its shards have the same one.
pub fn inspector_prompts(tasks: &[Task]) -> IndexMap<String, String> {
    let inspectors = tasks.iter().filter(|task| task.stage == Stage::Inspectors);
    inspectors.map(|task| (format!("{}.md", whole_name(&task.agent)), task.prompt.own.clone())).collect()
}

/// Writes the manifest of dynamic inspectors, and what each inspector found.
pub fn write_findings(dir: &Path, seats: &[Seat], panel: &Panel) -> Result<()> {
    let mut manifest = IndexMap::new();
    for seat in seats.iter().filter(|seat| seat.duty.stage() == Stage::Inspectors) {
        if let Duty::Dynamic { inspector, .. } = &seat.duty {
            let name = whole_name(&seat.agent);
            manifest.insert(name, format!("{name}|{}\n", inspector.description));
        }
        let Some(answer) = panel.answer(&seat.agent) else { continue };
        let mut file =
            json!({"scope": seat.agent, "issues": Inspection::read(answer).unwrap_or_default().issues});
        for (key, value) in answer.as_object().into_iter().flatten() {
            if file.get(key).is_none() {
                file[key] = value.clone();
            }
        }
        disk::write(&dir.join(format!("findings-{}.yaml", seat.agent)), yaml::write(&file)?)?;
    }
    let count = manifest.len();
    disk::write(
        &dir.join("dynamic-manifest.md"),
        format!("DYNAMIC_COUNT:{count}\n{}", String::from_iter(manifest.into_values())),
    )
}

pub fn write_failure_logs(dir: &Path, dispatcher: &Dispatcher, run: &str, panel: &Panel) -> Result<()> {
    let attempts = panel.agents().flat_map(|agent| &agent.attempts);
    for attempt in attempts.filter(|a| matches!(a.outcome(), Outcome::EngineFailure | Outcome::LevelFailure))
    {
        let path = dispatcher.log_path(run, &attempt.started.agent, attempt.started.attempt);
        if let (Some(log), Some(name)) = (disk::read(&path, MOST_LOG_BYTES)?, path.file_name()) {
            disk::write(&dir.join(name), log)?;
        }
    }
    Ok(())
}
