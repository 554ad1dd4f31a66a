//! `review`, `review-self` and `resume`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use super::app::{App, Exit};
use super::args::{MinorArg, Output, RunArgs, lower_case};
use super::dialogue::{attend, is_terminal};
use super::dry_run;
use super::output::{print_either, print_lines, say};
use super::typed::{contexts, in_repository};
use crate::base::{refuse, text};
use crate::config::{FailOn, Settings};
use crate::core::{Depth, Report, Stage, Status};
use crate::dispatcher::{Caller, Dispatcher};
use crate::levels::Pick;
use crate::pull::{Conversation, Here, Target};
use crate::repo::{Range, Repo};
use crate::report;
use crate::report::{Format, Minor, progress, terminal};
use crate::review::{PendingRequest, SubjectOptions, interrupted};
use crate::run::{Job, ReviewRequest, RunOptions};
use crate::steps::interrupted_step;
use crate::upkeep::refresh;

#[derive(Args)]
pub struct ReviewArgs {
    /// Review only these files, directories or globs
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Compare with the merge base of REV and HEAD [default: the default branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Review this commit against its first parent
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Review B against its merge base with A; ..B takes the default branch for A
    #[arg(long, value_name = "A..B")]
    range: Option<String>,
    /// Review the index against HEAD
    #[arg(long)]
    staged: bool,
    /// Review the files as they stand, changed or not
    #[arg(long)]
    whole: bool,
    /// Review this pull or merge request; a URL needs no clone
    #[arg(long, value_name = "NUMBER|URL", conflicts_with_all = ["base", "commit", "range", "staged", "whole", "hold", "detach"])]
    pr: Option<String>,
    /// Post the outcome on the request, and obey the /assize commands in its comments
    #[arg(long, requires = "pr", conflicts_with = "dry_run")]
    post: bool,
    /// What the change is for, beside its commit messages; @FILE reads a file. It can be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Vec<String>,
    /// Has no effect: every review reads only the files that differ since the last one
    #[arg(long, hide = true)]
    since_last: bool,
    /// Write nothing in the work tree; the run then has an id and no batch number
    #[arg(long)]
    no_records: bool,
    /// Leave the batch open for decide, fix and finish
    #[arg(long)]
    hold: bool,
    /// Show the files, agents and estimated cost, and call no model
    #[arg(long)]
    dry_run: bool,
    /// Hand the run to the daemon, and print its id
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    /// The mildest verdict that exits with 1
    #[arg(long, default_value = "no-go", ignore_case = true, value_name = "VERDICT")]
    fail_on: FailOn,
    /// Print the result in one of the formats of `assize report`
    #[arg(long, ignore_case = true, conflicts_with_all = ["json", "dry_run", "detach"])]
    format: Option<Format>,
    /// Print no progress
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    minor: MinorArg,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    panel: PanelArgs,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Who reviews")]
pub struct PanelArgs {
    /// How many agents review, in place of the role's own panel
    #[arg(long, ignore_case = true)]
    depth: Option<Depth>,
    /// The engine of every stage
    #[arg(long, value_name = "ENGINE")]
    engine: Option<String>,
    /// The model of every stage
    #[arg(long, value_name = "MODEL")]
    model: Option<String>,
    /// The briefer's engine
    #[arg(long, value_name = "ENGINE")]
    briefer_engine: Option<String>,
    /// The briefer's model
    #[arg(long, value_name = "MODEL")]
    briefer_model: Option<String>,
    /// The briefer's effort
    #[arg(long, value_name = "EFFORT", value_parser = lower_case)]
    briefer_effort: Option<String>,
    /// The inspectors' engine
    #[arg(long, visible_alias = "inspector-engine", value_name = "ENGINE")]
    inspectors_engine: Option<String>,
    /// The inspectors' model
    #[arg(long, visible_alias = "inspector-model", value_name = "MODEL")]
    inspectors_model: Option<String>,
    /// The inspectors' effort
    #[arg(long, visible_alias = "inspector-effort", value_name = "EFFORT", value_parser = lower_case)]
    inspectors_effort: Option<String>,
    /// The auditor's engine
    #[arg(long, value_name = "ENGINE")]
    auditor_engine: Option<String>,
    /// The auditor's model
    #[arg(long, value_name = "MODEL")]
    auditor_model: Option<String>,
    /// The auditor's effort
    #[arg(long, value_name = "EFFORT", value_parser = lower_case)]
    auditor_effort: Option<String>,
}

impl PanelArgs {
    pub fn options(self, rest: RunOptions) -> RunOptions {
        let pick = |engine, model, effort| Pick { engine, model, effort };
        let picks = [
            (Stage::Briefer, pick(self.briefer_engine, self.briefer_model, self.briefer_effort)),
            (Stage::Inspectors, pick(self.inspectors_engine, self.inspectors_model, self.inspectors_effort)),
            (Stage::Auditor, pick(self.auditor_engine, self.auditor_model, self.auditor_effort)),
        ];
        let picks = picks.into_iter().filter(|(_, pick)| !pick.is_empty()).collect();
        RunOptions { picks, every_stage: pick(self.engine, self.model, None), depth: self.depth, ..rest }
    }
}

pub async fn review(app: &App, role: String, args: ReviewArgs) -> Result<Exit> {
    if let Some(typed) = args.pr.clone() {
        return review_pull(app, &typed, role, args).await;
    }
    let (repo, dispatcher) = app.open()?;
    let (pending, root, options) =
        (PendingRequest::new(&dispatcher)?, repo.root.clone(), args.run.options(app));
    let is_dry = args.dry_run;
    let reviewed = start(app, repo, &dispatcher, role.clone(), args).await;
    reviewed.inspect_err(|error| {
        if !is_dry {
            pending.failed(&root, Some(&role), &options, error);
        }
    })
}

impl ReviewArgs {
    /// The request, but for its repository and its range. Paths are below `root`.
    fn request(&self, app: &App, role: String, root: &Path) -> Result<ReviewRequest> {
        Ok(ReviewRequest {
            paths: in_repository(app, root, &self.paths)?,
            role,
            hold: self.hold,
            no_records: self.no_records,
            is_hook: std::env::var_os("PRE_COMMIT").is_some(),
            fail_on: self.fail_on.verdict(),
            context: contexts(app, self.context.clone())?,
            options: self.panel.clone().options(RunOptions { posts: self.post, ..self.run.options(app) }),
            ..ReviewRequest::default()
        })
    }

    fn shown(&self) -> Shown {
        Shown { json: self.output.json, minor: self.minor.shown(), format: self.format }
    }
}

async fn start(
    app: &App,
    repo: Repo,
    dispatcher: &Arc<Dispatcher>,
    role: String,
    args: ReviewArgs,
) -> Result<Exit> {
    let (request, shown) = (args.request(app, role, &repo.root)?, args.shown());
    let ReviewArgs { base, commit, range, staged, whole, .. } = args;
    let range = match (SubjectOptions { base, commit, range, staged, whole }).into_range()? {
        Range::Branch => pushed_range().unwrap_or_default(),
        named => named,
    };
    let request = ReviewRequest { repo: repo.root.clone(), place: repo.place.clone(), range, ..request };
    if args.detach {
        return super::daemon::detach(dispatcher, request, shown.json).await;
    }
    if repo.is_bare {
        refresh(dispatcher, &Settings::load(request.options.config.as_deref())?.config, &repo)?;
    }
    if args.dry_run {
        return dry_run::dry_run(dispatcher, &request, shown.json).await;
    }
    let caller = caller(app, &request, &shown)?;
    let (events, reviewing) = (dispatcher.subscribe(), crate::review::review(dispatcher, &request, &caller));
    let report = if args.quiet { reviewing.await? } else { progress::during(events, reviewing).await? };
    conclude(app, dispatcher, report, &request, &caller, &shown).await
}

async fn review_pull(app: &App, typed: &str, role: String, args: ReviewArgs) -> Result<Exit> {
    let (here, dispatcher) = (app.open().ok().map(|(repo, _)| repo), Dispatcher::open()?);
    let (asked, shown) =
        (args.request(app, role, here.as_ref().map_or(&app.dir, |repo| &repo.root))?, args.shown());
    let target = Target::find(typed, here, asked.options.config.as_deref())?;
    let mut conversation = Conversation::open(&dispatcher, &target, asked.clone()).await?;
    if args.dry_run {
        return dry_run::dry_run(&dispatcher, &conversation.request().await?, shown.json).await;
    }
    let caller = app.caller()?;
    let reviewer = Here { dispatcher: &dispatcher, caller: &caller };
    let (events, reviewing) = (dispatcher.subscribe(), conversation.take_turn(&reviewer));
    let report = if args.quiet { reviewing.await? } else { progress::during(events, reviewing).await? };
    let exit = conclude(app, &dispatcher, report, &asked, &caller, &shown).await?;
    if conversation.is_posted() && !args.quiet {
        say(&format!("Posted on {}", text::plain_line(&conversation.pull().url)));
    }
    Ok(exit)
}

/// What is being pushed, where pre-commit runs assize as the pre-push hook. It need not be checked out.
fn pushed_range() -> Option<Range> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    Some(Range::Between(variable("PRE_COMMIT_FROM_REF"), variable("PRE_COMMIT_TO_REF")?))
}

/// How a verdict is printed.
struct Shown {
    json: bool,
    minor: Minor,
    format: Option<Format>,
}

pub async fn resume(app: &App, json: bool) -> Result<Exit> {
    let (repo, dispatcher) = app.open()?;
    match interrupted_step(&dispatcher, &repo.root)?.map(|run| run.job) {
        Some(Job::Critique(job)) => return super::critique::critique(app, &job.request, json).await,
        Some(Job::Gate(job)) => return super::gate::review(app, &job.request, json).await,
        _ => {}
    }
    let Some(run) = interrupted(&dispatcher, &repo.root)? else {
        refuse!("this repository has no interrupted run; `assize show` prints its latest batch");
    };
    let (request, shown) = (run.job.request.clone(), Shown { json, minor: Minor::Folded, format: None });
    let caller = caller(app, &request, &shown)?;
    let resuming = crate::review::resume(&dispatcher, run.to_run(), &caller);
    let report = progress::during(dispatcher.subscribe(), resuming).await?;
    conclude(app, &dispatcher, report, &request, &caller, &shown).await
}

fn caller(app: &App, request: &ReviewRequest, shown: &Shown) -> Result<Caller> {
    Ok(Caller {
        attended: !shown.json && shown.format.is_none() && !request.hold && is_terminal(),
        ..app.caller()?
    })
}

async fn conclude(
    app: &App,
    dispatcher: &Arc<Dispatcher>,
    mut report: Report,
    request: &ReviewRequest,
    caller: &Caller,
    &Shown { json, minor, format }: &Shown,
) -> Result<Exit> {
    if caller.attended && report.status == Status::AwaitingDecisions {
        match attend(dispatcher, &report.run, minor, caller).await? {
            Some(finished) => report = finished,
            None => return Ok(Exit::Interrupted),
        }
    } else if let Some(format) = format {
        print_lines(&report::render(format, &report, minor, &app.dir)?)?;
    } else {
        print_either(json, &report, |report| terminal::verdict(report, minor))?;
    }
    Ok(Exit::of(&report, request.fail_on))
}
