//! The body of an upstream's answer: whole, as it arrives, or as events.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use mesh_wire::{sse, with_causes};

use crate::{Endpoint, ReadError, body::Joined, client::Link};

/// How much that has already arrived is joined into one piece.
const JOIN_BYTES: usize = 64 * 1024;
/// How long the end of a body is awaited once its content is no longer needed.
const LINGER: Duration = Duration::from_secs(1);

/// Reading it to its end frees the connection for reuse. Dropping it earlier closes the connection.
pub struct ReplyBody {
    body: Incoming,
    link: Option<Box<Link>>,
    endpoint: Endpoint,
    /// An error that came behind data, and is reported after it.
    failure: Option<ReadError>,
}

impl ReplyBody {
    pub(crate) fn new(body: Incoming, link: Box<Link>, endpoint: Endpoint) -> Self {
        Self { body, link: Some(link), endpoint, failure: None }
    }

    /// Waits for data, and returns it joined with all else that has already arrived.
    pub async fn arrived(&mut self) -> Result<Option<Bytes>, ReadError> {
        poll_fn(|cx| {
            let mut joined = Joined::expecting(4096);
            while joined.len() < JOIN_BYTES && self.failure.is_none() {
                match Pin::new(&mut *self).poll_frame(cx) {
                    Poll::Ready(Some(Ok(frame))) => joined.push(frame.into_data().unwrap_or_default()),
                    Poll::Ready(Some(Err(error))) => {
                        self.failure = Some(ReadError::Broken(with_causes(&error)))
                    }
                    Poll::Pending if joined.len() == 0 => return Poll::Pending,
                    Poll::Ready(None) | Poll::Pending => break,
                }
            }
            Poll::Ready(match joined.len() {
                0 => self.failure.take().map_or(Ok(None), Err),
                _ => Ok(Some(joined.finish())),
            })
        })
        .await
    }

    /// Gives up the rest of the body, and saves the connection if the end is near.
    pub fn release(mut self) {
        if !matches!(self.arrived().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(tokio::time::timeout(LINGER, crate::read_body(self, JOIN_BYTES)));
        }
    }

    pub fn events(self, limit: usize) -> Events {
        Events { body: self, decoder: sse::Decoder::new(limit), limit }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let Some(link) = &mut this.link else { return Poll::Ready(None) };
        let mut frame = Pin::new(&mut this.body).poll_frame(cx);
        if frame.is_pending() {
            link.drive(cx);
            frame = Pin::new(&mut this.body).poll_frame(cx);
        }
        if let Some(link) = this.link.take_if(|_| matches!(frame, Poll::Ready(None))) {
            this.endpoint.keep(link);
        }
        frame
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A body read as server-sent events, each within a limit.
pub struct Events {
    body: ReplyBody,
    decoder: sse::Decoder,
    limit: usize,
}

impl Events {
    /// The next event, if it has already arrived.
    pub fn buffered(&mut self) -> Result<Option<sse::Event>, ReadError> {
        self.decoder.next_event().map_err(|sse::EventTooLarge| ReadError::TooLarge(self.limit))
    }

    /// Waits for more of the body. False at its end.
    pub async fn fill(&mut self) -> Result<bool, ReadError> {
        Ok(self.body.arrived().await?.inspect(|bytes| self.decoder.push(bytes)).is_some())
    }

    pub async fn next(&mut self) -> Result<Option<sse::Event>, ReadError> {
        loop {
            if let Some(event) = self.buffered()? {
                return Ok(Some(event));
            }
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    /// See [`sse::Decoder::resumption`].
    pub fn resumption(&self) -> Option<(&[u8], Option<Duration>)> {
        self.decoder.resumption()
    }

    /// See [`ReplyBody::release`].
    pub fn release(self) {
        self.body.release();
    }
}
