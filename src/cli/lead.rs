//! `decide`, `override`, `fix` and `finish`, and the same steps on a terminal after a review.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::args::{DecideArgs, LatestBatch, OverrideArgs};
use super::review::is_terminal;
use super::{App, Exit, print, print_either};
use crate::base::{refuse, text};
use crate::dispatch::{Batch, Call, Dispatcher, Fixes, Request};
use crate::findings::{Choice, Correction};
use crate::pipeline::Report;
use crate::project::Home;
use crate::report::{progress, terminal};

/// Who acted, as the audit log names them.
fn user() -> String {
    format!(
        "cli:{}",
        std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string())
    )
}

fn open(app: &App, which: &LatestBatch) -> Result<(Arc<Dispatcher>, Batch)> {
    let (repo, dispatcher) = app.open()?;
    let batch = dispatcher.batch(&dispatcher.latest_batch(&repo.root, which.role.as_deref())?.report.run)?;
    Ok((dispatcher, batch))
}

pub async fn decide(app: &App, args: DecideArgs) -> Result<Exit> {
    let json = args.batch.output.json;
    // An entry of dismissed.yaml may come from any batch, or from a teammate.
    let is_entry =
        |(id, choice): &(String, Choice)| *choice == Choice::Withdraw && id.starts_with(['X', 'x']);
    let (entries, decisions): (Vec<_>, Vec<_>) = args.decisions.into_iter().partition(is_entry);
    if !entries.is_empty() {
        if !decisions.is_empty() {
            refuse!("withdraw entries of dismissed.yaml in a call of their own");
        }
        let ids: Vec<_> = entries.into_iter().map(|(id, _)| id).collect();
        let removed = crate::dispatch::withdraw(&Home::of(&app.repo()?.root), &ids)?;
        let rows = |all: &Vec<_>| {
            super::table(all.iter().map(|d: &crate::findings::Dismissal| {
                vec!["withdrawn".into(), d.id.clone(), d.summary.clone()]
            }))
        };
        return print_either(json, &removed, rows).map(|()| Exit::Fine);
    }

    let (_, mut batch) = open(app, &args.batch)?;
    if !decisions.is_empty() {
        batch.decide(&decisions, &args.reason.unwrap_or_default(), &user()).await?;
    } else if json || !is_terminal() {
        refuse!("without a terminal, name the decisions, such as `assize decide A1=approve A2=reject`");
    } else {
        app.catch_signals()?;
        if !ask(&mut batch, &Call { cancel: app.cancel.clone(), attended: true, host: None }).await? {
            return Ok(Exit::Interrupted);
        }
    }
    print_either(json, batch.report(), standing).map(|()| Exit::Fine)
}

pub async fn correct(app: &App, args: OverrideArgs) -> Result<Exit> {
    let (_, mut batch) = open(app, &args.batch)?;
    let OverrideArgs { id, eliminate, severity, class, reason, .. } = args;
    batch.correct(&Correction { id, eliminate, severity, class, reason }, &user()).await?;
    print_either(args.batch.output.json, batch.report(), standing).map(|()| Exit::Fine)
}

pub async fn fix(app: &App, config: Option<PathBuf>, which: &LatestBatch) -> Result<Exit> {
    let (dispatcher, mut batch) = open(app, which)?;
    app.catch_signals()?;
    let (config, call) = (app.path(config), Call { cancel: app.cancel.clone(), attended: false, host: None });
    let fixes = progress::during(dispatcher.subscribe(), batch.fix(config.as_deref(), &call)).await?;
    print_either(which.output.json, &fixes, fixed)?;
    Ok(match fixes.fixed.len() == fixes.total {
        true => Exit::Fine,
        false if call.cancel.is_cancelled() => Exit::Interrupted,
        false => Exit::Incomplete,
    })
}

pub async fn finish(app: &App, which: &LatestBatch) -> Result<Exit> {
    let (dispatcher, mut batch) = open(app, which)?;
    batch.finish().await?;
    print_either(which.output.json, batch.report(), standing)?;
    let record = dispatcher.store.run(&batch.report().run)?;
    let request = record.map(|record| Request::deserialize(&record.request)).transpose()?;
    Ok(Exit::of(batch.report(), request.and_then(|request| request.fail_on)))
}

