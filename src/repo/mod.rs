//! Git: snapshots of a work tree, their changes, private checkouts and patches.
//!
//! Only commands that read refs, objects or config run in the user's repository. All others run in a
//! git directory of our own, so no hook, filter or driver of the repository is ever configured.
//! Every function blocks.

mod apply;
mod artifacts;
mod attributes;
mod capture;
mod change;
mod checkout;
mod committed;
mod content;
mod default_branch;
mod diff;
mod fetch;
mod fix;
mod git;
mod history;
mod lend;
mod lock_files;
mod merge;
mod objects;
mod past;
mod paths;
mod patterns;
mod records;
mod replica;
mod select;
mod skip;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod transfer;
mod withhold;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::refuse;
pub use artifacts::Listed;
pub use change::{ChangedFile, DiffLine, Hunk, line_ranges};
pub use checkout::{Checkout, release_checkouts};
pub use committed::{Commits, Stored};
pub use fix::Fix;
use git::Git;
pub use history::{Range, Tip};
pub use past::{Origin, PastCommit, Touched};
pub use patterns::Patterns;
pub use replica::REPLICA_BRANCH;
pub use select::Selection;
pub use skip::Skip;
pub use snapshot::{Snapshot, prune};
pub use store::sweep_scratch;
pub use transfer::receive;

/// The most that is read of one diff or one file.
const LIMIT_BYTES: usize = 64 << 20;

/// A repository with a work tree.
#[derive(Debug, Clone)]
pub struct Repo {
    /// The canonical top of the work tree.
    pub root: PathBuf,
}

impl Repo {
    /// The repository that `dir` lies in.
    pub fn discover(dir: &Path) -> Result<Self> {
        if !dir.is_dir() {
            refuse!("{} is not a directory; name a git repository with -C", dir.display());
        }
        let found = Git::user(dir).args(["rev-parse", "--show-toplevel"]).output()?;
        let complaint = git::complaint(&found.stderr);
        if complaint.contains("not a git repository") {
            refuse!(
                "{} is not in a git repository; run assize in one, name one with -C, or run `git init`",
                dir.display()
            );
        }
        if !found.status.success() {
            refuse!("git finds no usable work tree at {}: {complaint}", dir.display());
        }
        let top = found.stdout.strip_suffix(b"\n").unwrap_or_default();
        Ok(Self { root: Path::new(OsStr::from_bytes(top)).canonicalize()? })
    }

    fn git(&self) -> Git {
        // A graft gives a commit other parents, and so could move the base past the change.
        Git::user(&self.root).env("GIT_GRAFT_FILE", "")
    }
}
