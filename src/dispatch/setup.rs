//! A repository's settings as one run sees them.

use std::path::Path;

use anyhow::Result;

use super::finalize::runs_key;
use super::{CRITIQUE, Call, GATE, RunOptions, carried};
use crate::base::secrets::Secrets;
use crate::base::{blocking, refuse};
use crate::brief::{Frame, Policy};
use crate::config::{Kind, Layer, Location, Settings};
use crate::engine::http;
use crate::pipeline::{Role, Rules, Stage};
use crate::project::Home;
use crate::repo::{Range, Repo, Snapshot};
use crate::store::Store;

pub const SETTINGS: &str = "settings/engines.yaml";

pub struct Setup {
    pub policy: Policy,
    pub settings: Settings,
    pub secrets: Secrets,
    pub options: RunOptions,
}

impl Setup {
    pub fn load(store: &Store, repo: Repo, options: &RunOptions) -> Result<Self> {
        let commit = options.policy_from.as_deref().map(|rev| repo.resolve(rev)).transpose()?;
        let policy = Policy { home: Home::of(&repo.root), repo, commit };
        let own = policy.read(SETTINGS)?.map(|text| {
            let trusted = store.is_trusted(&policy.repo.root, SETTINGS, text.as_bytes())?;
            anyhow::Ok(Layer { name: policy.name(SETTINGS), text, trusted })
        });
        let settings = Settings::load(own.transpose()?, options.config.as_deref())?;
        let carried =
            carried::texts(&policy.repo, settings.config.roles.values().flat_map(|role| &role.carry));
        let secrets = carried::with_secrets(settings.secrets(), &carried);
        Ok(Self { secrets, policy, settings, options: options.clone() })
    }

    /// The settings as they are for this caller.
    pub fn for_call(mut self, call: &Call) -> Self {
        self.secrets = self.secrets.with(call.secrets.values());
        for engine in self.settings.config.engines.values_mut() {
            engine.hosted = call.host.is_some() && engine.kind == Some(Kind::Subagents) && !engine.remote;
        }
        self
    }

    pub fn root(&self) -> &Path {
        &self.policy.repo.root
    }

    pub fn home(&self) -> &Home {
        &self.policy.home
    }

    pub fn review_role(&self, name: &str) -> Result<Role> {
        if [CRITIQUE, GATE].contains(&name) {
            refuse!("{name} is the role of `assize {name}`, and reviews no change; run that command");
        }
        self.settings.role(name)
    }

    /// Pins the work tree, without our own records.
    pub fn capture(&self, store: &Store, range: &Range, carry: &[String]) -> Result<Snapshot> {
        let mut omit = self.home().record_dirs();
        // The state and the stored runs may lie in the work tree, and are no part of the change either.
        let stored = match self.settings.config.storage.url.as_deref().map(str::parse) {
            Some(Ok(Location::Directory(dir))) => dir.join(runs_key(self.root())).canonicalize().ok(),
            _ => None,
        };
        let inside = stored.iter().chain([&store.dir]).filter_map(|dir| dir.strip_prefix(self.root()).ok());
        omit.extend(inside.map(|dir| dir.to_string_lossy().into_owned()));
        self.policy.repo.snapshot(&store.repo_dir(self.root()), range, carry, &omit)
    }

    /// What to tell people about the keys that were ignored.
    pub fn trust_notice(&self) -> Option<String> {
        let (keys, name) = (self.settings.ignored.join(", "), self.policy.name(SETTINGS));
        // `trust` pins the work tree's file, which may not be the commit's.
        let place = if self.policy.commit.is_some() { " with that commit checked out" } else { "" };
        (!keys.is_empty()).then(|| format!("{name}: ignored until you run `assize trust`{place}: {keys}"))
    }

    /// The rules for `stages`, with the flags applied and each level naming the model that it will ask.
    pub fn rules(&self, name: &str, role: &Role, stages: &[Stage]) -> Result<Rules> {
        let mut rules = self.settings.rules(name, role, stages, &self.options.picks)?;
        rules.timeout_secs = self.options.timeout_secs.unwrap_or(rules.timeout_secs);
        let starts = rules.starts.values_mut();
        let starts = starts
            .flat_map(|start| [&mut start.asked, &mut start.level].into_iter().chain(&mut start.otherwise));
        for level in rules.chain.levels.iter_mut().chain(&mut rules.chain.fallback).chain(starts) {
            if let Some(engine) =
                self.settings.config.engines.get(&level.engine).filter(|engine| engine.is_http())
            {
                level.model = http::model(engine, level).or(level.model.take());
            }
        }
        Ok(rules)
    }

    /// Moves each stage's start to its sticky level. Returns a warning if those cannot be read.
    pub fn start_on_sticky_levels(&self, store: &Store, role: &str, rules: &mut Rules) -> Option<String> {
        blocking(|| super::sticky::apply(store, self, role, rules)).err().map(|error| format!("{error:#}"))
    }

    pub fn frame(&self, role: &Role) -> Frame {
        Frame {
            deny_patterns: self.settings.config.deny_patterns.clone(),
            language: role.language.clone(),
            secrets: self.secrets.clone(),
        }
    }
}
