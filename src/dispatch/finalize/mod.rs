//! The last step of every run: hash its artifacts, store them, record that, and tell people.
//!
//! Each step may be repeated, and one transaction ends them, so a crash at any point costs nothing.
//! What the storage does not take waits in an outbox, which outlasts the repository.

mod artifacts;
mod make_up;
mod notifications;
mod outlets;
mod shelf;
mod summary;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tracing::{Instrument, info_span};

pub use outlets::Outlets;
pub(super) use shelf::runs_key;
pub use verify::Verification;

use self::artifacts::Files;
use self::shelf::Shelf;
use super::records::recorded;
use super::{Dispatcher, Pin};
use crate::base::disk::{self, Lock};
use crate::base::{blocking, text, user_files};
use crate::observe;
use crate::pipeline::{Event, Report, Status};
use crate::store::{Notification, RunRecord, Seal};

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
        self: &Arc<Self>,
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
        self: &Arc<Self>,
        record: &mut RunRecord,
        dir: Option<&Path>,
        outlets: &Outlets,
        mut events: Vec<Event>,
    ) -> Result<()> {
        let run = record.report.run.clone();
        let _turn = blocking(|| Lock::dir(&self.turn_dir(&run)))?;
        // A run that was cancelled and then resumed has a seal already, and still comes to a new end.
        let again = self.store.run(&run)?.is_some_and(|stored| !Status::OPEN.contains(&stored.report.status));
        let earlier = self.store.seal(&run)?;
        let mut seal =
            earlier.unwrap_or_else(|| Seal { storage: outlets.storage.clone(), ..Seal::default() });
        seal.removed = Pin::of(record).map(|pin| pin.removed).unwrap_or_default();
        let fresh =
            info_span!("review.compute_hashes", run).in_scope(|| blocking(|| hash(&mut seal, dir)))?;

        let persist = async {
            if let Err(error) = self.upload(&mut record.report, &mut seal, &fresh, outlets, TRIES).await {
                blocking(|| self.put_in_outbox(&run, &fresh))?;
                self.defer_upload(&mut record.report, &mut seal, &error, outlets)?;
            }
            let summary = self.summary(&record.report, &seal, outlets)?;
            seal.files.insert(SUMMARY.into(), artifacts::digest_of(summary.as_bytes()));
            if let Some(dir) = dir {
                blocking(|| self.records(&run, dir.to_owned())?.write(&[(SUMMARY.into(), &summary)]))?;
            }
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
        let targets = if again { &[][..] } else { &outlets.notify };
        let due = observe::notifications(targets, &record.report, Some(&summary), &outlets.secrets);
        self.commit_sealed(record, &seal, &events, &due)?;
        self.start_sending(due, targets);
        Ok(())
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
        files.iter().try_for_each(|(name, path)| {
            user_files::record(&self.outbox(run).join(name), std::fs::read(path)?)
        })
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

    fn commit_sealed(
        &self,
        record: &RunRecord,
        seal: &Seal,
        events: &[Event],
        due: &[Notification],
    ) -> Result<()> {
        self.publish(blocking(|| self.store.commit_sealed(record, seal, events, due))?);
        if !seal.pending {
            // The run is recorded, and an outbox counts only while its upload is pending.
            let _ = disk::remove_dir(&self.outbox(&record.report.run));
        }
        Ok(())
    }

    fn summary(&self, report: &Report, seal: &Seal, outlets: &Outlets) -> Result<String> {
        let summary =
            summary::summary(&recorded(report, &seal.removed)?, seal, &self.shelf(report, seal)?.uri());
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
