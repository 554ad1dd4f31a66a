//! Applies a patch to the user's work tree, whole or not at all.
//!
//! Git patches copies of the files. Only when all of them took it do the results replace the originals.
//! The results are recorded first, so that applying the same patch after a crash completes the job.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::patch::{self, Part};
use super::store::Scratch;
use super::{Repo, git};
use crate::base::disk::{self, Lock};
use crate::base::sha256;

const APPLYING: &str = "applying";

/// A regular file.
#[derive(PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: Vec<u8>,
    mode: u32,
}

/// What a patch does to one path. `None` stands for no file.
#[derive(Serialize, Deserialize)]
struct Edit {
    path: OsString,
    before: Option<Content>,
    after: Option<Content>,
}

impl Repo {
    /// Applies `patch` to the files, and never to the index. The inner error says why it does not apply.
    pub fn apply(&self, store: &Path, patch: &str) -> Result<Result<(), String>> {
        let record = record_of(store, patch);
        let _turn = Lock::dir(&record.with_file_name(""))?;
        let edits = match fs::read(&record) {
            Ok(begun) => serde_json::from_slice(&begun)?,
            Err(_) => match self.rehearse(store, patch, &[])? {
                Ok(edits) => edits,
                Err(reason) => return Ok(Err(reason)),
            },
        };
        disk::write(&record, serde_json::to_vec(&edits)?)?;
        let outcome = self.replace_files(edits)?;
        fs::remove_file(record)?;
        Ok(outcome)
    }

    /// Completes, or else takes back, each patch that a crash left half applied.
    pub fn complete_patches(&self, store: &Path) -> Result<()> {
        let dir = store.join(APPLYING);
        let _turn = Lock::dir(&dir)?;
        for entry in fs::read_dir(dir)? {
            let record = entry?.path();
            if !record.to_string_lossy().ends_with(disk::TEMPORARY_SUFFIX) {
                self.replace_files(serde_json::from_slice(&fs::read(&record)?)?).map(drop)?;
            }
            fs::remove_file(record)?;
        }
        Ok(())
    }

    /// Whether the files already hold what `patch` makes of them.
    pub fn is_applied(&self, store: &Path, patch: &str) -> Result<bool> {
        Ok(!record_of(store, patch).exists() && self.rehearse(store, patch, &["--reverse"])?.is_ok())
    }

    /// Makes all edits that are not yet made, or else takes back all that are.
    fn replace_files(&self, mut edits: Vec<Edit>) -> Result<Result<(), String>> {
        // Removals come first, as a directory may take the place of a file.
        edits.sort_by_key(|edit| edit.after.is_some());
        let Err(error) =
            edits.iter().try_for_each(|edit| self.exchange(&edit.path, &edit.before, &edit.after))
        else {
            return Ok(Ok(()));
        };
        for edit in edits.iter().rev() {
            if read(&self.root.join(&edit.path)).is_ok_and(|now| now == edit.after) {
                self.exchange(&edit.path, &edit.after, &edit.before).with_context(|| format!("{error:#}"))?;
            }
        }
        Ok(Err(format!("{error:#}")))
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
            edits.push(Edit { path: path.into(), before, after });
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

    /// Turns a file from `old` into `new`, unless it has become something else.
    fn exchange(&self, path: &OsStr, old: &Option<Content>, new: &Option<Content>) -> Result<()> {
        let file = self.root.join(path);
        let now = read(&file)?;
        if now == *new {
            return Ok(());
        }
        ensure!(now == *old, "{} has been edited since the fix began", path.display());
        let Some(content) = new else {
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

/// The file that holds a patch's edits while they are being made.
fn record_of(store: &Path, patch: &str) -> PathBuf {
    store.join(APPLYING).join(sha256(patch))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_that_a_crash_left_half_applied_is_completed_or_taken_back() {
        let part =
            |name| format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-1\n+2\n");
        let patch = part("a") + &part("b");
        for (b, applies, expected) in [("1\n", true, ["2\n", "2\n"]), ("mine\n", false, ["1\n", "mine\n"])] {
            let (dir, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
            let (repo, store) = (Repo { root: dir.path().into() }, store.path());
            let write = |name, text| fs::write(repo.root.join(name), text).unwrap();
            write("a", "1\n");
            write("b", "1\n");
            let edits = repo.rehearse(store, &patch, &[]).unwrap().unwrap();
            disk::write(&record_of(store, &patch), serde_json::to_vec(&edits).unwrap()).unwrap();
            write("a", "2\n");
            write("b", b);

            assert_eq!(repo.apply(store, &patch).unwrap().is_ok(), applies);
            assert_eq!(["a", "b"].map(|name| fs::read_to_string(repo.root.join(name)).unwrap()), expected);
            assert_eq!(repo.is_applied(store, &patch).unwrap(), applies);

            // The same happens for a caller that no longer has the patch.
            disk::write(&record_of(store, &patch), serde_json::to_vec(&edits).unwrap()).unwrap();
            write("a", "2\n");
            write("b", b);
            repo.complete_patches(store).unwrap();
            assert_eq!(["a", "b"].map(|name| fs::read_to_string(repo.root.join(name)).unwrap()), expected);
            assert!(!record_of(store, &patch).exists());
        }
    }
}
