//! `decide`, `override` and `finish`.

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::app::{App, Exit};
use super::args::BatchArgs;
use super::dialogue::{ask, is_terminal, standing, user, warn_of_troubles};
use super::output::{print_either, table};
use crate::base::refuse;
use crate::finalize::Unfinalized;
use crate::findings::{Choice, Class, Correction, Severity};
use crate::review::{Batch, BatchFinder, withdraw};

#[derive(Args)]
pub struct DecideArgs {
    /// Such as A1=approve, A2=reject or B7/A3=defer. A2=withdraw takes a decision back, and so does the id
    /// of an entry in dismissed.yaml
    #[arg(value_name = "ID=DECISION", value_parser = decision)]
    decisions: Vec<(String, Choice)>,
    /// Why; later reviews show it to the auditor
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    batch: BatchArgs,
}

#[derive(Args)]
#[command(group(ArgGroup::new("action").required(true).multiple(true)))]
pub struct OverrideArgs {
    /// The issue, such as A1 or B7/A1
    id: String,
    /// Rule it out
    #[arg(long, group = "action", conflicts_with_all = ["severity", "class"])]
    eliminate: bool,
    /// Give it this lower severity: H, M or L
    #[arg(long, group = "action", value_name = "S")]
    severity: Option<Severity>,
    /// Give it this class: A has one evident fix, B needs a decision
    #[arg(long, group = "action", value_name = "A|B", value_parser = class)]
    class: Option<Class>,
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    batch: BatchArgs,
}

fn class(text: &str) -> Result<Class, String> {
    serde_json::from_value(text.to_uppercase().into()).map_err(|_| "expected A or B".into())
}

fn decision(text: &str) -> Result<(String, Choice), String> {
    let (id, choice) = text.split_once('=').ok_or("expected an id and a decision, such as A1=approve")?;
    Ok((id.trim().to_owned(), choice.parse()?))
}

pub async fn decide(app: &App, args: DecideArgs) -> Result<Exit> {
    let json = args.batch.output.json;
    // An entry of dismissed.yaml may come from any batch, or from a teammate.
    let is_entry =
        |(id, choice): &(String, Choice)| *choice == Choice::Withdraw && id.starts_with(['X', 'x']);
    let (entries, mut decisions): (Vec<_>, Vec<_>) = args.decisions.into_iter().partition(is_entry);
    if !entries.is_empty() {
        if !decisions.is_empty() {
            refuse!("withdraw entries of dismissed.yaml in a call of their own");
        }
        let ids: Vec<_> = entries.into_iter().map(|(id, _)| id).collect();
        let (repo, dispatcher) = app.open()?;
        let removed = withdraw(&dispatcher, &repo, &ids)?;
        let rows = |all: &Vec<_>| {
            table(all.iter().map(|d: &crate::findings::Dismissal| {
                vec!["withdrawn".into(), d.id.clone(), d.summary.clone()]
            }))
        };
        return print_either(json, &removed, rows).map(|()| Exit::Fine);
    }

    let (_, mut batch) = args.batch.open(app, decisions.iter_mut().map(|(id, _)| id))?;
    if !decisions.is_empty() {
        batch.decide(&decisions, &args.reason.unwrap_or_default(), &user()).await?;
    } else if json || !is_terminal() {
        refuse!("without a terminal, name the decisions, such as `assize decide A1=approve A2=reject`");
    } else if !ask(&mut batch, &app.caller()?).await? {
        return Ok(Exit::Interrupted);
    }
    warn_of_troubles(&batch);
    print_either(json, batch.report(), standing).map(|()| Exit::Fine)
}

pub async fn correct(app: &App, mut args: OverrideArgs) -> Result<Exit> {
    let (_, mut batch) = args.batch.open(app, [&mut args.id])?;
    let OverrideArgs { id, eliminate, severity, class, reason, .. } = args;
    batch.correct(&Correction { id, eliminate, severity, class, reason }, &user()).await?;
    warn_of_troubles(&batch);
    print_either(args.batch.output.json, batch.report(), standing).map(|()| Exit::Fine)
}

/// The JSON and the exit code are those of the newest batch that it archives.
pub async fn finish(app: &App, which: &BatchArgs) -> Result<Exit> {
    let ((repo, dispatcher), json) = (app.open()?, which.output.json);
    let batches = BatchFinder { dispatcher: &dispatcher, repo: &repo, role: which.role.as_deref() };
    let (mut runs, mut exit) = (batches.to_finish(which.batch.as_deref())?.into_iter(), Exit::Fine);
    while let Some(run) = runs.next() {
        let mut batch = Batch::open(&dispatcher, &run)?;
        let (report, is_last) = match batch.finish().await {
            Ok(()) => (batch.report().clone(), runs.as_slice().is_empty()),
            Err(error) if json => (Unfinalized::report(error)?, true),
            Err(error) => return Err(error),
        };
        warn_of_troubles(&batch);
        if is_last || !json {
            print_either(json, &report, standing)?;
        }
        exit = Exit::of(&report, batch.request().fail_on);
        if is_last {
            break;
        }
    }
    Ok(exit)
}
