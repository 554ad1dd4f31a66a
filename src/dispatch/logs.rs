//! What a run's attempts left in their logs.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Dispatcher;
use crate::base::disk;
use crate::pipeline::{Outcome, Report};

const MOST_LOG_BYTES: u64 = 64 << 20;

#[derive(Serialize, JsonSchema)]
pub struct Log {
    pub agent: String,
    pub attempt: usize,
    pub level: String,
    pub outcome: Outcome,
    /// Null for an attempt that is running, was cached, or whose log `gc` has removed.
    pub log: Option<String>,
}

impl Dispatcher {
    /// The logs of the agents whose names hold `wanted`.
    pub fn logs(&self, report: &Report, wanted: &str) -> Result<Vec<Log>> {
        let mut logs = Vec::new();
        for agent in report.agents.iter().filter(|agent| agent.name.contains(wanted)) {
            for (attempt, ran) in (1..).zip(&agent.attempts) {
                let log = disk::read_text(&self.log_path(&report.run, &agent.name, attempt), MOST_LOG_BYTES)?;
                let (agent, level) = (agent.name.clone(), ran.level.clone());
                logs.push(Log { agent, attempt, level, outcome: ran.outcome, log });
            }
        }
        Ok(logs)
    }
}
