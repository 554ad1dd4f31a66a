//! Queues runs, and reads them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Ask, Nothing};
use crate::base::{Millis, refuse, text};
use crate::dispatch::{Log, Request, RunOptions};
use crate::findings::{Counts, Verdict};
use crate::levels::{Pick, Usage};
use crate::pipeline::{Report, Stage, Status};
use crate::store::{RunFilter, RunRecord};

pub const KEY_HEADER: &str = "Idempotency-Key";
const LONGEST_KEY: usize = 255;
const LONGEST_TIMEOUT_SECS: u64 = 30 * 24 * 3600;
const MOST_PER_PAGE: u32 = 500;
const LOG_TAIL_BYTES: usize = 256 << 10;

/// A review. The fields mean what the flags of `assize review` do.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// An absolute path on the daemon's machine.
    repo: PathBuf,
    /// By default `review`.
    role: Option<String>,
    base: Option<String>,
    hold: Option<bool>,
    /// Relative to the top of the repository.
    #[serde(default)]
    paths: Vec<String>,
    since_last: Option<bool>,
    fresh: Option<bool>,
    policy_from: Option<String>,
    /// Seconds for one attempt.
    #[schemars(range(min = 1, max = LONGEST_TIMEOUT_SECS))]
    timeout: Option<u64>,
    max_tokens: Option<u64>,
    #[schemars(range(min = 0))]
    max_cost: Option<f64>,
    /// Where each stage starts.
    #[serde(default)]
    stages: BTreeMap<Stage, Pick>,
}

impl From<Request> for NewRun {
    fn from(Request { repo, role, paths, base, hold, since_last, options, .. }: Request) -> Self {
        let RunOptions {
            policy_from, fresh, timeout_secs: timeout, picks: stages, max_tokens, max_cost, ..
        } = options;
        let (role, hold, since_last, fresh) = (Some(role), Some(hold), Some(since_last), Some(fresh));
        Self {
            repo,
            role,
            base,
            hold,
            paths,
            since_last,
            fresh,
            policy_from,
            timeout,
            max_tokens,
            max_cost,
            stages,
        }
    }
}

