//! The one shape of an error.

use axum::Json;
use axum::body::to_bytes;
use axum::http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Refusal;
use crate::daemon::places::NotAllowed;
use crate::daemon::queue::NoRoom;
use crate::dispatcher::Busy;

pub const MOST_BODY_BYTES: usize = 64 << 10;
/// An event about a request holds its description and two repositories, and stays far below this.
pub const MOST_WEBHOOK_BYTES: usize = 2 << 20;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: Detail,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    /// The HTTP status.
    pub status: u16,
    /// The cause and the next step, for people.
    pub message: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Rejection(pub StatusCode, pub String);

impl Rejection {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }
}

impl From<anyhow::Error> for Rejection {
    fn from(error: anyhow::Error) -> Self {
        let message = crate::store::explain(&error);
        let status = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Self(status, _)), _) => *status,
            (_, Some(NoRoom::Full(_))) => StatusCode::TOO_MANY_REQUESTS,
            (_, Some(NoRoom::Draining)) => StatusCode::SERVICE_UNAVAILABLE,
            _ if error.is::<NotAllowed>() => StatusCode::FORBIDDEN,
            _ if error.is::<Busy>() => StatusCode::CONFLICT,
            _ if error.chain().any(|cause| cause.is::<Refusal>()) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => {
                tracing::error!("{message}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self(status, message)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Self(status, message) = self;
        let mut response =
            (status, Json(Problem { error: Detail { status: status.as_u16(), message } })).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "30"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// Gives the same shape to the errors that axum makes, which are plain text or empty.
pub async fn in_shape(response: Response) -> Response {
    let is_plain =
        response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if response.status().as_u16() < 400 || !is_plain {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let said = to_bytes(body, 1 << 20).await.unwrap_or_default();
    let message = match parts.status {
        StatusCode::NOT_FOUND => "there is no such route; /openapi.json lists them".into(),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method".into(),
        StatusCode::PAYLOAD_TOO_LARGE => format!(
            "a body may have at most {MOST_BODY_BYTES} bytes, and that of a webhook {MOST_WEBHOOK_BYTES}"
        ),
        _ => String::from_utf8_lossy(&said).into_owned(),
    };
    let mut shaped = Rejection(parts.status, message).into_response();
    shaped.headers_mut().extend(parts.headers.remove(ALLOW).map(|methods| (ALLOW, methods)));
    shaped
}
