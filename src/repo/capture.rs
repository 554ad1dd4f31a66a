//! Takes a snapshot of the user's work tree, index or commits.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::git::LIMIT_BYTES;
use super::store::{CARRIED_INDEX, Scratch};
use super::withhold::Screen;
use super::worktree::{BORROWED_INDEX, WorkTree};
use super::{Range, Repo, Snapshot, collisions, git, patterns, store};
use crate::base::disk;
use crate::core::SubjectKind;

/// The user's config that decides which files count and how they become blobs. None of it runs anything, and
/// none has git look less closely for an edit.
const SETTINGS: &str =
    "^core\\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|attributesfile|excludesfile)$";

/// Where the repository keeps what a snapshot needs of it.
pub(super) struct GitPaths {
    object_format: String,
    objects: PathBuf,
    index: PathBuf,
    info: PathBuf,
}

impl Repo {
    /// Pins what `range` names, and its base, as two trees in `store`.
    ///
    /// The ignored files that `carry` names are put into both trees, for agents to read. The records in the
    /// directories that `omit` names are left out of both.
    pub fn snapshot(
        &self,
        store: &Path,
        range: &Range,
        carry: &[String],
        omit: &[String],
    ) -> Result<Snapshot> {
        self.fetching(|| self.capture(store, range, carry, omit, false))
    }

    /// A [`Repo::snapshot`] for review. That of a work tree also has what is staged and was edited again.
    pub fn subject(&self, store: &Path, range: &Range, omit: &[String]) -> Result<Snapshot> {
        self.fetching(|| self.capture(store, range, &[], omit, range.kind() == SubjectKind::Worktree))
    }

    fn capture(
        &self,
        store: &Path,
        range: &Range,
        carry: &[String],
        omit: &[String],
        with_staged: bool,
    ) -> Result<Snapshot> {
        disk::private_dir(store)?;
        let store = store.canonicalize()?;
        let mut omit: Vec<String> = omit.iter().map(|dir| patterns::normal(dir).to_owned()).collect();
        omit.extend(store.strip_prefix(&self.root).ok().map(|inside| inside.to_string_lossy().into_owned()));

        let ((position, layout), (settings, (filters, promisors))) = git::both(
            || git::both(|| self.position(range), || self.layout()),
            || git::both(|| self.settings(), || Ok((self.clean_filters()?, self.promisors()?))),
        )?;
        if let Some(promisors) = &promisors {
            promisors.fetch_trees(position.base.iter().chain(&position.head).map(String::as_str))?;
        }
        self.prepare(&store, &layout, &settings)?;
        let scratch = Scratch::new(&store)?;
        borrow_index(&layout, &scratch).context("cannot copy the repository's index")?;
        let files = WorkTree { scratch: &scratch, dir: &self.root, settings: &settings };
        let mut snapshot = Snapshot {
            base: position.base,
            head: position.head,
            branch: position.branch,
            root: self.root.clone(),
            omit: omit.clone(),
            store,
            ..Snapshot::default()
        };
        snapshot.hold()?;
        let (base_tree, head_tree) =
            (snapshot.tree_of(snapshot.base.as_deref())?, snapshot.tree_of(snapshot.head.as_deref())?);

        let omitted = |path: &[u8]| omit.iter().any(|dir| patterns::is_within(path, dir));
        let mut screen = Screen { snapshot: &mut snapshot, files: &files, filters };
        let tree = match range {
            _ if range.is_committed() => head_tree,
            Range::Staged => screen.index(&head_tree, omitted)?,
            _ => {
                let tracked = files.unmark()?;
                let tracked = Vec::from_iter(tracked.iter().map(Vec::as_slice));
                let (mut edits, (mut staged, colliding)) = git::both(
                    || files.edits(omitted),
                    || Ok((files.staged(&head_tree)?, collisions::in_dir(&self.root, &tracked))),
                )?;
                screen.collisions(&mut edits, colliding)?;
                staged.retain(|path| !omitted(path));
                let is_edited = |path: &&Vec<u8>| {
                    with_staged && (edits.written.contains(*path) || edits.deleted.contains(*path))
                };
                let twice: Vec<_> = staged.iter().filter(is_edited).cloned().collect();
                screen.edits(&mut edits, staged)?;
                screen.add_staged(files.tree_with(edits)?, twice)?
            }
        };
        if let Some(promisors) = &promisors {
            promisors.fetch_files(screen.snapshot, &base_tree, &tree)?;
        }
        screen.stored(&base_tree, &tree)?;
        let ignored = files.ignored(carry)?;
        let wanted =
            screen.ignored(ignored.iter().map(Vec::as_slice).filter(|path| !omitted(path)).collect())?;

        (snapshot.base_tree, snapshot.tree) = (base_tree, tree);
        snapshot.omit_records()?;
        if let Some(promisors) = &promisors {
            promisors.narrow(&mut snapshot)?;
        }
        if !wanted.is_empty() {
            let carried = carried_tree(&snapshot.store, &files, &wanted)?;
            snapshot.tree = overlay(&snapshot.store, &snapshot.tree, &carried)?;
            snapshot.base_tree = overlay(&snapshot.store, &snapshot.base_tree, &carried)?;
            snapshot.carried = Some(carried);
        }
        Ok(snapshot)
    }

