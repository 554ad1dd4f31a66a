//! Writes the prompts of a pinned review, and finds out which of its levels can be used now.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::previous::{builds_on, earlier_run, to_carry};
use super::{Pinned, of_pull, recheck};
use crate::base::blocking;
use crate::brief::{Brief, Frame, Intent, Material};
use crate::config::REVIEW_SELF;
use crate::core::review::Review;
use crate::core::{Panel, Phase, Report, Role, Rules, Stage, SubjectKind, Task};
use crate::dispatcher::Caller;
use crate::findings::Issue;
use crate::project::{ACTIVE, Scope};
use crate::repo::{Snapshot, line_ranges};
use crate::run::{BuildsOn, Recheck, ReviewJob, ReviewRequest, ReviewRun};
use crate::runner::{Engines, SnapshotCode};
use crate::setup::Setup;
use crate::store::{RunFilter, Store};

const WHOLE_FILES: &str =
    "These files are for review as they stand, so each is shown whole, as if it were new.";
/// How many reviews back an issue is known by its words, where it is cited at another line.
const REMEMBERED_REVIEWS: u32 = 12;

/// All that code works out before a review calls any model.
pub struct Prepared {
    pub run: ReviewRun,
    pub setup: Setup,
    pub scope: Scope,
    pub role: Role,
    pub rules: Rules,
    pub engines: Engines,
    pub brief: Brief,
    pub code: SnapshotCode,
    /// The files that its verdict rests on before any agent has read or cited one.
    pub read: BTreeSet<String>,
    /// The snapshot of the review that it builds on.
    pub earlier: Option<Snapshot>,
}

/// What a review takes over from earlier ones.
struct Past {
    builds_on: Option<BuildsOn>,
    rechecks: Vec<Recheck>,
}

impl Past {
    fn of(job: &ReviewJob) -> Self {
        Self { builds_on: job.builds_on.clone(), rechecks: job.rechecks.clone() }
    }
}

impl Prepared {
    /// What a review of `request` would be. Nothing is journalled, and nothing is written in the repository.
    pub async fn ask(store: &Arc<Store>, request: &ReviewRequest, caller: &Caller) -> Result<Self> {
        Self::of(store, blocking(|| Pinned::ask(store, request, caller))?).await
    }

    pub async fn of(store: &Store, mut pinned: Pinned) -> Result<Self> {
        let engines = Engines::survey(store, &pinned.setup, &mut pinned.policy.rules).await?;
        let mut rules = pinned.policy.rules.clone();
        rules.timeout_secs = pinned.setup.options.timeout_secs.unwrap_or(rules.timeout_secs);
        blocking(|| {
            pinned.policy.library.memory.earlier = match &pinned.run.job.request.pull {
                Some(pull) if pinned.setup.options.posts || !pull.issues.is_empty() => pull.issues.clone(),
                _ => earlier_issues(store, &pinned.run.report)?,
            };
            let Pinned { run, setup, .. } = &pinned;
            let code = SnapshotCode::new(run.job.subject.snapshot.clone(), setup.secrets.clone());
            let is_cached = |brief: &Brief, last: &ReviewRun| {
                let is_there = |task: &Task| has_answer(store, (&engines, &rules), task, &code.snapshot);
                inspector_tasks(brief, &code)
                    .iter()
                    .try_fold(has_all_findings(store, &engines, last)?, |all, task| {
                        anyhow::Ok(all && is_there(task)?)
                    })
            };
            let (Past { builds_on, rechecks }, brief) = match run.phase() {
                Phase::Queued => choose_brief(store, &pinned, is_cached)?,
                _ => (Past::of(&run.job), write_brief(store, &pinned, &Past::of(&run.job))?),
            };

            let Pinned { mut run, policy, setup, scope, files } = pinned;
            let previous = builds_on.as_ref().map(|on| earlier_run(store, &on.run)).transpose()?;
            let shown = files.iter().filter(|file| file.is_shown());
            let mut read: BTreeSet<_> = shown.flat_map(|file| file.paths()).cloned().collect();
            read.extend(brief.quoted.iter().cloned());
            let kept = run.job.request.pull.as_ref().and_then(|pull| Some(&pull.reading.as_ref()?.read));
            let read_before = previous.as_ref().map(|last| &last.job.read).or(kept);
            read.extend(
                read_before
                    .iter()
                    .filter(|_| !brief.plan.reused.is_empty())
                    .flat_map(|read| read.keys().cloned()),
            );
            let earlier = previous.as_ref().map(|last| last.job.subject.snapshot.clone());
            let report = &mut run.report;
            (report.since_run, report.since_batch) =
                previous.map(|last| (Some(last.report.run), last.report.batch)).unwrap_or_default();
            // Comments on a pull request must lie in its whole diff, whatever part was reviewed.
            (report.hunks, report.coverage.skipped) = (line_ranges(&files), brief.plan.coverage().skipped);
            (run.job.builds_on, run.job.rechecks) = (builds_on, rechecks);
            Ok(Self { run, setup, scope, role: policy.role, rules, engines, brief, code, read, earlier })
        })
    }

    pub fn is_cached(&self, store: &Store, task: &Task) -> Result<bool> {
        Ok(!self.setup.options.fresh
            && has_answer(store, (&self.engines, &self.rules), task, &self.code.snapshot)?)
    }

