//! What each of a run's agents has come to. A fixer that answered has not succeeded until its patch has.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::core::{AgentReport, AgentStatus, Outcome, Stage, State};
use crate::dispatcher::Dispatcher;
use crate::findings::Resolution;
use crate::run::Run;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Running,
    /// A fixer's patch is going through `verify`.
    Verifying,
    Done,
    Failed,
    Stopped,
    Interrupted,
}

#[derive(Serialize, JsonSchema)]
pub struct AgentStanding {
    pub state: AgentState,
    /// Why it failed.
    pub reason: Option<String>,
}

/// By the agent's name.
pub fn standings(dispatcher: &Dispatcher, state: State, run: &Run) -> BTreeMap<String, AgentStanding> {
    let agents = &run.report.agents;
    let started = |agent: &&AgentReport| agent.attempts.last().map(|attempt| attempt.started_at_ms);
    let began = dispatcher.stage_began(run.id(), Stage::Fixer);
    let at_work = agents.iter().max_by_key(started).filter(|last| began.is_some() && started(last) >= began);
    let standing = |agent: &AgentReport| {
        let last = agent.attempts.last();
        let was_stopped =
            last.is_none_or(|last| matches!(last.outcome, Outcome::Running | Outcome::Cancelled));
        let (state, reason) = match agent.status {
            AgentStatus::Running if state == State::Interrupted => (AgentState::Interrupted, None),
            AgentStatus::Running => (AgentState::Running, None),
            AgentStatus::DidNotComplete if was_stopped && agent.reason.is_none() => {
                (AgentState::Stopped, None)
            }
            AgentStatus::DidNotComplete => {
                (AgentState::Failed, agent.reason.clone().or_else(|| last?.reason.clone()))
            }
            AgentStatus::Completed if agent.stage == Stage::Fixer => {
                of_fixer(agent, run, at_work == Some(agent))
            }
            AgentStatus::Completed => (AgentState::Done, None),
        };
        (agent.name.clone(), AgentStanding { state, reason })
    };
    agents.iter().map(standing).collect()
}

fn of_fixer(
    agent: &AgentReport,
    Run { report, job, .. }: &Run,
    is_at_work: bool,
) -> (AgentState, Option<String>) {
    let id = agent.name.trim_start_matches("fixer-");
    let (Some(job), Ok(issue)) = (job.review(), report.triage.named(id)) else {
        return (AgentState::Done, None);
    };
    let is_sound = job.fixes.patches.contains_key(id) || issue.resolution == Some(Resolution::Fixed);
    match job.fixes.failure(issue) {
        _ if is_at_work && !is_sound => (AgentState::Verifying, None),
        Some(reason) => (AgentState::Failed, Some(reason)),
        _ if is_sound => (AgentState::Done, None),
        _ => (AgentState::Stopped, Some("No patch of it is kept.".into())),
    }
}
