//! The tools that start, await, correct, decide, fix and finish a review.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::Patience;
use super::server::{ACTOR, Context, McpServer, respond};
use super::view;
use crate::base::{RunId, refuse, text};
use crate::core::{Depth, Stage};
use crate::findings::{Choice, Correction, Ruling};
use crate::levels::Pick;
use crate::pull::{Conversation, Here, Target};
use crate::repo::Range;
use crate::review::{
    Batch, BatchFinder, FixRequest, FixResult, PendingRequest, Preview, SubjectOptions, Texts, batch_among,
    role_named,
};
use crate::run::{ReviewRequest, RunOptions};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ReviewParams {
    /// `review` (default), `review-self`, or one from engines.yaml.
    role: Option<String>,
    /// Only these paths, relative to the repository.
    paths: Vec<String>,
    /// The revision to compare with.
    base: Option<String>,
    /// Review this commit.
    commit: Option<String>,
    /// Review `A..B`.
    range: Option<String>,
    /// Review this pull request, by number or URL. Nothing is posted.
    pr: Option<String>,
    /// Review the index.
    staged: bool,
    /// Review `paths`, changed or not.
    whole: bool,
    /// Write nothing in the work tree.
    no_records: bool,
    /// Use no cached answer.
    fresh: bool,
    /// Default true: keep the batch for decide, fix and finish.
    hold: Option<bool>,
    /// What the change is for. The agents get its commit messages too.
    context: Texts,
    depth: Option<Depth>,
    /// For every stage.
    engine: Option<String>,
    model: Option<String>,
    briefer: Pick,
    inspectors: Pick,
    auditor: Pick,
    /// Seconds for one attempt.
    timeout: Option<std::num::NonZeroU32>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    /// False if you cannot run subagents.
    subagents: Option<bool>,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct AwaitParams {
    /// The tasks whose subagents have ended.
    done: Vec<String>,
    /// By task, the answers of subagents that could not write their answer_file.
    answers: BTreeMap<String, String>,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct DecideParams {
    #[serde(flatten)]
    which: BatchParam,
    /// Corrections, applied first.
    overrides: Vec<Correction>,
    decisions: Vec<Decided>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct BatchParam {
    /// Such as B3, or a run's id. Default: the held batch, else the latest.
    batch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct OverrideParams {
    #[serde(flatten)]
    which: BatchParam,
    #[serde(flatten)]
    correction: Correction,
}

#[derive(Deserialize, JsonSchema)]
struct Decided {
    id: String,
    decision: Choice,
    #[serde(default)]
    reason: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct FixParams {
    #[serde(flatten)]
    which: BatchParam,
    /// Only these issues. Default: the approved ones and class A.
    ids: Vec<String>,
    /// Return the patches and keep them, so that applying them calls no model.
    preview: bool,
    /// Take the last fix back.
    undo: bool,
    /// Archive the batch afterwards.
    finish: bool,
    /// False if you cannot run subagents.
    subagents: Option<bool>,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ShowParams {
    #[serde(flatten)]
    which: BatchParam,
    /// An agent, such as inspector-flow, whose raw answer you want in place of the verdict.
    agent: Option<String>,
    /// Give the minor issues whole.
    minor: bool,
}

#[tool_router(router = review_tools, vis = "pub(super)")]
impl McpServer {
    /// Review the current change, or continue an interrupted review of it. Returns the verdict, `running`,
    /// or tasks for your subagents.
    #[tool]
    async fn review(&self, Parameters(params): Parameters<ReviewParams>, context: Context) -> CallToolResult {
        respond(self.start_review(params, &context).await)
    }

    /// Go on waiting for the latest long call, and report the subagent tasks that have ended.
    #[tool(name = "await")]
    async fn go_on(&self, Parameters(params): Parameters<AwaitParams>, context: Context) -> CallToolResult {
        respond(self.await_job(params, &context).await)
    }

    /// Eliminate an issue, lower its severity or change its class, with a reason.
    #[tool(name = "override")]
    async fn correct(&self, Parameters(params): Parameters<OverrideParams>) -> CallToolResult {
        let OverrideParams { which, correction } = params;
        respond(self.apply(DecideParams { which, overrides: vec![correction], decisions: Vec::new() }).await)
    }

    /// Record the user's decisions. Class A issues are approved already.
    #[tool]
    async fn decide(&self, Parameters(params): Parameters<DecideParams>) -> CallToolResult {
        respond(self.apply(params).await)
    }

    /// Have a fixer apply the approved issues to the work tree. Nothing is staged or committed.
    #[tool]
    async fn fix(&self, Parameters(params): Parameters<FixParams>, context: Context) -> CallToolResult {
        respond(self.start_fix(params, &context).await)
    }

    /// Archive the held batch.
    #[tool]
    async fn finish(&self, Parameters(which): Parameters<BatchParam>) -> CallToolResult {
        let finished = async {
            let mut batch = Batch::open(&self.dispatcher, &self.run_to_change(&which, [])?)?;
            batch.finish().await.map(|()| view::standing(batch.report()))
        };
        respond(finished.await)
    }

    /// A batch's verdict.
    #[tool(annotations(read_only_hint = true))]
    async fn show(&self, Parameters(params): Parameters<ShowParams>) -> CallToolResult {
        respond(self.look(params))
    }

    /// Stop the latest long call and its agents. Finished answers are kept.
    #[tool]
    async fn cancel(&self) -> CallToolResult {
        respond(async { self.jobs.latest()?.cancel().await }.await)
    }
}

impl McpServer {
    /// Ids such as `B3/A1` name the batch too, and are left without it.
    pub(super) fn run_to_change<'a>(
        &self,
        which: &BatchParam,
        ids: impl IntoIterator<Item = &'a mut String>,
    ) -> Result<RunId> {
        BatchFinder { dispatcher: &self.dispatcher, repo: &self.repo()?, role: None }
            .to_change(batch_among(ids, which.batch.as_deref())?.as_deref())
    }

    async fn start_review(&self, params: ReviewParams, context: &Context) -> Result<Value> {
        let key = json!(["review", params]);
        let picks = [
            (Stage::Briefer, params.briefer),
            (Stage::Inspectors, params.inspectors),
            (Stage::Auditor, params.auditor),
        ];
        let ReviewParams { base, commit, range, staged, whole, .. } = params;
        let repo = self.repo()?;
        let request = ReviewRequest {
            repo: repo.root,
            place: repo.place,
            role: role_named(params.role.as_deref()),
            paths: params.paths,
            range: SubjectOptions { base, commit, range, staged, whole }.into_range()?,
            context: params.context.into(),
            hold: params.hold.unwrap_or(true),
            no_records: params.no_records,
            options: RunOptions {
                config: self.config.clone(),
                fresh: params.fresh,
                depth: params.depth,
                every_stage: Pick { engine: params.engine, model: params.model, effort: None },
                timeout_secs: params.timeout.map(|seconds| seconds.get().into()),
                picks: picks.into_iter().filter(|(_, pick)| !pick.is_empty()).collect(),
                max_tokens: params.max_tokens,
                max_cost: params.max_cost,
                ..RunOptions::default()
            },
            ..ReviewRequest::default()
        };
        if params.pr.is_some() && request.range != Range::Branch {
            refuse!("`pr` says what is reviewed; give no base, commit, range, staged or whole beside it");
        }
        let target = params
            .pr
            .map(|typed| Target::find(&typed, self.repo().ok(), self.config.as_deref()))
            .transpose()?;
        let dispatcher = self.dispatcher.clone();
        let job = self.jobs.start(key, params.subagents.unwrap_or(true), |caller| async move {
            if let Some(target) = &target {
                let mut conversation = Conversation::open(&dispatcher, target, request).await?;
                let report =
                    conversation.take_turn(&Here { dispatcher: &dispatcher, caller: &caller }).await?;
                return Ok(view::verdict(&report, false));
            }
            let pending = PendingRequest::new(&dispatcher)?;
            let failed =
                |error: &_| pending.failed(&request.repo, Some(&request.role), &request.options, error);
            Ok(view::verdict(
                &crate::review::review(&dispatcher, &request, &caller).await.inspect_err(failed)?,
                false,
            ))
        })?;
        self.wait(&job, &params.patience, context).await
    }

    async fn await_job(&self, params: AwaitParams, context: &Context) -> Result<Value> {
        let job = self.jobs.latest()?;
        let mut ended: IndexMap<_, _> = params.done.iter().map(|task| (task, None)).collect();
        ended.extend(params.answers.iter().map(|(task, text)| (task, Some(text.as_str()))));
        // Every answer is taken before any is complained of, as each was paid for.
        let taken: Vec<_> = ended
            .into_iter()
            .filter_map(|(task, text)| Some(job.caller.host.as_ref()?.answer(task, text)))
            .collect();
        let mut result = self.wait(&job, &params.patience, context).await?;
        let refused: Vec<_> =
            taken.into_iter().filter_map(|taken| Some(format!("{:#}", taken.err()?))).collect();
        if !refused.is_empty() {
            result["ignored"] = json!(refused);
        }
        Ok(result)
    }

    async fn apply(
        &self,
        DecideParams { which, mut overrides, mut decisions }: DecideParams,
    ) -> Result<Value> {
        let ids = overrides.iter_mut().map(|it| &mut it.id).chain(decisions.iter_mut().map(|it| &mut it.id));
        let mut batch = Batch::open(&self.dispatcher, &self.run_to_change(&which, ids)?)?;
        // A trial on a copy, so that a call with one bad entry changes nothing and can be sent again.
        let mut trial = batch.report().triage.clone();
        overrides.iter().try_for_each(|correction| trial.correct(correction).map(drop))?;
        let ruling = |Decided { id, decision, reason }| Ruling { id, choice: decision, reason };
        let rulings: Vec<_> = decisions.into_iter().map(ruling).collect();
        trial.decided(&rulings)?;
        for correction in &overrides {
            batch.correct(correction, ACTOR).await?;
        }
        batch.decide_each(rulings, ACTOR).await?;
        Ok(view::standing(batch.report()))
    }

    async fn start_fix(&self, mut params: FixParams, context: &Context) -> Result<Value> {
        let batches = BatchFinder { dispatcher: &self.dispatcher, repo: &self.repo()?, role: None };
        let run = match params.undo {
            true => batches.last_fixed(params.which.batch.as_deref())?,
            false => self.run_to_change(&params.which, &mut params.ids)?,
        };
        // The key of an undo leaves the run out. A repeated call may find another run, and must still match the first.
        let key = json!(["fix", Some(&run).filter(|_| !params.undo), params]);
        let (dispatcher, config, finish) = (self.dispatcher.clone(), self.config.clone(), params.finish);
        let request =
            FixRequest { ids: params.ids, preview: params.preview, undo: params.undo, confirmed: None };
        let job = self.jobs.start(key, params.subagents.unwrap_or(true), |caller| async move {
            let mut batch = Batch::open(&dispatcher, &run)?;
            let result = request.carry_out(&mut batch, config.as_deref(), &caller).await?;
            if finish && !caller.cancel.is_cancelled() {
                batch.finish().await?;
            }
            let mut view = view::standing(batch.report());
            match result {
                FixResult::Fixes(fixes) => view["fixes"] = fixes.to_string().into(),
                FixResult::Undone(undone) => view["fixes"] = undone.to_string().into(),
                FixResult::Preview(Preview { patches, unfixed }) => {
                    (view["patches"], view["unfixed"]) = (json!(patches), json!(unfixed));
                }
            }
            Ok(view)
        })?;
        self.wait(&job, &params.patience, context).await
    }

    fn look(&self, ShowParams { which, agent, minor }: ShowParams) -> Result<Value> {
        let batches = BatchFinder { dispatcher: &self.dispatcher, repo: &self.repo()?, role: None };
        let report =
            which.batch.map_or_else(|| batches.latest_report(), |name| batches.named_report(&name))?;
        let Some(agent) = agent else { return Ok(view::verdict(&report, minor)) };
        match self.dispatcher.panel(&report.run)?.answer(&agent) {
            Some(answer) => Ok(json!({"agent": agent, "answer": answer})),
            None => {
                let nearest = text::nearest(&agent, report.agents.iter().map(|agent| agent.name.as_str()));
                refuse!(
                    "{agent} gave no answer in this run; the nearest name is {}",
                    nearest.unwrap_or("none")
                )
            }
        }
    }
}
