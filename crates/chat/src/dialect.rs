//! The two shapes in which chat clients expect errors.

use http::HeaderValue;
use mesh_http::{Response, error_response, error_response_as};
use mesh_wire::{Error, ErrorKind, Json};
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
        match self {
            Self::OpenAi => error_response_as(error, error_object(error)),
            Self::Pia => error_response(error),
        }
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
    Json::of(&json!({ "error": { "message": error.public_message(), "type": kind, "code": error.code } }))
}

/// OpenAI's clients repeat a failed request unless told not to, which would run its tools again.
pub(crate) fn forbid_retry(response: &mut Response) {
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
}
