//! The HTTP API. One table of routes gives both the router and the OpenAPI spec.

mod access;
mod attention;
mod engines;
mod events;
mod lead;
mod metrics;
mod operate;
mod overview;
mod problem;
mod route;
mod runs;
mod sign_in;
mod submit;
mod views;
mod webhooks;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use route::Route;

use self::problem::{MOST_BODY_BYTES, MOST_WEBHOOK_BYTES};
use super::dashboard;
use super::state::Daemon;

pub use overview::Standing;
pub use problem::Problem;
pub use submit::{Accepted, NewRun};

fn routes() -> Vec<Route> {
    let (read, act) = (Method::GET, Method::POST);
    vec![
        Route::json(&act, "/v1/runs", "Queue a review", submit::submit)
            .answering(StatusCode::ACCEPTED)
            .with_header(submit::KEY_HEADER, "A repeated request with this key gets the first one's run."),
        Route::json(&read, "/v1/runs", "List runs, newest first", runs::list),
        Route::json(&read, "/v1/runs/{id}", "A run, as `assize show --json` prints it", runs::one),
        Route::json(&read, "/v1/runs/{id}/logs", "The log of each of a run's attempts", runs::logs),
        Route::json(
            &read,
            "/v1/runs/{id}/view",
            "How a run and its findings stand, and what to do next",
            views::run,
        ),
        Route::json(
            &read,
            "/v1/runs/{id}/change",
            "The files of the change that a run reviews",
            views::change,
        ),
        Route::json(&read, "/v1/runs/{id}/file", "One file's lines, before and after", views::file),
        Route::json(&read, "/v1/runs/{id}/patches", "The patches that fixers have made", views::patches),
        Route::json(
            &act,
            "/v1/runs/{id}/resume",
            "Continue an interrupted review; answers when done",
            lead::resume,
        ),
        Route::json(&act, "/v1/runs/{id}/cancel", "Stop a run; answers once it has stopped", lead::cancel),
        Route::json(&act, "/v1/runs/{id}/decisions", "Record decisions, all or none", lead::decide),
        Route::json(&act, "/v1/runs/{id}/overrides", "Correct the auditor on one issue", lead::correct),
        Route::json(
            &act,
            "/v1/runs/{id}/fix",
            "Fix issues, preview that or undo it; answers when done",
            lead::fix,
        ),
        Route::json(&act, "/v1/runs/{id}/ask", "Answer a question about a finding", lead::answer),
        Route::json(&act, "/v1/runs/{id}/finish", "Archive a held batch", lead::finish),
        Route::json(
            &read,
            "/v1/batches",
            "List batches with their counts and cost, newest first",
            runs::batches,
        ),
        Route::json(&read, "/v1/inbox", "What is open in a repository", runs::inbox),
        Route::json(&read, "/v1/inboxes", "What is open in all repositories", views::inboxes),
        Route::json(&read, "/v1/summaries", "List how runs stand, newest first", views::summaries),
        Route::json(
            &read,
            "/v1/displaced",
            "The runs that a review of the work tree would end",
            views::displaced,
        ),
        Route::json(&read, "/v1/engines", "The health and load of each engine", engines::engines),
        Route::json(&read, "/v1/doctor", "What `assize doctor` says, and the sticky levels", engines::doctor),
        Route::json(&read, "/v1/attention", "What somebody should see to", attention::list),
        Route::json(&read, "/v1/costs", "The sums of `assize stats` for a period", views::costs),
        Route::json(
            &read,
            "/v1/repos",
            "The repositories that have runs, the teams and the roles",
            views::repos,
        ),
        Route::json(&read, "/v1/workers", "The live workers of the fleet", overview::workers),
        Route::json(
            &read,
            "/v1/schedules",
            "Each schedule's next time and last outcome",
            overview::schedules,
        ),
        Route::json(&act, "/v1/schedules/{name}/run", "Fire a schedule now", operate::fire),
        Route::json(
            &read,
            "/v1/notifications",
            "The notifications that are not delivered",
            operate::notifications,
        ),
        Route::json(
            &act,
            "/v1/notifications/resend",
            "Send those again; answers with what is left",
            operate::resend,
        ),
        Route::json(&read, "/v1/daemon", "Who the caller is, and how the daemon stands", overview::standing),
        Route::other(
            "/v1/hooks/{forge}",
            "Take a forge's webhook, by its signature",
            None,
            post(webhooks::receive).layer(DefaultBodyLimit::max(MOST_WEBHOOK_BYTES)),
        )
        .posted::<webhooks::Taken>()
        .answering(StatusCode::ACCEPTED),
        Route::other("/v1/events", events::SUMMARY, None, get(events::follow))
            .answering(StatusCode::SWITCHING_PROTOCOLS)
            .with_query::<events::Start>(),
        Route::other(access::METRICS, "Prometheus metrics", Some("text/plain"), get(metrics::scrape)),
        Route::other("/healthz", "Says `ok`, without a token", Some("text/plain"), get("ok\n")),
        Route::other(
            "/readyz",
            "Says `ok` while the daemon takes runs, without a token",
            Some("text/plain"),
            get(operate::ready),
        ),
        Route::other(
            "/openapi.json",
            "This spec",
            Some("application/json"),
            get(async || Json(route::spec(routes()))),
        ),
    ]
}

/// On TCP it lets in only those who have a token.
pub(super) fn router(daemon: &Arc<Daemon>, is_tcp: bool) -> Router {
    let on_tcp = is_tcp.then(|| daemon.clone());
    routes()
        .into_iter()
        .fold(dashboard::router(), |router, route| router.route(route.path, route.handler))
        .merge(if is_tcp { sign_in::router() } else { Router::new() })
        .with_state(daemon.clone())
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(middleware::from_fn_with_state(on_tcp, access::guard))
        .layer(middleware::map_response(problem::in_shape))
        .layer(middleware::map_response(access::harden))
}
