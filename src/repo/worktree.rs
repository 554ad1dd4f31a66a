//! Turns the files of a work tree into a tree object.
//!
//! `git add` would do, but it runs `git status` inside each submodule, under that submodule's config,
//! and gives up at a nested repository that has no commit.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::git::{self, Git};
use super::store::Scratch;

/// A directory of files, with the index that `scratch` holds for it.
pub struct WorkTree<'a> {
    pub scratch: &'a Scratch,
    pub dir: &'a Path,
    /// Config that says how files become blobs.
    pub settings: &'a [(String, String)],
}

impl WorkTree<'_> {
    pub fn git(&self) -> Git {
        let git = self.scratch.git().work_tree(self.dir);
        self.settings.iter().fold(git, |git, (key, value)| git.config(key, value))
    }

    /// The tree of all tracked and unignored files. Paths that `leave` accepts stay as the index has them.
    pub fn tree(&self, leave: impl Fn(&[u8]) -> bool) -> Result<String> {
        let (changed, untracked) = git::both(
            || self.git().args(["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"]).run(),
            || self.git().args(["ls-files", "-z", "--others", "--exclude-standard"]).run(),
        )?;
        let changed: Vec<_> = git::fields(&changed).collect();
        let changed = changed.chunks_exact(2).filter(|pair| !leave(pair[1]));
        let deleted: HashSet<_> =
            changed.clone().filter(|pair| pair[0] == b"D").map(|pair| pair[1]).collect();
        let (nested, new): (Vec<_>, Vec<_>) =
            git::fields(&untracked).filter(|path| !leave(path)).partition(|path| path.ends_with(b"/"));

        self.add(changed.map(|pair| pair[1]).filter(|path| !deleted.contains(path)).chain(new))?;
        self.scratch.remove_entries(deleted.iter().copied())?;
        if !nested.is_empty() {
            // A nested repository is listed as a submodule. Nothing looks inside, so any id will do.
            let entry = format!("160000 {}\t", self.scratch.git().args(["mktree"]).text()?);
            let entries = nested.iter().map(|path| [entry.as_bytes(), &path[..path.len() - 1]].concat());
            self.scratch.set_entries(git::joined(entries))?;
        }
        self.scratch.write_tree()
    }

    /// Puts files into the index. One whose size and times are as the index has them is not read.
    ///
    /// It must be the first write to a copied index. Git rereads a file that is as old as the index, and a
    /// write without the work tree makes the index younger, which would hide an edit of the same second.
    pub fn add<'a>(&self, paths: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        let paths = git::joined(paths);
        if !paths.is_empty() {
            let update = ["update-index", "-z", "--add", "--remove", "--replace", "--stdin"];
            self.git().args(update).input(paths).run()?;
        }
        Ok(())
    }
}
