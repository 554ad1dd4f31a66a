//! Which of a run's levels can be used, and what identifies their engines.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::base::{Millis, RunId, blocking, disk, fingerprint, refuse, text};
use crate::config::{Backend, Engine, FleetConfig};
use crate::core::{CacheEntry, CachedAnswer, Rules, Task};
use crate::dispatcher::{Dispatcher, slots};
use crate::engine::http::{self, ModelFacts};
use crate::engine::{availability, process};
use crate::launch;
use crate::launch::fleet;
use crate::launch::fleet::Fleet;
use crate::levels::{Availability, Health, Level};
use crate::outbound::destinations::levels_mut;
use crate::outbound::environment::Environment;
use crate::repo::Snapshot;
use crate::setup::{Setup, named_files, unpinned_file};
use crate::store::Store;

const INSTALL_CHECK_SECS: u64 = 60;
/// So much of the end of its stderr is quoted when an `install_check` fails.
const INSTALL_CHECK_TAIL_BYTES: usize = 200;

/// For somebody who has set no levels, and has none of the built-in engines.
pub const SHORTEST_WAYS: &str = "
Any one of these is enough, with no settings:
  - Set ANTHROPIC_API_KEY or OPENAI_API_KEY.
  - Install the claude, codex or gemini CLI, and sign in to it.
  - With opencode, copilot or qwen installed, run `assize review --engine NAME`.
  - With Ollama running, run `assize review --engine ollama --model MODEL`.";

pub struct Engines {
    engines: HashMap<String, Engine>,
    /// Each level of the run with its obstacle, if any.
    levels: Vec<(Level, Option<String>)>,
    /// What servers have said of their models, by engine and model.
    facts: HashMap<(String, Option<String>), Result<ModelFacts, String>>,
    identities: HashMap<String, String>,
    health: HashMap<String, Health>,
    fleet: Option<FleetConfig>,
    /// What keeps the run's cached answers apart from those of other runs.
    occasion: Option<String>,
    /// Set where the run is posted: the engines whose answers it may hold.
    may_post: Option<HashSet<String>>,
    has_own_levels: bool,
}

impl Engines {
    /// It also lowers each level's context to what its model can hold, where the server tells that.
    pub async fn survey(store: &Store, setup: &Setup, rules: &mut Rules) -> Result<Self> {
        let levels: Vec<_> = levels_mut(rules).collect();
        let mut engines: HashMap<_, _> = setup.settings.config.engines.clone().into_iter().collect();
        engines.retain(|name, _| levels.iter().any(|level| level.engine == *name));

        let checks = engines
            .iter()
            .map(|(name, engine)| async move { (name, obstacle(store, setup, name, engine).await) });
        let obstacles: HashMap<_, _> = futures::future::join_all(checks).await.into_iter().collect();
        let (mut facts, mut judged) = (HashMap::new(), Vec::new());
        for level in levels {
            let Some(engine) = engines.get(&level.engine) else {
                judged.push((level.clone(), Some(format!("there is no engine {}", level.engine))));
                continue;
            };
            let (mut obstacle, model) = (obstacles[&level.engine].clone(), model_of(level));
            if obstacle.is_none() && engine.is_http() && !facts.contains_key(&model) {
                facts.insert(model.clone(), http::model_facts(engine, level).await);
            }
            if let Some(said) = facts.get(&model) {
                let window = last_window(store, setup, level, said);
                level.context_tokens = level.context_tokens.min(window.unwrap_or(u64::MAX));
                obstacle = said.as_ref().err().cloned();
            }
            judged.push((level.clone(), obstacle.or_else(|| availability(engine, level).err())));
        }
        let identities =
            engines.iter().map(|(name, engine)| (name.clone(), identity(name, engine))).collect();
        let fleet = setup.settings.config.fleet.clone();
        let allowed = engines.iter().filter(|(name, engine)| !is_barred(setup, name, engine));
        let may_post = setup.options.posts.then(|| allowed.map(|(name, _)| name.clone()).collect());
        Ok(Self {
            engines,
            levels: judged,
            facts,
            identities,
            fleet,
            occasion: setup.options.occasion.clone(),
            may_post,
            has_own_levels: setup.settings.has_own_levels(),
            health: blocking(|| store.health())?,
        })
    }

    /// The engines of `setup`, with no level to run on. It serves to read what attempts have left.
    pub fn unchecked(setup: &Setup) -> Self {
        let (levels, facts, identities, health, fleet, occasion, may_post) = Default::default();
        Self {
            has_own_levels: true,
            engines: setup.settings.config.engines.clone().into_iter().collect(),
            levels,
            facts,
            identities,
            health,
            fleet,
            occasion,
            may_post,
        }
    }

