//! The last step of every run: hash its artifacts, store them, record that, and tell people.
//!
//! Each step may be repeated, and one transaction ends them, so a crash at any point costs nothing.
//! What the storage does not take waits in an outbox, which outlasts the repository.

mod artifacts;
mod outlets;
mod shelf;
mod summary;
mod verify;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing::{Instrument, info_span};

pub use outlets::Outlets;
pub use verify::Verification;

use self::artifacts::Files;
use self::shelf::Shelf;
use super::{Dispatcher, blocking};
use crate::base::disk::{self, Lock};
use crate::base::text;
use crate::observe;
use crate::pipeline::{Event, Report, Status};
use crate::store::{RunRecord, Seal};

const SUMMARY: &str = "summary.json";

/// All that a later decision or fix writes. The other files keep their first hashes, so that
/// deciding on a batch does not vouch for what was done to it since.
const REWRITTEN: &str = "verdict.yaml";

const TRIES: usize = 3;
const PENDING: &str = "the upload is pending";

impl Dispatcher {
    /// Ends a run whose report has its final status, and commits its record with `events`.
    ///
    /// `dir` holds the run's artifacts, and gets `summary.json`. If they cannot be stored, the report gets a warning.
    pub async fn finalize(
        &self,
        record: &mut RunRecord,
        dir: Option<&Path>,
        outlets: &Outlets,
        events: Vec<Event>,
    ) -> Result<()> {
        let run = record.report.run.clone();
        let run_span = observe::run_span(&run);
        let span = info_span!(parent: &*run_span, "review.finalize", run);
        self.seal(record, dir, outlets, events).instrument(span).await?;
        observe::note_ending(&run_span, &record.report);
        Ok(())
    }

    async fn seal(
        &self,
        record: &mut RunRecord,
        dir: Option<&Path>,
        outlets: &Outlets,
        mut events: Vec<Event>,
    ) -> Result<()> {
        let run = record.report.run.clone();
        let _turn = blocking(|| Lock::dir(&self.turn_dir(&run)))?;
        let earlier = self.store.seal(&run)?;
        let again = earlier.is_some();
        let mut seal =
            earlier.unwrap_or_else(|| Seal { storage: outlets.storage.clone(), ..Seal::default() });
        let fresh =
            info_span!("review.compute_hashes", run).in_scope(|| blocking(|| hash(&mut seal, dir)))?;

        let persist = async {
            if let Err(error) = self.upload(&mut record.report, &mut seal, &fresh, outlets, TRIES).await {
                blocking(|| self.put_in_outbox(&run, &fresh))?;
                self.defer_upload(&mut record.report, &mut seal, &error, outlets)?;
            }
            let summary = self.summary(&record.report, &seal, outlets)?;
            seal.files.insert(SUMMARY.into(), artifacts::digest_of(summary.as_bytes()));
            dir.map_or(Ok(()), |dir| blocking(|| disk::write(&dir.join(SUMMARY), &summary)))?;
            anyhow::Ok(summary)
        };
        let summary = persist.instrument(info_span!("review.persist_storage", run)).await?;

        let _emitting = info_span!("review.emit_event", run).entered();
        let Report { status, verdict, counts, duration_ms, ref message, .. } = record.report;
        events.push(Event::Finalized {
            status,
            again,
            duration_ms,
            artifact_bytes: summary::artifact_bytes(&seal),
            summary_sha256: seal.files[SUMMARY].sha256.clone(),
            uri: self.shelf(&record.report, &seal)?.uri(),
            pending: seal.pending,
        });
        events.push(match status {
            Status::Failed | Status::Cancelled => {
                Event::WorkflowFailed { status, reason: message.clone().unwrap_or_default() }
            }
            _ => Event::WorkflowCompleted { status, verdict, counts },
        });
        self.commit_sealed(record, &seal, &events)?;
        if !again {
            observe::notify(&outlets.notify, &record.report, &summary, &outlets.secrets);
        }
        Ok(())
    }

    /// Tries each pending upload once, and returns whether any is still pending.
    pub async fn make_up_uploads(&self) -> Result<bool> {
        // A storage that has just failed would make each of its other runs wait for the same failure.
        let mut failed = HashSet::new();
        let mut pending = self.store.pending_uploads()?;
        // In a new order each time, so that a run which can never be uploaded starves no other.
        fastrand::shuffle(&mut pending);
        for run in pending {
            if let Err(error) = self.make_up(&run, &mut failed).await {
                tracing::warn!(run, "cannot make up the upload of {run}: {error:#}");
            }
        }
        Ok(!self.store.pending_uploads()?.is_empty())
    }

    /// [`Dispatcher::make_up_uploads`], beside whatever the caller does next.
    pub(super) fn make_up_uploads_meanwhile(self: &Arc<Self>) {
        let Ok(turn) = self.making_up.clone().try_lock_owned() else { return };
        let dispatcher = self.clone();
        observe::in_background(async move {
            // What is still pending says so in its own run's warnings.
            let _ = dispatcher.make_up_uploads().await;
            drop(turn);
        });
    }

