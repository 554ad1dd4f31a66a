//! The patches that fixers have made for a run, and what has become of each.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::findings::{FindingView, Group};
use crate::repo::{Fix, Snapshot};
use crate::run::{ReviewJob, Run};

#[derive(Default, Serialize, JsonSchema)]
pub struct Patches {
    /// In the order of their issues.
    patches: Vec<PatchEntry>,
    /// The last fix, which is the one that can be taken back.
    last_fix: Option<LastFix>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PatchState {
    /// It has passed `verify`, and is not in the work tree.
    Ready,
    Applied,
    Failed,
}

#[derive(Serialize, JsonSchema)]
struct PatchEntry {
    /// The issue.
    id: String,
    state: PatchState,
    /// What `confirmed` names it by. Null where there is no patch.
    key: Option<String>,
    /// Why it failed, with the output of `verify`, or why it was not applied.
    problem: Option<String>,
    /// Empty where the fixer made no patch, or `gc` has removed it.
    files: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct LastFix {
    /// What `confirmed` names it by.
    key: String,
    ids: Vec<String>,
}

/// The files before and after an issue's patch, be that sound or not.
pub(super) fn trees_of(
    ReviewJob { fixes, subject, .. }: &ReviewJob,
    id: &str,
) -> Option<(Snapshot, Snapshot)> {
    let sound = fixes.patches.get(id).map(|patch| (&patch.before, &patch.after));
    let (before, after) = sound.or(fixes.failed.get(id).map(|patch| (&patch.before, &patch.after)))?;
    let [before, after] = [before, after].map(|tree| subject.snapshot.with_tree(tree));
    (before.is_kept() && after.is_kept()).then_some((before, after))
}

impl Patches {
    pub fn of(run: &Run) -> Result<Self> {
        let Some(job) = run.job.review() else { return Ok(Self::default()) };
        let (fixes, mut patches) = (&job.fixes, Vec::new());
        for FindingView { issue, group, .. } in FindingView::all_of(&run.report) {
            let id = &issue.finding.id;
            let (state, problem) = match (group, fixes.failure(&issue)) {
                (Group::Fixed, _) => (PatchState::Applied, None),
                (Group::Open, problem) if fixes.patches.contains_key(id) => (PatchState::Ready, problem),
                (Group::Open, problem @ Some(_)) => (PatchState::Failed, problem),
                _ => continue,
            };
            let fix = trees_of(job, id).map(|(before, after)| Fix::between(&before, after)).transpose()?;
            let (key, files) = (fix.as_ref().map(Fix::id), fix.map(|fix| fix.files()).unwrap_or_default());
            patches.push(PatchEntry { id: id.clone(), state, key, problem, files });
        }
        let last_fix = fixes.last().map(|fix| LastFix { key: fix.name.clone(), ids: fix.ids() });
        Ok(Self { patches, last_fix })
    }
}