    /// Takes out the levels that would run a file of `snapshot` which is not pinned.
    pub fn confine_to(&mut self, store: &Store, root: &std::path::Path, snapshot: &Snapshot) -> Result<()> {
        for (name, engine) in &self.engines {
            let Some(path) = unpinned_file(store, root, &engine.words(), snapshot)? else { continue };
            for (_, obstacle) in self.levels.iter_mut().filter(|(level, _)| level.engine == *name) {
                obstacle.get_or_insert(format!(
                    "it runs {path}, which the snapshot does not hold as `assize trust` pinned it"
                ));
            }
        }
        Ok(())
    }

    pub fn engine(&self, level: &Level) -> Engine {
        self.engines.get(&level.engine).cloned().unwrap_or_default()
    }

    /// What `task` has to do without on `level`.
    pub fn left_out(&self, level: &Level, task: &Task) -> Vec<&'static str> {
        let facts = self.facts.get(&model_of(level)).and_then(|facts| facts.as_ref().ok());
        facts.map(|facts| http::left_out(&self.engine(level), level, facts, task)).unwrap_or_default()
    }

    /// What health and limits are kept under. Mending an engine's settings or key gives it a new one.
    pub fn identity<'a>(&'a self, level: &'a Level) -> &'a str {
        self.identities.get(&level.engine).unwrap_or(&level.engine)
    }

    /// The key of the answer that `level` gives to the task with the key `task`.
    pub fn cache_key(&self, task: &str, level: &Level) -> String {
        let engine = self.engine(level);
        let url = http::inherited_url(&engine);
        let asked = json!([level.engine, level.model, level.effort, url]).to_string();
        fingerprint([task, &definition(&engine), &asked].into_iter().chain(self.occasion.as_deref()))
    }

    /// The cached answer that stands for that of `level` to the task with the key `task`.
    pub fn answer(&self, store: &Store, task: &str, level: &Level) -> Result<Option<CachedAnswer>> {
        let found = store.answer(&self.cache_key(task, level))?;
        let Some(may_post) = &self.may_post else { return Ok(found) };
        // Another level may have answered in its place. Only that level's own key tells how its engine was defined then.
        let Some(author) = found.map(|it| it.level).filter(|it| may_post.contains(&it.engine)) else {
            return Ok(None);
        };
        Ok(store.answer(&self.cache_key(task, &author))?.filter(|own| own.level.engine == author.engine))
    }

    pub fn keep_answers(
        &self,
        store: &Store,
        repo: &std::path::Path,
        entries: Vec<CacheEntry>,
    ) -> Result<()> {
        let keyed: Vec<_> = entries
            .into_iter()
            .map(|(task, level, answer)| (self.cache_key(&task, &level), answer))
            .collect();
        if keyed.is_empty() { Ok(()) } else { store.keep_answers(repo, &keyed) }
    }

    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        self.health = store.health()?;
        Ok(())
    }

    /// What has gone wrong on a level's engine since its last reply.
    pub fn health(&self, level: &Level) -> Option<&Health> {
        self.health.get(self.identity(level))
    }

    pub fn has_failed(&self, level: &Level) -> bool {
        self.health(level).is_some()
    }

    pub fn fleet_of(&self, level: &Level) -> Option<Arc<Fleet>> {
        Fleet::joined(
            self.fleet
                .as_ref()
                .filter(|_| self.engines.get(&level.engine).is_some_and(|engine| engine.remote))?,
        )
    }

    pub fn availability(&self, level: &Level, now: Millis) -> Availability {
        match self.levels.iter().find(|(known, _)| known == level) {
            // A fleet that was out of reach at the start may have been joined since.
            Some(_) if let Some(fleet) = self.fleet_of(level) => fleet.availability(&level.engine, now),
            Some((_, None)) => {
                self.health(level).map_or(Availability::Ready, |health| health.availability(now))
            }
            Some((_, Some(obstacle))) => Availability::Missing(obstacle.clone()),
            None => Availability::Missing("the level is no longer configured".into()),
        }
    }

    /// Refuses a run for which no level is ready, or will be within the time of an attempt.
    pub fn require_one(&self, rules: &Rules, now: Millis) -> Result<()> {
        let mut obstacles = indexmap::IndexMap::new();
        for (level, _) in &self.levels {
            match self.availability(level, now) {
                Availability::Ready => return Ok(()),
                Availability::Cooling { until, failure }
                    if failure.passes_by_itself()
                        && (until - now).unsigned_abs() / 1000 <= rules.timeout_secs =>
                {
                    return Ok(());
                }
                other => obstacles.entry(&level.engine).or_insert(other.obstacle().unwrap_or_default()),
            };
        }
        let lines: String =
            obstacles.iter().map(|(engine, obstacle)| format!("\n  {engine}: {obstacle}")).collect();
        let is_newcomer = !self.has_own_levels && self.levels.iter().all(|(_, obstacle)| obstacle.is_some());
        let next = match is_newcomer {
            true => format!("{SHORTEST_WAYS}\n`assize doctor` checks them."),
            false => {
                "\nMend one of these; `assize doctor` checks them, and `assize reset` ends a cooldown.".into()
            }
        };
        refuse!("no engine is available:{lines}{next}")
    }
}

