//! What a review's run remembers of its fixes. Trees are those of its snapshot's store.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::Millis;
use crate::findings::{Decision, Issue};
use crate::repo::Fix;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FixLog {
    /// The sound patch that a fixer made for each issue.
    pub patches: BTreeMap<String, KeptPatch>,
    /// The last patch of each issue that has no sound one, if it failed `verify`. It is only ever shown.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failed: BTreeMap<String, FailedPatch>,
    /// The fixes that are in the work tree, the oldest first.
    pub applied: Vec<AppliedFix>,
    /// Journalled before any file is written, so that a later command can find out what came of it.
    pub under_way: Option<FixStep>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptPatch {
    pub before: String,
    pub after: String,
    /// Somebody has seen it, so no other patch may be applied in its place unseen.
    pub was_shown: bool,
    /// A hash of the last tree with this patch that passed `verify`, and of those commands.
    pub verified: String,
}

impl KeptPatch {
    /// What somebody who has seen it names it by.
    pub fn key(&self) -> String {
        Fix::id_between(&self.before, &self.after)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedPatch {
    pub before: String,
    pub after: String,
    pub reason: String,
}

/// All that one call of `fix` wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedFix {
    /// The name under which the store has its edits.
    pub name: String,
    pub at: Millis,
    pub before: String,
    pub after: String,
    pub issues: Vec<FixedIssue>,
}

impl AppliedFix {
    /// The ids of the issues that it fixed.
    pub fn ids(&self) -> Vec<String> {
        self.issues.iter().map(|issue| issue.id.clone()).collect()
    }

    /// The files that it changed.
    pub fn files(&self) -> BTreeSet<String> {
        self.issues.iter().flat_map(|issue| issue.files.clone()).collect()
    }
}

/// An issue with the files of its patch, and with the decision and the reason that it had before.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FixedIssue {
    pub id: String,
    pub files: Vec<String>,
    pub decision: Option<Decision>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixStep {
    Apply(AppliedFix),
    Undo(AppliedFix),
}

impl FixStep {
    pub fn fix(&self) -> &AppliedFix {
        let (Self::Apply(fix) | Self::Undo(fix)) = self;
        fix
    }

    /// The name of its edits.
    pub fn name(&self) -> String {
        match self {
            Self::Apply(fix) => fix.name.clone(),
            Self::Undo(fix) => format!("{}-undo", fix.name),
        }
    }
}

impl FixLog {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The fix that is being written or taken back, or else the last that was applied.
    pub fn last(&self) -> Option<&AppliedFix> {
        self.under_way.as_ref().map(FixStep::fix).or(self.applied.last())
    }

    /// Why the last fix of an issue failed, if it did.
    pub fn failure(&self, issue: &Issue) -> Option<String> {
        let of_verify = self.failed.get(&issue.finding.id).map(|patch| &patch.reason);
        of_verify.or(issue.resolution_note.as_ref().filter(|_| issue.has_failed_fix())).cloned()
    }

    /// The trees that it needs.
    pub fn trees(&self) -> impl Iterator<Item = &String> {
        let fixes = self.applied.iter().chain(self.under_way.as_ref().map(FixStep::fix));
        let patches = self.patches.values().flat_map(|patch| [&patch.before, &patch.after]);
        let failed = self.failed.values().flat_map(|patch| [&patch.before, &patch.after]);
        fixes.flat_map(|fix| [&fix.before, &fix.after]).chain(patches).chain(failed)
    }
}
