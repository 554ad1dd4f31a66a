//! One unit's row in the ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Envelope, Grounds, Judgement, Objection, Return, Stamps, Verdict};
use crate::base::text;

/// A rejection in this cycle escalates the unit to the user.
pub const MOST_CYCLES: u32 = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    #[default]
    Pending,
    Rejected,
    Escalated,
    Approved,
    /// It was approved, and has changed before it was advanced.
    Lapsed,
    Advanced,
    /// It was advanced, and has changed since.
    Stale,
    Skipped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Row {
    /// A unit within another is `outer/inner`.
    pub name: String,
    pub status: Standing,
    /// The cycle of its last review, or 0 before the first and after `unblock`.
    #[schemars(range(max = 3))]
    pub reviewer_cycles: u32,
    pub returns: Vec<Return>,
    /// HEAD when it was first advanced, which is where the next unit begins.
    pub commit: Option<String>,
    /// Why its approval no longer stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    /// What it was held to and no longer is. That takes `amend`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weakened: Vec<String>,
    /// The objections that nobody has answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objections: Vec<Objection>,
    /// What its last review rested on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grounds: Option<Grounds>,
    /// What an amendment since that review has accepted in their place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amended: Option<Grounds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub underway: Option<Underway>,
}

/// A review whose reviewer was asked, and of which nothing is recorded yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Underway {
    pub run: String,
    /// A hash of the work that it is of.
    pub work: String,
}

impl Row {
    pub fn is_closed(&self) -> bool {
        matches!(self.status, Standing::Advanced | Standing::Skipped)
    }

    /// Whether later units have to wait for it. A stale unit holds up none, since later units may change its files.
    pub(super) fn holds_up(&self) -> bool {
        !self.is_closed() && self.status != Standing::Stale
    }

    pub(super) fn is_within(&self, unit: &str) -> bool {
        self.name.strip_prefix(unit).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The review that gave it its status.
    pub fn latest(&self) -> Option<&Return> {
        self.returns.last().filter(|_| self.status != Standing::Pending && self.holds_up())
    }

    /// The cycle that its next review would be.
    pub fn next_cycle(&self) -> u32 {
        if self.status == Standing::Rejected {
            self.reviewer_cycles.saturating_add(1).min(MOST_CYCLES)
        } else {
            1
        }
    }

    /// What has become of the work since its last review.
    pub fn changed(&self, now: &Grounds) -> Vec<String> {
        // Each review has a handover of its own.
        let now = Grounds { deliverables: self.deliverables(), ..now.clone() };
        self.grounds.iter().flat_map(|then| then.changes(&now, true)).collect()
    }

    /// Ends the review that was under way, and adds these objections to those that stand.
    pub(super) fn keep(&mut self, objections: Vec<Objection>) {
        self.underway = None;
        for objection in objections {
            objection.add_to(&mut self.objections);
        }
    }

    pub(super) fn record(&mut self, judgement: Judgement, grounds: Grounds, run: &str, at: &str) -> Return {
        let Judgement { verdict, checklist, findings, answered, objections } = judgement;
        let (unit, cycle) = (&self.name, self.next_cycle());
        let is_last_straw = verdict == Verdict::Reject && cycle == MOST_CYCLES;
        let verdict = if is_last_straw { Verdict::Escalate } else { verdict };
        let (standing, status, next_action) = match verdict {
            Verdict::Approve => (Standing::Approved, "approved", format!("run `assize gate advance {unit}`")),
            Verdict::Reject => (
                Standing::Rejected,
                "rejected",
                format!("make the fixes, then run `assize gate review {unit}`"),
            ),
            Verdict::Escalate => (
                Standing::Escalated,
                "escalated-to-user",
                format!("show the user every return; only their word allows `assize gate unblock {unit}`"),
            ),
        };
        let attestation = (verdict == Verdict::Approve).then(|| {
            let [items, checks] = [(checklist.len(), "item"), (grounds.criteria.checks.len(), "check")]
                .map(|(count, noun)| text::count(count, noun));
            format!("{unit} meets its exit criteria: {items} satisfied with evidence, {checks} passed")
        });
        let returned = Return {
            verdict,
            reviewer_cycle: cycle,
            handover: Envelope {
                role: format!("workflow-reviewer-{unit}"),
                cycle,
                status: status.into(),
                next_action,
            },
            checklist,
            findings,
            answered,
            changed: self.changed(&grounds),
            attestation,
            run: run.into(),
            digest: grounds.digest(),
            at: at.into(),
        };
        (self.status, self.reviewer_cycles, self.grounds, self.amended) =
            (standing, cycle, Some(grounds), None);
        self.objections.clear();
        self.keep(objections);
        self.returns.push(returned.clone());
        returned
    }

    /// Those of the handover that its last review had.
    pub fn deliverables(&self) -> Stamps {
        self.grounds.as_ref().map(|grounds| grounds.deliverables.clone()).unwrap_or_default()
    }
}
