//! The one door for requests. The CLI, the API, MCP and schedules all pass it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::{disk, refuse};
use crate::brief::MOST_CONTEXT_BYTES;
use crate::core::LONGEST_TIMEOUT_SECS;
use crate::repo::Range;
use crate::run::ReviewRequest;

/// The options that say what is reviewed, as every front end names them.
#[derive(Debug, Clone, Default)]
pub struct SubjectOptions {
    pub base: Option<String>,
    pub commit: Option<String>,
    pub range: Option<String>,
    pub staged: bool,
    pub whole: bool,
}

impl SubjectOptions {
    pub fn into_range(self) -> Result<Range> {
        let Self { base, commit, range, staged, whole } = self;
        let given = [
            ("base", base.map(Range::Rev)),
            ("commit", commit.map(Range::Commit)),
            ("range", range.as_deref().map(between).transpose()?),
            ("staged", staged.then_some(Range::Staged)),
            ("whole", whole.then_some(Range::Files)),
        ];
        let mut given = given.into_iter().filter_map(|(name, range)| Some((name, range?)));
        match (given.next(), given.next()) {
            (Some((one, _)), Some((other, _))) => {
                refuse!("`{one}` and `{other}` each say what is reviewed; give one")
            }
            (only, _) => Ok(only.map(|(_, range)| range).unwrap_or_default()),
        }
    }

    /// The options that a caller gave for `range`.
    pub fn of(range: Range) -> Self {
        let none = Self::default();
        match range {
            Range::Rev(base) => Self { base: Some(base), ..none },
            Range::Commit(commit) | Range::NewCommit { commit, .. } => Self { commit: Some(commit), ..none },
            Range::Between(from, to) => {
                Self { range: Some(format!("{}..{to}", from.unwrap_or_default())), ..none }
            }
            Range::Staged => Self { staged: true, ..none },
            Range::Files => Self { whole: true, ..none },
            Range::Branch | Range::LastCommits(_) | Range::Commits(..) | Range::Exact(_) => none,
        }
    }
}

/// Git's `A...B` has the merge base too, so both spellings mean the same here.
fn between(range: &str) -> Result<Range> {
    let Some((from, to)) = range.split_once("...").or(range.split_once("..")) else {
        refuse!("the range {range:?} has no two ends; write it as A..B, or as ..B for the default branch");
    };
    let end = |rev: &str| Some(rev.trim().to_owned()).filter(|rev| !rev.is_empty());
    Ok(Range::Between(end(from), end(to).unwrap_or("HEAD".into())))
}

/// The role that a client means by what it sent, or by sending none.
pub fn role_named(typed: Option<&str>) -> String {
    typed.unwrap_or("review").trim().to_lowercase()
}

/// Brings a request into its one spelling, and refuses what is wrong with it in any repository.
pub fn check_request(mut request: ReviewRequest) -> Result<ReviewRequest> {
    request.role = role_named(Some(&request.role));
    let options = &mut request.options;
    options.picks.retain(|_, pick| !pick.is_empty());
    // These become arguments of git and of agents' programs.
    let revisions = match &request.range {
        Range::Rev(rev) | Range::Commit(rev) | Range::NewCommit { commit: rev, .. } => vec![rev],
        Range::Between(from, to) => from.iter().chain([to]).collect(),
        Range::Branch
        | Range::LastCommits(_)
        | Range::Staged
        | Range::Files
        | Range::Commits(..)
        | Range::Exact(_) => Vec::new(),
    };
    let picks = options.picks.values().chain([&options.every_stage]);
    let picked = picks.flat_map(|pick| [&pick.engine, &pick.model, &pick.effort]).flatten();
    for value in picked.chain(revisions).chain(&options.policy_from) {
        if value.is_empty() || value.starts_with('-') || value.contains(char::is_control) {
            refuse!("{value:?} is empty, starts with a dash or holds a control character");
        }
    }
    if options.timeout_secs.is_some_and(|seconds| !(1..=LONGEST_TIMEOUT_SECS).contains(&seconds)) {
        refuse!("timeout must be 1 to {LONGEST_TIMEOUT_SECS} seconds");
    }
    if options.max_cost.is_some_and(|cost| cost < 0.0) {
        refuse!("max_cost must be 0 or more");
    }
    if request.context.iter().map(String::len).sum::<usize>() > MOST_CONTEXT_BYTES {
        refuse!("the context is over the limit of {} KiB; shorten it", MOST_CONTEXT_BYTES >> 10);
    }
    request.paths = plain_paths(&request.paths)?;
    Ok(request)
}

/// The paths in order and without `./`. There are none if one of them is the whole repository.
fn plain_paths(typed: &[String]) -> Result<Vec<String>> {
    let mut paths = BTreeSet::new();
    for path in typed {
        match path.trim_start_matches("./") {
            "" | "." => return Ok(Vec::new()),
            plain if disk::is_plain(plain) => paths.insert(plain.trim_end_matches('/').to_owned()),
            _ => refuse!("the path {path:?} must be relative to the top of the repository, without . or .."),
        };
    }
    Ok(Vec::from_iter(paths))
}

/// What a flag that can be repeated is in JSON.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a text, or a list of texts")]
#[schemars(inline)]
pub enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Default for Texts {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

impl From<Texts> for Vec<String> {
    fn from(texts: Texts) -> Self {
        match texts {
            Texts::One(text) => vec![text],
            Texts::Several(texts) => texts,
        }
    }
}
