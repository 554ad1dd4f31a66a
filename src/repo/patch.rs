//! Reads which files a git patch touches.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// One file's part of a patch without renames, as [`super::Checkout::patch`] makes it.
pub struct Part {
    pub path: PathBuf,
    /// It makes, changes or removes a link or a submodule.
    pub special: bool,
    /// Its old lines end in LF alone.
    pub expects_lf: bool,
}

pub fn parts(patch: &str) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    let mut in_hunks = false;
    let mut lines = patch.split('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            let path = path_of(names).with_context(|| format!("cannot tell which file {line:?} means"))?;
            parts.push(Part { path, special: false, expects_lf: false });
            in_hunks = false;
        } else if let Some(part) = parts.last_mut() {
            in_hunks |= line.starts_with("@@ ");
            if in_hunks {
                let has_line_end = !lines.peek().is_some_and(|next| next.starts_with('\\'));
                part.expects_lf |= line.starts_with([' ', '-']) && has_line_end && !line.ends_with('\r');
            } else if !line.starts_with(['-', '+']) {
                part.special |= line.ends_with(" 120000") || line.ends_with(" 160000");
            }
        }
    }
    Ok(parts)
}

/// The paths that a patch of [`super::Checkout::patch`] touches.
pub fn patch_files(patch: &str) -> Result<Vec<String>> {
    let mut paths: Vec<_> =
        parts(patch)?.iter().map(|part| part.path.to_string_lossy().into_owned()).collect();
    paths.dedup();
    Ok(paths)
}

/// The path in `a/PATH b/PATH`. The two halves are alike, which settles where a name with spaces ends.
fn path_of(names: &str) -> Option<PathBuf> {
    let (old, new) = names.split_at_checked(names.len() / 2)?;
    let (old, new) = (unquote(old)?, unquote(new.strip_prefix(' ')?)?);
    let path = old.strip_prefix(b"a/")?;
    (Some(path) == new.strip_prefix(b"b/")).then(|| OsString::from_vec(path.to_vec()).into())
}

/// Undoes the C-style quoting that git gives unusual names.
fn unquote(name: &str) -> Option<Vec<u8>> {
    let Some(quoted) = name.strip_prefix('"') else { return Some(name.into()) };
    let mut bytes = quoted.strip_suffix('"')?.bytes();
    let mut plain = Vec::new();
    while let Some(byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                first @ b'0'..=b'3' => {
                    u8::from_str_radix(str::from_utf8(&[first, bytes.next()?, bytes.next()?]).ok()?, 8)
                        .ok()?
                }
                // These letters stand for the bytes 7 to 13.
                other => (7..)
                    .zip(b"abtnvfr")
                    .find(|(_, letter)| **letter == other)
                    .map_or(other, |(code, _)| code),
            },
            _ => byte,
        });
    }
    Some(plain)
}
