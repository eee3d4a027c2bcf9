//! The one error that reaches a caller, whichever door it came through.

use std::{fmt, time::Duration};

use crate::{Time, json::Malformed};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    TooSlow,
    Throttled {
        retry_after: Duration,
    },
    /// A budget or rate has no room.
    Exhausted {
        resets_at: Time,
    },
    /// Something behind Core failed or answered rubbish.
    Upstream,
    UpstreamTimeout,
    Unavailable,
    /// Core's own fault. Its message is for the log alone.
    Internal,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// A stable name in snake case, for programs.
    pub code: &'static str,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, code: &'static str, message: impl fmt::Display) -> Self {
        Self { kind, code, message: message.to_string() }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, "invalid_request", message)
    }

    pub fn forbidden(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Forbidden, "forbidden", message)
    }

    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(ErrorKind::NotFound, "not_found", format_args!("there is no {what} {name:?}"))
    }

    pub fn exists(what: &str, name: &str) -> Self {
        Self::new(ErrorKind::Conflict, "already_exists", format_args!("the {what} {name:?} already exists"))
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, "internal", cause)
    }

    /// What the caller may read.
    pub fn public_message(&self) -> &str {
        match self.kind {
            ErrorKind::Internal => "Core failed to handle the request; its log has the cause",
            _ => &self.message,
        }
    }

    pub fn status(&self) -> u16 {
        match self.kind {
            ErrorKind::Invalid => 400,
            ErrorKind::Unauthenticated => 401,
            ErrorKind::Forbidden => 403,
            ErrorKind::NotFound => 404,
            ErrorKind::TooSlow => 408,
            ErrorKind::Conflict => 409,
            ErrorKind::TooLarge => 413,
            ErrorKind::Throttled { .. } | ErrorKind::Exhausted { .. } => 429,
            ErrorKind::Internal => 500,
            ErrorKind::Upstream => 502,
            ErrorKind::Unavailable => 503,
            ErrorKind::UpstreamTimeout => 504,
        }
    }
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::new(ErrorKind::Invalid, "malformed_json", malformed)
    }
}

/// An error's message followed by those of its causes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