    /// Brings the store up to date with the repository.
    pub(super) fn prepare(
        &self,
        store: &Path,
        layout: &GitPaths,
        settings: &[(String, String)],
    ) -> Result<()> {
        let general_ignores = settings.iter().rfind(|(key, _)| key == "core.excludesfile");
        let general_ignores = general_ignores.map(|(_, path)| self.root.join(path));
        // The repository's own rules come last, as they outrank the user's general ones.
        let mut ignored = Vec::new();
        for file in general_ignores.into_iter().chain([layout.info.join("exclude")]).filter(|f| f.is_file()) {
            let rules = disk::read(&file, LIMIT_BYTES as u64)?.unwrap_or_default();
            ignored.extend(rules.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rules));
            ignored.push(b'\n');
        }
        store::prepare(store, &layout.object_format, &layout.objects, ignored)
    }

    pub(super) fn layout(&self) -> Result<GitPaths> {
        let paths = ["objects", "index", "info"].into_iter().flat_map(|name| ["--git-path", name]);
        let output = self.git().args(["rev-parse", "--show-object-format"]).args(paths).run()?;
        let lines: Vec<_> = output.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let [object_format, objects, index, info] = lines[..] else {
            bail!("the path of the git directory has a line break in it; move the repository");
        };
        let path = |bytes| self.root.join(OsStr::from_bytes(bytes));
        Ok(GitPaths {
            object_format: git::lossy(object_format),
            objects: path(objects),
            index: path(index),
            info: path(info),
        })
    }

    /// The values of [`SETTINGS`], after the defaults that they replace.
    pub(super) fn settings(&self) -> Result<Vec<(String, String)>> {
        let home = std::env::home_dir().unwrap_or_default();
        let config = std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
        let config = config.map_or(home.join(".config"), PathBuf::from);
        let mut settings = vec![
            ("core.excludesfile".to_owned(), config.join("git/ignore").display().to_string()),
            ("core.attributesfile".to_owned(), config.join("git/attributes").display().to_string()),
        ];
        let listed = self.git().args(["config", "-z", "--get-regexp", SETTINGS]).optional()?;
        for entry in listed.unwrap_or_default().split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let value = value.strip_prefix("~/").map_or(value.into(), |rest| home.join(rest));
            settings.push((key.to_owned(), value.display().to_string()));
        }
        // Where names differ by case, git would take a new `A.py` for the `a.py` that it knows.
        if !self.root.join(".GIT").exists() {
            settings.retain(|(key, _)| key != "core.ignorecase");
        }
        Ok(settings)
    }
}

/// Gives `scratch` the user's index, which knows the unchanged files, and the user's attributes.
fn borrow_index(layout: &GitPaths, scratch: &Scratch) -> std::io::Result<()> {
    fs::remove_file(scratch.dir.join("info/attributes"))?;
    store::copy(&layout.info.join("attributes"), &scratch.dir.join("info/attributes"))?;
    store::copy(&layout.index, &scratch.index())?;
    if scratch.index().exists() {
        let borrowed = scratch.dir.join(BORROWED_INDEX);
        fs::hard_link(scratch.index(), &borrowed).or_else(|_| store::copy(&scratch.index(), &borrowed))?;
    }
    // A split index keeps most of its entries in a second file.
    for entry in fs::read_dir(layout.index.with_file_name(""))?.flatten() {
        if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
            store::copy(&entry.path(), &scratch.dir.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// The tree of the ignored files in `wanted`. It replaces the index of `files`.
fn carried_tree(store: &Path, files: &WorkTree, wanted: &[&[u8]]) -> Result<String> {
    let (index, kept) = (files.scratch.index(), store.join(CARRIED_INDEX));
    let _ = fs::remove_file(&index);
    store::copy(&kept, &index)?;
    let known = files.git().args(["ls-files", "-z"]).run()?;
    let still: HashSet<_> = wanted.iter().collect();
    // Carried files keep their bytes, whatever the user's settings for line ends.
    store::derive(store, &files.scratch.dir)?;
    files.add(wanted.iter().copied())?;
    files.scratch.remove_entries(git::fields(&known).filter(|path| !still.contains(path)))?;
    let tree = files.scratch.write_tree()?;
    fs::rename(index, kept)?;
    Ok(tree)
}

/// `tree` with the files of `top` laid over it.
fn overlay(store: &Path, tree: &str, top: &str) -> Result<String> {
    let scratch = Scratch::new(store)?;
    scratch.read_tree(tree)?;
    scratch.set_entries(scratch.git().args(["ls-tree", "-r", "-z", top]).run()?)?;
    scratch.write_tree()
}
