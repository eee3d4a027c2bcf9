//! Reading a body within a limit, and the bodies that Core answers with.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream::BoxStream};
use http::{HeaderValue, StatusCode, header};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use mesh_wire::{Error, ErrorKind, Json, Time, api::ErrorBody, sse, with_causes};

pub type Response = http::Response<Body>;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is larger than {0} bytes (the setting limits.body_bytes)")]
    TooLarge(usize),
    #[error("broke off: {0}")]
    Broken(String),
}

/// Reads a whole body. One that announces more than `limit` bytes is refused unread.
pub async fn read_body<B>(body: B, limit: usize) -> Result<Bytes, ReadError>
where
    B: http_body::Body<Data = Bytes, Error: std::error::Error>,
{
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(ReadError::TooLarge(limit));
    }
    let (mut body, mut whole) = (pin!(body), Joined::expecting(announced));
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| ReadError::Broken(with_causes(&error)))?;
        let Ok(data) = frame.into_data() else { continue };
        if whole.len() + data.len() > limit {
            return Err(ReadError::TooLarge(limit));
        }
        whole.push(data);
    }
    Ok(whole.finish())
}

/// Pieces joined into one, with no copy while there is only one.
pub(crate) struct Joined {
    only: Bytes,
    several: Vec<u8>,
    expected: usize,
}

impl Joined {
    pub(crate) fn expecting(expected: usize) -> Self {
        Self { only: Bytes::new(), several: Vec::new(), expected }
    }

    pub(crate) fn len(&self) -> usize {
        self.only.len() + self.several.len()
    }

    pub(crate) fn push(&mut self, piece: Bytes) {
        if self.len() == 0 {
            self.only = piece;
            return;
        }
        if self.several.is_empty() {
            self.several.reserve(self.expected);
            self.several.extend_from_slice(&std::mem::take(&mut self.only));
        }
        self.several.extend_from_slice(&piece);
    }

    pub(crate) fn finish(self) -> Bytes {
        if self.several.is_empty() { self.only } else { self.several.into() }
    }
}

pub enum Body {
    Whole(Bytes),
    Stream(BoxStream<'static, Bytes>),
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self::Whole(bytes)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready(Some(std::mem::take(bytes)).filter(|bytes| !bytes.is_empty())),
            Self::Stream(stream) => stream.poll_next_unpin(cx),
        };
        next.map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(_) => SizeHint::default(),
        }
    }
}

pub fn json_response(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, crate::JSON);
    response
}

/// Answers with an error in the API's own shape.
pub fn error_response(error: &Error) -> Response {
    error_response_as(
        error,
        Json::of(&ErrorBody { error: error.code.into(), message: error.public_message().into() }),
    )
}

/// Answers with an error in any shape. Every error leaves through here, so this is where Core's own are logged.
pub fn error_response_as(error: &Error, body: Json) -> Response {
    let status = StatusCode::from_u16(error.status()).expect("every kind has a valid status");
    let mut response = json_response(status, body.into_bytes());
    let headers = response.headers_mut();
    match error.kind {
        ErrorKind::Internal => tracing::error!("{error}"),
        ErrorKind::Throttled { retry_after } => {
            drop(headers.insert(header::RETRY_AFTER, (retry_after.as_secs() + 1).into()))
        }
        ErrorKind::Exhausted { resets_at } => {
            let millis = (resets_at.millis() - Time::now().millis()).max(1).unsigned_abs();
            headers.insert(header::RETRY_AFTER, millis.div_ceil(1000).into());
        }
        ErrorKind::Unauthenticated => {
            drop(headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
        }
        _ => {}
    }
    response
}

/// A response of server-sent events. Dropping it drops `events`.
pub fn stream_response(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let mut response = Response::new(Body::Stream(events.boxed()));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static(sse::CONTENT_TYPE) });
    headers.insert(header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache") });
    // nginx would otherwise hold events back until its buffer is full.
    headers.insert(
        const { header::HeaderName::from_static("x-accel-buffering") },
        const { HeaderValue::from_static("no") },
    );
    response
}
