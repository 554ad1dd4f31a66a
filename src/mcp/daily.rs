//! The tools for a coding agent's daily work: the inbox, a question about a finding, and `refine`.

use std::num::NonZeroU32;

use anyhow::Result;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::Patience;
use super::review::BatchParam;
use super::server::{Context, McpServer, respond};
use super::view;
use crate::base::blocking;
use crate::core::Depth;
use crate::review::{
    self, Batch, PendingRequest, Refinement, SubjectOptions, Texts, USUAL_ROUNDS, role_named,
};
use crate::run::{ReviewRequest, RunOptions};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct InboxParams {
    role: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct AskParams {
    /// Such as A1 or B3/A1.
    id: String,
    question: String,
    #[serde(flatten)]
    which: BatchParam,
    /// False if you cannot run subagents.
    subagents: Option<bool>,
    #[serde(flatten)]
    patience: Patience,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct RefineParams {
    /// Fix at most so many times. Default 5.
    rounds: Option<NonZeroU32>,
    role: Option<String>,
    paths: Vec<String>,
    base: Option<String>,
    whole: bool,
    context: Texts,
    depth: Option<Depth>,
    /// For all rounds together.
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    /// False if you cannot run subagents.
    subagents: Option<bool>,
    #[serde(flatten)]
    patience: Patience,
}

#[tool_router(router = daily_tools, vis = "pub(super)")]
impl McpServer {
    /// The open issues of all batches, worst first, and the reviews that failed or wait. An issue's `name` serves as
    /// its id in other tools. It leaves once its code is mended.
    #[tool(annotations(read_only_hint = true))]
    async fn inbox(&self, Parameters(InboxParams { role }): Parameters<InboxParams>) -> CallToolResult {
        let role = role.map(|role| role_named(Some(&role)));
        let inbox = blocking(|| review::inbox(&self.dispatcher, &self.repo()?, role.as_deref()));
        respond(inbox.map(|inbox| view::inbox(&inbox)))
    }

    /// Have an agent answer a question about a finding, from the reviewed code.
    #[tool]
    async fn ask(&self, Parameters(params): Parameters<AskParams>, context: Context) -> CallToolResult {
        respond(self.start_asking(params, &context).await)
    }

    /// Review the work tree and fix it in turn, until nothing fixable is left.
    #[tool]
    async fn refine(&self, Parameters(params): Parameters<RefineParams>, context: Context) -> CallToolResult {
        respond(self.start_refining(params, &context).await)
    }
}

impl McpServer {
    async fn start_asking(&self, mut params: AskParams, context: &Context) -> Result<Value> {
        let run = self.run_to_change(&params.which, [&mut params.id])?;
        let (key, dispatcher, config) =
            (json!(["ask", run, params]), self.dispatcher.clone(), self.config.clone());
        let AskParams { id, question, subagents, patience, .. } = params;
        let job = self.jobs.start(key, subagents.unwrap_or(true), |caller| async move {
            Ok(json!(Batch::open(&dispatcher, &run)?.ask(&id, &question, config.as_deref(), &caller).await?))
        })?;
        self.wait(&job, &patience, context).await
    }

    async fn start_refining(&self, params: RefineParams, context: &Context) -> Result<Value> {
        let (key, repo, dispatcher) = (json!(["refine", params]), self.repo()?, self.dispatcher.clone());
        let RefineParams { rounds, base, whole, depth, max_tokens, max_cost, .. } = params;
        let request = ReviewRequest {
            repo: repo.root,
            place: repo.place,
            role: role_named(params.role.as_deref()),
            paths: params.paths,
            range: SubjectOptions { base, whole, ..SubjectOptions::default() }.into_range()?,
            context: params.context.into(),
            options: RunOptions {
                config: self.config.clone(),
                depth,
                max_tokens,
                max_cost,
                ..RunOptions::default()
            },
            ..ReviewRequest::default()
        };
        let job = self.jobs.start(key, params.subagents.unwrap_or(true), |caller| async move {
            let mut refinement =
                Refinement::new(request.clone(), rounds.map_or(USUAL_ROUNDS, NonZeroU32::get));
            while refinement.ended.is_none() {
                let pending = PendingRequest::new(&dispatcher)?;
                let failed =
                    |error: &_| pending.failed(&request.repo, Some(&request.role), &request.options, error);
                refinement.next_round(&dispatcher, &caller).await.inspect_err(failed)?;
            }
            let mut view = json!(refinement);
            view["review"] = view::verdict(&refinement.review, false);
            Ok(view)
        })?;
        self.wait(&job, &params.patience, context).await
    }
}
