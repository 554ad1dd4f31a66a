//! What `critique` and `gate review` have in common: their flags, exit codes and layout.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::app::{App, Exit};
use super::args::{Output, RunArgs};
use crate::base::text;
use crate::core::Status;
use crate::repo::Repo;
use crate::run::StepRequest;
use crate::steps::RunSummary;

#[derive(Args)]
pub struct StageArgs {
    /// The pipeline file [default: the home's settings/pipeline.yaml]
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    pub output: Output,
}

impl StageArgs {
    pub fn request(self, app: &App, stage: String) -> Result<StepRequest> {
        let (Repo { root: repo, place, .. }, pipeline, options) =
            (app.open()?.0, app.path(self.pipeline), self.run.options(app));
        Ok(StepRequest { repo, place, pipeline, stage, options, ..StepRequest::default() })
    }
}

/// The exit of a run that came to no outcome.
pub fn unfinished(run: &RunSummary) -> Option<Exit> {
    match run.status {
        Status::Completed | Status::CompletedWithWarnings => None,
        Status::Cancelled => Some(Exit::Interrupted),
        _ => Some(Exit::Incomplete),
    }
}

/// A run's outcome above `body`, and its warnings below.
pub fn framed(run: &RunSummary, body: &str) -> String {
    let warnings: String = run.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    let headline = console::style(text::plain_line(&run.message)).bold();
    format!("{headline}\n\n{}", text::escape_controls(&format!("{body}{warnings}")))
}

/// A heading, and below it the fields that are not empty.
pub fn block(heading: &str, fields: &[(&str, &str)]) -> String {
    let filled = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines: String =
        filled.map(|(name, value)| format!("  {name}: {}\n", value.replace('\n', "\n    "))).collect();
    format!("{}\n{lines}\n", text::one_line(heading))
}
