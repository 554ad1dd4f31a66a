//! Tells webhooks and Slack that a run has ended or waits, or that a budget is running low.

use std::time::Duration;

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Response, Url};
use ring::hmac;
use serde_json::{Value, json};

use super::slack;
use crate::base::secrets::Secrets;
use crate::base::{Millis, fingerprint, http, moment, now, text};
use crate::config::{Notify, NotifyFormat, Occasion};
use crate::core::{Event, Report, Status, Want};
use crate::findings::Verdict;
use crate::store::Notification;

/// Generous, because a receiver that answers later than this gets the notification again.
const TIMEOUT: Duration = Duration::from_secs(30);
const USUAL_OCCASIONS: [Occasion; 3] = [Occasion::Completed, Occasion::Failed, Occasion::Budget];
const LONGEST_REASON_BYTES: usize = 300;

/// What came of one request.
pub enum Delivery {
    Taken,
    /// It will never be taken.
    Refused(anyhow::Error),
    /// The receiver takes none for now, or before the time that it names.
    Unavailable(anyhow::Error, Option<Millis>),
    /// It may be taken later, and another perhaps at once.
    Failed(anyhow::Error),
}

/// The notifications that the run's status calls for. A held run has no summary.
pub fn notifications(
    targets: &[Notify],
    report: &Report,
    summary: Option<&str>,
    secrets: &Secrets,
) -> Vec<Notification> {
    let body = |format| match format {
        NotifyFormat::Slack => slack::message(report, secrets),
        NotifyFormat::Webhook => webhook(report, summary),
    };
    addressed(targets, report, |occasion| applies(occasion, report), body)
}

/// The notifications for an event that says that a run waits, or that it has taken a budget low.
pub fn notices(targets: &[Notify], report: &Report, event: &Event, secrets: &Secrets) -> Vec<Notification> {
    let (kind, occasions, reason): (_, &[_], _) = match event {
        Event::BudgetLow { reason } => ("budget.low", &[Occasion::Budget], reason),
        Event::RunWaiting { waits_for: Want::Budget, reason } => {
            ("budget.spent", &[Occasion::Budget, Occasion::Failed], reason)
        }
        Event::RunWaiting { waits_for: Want::Engine, reason } => ("run.waiting", &[Occasion::Failed], reason),
        _ => return Vec::new(),
    };
    let body = |format| match format {
        NotifyFormat::Slack => slack::notice(report, reason, secrets),
        NotifyFormat::Webhook => {
            let mut body = webhook(report, None);
            (body["type"], body["message"]) = (kind.into(), secrets.redact(reason).into());
            body
        }
    };
    addressed(targets, report, |occasion| occasions.contains(&occasion), body)
}

/// A notification for each target that is for this run and has asked for an occasion that `applies`.
fn addressed(
    targets: &[Notify],
    report: &Report,
    applies: impl Fn(Occasion) -> bool,
    body: impl Fn(NotifyFormat) -> Value,
) -> Vec<Notification> {
    let notification = |(position, target): (u32, &Notify)| {
        let occasions = target.on.as_deref().unwrap_or(&USUAL_OCCASIONS);
        if !target.is_for(report) || !occasions.iter().any(|occasion| applies(*occasion)) {
            return None;
        }
        let run = report.run.clone();
        let receiver = receiver(target)
            .map_err(|problem| tracing::warn!(%run, "notify.{position} was not told of the run: {problem}"));
        Some(Notification {
            key: format!("{run}-{:08x}", fastrand::u32(..)),
            run,
            position,
            receiver: receiver.ok()?,
            body: body(target.format).to_string(),
            at: now(),
            problem: None,
            not_before: 0,
            given_up: false,
        })
    };
    (0..).zip(targets).filter_map(notification).collect()
}

/// One that is signed stays so, since its receiver would refuse it otherwise.
fn receiver(target: &Notify) -> Result<String, String> {
    Ok(fingerprint(["receiver", target.address()?.as_str()].into_iter().chain(target.secret_env.as_deref())))
}

/// The one among `targets` that a notification's `receiver` stands for.
pub fn target_of(wanted: &str, targets: &[Notify]) -> Option<Notify> {
    targets.iter().find(|target| receiver(target).is_ok_and(|receiver| receiver == wanted)).cloned()
}

fn applies(occasion: Occasion, report: &Report) -> bool {
    let completed = matches!(report.status, Status::Completed | Status::CompletedWithWarnings);
    let is_held = report.status == Status::AwaitingDecisions;
    match occasion {
        Occasion::Held => is_held,
        _ if is_held => false,
        Occasion::Budget => false,
        Occasion::Completed => completed,
        Occasion::Go => completed && report.verdict == Some(Verdict::Go),
        Occasion::Conditional => completed && report.verdict == Some(Verdict::Conditional),
        // Bad news does not wait until a run that could not be finalized is taken up again.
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
        "repo": report.repo_name(),
        "team": report.team,
        "status": report.status,
        "verdict": report.verdict,
        "summary": summary.and_then(|summary| serde_json::from_str::<Value>(summary).ok()),
    })
}

/// The header `webhook-signature` of Standard Webhooks.
fn signature(keys: &[Vec<u8>], id: &str, seconds: i64, body: &str) -> String {
    let signed = format!("{id}.{seconds}.{body}");
    let sign = |key: &Vec<u8>| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes());
    Vec::from_iter(keys.iter().map(|key| format!("v1,{}", BASE64_STANDARD.encode(sign(key))))).join(" ")
}

/// Makes one request. No error gives the URL away.
pub async fn post(target: &Notify, Notification { key, body, .. }: &Notification) -> Delivery {
    let prepare = || {
        let (url, keys, seconds) = (target.address()?, target.signing_keys()?, now() / 1000);
        let mut request = (http::client(&url, None)?.post(url.clone()).timeout(TIMEOUT))
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", key)
            .header("webhook-id", key)
            .header("webhook-timestamp", seconds);
        if !keys.is_empty() {
            request = request.header("webhook-signature", signature(&keys, key, seconds, body));
        }
        Ok::<_, String>((url, request.body(body.clone())))
    };
    match prepare() {
        Ok((url, request)) => match request.send().await {
            Ok(answer) => judge(answer, &url).await,
            Err(error) => Delivery::Unavailable(error.without_url().into(), None),
        },
        Err(problem) => Delivery::Unavailable(anyhow!(problem), None),
    }
}

async fn judge(mut answer: Response, url: &Url) -> Delivery {
    let status = answer.status();
    if status.is_success() {
        return Delivery::Taken;
    } else if status.is_redirection() {
        return Delivery::Refused(anyhow!("HTTP {status}; redirects are not followed"));
    }
    let retry_at =
        answer.headers().get(RETRY_AFTER).and_then(|value| moment(value.to_str().ok()?.trim(), now()));
    // A receiver may repeat the address that it was asked at, any part of which can be the secret.
    let mut said =
        String::from_utf8_lossy(&answer.chunk().await.ok().flatten().unwrap_or_default()).into_owned();
    let parts =
        url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '='])).chain(url.password());
    parts.filter(|part| part.len() > 3).for_each(|part| said = said.replace(part, "…"));
    let said = text::head(&text::plain_line(&said), LONGEST_REASON_BYTES);
    let error = anyhow!("HTTP {status}{}{said}", if said.is_empty() { "" } else { ": " });
    match status.as_u16() {
        500 if retry_at.is_none() => Delivery::Failed(error),
        408 | 425 | 429 | 500.. => Delivery::Unavailable(error, retry_at),
        _ => Delivery::Refused(error),
    }
}