/// Takes a held batch through decisions, fixes and the archive. Returns nothing if the user broke off.
pub async fn attend(dispatcher: &Arc<Dispatcher>, run: &str, call: &Call) -> Result<Option<Report>> {
    let mut batch = dispatcher.batch(run)?;
    if batch.report().docket.issues.is_empty() {
        batch.finish().await?;
        print(&terminal::verdict(batch.report()))?;
        return Ok(Some(batch.report().clone()));
    }
    print(&terminal::verdict(&Report {
        dir: None,
        status: crate::pipeline::Status::Completed,
        ..batch.report().clone()
    }))?;
    if ask(&mut batch, call).await? {
        // With no fixer to be had the decisions still count, and the issues stay open.
        match progress::during(dispatcher.subscribe(), batch.fix(None, call)).await {
            Ok(fixes) if fixes.total == 0 => {}
            Ok(fixes) => print(&fixed(&fixes))?,
            Err(error) => super::say(&text::inert(&format!("nothing was fixed: {error:#}"))),
        }
    }
    if call.cancel.is_cancelled() {
        super::say(&format!("\nB{} is held; `assize resume` goes on with it.", batch.number()));
        return Ok(None);
    }
    batch.finish().await?;
    print(&format!("\n{}", standing(batch.report())))?;
    Ok(Some(batch.report().clone()))
}

/// Asks about each issue that needs a decision. Returns false if the user broke off.
async fn ask(batch: &mut Batch, call: &Call) -> Result<bool> {
    let undecided: Vec<_> =
        batch.report().docket.issues.iter().filter(|issue| issue.needs_decision()).cloned().collect();
    for (number, issue) in (1..).zip(&undecided) {
        let id = &issue.finding.id;
        print(&format!("\nDecision {number} of {}\n\n{}", undecided.len(), terminal::issue(issue)))?;
        let choice = loop {
            let Some(typed) =
                read_line(&format!("{id}: [a]pprove, [r]eject, [d]efer, or Enter to leave it open? "), call)
                    .await
            else {
                return Ok(false);
            };
            match typed.parse() {
                _ if typed.is_empty() => break None,
                Ok(Choice::Withdraw) | Err(_) => {}
                Ok(choice) => break Some(choice),
            }
        };
        let Some(choice) = choice else { continue };
        let question = match choice {
            Choice::Approve if issue.options.is_empty() => None,
            Choice::Approve => Some("Which option, or anything else for the fixer (optional)? "),
            _ => Some("Why (optional)? "),
        };
        let reason = match question {
            Some(question) => read_line(question, call).await,
            None => Some(String::new()),
        };
        let Some(reason) = reason else { return Ok(false) };
        batch.decide(&[(id.clone(), choice)], &reason, &user()).await?;
    }
    Ok(true)
}

/// A line from the terminal, or nothing after Ctrl-C or Ctrl-D.
async fn read_line(question: &str, call: &Call) -> Option<String> {
    let mut stdout = std::io::stdout();
    write!(stdout, "{}", console::style(question).bold()).and_then(|()| stdout.flush()).ok()?;
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
    let line = call.cancel.run_until_cancelled(read).await.and_then(Result::ok).flatten();
    if line.is_none() {
        call.cancel.cancel();
    }
    line.map(|line| line.trim().to_owned())
}

fn fixed(fixes: &Fixes) -> String {
    text::inert(&fixes.to_string())
}

/// Where a batch stands, in a line, and what is still open.
fn standing(report: &Report) -> String {
    let counts = report.counts;
    let open: Vec<_> = report.docket.open().into_iter().map(|issue| issue.id).collect();
    format!(
        "B{}: {} ({}); C {}, H {}, M {}, L {}, FP {}; {}; in {}",
        report.batch.unwrap_or(0),
        report.verdict.as_ref().map_or("no verdict".into(), text::name_of),
        report.disposition.as_ref().map_or("failed".into(), text::name_of),
        counts.c,
        counts.h,
        counts.m,
        counts.l,
        counts.fp,
        if open.is_empty() { "nothing is open".into() } else { format!("open: {}", open.join(", ")) },
        report.dir.as_deref().unwrap_or_default(),
    )
}
