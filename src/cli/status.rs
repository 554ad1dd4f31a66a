//! `status`: the runs that have not ended, the daemon and the fleet.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::app::{App, Exit};
use super::output::{print_either, table, warn};
use crate::base::{now, stamp, text};
use crate::config::Period;
use crate::core::{AgentStatus, Outcome, Report, State, Status};
use crate::daemon::{Client, FiringOutcome, Standing};
use crate::dispatcher::Dispatcher;
use crate::launch::fleet::{FleetStatus, Offer, Worker};
use crate::repo::Repo;
use crate::run::{Run, RunOptions};
use crate::setup::Setup;
use crate::upkeep::open_runs;

#[derive(Serialize)]
struct Overview {
    runs: Vec<OpenRun>,
    /// Null where none is running.
    daemon: Option<Standing>,
    /// Null without a fleet.
    workers: Option<Vec<Worker>>,
}

#[derive(Serialize)]
struct OpenRun {
    #[serde(flatten)]
    report: Report,
    state: State,
    /// It is marked as running, and no process carries it out.
    interrupted: bool,
}

pub async fn status(app: &App, all: bool, json: bool) -> Result<Exit> {
    let dispatcher = Dispatcher::open()?;
    let repo = app.narrowed(all);

    let mut runs = Vec::new();
    for record in open_runs(&dispatcher, repo.as_deref())? {
        let (state, Run { report, .. }) = dispatcher.with_present(record)?;
        runs.push(OpenRun { interrupted: report.is_interrupted, report, state });
    }
    let daemon = daemon_standing(dispatcher.state_dir()).await;

    let workers = live_workers(app, &dispatcher).await;
    print_either(json, &Overview { runs, daemon, workers }, |Overview { runs, daemon, workers }| {
        let runs: String = if runs.is_empty() {
            "No run is under way.\n".into()
        } else {
            runs.iter().map(describe).collect()
        };
        runs + &daemon.as_ref().map(describe_daemon).unwrap_or_default() + &describe_workers(workers)
    })?;
    Ok(Exit::Fine)
}

fn describe(OpenRun { report, state, .. }: &OpenRun) -> String {
    let is_at_work = report.status == Status::Running;
    let state = match (state, &report.message) {
        (State::Interrupted, _) => format!("{state}; `assize resume` continues it"),
        (State::Queued | State::Waiting, Some(message)) => format!("{state}; {message}"),
        (State::Held, _) => format!("{state} for `assize decide`, `fix` and `finish`"),
        (State::NotFinalized, _) => {
            format!("{state}; `assize show` says why, and `assize resume` tries again")
        }
        _ => state.to_string(),
    };
    let batch = report.batch.map(|batch| format!(" B{batch}")).unwrap_or_default();
    let repo = text::escape_controls(&report.repo_name());
    let agents = report.agents.iter().filter(|_| is_at_work).map(|agent| {
        let (state, place) = match agent.attempts.last() {
            Some(last) if last.outcome == Outcome::Running => (
                format!("running for {} s", (now() - last.started_at_ms) / 1000),
                format!("{} {}", last.level, last.engine),
            ),
            _ if agent.status == AgentStatus::Running => ("waiting".into(), String::new()),
            last => (
                text::name_of(&agent.status).replace('_', " "),
                last.map(|l| format!("{} {}", l.level, l.engine)).unwrap_or_default(),
            ),
        };
        vec![String::new(), agent.name.clone(), place, state]
    });
    format!(
        "{} {}{batch} in {repo}, since {}: {state}\n{}",
        report.run,
        report.role,
        stamp(report.started_at_ms),
        table(agents)
    )
}

/// How the daemon stands, if one is running and says so.
async fn daemon_standing(state: &Path) -> Option<Standing> {
    let ask = async || match Client::connect(state)? {
        Some(client) => client.standing().await.map(Some),
        None => Ok(None),
    };
    ask().await.inspect_err(|error| warn(&format!("{error:#}"))).ok().flatten()
}

