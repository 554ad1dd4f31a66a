//! The route that forges send their webhooks to. A signature lets them in, in place of the token.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use super::problem::Rejection;
use crate::base::{locked, sha256};
use crate::daemon::plan::Watch;
use crate::daemon::state::Daemon;
use crate::forge::Delivery;
use crate::pull::is_marked;

/// A delivery that is older than so many is looked at again, and starts nothing all the same.
const REMEMBERED: usize = 1_000;

#[derive(Serialize, JsonSchema)]
pub struct Taken {
    /// False for a repeated delivery, and for one that is about no request or about a comment of assize's own.
    pub looks: bool,
}

pub async fn receive(
    State(daemon): State<Arc<Daemon>>,
    Path(forge): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Taken>, Rejection> {
    let plan = daemon.plan();
    let delivery = |watch: &Watch| Delivery { kind: watch.project.kind(), headers: &headers, body: &body };
    let mut of_forge =
        plan.watches.iter().filter(|watch| watch.project.forge().eq_ignore_ascii_case(&forge)).peekable();
    let hint = of_forge.peek().and_then(|watch| delivery(watch).hint());
    let signed = hint.and_then(|hint| {
        let watch = of_forge.find(|watch| watch.project.repo().eq_ignore_ascii_case(&hint.repo))?;
        delivery(watch).is_signed_with(watch.webhook_secret.as_ref()?).then_some((watch, hint))
    });
    let Some((watch, hint)) = signed else {
        let message =
            "this is no JSON event of a watched repository with the signature of its webhook_secret_env";
        return Err(Rejection::new(StatusCode::UNAUTHORIZED, message));
    };
    let (mut deliveries, hash) = (locked(&daemon.deliveries), sha256(&body));
    let pull =
        hint.pull.filter(|_| !deliveries.contains(&hash) && !hint.comment.as_deref().is_some_and(is_marked));
    if let Some(number) = pull {
        deliveries.truncate(REMEMBERED);
        deliveries.push_front(hash);
        tokio::spawn(daemon.clone().look_at(watch.clone(), number));
    }
    Ok(Json(Taken { looks: pull.is_some() }))
}