impl NewRun {
    fn into_request(mut self) -> Result<Request> {
        // These become arguments of git and of agents' programs.
        let picked = self.stages.values().flat_map(|pick| [&pick.engine, &pick.model, &pick.effort]);
        for value in picked.chain([&self.base, &self.policy_from]).flatten() {
            if value.is_empty() || value.starts_with('-') || value.contains(char::is_control) {
                refuse!("{value:?} is empty, starts with a dash or holds a control character");
            }
        }
        let is_inside =
            |path: &String| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(path) = self.paths.iter().find(|path| path.is_empty() || !is_inside(path)) {
            refuse!("the path {path:?} must be relative to the top of the repository, without . or ..");
        }
        if self.timeout.is_some_and(|seconds| !(1..=LONGEST_TIMEOUT_SECS).contains(&seconds)) {
            refuse!("timeout must be 1 to {LONGEST_TIMEOUT_SECS} seconds");
        }
        if self.max_cost.is_some_and(|cost| cost < 0.0) {
            refuse!("max_cost must be 0 or more");
        }
        self.paths.sort();
        self.stages.retain(|_, pick| !pick.is_empty());
        Ok(Request {
            repo: self.repo,
            role: self.role.as_deref().unwrap_or("review").trim().to_lowercase(),
            paths: self.paths,
            base: self.base,
            hold: self.hold.unwrap_or_default(),
            since_last: self.since_last.unwrap_or_default(),
            options: RunOptions {
                policy_from: self.policy_from,
                fresh: self.fresh.unwrap_or_default(),
                timeout_secs: self.timeout,
                picks: self.stages,
                max_tokens: self.max_tokens,
                max_cost: self.max_cost,
                ..RunOptions::default()
            },
            ..Request::default()
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub run: String,
}

pub async fn submit(ask: Ask<Nothing, NewRun>) -> Result<Accepted> {
    let key = ask.headers.get(KEY_HEADER).map(|key| key.to_str().unwrap_or_default());
    if key.is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
        refuse!("an {KEY_HEADER} has 1 to {LONGEST_KEY} characters of ASCII");
    }
    Ok(Accepted { run: ask.daemon.submit(ask.body.into_request()?, key)? })
}

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// Only this repository's, by the path that its runs show.
    repo: Option<PathBuf>,
    role: Option<String>,
    status: Option<Status>,
    /// The `next` of the page before.
    before: Option<String>,
    /// By default 50.
    #[schemars(range(min = 1, max = MOST_PER_PAGE))]
    limit: Option<u32>,
}

/// A page of runs, and the `before` of the next.
fn page(Ask { daemon, query, .. }: &Ask<Paging>, batched: bool) -> Result<(Vec<RunRecord>, Option<String>)> {
    let limit = query.limit.unwrap_or(50);
    if !(1..=MOST_PER_PAGE).contains(&limit) {
        refuse!("limit must be 1 to {MOST_PER_PAGE}");
    }
    let filter = RunFilter {
        repo: query.repo.as_deref(),
        role: query.role.as_deref(),
        statuses: query.status.as_slice(),
        before: query.before.as_deref(),
        batched,
        ..RunFilter::default()
    };
    let mut records = daemon.dispatcher.store.runs(&filter, limit + 1)?;
    let has_more = records.len() > limit as usize;
    records.truncate(limit as usize);
    let next = records.last().filter(|_| has_more).map(|last| last.report.run.clone());
    Ok((records, next))
}

#[derive(Serialize, JsonSchema)]
pub struct Runs {
    runs: Vec<Report>,
    /// The `before` of the next page. Null on the last.
    next: Option<String>,
}

pub async fn list(ask: Ask<Paging>) -> Result<Runs> {
    let (records, next) = page(&ask, false)?;
    let runs = records.into_iter().map(|record| ask.daemon.dispatcher.report(record));
    Ok(Runs { runs: runs.collect::<Result<_>>()?, next })
}

pub async fn one(ask: Ask) -> Result<Report> {
    ask.daemon.dispatcher.report(ask.record()?)
}

#[derive(Serialize, JsonSchema)]
pub struct Batches {
    batches: Vec<BatchLine>,
    /// The `before` of the next page. Null on the last.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct BatchLine {
    run: String,
    repo: PathBuf,
    role: String,
    batch: Option<u32>,
    status: Status,
    verdict: Option<Verdict>,
    complete: bool,
    counts: Counts,
    usage: Usage,
    started_at_ms: Millis,
    duration_ms: u64,
}

pub async fn batches(ask: Ask<Paging>) -> Result<Batches> {
    let (records, next) = page(&ask, true)?;
    let line = |record: RunRecord| {
        let Report {
            run,
            repo,
            role,
            batch,
            status,
            verdict,
            complete,
            counts,
            usage,
            started_at_ms,
            duration_ms,
            ..
        } = record.report;
        BatchLine {
            run,
            repo,
            role,
            batch,
            status,
            verdict,
            complete,
            counts,
            usage,
            started_at_ms,
            duration_ms,
        }
    };
    Ok(Batches { batches: records.into_iter().map(line).collect(), next })
}

#[derive(Deserialize, JsonSchema)]
pub struct WhichLogs {
    /// Only the agents whose names hold this.
    agent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Logs {
    /// Each is cut to its last 256 KiB.
    logs: Vec<Log>,
}

pub async fn logs(ask: Ask<WhichLogs>) -> Result<Logs> {
    let dispatcher = &ask.daemon.dispatcher;
    let logs =
        dispatcher.logs(&dispatcher.report(ask.record()?)?, ask.query.agent.as_deref().unwrap_or(""))?;
    let cut = |log: Log| Log { log: log.log.as_deref().map(|log| text::tail(log, LOG_TAIL_BYTES)), ..log };
    Ok(Logs { logs: logs.into_iter().map(cut).collect() })
}
