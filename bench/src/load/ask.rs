//! The requests, and what makes an answer right. Each request carries a fresh number that its answer
//! must return. The checks search instead of parsing, so that the clients keep the gateway busy.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Caller, Dialect};
use crate::upstream::{AFTER_TOOL, CHUNKS, MODEL, WORD};

#[derive(Clone, Copy)]
pub(crate) enum Ask {
    /// A tool call with this many records, of about 100 bytes each, there and back.
    Call {
        records: usize,
    },
    List,
    /// A completion after this many messages, of about 300 bytes each.
    Chat {
        history: usize,
        stream: bool,
    },
    /// A short chat in which the model calls one of the tools that Mesh adds.
    Round {
        stream: bool,
    },
}

impl Ask {
    /// The same request, as answered through a relay that adds no tools.
    pub(crate) fn without_round(self) -> Self {
        match self {
            Self::Round { stream } => Self::Chat { history: 2, stream },
            other => other,
        }
    }

    /// The part of the body that is the same in every request.
    pub(super) fn filler(self) -> String {
        match self {
            Self::Call { records: 0 } | Self::List => String::new(),
            Self::Call { records } => format!(r#","rows":{}"#, Value::from_iter((0..records).map(record))),
            Self::Chat { history, .. } => (0..history).map(|n| format!("{},", message(n))).collect(),
            Self::Round { .. } => self.without_round().filler(),
        }
    }

    pub(super) fn request(self, id: usize, dialect: Dialect, tool: &str, filler: &str) -> String {
        let nonce = nonce(id);
        match self {
            Self::Call { .. } => dialect.call(id, tool, format_args!(r#"{{"text":"{nonce}"{filler}}}"#)),
            Self::List => dialect.list(id),
            Self::Chat { stream, .. } | Self::Round { stream } => format!(
                r#"{{"model":"{MODEL}","stream":{stream},"messages":[{filler}{{"role":"user","content":"{nonce}"}}]}}"#
            ),
        }
    }

    pub(super) fn check(self, id: usize, answer: &str, filler: &str, caller: &Caller) -> Result<()> {
        let has = |text: &str| answer.contains(text);
        let right = match self {
            Self::Call { .. } => has(&format!(r#""text":"{}""#, nonce(id))) && answer.len() > filler.len(),
            Self::List => has(&format!(r#""id":{id}"#)) && answer.len() >= caller.listing_bytes,
            Self::Chat { stream, .. } => has(&nonce(id)) && is_whole(answer, stream),
            Self::Round { stream } => has(&format!("{AFTER_TOOL}{}", nonce(id))) && is_whole(answer, stream),
        };
        ensure!(right, "wrong answer to request {id}: {answer:.500}");
        Ok(())
    }
}

fn is_whole(completion: &str, stream: bool) -> bool {
    if stream {
        completion.matches(WORD).count() == CHUNKS - 1 && completion.trim_end().ends_with("[DONE]")
    } else {
        completion.contains(r#""finish_reason":"stop""#)
    }
}

fn nonce(id: usize) -> String {
    format!("nonce-{id}-end")
}

fn record(n: usize) -> Value {
    let title = format!("Invoice {n} for \"Example\" Ltd");
    json!({"id": n, "title": title, "paid": n.is_multiple_of(2), "total": 12.5, "tags": ["eu", "q3"]})
}

fn message(n: usize) -> Value {
    let role = if n.is_multiple_of(2) { "user" } else { "assistant" };
    json!({"role": role, "content": "An earlier turn of the conversation, with \"quotes\".\n".repeat(5)})
}
