//! Tells webhooks and Slack that a run has ended, or waits for decisions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{in_background, slack};
use crate::base::http;
use crate::base::secrets::Secrets;
use crate::config::{Notify, NotifyFormat, Occasion};
use crate::findings::Verdict;
use crate::pipeline::{Report, Status};

const TRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Starts the notifications that the run's status calls for, and returns at once. A held run has no summary.
pub fn notify(targets: &[Notify], report: &Report, summary: Option<&str>, secrets: &Secrets) {
    for (index, target) in targets.iter().enumerate() {
        let occasions = target.on.as_deref().unwrap_or(&[Occasion::Completed, Occasion::Failed]);
        if !occasions.iter().any(|occasion| applies(*occasion, report)) {
            continue;
        }
        let body = match target.format {
            NotifyFormat::Slack => slack::message(report, secrets),
            NotifyFormat::Webhook => webhook(report, summary),
        };
        let (target, run) = (target.clone(), report.run.clone());
        in_background(async move {
            if let Err(error) = post(&target, &body).await {
                tracing::warn!(run, "notify.{index} was not told of the run: {error:#}");
            }
        });
    }
}

fn applies(occasion: Occasion, report: &Report) -> bool {
    let completed = matches!(report.status, Status::Completed | Status::CompletedWithWarnings);
    let is_held = report.status == Status::AwaitingDecisions;
    match occasion {
        Occasion::Held => is_held,
        _ if is_held => false,
        Occasion::Completed => completed,
        Occasion::Go => report.verdict == Some(Verdict::Go),
        Occasion::Conditional => report.verdict == Some(Verdict::Conditional),
        Occasion::NoGo => report.verdict == Some(Verdict::NoGo),
        Occasion::Incomplete => completed && !report.complete,
        Occasion::Failed => report.status == Status::Failed,
        Occasion::Cancelled => report.status == Status::Cancelled,
    }
}

fn webhook(report: &Report, summary: Option<&str>) -> Value {
    let kind = match report.status {
        Status::AwaitingDecisions => "run.held",
        Status::Failed | Status::Cancelled => "workflow.failed",
        _ => "workflow.completed",
    };
    json!({
        "type": kind,
        "run": report.run,
        "status": report.status,
        "verdict": report.verdict,
        "summary": summary.and_then(|summary| serde_json::from_str::<Value>(summary).ok()),
    })
}

async fn post(target: &Notify, body: &Value) -> Result<()> {
    let url = target.address().map_err(|problem| anyhow!(problem))?;
    let client = http::client(&url).map_err(|problem| anyhow!(problem))?;
    let send =
        || async { client.post(url.clone()).timeout(TIMEOUT).json(body).send().await?.error_for_status() };
    let may_pass = |error: &reqwest::Error| {
        error
            .status()
            .is_none_or(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
    };
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(TRIES - 1);
    let status = send.retry(backoff).when(may_pass).await.map_err(reqwest::Error::without_url)?.status();
    anyhow::ensure!(status.is_success(), "HTTP {status}; redirects are not followed");
    Ok(())
}
