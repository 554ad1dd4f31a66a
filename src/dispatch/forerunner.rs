//! The batch that `--since-last` builds on.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Deserialize;

use super::{Pin, Request};
use crate::findings::Issue;
use crate::pipeline::{Report, Status};
use crate::repo::{ChangedFile, Selection, Snapshot, line_ranges};
use crate::store::{RunFilter, RunRecord, Store};

pub struct Forerunner {
    pub report: Report,
    pub snapshot: Snapshot,
}

impl Forerunner {
    pub fn of(record: RunRecord) -> Option<Self> {
        Pin::of(&record).map(|pin| Self { report: record.report, snapshot: pin.snapshot })
    }

    /// The latest complete batch of the same role, branch and paths, if it can stand for a review of its files.
    pub fn find(
        store: &Store,
        request: &Request,
        now: &Snapshot,
        selection: &Selection,
    ) -> Result<Option<Self>> {
        let statuses = [Status::Completed, Status::CompletedWithWarnings, Status::AwaitingDecisions];
        let filter = RunFilter {
            repo: Some(&request.repo),
            role: Some(&request.role),
            statuses: &statuses,
            ..RunFilter::default()
        };
        // A batch under the change's own policy proves nothing to one who asks for another.
        let policy = &request.options.policy_from;
        let is_same_ask = |earlier: Request| {
            earlier.paths == request.paths && (policy.is_none() || earlier.options.policy_from == *policy)
        };
        let fits = |record: &RunRecord| {
            record.report.complete
                && record.report.branch == now.branch
                && Request::deserialize(&record.request).is_ok_and(is_same_ask)
        };
        // An error says that `gc` or git has pruned its snapshot.
        let found = store.find(&filter, fits)?.and_then(Self::of);
        Ok(found.filter(|earlier| earlier.covers(now, selection).unwrap_or(false)))
    }

    /// Whether it read all of its change that is for review today. Settings may have changed since.
    fn covers(&self, now: &Snapshot, selection: &Selection) -> Result<bool> {
        // The attributes that skip files come from the base.
        let mut earlier = self.snapshot.clone();
        earlier.base.clone_from(&now.base);
        let mut wanted = earlier.change(selection)?;
        wanted.retain(|file| file.skip.is_none());
        let unread: HashSet<_> = self.report.coverage.skipped.iter().map(|file| &file.path).collect();
        let was_read =
            |(path, lines)| !unread.contains(&path) && self.report.hunks.get(&path) == Some(&lines);
        Ok(line_ranges(&wanted).into_iter().all(was_read) && now.since(&self.snapshot).is_ok())
    }

    /// Its number and its issues, each under the name that its file has after `files`.
    pub fn to_carry(&self, files: &[ChangedFile]) -> Option<(u32, Vec<Issue>)> {
        let renamed: HashMap<_, _> =
            files.iter().filter_map(|file| Some((file.old_path.as_ref()?, &file.path))).collect();
        let mut issues = self.report.docket.to_carry();
        for Issue { finding, cited, .. } in &mut issues {
            if let Some(code) = &mut cited.code
                && let Some(&path) = renamed.get(&code.path)
            {
                (finding.location, code.path) = (format!("{path}:{}", code.line), path.clone());
            }
        }
        Some((self.report.batch?, issues))
    }
}
