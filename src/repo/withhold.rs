//! Keeps what must stay on this machine out of a snapshot: files with a clean filter, and private ones.
//!
//! No filter is run, as none of a repository's programs is. So a filtered file stays as the index has it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::attributes::Attributes;
use super::git::LIMIT_BYTES;
use super::objects::{EXECUTABLE, Entry, REGULAR, SUBMODULE, SYMLINK};
use super::worktree::{BORROWED_INDEX, Edits, WorkTree};
use super::{Repo, Skip, Snapshot, collisions, content, git, store};
use crate::base::{sha256_of, text};
use crate::outbound::private_files;
use crate::outbound::private_files::Privacy;

/// How much of a file is searched for a key.
pub(super) const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Filter {
    /// Its output is a pointer that we can write ourselves.
    Lfs,
    Other,
}

/// Stands between the work tree and a snapshot, in which it notes what it withholds.
pub struct Screen<'a> {
    pub snapshot: &'a mut Snapshot,
    pub files: &'a WorkTree<'a>,
    /// From [`Repo::clean_filters`].
    pub filters: HashSet<String>,
}

impl Repo {
    /// The names of the clean filters that the user's config defines.
    pub(super) fn clean_filters(&self) -> Result<HashSet<String>> {
        let listed = self.git().args(["config", "-z", "--get-regexp", r"^filter\..*\.(clean|process)$", "."]);
        let name =
            |entry: &str| Some(entry.lines().next()?.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned());
        Ok(listed.optional()?.unwrap_or_default().split('\0').filter_map(name).collect())
    }
}

