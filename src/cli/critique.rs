//! `critique`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::args::{Output, RunArgs};
use super::{App, Exit, print_either};
use crate::base::text;
use crate::dispatch::{Call, Critique, RunSummary, StageRequest};
use crate::pipeline::Status;
use crate::pipeline::critique::{Decision, Finding};
use crate::report::progress;

#[derive(Args)]
pub struct CritiqueArgs {
    /// The stage, as the pipeline file names it
    stage: String,
    /// Have a fixer revise the artifacts and the critic look again, at most twice
    #[arg(long)]
    revise: bool,
    /// The pipeline file [default: the home's settings/pipeline.yaml]
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: Output,
}

pub async fn command(app: &App, args: CritiqueArgs) -> Result<Exit> {
    let request = StageRequest {
        repo: app.repo()?.root,
        pipeline: app.path(args.pipeline),
        stage: args.stage,
        revise: args.revise,
        handover: None,
        options: args.run.options(app),
    };
    critique(app, &request, args.output.json).await
}

pub async fn critique(app: &App, request: &StageRequest, json: bool) -> Result<Exit> {
    let (_, dispatcher) = app.open()?;
    app.catch_signals()?;
    let call = Call { cancel: app.cancel.clone(), ..Call::default() };
    let critique = progress::during(dispatcher.subscribe(), dispatcher.critique(request, &call)).await?;
    print_either(json, &critique, describe)?;
    let reached = if critique.decision == Some(Decision::Revise) { Exit::NoGo } else { Exit::Fine };
    Ok(unfinished(&critique.run).unwrap_or(reached))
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
    let headline = console::style(text::inert(&text::one_line(&run.message))).bold();
    format!("{headline}\n\n{}", text::inert(&format!("{body}{warnings}")))
}

/// A heading, and below it the fields that are not empty.
pub fn block(heading: &str, fields: &[(&str, &str)]) -> String {
    let filled = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines: String =
        filled.map(|(name, value)| format!("  {name}: {}\n", value.replace('\n', "\n    "))).collect();
    format!("{}\n{lines}\n", text::one_line(heading))
}

fn describe(Critique { assessment, record, fixed_files, run, .. }: &Critique) -> String {
    let finding = |found: &Finding| {
        let fields = [
            ("where", found.location.as_str()),
            ("what", &found.description),
            ("action", found.action().unwrap_or_default()),
            ("note", found.note.as_deref().unwrap_or_default()),
        ];
        block(&format!("[{}] {}", text::name_of(&found.severity), found.title), &fields)
    };
    let mut body: String = assessment.findings.iter().map(finding).collect();
    for criterion in &assessment.criteria {
        body += &format!("{:8}{}\n", text::name_of(&criterion.met), text::one_line(&criterion.item));
    }
    if !fixed_files.is_empty() {
        body += &format!("Revised: {}\n", fixed_files.join(", "));
    }
    body.extend(record.iter().map(|record| format!("Record: {record}\n")));
    framed(run, &body)
}
