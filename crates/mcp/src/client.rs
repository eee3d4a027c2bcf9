//! One session with an MCP server, over any transport.

use std::{collections::HashSet, sync::Arc, time::Duration};

use mesh_wire::{
    Json, Object, VERSION,
    json::Writer,
    relay::{Failure, FailureKind, Listener, Reply, error_message},
};
use tokio::sync::mpsc;

use crate::{
    HttpTransport, Revision, notification, request,
    router::{Answer, Router},
};

const MAX_PAGES: usize = 10_000;
/// How long a message that nobody waits for may take.
const COURTESY: Duration = Duration::from_secs(10);

/// The way to a server, before the handshake.
pub struct Transport {
    link: Link,
    router: Arc<Router>,
}

#[derive(Clone)]
enum Link {
    Http(Arc<HttpTransport>),
    Duplex(mpsc::Sender<Json>),
}

impl Transport {
    pub fn http(transport: HttpTransport) -> Self {
        Self { link: Link::Http(Arc::new(transport)), router: Arc::default() }
    }

    pub(crate) fn duplex(router: Arc<Router>, outbox: mpsc::Sender<Json>) -> Self {
        Self { link: Link::Duplex(outbox), router }
    }
}

impl Link {
    async fn tell(&self, message: Json) -> Result<(), Failure> {
        match self {
            Self::Http(http) => http.tell(message).await,
            Self::Duplex(outbox) => outbox.send(message).await.map_err(|_| gone()),
        }
    }
}

fn gone() -> Failure {
    FailureKind::SessionExpired.because("the connection closed")
}

/// Dropping it ends the session.
pub struct Client {
    link: Link,
    router: Arc<Router>,
    capabilities: Object,
}

impl Client {
    pub async fn connect(Transport { link, router }: Transport) -> Result<Self, Failure> {
        let mut client = Self { link, router, capabilities: Object::default() };
        let mut hello = client
            .ask("initialize", |params| {
                params.string("protocolVersion", Revision::LATEST.as_str()).object("capabilities", |_| {});
                params.object("clientInfo", |info| {
                    info.string("name", "mesh").string("version", VERSION);
                });
            })
            .await?;
        let spoken = hello.get_str("protocolVersion").unwrap_or_default();
        let revision = Revision::parse(spoken.as_bytes()).ok_or_else(|| {
            FailureKind::Rubbish.because(format_args!("it speaks the unknown revision {spoken:?}"))
        })?;
        client.capabilities = hello.take_object("capabilities").unwrap_or_default();
        if let Link::Http(http) = &client.link {
            http.agree_on(revision);
        }
        client.link.tell(notification("notifications/initialized", |_| {})).await?;
        if let Link::Http(http) = client.link.clone() {
            let router = client.router.clone();
            tokio::spawn(async move { router.closed.run_until_cancelled(http.listen(&router)).await });
        }
        Ok(client)
    }

    pub fn offers(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }

    /// Relays a request of about `payload` bytes. `params` is given the progress token to put in `_meta`.
    /// Dropping the future cancels the request upstream.
    pub async fn request(
        &self,
        method: &str,
        payload: usize,
        params: impl FnOnce(&mut Writer, u64),
        listener: Option<Arc<dyn Listener>>,
    ) -> Answer {
        let (id, answer) = self.router.expect(listener)?;
        let mut pending = Pending { client: self, id, cancellable: method != "initialize" };
        let message = request(id, method, payload, |writer| params(writer, id));
        let answer = match &self.link {
            Link::Http(http) => http.exchange(id, message, &self.router).await,
            Link::Duplex(_) => match self.link.tell(message).await {
                Ok(()) => answer.await.unwrap_or_else(|_| Err(gone())),
                Err(failure) => Err(failure),
            },
        };
        pending.cancellable &= answer.as_ref().is_err_and(|failure| {
            matches!(failure.kind, FailureKind::Lost | FailureKind::Rubbish | FailureKind::TooLarge)
        });
        answer
    }

    /// A request of Mesh's own, to which an error is no answer.
    async fn ask(&self, method: &str, params: impl FnOnce(&mut Writer)) -> Result<Object, Failure> {
        match self.request(method, 0, |writer, _| params(writer), None).await? {
            Reply::Result(result) => Ok(result),
            Reply::Error(error) => {
                Err(FailureKind::Rubbish
                    .because(format_args!("it refused {method}: {}", error_message(&error))))
            }
        }
    }

    /// Every page of a list, whose items stand under `key` and take at most `limit` bytes together.
    pub async fn list(&self, method: &str, key: &'static str, limit: usize) -> Result<Vec<Json>, Failure> {
        let (mut items, mut size, mut seen, mut cursor) = (Vec::new(), 0, HashSet::new(), None);
        while size <= limit && seen.len() < MAX_PAGES {
            let mut page = self
                .ask(method, |params| {
                    if let Some(cursor) = &cursor {
                        params.raw("cursor", cursor);
                    }
                })
                .await?;
            size += page.size();
            items.extend(page.take_array(key).map_err(|error| FailureKind::Rubbish.because(error))?);
            cursor = page.get("nextCursor").filter(|&next| seen.insert(next.clone())).cloned();
            if cursor.is_none() && size <= limit {
                return Ok(items);
            }
        }
        Err(FailureKind::TooLarge
            .because(format_args!("{method} goes on past {limit} bytes or {MAX_PAGES} pages")))
    }

    /// Waits until the server's lists may have changed, or the session has ended and why.
    pub async fn changed(&self) -> Result<(), Failure> {
        self.router.closed.run_until_cancelled(self.router.changed.notified()).await;
        self.router.ended().map_or(Ok(()), Err)
    }

    /// Takes no more requests. Those under way on HTTP may still finish.
    pub fn expire(&self, why: Failure) {
        self.router.end(why);
    }

    pub fn is_open(&self) -> bool {
        self.router.ended().is_none()
    }

    /// Ends the session, and tells the server.
    pub async fn close(&self) {
        self.router.end(gone());
        if let Link::Http(http) = &self.link {
            let _ = tokio::time::timeout(COURTESY, http.end_session()).await;
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.router.end(gone());
    }
}

/// A request that was sent. If it is given up, the server is told.
struct Pending<'a> {
    client: &'a Client,
    id: u64,
    cancellable: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.client.router.forget(self.id) && self.cancellable {
            let cancel = notification("notifications/cancelled", |params| {
                params.number("requestId", self.id).string("reason", "the caller stopped waiting");
            });
            let link = self.client.link.clone();
            tokio::spawn(tokio::time::timeout(COURTESY, async move { link.tell(cancel).await }));
        }
    }
}
