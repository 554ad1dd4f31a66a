//! The change between a snapshot's two trees, as files, hunks and numbered lines.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, Read};

use anyhow::{Context, Result};

use super::git::{self, Stream};
use super::objects::{SUBMODULE, SYMLINK};
use super::select::Rules;
use super::{LIMIT_BYTES, Selection, Snapshot, store};
use crate::base::refuse;

#[derive(Debug, Clone, PartialEq)]
pub struct ChangedFile {
    pub path: String,
    /// Set for a rename.
    pub old_path: Option<String>,
    /// `added`, `modified`, `deleted` or `renamed`.
    pub status: &'static str,
    pub added: usize,
    pub removed: usize,
    /// `binary`, `submodule`, `symlink`, `generated`, `vendored`, `lock file` or `excluded`.
    pub skip: Option<String>,
    /// Empty for a skipped or empty file, and where only the name or the mode changed.
    pub hunks: Vec<Hunk>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hunk {
    /// The header line of the enclosing function, or empty.
    pub enclosing: String,
    pub lines: Vec<DiffLine>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DiffLine {
    /// `+`, `-` or a space.
    pub sign: char,
    /// In the new file; for `-`, in the old one.
    pub number: usize,
    pub text: String,
}

/// A changed file while git's output is being read.
struct Pending {
    file: ChangedFile,
    selected: bool,
    /// It was renamed from a path that no review reads, so all of it is new to the reviewers.
    comes_to_light: bool,
    /// Git showed no lines, having found a NUL on one side.
    called_binary: bool,
    /// Its hunks as git wrote them. They take many times the memory once parsed, so the limit comes first.
    patch: Vec<u8>,
}

impl Pending {
    /// Takes the lines of another diff of the same file.
    fn take_lines(&mut self, other: Self) {
        (self.file.added, self.file.removed) = (other.file.added, other.file.removed);
        (self.called_binary, self.patch) = (other.called_binary, other.patch);
    }
}

impl Snapshot {
    /// The selected files that differ between the base and the work tree.
    pub fn change(&self, selection: &Selection) -> Result<Vec<ChangedFile>> {
        let mut diff = self.diff(&[], &[])?;
        let mut files = read_list(&mut diff.out)?;
        let paths = files.iter().flat_map(|Pending { file, .. }| file.old_path.iter().chain([&file.path]));
        let rules = Rules::new(selection, self, &paths.map(String::as_str).collect::<Vec<_>>())?;
        let is_read = |path: &str| rules.selects(path) && rules.skips(path).is_none();
        for Pending { file, selected, comes_to_light, .. } in &mut files {
            *comes_to_light = file.old_path.as_ref().is_some_and(|old| !is_read(old) && is_read(&file.path));
            *selected =
                rules.selects(&file.path) || file.old_path.as_ref().is_some_and(|old| rules.selects(old));
            file.skip = file.skip.take().or_else(|| rules.skips(&file.path).map(str::to_owned));
        }
        let mut room = LIMIT_BYTES;
        read_patches(&mut diff, &mut files, &mut room)?;

        files.retain(|pending| pending.selected);
        self.read_in_full(&mut files, &mut room)?;
        for pending in files.iter_mut().filter(|pending| pending.called_binary && pending.file.skip.is_none())
        {
            self.look_again(pending, &mut room)?;
        }
        let parsed =
            |Pending { file, patch, .. }| Ok(ChangedFile { hunks: hunks(&git::lossy(&patch))?, ..file });
        files.into_iter().map(parsed).collect()
    }

    /// Starts git on the list of changed files, followed by the patch of each in the same order.
    fn diff(&self, options: &[&str], paths: &[&String]) -> Result<Stream> {
        store::git(&self.store)
            .args([
                "--literal-pathspecs",
                "diff-tree",
                "-r",
                "-z",
                "--raw",
                "--patch",
                "--find-renames",
                "-l1000",
            ])
            .args(options)
            .args([&self.base_tree, &self.tree, "--"])
            .args(paths)
            .stream()
    }

    /// Gives each file that comes to light the lines that it would have as an added one.
    fn read_in_full(&self, files: &mut [Pending], room: &mut usize) -> Result<()> {
        let mut wanted: HashMap<_, _> = files
            .iter_mut()
            .filter(|pending| pending.comes_to_light)
            .map(|pending| (pending.file.path.clone(), pending))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let mut diff = self.diff(&["--no-renames", "--diff-filter=A"], &[])?;
        let mut added = read_list(&mut diff.out)?;
        added.iter_mut().for_each(|found| found.selected = wanted.contains_key(&found.file.path));
        read_patches(&mut diff, &mut added, room)?;
        for found in added {
            if let Some(pending) = wanted.remove(&found.file.path) {
                pending.take_lines(found);
            }
        }
        Ok(())
    }

    /// Skips a file that git called binary, unless it is text: a NUL in a comment must not hide a program.
    fn look_again(&self, pending: &mut Pending, room: &mut usize) -> Result<()> {
        let file = &mut pending.file;
        // A file too large to read is no text for a review either.
        let content = self.read(&file.path).ok().flatten().unwrap_or_default();
        let nuls = content.iter().filter(|&&byte| byte == 0).count();
        if str::from_utf8(&content).is_err() || nuls * 10 >= content.len() {
            file.skip = Some("binary".to_owned());
            return Ok(());
        }
        let old_path = file.old_path.iter().filter(|_| !pending.comes_to_light);
        let mut diff = self.diff(&["--text"], &old_path.chain([&file.path]).collect::<Vec<_>>())?;
        let mut again = read_list(&mut diff.out)?;
        read_patches(&mut diff, &mut again, room)?;
        if let Some(found) = again.into_iter().find(|found| found.file.path == file.path) {
            pending.take_lines(found);
        }
        Ok(())
    }
}

/// Reads the records `:MODE MODE ID ID STATUS`, each followed by one path, or two for a rename.
fn read_list(out: &mut impl BufRead) -> Result<Vec<Pending>> {
    let mut field = || -> Result<String> {
        let mut bytes = Vec::new();
        out.read_until(0, &mut bytes)?;
        Ok(git::lossy(bytes.strip_suffix(b"\0").unwrap_or(&bytes)))
    };
    let mut files = Vec::new();
    while let Some(record) = field()?.strip_prefix(':') {
        let [old_mode, new_mode, _, _, letter] = record.split(' ').collect::<Vec<_>>()[..] else {
            anyhow::bail!("cannot read git's list of changes at {record:?}");
        };
        let status = match letter.chars().next() {
            Some('A') => "added",
            Some('D') => "deleted",
            Some('R') => "renamed",
            _ => "modified",
        };
        let old_path = (status == "renamed").then(&mut field).transpose()?;
        let skip = match u32::from_str_radix(if status == "deleted" { old_mode } else { new_mode }, 8)? {
            SYMLINK => Some("symlink".to_owned()),
            SUBMODULE => Some("submodule".to_owned()),
            _ => None,
        };
        let file =
            ChangedFile { path: field()?, old_path, status, added: 0, removed: 0, skip, hunks: Vec::new() };
        files.push(Pending {
            file,
            selected: true,
            comes_to_light: false,
            called_binary: false,
            patch: Vec::new(),
        });
    }
    Ok(files)
}

/// Gives each file its patch. Only what is kept counts against `room`, the bytes that may still be read.
fn read_patches(diff: &mut Stream, files: &mut [Pending], room: &mut usize) -> Result<()> {
    let mut files = files.iter_mut();
    let mut current: Option<&mut Pending> = None;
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
        if pending.selected && file.skip.is_none() {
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
    diff.finish(&[0])
        .context("cannot compare with the base; a partial clone first needs `git diff BASE` to fetch it")
}

fn hunks(patch: &str) -> Result<Vec<Hunk>> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let (mut old, mut new) = (0, 0);
    for line in patch.lines() {
        match (line.chars().next(), hunks.last_mut()) {
            (Some('@'), _) => {
                let enclosing;
                (old, new, enclosing) = hunk_header(line).context("cannot read a hunk of git's diff")?;
                hunks.push(Hunk { enclosing, lines: Vec::new() });
            }
            (Some(sign @ (' ' | '+' | '-')), Some(hunk)) => {
                let number = if sign == '-' { old } else { new };
                hunk.lines.push(DiffLine { sign, number, text: line[1..].to_owned() });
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
fn hunk_header(line: &str) -> Option<(usize, usize, String)> {
    let (ranges, enclosing) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let first = |range: &str| range.split(',').next()?.parse().ok();
    Some((first(old)?, first(new)?, enclosing.trim().to_owned()))
}

/// The first and last line of each hunk of each file, as the new file numbers them.
pub fn line_ranges(files: &[ChangedFile]) -> BTreeMap<String, Vec<(usize, usize)>> {
    let range = |hunk: &Hunk| {
        let mut numbers = hunk.lines.iter().filter(|line| line.sign != '-').map(|line| line.number);
        numbers.next().map(|first| (first, numbers.next_back().unwrap_or(first)))
    };
    files.iter().map(|file| (file.path.clone(), file.hunks.iter().filter_map(range).collect())).collect()
}
