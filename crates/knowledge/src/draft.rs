//! A document that has been checked and cut into passages, and is not stored yet.

use std::fmt::Display;

use mesh_wire::{
    Digest, Error, ErrorKind, Result,
    api::{MAX_DOCUMENT_BYTES, MAX_TITLE_CHARS, NewDocument},
};

use crate::passages::{self, Piece};

const PLAIN: &str = "text/plain";
const MARKDOWN: &str = "text/markdown";
/// Within what PostgreSQL can index.
const MAX_SOURCE_BYTES: usize = 2048;
const MAX_FINGERPRINT_BYTES: usize = 128;
/// Only a document that is nearly all headings reaches this before its limit in bytes.
const MAX_PASSAGES: usize = 50_000;

pub(crate) struct Draft {
    pub(crate) title: String,
    pub(crate) source_uri: Option<String>,
    pub(crate) content_type: &'static str,
    pub(crate) content: String,
    pub(crate) digest: Digest,
    pub(crate) fingerprint: Option<String>,
    pub(crate) passages: Vec<Piece>,
}

pub(crate) fn refusal(code: &'static str, message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, code, message)
}

/// Runs work that takes too long for an async thread. A panic fails its request alone.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

impl Draft {
    pub(crate) fn new(new: NewDocument) -> Result<Self> {
        let title = new.title.unwrap_or_default().trim().to_owned();
        if title.is_empty() {
            return Err(refusal("title_required", "a document needs a title"));
        }
        if title.chars().count() > MAX_TITLE_CHARS {
            return Err(refusal(
                "title_too_long",
                format!("a title has at most {MAX_TITLE_CHARS} characters"),
            ));
        }
        let source_uri = new.source_uri.filter(|uri| !uri.trim().is_empty());
        if source_uri.as_ref().is_some_and(|uri| uri.len() > MAX_SOURCE_BYTES) {
            return Err(refusal(
                "source_uri_too_long",
                format!("a source has at most {MAX_SOURCE_BYTES} bytes"),
            ));
        }
        if new.fingerprint.as_ref().is_some_and(|fingerprint| fingerprint.len() > MAX_FINGERPRINT_BYTES) {
            return Err(Error::invalid(format_args!(
                "a fingerprint has at most {MAX_FINGERPRINT_BYTES} bytes"
            )));
        }
        let (content_type, content) = (content_type(new.content_type)?, new.content.unwrap_or_default());
        let passages = cut(&content, content_type)?;
        let (digest, fingerprint) = (Digest::of(&content), new.fingerprint);
        Ok(Self { title, source_uri, content_type, content, digest, fingerprint, passages })
    }
}

fn content_type(given: Option<String>) -> Result<&'static str> {
    let essence = given.as_deref().and_then(|given| given.split(';').next()).unwrap_or(PLAIN).trim();
    [PLAIN, MARKDOWN].into_iter().find(|known| known.eq_ignore_ascii_case(essence)).ok_or_else(|| {
        let message = format!("Core stores {PLAIN} and {MARKDOWN}; `mesh kb add` reads HTML, PDF and docx");
        refusal("unsupported_content_type", message)
    })
}

fn cut(content: &str, content_type: &str) -> Result<Vec<Piece>> {
    let too_large = |limit: String| {
        Error::new(ErrorKind::TooLarge, "document_too_large", format!("a document has at most {limit}"))
    };
    if content.len() > MAX_DOCUMENT_BYTES {
        return Err(too_large(format!("{} MiB of text", MAX_DOCUMENT_BYTES >> 20)));
    }
    if content.contains('\0') {
        let message = "the content holds NUL characters, so it is not text, or was decoded wrongly";
        return Err(refusal("unsupported_content_type", message));
    }
    match passages::cut(content, content_type == MARKDOWN, MAX_PASSAGES) {
        None => Err(too_large(format!("{MAX_PASSAGES} passages"))),
        Some(passages) if passages.is_empty() => {
            Err(refusal("content_required", "the document holds no text"))
        }
        Some(passages) => Ok(passages),
    }
}
