//! Reads which files a git patch touches.

use anyhow::{Context, Result};

/// The paths that a patch of [`super::Checkout::patch`] touches. It has no renames.
pub fn patch_files(patch: &str) -> Result<Vec<String>> {
    let path = |names| path_of(names).with_context(|| format!("cannot tell which file {names:?} means"));
    let headers = patch.split('\n').filter_map(|line| line.strip_prefix("diff --git "));
    let mut paths = headers.map(path).collect::<Result<Vec<_>>>()?;
    paths.dedup();
    Ok(paths)
}

/// The path in `a/PATH b/PATH`. The two halves are alike, which settles where a name with spaces ends.
fn path_of(names: &str) -> Option<String> {
    let (old, new) = names.split_at_checked(names.len() / 2)?;
    let (old, new) = (unquote(old)?, unquote(new.strip_prefix(' ')?)?);
    let path = old.strip_prefix(b"a/")?;
    (Some(path) == new.strip_prefix(b"b/")).then(|| super::git::lossy(path))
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
