//! Keeps the files that later batches read in step with the user's decisions.

use anyhow::Result;

use super::Batch;
use crate::base::{now, stamp};
use crate::findings::{Decision, Dismissal, Issue};
use crate::policy::Dismissals;
use crate::project::Home;
use crate::store::Store;

const WITHDRAWN: &str = "the deferral was withdrawn";

impl Batch {
    /// Makes the files that later batches read agree with the decision on an issue.
    pub(super) fn remember(&mut self, issue: &Issue, decision: Option<Decision>, reason: &str) -> Result<()> {
        let (id, review_type) = (&issue.finding.id, self.report().review_type.clone());
        let source = Dismissal::source_of(&review_type, self.number(), id);
        let dismissal = |decision| Dismissal::new(issue, decision, reason, source.clone(), stamp(now()));
        // A review under another policy, or on another branch, may have shown an issue that was decided before.
        let is_overruled =
            |old: &Dismissal| decision.is_some_and(|new| new != old.decision) && old.is_about(issue);
        let dismissals = Dismissals { store: &self.dispatcher.store, home: &self.home };
        let overruled = dismissals.remove(is_overruled)?;
        match decision {
            Some(decision @ (Decision::Rejected | Decision::Deferred)) => {
                dismissals.add(&self.pin.removed.hide(&dismissal(decision))?)?
            }
            _ => {
                // A teammate's B1/A1 has the same source, so only the id tells which is ours.
                let own = dismissal(Decision::Rejected).id;
                dismissals.remove(|other| other.id == own)?;
            }
        }
        self.warn_of(close_deferrals(&self.home, &overruled));
        let recorded = match decision {
            Some(Decision::Deferred) => {
                let removed = &self.pin.removed;
                self.home.record_deferral(self.report(), &removed.hide(issue)?, &removed.hide_in(reason))
            }
            _ => self.home.close_deferral(&review_type, self.number(), id, WITHDRAWN),
        };
        self.warn_of(recorded);
        Ok(())
    }
}

/// Takes back entries of `dismissed.yaml`, all or none, so that their findings count again.
pub fn withdraw(store: &Store, home: &Home, ids: &[String]) -> Result<Vec<Dismissal>> {
    let removed = Dismissals { store, home }.withdraw(ids)?;
    close_deferrals(home, &removed).map(|()| removed)
}

fn close_deferrals(home: &Home, removed: &[Dismissal]) -> Result<()> {
    let mut origins = removed.iter().filter_map(Dismissal::origin);
    origins
        .try_for_each(|(review_type, batch, issue)| home.close_deferral(review_type, batch, issue, WITHDRAWN))
}
