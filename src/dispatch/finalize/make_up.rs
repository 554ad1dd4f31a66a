//! Makes up the uploads that the storage did not take when their runs ended.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::artifacts::Files;
use super::{PENDING, SUMMARY, artifacts, reason};
use crate::base::disk::Lock;
use crate::base::{blocking, user_files};
use crate::dispatch::Dispatcher;
use crate::observe;
use crate::pipeline::Event;

impl Dispatcher {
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

    /// [`Dispatcher::make_up_uploads`] and [`Dispatcher::send_notifications`], beside whatever the caller does next.
    pub(in crate::dispatch) fn make_up_uploads_meanwhile(self: &Arc<Self>) {
        let Ok(turn) = self.making_up.clone().try_lock_owned() else { return };
        let dispatcher = self.clone();
        observe::in_background(async move {
            // What is still pending was reported when its own run ended.
            let _ = tokio::join!(dispatcher.make_up_uploads(), dispatcher.send_notifications());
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
            blocking(|| user_files::record(&path, summary))?;
        }
        let uploaded = Event::Uploaded {
            status: record.report.status,
            summary_sha256: seal.files[SUMMARY].sha256.clone(),
            uri: self.shelf(&record.report, &seal)?.uri(),
        };
        self.commit_sealed(&record, &seal, &[uploaded], &[])
    }
}
