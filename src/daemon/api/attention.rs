//! The route that lists what somebody should see to.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::engines::checkup;
use super::route::ApiRequest;
use crate::base::text::{count, one_line};
use crate::base::{RunId, locked};
use crate::core::{Phase, State, Want};
use crate::daemon::accounts::LOW_SHARE;
use crate::daemon::state::Daemon;
use crate::launch::fleet::FleetStatus;
use crate::store::RunFilter;
use crate::upkeep::{Diagnosis, LevelState, Undelivered};
use crate::views::{RepoNames, RunSummary, Tone};

#[derive(Default, Serialize, JsonSchema)]
pub struct Attention {
    /// The gravest first.
    concerns: Vec<Concern>,
}

#[derive(Serialize, JsonSchema)]
struct Concern {
    tone: Tone,
    title: String,
    detail: String,
    about: About,
    /// Set where it is about a run.
    run: Option<RunId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum About {
    Daemon,
    Engines,
    Schedules,
    Budgets,
    Queue,
    Run,
}

pub async fn list(ApiRequest { daemon, .. }: ApiRequest) -> Result<Attention> {
    let mut attention = Attention::default();
    attention.add_daemon(&daemon)?;
    let fleet = FleetStatus::take(daemon.plan().config.fleet.as_ref()).await;
    match checkup(&daemon, &fleet, false).await {
        Ok((_, diagnosis)) => attention.add_engines(&diagnosis),
        Err(error) => {
            attention.add(Tone::Bad, About::Engines, "The engines cannot be checked", format!("{error:#}"))
        }
    }
    for warning in fleet.warnings {
        attention.add(Tone::Bad, About::Engines, "The fleet is in trouble", warning);
    }
    attention.add_budgets(&daemon)?;
    attention.add_schedules(&daemon)?;
    attention.add_runs(&daemon)?;
    attention.concerns.sort_by_key(|concern| concern.tone);
    Ok(attention)
}

impl Attention {
    fn add(&mut self, tone: Tone, about: About, title: impl Into<String>, detail: impl Into<String>) {
        self.concerns.push(Concern { tone, about, title: title.into(), detail: detail.into(), run: None });
    }

    fn add_daemon(&mut self, daemon: &Daemon) -> Result<()> {
        if let Some(refused) = locked(&daemon.refused_reload).clone() {
            self.add(
                Tone::Bad,
                About::Daemon,
                "New settings were refused, so the old ones are in force",
                refused.reason,
            );
        }
        if daemon.draining.is_cancelled() {
            self.add(Tone::Warn, About::Daemon, "The daemon is stopping", "It starts no more runs.");
        }
        let undelivered = Undelivered::list(&daemon.dispatcher)?.notifications;
        let failed: Vec<_> = undelivered.iter().filter_map(|it| it.problem.as_ref()).collect();
        if let Some(problem) = failed.last() {
            let title = format!("{} not delivered", count(failed.len(), "notification"));
            self.add(
                Tone::Warn,
                About::Daemon,
                title,
                format!("{problem}. `assize notifications` lists them."),
            );
        }
        Ok(())
    }

    /// A level that is merely not installed needs nobody, as long as another works.
    fn add_engines(&mut self, Diagnosis { levels, .. }: &Diagnosis) {
        let mut troubled: Vec<_> = levels.iter().filter(|it| it.state != LevelState::Works).collect();
        let is_hopeless = troubled.len() == levels.len();
        troubled.retain(|it| it.state != LevelState::Unavailable || it.last_failure.is_some());
        troubled.dedup_by_key(|level| &level.engine);
        if is_hopeless {
            let why = levels.first().map(|level| format!("{}: {}", level.engine, level.detail));
            self.add(
                Tone::Bad,
                About::Engines,
                "No engine works",
                why.filter(|_| troubled.is_empty()).unwrap_or_default(),
            );
        }
        for level in troubled {
            let why = level.last_failure.as_ref().map_or(&level.detail, |failure| &failure.reason);
            let what = if level.state == LevelState::Refused { "was refused" } else { "is out" };
            self.add(
                Tone::Warn,
                About::Engines,
                format!("The engine {} {what}", level.engine),
                one_line(why),
            );
        }
    }

    fn add_budgets(&mut self, daemon: &Daemon) -> Result<()> {
        for budget in daemon.accounts()?.standings() {
            let whose = if budget.name.is_empty() {
                "The day's budget".into()
            } else {
                format!("The budget of {}", budget.name)
            };
            if budget.is_spent {
                self.add(
                    Tone::Bad,
                    About::Budgets,
                    format!("{whose} is spent"),
                    "Its runs wait for the next period.",
                );
            } else if let Some(share) = budget.left_share.filter(|share| *share <= LOW_SHARE) {
                self.add(
                    Tone::Warn,
                    About::Budgets,
                    format!("{whose} is low"),
                    format!("{:.0}% is left.", share * 100.0),
                );
            }
        }
        for (want, what) in [(Want::Budget, "a budget"), (Want::Engine, "an engine")] {
            let waiting = daemon.dispatcher.store.count_waiting(want)? as usize;
            if waiting > 0 {
                self.add(
                    Tone::Warn,
                    About::Queue,
                    format!("{} waiting for {what}", count(waiting, "run")),
                    "",
                );
            }
        }
        Ok(())
    }

    fn add_schedules(&mut self, daemon: &Daemon) -> Result<()> {
        for schedule in daemon.schedule_standings()?.into_iter().filter(|schedule| schedule.is_failing) {
            let why = schedule
                .last
                .and_then(|last| last.message)
                .or(schedule.results.first().map(|run| run.note.clone()));
            self.add(
                Tone::Bad,
                About::Schedules,
                format!("The schedule {} is failing", schedule.name),
                why.unwrap_or_default(),
            );
        }
        Ok(())
    }

    /// The runs that wait for a person, and each repository's latest if that went badly.
    fn add_runs(&mut self, daemon: &Daemon) -> Result<()> {
        let (dispatcher, store) = (&daemon.dispatcher, &daemon.dispatcher.store);
        let names = RepoNames::of(store)?;
        let mut runs =
            store.runs(&RunFilter { phases: &Phase::STARTED, ..RunFilter::default() }, u32::MAX)?;
        runs.retain(|run| {
            !run.job.review().is_some_and(|job| job.spares_work_tree && run.phase() == Phase::Held)
        });
        for repo in names.all() {
            let latest = store.latest(&RunFilter { repo: Some(&repo.repo), ..RunFilter::default() })?;
            runs.extend(latest.filter(|latest| runs.iter().all(|run| run.id() != latest.id())));
        }
        for run in runs {
            // A schedule that is failing has said so already.
            let is_told = run.report.schedule.is_some() && !run.report.complete;
            let RunSummary { outcome: it, title, complete, open, .. } =
                RunSummary::of(dispatcher, &names, run)?;
            let is_blocked = it.outcome.tone == Tone::Bad && open.c + open.h + open.m + open.l > 0;
            let label = match it.state {
                State::Interrupted | State::NotFinalized => it.standing,
                State::Failed if !is_told => it.standing,
                State::Held | State::Completed if is_blocked || (it.has_verdict && !complete && !is_told) => {
                    it.outcome
                }
                State::Held => it.standing,
                _ => continue,
            };
            let title = format!("{title}: {}", label.text);
            self.concerns.push(Concern {
                tone: label.tone,
                title,
                detail: it.note,
                about: About::Run,
                run: Some(it.run),
            });
        }
        Ok(())
    }
}
