//! The route that queues a review.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{ApiRequest, Nothing};
use crate::base::secrets::Secrets;
use crate::base::{Refusal, RunId, refuse};
use crate::core::{Depth, LONGEST_TIMEOUT_SECS, Stage};
use crate::daemon::branches::Found;
use crate::daemon::queue::Asker;
use crate::daemon::state::Daemon;
use crate::findings::Verdict;
use crate::levels::Pick;
use crate::repo::{BranchPatterns, Range};
use crate::review::{PendingRequest, SubjectOptions, Texts, check_request, role_named};
use crate::run::{ReviewRequest, RunOptions};

pub const KEY_HEADER: &str = "Idempotency-Key";

const LONGEST_KEY: usize = 255;

/// A review. The fields mean what the flags of `assize review` do.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// An absolute path on the daemon's machine, or a URL. A URL or a bare repository is fetched first.
    repo: PathBuf,
    /// Review what is new on the branches that these patterns match. `base` then counts for a branch's first review.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    branches: Vec<String>,
    /// By default `review`.
    role: Option<String>,
    base: Option<String>,
    /// That commit against its first parent.
    commit: Option<String>,
    /// `A..B`: B against its merge base with A.
    range: Option<String>,
    /// The index against HEAD.
    staged: Option<bool>,
    /// The files in `paths`, changed or not.
    whole: Option<bool>,
    /// Write nothing in the work tree.
    no_records: Option<bool>,
    /// A git hook asks, so it waits for a budget that is spent, and commands act on its batch only where that is named.
    hook: Option<bool>,
    hold: Option<bool>,
    /// The mildest verdict with which `assize finish` exits with 1.
    fail_on: Option<Verdict>,
    /// Relative to the top of the repository.
    #[serde(default)]
    paths: Vec<String>,
    /// Every review reads only what is new, so this changes nothing.
    #[serde(skip_serializing)]
    #[expect(dead_code, reason = "it is accepted and has no effect")]
    since_last: Option<bool>,
    fresh: Option<bool>,
    policy_from: Option<String>,
    /// Seconds for one attempt.
    #[schemars(range(min = 1, max = LONGEST_TIMEOUT_SECS))]
    timeout: Option<u64>,
    max_tokens: Option<u64>,
    #[schemars(range(min = 0))]
    max_cost: Option<f64>,
    /// What the change is for: a text, or a list of them.
    #[serde(default)]
    context: Texts,
    depth: Option<Depth>,
    /// For every stage.
    engine: Option<String>,
    /// For every stage.
    model: Option<String>,
    /// Where each stage starts.
    #[serde(default)]
    stages: BTreeMap<Stage, Pick>,
    /// Secrets to keep out of its prompts, logs and records. The daemon holds them in memory, and gives them to no agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    redact: Vec<String>,
}

impl From<ReviewRequest> for NewRun {
    fn from(
        ReviewRequest {
            repo, role, paths, range, hold, no_records, is_hook, fail_on, context, options, ..
        }: ReviewRequest,
    ) -> Self {
        let RunOptions {
            policy_from,
            fresh,
            timeout_secs: timeout,
            picks: stages,
            max_tokens,
            max_cost,
            depth,
            every_stage,
            ..
        } = options;
        let SubjectOptions { base, commit, range, staged, whole } = SubjectOptions::of(range);
        let (role, hold, fresh) = (Some(role), Some(hold), Some(fresh));
        Self {
            repo,
            role,
            base,
            hold,
            fail_on,
            paths,
            commit,
            range,
            staged: Some(staged),
            whole: Some(whole),
            no_records: Some(no_records),
            hook: Some(is_hook),
            since_last: None,
            fresh,
            policy_from,
            timeout,
            max_tokens,
            max_cost,
            stages,
            context: Texts::Several(context),
            depth,
            engine: every_stage.engine,
            model: every_stage.model,
            redact: Vec::new(),
            branches: Vec::new(),
        }
    }
}

impl NewRun {
    /// Sends the caller's secrets along. The daemon has an environment of its own, so it would not recognise them.
    pub fn redacting(self, secrets: &Secrets) -> Self {
        Self { redact: secrets.values().collect(), ..self }
    }

    /// Whether a push has created the branches. Git then gives its hook zeros in place of the old commit.
    fn names_new_branches(&self) -> bool {
        !self.branches.is_empty() && self.base.as_ref().is_some_and(|base| base.chars().all(|c| c == '0'))
    }

    fn into_request(self) -> Result<ReviewRequest> {
        let (staged, whole) = (self.staged.unwrap_or_default(), self.whole.unwrap_or_default());
        let base = self.base.clone().filter(|_| !self.names_new_branches());
        check_request(ReviewRequest {
            role: role_named(self.role.as_deref()),
            repo: self.repo,
            paths: self.paths,
            range: SubjectOptions { base, commit: self.commit, range: self.range, staged, whole }
                .into_range()?,
            context: self.context.into(),
            hold: self.hold.unwrap_or_default(),
            fail_on: self.fail_on,
            no_records: self.no_records.unwrap_or_default(),
            is_hook: self.hook.unwrap_or_default(),
            options: RunOptions {
                policy_from: self.policy_from,
                fresh: self.fresh.unwrap_or_default(),
                timeout_secs: self.timeout,
                picks: self.stages,
                every_stage: Pick { engine: self.engine, model: self.model, effort: None },
                depth: self.depth,
                max_tokens: self.max_tokens,
                max_cost: self.max_cost,
                ..RunOptions::default()
            },
            ..ReviewRequest::default()
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    /// Null only where `branches` have nothing new.
    pub run: Option<RunId>,
    /// For `branches`: the runs that have their new commits, of which `run` is the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<RunId>>,
}

pub async fn submit(ask: ApiRequest<Nothing, NewRun>) -> Result<Accepted> {
    let key = ask.headers.get(KEY_HEADER).map(|key| key.to_str().unwrap_or_default());
    if key.is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
        refuse!("an {KEY_HEADER} has 1 to {LONGEST_KEY} characters of ASCII");
    }
    let lent = Secrets::default().with_found(ask.body.redact.clone());
    let asker = Asker { name: Some(ask.caller.name()), lent, key: None };
    let (daemon, pending) = (&ask.daemon, PendingRequest::new(&ask.daemon.dispatcher)?);
    let (path, role) = (ask.body.repo.clone(), role_named(ask.body.role.as_deref()));
    let accepted = accept(daemon, ask.body, key, asker).await;
    if let Err(error) = &accepted
        && let Ok(repo) = daemon.repo(&path)
    {
        pending.failed(&repo.root, Some(&role), &daemon.run_options(), error);
    }
    accepted
}

async fn accept(daemon: &Arc<Daemon>, new: NewRun, key: Option<&str>, asker: Asker) -> Result<Accepted> {
    let (branches, are_new, request) = (new.branches.clone(), new.names_new_branches(), new.into_request()?);
    if branches.is_empty() {
        return Ok(Accepted { run: Some(daemon.submit(request, key, asker)?), runs: None });
    } else if !matches!(request.range, Range::Branch | Range::Rev(_)) || request.hold {
        refuse!(
            "`branches` says what is reviewed, and takes no `commit`, `range`, `staged`, `whole` or `hold`"
        );
    }
    let patterns = BranchPatterns::new(&branches).map_err(|error| Refusal(format!("branches: {error}")))?;
    let Found { queued, under_way } = daemon.submit_branches(request, &patterns, are_new, asker).await?;
    let runs = [queued, under_way].concat();
    Ok(Accepted { run: runs.first().cloned(), runs: Some(runs) })
}
