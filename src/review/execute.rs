//! Takes a review's panel from its first prompts to the verdict.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::files::BatchFiles;
use super::{Prepared, files, of_pull};
use crate::base::blocking;
use crate::brief::Brief;
use crate::core::review::Review;
use crate::core::{Driver, Report, TaskInfo, TaskWriter, Transition};
use crate::dispatcher::{Caller, Dispatcher};
use crate::finalize::{open_dir, recorded, records};
use crate::findings::{Checker, Triage};
use crate::project;
use crate::run::{ReviewRun, Run};
use crate::runner::{Attempts, Runner, SnapshotCode};

/// Runs the panel. The run comes back with its verdict, unless it was cancelled.
pub async fn execute(dispatcher: &Arc<Dispatcher>, prepared: Prepared, caller: &Caller) -> Result<ReviewRun> {
    let (Prepared { mut run, setup, rules, engines, brief, code, mut read, earlier, .. }, store) =
        (prepared, &dispatcher.store);
    let files = BatchFiles {
        open: records(store, run.id(), open_dir(store, &run.report, &run.job)?)?,
        prompts: store.run_dir(run.id()).join("prompts"),
        snapshot: &code.snapshot,
        earlier,
    };
    let mut runner =
        Runner::open(dispatcher, run.id(), &setup, (rules, engines), run.report.batch.unwrap_or(0), caller)?;
    let mut review = Review::new(&brief.plan, &brief.library.memory, code.checker(&brief));
    let mut writer = PromptWriter {
        brief: &brief,
        code: &code,
        checker: code.checker(&brief),
        files: &files,
        unwritten: Vec::new(),
        has_shared: false,
    };
    runner.driver.review(&mut review, &mut writer, &mut runner.attempts).await?;
    writer.after_start()?;
    runner.close().await?;
    if !review.is_done() {
        blocking(|| runner.forget_answers(&review.conclude(runner.panel(), &mut Report::default())))?;
        return Ok(run);
    }

    blocking(|| {
        let Run { report, job, .. } = &mut run;
        let findings = files::findings(review.planned_agents(), runner.panel());
        let agents = review.planned_agents().to_vec();
        runner.forget_answers(&review.conclude(runner.panel(), report))?;
        // What some agents have found is told at once, and only once.
        let is_news =
            report.verdict.is_some() && job.request.daemon.as_ref().is_none_or(|job| !job.is_repeat);
        if let Some(wanting) = job.request.lacks(report).filter(|_| !is_news) {
            return Err(wanting.into());
        }
        if let Some(pull) = &job.request.pull {
            of_pull::conclude(pull, report, &agents, runner.panel());
        }
        code.check()?;
        runner.wrap_up(Some(&setup).filter(|_| !job.request.no_records && !job.spares_work_tree), report);
        read.extend(runner.panel().files_read().cloned());
        read.extend(cited_files(&report.triage, &mut code.checker(&brief)));
        let hashes = read.into_iter().map(|path| Ok((path.clone(), code.snapshot.hashes_of(&path)?)));
        job.read = hashes.collect::<Result<_>>()?;

        if job.open_dir.is_some() {
            // `git clean` may have taken the home, with what keeps it out of `git status`.
            setup.home().ensure()?;
        }
        job.removed = files.write_results(store, findings, runner.panel(), report)?;
        project::write_auditor_verdict(&files.open, &recorded(report, &job.removed)?)?;
        run.advance(Transition::Conclude)?;
        dispatcher.commit(run.id(), Some(&run.to_run()), &[])?;
        Ok(run)
    })
}

fn cited_files(triage: &Triage, checker: &mut Checker) -> Vec<String> {
    let eliminated = triage.fp_eliminated.iter().filter_map(|eliminated| eliminated.issue.as_deref());
    let cited = triage.issues.iter().chain(eliminated).filter(|issue| issue.cited.code.is_some());
    cited.flat_map(|issue| &issue.finding.locations).map(|location| checker.path_of(location)).collect()
}

struct PromptWriter<'a> {
    brief: &'a Brief,
    code: &'a SnapshotCode,
    checker: Checker<'a>,
    files: &'a BatchFiles<'a>,
    /// The inspectors' prompts that are not yet among the batch's files.
    unwritten: Vec<(String, Value)>,
    has_shared: bool,
}

impl TaskWriter<Attempts> for PromptWriter<'_> {
    fn next_tasks(
        &mut self,
        review: &mut Review,
        driver: &Driver,
        attempts: &mut Attempts,
    ) -> Result<Vec<TaskInfo>> {
        let write = |planned| self.brief.task(planned, &mut self.checker);
        let tasks: Vec<_> = blocking(|| review.advance(&driver.panel).iter().map(write).collect());
        self.code.check()?;
        self.unwritten.extend(files::inspector_prompts(self.brief, &tasks));
        attempts.take_tasks(tasks, &self.code.snapshot, driver)
    }

    /// The prompts are written down while the agents work.
    fn after_start(&mut self) -> Result<()> {
        blocking(|| {
            if !std::mem::replace(&mut self.has_shared, true) {
                self.files.write_shared_prompts(self.brief)?;
            }
            let prompts = std::mem::take(&mut self.unwritten);
            if !prompts.is_empty() {
                self.files.write_inspector_prompts(prompts)?;
                // Agents take minutes, and most read a checkout of their own.
                self.code.snapshot.close_reader();
            }
            Ok(())
        })
    }

    async fn after_inspectors(&mut self, attempts: &mut Attempts) {
        attempts.launcher.release().await;
    }
}
