//! The routes that give runs, their code and their sums as the dashboard shows them.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::ApiRequest;
use super::runs::{Paging, page};
use crate::base::RunId;
use crate::config::TokenScope;
use crate::daemon::state::Daemon;
use crate::review;
use crate::run::{CRITIQUE, GATE, Run};
use crate::store::RunFilter;
use crate::views::{
    Change, Costs, FileLines, Inboxes, NamedRepo, Patches, Period, RepoNames, RunSummary, RunView,
};

#[derive(Serialize, JsonSchema)]
pub struct Summaries {
    runs: Vec<RunSummary>,
    /// The `before` of the next page. Null on the last.
    next: Option<RunId>,
}

impl Summaries {
    fn of(Daemon { dispatcher, .. }: &Daemon, (runs, next): (Vec<Run>, Option<RunId>)) -> Result<Self> {
        let names = RepoNames::of(&dispatcher.store)?;
        let runs = runs.into_iter().map(|run| RunSummary::of(dispatcher, &names, run));
        Ok(Self { runs: runs.collect::<Result<_>>()?, next })
    }
}

pub async fn summaries(ask: ApiRequest<Paging>) -> Result<Summaries> {
    Summaries::of(&ask.daemon, page(&ask, false)?)
}

#[derive(Deserialize, JsonSchema)]
pub struct WhichScope {
    /// An absolute path on the daemon's machine.
    repo: PathBuf,
    /// By default `review`.
    role: Option<String>,
}

pub async fn displaced(ApiRequest { daemon, query, .. }: ApiRequest<WhichScope>) -> Result<Summaries> {
    let role = review::role_named(query.role.as_deref());
    Summaries::of(&daemon, (review::displaced(&daemon.dispatcher, &daemon.repo(&query.repo)?, &role)?, None))
}

pub async fn run(ask: ApiRequest) -> Result<RunView> {
    RunView::of(&ask.daemon.dispatcher, ask.record()?, ask.caller.scope >= TokenScope::Write)
}

/// The run that the path names, if the daemon may read its repository's code.
fn with_code<Q>(ask: &ApiRequest<Q>) -> Result<Run> {
    let run = ask.record()?;
    ask.daemon.allow(&ask.daemon.address(&run.report.repo)?).map(|()| run)
}

pub async fn change(ask: ApiRequest) -> Result<Change> {
    Change::of(&ask.daemon.dispatcher, &with_code(&ask)?)
}

#[derive(Deserialize, JsonSchema)]
pub struct WhichFile {
    /// A file that the review read, or that a finding cites.
    path: String,
    /// An issue, such as `A1`. The file is then compared before and after that patch.
    patch: Option<String>,
}

pub async fn file(ask: ApiRequest<WhichFile>) -> Result<FileLines> {
    let (run, WhichFile { path, patch }, plan) = (with_code(&ask)?, &ask.query, ask.daemon.plan());
    let lent = ask.daemon.lent_to(run.id());
    let known = plan.secrets.values().chain(lent.values());
    FileLines::of(&ask.daemon.dispatcher, &run, (path, patch.as_deref()), known)
}

pub async fn patches(ask: ApiRequest) -> Result<Patches> {
    Patches::of(&with_code(&ask)?)
}

#[derive(Serialize, JsonSchema)]
pub struct Repos {
    /// All that have runs, the one with the latest first.
    repos: Vec<NamedRepo>,
    /// Those of the daemon's settings.
    teams: Vec<String>,
    roles: Vec<String>,
}

pub async fn repos(ApiRequest { daemon, .. }: ApiRequest) -> Result<Repos> {
    let (names, config) = (RepoNames::of(&daemon.dispatcher.store)?, &daemon.plan().config);
    let is_for_reviews = |role: &&String| ![CRITIQUE, GATE].contains(&role.as_str());
    Ok(Repos {
        repos: names.all().cloned().collect(),
        teams: config.teams.keys().cloned().collect(),
        roles: config.roles.keys().filter(is_for_reviews).cloned().collect(),
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Whose {
    /// Only this repository, by the path that its runs show or by its URL.
    repo: Option<PathBuf>,
    team: Option<String>,
}

pub async fn inboxes(ApiRequest { daemon, query, .. }: ApiRequest<Whose>) -> Result<Inboxes> {
    let (names, wanted) =
        (RepoNames::of(&daemon.dispatcher.store)?, query.repo.map(|repo| daemon.as_runs_show(&repo)));
    // Nothing is open in a work tree that was deleted.
    let repos = names.all().filter(|it| wanted.as_ref().map_or(it.repo.exists(), |repo| *repo == it.repo));
    let repos = repos.filter(|it| query.team.is_none() || daemon.team_of(&it.name) == query.team);
    let inbox = |it: &NamedRepo| review::inbox(&daemon.dispatcher, &daemon.repo(&it.repo)?, None);
    Ok(Inboxes::of(repos.map(|it| (it, inbox(it)))))
}

#[derive(Deserialize, JsonSchema)]
pub struct WhichCosts {
    #[serde(flatten)]
    period: Period,
    #[serde(flatten)]
    whose: Whose,
}

pub async fn costs(ApiRequest { daemon, query, .. }: ApiRequest<WhichCosts>) -> Result<Costs> {
    let (repo, team) = (query.whose.repo.map(|repo| daemon.as_runs_show(&repo)), query.whose.team.as_deref());
    Costs::of(
        &daemon.dispatcher,
        &query.period,
        RunFilter { repo: repo.as_deref(), team, ..RunFilter::default() },
    )
}
