//! Tells which branch is a repository's default.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Repo;

const USUAL_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];
const USUAL_REMOTES: [&str; 2] = ["origin", "upstream"];

impl Repo {
    /// The full names of the default branch's copies, here and at the remotes, if it can be told.
    pub(super) fn default_branch(&self) -> Result<Option<Vec<String>>> {
        let format = "--format=%(refname) %(symref) %(upstream)";
        let listed = self.git().args(["for-each-ref", format, "refs/heads", "refs/remotes"]).text()?;
        // A remote's HEAD has only a target and a branch only an upstream, so one column serves both.
        let refs: BTreeMap<&str, &str> = listed
            .lines()
            .map(|line| line.split_once(' ').map_or((line, ""), |(name, link)| (name, link.trim())))
            .collect();
        let remote_branches: Vec<_> =
            refs.keys().filter_map(|name| name.strip_prefix("refs/remotes/")?.split_once('/')).collect();
        let announced_by = |remote: &str| {
            let prefix = format!("refs/remotes/{remote}/");
            refs.get(format!("{prefix}HEAD").as_str())?.strip_prefix(&prefix)
        };

        // Any further remote may be a contributor's, whose `main` already holds the change.
        let all: BTreeSet<_> = remote_branches.iter().map(|(remote, _)| *remote).collect();
        let mut remotes: Vec<_> = USUAL_REMOTES.into_iter().filter(|remote| all.contains(remote)).collect();
        if remotes.is_empty() {
            let announcing = all.iter().find(|remote| announced_by(remote).is_some());
            remotes.extend(announcing.or(all.first().filter(|_| all.len() == 1)));
        }
        let copies = |name: &str| {
            let local = format!("refs/heads/{name}");
            let upstream = refs.get(local.as_str()).copied().unwrap_or_default().to_owned();
            let published = remotes.iter().map(|remote| format!("refs/remotes/{remote}/{name}"));
            let copies = [local, upstream].into_iter().chain(published);
            Some(copies.filter(|copy| refs.contains_key(copy.as_str())).collect::<Vec<_>>())
                .filter(|copies| !copies.is_empty())
        };
        let announced = remotes.iter().filter_map(|remote| announced_by(remote));
        if let Some(found) = announced.chain(USUAL_NAMES).find_map(copies) {
            return Ok(Some(found));
        }

        let local = refs.keys().filter_map(|name| name.strip_prefix("refs/heads/"));
        let names: BTreeSet<_> = local.chain(remote_branches.iter().map(|(_, name)| *name)).collect();
        Ok(match names.first() {
            Some(only) if names.len() == 1 && !self.may_lack_branches()? => copies(only),
            _ => None,
        })
    }

    /// Whether this clone was made of a part of its remote, so that its only branch may be a topic.
    fn may_lack_branches(&self) -> Result<bool> {
        let refspecs = self.git().args(["config", "--get-regexp", r"^remote\..*\.fetch$"]).optional()?;
        Ok(refspecs.is_some_and(|refspecs| !refspecs.contains('*')) || self.is_shallow()?)
    }
}
