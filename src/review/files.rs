//! The prompts, findings and logs that a batch keeps, in the shapes of sync-sdd.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::base::user_files::Records;
use crate::base::{text, user_files, yaml};
use crate::brief::Brief;
use crate::core::review::{AgentKind, PlannedAgent, whole_name};
use crate::core::{Outcome, Panel, Report, Stage, Task};
use crate::finalize::words_of;
use crate::findings::answer::Inspection;
use crate::outbound::removed::Removed;
use crate::repo::Snapshot;
use crate::runner::{find_removed, log_name, read_log};
use crate::store::Store;

/// Stands in an inspector's recorded prompt for the part that all of them have.
const SEE_METHOD: &str = "(The method and the scores stand here. `shared-prompt.md` has them.)";

/// Writes a batch's files, where they lie until it is archived.
pub struct BatchFiles<'a> {
    pub open: Records,
    /// Takes the shared prompts whole. It is in the state directory.
    pub prompts: PathBuf,
    pub snapshot: &'a Snapshot,
    /// That of the review whose issues this one carries.
    pub earlier: Option<Snapshot>,
}

impl BatchFiles<'_> {
    /// Writes each shard's shared prompt, which in the repository only names the diff and the documents.
    pub fn write_shared_prompts(&self, brief: &Brief) -> Result<()> {
        let mut files = Vec::new();
        for ((number, whole), paths) in (1..).zip(&brief.shared).zip(&brief.plan.shards) {
            let name =
                if number == 1 { "shared-prompt.md".into() } else { format!("shared-prompt.{number}.md") };
            user_files::record(&self.prompts.join(&name), &**whole)?;
            let mut outline = outline(brief, self.snapshot, paths, &name, &self.prompts);
            if let Some(method) = brief.method().filter(|_| number == 1) {
                outline += &format!("\n## The method and the scores\n\n{method}\n");
            }
            files.push((name, outline));
        }
        self.open.write(&files)
    }

    pub fn write_inspector_prompts(&self, prompts: Vec<(String, Value)>) -> Result<()> {
        self.write(prompts, Value::Null).map(drop)
    }

    /// Writes the [`findings`] and the logs of failures. Returns what these and the report must not quote.
    pub fn write_results(
        &self,
        store: &Arc<Store>,
        mut files: Vec<(String, Value)>,
        panel: &Panel,
        report: &Report,
    ) -> Result<Removed> {
        let attempts = panel.agents().flat_map(|agent| &agent.attempts);
        for attempt in
            attempts.filter(|a| matches!(a.outcome(), Outcome::EngineFailure | Outcome::LevelFailure))
        {
            let name = log_name(&attempt.started.agent, attempt.started.attempt);
            files.extend(read_log(store, &report.run, &name)?.map(|log| (name, log.into())));
        }
        self.write(files, words_of(report))
    }

    /// Writes texts as they are and other values as YAML, each without what the change removed.
    fn write(&self, files: Vec<(String, Value)>, more: Value) -> Result<Removed> {
        let mut removed = Removed::default();
        let all = Value::from_iter(files.iter().map(|(_, content)| content.clone()).chain([more]));
        if let Some(earlier) = &self.earlier {
            // Once `gc` has taken that snapshot, only the base tells what was removed.
            let _ = find_removed(&mut removed, &self.snapshot.since(earlier), all.clone());
        }
        find_removed(&mut removed, self.snapshot, all)?;
        let render = |(name, mut content): (String, Value)| {
            removed.hide_within(&mut content);
            Ok((name, if let Value::String(text) = content { text } else { yaml::write(&content)? }))
        };
        self.open.write(&files.into_iter().map(render).collect::<Result<Vec<_>>>()?)?;
        Ok(removed)
    }
}

fn outline(brief: &Brief, snapshot: &Snapshot, paths: &[String], name: &str, prompts: &Path) -> String {
    let list = |heading: &str, items: Vec<&String>| {
        let lines: String = items.iter().map(|item| format!("- {}\n", text::plain_line(item))).collect();
        if lines.is_empty() { lines } else { format!("\n## {heading}\n\n{lines}") }
    };
    let (library, base) = (&brief.library, snapshot.base.as_deref().unwrap_or("an empty tree"));
    let place = prompts.iter().skip(prompts.iter().count().saturating_sub(3)).collect::<PathBuf>().join(name);
    format!(
        "# What the inspectors were given\n\n\
         They read the diff of these files against {base}, and the documents below.\n\
         The whole prompt is `{}` in assize's state directory, until `assize gc` removes it.\n{}{}{}{}",
        place.display(),
        list("Changed files", paths.iter().collect()),
        list(
            "Changed files that were not for review",
            brief.plan.skipped.iter().map(|file| &file.path).collect()
        ),
        list("Guidelines", library.guidelines.iter().map(|(path, _)| path).collect()),
        list("References", library.references.iter().map(|(path, _)| path).collect()),
    )
}

/// The file name and text of each inspector's own prompt. Its shards have the same one.
pub fn inspector_prompts(brief: &Brief, tasks: &[Task]) -> Vec<(String, Value)> {
    let method = brief.method();
    let own = |own: &str| method.as_ref().map_or(own.into(), |method| own.replacen(method, SEE_METHOD, 1));
    let inspectors = tasks.iter().filter(|task| task.stage == Stage::Inspectors);
    let named =
        inspectors.map(|task| (format!("{}.md", whole_name(&task.agent)), json!(own(&task.prompt.own))));
    Vec::from_iter(named.collect::<IndexMap<_, _>>())
}

/// The manifest of dynamic inspectors, and what each inspector found.
pub fn findings(planned_agents: &[PlannedAgent], panel: &Panel) -> Vec<(String, Value)> {
    let (mut manifest, mut files) = (IndexMap::new(), Vec::new());
    for planned in planned_agents.iter().filter(|planned| planned.kind.stage() == Stage::Inspectors) {
        if let AgentKind::Dynamic { inspector, .. } = &planned.kind {
            let name = whole_name(&planned.agent);
            manifest.insert(name, format!("{name}|{}\n", inspector.description));
        }
        let Some(answer) = panel.answer(&planned.agent) else { continue };
        let mut file =
            json!({"scope": planned.agent, "issues": Inspection::read(answer).unwrap_or_default().issues});
        for finding in file["issues"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            finding.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        for (key, value) in answer.as_object().into_iter().flatten() {
            if file.get(key).is_none() {
                file[key] = value.clone();
            }
        }
        files.push((format!("findings-{}.yaml", planned.agent), file));
    }
    let manifest = format!("DYNAMIC_COUNT:{}\n{}", manifest.len(), String::from_iter(manifest.into_values()));
    files.push(("dynamic-manifest.md".into(), manifest.into()));
    files
}
