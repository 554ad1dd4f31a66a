//! The prompts, findings and logs that a batch keeps, in the shapes of sync-sdd.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::Dispatcher;
use super::logs::log_name;
use crate::base::user_files::Records;
use crate::base::yaml;
use crate::brief::Brief;
use crate::findings::answer::Inspection;
use crate::pipeline::review::{Duty, Seat, whole_name};
use crate::pipeline::{Outcome, Panel, Stage, Task};

/// The file name and text of each shard's shared prompt.
pub fn shared_prompts(brief: &Brief) -> Vec<(String, &str)> {
    let name =
        |number| if number == 1 { "shared-prompt.md".into() } else { format!("shared-prompt.{number}.md") };
    (1..).zip(&brief.shared).map(|(number, shared)| (name(number), &**shared)).collect()
}

/// The file name and text of each inspector's own prompt. Its shards have the same one.
pub fn inspector_prompts(tasks: &[Task]) -> Vec<(String, String)> {
    let inspectors = tasks.iter().filter(|task| task.stage == Stage::Inspectors);
    let named = inspectors.map(|task| (format!("{}.md", whole_name(&task.agent)), task.prompt.own.clone()));
    Vec::from_iter(named.collect::<IndexMap<_, _>>())
}

/// Writes the manifest of dynamic inspectors, and what each inspector found.
pub fn write_findings(active: &Records, seats: &[Seat], panel: &Panel) -> Result<()> {
    let (mut manifest, mut files) = (IndexMap::new(), Vec::new());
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
        files.push((format!("findings-{}.yaml", seat.agent), yaml::write(&file)?));
    }
    let manifest = format!("DYNAMIC_COUNT:{}\n{}", manifest.len(), String::from_iter(manifest.into_values()));
    files.push(("dynamic-manifest.md".into(), manifest));
    active.write(&files)
}

pub fn write_failure_logs(active: &Records, dispatcher: &Dispatcher, run: &str, panel: &Panel) -> Result<()> {
    let attempts = panel.agents().flat_map(|agent| &agent.attempts);
    for attempt in attempts.filter(|a| matches!(a.outcome(), Outcome::EngineFailure | Outcome::LevelFailure))
    {
        let name = log_name(&attempt.started.agent, attempt.started.attempt);
        if let Some(log) = dispatcher.read_log(run, &name)? {
            active.write(&[(name, log)])?;
        }
    }
    Ok(())
}
