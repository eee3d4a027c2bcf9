//! A transport on which whole messages travel both ways, in no relation to each other.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use mesh_wire::{
    Json, Object,
    json::Malformed,
    relay::{Failure, FailureKind},
};
use tokio_util::sync::CancellationToken;

use crate::{Invalid, Message, Transport, router::Router};

/// Takes a client's messages to its server. It is dropped when the client is.
#[async_trait]
pub trait Carrier: Send + Sync {
    /// `headers` are those that a modern request would have on HTTP.
    async fn carry(&self, message: Json, headers: Option<HeaderMap>) -> Result<(), Failure>;
}

/// The way back: it is handed what the server sent. Dropping it ends the session.
pub struct Duplex {
    router: Arc<Router>,
    carrier: Weak<dyn Carrier>,
}

impl Duplex {
    pub fn new(carrier: Arc<dyn Carrier>) -> (Transport, Self) {
        let duplex = Self { router: Arc::default(), carrier: Arc::downgrade(&carrier) };
        (Transport::duplex(duplex.router.clone(), carrier), duplex)
    }

    /// Takes one message, with the request that it belongs to if the carrier knows that. What is no message
    /// fails the request that it seems to answer, if there is one.
    pub fn receive(&self, bytes: Bytes, origin: Option<u64>) -> Result<(), Invalid> {
        self.receive_opened(bytes.clone(), Object::parse_opening(bytes, &["result"]), origin)
    }

    /// The same, for a carrier that has already read `bytes` as part of its own envelope.
    pub fn receive_opened(
        &self,
        bytes: Bytes,
        opened: Result<Object, Malformed>,
        origin: Option<u64>,
    ) -> Result<(), Invalid> {
        let message = Message::from_opened(opened)
            .inspect_err(|invalid| self.spoil(&bytes, &bytes, FailureKind::Rubbish.because(invalid)))?;
        if let Some(answering) = self.router.receive(message, origin) {
            let carrier = self.carrier.clone();
            tokio::spawn(
                answering
                    .then_send(|answer| async move { carrier.upgrade()?.carry(answer, None).await.ok() }),
            );
        }
        Ok(())
    }

    /// Fails the request whose answer could not be read, given the start and the end of that answer.
    pub fn spoil(&self, head: &[u8], tail: &[u8], failure: Failure) {
        if let Some(id) = response_id(head, tail) {
            self.fail(id, failure);
        }
    }

    /// Fails one request.
    pub fn fail(&self, id: u64, failure: Failure) {
        self.router.resolve(id, Err(failure));
    }

    /// Fires when either side has ended the session.
    pub fn closed(&self) -> CancellationToken {
        self.router.closed.clone()
    }

    pub fn end(&self, failure: Failure) {
        self.router.end(failure);
    }
}

impl Drop for Duplex {
    fn drop(&mut self) {
        self.end(FailureKind::Lost.because("the connection closed"));
    }
}

/// Finds a response's id without parsing it. Servers write the id before the result or after it, so only
/// the text outside the outermost nested value is searched, and no id of the payload's can be taken for it.
pub(crate) fn response_id(head: &[u8], tail: &[u8]) -> Option<u64> {
    let head = head.trim_ascii_start().strip_prefix(b"{")?;
    let before = head.split(|byte| b"{[".contains(byte)).next()?;
    let after = tail
        .trim_ascii_end()
        .strip_suffix(b"}")
        .and_then(|tail| tail.rsplit(|byte| b"}]".contains(byte)).next());
    let find = |text: &[u8], key: &str| memchr::memmem::find(text, key.as_bytes());
    find(before, r#""result""#).or_else(|| find(before, r#""error""#))?;
    [Some(before), after].into_iter().flatten().find_map(|text| {
        let value =
            text[find(text, r#""id""#)? + 4..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
        std::str::from_utf8(&value[..digits]).ok()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::response_id;

    #[test]
    fn the_id_is_found_on_either_side_of_the_result_and_never_inside_it() {
        let id = |text: &str| response_id(text.as_bytes(), text.as_bytes());
        assert_eq!(id(r#"{"jsonrpc": "2.0", "id": 7, "result": {"id": 1, rubbish"#), Some(7));
        assert_eq!(id(r#"{"result":{"rows":[{"id":1}]},"jsonrpc":"2.0","id":7}"#), Some(7));
        assert_eq!(id(r#"{"result":{"id":1}}"#), None);
        assert_eq!(id(r#"{"id":7,"method":"roots/list","params":{"#), None);
        assert_eq!(id(r#"{"level":"info","id":7}"#), None);
    }
}
