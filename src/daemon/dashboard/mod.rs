//! The pages that a browser gets, embedded in the binary.

use axum::Router;
use axum::response::Html;
use axum::routing::get;

/// `/` and its assets. They are served only to those who have signed in.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new().route("/", get(Html(include_str!("index.html"))))
}

/// The page that asks for the token. It may hold a `<style>`, and can load nothing.
pub fn sign_in(was_wrong: bool) -> Html<String> {
    let problem = if was_wrong { "That is not this daemon's token." } else { "" };
    Html(include_str!("sign_in.html").replace("{{problem}}", problem))
}
