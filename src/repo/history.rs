//! Finds the commit that a change is compared with.

use anyhow::Result;

use super::{Repo, git};
use crate::base::refuse;

/// What the work tree is compared with.
#[derive(Debug, Clone, PartialEq)]
pub enum Range {
    /// The merge base with the default branch.
    Branch,
    /// The merge base with this revision, or the revision itself where there is none.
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

/// Where a commit left the default branch.
enum Fork {
    At(String),
    /// The two share no history.
    Never,
    /// A shallow clone lacks the commits that would tell.
    CutOff,
    /// Nothing says which branch is the default.
    NoDefault,
}

impl Fork {
    fn base(self) -> Result<Option<String>> {
        match self {
            Self::At(commit) => Ok(Some(commit)),
            Self::Never => Ok(None),
            Self::CutOff => {
                refuse!("this shallow clone lacks the commit where HEAD left the default branch; {DEEPEN}")
            }
            Self::NoDefault => refuse!(
                "nothing says which branch is this repository's default; name the one to compare with, \
                 as in `--base BRANCH`"
            ),
        }
    }
}

const DEEPEN: &str = "run `git fetch --unshallow` and fetch the base branch (in GitHub Actions, check out \
                      with `fetch-depth: 0`), or name a commit that is here with --base";

impl Repo {
    /// The id of the commit that `rev` names.
    pub fn resolve(&self, rev: &str) -> Result<String> {
        if rev.starts_with('-') {
            refuse!("{rev:?} is not a revision, as it starts with a dash; name a branch, tag or commit");
        }
        // Git would take the tag, which anybody who can push may have put at the change itself.
        let tag = (rev != "HEAD").then(|| self.commit(&format!("refs/tags/{rev}"))).transpose()?.flatten();
        for branch in tag.iter().flat_map(|_| ["heads", "remotes"]).map(|kind| format!("refs/{kind}/{rev}")) {
            if self.commit(&branch)?.is_some_and(|commit| Some(&commit) != tag.as_ref()) {
                refuse!("{rev} is both a tag and a branch; name one in full, such as {branch}");
            }
        }
        match self.commit(rev)? {
            Some(commit) => Ok(commit),
            None if self.is_shallow()? => refuse!("this shallow clone has no commit {rev:?}; {DEEPEN}"),
            None => refuse!("this repository has no commit {rev:?}; check the name, or run `git fetch`"),
        }
    }

    /// The commit that a snapshot over `range` is compared with. There is none where all files are new.
    pub fn base_of(&self, range: &Range) -> Result<Option<String>> {
        Ok(self.position(range)?.base)
    }

    pub(super) fn position(&self, range: &Range) -> Result<Position> {
        let (head, branch) = self.head()?;
        let base = match (range, &head) {
            (Range::Commits(since, Tip { branch, commit }), _) => {
                let base = match since {
                    Some(rev) => self.merge_base(commit, &[self.resolve(rev)?])?,
                    None => self.fork(commit, None)?.base()?,
                };
                return Ok(Position { base, head: Some(commit.clone()), branch: Some(branch.clone()) });
            }
            // A hook that compares with HEAD has to work on the first commit too.
            (Range::Rev(rev), _) if rev == "HEAD" => head.clone(),
            (Range::Rev(rev), None) => Some(self.resolve(rev)?),
            (Range::Rev(rev), Some(head)) => {
                let named = self.resolve(rev)?;
                Some(self.merge_base(head, std::slice::from_ref(&named))?.unwrap_or(named))
            }
            (_, None) => None,
            (Range::Branch, Some(head)) => self.fork(head, branch.as_deref())?.base()?,
            (Range::LastCommits(count), Some(head)) => match self.commit(&format!("{head}~{count}"))? {
                None if self.is_shallow()? => {
                    refuse!("this shallow clone has no commit HEAD~{count}; {DEEPEN}")
                }
                found => found,
            },
        };
        Ok(Position { base, head, branch })
    }

    /// The commit and the branch that are checked out.
    fn head(&self) -> Result<(Option<String>, Option<String>)> {
        let (head, branch) =
            git::both(|| self.commit("HEAD"), || self.git().args(["symbolic-ref", "-q", "HEAD"]).optional())?;
        Ok((head, branch.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned())))
    }

    /// Where `head` left the default branch. On that branch itself, this is where it left its upstream.
    fn fork(&self, head: &str, branch: Option<&str>) -> Result<Fork> {
        let Some(mut copies) = self.default_branch()? else {
            return Ok(if self.is_shallow()? { Fork::CutOff } else { Fork::NoDefault });
        };
        let own = branch.map(|name| format!("refs/heads/{name}"));
        copies.retain(|copy| Some(copy) != own.as_ref());
        if copies.is_empty() {
            return Ok(Fork::At(head.to_owned()));
        }
        Ok(match self.merge_base(head, &copies)? {
            Some(base) => Fork::At(base),
            None if self.is_shallow()? => Fork::CutOff,
            None => Fork::Never,
        })
    }

    /// Given several others, git answers with the nearest fork.
    fn merge_base(&self, head: &str, others: &[String]) -> Result<Option<String>> {
        self.git().args(["merge-base", head]).args(others).optional()
    }

    fn commit(&self, rev: &str) -> Result<Option<String>> {
        // `--verify` also accepts `^HEAD`, and prints it with its caret.
        let found =
            self.git().args(["rev-parse", "-q", "--verify", &format!("{rev}^{{commit}}")]).optional()?;
        Ok(found.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    pub(super) fn is_shallow(&self) -> Result<bool> {
        Ok(self.git().args(["rev-parse", "--is-shallow-repository"]).text()? == "true")
    }
}
