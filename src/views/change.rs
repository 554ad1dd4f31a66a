//! The change that a run reviewed: its files, and the lines of one of them.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::lines::{Line, compare};
use super::patches::trees_of;
use crate::base::{Refusal, refuse};
use crate::core::Report;
use crate::dispatcher::Dispatcher;
use crate::finalize::FinalizeSettings;
use crate::repo::{ChangedFile, Fix, Snapshot};
use crate::review::selection_of;
use crate::run::{ReviewJob, Run};

/// The most that is shown of each side of a file.
const MOST_FILE_BYTES: usize = 2 << 20;

#[derive(Serialize, JsonSchema)]
pub struct Change {
    files: Vec<FileEntry>,
}

#[derive(Serialize, JsonSchema)]
struct FileEntry {
    path: String,
    old_path: Option<String>,
    /// `added`, `modified`, `deleted` or `renamed`.
    status: &'static str,
    added: usize,
    removed: usize,
    /// Why the review did not read it line by line.
    skipped: Option<String>,
    /// An earlier review read it as it is.
    is_reused: bool,
    /// What reviewers were told besides its lines, such as a change of mode.
    notes: Vec<String>,
    /// Its lines can be asked for.
    has_lines: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct FileLines {
    lines: Vec<Line>,
}

fn pinned(run: &Run) -> Result<&ReviewJob> {
    let job = run.job.review().ok_or_else(|| Refusal("this run has no change of its own".into()))?;
    if !job.subject.snapshot.is_kept() {
        refuse!("`assize gc` has removed the code that {} reviewed", run.report.label());
    }
    Ok(job)
}

impl Change {
    pub fn of(dispatcher: &Dispatcher, run: &Run) -> Result<Self> {
        let (job, Report { coverage, hunks, .. }) = (pinned(run)?, &run.report);
        let skipped: HashMap<_, _> = coverage.skipped.iter().map(|it| (&it.path, &it.reason)).collect();
        let reused: HashSet<_> = coverage.reused.iter().collect();
        let entry = |file: ChangedFile| FileEntry {
            skipped: skipped
                .get(&file.path)
                .map(ToString::to_string)
                .or(file.skip.map(|skip| skip.to_string())),
            is_reused: reused.contains(&file.path),
            has_lines: was_read(hunks.get(&file.path), skipped.contains_key(&file.path))
                && file.skip.is_none()
                && file.added + file.removed > 0,
            path: file.path,
            old_path: file.old_path,
            status: file.status,
            added: file.added,
            removed: file.removed,
            notes: file.notes,
        };
        let mut files = job.subject.snapshot.change(&selection_of(&dispatcher.store, job)?)?;
        // A run notes its files when it starts, and that list outlasts its policy.
        files.retain(|file| hunks.is_empty() || hunks.contains_key(&file.path));
        Ok(Self { files: files.into_iter().map(entry).collect() })
    }
}

impl FileLines {
    /// A file of the change or one that a finding cites, or else one that the patch for the issue `patch` edits.
    ///
    /// A token that may read runs gets what reviewers were shown, and not the whole repository. The `known` secrets are
    /// redacted besides those of the run's settings.
    pub fn of(
        dispatcher: &Dispatcher,
        run: &Run,
        (path, patch): (&str, Option<&str>),
        known: impl Iterator<Item = String>,
    ) -> Result<Self> {
        let job = pinned(run)?;
        let reviewed = &job.subject.snapshot;
        let is_skipped = run.report.coverage.skipped.iter().any(|file| file.path == path);
        let [old, new] = match patch {
            Some(id) => {
                let patched = patched(job, id, path)?;
                [patched.base_text(path)?, patched.text(path)?]
            }
            None if was_read(run.report.hunks.get(path), is_skipped) => {
                [reviewed.former_text(path, || selection_of(&dispatcher.store, job))?, reviewed.text(path)?]
            }
            None if is_cited(&run.report, path) => {
                let unchanged = reviewed.text(path)?;
                [unchanged.clone(), unchanged]
            }
            None => refuse!("this review neither read nor cites {path:?}"),
        }
        .map(Option::unwrap_or_default);
        if old.len().max(new.len()) > MOST_FILE_BYTES {
            refuse!("{path} is over the limit of {} MiB for showing a file", MOST_FILE_BYTES >> 20);
        }
        let secrets = FinalizeSettings::of_run(&dispatcher.store, run).secrets.with_found(known);
        Ok(Self { lines: compare(path, &old, &new, &secrets) })
    }
}

/// The files after a patch, compared with those before it.
fn patched(job: &ReviewJob, id: &str, path: &str) -> Result<Snapshot> {
    let Some((before, after)) = trees_of(job, id) else { refuse!("no patch of {id:?} is kept") };
    if !Fix::between(&before, after.clone())?.files().iter().any(|file| file == path) {
        refuse!("the patch of {id} does not edit {path:?}");
    }
    Ok(after.since(&before))
}

/// Of a file that is listed as skipped, reviewers were shown lines only if it has `hunks`.
fn was_read(hunks: Option<&Vec<(usize, usize)>>, is_skipped: bool) -> bool {
    hunks.is_some_and(|hunks| !is_skipped || !hunks.is_empty())
}

fn is_cited(Report { triage, .. }: &Report, path: &str) -> bool {
    triage.to_carry().iter().filter_map(|issue| issue.cited.code.as_ref()).any(|code| code.path == path)
}
