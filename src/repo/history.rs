//! Finds the commit that a change is compared with.

use std::collections::HashMap;

use anyhow::Result;

use super::{Repo, git};
use crate::base::refuse;

/// What the work tree is compared with.
#[derive(Debug, Clone, PartialEq)]
pub enum Range {
    /// The merge base with the default branch, else HEAD.
    Branch,
    Rev(String),
    /// So many commits before HEAD, or nothing at all where the history is shorter.
    LastCommits(u32),
    /// A commit in place of the work tree, since it left the given revision, else the default branch.
    Commits(Option<String>, Tip),
}

/// Where a branch stood.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tip {
    pub branch: String,
    pub commit: String,
}

/// The two ends of a range. There is no `base` where the change begins with the first commit.
pub struct Position {
    pub base: Option<String>,
    pub head: Option<String>,
    pub branch: Option<String>,
}

const USUAL_DEFAULTS: [&str; 3] = ["main", "master", "trunk"];

const DEEPEN: &str = "run `git fetch --unshallow` and fetch the base branch (in GitHub Actions, check out \
                      with `fetch-depth: 0`), or name a commit that is here with --base";

impl Repo {
    /// The id of the commit that `rev` names.
    pub fn resolve(&self, rev: &str) -> Result<String> {
        if rev.starts_with('-') {
            refuse!("{rev:?} is not a revision, as it starts with a dash; name a branch, tag or commit");
        }
        match self.commit(rev)? {
            Some(commit) => Ok(commit),
            None if self.is_shallow()? => refuse!("this shallow clone has no commit {rev:?}; {DEEPEN}"),
            None => refuse!("this repository has no commit {rev:?}; check the name, or run `git fetch`"),
        }
    }

    pub(super) fn position(&self, range: &Range) -> Result<Position> {
        let (head, branch) =
            git::both(|| self.commit("HEAD"), || self.git().args(["symbolic-ref", "-q", "HEAD"]).optional())?;
        let branch = branch.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned());
        let base = match (range, &head) {
            (Range::Commits(since, Tip { branch, commit }), _) => {
                let base = match since {
                    Some(rev) => self.git().args(["merge-base", &self.resolve(rev)?, commit]).optional()?,
                    None => Some(self.fork_point(commit, None)?),
                };
                return Ok(Position { base, head: Some(commit.clone()), branch: Some(branch.clone()) });
            }
            // A hook that compares with HEAD has to work on the first commit too.
            (Range::Rev(rev), None) if rev == "HEAD" => None,
            (Range::Rev(rev), _) => Some(self.resolve(rev)?),
            (_, None) => None,
            (Range::Branch, Some(head)) => Some(self.fork_point(head, branch.as_deref())?),
            (Range::LastCommits(count), Some(head)) => match self.commit(&format!("{head}~{count}"))? {
                None if self.is_shallow()? => {
                    refuse!("this shallow clone has no commit HEAD~{count}; {DEEPEN}")
                }
                found => found,
            },
        };
        Ok(Position { base, head, branch })
    }

    /// Where `head` left the default branch. On that branch itself, this is where it left its upstream.
    fn fork_point(&self, head: &str, branch: Option<&str>) -> Result<String> {
        let format = "--format=%(refname) %(symref) %(upstream)";
        let listed = self.git().args(["for-each-ref", format, "refs/heads", "refs/remotes"]).text()?;
        // A remote's HEAD has only a target and a branch only an upstream, so one column serves both.
        let refs: HashMap<&str, &str> = listed
            .lines()
            .map(|line| line.split_once(' ').map_or((line, ""), |(name, link)| (name, link.trim())))
            .collect();
        let announced = ["origin", "upstream"].into_iter().find_map(|remote| {
            let prefix = format!("refs/remotes/{remote}/");
            refs.get(format!("{prefix}HEAD").as_str())?.strip_prefix(&prefix)
        });
        let copies = |name: &str| {
            let local = format!("refs/heads/{name}");
            let upstream = refs.get(local.as_str()).copied().unwrap_or_default().to_owned();
            [local, upstream, format!("refs/remotes/origin/{name}"), format!("refs/remotes/upstream/{name}")]
                .into_iter()
                .filter(|copy| refs.contains_key(copy.as_str()))
                .collect::<Vec<_>>()
        };
        let default = announced.or(USUAL_DEFAULTS.into_iter().find(|name| !copies(name).is_empty()));
        let own = branch.map(|name| format!("refs/heads/{name}"));
        let mut others = default.map(copies).unwrap_or_default();
        others.retain(|copy| Some(copy) != own.as_ref());

        // Given several copies of the default branch, git answers with the nearest fork.
        if !others.is_empty()
            && let Some(base) = self.git().args(["merge-base", head]).args(&others).optional()?
        {
            return Ok(base);
        }
        let on_unpublished_default = others.is_empty() && default.is_some();
        if !on_unpublished_default && self.is_shallow()? {
            refuse!("this shallow clone lacks the commit where HEAD left the default branch; {DEEPEN}");
        }
        Ok(head.to_owned())
    }

    fn commit(&self, rev: &str) -> Result<Option<String>> {
        // `--verify` also accepts `^HEAD`, and prints it with its caret.
        let found =
            self.git().args(["rev-parse", "-q", "--verify", &format!("{rev}^{{commit}}")]).optional()?;
        Ok(found.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    fn is_shallow(&self) -> Result<bool> {
        Ok(self.git().args(["rev-parse", "--is-shallow-repository"]).text()? == "true")
    }
}
