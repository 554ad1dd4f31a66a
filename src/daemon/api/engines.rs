//! The routes that tell how the daemon's engines stand.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::route::ApiRequest;
use crate::base::{Millis, blocking, now};
use crate::config::Kind;
use crate::daemon::state::{Checkup, Daemon};
use crate::engine::availability;
use crate::launch::fleet::{self, FleetStatus};
use crate::levels::{Availability, Level};
use crate::repo::Repo;
use crate::runner::engine_load;
use crate::setup::sticky::{self, StickyLevel};
use crate::upkeep::{Diagnosis, diagnose};

/// A diagnosis runs programs and sends requests, so one serves all who ask for this long, unless something has changed.
const CHECKUP_STANDS: Millis = 60_000;

#[derive(Serialize, JsonSchema)]
pub struct Engines {
    /// Those that the daemon's own levels name.
    engines: Vec<EngineStanding>,
}

#[derive(Serialize, JsonSchema)]
pub struct EngineStanding {
    pub name: String,
    kind: Option<Kind>,
    remote: bool,
    levels: Vec<String>,
    state: EngineState,
    /// Why it is missing, else its last failure.
    reason: Option<String>,
    /// Failures since its last reply.
    strikes: u32,
    cooling_until_ms: Option<Millis>,
    /// The daemon's attempts on it, and how many it takes.
    running: usize,
    max_parallel: usize,
}

impl EngineStanding {
    pub fn is_up(&self) -> bool {
        matches!(self.state, EngineState::Ready)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EngineState {
    Ready,
    Cooling,
    /// Its key or its quota was refused, and it has not answered since.
    Refused,
    /// Not installed, or without a key.
    Missing,
}

pub async fn engines(ask: ApiRequest) -> Result<Engines> {
    Ok(Engines { engines: engine_standings(&ask.daemon).await? })
}

pub async fn engine_standings(daemon: &Daemon) -> Result<Vec<EngineStanding>> {
    let (plan, mut engines) = (daemon.plan(), Vec::new());
    for (name, engine) in &plan.config.engines {
        let levels: Vec<_> = plan.config.levels.iter().filter(|(_, level)| level.engine == *name).collect();
        let Some((_, first)) = levels.first() else { continue };
        let mut missing =
            availability(engine, &Level { model: first.model.clone(), ..Level::default() }).err();
        let (mut health, running, max_parallel) = blocking(|| engine_load(&daemon.dispatcher, name, engine))?;
        if engine.remote {
            match fleet::availability(plan.config.fleet.as_ref(), name).await {
                Availability::Ready => {}
                Availability::Missing(why) => missing = Some(why),
                Availability::Cooling { until, failure } => {
                    (health.cooling_until, health.last_failure) = (Some(until), Some(failure))
                }
            }
        }
        let cooling_until_ms = health.cooling_until.filter(|&until| until > now());
        engines.push(EngineStanding {
            name: name.clone(),
            kind: engine.kind,
            remote: engine.remote,
            levels: levels.iter().map(|(name, _)| name.to_string()).collect(),
            state: match (&missing, cooling_until_ms) {
                (Some(_), _) => EngineState::Missing,
                (_, Some(_)) => EngineState::Cooling,
                _ if health.last_failure.as_ref().is_some_and(|it| it.cause.is_definitive()) => {
                    EngineState::Refused
                }
                _ => EngineState::Ready,
            },
            reason: missing.or(health.last_failure.map(|failure| failure.reason)),
            strikes: health.strikes,
            cooling_until_ms,
            running,
            max_parallel,
        });
    }
    Ok(engines)
}

#[derive(Deserialize, JsonSchema)]
pub struct WhichCheck {
    /// Check now, even if the last check is recent.
    #[serde(default)]
    fresh: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Doctor {
    checked_at_ms: Millis,
    #[serde(flatten)]
    diagnosis: Diagnosis,
    sticky: Vec<StickyLevel>,
}

pub async fn doctor(ApiRequest { daemon, query, .. }: ApiRequest<WhichCheck>) -> Result<Doctor> {
    let fleet = FleetStatus::take(daemon.plan().config.fleet.as_ref()).await;
    let (checked_at_ms, diagnosis) = checkup(&daemon, &fleet, query.fresh).await?;
    Ok(Doctor {
        checked_at_ms,
        diagnosis,
        sticky: sticky::in_force(&daemon.dispatcher.store, &daemon.run_options())?,
    })
}

/// What `assize doctor` says outside any repository, and since when.
pub async fn checkup(daemon: &Daemon, fleet: &FleetStatus, is_fresh: bool) -> Result<(Millis, Diagnosis)> {
    let (plan, asked_at, mut last) = (daemon.plan(), now(), daemon.checkup.lock().await);
    let engines = engine_standings(daemon).await?;
    let engines: Vec<_> =
        engines.iter().map(|it| json!([it.name, it.state, it.reason, it.strikes])).collect();
    let known = json!([Arc::as_ptr(&plan).addr(), engines, fleet.warnings]).to_string();
    let oldest = if is_fresh { asked_at } else { asked_at - CHECKUP_STANDS };
    let checkup = match last.take().filter(|last| last.known == known && last.at_ms >= oldest) {
        Some(checkup) => last.insert(checkup),
        None => {
            let (dispatcher, at_ms) = (&daemon.dispatcher, now());
            let nowhere = Repo::at(dispatcher.state_dir().into());
            let diagnosis = diagnose(dispatcher, nowhere, "review", daemon.run_options(), None).await?;
            last.insert(Checkup { at_ms, known, diagnosis })
        }
    };
    Ok((checkup.at_ms, Diagnosis { workers: fleet.workers.clone(), ..checkup.diagnosis.clone() }))
}