    async fn make_up(&self, run: &str, failed: &mut HashSet<[Option<String>; 2]>) -> Result<()> {
        let Some(_turn) = Lock::try_dir(&self.turn_dir(run))? else { return Ok(()) };
        let Some(mut seal) = self.store.seal(run)?.filter(|seal| seal.pending) else { return Ok(()) };
        let place = [seal.storage.url.clone(), seal.storage.endpoint.clone()];
        if failed.contains(&place) {
            return Ok(());
        }
        let mut record = self.store.run(run)?.context("the journal has no such run")?;
        let outlets = self.outlets(&record);
        if let Err(error) = self.upload(&mut record.report, &mut seal, &Files::new(), &outlets, 1).await {
            tracing::info!(run, "{PENDING}: {}", reason(&error, &outlets));
            failed.insert(place);
            return Ok(());
        }
        let summary = self.summary(&record.report, &seal, &outlets)?;
        let before = seal.files.insert(SUMMARY.into(), artifacts::digest_of(summary.as_bytes()));
        // A summary that was removed or edited since stays so, for `assize verify` to find.
        if let Some(path) = seal.dir.as_ref().map(|dir| dir.join(SUMMARY))
            && artifacts::digest(&path)? == before
        {
            blocking(|| disk::write(&path, summary))?;
        }
        let uploaded = Event::Uploaded {
            status: record.report.status,
            summary_sha256: seal.files[SUMMARY].sha256.clone(),
            uri: self.shelf(&record.report, &seal)?.uri(),
        };
        self.commit_sealed(&record, &seal, &[uploaded])
    }

    /// Stores the outbox, `fresh` and a summary. It changes the report and the seal to what is true if it succeeds.
    async fn upload(
        &self,
        report: &mut Report,
        seal: &mut Seal,
        fresh: &Files,
        outlets: &Outlets,
        tries: usize,
    ) -> Result<()> {
        // Correcting a mistyped bucket must be enough to get the run stored.
        if !seal.delivered && !outlets.is_guess {
            seal.storage = outlets.storage.clone();
        }
        let mut files = if seal.pending { artifacts::list(&self.outbox(&report.run))? } else { Files::new() };
        files.extend(fresh.clone());
        seal.pending = false;
        let warned = report.warnings.extract_if(.., |warning| warning.starts_with(PENDING)).count() > 0;
        if warned && report.warnings.is_empty() && report.status == Status::CompletedWithWarnings {
            report.status = Status::Completed;
        }
        self.shelf(report, seal)?.upload(&files, &self.summary(report, seal, outlets)?, tries).await?;
        seal.delivered = true;
        Ok(())
    }

    fn put_in_outbox(&self, run: &str, files: &Files) -> Result<()> {
        files
            .iter()
            .try_for_each(|(name, path)| disk::write(&self.outbox(run).join(name), std::fs::read(path)?))
    }

    fn defer_upload(
        &self,
        report: &mut Report,
        seal: &mut Seal,
        error: &anyhow::Error,
        outlets: &Outlets,
    ) -> Result<()> {
        seal.pending = true;
        let (uri, reason) = (self.shelf(report, seal)?.uri(), reason(error, outlets));
        report.warn(format!("{PENDING}, and the next run or `assize gc` makes it up: {uri}: {reason}"));
        if report.status == Status::Completed {
            report.status = Status::CompletedWithWarnings;
        }
        Ok(())
    }

    fn commit_sealed(&self, record: &RunRecord, seal: &Seal, events: &[Event]) -> Result<()> {
        self.publish(blocking(|| self.store.commit_sealed(record, seal, events))?);
        if !seal.pending {
            // The run is recorded, and an outbox counts only while its upload is pending.
            let _ = disk::remove_dir(&self.outbox(&record.report.run));
        }
        Ok(())
    }

    fn summary(&self, report: &Report, seal: &Seal, outlets: &Outlets) -> Result<String> {
        let summary = summary::summary(report, seal, &self.shelf(report, seal)?.uri());
        Ok(outlets.secrets.redact(&format!("{summary:#}\n")))
    }

    fn shelf(&self, report: &Report, seal: &Seal) -> Result<Shelf> {
        Shelf::new(&self.store, &seal.storage, report)
    }

    fn outbox(&self, run: &str) -> PathBuf {
        self.store.dir.join("outbox").join(run)
    }

    /// Locked by whoever finalizes the run or makes up its upload. The scope will not do, as the next run holds it.
    fn turn_dir(&self, run: &str) -> PathBuf {
        self.store.run_dir(run).join("finalizing")
    }
}

/// Adds the hashes of the files that are new or were rewritten to the seal, and returns those files.
fn hash(seal: &mut Seal, dir: Option<&Path>) -> Result<Files> {
    let Some(dir) = dir else { return Ok(Files::new()) };
    let is_first = seal.dir.replace(dir.to_owned()).is_none();
    let mut fresh = Files::new();
    for (name, path) in artifacts::list(dir)? {
        if (name == REWRITTEN || (is_first && name != SUMMARY))
            && let Some(digest) = artifacts::digest(&path)?
        {
            seal.files.insert(name.clone(), digest);
            fresh.insert(name, path);
        }
    }
    Ok(fresh)
}

/// The innermost cause alone: the library's outer errors each repeat those within.
fn reason(error: &anyhow::Error, outlets: &Outlets) -> String {
    text::head(&text::one_line(&outlets.secrets.redact(&error.root_cause().to_string())), 400)
}
