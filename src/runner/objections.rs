//! Keeps what a gate's reviewer objected to in an attempt that gave no verdict.

use super::Attempts;
use crate::base::blocking;
use crate::core::gate::{Objection, objection_in_answer, objection_in_reply};
use crate::core::{Agent, Ending, Stage, Task};
use crate::engine::Reply;
use crate::levels::Failure;

impl Attempts {
    /// A failure, with the objection in the reply that could not be used.
    pub(super) fn with_objection(&self, agent: &Agent, reply: &Reply, failure: Failure) -> Failure {
        let text = reply.answer.as_ref().ok().filter(|_| agent.ask.stage == Stage::Gate);
        let said = text.and_then(|text| objection_in_reply(&self.secrets.redact(text)));
        Failure {
            objection: failure.objection.clone().or(said).map(|said| self.secrets.redact(&said)),
            ..failure
        }
    }

    /// The task, with what the agent's earlier attempts objected to.
    pub(super) fn facing_objections(agent: &Agent, task: Task) -> Task {
        let said = agent.attempts.iter().filter_map(|attempt| attempt.failure()?.objection.as_deref());
        let objections: Vec<_> = said.map(|said| Objection::stray(said, "")).collect();
        Task { prompt: task.prompt.with_objections(&objections), ..task }
    }

    /// What an agent's attempts objected to, but for the answer that `is_used` as its verdict.
    pub fn objections_of(&self, agent: &Agent, is_used: bool) -> Vec<String> {
        let unused = &agent.attempts[..agent.attempts.len().saturating_sub(usize::from(is_used))];
        let mut said = Vec::new();
        for attempt in unused {
            said.extend(match attempt.finished.as_ref().map(|finished| &finished.ending) {
                Some(Ending::Answered(answer) | Ending::Cached(answer)) => objection_in_answer(answer),
                Some(Ending::Failed(Failure { objection: Some(said), .. })) => Some(said.clone()),
                _ if is_used => None,
                // Only the cache has the answer of an agent that finished after its run had lost its process.
                _ => {
                    let (store, level) = (&self.dispatcher.store, &attempt.started.level);
                    let cached =
                        blocking(|| self.engines.answer(store, &agent.ask.key, level)).ok().flatten();
                    cached.and_then(|cached| objection_in_answer(&cached.answer))
                }
            });
        }
        said
    }
}
