//! The two shapes in which chat clients expect errors.

use std::time::Duration;

use http::HeaderValue;
use mesh_http::{Response, error_response, error_response_as};
use mesh_wire::{Error, ErrorKind, Json, Time};
use serde_json::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `/v1/chat/completions`
    OpenAi,
    /// `/api/ai/chat`
    Pia,
}

impl Dialect {
    pub fn error_response(self, error: &Error) -> Response {
        let mut response = match (self, error.kind) {
            (Self::OpenAi, _) => error_response_as(error, error_object(error)),
            (Self::Pia, ErrorKind::Exhausted { resets_at }) => {
                let body = json!({ "error": error.code, "message": error.message, "resetsAt": resets_at });
                error_response_as(error, Json::of(&body))
            }
            (Self::Pia, _) => error_response(error),
        };
        // OpenAI's clients ignore a longer wait, and try again at once.
        if matches!(error.kind, ErrorKind::Exhausted { resets_at } if resets_at > Time::now() + Duration::from_secs(60))
        {
            forbid_retry(&mut response);
        }
        response
    }
}

/// OpenAI's shape. In a stream, Pia's client reads it too.
pub(crate) fn error_object(error: &Error) -> Json {
    let kind = match error.status() {
        _ if error.kind == ErrorKind::Unauthenticated => "authentication_error",
        429 => "rate_limit_error",
        ..500 => "invalid_request_error",
        _ => "server_error",
    };
    let mut body =
        json!({ "error": { "message": error.public_message(), "type": kind, "code": error.code } });
    if let ErrorKind::Exhausted { resets_at } = error.kind {
        // OpenAI's clients show their callers only what is inside `error`.
        (body["resetsAt"], body["error"]["resetsAt"]) = (json!(resets_at), json!(resets_at));
    }
    Json::of(&body)
}

/// OpenAI's clients repeat a failed request unless told not to, which would run its tools again.
pub(crate) fn forbid_retry(response: &mut Response) {
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
}