    /// Whether the journal or the cache holds every fixed inspector's answer, so that no engine is needed yet.
    pub fn needs_no_inspector(&self, store: &Store, panel: &Panel) -> Result<bool> {
        for task in inspector_tasks(&self.brief, &self.code) {
            if panel.answer(&task.agent).is_none() && !self.is_cached(store, &task)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// What a review that starts now builds on, with its prompts.
fn choose_brief(
    store: &Store,
    pinned: &Pinned,
    is_cached: impl Fn(&Brief, &ReviewRun) -> Result<bool>,
) -> Result<(Past, Brief)> {
    let builds_on = builds_on(store, pinned)?;
    let newest = builds_on.as_ref().filter(|on| on.incomplete.is_none());
    let last = newest.map(|on| earlier_run(store, &on.run)).transpose()?;
    // The same review again is given the same answers, on which today's decisions and thresholds then bear.
    if let Some(last) = last.filter(|last| last.job.subject.is_same(&pinned.run.job.subject))
        && last.job.rests_on().all(|earlier| earlier_run(store, earlier).is_ok())
    {
        let brief = write_brief(store, pinned, &Past::of(&last.job))?;
        if is_cached(&brief, &last)? {
            return Ok((Past::of(&last.job), brief));
        }
    }
    let past = Past { rechecks: recheck::choose(store, pinned, builds_on.as_ref())?, builds_on };
    let brief = write_brief(store, pinned, &past)?;
    Ok((past, brief))
}

fn write_brief(store: &Store, pinned: &Pinned, past: &Past) -> Result<Brief> {
    let builds_on = past.builds_on.as_ref();
    let Pinned { run, policy, setup, scope, files } = pinned;
    let (ReviewJob { request, subject, .. }, role) = (&run.job, &policy.role);
    let pull = request.pull.as_deref();
    let kept = pull.map(|pull| of_pull::reused(pull, pinned)).transpose()?.flatten();
    let reused = builds_on.and_then(|on| on.reused.as_ref()).or(kept.as_ref());
    let mut context = request.context.clone();
    context.extend(pull.map(|pull| pull.intent.clone()));
    context.extend((subject.kind == SubjectKind::Files).then(|| WHOLE_FILES.into()));
    let mut brief = Brief::new(Material {
        role,
        rules: &policy.rules,
        frame: Frame { deny_patterns: policy.deny_patterns.clone(), ..setup.frame(role) },
        library: policy.library.clone(),
        snapshot: &subject.snapshot,
        files,
        reused: reused.unwrap_or(&BTreeSet::new()),
        intent: Intent { context, messages: subject.messages.clone() },
        is_self_review: request.role == REVIEW_SELF,
        overview: pull.map(|pull| {
            pull.overview
                .clone()
                .filter(|_| kept.as_ref().is_some_and(|files| !files.is_empty()))
                .unwrap_or_default()
        }),
        case: request.options.case.clone(),
        targets: if role.targets.is_empty() { Vec::new() } else { subject.snapshot.files(&role.targets)? },
        active_dir: scope.relative(ACTIVE),
    })?;
    brief.plan.carried = builds_on.map(|on| to_carry(store, on, pinned)).transpose()?.unwrap_or_default();
    let rechecked = recheck::to_carry(store, &past.rechecks, &brief.plan.carried)?;
    brief.plan.carried.extend(rechecked);
    brief.plan.carried.extend(pull.map(|pull| of_pull::carried(pull, pinned, kept.is_none())).transpose()?);
    Ok(brief)
}

fn inspector_tasks(brief: &Brief, code: &SnapshotCode) -> Vec<Task> {
    let (mut review, mut checker) =
        (Review::new(&brief.plan, &brief.library.memory, code.checker(brief)), code.checker(brief));
    let first =
        review.advance(&Panel::default()).iter().filter(|planned| planned.kind.stage() == Stage::Inspectors);
    first.map(|planned| brief.task(planned, &mut checker)).collect()
}

fn has_answer(
    store: &Store,
    (engines, rules): (&Engines, &Rules),
    task: &Task,
    snapshot: &Snapshot,
) -> Result<bool> {
    Ok(engines.answer(store, &task.key(snapshot.trees()), &rules.starts[&task.stage].asked)?.is_some())
}

/// Whether the cache gives again what the briefer and every inspector of `last` answered.
fn has_all_findings(store: &Store, engines: &Engines, last: &ReviewRun) -> Result<bool> {
    let panel = Panel::replay(store.events(last.id())?.iter().map(|entry| &entry.event));
    let answered = panel.agents().filter(|agent| agent.answer().is_some()).map(|agent| &agent.ask);
    for ask in answered.filter(|ask| matches!(ask.stage, Stage::Briefer | Stage::Inspectors)) {
        let Some(level) = &ask.asked else { return Ok(false) };
        if engines.answer(store, &ask.key, level)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The issues of the scope's last reviews, the latest first and each once.
fn earlier_issues(store: &Store, report: &Report) -> Result<Vec<Issue>> {
    let filter = RunFilter {
        repo: Some(&report.repo),
        review_type: Some(&report.review_type),
        ..RunFilter::default()
    };
    let mut issues = Vec::from_iter(
        store.runs(&filter, REMEMBERED_REVIEWS)?.iter().flat_map(|run| run.report.triage.to_carry()),
    );
    let mut seen = std::collections::HashSet::new();
    issues.retain(|issue| {
        !issue.fingerprint.is_empty()
            && seen.insert((issue.fingerprint.clone(), issue.finding.summary.clone()))
    });
    Ok(issues)
}
