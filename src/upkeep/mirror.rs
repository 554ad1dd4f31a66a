//! The copy in the state directory of a repository that has no work tree here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::identity::{has_commits_of, has_reviews, refile};
use crate::base::{disk, refuse};
use crate::config::{Address, Config};
use crate::dispatcher::Dispatcher;
use crate::forge::Forges;
use crate::repo::{Heads, Online, Repo, Source};
use crate::store::Store;

/// A list of branches is short, so a remote that needs longer for it is not answering.
const LONGEST_LISTING: Duration = Duration::from_secs(60);

/// A mirror has this once a fetch has come to its end.
const FETCHED: &str = "refs/remotes/origin/HEAD";

pub struct Mirror {
    pub dir: PathBuf,
    address: Address,
    source: Source,
    online: Online,
    patience: Duration,
}

impl Mirror {
    /// A URL on one of the `forges` is fetched with that forge's token.
    pub fn new(store: &Store, config: &Config, address: Address, online: Online) -> Self {
        let on_forge = Forges::of(config).of_remote(&address.url).filter(|_| address.url.starts_with("http"));
        let plain = || Source { url: address.url.clone(), authorization: None, ca_file: None };
        Self {
            dir: store.mirror_dir(&address),
            source: on_forge.map_or_else(plain, |project| project.source()),
            patience: Duration::from_secs(config.daemon.fetch_timeout.0),
            address,
            online,
        }
    }

    /// The branches that its source has now.
    pub fn heads(&self) -> Result<Heads> {
        self.source.heads(&self.online, self.patience.min(LONGEST_LISTING))
    }

    /// Brings it up to date, with its tags.
    pub fn fetch(&self, dispatcher: &Dispatcher) -> Result<Repo> {
        self.update(dispatcher, &self.heads()?, None, |_| Ok(false))
    }

    /// Fetches unless it has these `heads`. `formerly` is the mirror of the address that its source had before.
    pub fn catch_up(&self, dispatcher: &Dispatcher, heads: &Heads, formerly: Option<&Path>) -> Result<Repo> {
        self.update(dispatcher, heads, formerly, |repo| Ok(repo.heads()? == *heads))
    }

    fn update(
        &self,
        dispatcher: &Dispatcher,
        heads: &Heads,
        formerly: Option<&Path>,
        is_current: impl Fn(&Repo) -> Result<bool>,
    ) -> Result<Repo> {
        let Some(commit) = heads.values().next() else { refuse!("{} has no branch yet", self.address.url) };
        let _alone = dispatcher.lock_fetching(&self.dir)?;
        dispatcher.store.keep_mirror(&self.address)?;
        let (is_new, repo) = (!self.dir.join(FETCHED).exists(), Repo::bare(&self.dir, commit)?);
        if is_new || !is_current(&repo)? {
            repo.fetch_all(&self.source, &self.online, self.patience)?;
        }
        if is_new && !has_reviews(&dispatcher.store, &self.dir)? {
            self.take_over(dispatcher, &repo, formerly)?;
        }
        Ok(repo)
    }

    /// Takes the records of the mirror that this repository had before it moved, if there is one.
    fn take_over(&self, dispatcher: &Dispatcher, repo: &Repo, formerly: Option<&Path>) -> Result<()> {
        let store = &dispatcher.store;
        for other in
            store.repos_with_runs()?.iter().filter(|other| other.path.starts_with(store.mirrors_dir()))
        {
            let is_gone = |remote: &String| remote.starts_with('/') && !Path::new(remote).exists();
            let has_moved = formerly == Some(&other.path) || other.remote.as_ref().is_some_and(is_gone);
            if other.path != self.dir && has_moved && has_commits_of(store, repo, &other.path)? {
                refile(dispatcher, &other.path, &self.dir)?;
                store.keep_mirror(&self.address)?;
                repo.lend_objects(&store.repo_dir(&self.dir))?;
                return disk::remove_dir(&other.path);
            }
        }
        Ok(())
    }
}

/// Fetches into `repo` if it is a mirror, so that a review finds what was just pushed.
pub fn refresh(dispatcher: &Dispatcher, config: &Config, repo: &Repo) -> Result<()> {
    let Some(address) = dispatcher.store.source_of(&repo.root)? else { return Ok(()) };
    Mirror::new(&dispatcher.store, config, address, Online::of(&repo.root)).fetch(dispatcher).map(drop)
}

/// What a repository is a mirror of, if it is one.
pub fn mirrored_from(dispatcher: &Dispatcher, repo: &Repo) -> Result<Option<Address>> {
    dispatcher.store.source_of(&repo.root)
}
