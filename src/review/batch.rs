//! A review that has its verdict, and the locks under which it may change.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::json;

use crate::base::disk::Lock;
use crate::base::{Refusal, RunId, blocking, refuse};
use crate::core::{Phase, Report};
use crate::dispatcher::{Dispatcher, RunClaim};
use crate::finalize::{FinalizeSettings, words_of};
use crate::project::{Home, Scope};
use crate::run::{ReviewRequest, ReviewRun};
use crate::runner::find_removed;

pub struct Batch {
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) run: ReviewRun,
    pub(super) home: Home,
    pub(super) scope: Scope,
    locks: Locks,
    /// What could not be written since it was opened. The report has each warning only once, from whenever it first came.
    troubles: IndexSet<String>,
}

pub struct Locks {
    /// It keeps a review live until its batch is held or archived, and ends before the locks come free.
    pub claim: Option<RunClaim>,
    #[expect(dead_code, reason = "it is held until it is dropped")]
    pub run: Lock,
    /// The lock of `active/`, for a run whose batch lies there. It is dropped last, because whoever waits for it takes
    /// the run's lock next.
    pub open_dir: Option<Lock>,
}

impl Locks {
    /// Fails with [`Busy`] if another process has one of them.
    pub fn take(dispatcher: &Dispatcher, run: &ReviewRun) -> Result<Self> {
        let name = run.job.open_dir.as_ref().filter(|_| run.phase() != Phase::Finished);
        let lock =
            |name: &String| dispatcher.lock_records(&run.report.repo, &Scope::of(&run.report).relative(name));
        let open_dir = name.map(lock).transpose()?;
        Ok(Self { claim: None, run: dispatcher.lock_run(&run.report)?, open_dir })
    }
}

impl Batch {
    /// Opens a run's batch for changes.
    pub fn open(dispatcher: &Arc<Dispatcher>, id: &RunId) -> Result<Self> {
        let read = || match dispatcher.run(id)?.into_review() {
            Some(run) => Ok(run),
            None => Err(no_verdict(id)),
        };
        let locks = Locks::take(dispatcher, &read()?)?;
        // Whoever had the locks until now may have changed the run.
        let run = read()?;
        let scope = Scope::of(&run.report).with_memo(&dispatcher.store);
        Self::new(dispatcher, run, scope, locks)
    }

    /// A `scope` that has read its index does not parse it again.
    pub(super) fn new(
        dispatcher: &Arc<Dispatcher>,
        run: ReviewRun,
        scope: Scope,
        locks: Locks,
    ) -> Result<Self> {
        if !run.phase().is_decided() {
            return Err(no_verdict(run.id()));
        }
        let home = Home::of(&run.report.repo);
        if run.report.batch.is_some() {
            home.ensure()?;
        }
        Ok(Self { dispatcher: dispatcher.clone(), run, home, scope, locks, troubles: IndexSet::new() })
    }

    pub fn report(&self) -> &Report {
        &self.run.report
    }

    pub fn request(&self) -> &ReviewRequest {
        &self.run.job.request
    }

    pub(super) fn into_locks(self) -> Locks {
        self.locks
    }

    pub(super) fn is_archived(&self) -> bool {
        self.run.phase() == Phase::Finished
    }

    /// Journals the run as it stands, and leaves the records in the repository as they are.
    pub(super) fn journal(&self) -> Result<()> {
        self.dispatcher.commit(self.run.id(), Some(&self.run.to_run()), &[])
    }

    /// Refuses once `gc` has taken the reviewed files.
    pub(super) fn require_snapshot(&self) -> Result<()> {
        if !blocking(|| self.run.job.subject.snapshot.is_kept()) {
            refuse!(
                "`assize gc` has removed the code that {} reviewed; review it again",
                self.report().label()
            );
        }
        Ok(())
    }

    pub(super) fn finalize_settings(&self) -> FinalizeSettings {
        FinalizeSettings::of_run(&self.dispatcher.store, &self.run.to_run())
    }

    /// A file that users keep and that cannot be edited is left alone, and costs no review.
    pub(super) fn warn_of(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.run.report.warn(format!("{error:#}"));
            self.troubles.insert(format!("{error:#}"));
        }
    }

    /// Why records could not be written since the batch was opened.
    pub fn troubles(&self) -> impl Iterator<Item = &String> {
        self.troubles.iter()
    }

    /// Looks through the report and `typed` again. Once `gc` has taken the snapshot, what was found before holds.
    pub(super) fn find_removed(&mut self, typed: &str) {
        let (words, job) = (json!([words_of(self.report()), {"reason": typed}]), &mut self.run.job);
        let _ = find_removed(&mut job.removed, &job.subject.snapshot, words);
    }
}

fn no_verdict(run: &RunId) -> anyhow::Error {
    Refusal(format!("the run {run} has no verdict; if it was interrupted, `assize resume` continues it"))
        .into()
}
