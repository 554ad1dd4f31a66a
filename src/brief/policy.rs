//! Where a review's settings, prompts, guidelines and decisions are read from.

use anyhow::Result;

use crate::base::text;
use crate::project::{HOMES, Home};
use crate::repo::{Repo, Snapshot};

/// The work tree or, with `--policy-from`, a commit, so that a change cannot relax its own review.
#[derive(Debug, Clone)]
pub struct Policy {
    pub repo: Repo,
    pub home: Home,
    pub commit: Option<String>,
}

impl Policy {
    /// A file of the home, as messages name it.
    pub fn name(&self, relative: &str) -> String {
        let commit = self.commit.as_ref().map(|commit| format!("{commit:.12}:"));
        format!("{}{}/{relative}", commit.unwrap_or_default(), self.home.name)
    }

    /// A file of the home.
    pub fn read(&self, relative: &str) -> Result<Option<String>> {
        let Some(commit) = &self.commit else { return self.home.read(relative) };
        // The change may have added or removed `.sdd/`, so the work tree's home says nothing here.
        let in_home = |home: &str| self.repo.read_at(commit, &format!("{home}/{relative}")).transpose();
        Ok(HOMES.into_iter().find_map(in_home).transpose()?.map(decode))
    }

    /// A file of the repository.
    pub fn read_guideline(&self, snapshot: &Snapshot, path: &str) -> Result<Option<String>> {
        let bytes = match &self.commit {
            Some(commit) => self.repo.read_at(commit, path)?,
            None => snapshot.read(path)?,
        };
        Ok(bytes.map(decode))
    }

    /// A prompt: the repository's `settings/prompts/{name}.md`, else the built-in one.
    pub fn prompt(&self, name: &str, built_in: &str) -> Result<String> {
        Ok(self.read(&format!("settings/prompts/{name}.md"))?.unwrap_or_else(|| built_in.to_owned()))
    }
}

fn decode(bytes: Vec<u8>) -> String {
    text::clean(&String::from_utf8_lossy(&bytes))
}
