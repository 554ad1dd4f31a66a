//! Keeps a bare copy of a repository's branches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Repo;
use super::git::{Git, Online, lossy};
use crate::base::disk;

const HEADER_VARIABLE: &str = "ASSIZE_FORGE_HEADER";
const HEADS: &str = "refs/heads/";

/// The commit of each branch, by its name.
pub type Heads = BTreeMap<String, String>;

/// A repository that is fetched from.
#[derive(Clone)]
pub struct Source {
    pub url: String,
    /// The whole header that carries a forge's token.
    pub authorization: Option<String>,
    pub ca_file: Option<PathBuf>,
}

/// Lines of a commit and a ref.
fn heads_in(listed: &str) -> Heads {
    let head = |line: &str| {
        let (commit, name) = line.split_once('\t')?;
        Some((name.strip_prefix(HEADS)?.to_owned(), commit.to_owned()))
    };
    listed.lines().filter_map(head).collect()
}

impl Source {
    /// The token is in no argument, and goes to no other address, also after a redirect or a rewrite by git's config.
    pub(super) fn authorize(&self, mut git: Git) -> Git {
        if let Some(header) = &self.authorization {
            let key = format!("http.{}.extraHeader", self.url);
            // The empty value takes out a header that a CI job's checkout has left.
            git = (git
                .config("http.followRedirects", "false")
                .config("credential.helper", "")
                .config(&key, ""))
            .args([format!("--config-env={key}={HEADER_VARIABLE}")])
            .env(HEADER_VARIABLE, header);
        }
        if let Some(file) = &self.ca_file {
            git = git.env("GIT_SSL_CAINFO", file);
        }
        git
    }

    fn list(&self, online: &Online, patience: Duration, which: &str, names: &[&str]) -> Result<String> {
        let git = self.authorize(online.git("/".as_ref())).within(patience);
        let listed = git.args(["ls-remote", which, "--", &self.url]).args(names).run_online();
        Ok(lossy(&listed.with_context(|| format!("cannot list the branches of {}", self.url))?))
    }

    /// Its branches as they are now. It takes one run of git.
    pub fn heads(&self, online: &Online, patience: Duration) -> Result<Heads> {
        Ok(heads_in(&self.list(online, patience, "--heads", &[])?))
    }

    fn default_branch(&self, online: &Online, patience: Duration) -> Result<Option<String>> {
        let listed = self.list(online, patience, "--symref", &["HEAD"])?;
        let target =
            |line: &str| Some(line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")?.to_owned());
        Ok(listed.lines().find_map(target))
    }
}

impl Repo {
    /// The bare repository at `dir`, which is made for ids like `commit` if it is not there. The caller holds its lock.
    pub fn bare(dir: &Path, commit: &str) -> Result<Self> {
        disk::private_dir(dir)?;
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        Git::private(dir).args(["init", "-q", "--bare", "--template=", format]).run()?;
        remove_git_locks(dir);
        Self::discover(dir)
    }

    pub fn heads(&self) -> Result<Heads> {
        Ok(heads_in(&self.git().args(["for-each-ref", "--format=%(objectname)%09%(refname)", HEADS]).text()?))
    }

    /// Gives this mirror the branches, the tags and the default branch that `source` has.
    pub fn fetch_all(&self, source: &Source, online: &Online, patience: Duration) -> Result<()> {
        let git = source.authorize(online.git(&self.root)).within(patience);
        git.fetch_with(&["--prune"], &source.url)
            .args(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])
            .run_online()
            .with_context(|| format!("cannot fetch {}", source.url))?;
        let Some(default) = source.default_branch(online, patience)? else { return Ok(()) };
        // As in a clone, the HEAD of `origin` says which branch is the default.
        let point =
            |name: &str, target: String| Git::private(&self.root).args(["symbolic-ref", name, &target]).run();
        point("HEAD", format!("{HEADS}{default}"))?;
        disk::remove_dir(&self.root.join("refs/remotes"))?;
        point(&format!("refs/remotes/origin/{default}"), format!("{HEADS}{default}"))?;
        point("refs/remotes/origin/HEAD", format!("refs/remotes/origin/{default}")).map(drop)
    }

    /// Packs what many fetches have left, once git finds that worth while.
    pub fn tidy(&self) -> Result<()> {
        Git::private(&self.root).config("gc.autoDetach", "false").args(["gc", "--auto", "-q"]).run().map(drop)
    }
}

/// A fetch that was killed leaves the lock of a ref, which would fail every later one.
fn remove_git_locks(dir: &Path) {
    let mut dirs = vec![dir.join("refs/heads"), dir.join("refs/tags"), dir.join("refs/assize/pulls")];
    while let Some(dir) = dirs.pop() {
        for path in disk::entries(&dir).map(|entry| entry.path()) {
            if path.is_dir() {
                dirs.push(path);
            } else if path.extension().is_some_and(|end| end == "lock") {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
