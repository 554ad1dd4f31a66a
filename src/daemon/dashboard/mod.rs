//! The pages that a browser gets, embedded in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

/// Each file's route and content.
macro_rules! assets {
    ($($path:literal),* $(,)?) => {
        &[$((concat!("/assets/", $path), include_str!(concat!("assets/", $path)))),*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "chart.js",
    "dom.js",
    "format.js",
    "frame.js",
    "icon.svg",
    "live.js",
    "main.js",
    "outcome.js",
    "parts.js",
    "run/actions.js",
    "run/attempts.js",
    "run/findings.js",
    "run/header.js",
    "run/record.js",
    "run/timeline.js",
    "screen.js",
    "styles/base.css",
    "styles/frame.css",
    "styles/parts.css",
    "styles/run.css",
    "views/engines.js",
    "views/logs.js",
    "views/run.js",
    "views/runs.js",
    "views/schedules.js",
    "views/start.js",
    "views/trends.js",
];

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}

/// `/` and its assets. They are served only to those who have signed in.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = Router::new().route("/", get(Html(include_str!("index.html"))));
    ASSETS.iter().fold(page, |router, &(path, content)| {
        router.route(path, get(([(CONTENT_TYPE, media_type(path))], content)))
    })
}

/// The page that asks for the token. It can load nothing, so it holds its styles and its icon.
pub fn sign_in(was_wrong: bool) -> Html<String> {
    let page = include_str!("sign_in.html")
        .replace("/* base.css */", include_str!("assets/styles/base.css"))
        .replace("{{icon}}", include_str!("assets/icon.svg"))
        .replace("{{problem}}", if was_wrong { "That is not this daemon's token." } else { "" });
    Html(page)
}
