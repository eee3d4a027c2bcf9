//! The client's side of Streamable HTTP.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header};
use mesh_http::{Endpoint, Events, ReadError, ReplyBody, SendError, has_content_type, read_body};
use mesh_wire::{
    Json, LiveSettings, names,
    relay::{Failure, FailureKind, Reply, error_message},
    sse,
};
use tokio::time::Instant;
use url::Url;

use crate::{
    Message, Revision, SESSION_HEADER, VERSION_HEADER,
    router::{Answer, Router},
};

const ERROR_BYTES: usize = 64 * 1024;
const RECONNECT: std::ops::RangeInclusive<Duration> = Duration::from_millis(250)..=Duration::from_secs(60);

/// The headers by which Core proves itself to an upstream.
#[async_trait]
pub trait Credentials: Send + Sync {
    async fn headers(&self) -> Result<Arc<HeaderMap>, Failure>;

    /// The upstream refused `headers`. True if asking again may give better ones.
    async fn refused(&self, headers: &Arc<HeaderMap>) -> bool;
}

/// Whether Mesh or the transport sets this header, so that a connector's row may not.
pub fn is_reserved_header(name: &HeaderName) -> bool {
    const RESERVED: [&str; 15] = [
        "accept",
        "accept-encoding",
        "authorization",
        "connection",
        "content-encoding",
        "content-length",
        "content-type",
        "expect",
        "host",
        "keep-alive",
        "last-event-id",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    RESERVED.contains(&name.as_str())
        || ["mcp-", "proxy-"].iter().any(|prefix| name.as_str().starts_with(prefix))
}

/// One session with one URL.
pub struct HttpTransport {
    url: Url,
    endpoint: Endpoint,
    /// Where an upstream that takes no credentials sent us instead, on its own origin.
    moved: OnceLock<http::Uri>,
    credentials: Option<Arc<dyn Credentials>>,
    settings: LiveSettings,
    session: OnceLock<HeaderValue>,
    revision: OnceLock<Revision>,
}

impl HttpTransport {
    pub fn new(
        url: &Url,
        credentials: Option<Arc<dyn Credentials>>,
        settings: LiveSettings,
    ) -> Result<Self, Failure> {
        Ok(Self {
            endpoint: Endpoint::new(url).map_err(|error| FailureKind::Unreachable.because(error))?,
            url: url.clone(),
            moved: OnceLock::new(),
            credentials,
            settings,
            session: OnceLock::new(),
            revision: OnceLock::new(),
        })
    }

    pub(crate) fn agree_on(&self, revision: Revision) {
        self.revision.get_or_init(|| revision);
    }

    /// Sends a request, and reads its own stream until the answer.
    pub(crate) async fn exchange(&self, id: u64, request: Json, router: &Router) -> Answer {
        let (head, body) = self.send(Method::POST, request.into_bytes()).await?.into_parts();
        if !head.status.is_success() {
            return Box::pin(self.refusal(id, head, body)).await;
        }
        if let (None, Some(session)) = (self.revision.get(), head.headers.get(SESSION_HEADER)) {
            self.session
                .get_or_init(|| HeaderValue::from_bytes(session.as_bytes()).expect("it was a header"));
        }
        let limit = self.settings.load().body_bytes;
        if has_content_type(&head.headers, sse::CONTENT_TYPE) {
            let mut events = body.events(limit);
            let answer = Box::pin(self.follow(&mut events, Some(id), router)).await?;
            events.release();
            return answer.ok_or_else(|| FailureKind::Lost.because("the stream ended before the answer"));
        }
        match Message::from_server(read_body(body, limit).await.map_err(unreadable)?) {
            Ok(Message::Response { id: answered, reply }) if answers(&answered, &reply, id) => Ok(reply),
            Ok(_) => Err(FailureKind::Rubbish.because("the answer is not the response to the request")),
            Err(invalid) => {
                Err(FailureKind::Rubbish.because(format_args!("the answer is not MCP: {invalid}")))
            }
        }
    }

    /// Sends a message that gets no answer.
    pub(crate) async fn tell(&self, message: Json) -> Result<(), Failure> {
        self.send(Method::POST, message.into_bytes()).await.map(|response| response.into_body().release())
    }

    pub(crate) async fn end_session(&self) {
        if self.session.get().is_some() {
            // It is a courtesy: the upstream expires sessions anyway.
            let _ = self.send(Method::DELETE, Bytes::new()).await;
        }
    }

    /// Holds open the stream on which the server speaks unasked, if it offers one.
    pub(crate) async fn listen(&self, router: &Router) {
        let (mut pause, mut offered) = (*RECONNECT.start(), false);
        loop {
            let opened = Instant::now();
            match self.send(Method::GET, Bytes::new()).await {
                Ok(response)
                    if response.status().is_success()
                        && has_content_type(response.headers(), sse::CONTENT_TYPE) =>
                {
                    offered = true;
                    let mut events = response.into_body().events(self.settings.load().body_bytes);
                    // However it ended, reading the lists again finds out what became of the server.
                    let _ = self.follow(&mut events, None, router).await;
                }
                Ok(response) if !offered && !response.status().is_server_error() => return,
                _ => {}
            }
            if offered {
                router.changed.notify_one();
            }
            pause = if opened.elapsed() > pause * 2 {
                *RECONNECT.start()
            } else {
                (pause * 2).min(*RECONNECT.end())
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Routes a stream's messages until it ends or answers the request `id`.
    async fn follow(
        &self,
        events: &mut Events,
        id: Option<u64>,
        router: &Router,
    ) -> Result<Option<Reply>, Failure> {
        while let Some(event) = events.next().await.map_err(unreadable)? {
            if !matches!(&*event.name, b"" | b"message") {
                continue;
            }
            match Message::from_server(event.data).map_err(|invalid| FailureKind::Rubbish.because(invalid))? {
                Message::Response { id: answered, reply }
                    if id.is_some_and(|id| answers(&answered, &reply, id)) =>
                {
                    return Ok(Some(reply));
                }
                message => {
                    if let Some(answer) = router.receive(message) {
                        self.tell(answer).await?;
                    }
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(None)
    }

    async fn send(&self, method: Method, body: Bytes) -> Result<Response<ReplyBody>, Failure> {
        let mut retried = false;
        loop {
            let credentials = match &self.credentials {
                Some(credentials) => Some((credentials, credentials.headers().await?)),
                None => None,
            };
            let mut request = self.request(method.clone(), body.clone());
            for (name, value) in credentials.iter().flat_map(|(_, headers)| headers.iter()) {
                request.headers_mut().insert(name, value.clone());
            }
            let response = self.endpoint.send(request).await.map_err(|error| match error {
                SendError::Unreachable(_) => FailureKind::Unreachable.because(error),
                SendError::Broken(_) => FailureKind::Lost.because(error),
            })?;
            let again = match (response.status().as_u16(), credentials) {
                (401, Some((credentials, headers))) => credentials.refused(&headers).await,
                (307 | 308, None) => self.adopt_redirect(response.headers()),
                _ => false,
            };
            if !again || std::mem::replace(&mut retried, true) {
                return Ok(response);
            }
        }
    }

    fn request(&self, method: Method, body: Bytes) -> http::Request<Bytes> {
        let has_body = !body.is_empty();
        let mut request = self.endpoint.request(method, body);
        if let Some(path) = self.moved.get() {
            *request.uri_mut() = path.clone();
        }
        let headers = request.headers_mut();
        headers.insert(
            header::ACCEPT,
            const { HeaderValue::from_static("application/json, text/event-stream") },
        );
        if has_body {
            headers.insert(header::CONTENT_TYPE, mesh_http::JSON);
        }
        if let Some(session) = self.session.get() {
            headers.insert(SESSION_HEADER, session.clone());
        }
        if let Some(revision) = self.revision.get() {
            headers.insert(VERSION_HEADER, HeaderValue::from_static(revision.as_str()));
        }
        request
    }

    fn location(&self, headers: &HeaderMap) -> Option<Url> {
        self.url.join(headers.get(header::LOCATION)?.to_str().ok()?).ok()
    }

    /// Python's servers send `/mcp` on to `/mcp/`, or the other way round.
    fn adopt_redirect(&self, headers: &HeaderMap) -> bool {
        let target = self.location(headers).filter(|target| target.origin() == self.url.origin());
        let path = target
            .and_then(|target| target[url::Position::BeforePath..url::Position::AfterQuery].parse().ok());
        path.is_some_and(|path| self.moved.set(path).is_ok())
    }

    /// Makes sense of a status other than success.
    async fn refusal(&self, id: u64, head: http::response::Parts, body: ReplyBody) -> Answer {
        let (status, has_session) = (head.status, self.session.get().is_some());
        let body = read_body(body, ERROR_BYTES).await.unwrap_or_default();
        let (answered, error) = match Message::from_server(body) {
            Ok(Message::Response { id: answered, reply: Reply::Error(error) }) => {
                (answered.as_u64() == Some(id), Some(error))
            }
            _ => (false, None),
        };
        let said = error.as_ref().map(|error| format!(": {}", error_message(error))).unwrap_or_default();
        let kind = match (status, error) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => FailureKind::Unauthorized,
            (StatusCode::NOT_FOUND, _) if has_session => FailureKind::SessionExpired,
            // The specification says 404, but the TypeScript SDK's examples answer 400, and many copy them.
            (StatusCode::BAD_REQUEST, _)
                if has_session && (!answered || said.to_lowercase().contains("session")) =>
            {
                FailureKind::SessionExpired
            }
            (_, Some(error)) if answered => return Ok(Reply::Error(error)),
            _ if status.is_redirection() => {
                let target =
                    self.location(&head.headers).map_or("nowhere".to_owned(), |url| names::shown_url(&url));
                let detail = format!(
                    "it redirects to {target}, which Mesh does not follow; use that URL if you trust it"
                );
                return Err(FailureKind::Unreachable.because(detail));
            }
            _ if status.is_client_error() || status == StatusCode::SERVICE_UNAVAILABLE => {
                FailureKind::Unreachable
            }
            _ => FailureKind::Lost,
        };
        Err(kind.because(format_args!("it answered HTTP {status}{said}")))
    }
}

/// A server that could not read a request answers it with an error that has no id.
fn answers(answered: &Json, reply: &Reply, id: u64) -> bool {
    answered.as_u64() == Some(id) || answered.is_null() && matches!(reply, Reply::Error(_))
}

fn unreadable(error: ReadError) -> Failure {
    let kind = match error {
        ReadError::TooLarge(_) => FailureKind::TooLarge,
        ReadError::Broken(_) => FailureKind::Lost,
    };
    kind.because(format_args!("the answer {error}"))
}
