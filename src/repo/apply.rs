//! Applies a patch to the user's work tree, whole or not at all.
//!
//! Git patches copies of the files. Only when all of them took it do the results replace the originals.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::patch::{self, Part};
use super::store::Scratch;
use super::{Repo, git};
use crate::base::disk::{self, Lock};

/// A regular file.
#[derive(PartialEq)]
struct Content {
    bytes: Vec<u8>,
    mode: u32,
}

/// What a patch does to one path. `None` stands for no file.
struct Edit {
    path: PathBuf,
    before: Option<Content>,
    after: Option<Content>,
}

impl Repo {
    /// Applies `patch` to the files, and never to the index. The inner error says why it does not apply.
    pub fn apply(&self, store: &Path, patch: &str) -> Result<Result<(), String>> {
        let _turn = Lock::dir(&store.join("applying"))?;
        let mut edits = match self.rehearse(store, patch, &[])? {
            Ok(edits) => edits,
            Err(reason) => return Ok(Err(reason)),
        };
        for edit in &edits {
            if read(&self.root.join(&edit.path))? != edit.before {
                return Ok(Err(format!("{} was edited just now", edit.path.display())));
            }
        }
        // Removals come first, as a directory may take the place of a file.
        edits.sort_by_key(|edit| edit.after.is_some());
        for (number, edit) in edits.iter().enumerate() {
            if let Err(error) = self.put(&edit.path, edit.after.as_ref()) {
                for done in edits[..number].iter().rev() {
                    self.put(&done.path, done.before.as_ref()).with_context(|| format!("{error:#}"))?;
                }
                return Ok(Err(format!("{error:#}")));
            }
        }
        Ok(Ok(()))
    }

    /// Whether the files already hold what `patch` makes of them.
    pub fn is_applied(&self, store: &Path, patch: &str) -> Result<bool> {
        Ok(self.rehearse(store, patch, &["--reverse"])?.is_ok())
    }

    /// Works out what the patch would do, without touching the work tree.
    fn rehearse(&self, store: &Path, patch: &str, options: &[&str]) -> Result<Result<Vec<Edit>, String>> {
        let parts = match patch::parts(patch) {
            Ok(parts) if parts.is_empty() => return Ok(Err("the patch changes no file".to_owned())),
            Ok(parts) => parts,
            Err(error) => return Ok(Err(error.to_string())),
        };
        if let Some(reason) = parts.iter().find_map(|part| self.objection(part)) {
            return Ok(Err(reason));
        }
        let scratch = Scratch::new(store)?;
        let (copies, git) = scratch.work_tree()?;
        let mut originals = Vec::new();
        for part in parts {
            let before = read(&self.root.join(&part.path))?;
            // The patch is on git's version of the file, which may have LF where the user's has CRLF.
            let lf = before.as_ref().filter(|_| part.expects_lf).and_then(|file| without_cr(&file.bytes));
            if let Some(file) = &before {
                let copy = copies.join(&part.path);
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::write(&copy, lf.as_ref().unwrap_or(&file.bytes))?;
                fs::set_permissions(&copy, Permissions::from_mode(file.mode))?;
            }
            originals.push((part.path, before, lf.is_some()));
        }
        let applied = git.args(["apply", "--whitespace=nowarn"]).args(options).input(patch).output()?;
        if !applied.status.success() {
            return Ok(Err(git::complaint(&applied.stderr)));
        }
        let mut edits = Vec::new();
        for (path, before, had_crlf) in originals {
            let mut after = read(&copies.join(&path))?;
            if let (Some(old), Some(new)) = (&before, &mut after) {
                // Git knows only whether a file is executable. The rest of its mode stays the user's.
                new.mode = match (old.mode & 0o100, new.mode & 0o100) {
                    (0, 0o100) => old.mode | (old.mode & 0o444) >> 2,
                    (0o100, 0) => old.mode & !0o111,
                    _ => old.mode,
                };
                if had_crlf {
                    new.bytes = new.bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
                }
            }
            edits.push(Edit { path, before, after });
        }
        Ok(Ok(edits))
    }

    /// Why a fix may not touch this path.
    fn objection(&self, part: &Part) -> Option<String> {
        let is_plain = |step| matches!(step, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let on_the_way = || part.path.ancestors().filter(|dir| *dir != "").map(|dir| self.root.join(dir));
        let reason = if part.path == Path::new("") || !part.path.components().all(is_plain) {
            "is outside the work tree"
        } else if part.special || on_the_way().any(|path| path.is_symlink() || path.join(".git").exists()) {
            "is a link or a submodule, or lies behind one"
        } else {
            return None;
        };
        Some(format!("{} {reason}", part.path.display()))
    }

    fn put(&self, path: &Path, content: Option<&Content>) -> Result<()> {
        let file = self.root.join(path);
        let Some(content) = content else {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", path.display()))?;
            // As with git, a directory goes with its last file.
            let dirs = file.ancestors().skip(1).take_while(|dir| *dir != self.root);
            dirs.map_while(|dir| fs::remove_dir(dir).ok()).for_each(drop);
            return Ok(());
        };
        disk::write(&file, &content.bytes)?;
        Ok(fs::set_permissions(&file, Permissions::from_mode(content.mode))?)
    }
}

fn read(path: &Path) -> Result<Option<Content>> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_file() => {
            let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Some(Content { bytes, mode: metadata.permissions().mode() & 0o7777 }))
        }
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(None),
    }
}

/// The text with LF line ends, if all of its lines end in CRLF.
fn without_cr(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut lines: Vec<_> = bytes.split(|&byte| byte == b'\n').collect();
    let (_, ended) = lines.split_last_mut().filter(|(_, ended)| !ended.is_empty())?;
    for line in ended {
        *line = line.strip_suffix(b"\r")?;
    }
    Some(lines.join(&b'\n'))
}
