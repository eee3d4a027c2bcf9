//! What passes between a caller and a connector, whatever the transport on either side.

use std::fmt;

use crate::{Json, Object};

/// A connector's own answer.
#[derive(Debug, Clone)]
pub enum Reply {
    Result(Object),
    /// A JSON-RPC error object.
    Error(Json),
}

impl Reply {
    /// A tool result that holds one text.
    pub fn text(text: &str, is_error: bool) -> Self {
        let block = Json::object(|block| {
            block.string("type", "text").string("text", text);
        });
        let mut result = Object::default();
        result.set("content", Json::array([&block]));
        if is_error {
            result.set("isError", Json::of(&true));
        }
        Self::Result(result)
    }

    pub fn error(code: i32, message: impl fmt::Display) -> Self {
        Self::Error(Json::object(|error| {
            error.number("code", code).string("message", &message.to_string());
        }))
    }

    pub fn is_error(&self) -> bool {
        match self {
            Self::Result(result) => result.get("isError").is_some_and(Json::is_true),
            Self::Error(_) => true,
        }
    }
}

/// The `message` of a JSON-RPC error object, or all of it if it has none.
pub fn error_message(error: &Json) -> String {
    let message = error.members().ok().and_then(|error| error.get_str("message").map(String::from));
    message.unwrap_or_else(|| error.text().to_owned())
}

/// JSON-RPC's error codes.
pub mod code {
    pub const PARSE_ERROR: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const METHOD_NOT_FOUND: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL_ERROR: i32 = -32603;
}

/// Hears what a connector says while a call runs. It must not block.
pub trait Listener: Send + Sync {
    /// The parameters of a progress notification, less its token.
    fn progress(&self, params: Object);
}

/// Why a connector gave no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub kind: FailureKind,
    /// For admins only: it may name hosts and commands.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The request was not delivered.
    Unreachable,
    /// The upstream no longer knows the session, and did not run the request.
    SessionExpired,
    Unauthorized,
    /// The request may have run.
    Lost,
    Silent,
    Rubbish,
    TooLarge,
}

impl FailureKind {
    pub fn because(self, detail: impl fmt::Display) -> Failure {
        let mut detail = detail.to_string();
        // An upstream chooses some of these words.
        detail.truncate(detail.floor_char_boundary(2000));
        Failure { kind: self, detail }
    }

    /// What any caller may be told, after the connector's name.
    pub fn public_reason(self) -> &'static str {
        match self {
            Self::Unreachable | Self::SessionExpired => "cannot be reached",
            Self::Unauthorized => "refuses Core's credentials",
            Self::Lost => "went away before it answered, so the outcome is unknown",
            Self::Silent => "is not answering",
            Self::Rubbish => "answered with something that is not valid MCP",
            Self::TooLarge => "answered with more than the setting limits.body_bytes allows",
        }
    }
}
