//! Reads git's list of changes and its patches.

use std::io::{BufRead, Read};

use anyhow::{Context, Result};

use super::git::{LIMIT_BYTES, Stream};
use super::objects::Entry;
use super::{ChangedFile, DiffLine, Hunk, git};
use crate::base::{refuse, text};

/// The options with which the two trees of a snapshot are searched for renames.
pub const FIND_RENAMES: [&str; 2] = ["--find-renames", "-l1000"];

/// A changed file while git's output is being read.
pub struct ListedFile {
    pub file: ChangedFile,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// Whether its lines are kept.
    pub wanted: bool,
    /// Git showed no lines, having found a NUL on one side.
    pub called_binary: bool,
    /// Its hunks as git wrote them.
    pub patch: Vec<u8>,
}

impl ListedFile {
    pub fn new(file: ChangedFile, old: Option<Entry>, new: Option<Entry>) -> Self {
        Self { file, old, new, wanted: true, called_binary: false, patch: Vec::new() }
    }

    pub fn forget_lines(&mut self) {
        (self.file.added, self.file.removed, self.patch) = (0, 0, Vec::new());
    }
}

/// The old entry, the new entry and the status in `MODE MODE ID ID STATUS`.
pub fn read_record(record: &str) -> Option<(Option<Entry>, Option<Entry>, &str)> {
    let [old_mode, new_mode, old_id, new_id, status] = record.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let side = |mode, id: &str| {
        u32::from_str_radix(mode, 8).ok().map(|mode| (mode != 0).then(|| Entry { mode, id: id.into() }))
    };
    Some((side(old_mode, old_id)?, side(new_mode, new_id)?, status))
}

/// Reads git's records of changes, each followed by one path, or two for a rename.
pub fn read_list(out: &mut impl BufRead) -> Result<Vec<ListedFile>> {
    let mut field = || -> Result<String> {
        let mut bytes = Vec::new();
        out.read_until(0, &mut bytes)?;
        Ok(git::lossy(bytes.strip_suffix(b"\0").unwrap_or(&bytes)))
    };
    let mut files = Vec::new();
    while let Some(record) = field()?.strip_prefix(':') {
        let (old, new, letter) = read_record(record)
            .with_context(|| format!("cannot read git's list of changes at {record:?}"))?;
        let status = match letter.chars().next() {
            Some('A') => "added",
            Some('D') => "deleted",
            Some('R') => "renamed",
            _ => "modified",
        };
        let old_path = (status == "renamed").then(&mut field).transpose()?;
        let file = ChangedFile { path: field()?, old_path, status, ..ChangedFile::default() };
        files.push(ListedFile::new(file, old, new));
    }
    Ok(files)
}

/// Gives each file its patch. Only what is kept counts against `room`, the bytes that may still be read.
pub fn read_patches(diff: &mut Stream, files: &mut [ListedFile], room: &mut usize) -> Result<()> {
    let mut files = files.iter_mut();
    let mut current: Option<&mut ListedFile> = None;
    let (mut header, mut line) = (Vec::new(), Vec::new());
    let mut in_hunks = false;
    loop {
        line.clear();
        if diff.out.by_ref().take(LIMIT_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            diff.out.skip_until(b'\n')?;
        }
        if line.starts_with(b"diff --git ") {
            // A file that changed its type has two patches under one header.
            if line != header {
                current = files.next();
                header.clone_from(&line);
            }
            in_hunks = false;
            continue;
        }
        let pending = current.as_mut().context("git's diff is out of step")?;
        in_hunks |= line.starts_with(b"@@ ");
        if !in_hunks {
            pending.called_binary |= line.starts_with(b"Binary files ");
            continue;
        }
        let file = &mut pending.file;
        file.added += usize::from(line.starts_with(b"+"));
        file.removed += usize::from(line.starts_with(b"-"));
        if pending.wanted {
            let Some(left) = room.checked_sub(line.len()) else {
                refuse!(
                    "the diff is over the limit of {} MiB, at {}; review fewer paths, choose a nearer --base, \
                     or have git ignore what is not source",
                    LIMIT_BYTES >> 20,
                    file.path
                );
            };
            *room = left;
            pending.patch.extend(&line);
        }
    }
    diff.finish(&[0]).context(
        "cannot compare the pinned files; if a power cut took one of their objects, start a new review",
    )
}

pub fn hunks(patch: &[u8]) -> Result<Vec<Hunk>> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let (mut old, mut new) = (0, 0);
    for line in text::of_bytes(patch).lines() {
        match (line.chars().next(), hunks.last_mut()) {
            (Some('@'), _) => {
                let enclosing;
                (old, new, enclosing) = hunk_header(line).context("cannot read a hunk of git's diff")?;
                hunks.push(Hunk::new(enclosing, []));
            }
            (Some(sign @ (' ' | '+' | '-')), Some(hunk)) => {
                let number = if sign == '-' { old } else { new };
                hunk.push(DiffLine { sign, number, text: &line[1..] });
                old += usize::from(sign != '+');
                new += usize::from(sign != '-');
            }
            // This is git's note that a file has no line end at its end.
            _ => {}
        }
    }
    Ok(hunks)
}

/// The first old line, the first new line and the function of `@@ -1,2 +3,4 @@ function`.
fn hunk_header(line: &str) -> Option<(usize, usize, &str)> {
    let (ranges, enclosing) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let first = |range: &str| range.split(',').next()?.parse().ok();
    Some((first(old)?, first(new)?, enclosing.trim()))
}
