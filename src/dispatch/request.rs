//! What a caller asks for. It is stored with the run, so that `resume` has the same options.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::base::secrets::Secrets;
use crate::findings::Verdict;
use crate::launch::{Host, Placement};
use crate::levels::Pick;
use crate::pipeline::Stage;
use crate::repo::{Range, Tip};

/// The options of any run that calls on agents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// An absolute path.
    pub config: Option<PathBuf>,
    pub policy_from: Option<String>,
    pub fresh: bool,
    pub placement: Placement,
    pub timeout_secs: Option<u64>,
    pub picks: BTreeMap<Stage, Pick>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
}

/// A review.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// The top of the work tree.
    pub repo: PathBuf,
    pub role: String,
    /// Relative to `repo`.
    pub paths: Vec<String>,
    pub base: Option<String>,
    pub hold: bool,
    pub since_last: bool,
    /// The mildest verdict that exits with 1. By default NO-GO.
    pub fail_on: Option<Verdict>,
    pub options: RunOptions,
    /// Reviewed in place of the work tree, against `base`.
    pub tip: Option<Tip>,
    /// Set where the run is the daemon's to carry out, also after a restart.
    pub errand: Option<Errand>,
}

impl Request {
    /// What is reviewed, given the role's `last_commits`.
    pub fn range(&self, last_commits: Option<u32>) -> Range {
        match (&self.base, last_commits) {
            (base, _) if let Some(tip) = &self.tip => Range::Commits(base.clone(), tip.clone()),
            (Some(rev), _) => Range::Rev(rev.clone()),
            (None, Some(commits)) => Range::LastCommits(commits),
            (None, None) => Range::Branch,
        }
    }
}

impl Request {
    pub fn schedule(&self) -> Option<&str> {
        self.errand.as_ref()?.schedule.as_deref()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Errand {
    /// The schedule that asked for it.
    pub schedule: Option<String>,
    /// The issues that need no decision are fixed before the batch is archived.
    pub fix: bool,
}

/// What belongs to the caller that is present, and not to the run.
#[derive(Clone, Default)]
pub struct Call {
    pub cancel: CancellationToken,
    /// A person will decide on the findings, so the batch is held.
    pub attended: bool,
    /// The calling agent, which runs the attempts of the `subagents` engine.
    pub host: Option<Arc<Host>>,
    /// The secrets of a caller in another process, which are redacted like our own.
    pub secrets: Secrets,
}
