//! A transport on which whole messages travel both ways, in no relation to each other.

use std::sync::Arc;

use bytes::Bytes;
use mesh_wire::{
    Json,
    relay::{Failure, FailureKind},
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{Invalid, Message, Transport, router::Router};

/// Messages that wait to be written. Their senders wait beyond that.
const OUTBOX: usize = 128;

/// The carrier's side of the transport: it hands in what the server sent. Dropping it ends the session.
pub struct Duplex {
    router: Arc<Router>,
    answers: mpsc::WeakSender<Json>,
}

impl Duplex {
    /// Also returns the messages for the server. They end when the client is dropped.
    pub fn new() -> (Transport, Self, mpsc::Receiver<Json>) {
        let (outbox, outgoing) = mpsc::channel(OUTBOX);
        let duplex = Self { router: Arc::default(), answers: outbox.downgrade() };
        (Transport::duplex(duplex.router.clone(), outbox), duplex, outgoing)
    }

    /// Takes one message. What is no message fails the request that it seems to answer, if there is one.
    pub fn receive(&self, bytes: Bytes) -> Result<(), Invalid> {
        let message = Message::from_server(bytes.clone())
            .inspect_err(|invalid| self.spoil(&bytes, &bytes, FailureKind::Rubbish.because(invalid)))?;
        if let (Some(answering), Some(outbox)) = (self.router.receive(message, None), self.answers.upgrade())
        {
            // A server that asks without reading goes unanswered.
            tokio::spawn(async move { answering.await.map(|answer| outbox.try_send(answer)) });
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
fn response_id(head: &[u8], tail: &[u8]) -> Option<u64> {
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
