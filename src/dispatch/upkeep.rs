//! Ends runs early, and removes what old ones left.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::prepare::Pin;
use super::{Dispatcher, blocking, control, review};
use crate::base::secrets::Secrets;
use crate::base::{Millis, Refusal, disk, now, refuse};
use crate::engine::Budget;
use crate::launch::{Placement, Site, SiteOptions};
use crate::levels::{Cause, Failure, Usage};
use crate::pipeline::{Ending, Event, Finished, Report, Status};
use crate::project::Home;
use crate::repo::{self, Snapshot};
use crate::store::{RunFilter, RunRecord};

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    /// Interrupted runs that were given up.
    pub abandoned: usize,
    /// Runs whose logs were removed.
    pub logs: usize,
    pub answers: usize,
    /// Repositories that no longer exist, whose snapshots and checkouts were removed.
    pub repositories: usize,
    /// Runs whose artifacts the storage still lacks.
    pub pending_uploads: usize,
}

impl Dispatcher {
    /// Whether some process is carrying the run out.
    pub fn is_live(&self, run: &str) -> bool {
        control::is_live(&self.store.run_dir(run))
    }

    /// Stops a run, whichever process has it, or what is left of it. Returns once it has stopped.
    pub async fn cancel(self: &Arc<Self>, run: &str) -> Result<()> {
        let read = || anyhow::Ok(self.store.run(run)?.ok_or(Refusal(format!("there is no run {run}")))?);
        read()?;
        let mut was_live = false;
        // Whoever has the run may leave it unfinished, and someone else may take it up.
        let _turn = loop {
            let turn = self.turn(run)?;
            let Some(fifo) = control::poke(&self.store.run_dir(run)) else { break turn };
            drop(turn);
            control::gone(fifo).await?;
            was_live = true;
        };
        let record = read()?;
        match (record.report.status, Pin::of(&record)) {
            (status, _) if was_live && !status.is_underway() => Ok(()),
            (Status::Running, Some(pin)) => {
                let lock = review::lock(&Home::of(&record.report.repo).scope(&record.report.review_type))?;
                match pin.concluded {
                    true => super::Batch::new(self, record, lock)?.finish().await,
                    false => self.abandon(record, "cancelled").await,
                }
            }
            (Status::Queued | Status::Running, _) => self.abandon(record, "cancelled").await,
            (Status::AwaitingDecisions, _) => {
                refuse!("the run {run} has its verdict; `assize finish` archives it")
            }
            _ => refuse!("the run {run} has already ended"),
        }
    }

    pub(super) async fn abandon(&self, record: RunRecord, reason: &str) -> Result<()> {
        self.end_early(record, Status::Cancelled, reason).await
    }

    /// Ends a run that has no verdict. Its finished answers stay in the cache, and its batch number is free again.
    ///
    /// If the run has started, the caller holds its scope.
    pub async fn end_early(&self, mut record: RunRecord, status: Status, reason: &str) -> Result<()> {
        let id = record.report.run.clone();
        let (site, mut panel) = (self.site_of(&record.report)?, self.panel(&id)?);
        if let Err(error) = self.salvage(&record, &site, &panel).await {
            tracing::warn!("cannot keep the last answers of {id}: {error:#}");
        }
        site.close().await;
        let stopped = panel.agents().filter_map(|agent| agent.running()).map(|started| {
            let ending = Ending::Failed(Failure::new(Cause::Cancelled, reason));
            let (agent, attempt, mode) = (started.agent.clone(), started.attempt, started.mode);
            Event::AttemptFinished(Finished {
                agent,
                attempt,
                mode,
                at: now(),
                usage: Usage::default(),
                ending,
            })
        });
        let events: Vec<_> = stopped.collect();
        events.iter().for_each(|event| panel.apply(event));

        let report = &mut record.report;
        if report.batch.is_some() && report.repo.exists() {
            disk::remove_dir(&Home::of(&report.repo).scope(&report.review_type).dir(None)?)?;
        }
        (report.status, report.message, report.batch, report.dir) =
            (status, Some(reason.to_owned()), None, None);
        report.duration_ms = (now() - report.started_at_ms).max(0).unsigned_abs();
        panel.describe(report);
        let outlets = self.outlets(&record);
        self.finalize(&mut record, None, &outlets, events).await
    }

    /// The agents, panes and checkouts of a run that has no dispatcher.
    fn site_of(&self, report: &Report) -> Result<Site> {
        Site::new(SiteOptions {
            run: report.run.clone(),
            dir: self.store.run_dir(&report.run),
            home: Home::of(&report.repo),
            batch: report.batch.unwrap_or(0),
            placement: Placement::Background,
            budget: Budget::new(None, None, Usage::FREE, None),
            secrets: Secrets::default(),
        })
    }

    /// Removes the logs, cached answers and snapshots of runs that began before `time`.
    ///
    /// The journal and the batches stay, and so does all that a held or recent run needs.
    pub async fn collect_garbage(self: &Arc<Self>, time: Millis) -> Result<Collected> {
        let mut collected = Collected::default();
        for record in
            self.store.runs(&RunFilter { statuses: &[Status::Running], ..RunFilter::default() }, u32::MAX)?
        {
            let Report { run, repo, started_at_ms, .. } = &record.report;
            if !repo.exists() && !self.is_live(run) {
                self.abandon(record, "its repository is gone").await?;
                collected.abandoned += 1;
            } else if *started_at_ms < time && !self.is_live(run) {
                collected.abandoned += usize::from(self.cancel(run).await.is_ok());
            }
        }

        self.make_up_uploads().await?;
        collected.pending_uploads = self.store.pending_uploads()?.len();

        let (mut kept, mut scopes): (HashMap<PathBuf, Vec<Snapshot>>, HashSet<_>) = Default::default();
        let mut old = Vec::new();
        self.store.walk(&RunFilter::default(), |record| {
            let (pin, report) = (Pin::of(&record), record.report);
            let is_needed = report.started_at_ms >= time
                || report.status.is_underway()
                || report.status == Status::AwaitingDecisions;
            // `fix` and `--since-last` work on a scope's latest batch, however old it is.
            let is_latest =
                report.batch.is_some() && scopes.insert((report.repo.clone(), report.review_type.clone()));
            let snapshots = kept.entry(report.repo.clone()).or_default();
            snapshots.extend(
                pin.filter(|_| is_needed || is_latest)
                    .into_iter()
                    .flat_map(|p| [Some(p.snapshot), p.fixed])
                    .flatten(),
            );
            if !is_needed && self.store.run_dir(&report.run).exists() && !self.is_live(&report.run) {
                old.push(report);
            }
            true
        })?;
        for report in old {
            self.site_of(&report)?.close().await;
            disk::remove_dir(&self.store.run_dir(&report.run))?;
            collected.logs += 1;
        }
        blocking(|| {
            for (root, snapshots) in kept {
                let dir = self.store.repo_dir(&root);
                if dir.exists() && root.exists() {
                    repo::prune(&dir, &snapshots)?;
                } else if dir.exists() {
                    disk::remove_dir(&dir)?;
                    collected.repositories += 1;
                }
            }
            collected.answers = self.store.drop_answers_before(time)?;
            Ok(collected)
        })
    }
}
