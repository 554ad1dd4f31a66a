//! Fetches what a review needs of a partial clone, and leaves the rest out of its snapshot.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::git::Git;
use super::objects::{Unreadable, listing};
use super::store::Scratch;
use super::{Repo, Snapshot, git, store};

/// The remotes that have promised a partial clone the objects that it lacks.
pub struct Promisors {
    repo: Repo,
    remotes: BTreeSet<String>,
}

impl Repo {
    /// An ordinary clone has none.
    pub(super) fn promisors(&self) -> Result<Option<Promisors>> {
        let keys = r"^(remote\..*\.promisor|extensions\.partialclone)$";
        let listed =
            self.git().args(["config", "-z", "--type=bool-or-str", "--get-regexp", keys]).optional()?;
        let remote = |entry: &str| match entry.split_once('\n')? {
            ("extensions.partialclone", name) => Some(name.to_owned()),
            (key, "true") => Some(key.strip_prefix("remote.")?.strip_suffix(".promisor")?.to_owned()),
            _ => None,
        };
        let remotes: BTreeSet<_> = listed.unwrap_or_default().split('\0').filter_map(remote).collect();
        Ok((!remotes.is_empty()).then(|| Promisors { repo: self.clone(), remotes }))
    }

    /// Runs `read`, and runs it again each time that a partial clone has fetched the object that stopped it.
    ///
    /// It is for the few objects that cannot be known beforehand, such as the file that a setting names.
    pub(super) fn fetching<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        let mut tried = HashSet::new();
        loop {
            let error = match read() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let name = error.downcast_ref().map(|Unreadable(name)| name.clone());
            let Some(name) = name.filter(|name| tried.insert(name.clone())) else { return Err(error) };
            let Some(promisors) = self.promisors()? else { return Err(error) };
            match name.strip_suffix("^{tree}") {
                Some(commit) => promisors.fetch_trees([commit])?,
                None => promisors.fetch(&[name])?,
            }
        }
    }
}

