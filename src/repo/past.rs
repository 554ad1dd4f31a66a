//! Reads a repository's past: its commits, what they changed, and where a line came from.

use std::io::BufRead;

use anyhow::Result;

use super::{Repo, git};

/// The options that keep a repository's own drivers and settings out of a diff.
const PLAIN_DIFF: [&str; 5] =
    ["--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--no-prefix"];

/// A commit with one parent.
#[derive(Debug, Clone)]
pub struct PastCommit {
    pub id: String,
    pub parent: String,
    pub message: String,
}

/// What a commit did to one file.
#[derive(Debug, Clone)]
pub struct Touched {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

/// A line as the commit that wrote it had it.
#[derive(Debug, Clone)]
pub struct Origin {
    pub commit: String,
    pub path: String,
    pub line: usize,
    pub text: String,
}

impl Repo {
    /// The commits with one parent that lead to `head`, the newest first, for as long as `visit` asks for more.
    pub fn walk_past(&self, head: &str, mut visit: impl FnMut(PastCommit) -> Result<bool>) -> Result<()> {
        let options =
            ["log", "-z", "--no-show-signature", "--min-parents=1", "--max-parents=1", "--format=%H %P%n%B"];
        let mut log = self.git().args(options).args([head, "--"]).stream()?;
        let mut entry = Vec::new();
        while log.out.read_until(0, &mut entry)? > 0 {
            if !past_commit(&git::lossy(&std::mem::take(&mut entry))).map_or(Ok(true), &mut visit)? {
                return Ok(());
            }
        }
        log.finish(&[0])
    }

    /// That commit, if it has one parent. The oldest commit of a shallow clone has none.
    pub fn past_commit(&self, id: &str) -> Result<Option<PastCommit>> {
        let shown =
            self.git().args(["log", "-1", "--no-show-signature", "--format=%H %P%n%B", id, "--"]).text()?;
        Ok(past_commit(&shown))
    }

    /// The messages of the commits after `base` up to `head`, the newest first and at most `most`.
    pub fn messages(&self, base: Option<&str>, head: &str, most: usize) -> Result<Vec<String>> {
        let options = ["log", "-z", "--no-show-signature", "--no-merges", "--format=%B", &format!("-{most}")];
        let range = std::iter::once(head.to_owned()).chain(base.map(|base| format!("^{base}")));
        let listed = self.git().args(options).args(range).args(["--"]).run()?;
        let messages = git::fields(&listed).map(|message| git::lossy(message).trim().to_owned());
        Ok(messages.filter(|message| !message.is_empty()).collect())
    }

    pub fn touched(&self, PastCommit { id, parent, .. }: &PastCommit) -> Result<Vec<Touched>> {
        let diff = ["diff-tree", "-r", "-z", "--numstat", "--no-renames"];
        let listed = self.git().args(diff).args(PLAIN_DIFF).args([parent, id]).run()?;
        let touched = |entry: &[u8]| {
            let entry = git::lossy(entry);
            let [added, removed, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
            // A binary file has dashes for its counts.
            Some(Touched {
                path: path.to_owned(),
                added: added.parse().ok()?,
                removed: removed.parse().ok()?,
            })
        };
        Ok(git::fields(&listed).filter_map(touched).collect())
    }

    /// The hunks of a commit in one file, with so many lines around each. White space alone is no change.
    pub fn hunks(
        &self,
        PastCommit { id, parent, .. }: &PastCommit,
        path: &str,
        around: usize,
    ) -> Result<String> {
        let diff = ["--literal-pathspecs", "diff-tree", "-p", "-w", &format!("-U{around}")];
        let patch = self.git().args(diff).args(PLAIN_DIFF).args([parent, id, "--", path]).text()?;
        Ok(patch.find("\n@@ ").map_or("", |at| &patch[at + 1..]).to_owned())
    }

    /// Where each line came from that `commit` has in these `ranges` of a file, given by first line and count.
    pub fn origins(&self, commit: &str, path: &str, ranges: &[(usize, usize)]) -> Result<Vec<Origin>> {
        let ranges = ranges.iter().map(|(first, count)| format!("-L{first},+{count}"));
        let blame = ["blame", "--line-porcelain", "-w", "-M", "-C", "--no-textconv", "--ignore-revs-file="];
        let git = self.git().config("core.quotePath", "false");
        let listed = git.args(blame).args(ranges).args([commit, "--", path]).text()?;
        let (mut origins, mut open) = (Vec::new(), None::<Origin>);
        for line in listed.lines() {
            match (&mut open, line.split_once([' ', '\t']).unwrap_or((line, ""))) {
                (None, (commit, numbers)) => {
                    let line = numbers.split(' ').next().unwrap_or_default().parse()?;
                    open = Some(Origin {
                        commit: commit.into(),
                        path: String::new(),
                        line,
                        text: String::new(),
                    });
                }
                (Some(origin), ("filename", path)) => origin.path = path.to_owned(),
                (Some(_), ("", text)) => {
                    origins.extend(open.take().map(|it| Origin { text: text.into(), ..it }))
                }
                _ => {}
            }
        }
        Ok(origins)
    }
}

fn past_commit(entry: &str) -> Option<PastCommit> {
    let (ids, message) = entry.trim_end_matches('\0').split_once('\n').unwrap_or((entry, ""));
    let [id, parent] = ids.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some(PastCommit { id: id.into(), parent: parent.into(), message: message.trim().into() })
}