/// An engine's health, how many attempts of this process run on it, and how many may.
pub fn engine_load(dispatcher: &Dispatcher, name: &str, engine: &Engine) -> Result<(Health, usize, usize)> {
    let identity = identity(name, engine);
    let health = dispatcher.store.health()?.remove(&identity).unwrap_or_default();
    Ok((health, dispatcher.slots.taken(&identity), slots::limit(engine)))
}

/// The window of a level's model. While its server is down, the one that it last stated counts, since with
/// another a resumed review would split its change anew, and pay again for the parts that are answered.
fn last_window(
    store: &Store,
    setup: &Setup,
    level: &Level,
    said: &Result<ModelFacts, String>,
) -> Option<u64> {
    let model = json!(model_of(level)).to_string();
    let memo = store.memo(setup.root(), &model);
    match said {
        Ok(facts) => facts.window.inspect(|window| memo.keep(&model, window)),
        Err(_) => memo.recall(&model),
    }
}

fn model_of(level: &Level) -> (String, Option<String>) {
    (level.engine.clone(), level.model.clone())
}

fn identity(name: &str, engine: &Engine) -> String {
    let endpoint = if engine.is_http() { http::identity(engine) } else { String::new() };
    format!("{name}:{:.16}", fingerprint([definition(engine), endpoint]))
}

/// What shapes an engine's answers.
fn definition(engine: &Engine) -> String {
    let mut value =
        json!(Engine { max_parallel: None, install_check: None, may_post: None, ..engine.clone() });
    // Unset keys are left out, so that a release which adds a key keeps the cache.
    if let Some(map) = value.as_object_mut() {
        map.retain(|_, value| !value.is_null());
    }
    value.to_string()
}

/// Whether the run is posted, and the engine could bring into it what lies outside the checkout.
fn is_barred(setup: &Setup, name: &str, engine: &Engine) -> bool {
    let is_own = !setup.settings.is_from_repository(&["engines", name, "may_post"]);
    setup.options.posts && !engine.may_post.filter(|may| is_own || !may).unwrap_or(engine.is_confined())
}

/// What keeps an engine from serving any level, apart from its [`availability`].
async fn obstacle(store: &Store, setup: &Setup, name: &str, engine: &Engine) -> Option<String> {
    let prefix = format!("engines.{name}.");
    match engine.backend() {
        Some(_) if is_barred(setup, name, engine) => {
            return Some(format!(
                "it may read files outside the checkout, and what it reads could be posted; to allow that, set \
                 {prefix}may_post in your own settings"
            ));
        }
        Some(Backend::Fleet) => {
            return fleet::availability(setup.settings.config.fleet.as_ref(), name).await.obstacle();
        }
        Some(Backend::Host) => return None,
        Some(Backend::Http | Backend::Program) => {}
        None => {
            let is_untrusted = setup.settings.ignored.iter().any(|key| key.starts_with(&prefix));
            return is_untrusted
                .then(|| "the repository defines it, which counts only after `assize trust`".into());
        }
    }
    for (path, content) in named_files(setup.root(), &engine.words()) {
        if !store.is_trusted(setup.root(), &path, &content).unwrap_or(false) {
            return Some(format!(
                "it runs {path} of this repository; read that file, then run `assize trust`"
            ));
        }
    }
    if !engine.is_http()
        && let Err(obstacle) = process::availability(engine)
    {
        return Some(obstacle);
    }
    failed_install_check(store, setup, engine).await
}

/// Runs an engine's `install_check`, if it has one, and says why that did not pass.
async fn failed_install_check(store: &Store, setup: &Setup, engine: &Engine) -> Option<String> {
    let check = engine.install_check.as_ref()?.words();
    let scratch = store.run_dir(&RunId::new());
    let (env, cancel) = (Environment::of_engine(engine), CancellationToken::new());
    let finished =
        launch::run_command(&check, env, &store.dir, &scratch, INSTALL_CHECK_SECS, &setup.secrets, &cancel)
            .await;
    let _ = disk::remove_dir(&scratch);
    match finished {
        Ok(finished) if finished.success => None,
        Ok(finished) => {
            let said = text::tail(&text::one_line(&finished.stderr), INSTALL_CHECK_TAIL_BYTES);
            Some(format!("its install_check failed {said}").trim().into())
        }
        Err(error) => Some(format!("its install_check did not run: {error:#}")),
    }
}