impl Promisors {
    /// Fetches the directories of these commits, which a treeless clone lacks.
    pub fn fetch_trees<'a>(&self, commits: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let commits = Vec::from_iter(commits);
        if commits.is_empty() {
            return Ok(());
        }
        let list = ["rev-list", "--objects", "--no-walk", "--quiet", "--filter=blob:none", "--missing=print"];
        let listed = self.repo.git().args(list).args(commits).args(["--"]).text()?;
        self.fetch(&Vec::from_iter(
            listed.lines().filter_map(|line| line.strip_prefix('?')).map(String::from),
        ))
    }

    /// Fetches the files that a review of `tree` against `base_tree` reads.
    pub fn fetch_files(&self, snapshot: &Snapshot, base_tree: &str, tree: &str) -> Result<()> {
        let [old, new] = self.needed(snapshot, base_tree, tree)?;
        self.fetch_missing(&snapshot.store, old.iter().chain(&new))
    }

    /// Leaves only the files in a snapshot that a review of it reads, and makes sure that all of them are here.
    ///
    /// What stays does not depend on what the clone happens to hold, so the same change gives the same trees.
    pub fn narrow(&self, snapshot: &mut Snapshot) -> Result<()> {
        let [old, new] = self.needed(snapshot, &snapshot.base_tree, &snapshot.tree)?;
        self.fetch_missing(&snapshot.store, old.iter().chain(&new))?;
        snapshot.base_tree = tree_with(&snapshot.store, &old)?;
        let whole = std::mem::replace(&mut snapshot.tree, tree_with(&snapshot.store, &new)?);
        snapshot.whole_tree = Some(whole).filter(|whole| *whole != snapshot.tree);
        snapshot.git_dir.clone_from(&self.repo.place.git_dir);
        Ok(())
    }

    /// The entries of each tree that differ from the other's, that are checked out, or that bear on a change.
    fn needed(&self, snapshot: &Snapshot, base_tree: &str, tree: &str) -> Result<[Vec<Vec<u8>>; 2]> {
        let (old, new) =
            git::both(|| listing(&snapshot.store, base_tree), || listing(&snapshot.store, tree))?;
        let [old, new] = [&old, &new].map(|listed| BTreeSet::from_iter(git::fields(listed)));
        let changed: HashSet<_> = old.symmetric_difference(&new).map(|entry| path_of(entry)).collect();
        let above = directories_above(changed.iter().copied());
        let cone = self.cone(old.intersection(&new).map(|entry| path_of(entry)))?;
        let is_needed = |path: &[u8]| {
            changed.contains(path)
                || has_rules_for(path, &above)
                || (cone.as_ref().is_none_or(|cone| cone.contains(path)) && !snapshot.omits(path))
        };
        Ok([old, new].map(|all| all.into_iter().filter(|it| is_needed(path_of(it))).map(Vec::from).collect()))
    }

    /// The paths that a sparse checkout takes in, of these at least. Any other checkout has no cone.
    fn cone<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> Result<Option<HashSet<Vec<u8>>>> {
        let git = || self.repo.git();
        if git().args(["config", "--type=bool", "core.sparseCheckout"]).optional()?.as_deref() != Some("true")
        {
            return Ok(None);
        }
        let asked =
            git().args(["sparse-checkout", "check-rules", "-z"]).input(git::joined(paths)).output()?;
        if asked.status.success() {
            return Ok(Some(git::fields(&asked.stdout).map(Vec::from).collect()));
        }
        // Git before 2.41 cannot be asked, and its index tells what is checked out now.
        let listed = git().args(["ls-files", "-z", "-t"]).run()?;
        Ok(Some(git::fields(&listed).filter_map(|entry| entry.strip_prefix(b"H ")).map(Vec::from).collect()))
    }

    fn fetch_missing<'a>(&self, store: &Path, entries: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<()> {
        let blobs: BTreeSet<_> = entries.into_iter().filter_map(|entry| blob_of(entry)).collect();
        let lacking = missing(store, blobs)?;
        self.fetch(&lacking)?;
        if !lacking.is_empty()
            && let Some(id) = missing(store, lacking)?.first()
        {
            bail!("the remote of this partial clone did not send the object {id}");
        }
        Ok(())
    }

    /// Asks as git does for what it lacks: by id, with no ref moved, and of one remote after the other.
    fn fetch(&self, ids: &[String]) -> Result<()> {
        let mut outcome = Ok(());
        for remote in self.remotes.iter().filter(|_| !ids.is_empty()) {
            outcome = (self.repo.placed(Git::online(&self.repo.root)))
                .config("fetch.negotiationAlgorithm", "noop")
                .fetch_with(&["--no-prune", "--filter=blob:none", "--stdin"], remote)
                .input(ids.join("\n") + "\n")
                .run_online()
                .map(drop)
                .with_context(|| {
                    format!("this partial clone lacks files that the review needs, and cannot fetch them from {remote}")
                });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

impl Snapshot {
    /// The repository that it was taken of.
    pub(super) fn source(&self) -> Repo {
        let mut repo = Repo::at(self.root.clone());
        repo.place.git_dir.clone_from(&self.git_dir);
        repo
    }

    /// This snapshot with those files back in its tree that were left out and that `is_wanted` accepts.
    pub(super) fn widened(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Self> {
        let Some(whole) = &self.whole_tree else { return Ok(self.clone()) };
        let (all, kept) = git::both(|| listing(&self.store, whole), || listing(&self.store, &self.tree))?;
        let above = directories_above(git::fields(&all).map(path_of).filter(|path| is_wanted(path)));
        let wanted =
            git::fields(&all).filter(|it| is_wanted(path_of(it)) || has_rules_for(path_of(it), &above));
        let entries = Vec::from_iter(BTreeSet::from_iter(wanted.chain(git::fields(&kept)).map(Vec::from)));
        if let Some(promisors) = self.source().promisors()? {
            promisors.fetch_missing(&self.store, &entries)?;
        }
        Ok(Self { tree: tree_with(&self.store, &entries)?, ..self.clone() })
    }
}

/// An entry of a [`listing`] is `MODE KIND ID\tPATH`.
fn path_of(entry: &[u8]) -> &[u8] {
    entry.splitn(2, |&byte| byte == b'\t').nth(1).unwrap_or_default()
}

fn blob_of(entry: &[u8]) -> Option<String> {
    let mut words = entry.split(|byte| b" \t".contains(byte)).skip(1);
    words.next().filter(|kind| *kind == b"blob").and(words.next()).map(git::lossy)
}

fn directories_above<'a>(paths: impl Iterator<Item = &'a [u8]>) -> HashSet<&'a Path> {
    paths.flat_map(|path| Path::new(OsStr::from_bytes(path)).ancestors().skip(1)).collect()
}

/// Whether a file in one of `dirs` may hold attributes, ignore rules or guidelines for what lies below it.
fn has_rules_for(path: &[u8], dirs: &HashSet<&Path>) -> bool {
    [".gitattributes", ".gitignore", ".md"].iter().any(|ending| path.ends_with(ending.as_bytes()))
        && Path::new(OsStr::from_bytes(path)).parent().is_some_and(|dir| dirs.contains(dir))
}

/// The store's git knows no remote, so asking it fetches nothing.
fn missing(store: &Path, ids: impl IntoIterator<Item = String>) -> Result<Vec<String>> {
    let names: String = ids.into_iter().map(|id| id + "\n").collect();
    let found = store::git(store).args(["cat-file", "--batch-check=%(objectname)"]).input(names).text()?;
    Ok(found.lines().filter_map(|line| line.strip_suffix(" missing")).map(String::from).collect())
}

fn tree_with(store: &Path, entries: &[Vec<u8>]) -> Result<String> {
    let scratch = Scratch::new(store)?;
    scratch.set_entries(git::joined(entries))?;
    let tree = scratch.write_tree()?;
    // Git drops such a path without failing, and a changed file would then go unread.
    let is_whole = git::fields(&listing(store, &tree)?).count() == entries.len();
    ensure!(is_whole, "a commit has a path that git does not check out, such as one with `.git` in it");
    Ok(tree)
}