fn describe_daemon(standing: &Standing) -> String {
    let Standing { pid, url, queued, started_at_ms, .. } = standing;
    let state = if standing.draining { "draining" } else { "running" };
    let place = url.as_ref().map(|url| format!(" on {url}")).unwrap_or_default();
    let used = standing.used_today.map(|used| {
        format!("; {} tokens and ${:.2} used today", used.tokens(), used.cost_usd.unwrap_or(0.0))
    });
    let schedules = standing.schedules.iter().map(|schedule| {
        let next = schedule.next_at_ms.map(|at| format!("next {}", stamp(at)));
        let last = schedule.last.as_ref().map(|last| {
            let results: String =
                schedule.results.iter().map(|run| format!(", {}", run.outcome.text)).collect();
            let outcome = match last.outcome {
                FiringOutcome::Queued => format!("the run {}", last.run.as_deref().unwrap_or_default()),
                FiringOutcome::Overlapping => "skipped, as the run before had not ended".into(),
                FiringOutcome::Unchanged => "nothing new to review".into(),
                FiringOutcome::Failed => format!("failed: {}", last.message.as_deref().unwrap_or_default()),
            };
            format!("last {}: {outcome}{results}", stamp(last.at_ms))
        });
        let last =
            schedule.firing_since_ms.map(|at| format!("looking for commits since {}", stamp(at))).or(last);
        vec![
            String::new(),
            schedule.name.clone(),
            schedule.repo.clone(),
            next.unwrap_or_default(),
            last.unwrap_or_default(),
        ]
    });
    let teams = standing.teams.iter().map(|team| {
        let (tokens, cost) = (team.used.tokens(), team.used.cost_usd.unwrap_or(0.0));
        let period = if team.per == Period::Day { "today" } else { "this month" };
        let left = match team.left_share {
            Some(share) if team.is_spent && share > 0.0 => {
                format!("{:.0}% of its budget is left, and its runs wait", share * 100.0)
            }
            _ if team.is_spent => "its budget is spent, and its runs wait".into(),
            Some(share) => format!("{:.0}% of its budget is left", share * 100.0),
            None => String::new(),
        };
        vec![
            String::new(),
            format!("team {}", team.name),
            format!("{tokens} tokens and ${cost:.2} {period}"),
            left,
        ]
    });
    let refusal = standing.refused_reload.as_ref().map(|refused| {
        let reason = text::plain_line(&refused.reason);
        format!("It refused new settings at {}, and kept the old ones: {reason}\n", stamp(refused.at_ms))
    });
    format!(
        "The daemon (pid {pid}) is {state}{place}, since {}: {queued} queued{}\n{}{}{}",
        stamp(*started_at_ms),
        used.unwrap_or_default(),
        refusal.unwrap_or_default(),
        table(schedules),
        table(teams)
    )
}

/// The workers of the fleet that this directory's settings name. What is wrong goes to stderr.
async fn live_workers(app: &App, dispatcher: &Dispatcher) -> Option<Vec<Worker>> {
    let repo = app.repo().unwrap_or_else(|_| Repo::at(dispatcher.state_dir().into()));
    // Runs can be listed and stopped whatever state the settings are in.
    let setup = Setup::load(&dispatcher.store, repo, &RunOptions::default()).ok()?;
    let FleetStatus { workers, warnings } = FleetStatus::take(setup.settings.config.fleet.as_ref()).await;
    warnings.iter().for_each(|warning| warn(warning));
    workers
}

/// A paragraph with a line for each engine of each worker.
pub fn describe_workers(workers: &Option<Vec<Worker>>) -> String {
    let Some(workers) = workers else { return String::new() };
    let row = |worker: &Worker, offer: &Offer| {
        let state = match &offer.outage {
            _ if worker.mismatch().is_some() => format!("speaks version {}", worker.version),
            _ if worker.draining => "draining".into(),
            Some(outage) => format!("out until {}: {}", stamp(outage.until_ms), outage.reason),
            None => "ready".into(),
        };
        let load = format!("{} of {} running", offer.running, offer.capacity);
        vec![String::new(), worker.name.clone(), worker.labels.join(" "), offer.name.clone(), load, state]
    };
    let rows =
        table(workers.iter().flat_map(|worker| worker.engines.iter().map(move |offer| row(worker, offer))));
    format!("\nThe fleet has {}.\n{rows}", text::count(workers.len(), "worker"))
}