impl Screen<'_> {
    /// Takes out of `edits` what only seems edited, as another of the `colliding` paths has its place on the disk.
    ///
    /// Where such a file holds what none of its paths has in the index, nobody can tell whose edit that is.
    pub fn collisions(&mut self, edits: &mut Edits, colliding: BTreeSet<&[u8]>) -> Result<()> {
        if colliding.is_empty() {
            return Ok(());
        }
        let (indexed, mut by_file) = (self.indexed()?, HashMap::<_, Vec<_>>::new());
        colliding.into_iter().for_each(|path| by_file.entry(collisions::fold(path)).or_default().push(path));
        for paths in by_file.into_values() {
            let is_edited = |path: &[u8]| -> Result<bool> {
                let stored = indexed.get(path).map(|(entry, _)| entry);
                Ok(edits.written.contains(path)
                    && !(self.metadata(path).is_some() && self.is_as_stored(path, stored)?))
            };
            let is_nobodys = paths.iter().try_fold(true, |all, path| anyhow::Ok(all && is_edited(path)?))?;
            for path in paths.iter().copied().filter(|path| indexed.contains_key(*path)) {
                if self.is_displaced(path) {
                    edits.deleted.remove(path);
                }
                if paths.len() > 1 && edits.written.remove(path) && is_nobodys {
                    self.snapshot.withheld.insert(git::lossy(path), Skip::Colliding);
                }
            }
        }
        Ok(())
    }

    /// Whether a directory stands at this path, or something else on the way to it.
    fn is_displaced(&self, path: &[u8]) -> bool {
        let is_dir = |part: &Path| self.files.dir.join(part).symlink_metadata().ok().map(|it| it.is_dir());
        let path = Path::new(OsStr::from_bytes(path));
        is_dir(path) == Some(true) || path.ancestors().skip(1).any(|above| is_dir(above) == Some(false))
    }

    /// Takes out of `edits` what may not be hashed, and takes back what is staged and private.
    pub fn edits(&mut self, edits: &mut Edits, staged: Vec<Vec<u8>>) -> Result<()> {
        let mut paths: BTreeSet<_> = staged.into_iter().chain(edits.written.iter().cloned()).collect();
        paths.retain(|path| self.metadata(path).is_some());
        let filters = self.filters_of(&paths)?;
        let indexed = if filters.is_empty() { HashMap::new() } else { self.indexed()? };
        for path in paths {
            let name = git::lossy(&path);
            let (filter, known) = (filters.get(&name).copied(), indexed.get(&path));
            let is_written = edits.written.contains(&path);
            let is_filtered = filter == Some(Filter::Other);
            let size = self.metadata(&path).map_or(0, |metadata| metadata.len());
            if let Some((entry, _)) =
                known.filter(|(_, indexed)| is_filtered && is_written && *indexed == size)
            {
                edits.written.remove(&path);
                if !self.is_as_stored(&path, Some(entry))? {
                    // A filter that kept the size and most lines changed nothing, so the difference is an edit.
                    let is_edited = self.snapshot.content(Some(entry))?.0.len() as u64 == size
                        && self.is_legible(&name, Some(entry))?;
                    let skip = if is_edited { Skip::Filtered } else { Skip::Touched };
                    self.snapshot.withheld.insert(name.clone(), skip);
                }
            }
            let is_written = edits.written.contains(&path);
            let committed = self.snapshot.entry_at(self.snapshot.head.as_deref(), &name)?;
            let is_staged = known.map(|(entry, _)| &entry.id) != committed.as_ref().map(|entry| &entry.id);
            if is_filtered && !is_written && !is_staged {
                continue;
            }
            let (skip, entry) = match self.privacy(&path, committed.as_ref())? {
                Some(skip) => (Some(skip), committed),
                None if !is_written => continue,
                None if is_filtered => {
                    let entry = known.map(|(entry, _)| entry.clone()).or(committed);
                    ((!self.is_as_stored(&path, entry.as_ref())?).then_some(Skip::Filtered), entry)
                }
                None if filter.is_some()
                    && size > 0
                    && !content::is_lfs_pointer(&self.start(&path, content::POINTER_BYTES)?) =>
                {
                    self.snapshot.in_lfs.push(name.clone());
                    (None, Some(self.pointer(&path, known.map(|(entry, _)| entry.mode))?))
                }
                None => continue,
            };
            self.snapshot.withheld.extend(skip.map(|skip| (name, skip)));
            edits.written.remove(&path);
            match entry {
                Some(entry) => edits.given.push((path, entry)),
                None => drop(edits.deleted.insert(path)),
            }
        }
        Ok(())
    }

    /// Those of the ignored files in `paths` that may enter the snapshot.
    pub fn ignored<'p>(&mut self, paths: Vec<&'p [u8]>) -> Result<Vec<&'p [u8]>> {
        let filters = self.filters_of(&paths)?;
        let mut admitted = Vec::new();
        for path in paths {
            let name = git::lossy(path);
            let skip = match filters.get(&name) {
                _ if self.metadata(path).is_none() => None,
                Some(Filter::Other) => Some(Skip::Filtered),
                _ => self.privacy(path, None)?,
            };
            match skip {
                Some(skip) => drop(self.snapshot.withheld.insert(name, skip)),
                None => admitted.push(path),
            }
        }
        Ok(admitted)
    }

    /// Notes the files that differ between two trees and are stored as a filter made them, such as in a cipher.
    pub fn stored(&mut self, base_tree: &str, tree: &str) -> Result<()> {
        let list =
            ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", base_tree, tree];
        let changed = self.files.scratch.git().args(list).run()?;
        for (path, filter) in self.filters_of(git::fields(&changed))? {
            let entry = self.snapshot.entry_at(Some(tree), &path)?;
            let is_file = entry.as_ref().is_some_and(|entry| !matches!(entry.mode, SYMLINK | SUBMODULE));
            if filter == Filter::Other && is_file && !self.is_legible(&path, entry.as_ref())? {
                let skip = self.snapshot.withheld.entry(path).or_insert(Skip::Filtered);
                *skip = if skip.is_unread() { *skip } else { Skip::Filtered };
            }
        }
        Ok(())
    }

    /// Those of `paths` that have a clean filter, so that git stores its output and not the file.
    pub(super) fn filtered(&self, paths: &[Vec<u8>]) -> Result<HashSet<String>> {
        Ok(self.filters_of(paths)?.into_keys().collect())
    }

    /// The filters that the work tree, HEAD or the base gives these paths. An edit cannot lift one.
    fn filters_of(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<HashMap<String, Filter>> {
        let paths: Vec<_> = paths.into_iter().collect();
        if paths.is_empty() {
            return Ok(HashMap::new());
        }
        let names: Vec<_> = paths.iter().map(|path| git::lossy(path.as_ref())).collect();
        let Snapshot { base, head, .. } = &*self.snapshot;
        let all = [
            Attributes::ask(self.files.git(), paths)?,
            Attributes::at(self.snapshot, base.as_deref(), &names)?,
            Attributes::at(self.snapshot, head.as_deref().filter(|_| head != base), &names)?,
        ];
        let filter = |name: &str| match name {
            "lfs" => self.filters.contains(name).then_some(Filter::Lfs),
            // A locked clone lacks git-crypt's config, and a new file there is a secret all the same.
            _ => (self.filters.contains(name) || name.starts_with("git-crypt")).then_some(Filter::Other),
        };
        let strictest = |path: String| {
            let found =
                all.iter().filter_map(|attributes| filter(attributes.value(&path, "filter")?)).max()?;
            Some((path, found))
        };
        Ok(names.into_iter().filter_map(strictest).collect())
    }

    /// The entries of the user's index that are not in conflict, each with the size that its file had.
    pub(super) fn indexed(&self) -> Result<HashMap<Vec<u8>, (Entry, u64)>> {
        let git = self.files.git().env("GIT_INDEX_FILE", self.files.scratch.dir.join(BORROWED_INDEX));
        let listed = git.args(["ls-files", "-z", "--stage", "--debug"]).run()?;
        // Each record is `MODE ID STAGE\tPATH`, NUL and five lines, the last of which has the size.
        let mut rest = listed.as_slice();
        let mut next = || {
            let (record, after) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            let mut lines = after.splitn(6, |&byte| byte == b'\n');
            let size = git::lossy(lines.nth(4)?).split_whitespace().nth(1)?.parse().ok()?;
            rest = lines.next()?;
            let (about, path) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
            let about = git::lossy(about);
            let [mode, id, stage] = about.split(' ').collect::<Vec<_>>()[..] else { return None };
            let entry = Entry { mode: u32::from_str_radix(mode, 8).ok()?, id: id.to_owned() };
            Some((stage == "0").then(|| (path[1..].to_vec(), (entry, size))))
        };
        Ok(std::iter::from_fn(&mut next).flatten().collect())
    }

    fn privacy(&self, path: &[u8], committed: Option<&Entry>) -> Result<Option<Skip>> {
        self.privacy_of(&git::lossy(path), &self.start(path, SEARCHED_BYTES)?, committed)
    }

    /// Why this `content` of a file has to stay on this machine, if it has.
    pub(super) fn privacy_of(
        &self,
        name: &str,
        content: &[u8],
        committed: Option<&Entry>,
    ) -> Result<Option<Skip>> {
        if private_files::judge(name, content, &[]).is_none() {
            return Ok(None);
        }
        Ok(private_files::judge(name, content, &self.snapshot.content(committed)?.0).map(|privacy| {
            match privacy {
                Privacy::Secrets => Skip::Private,
                Privacy::SecretsAndCode => Skip::PrivateWithCode,
            }
        }))
    }

    /// Whether the file holds the very bytes that git does.
    fn is_as_stored(&self, path: &[u8], entry: Option<&Entry>) -> Result<bool> {
        let (stored, is_whole) = self.snapshot.content(entry)?;
        Ok(entry.is_some() && is_whole && stored == self.start(path, stored.len() + 1)?)
    }

    /// Whether most lines that git holds stand in the file too, as after a filter that only strips or tidies.
    fn is_legible(&self, path: &str, entry: Option<&Entry>) -> Result<bool> {
        let stored = text::decode(&self.snapshot.content(entry)?.0);
        let (Some(stored), Some(_)) = (stored, self.metadata(path.as_bytes())) else { return Ok(false) };
        let file = text::of_bytes(&self.start(path.as_bytes(), LIMIT_BYTES)?);
        let plain: HashSet<_> = file.lines().map(str::trim).collect();
        let lines = || stored.lines().map(str::trim);
        let found: usize = lines().filter(|line| plain.contains(line)).map(str::len).sum();
        Ok(found * 2 >= lines().map(str::len).sum())
    }

    fn pointer(&self, path: &[u8], mode: Option<u32>) -> Result<Entry> {
        let file = self.open(path)?;
        let own_mode = if file.metadata()?.permissions().mode() & 0o100 == 0 { REGULAR } else { EXECUTABLE };
        let (sha256, size) = sha256_of(file)?;
        let id = store::write_blob(&self.snapshot.store, content::lfs_pointer(&sha256, size))?;
        Ok(Entry { mode: mode.filter(|mode| matches!(*mode, REGULAR | EXECUTABLE)).unwrap_or(own_mode), id })
    }

    /// That of a regular file.
    fn metadata(&self, path: &[u8]) -> Option<fs::Metadata> {
        fs::symlink_metadata(self.files.dir.join(OsStr::from_bytes(path))).ok().filter(fs::Metadata::is_file)
    }

    fn open(&self, path: &[u8]) -> Result<File> {
        File::open(self.files.dir.join(OsStr::from_bytes(path)))
            .with_context(|| format!("cannot read {}", git::lossy(path)))
    }

    /// At most the first `most` bytes of a file.
    fn start(&self, path: &[u8], most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.open(path) {
            // A build or an editor may remove its file at any time.
            Err(_) if self.metadata(path).is_none() => 0,
            file => file?.take(most as u64).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }
}
