//! A fixer's patch as the difference between two snapshots.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::objects::{Entry, SUBMODULE, SYMLINK};
use super::store::Scratch;
use super::{Snapshot, diff, git, store};
use crate::base::text_form::{like, plain};

pub struct Fix {
    pub(super) before: Snapshot,
    pub after: Snapshot,
    pub(super) parts: Vec<Part>,
}

/// What a fix does to one path. `None` stands for no file.
pub(super) struct Part {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Fix {
    /// Each file keeps its encoding, mark and line ends, unless those are all that the patch changes.
    pub fn new(before: &Snapshot, patch: &str) -> Result<Self> {
        let fix = Self::between(before, before.with_patch(patch)?)?;
        let (mut restored, mut changes_text) = (Vec::new(), false);
        for part in &fix.parts {
            let (Some(old), Some(new), false) = (&part.old, &part.new, part.is_special()) else {
                changes_text = true;
                continue;
            };
            let (old_bytes, new_bytes) = (fix.bytes(old)?, fix.bytes(new)?);
            changes_text |= plain(&old_bytes) != plain(&new_bytes);
            let kept = like(&old_bytes, &new_bytes);
            if kept != new_bytes {
                let id = store::write_blob(&before.store, kept)?;
                restored.push(Entry { mode: new.mode, id }.line(part.path.as_os_str().as_bytes()));
            }
        }
        if restored.is_empty() || !changes_text {
            return Ok(fix);
        }
        let scratch = Scratch::new(&before.store)?;
        scratch.read_tree(&fix.after.tree)?;
        scratch.set_entries(git::joined(restored))?;
        Self::between(before, Snapshot { tree: scratch.write_tree()?, ..fix.after })
    }

    pub fn between(before: &Snapshot, after: Snapshot) -> Result<Self> {
        let diff = ["diff-tree", "-r", "-z", "--no-renames", &before.tree, &after.tree];
        let listed = store::git(&before.store).args(diff).run()?;
        let fields: Vec<_> = git::fields(&listed).collect();
        let parts = fields.as_chunks().0.iter().map(|[about, path]| Part::read(about, path));
        let parts = parts.collect::<Option<Vec<_>>>().context("cannot read git's list of files")?;
        ensure!(!parts.is_empty(), "it changes no file");
        Ok(Self { before: before.clone(), after, parts })
    }

    /// The same edits on `other`, or nothing if they rest on what that does not have.
    pub fn onto(self, other: &Snapshot) -> Result<Option<Self>> {
        if self.before.tree == other.tree {
            return Ok(Some(self));
        }
        other.hold()?;
        let scratch = Scratch::new(&other.store)?;
        scratch.read_tree(&other.tree)?;
        let apply = ["apply", "--cached", "--3way", "--whitespace=nowarn"];
        if scratch.git().args(apply).input(self.patch(&["--binary", "--full-index"])?).optional()?.is_none() {
            return Ok(None);
        }
        let after = other.with_tree(&scratch.write_tree()?);
        (after.tree != other.tree).then(|| Self::between(other, after)).transpose()
    }

    /// Its patch, for people to read.
    pub fn shown(&self) -> Result<String> {
        Ok(git::lossy(&self.patch(&["--patch"])?))
    }

    fn patch(&self, form: &[&str]) -> Result<Vec<u8>> {
        let diff = store::git(&self.before.store).config("core.quotePath", "false").args(["diff-tree", "-r"]);
        diff.args(form).args([&self.before.tree, &self.after.tree]).run()
    }

    /// The paths that it touches.
    pub fn files(&self) -> Vec<String> {
        self.parts.iter().map(|part| part.path.to_string_lossy().into_owned()).collect()
    }

    /// The same for the same patch on the same files.
    pub fn id(&self) -> String {
        Self::id_between(&self.before.tree, &self.after.tree)
    }

    pub fn id_between(before: &str, after: &str) -> String {
        crate::base::fingerprint([before, after])
    }

    pub(super) fn bytes(&self, file: &Entry) -> Result<Vec<u8>> {
        self.after.with_objects(|objects| objects.blob(&file.id))
    }
}

impl Part {
    fn read(about: &[u8], path: &[u8]) -> Option<Self> {
        let (old, new, _) = diff::read_record(str::from_utf8(about).ok()?.strip_prefix(':')?)?;
        Some(Self { path: OsStr::from_bytes(path).into(), old, new })
    }

    /// Whether it makes, changes or removes a link or a submodule.
    pub fn is_special(&self) -> bool {
        self.old.iter().chain(&self.new).any(|entry| matches!(entry.mode, SYMLINK | SUBMODULE))
    }
}
