//! On a terminal: asks for decisions, and takes a held batch on to its fixes and the archive.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::output::{print, say, table, warn};
use crate::base::{RunId, text};
use crate::config::REVIEW_SELF;
use crate::core::{Report, Status};
use crate::dispatcher::{Caller, Dispatcher};
use crate::findings::{Choice, Issue, Resolution};
use crate::report::outline::tally;
use crate::report::{Minor, progress, terminal};
use crate::review::{Batch, Fixes, Several};

/// Takes a held batch through decisions, fixes and the archive. Returns nothing if the user broke off.
pub async fn attend(
    dispatcher: &Arc<Dispatcher>,
    run: &RunId,
    minor: Minor,
    caller: &Caller,
) -> Result<Option<Report>> {
    let mut batch = Batch::open(dispatcher, run)?;
    if batch.report().triage.issues.is_empty() {
        batch.finish().await?;
        print(&terminal::verdict(batch.report(), minor))?;
        return Ok(Some(batch.report().clone()));
    }
    print(&terminal::verdict(
        &Report { dir: None, status: Status::Completed, ..batch.report().clone() },
        minor,
    ))?;
    // In sync-sdd's self-review, class A is approved by rule.
    let consent = if batch.report().role == REVIEW_SELF { Consent::Given } else { Consent::ToBeAsked };
    if ask(&mut batch, caller).await?
        && let Some(ids) = ask_to_fix(batch.report(), consent, caller).await?.filter(|ids| !ids.is_empty())
    {
        // With no fixer to be had the decisions still count, and the issues stay open.
        match fix_in_view(dispatcher, &mut batch, &ids, consent, None, caller).await {
            Ok(fixes) if fixes.total == 0 => {}
            Ok(fixes) => print(&inert(&fixes))?,
            Err(error) => say(&text::escape_controls(&format!("nothing was fixed: {error:#}"))),
        }
    }
    if caller.cancel.is_cancelled() {
        say(&format!("\n{} is held; `assize resume` goes on with it.", batch.report().label()));
        return Ok(None);
    }
    batch.finish().await?;
    warn_of_troubles(&batch);
    print(&format!("\n{}", standing(batch.report())))?;
    Ok(Some(batch.report().clone()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Consent {
    Given,
    ToBeAsked,
}

/// Shows each patch, and then applies those that the user wants. If they break off, none is applied.
pub async fn fix_in_view(
    dispatcher: &Dispatcher,
    batch: &mut Batch,
    ids: &[String],
    consent: Consent,
    config: Option<&Path>,
    caller: &Caller,
) -> Result<Fixes> {
    let mut preview = progress::during(dispatcher.subscribe(), batch.preview(ids, config, caller)).await?;
    let (total, label) = (preview.patches.len() + preview.unfixed.len(), batch.report().label());
    for patch in std::mem::take(&mut preview.patches) {
        if caller.cancel.is_cancelled() {
            break;
        }
        let id = &patch.id;
        print(&format!("\n{}", terminal::patch(id, &patch.summary, &patch.patch)))?;
        match consent {
            Consent::Given => preview.patches.push(patch),
            Consent::ToBeAsked => {
                match confirm(&format!("\nApply the patch for {id}? [Y/n] "), true, caller).await {
                    Some(true) => preview.patches.push(patch),
                    Some(false) => print(&format!(
                        "For another: assize decide {label}/{id}=approve --reason \"…\", then fix it"
                    ))?,
                    None => {}
                }
            }
        }
    }
    if caller.cancel.is_cancelled() {
        return Ok(Fixes { total: total.max(1), ..Fixes::default() });
    }
    progress::during(dispatcher.subscribe(), batch.take(preview, config, caller)).await
}

/// A yes or a no, which Enter answers with `usual`. Returns nothing if the user broke off.
pub async fn confirm(question: &str, usual: bool, caller: &Caller) -> Option<bool> {
    loop {
        match read_line(question, caller).await?.to_lowercase().as_str() {
            "" => return Some(usual),
            "y" | "yes" => return Some(true),
            "n" | "no" => return Some(false),
            _ => {}
        }
    }
}

/// The issues to fix now, after a question about those that needed no decision. Returns nothing if the user broke off.
async fn ask_to_fix(report: &Report, consent: Consent, caller: &Caller) -> Result<Option<Vec<String>>> {
    let due = report.triage.to_fix(&[])?;
    let (approved, unasked): (Vec<_>, Vec<_>) = due.iter().partition(|issue| issue.user_decision.is_some());
    let ids = |issues: Vec<&Issue>| Vec::from_iter(issues.into_iter().map(|issue| issue.finding.id.clone()));
    if unasked.is_empty() || consent == Consent::Given {
        return Ok(Some(ids(due.iter().collect())));
    }
    let line = |Issue { finding, .. }: &&Issue| {
        text::one_line(&format!("{} at {}: {}", finding.id, finding.location, finding.recommendation))
    };
    let lines: Vec<_> = unasked.iter().map(line).collect();
    print(&text::escape_controls(&format!("\nWith one evident fix:\n  {}\n", lines.join("\n  "))))?;
    let question = format!("Fix {} in your work tree now? [y/N] ", text::count(unasked.len(), "issue"));
    Ok(match confirm(&question, false, caller).await {
        Some(true) => Some(ids(due.iter().collect())),
        Some(false) => print("`assize fix` does it later.").map(|()| Some(ids(approved)))?,
        None => None,
    })
}

/// Asks about each issue that needs a decision. Returns false if the user broke off.
pub async fn ask(batch: &mut Batch, caller: &Caller) -> Result<bool> {
    let undecided: Vec<_> =
        batch.report().triage.issues.iter().filter(|issue| issue.needs_decision()).cloned().collect();
    for (number, issue) in (1..).zip(&undecided) {
        let id = &issue.finding.id;
        print(&format!("\nDecision {number} of {}\n\n{}", undecided.len(), terminal::issue(issue)))?;
        let numbers = match issue.options.len() {
            0 => String::new(),
            1 => "option 1, ".into(),
            last => format!("option 1-{last}, "),
        };
        let question = format!("{id}: [a]pprove, {numbers}[r]eject, [d]efer, or Enter to leave it open? ");
        let (choice, option) = loop {
            let Some(typed) = read_line(&question, caller).await else { return Ok(false) };
            match (typed.parse(), option_of(issue, &typed)) {
                _ if typed.is_empty() => break (None, None),
                (_, Some(option)) => break (Some(Choice::Approve), Some(option)),
                (Ok(Choice::Withdraw) | Err(_), _) => {}
                (Ok(choice), _) => break (Some(choice), None),
            }
        };
        let Some(choice) = choice else { continue };
        let reason = match choice {
            Choice::Approve if option.is_some() || issue.options.is_empty() => {
                Some(option.unwrap_or_default())
            }
            Choice::Approve => read_line("Which option, or anything else for the fixer (optional)? ", caller)
                .await
                .map(|typed| option_of(issue, &typed).unwrap_or(typed)),
            _ => read_line("Why (optional)? ", caller).await,
        };
        let Some(reason) = reason else { return Ok(false) };
        batch.decide(&[(id.clone(), choice)], &reason, &user()).await?;
    }
    Ok(true)
}

/// The option that has the typed number.
fn option_of(issue: &Issue, typed: &str) -> Option<String> {
    issue.options.get(typed.trim_end_matches(['.', ')']).parse::<usize>().ok()?.checked_sub(1)?).cloned()
}

/// A line from the terminal, or nothing after Ctrl-C or Ctrl-D.
async fn read_line(question: &str, caller: &Caller) -> Option<String> {
    let mut stdout = std::io::stdout();
    write!(stdout, "{}", console::style(question).bold()).and_then(|()| stdout.flush()).ok()?;
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
    let line = caller.cancel.run_until_cancelled(read).await.and_then(Result::ok).flatten();
    if line.is_none() {
        caller.cancel.cancel();
    }
    line.map(|line| line.trim().to_owned())
}

pub fn is_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Who acted, as the audit log names them.
pub fn user() -> String {
    format!(
        "cli:{}",
        std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string())
    )
}

/// A result in words that cannot steer the terminal.
pub fn inert(result: &impl ToString) -> String {
    text::escape_controls(&result.to_string())
}

pub fn warn_of_troubles(batch: &Batch) {
    batch.troubles().for_each(|trouble| warn(trouble));
}

/// Where a batch stands: its verdict, what is fixed and what is still open, and where its records are.
pub fn standing(report: &Report) -> String {
    let verdict = report
        .verdict
        .as_ref()
        .map(|verdict| format!("is {}, with {}", text::name_of(verdict), tally(report)));
    let fixed = report.triage.issues.iter().filter(|issue| issue.resolution == Some(Resolution::Fixed));
    let fixed: Vec<_> = fixed.map(|issue| issue.finding.id.as_str()).collect();
    let open: Vec<_> = report.triage.open().into_iter().map(|issue| issue.id).collect();
    let kept = if report.status == Status::AwaitingDecisions { "held" } else { "archived" };
    format!(
        "{} {}.\n{}{}{}",
        report.label(),
        verdict.unwrap_or("has no verdict".into()),
        if fixed.is_empty() { String::new() } else { format!("Fixed: {}. ", fixed.join(", ")) },
        if open.is_empty() { "Nothing is open.".into() } else { format!("Still open: {}.", open.join(", ")) },
        report.dir.as_ref().map(|dir| format!(" It is {kept} in {dir}.")).unwrap_or_default(),
    )
}

/// Has a person at a terminal choose where a name fits several batches.
pub fn choose_batch(found: Result<Report>, json: bool) -> Result<Report> {
    let Err(error) = &found else { return found };
    let Some(Several { candidates, .. }) = error.downcast_ref().filter(|_| !json && is_terminal()) else {
        return found;
    };
    let row = |(number, report): (usize, &Report)| {
        let verdict = report.verdict.as_ref().map(text::name_of).unwrap_or_default();
        vec![number.to_string(), report.label(), report.review_type.clone(), verdict]
    };
    print(&format!("{error}:\n{}Which one? ", table((1..).zip(candidates).map(row))))?;
    let typed = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    let chosen = typed.trim().parse::<usize>().ok().and_then(|number| candidates.get(number.checked_sub(1)?));
    chosen.cloned().map_or(found, Ok)
}
