//! A run's ending as a message for a Slack webhook.
//!
//! Text from models and repositories goes only into `plain_text` objects, in which Slack makes no
//! mention, link or markup.

use serde_json::{Value, json};

use crate::base::secrets::Secrets;
use crate::base::text;
use crate::core::{Report, Status};
use crate::findings::{Counts, Issue};

const MOST_ISSUES: usize = 10;

/// Slack refuses a section over 3,000 characters, and escaping makes up to five of one.
const LONGEST_LINE_BYTES: usize = 590;

pub fn message(report: &Report, secrets: &Secrets) -> Value {
    let mut issues: Vec<_> = report.triage.issues.iter().filter(|issue| issue.is_open()).collect();
    issues.sort_by_key(|issue| std::cmp::Reverse(issue.finding.severity));
    let mut lines = Vec::from_iter(report.message.clone().filter(|message| !message.trim().is_empty()));
    lines.extend(issues.iter().take(MOST_ISSUES).map(|Issue { finding, .. }| {
        format!("{} {} at {}: {}", finding.id, finding.severity.word(), finding.location, finding.summary)
    }));
    if issues.len() > MOST_ISSUES {
        lines.push(format!("… and {} more", issues.len() - MOST_ISSUES));
    }
    blocks(report, &headline(report), &lines, secrets)
}

/// A message that says one thing about a run.
pub fn notice(report: &Report, text: &str, secrets: &Secrets) -> Value {
    blocks(report, &format!("{}: {text}", subject(report)), &[], secrets)
}

fn blocks(report: &Report, headline: &str, lines: &[String], secrets: &Secrets) -> Value {
    let escaped = |line: &str| {
        let line = text::head(&text::plain_line(&secrets.redact(line)), LONGEST_LINE_BYTES);
        html_escape::encode_text(&line).into_owned()
    };
    let plain = |line: &str| json!({"type": "plain_text", "text": escaped(line), "emoji": false});
    let lines = std::iter::once(headline).chain(lines.iter().map(String::as_str));
    let mut blocks: Vec<_> = lines.map(|line| json!({"type": "section", "text": plain(line)})).collect();
    let place = [Some(format!("run {}", report.run)), report.branch.clone(), report.dir.clone()];
    let place: Vec<_> = place.into_iter().flatten().collect();
    blocks.push(json!({"type": "context", "elements": [plain(&place.join(" · "))]}));
    // Beside blocks, `text` is only what a phone's banner shows.
    json!({
        "text": escaped(headline), "mrkdwn": false, "parse": "none",
        "unfurl_links": false, "unfurl_media": false, "blocks": blocks,
    })
}

fn subject(report: &Report) -> String {
    format!("{} of {}", report.role, report.repo_name().rsplit('/').next().unwrap_or_default())
}

fn headline(report: &Report) -> String {
    let batch = report.batch.map(|batch| format!(" B{batch}")).unwrap_or_default();
    let Counts { c, h, m, l, .. } = report.counts;
    let ending = match report.verdict {
        Some(verdict) => {
            let incomplete = if report.complete { "" } else { ", incomplete" };
            format!("{}{incomplete} (C {c}, H {h}, M {m}, L {l})", text::name_of(&verdict))
        }
        None => text::name_of(&report.status).replace('_', " "),
    };
    let state = match report.status {
        Status::AwaitingDecisions => ", held for decisions",
        Status::Failed if report.verdict.is_some() => ", but finalizing failed",
        _ => "",
    };
    format!("{}{batch}: {ending}{state}", subject(report))
}
