//! The real world behind a panel: the journal, the cache, engines' slots, and the attempts that are under way.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Engines;
use crate::base::secrets::Secrets;
use crate::base::{Millis, RunId, blocking, now};
use crate::core::{CachedAnswer, Driver, Mode, Rules, Started, Task, TaskInfo, World};
use crate::dispatcher::slots::Slot;
use crate::dispatcher::{Dispatcher, slots};
use crate::engine::Reply;
use crate::launch::Launcher;
use crate::levels::{Availability, Level};
use crate::observe::RunSpans;
use crate::repo::Snapshot;
use crate::setup::Setup;

pub struct Attempts {
    pub launcher: Arc<Launcher>,
    pub(super) run: RunId,
    /// The run's private directory.
    pub(super) dir: PathBuf,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) engines: Engines,
    pub(super) secrets: Secrets,
    pub(super) mends_slips: bool,
    pub(super) tasks: HashMap<String, (Task, Snapshot)>,
    pub(super) root: PathBuf,
    pub(super) cancel: CancellationToken,
    pub(super) timeout_secs: u64,
    fresh: bool,
    /// It stands still for one decision.
    pub(super) now: Millis,
    /// The slots of the attempts that are about to start, by agent.
    pub(super) slots: HashMap<String, Slot>,
    pub(super) running: JoinSet<Ended>,
    /// The agents that were last seen waiting, so that each wait is announced once.
    pub(super) sleepers: Vec<(String, Millis)>,
    pub(super) freed: watch::Receiver<()>,
    pub(super) spans: RunSpans,
}

/// An attempt that has ended and is not yet journalled.
pub(super) struct Ended {
    pub started: Started,
    pub reply: Reply,
    pub mode: Mode,
    pub at: Millis,
    /// Held until the engine's health knows of the outcome.
    pub _slot: Option<Slot>,
}

impl Attempts {
    pub(super) fn new(
        dispatcher: &Arc<Dispatcher>,
        run: &RunId,
        setup: &Setup,
        (rules, engines): (&Rules, Engines),
        launcher: Launcher,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            launcher: Arc::new(launcher),
            run: run.to_owned(),
            dir: dispatcher.store.run_dir(run),
            dispatcher: dispatcher.clone(),
            secrets: setup.secrets.clone(),
            mends_slips: rules.mends_slips,
            tasks: HashMap::new(),
            root: setup.root().to_owned(),
            timeout_secs: rules.timeout_secs,
            fresh: setup.options.fresh,
            now: now(),
            slots: HashMap::new(),
            running: JoinSet::new(),
            sleepers: Vec::new(),
            freed: dispatcher.slots.freed(),
            spans: RunSpans::new(run),
            engines,
            cancel,
        }
    }

    /// Takes the tasks that `driver` is about to assign, and returns what that has to know of them.
    pub fn take_tasks(
        &mut self,
        tasks: Vec<Task>,
        snapshot: &Snapshot,
        driver: &Driver,
    ) -> Result<Vec<TaskInfo>> {
        if !tasks.is_empty() {
            blocking(|| self.engines.confine_to(&self.dispatcher.store, &self.root, snapshot))?;
        }
        let described = tasks.iter().map(|task| driver.describe(task, snapshot.trees())).collect();
        self.tasks.extend(tasks.into_iter().map(|task| (task.agent.clone(), (task, snapshot.clone()))));
        Ok(described)
    }
}

impl World for Attempts {
    fn now(&self) -> Millis {
        self.now
    }

    fn availability(&self, level: &Level) -> Availability {
        self.engines.availability(level, self.now)
    }

    fn cached(&self, key: &str, level: &Level) -> Option<CachedAnswer> {
        let read = || self.engines.answer(&self.dispatcher.store, key, level).ok().flatten();
        if self.fresh { None } else { blocking(read) }
    }

    fn has_task(&self, agent: &str) -> bool {
        self.tasks.contains_key(agent)
    }

    fn take_slot(&mut self, agent: &str, level: &Level) -> Option<Mode> {
        let engine = self.engines.engine(level);
        let slot = self.dispatcher.slots.take(self.engines.identity(level), slots::limit(&engine))?;
        self.slots.insert(agent.to_owned(), slot);
        Some(self.launcher.mode(&engine))
    }
}
