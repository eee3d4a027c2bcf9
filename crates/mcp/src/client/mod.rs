//! One session with an MCP server, over any transport and in either era.

mod handshake;
mod inventory;
mod relay;
mod subscribe;
mod tasks;

use std::{sync::Arc, time::Duration};

pub use handshake::Offer;
use http::HeaderMap;
use mesh_wire::{
    Json, Object, PrincipalId,
    json::Writer,
    relay::{Era, Failure, FailureKind, Noticed, Reply, error_message},
};
pub use relay::Relayed;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    Carrier, HttpTransport, Revision, meta, mirror, notification, request,
    router::{Answer, Router},
};

/// How long a message that nobody waits for may take.
const COURTESY: Duration = Duration::from_secs(10);
const RECONNECT: std::ops::RangeInclusive<Duration> = Duration::from_millis(250)..=Duration::from_secs(60);

/// The way to a server, before the handshake.
pub struct Transport {
    link: Link,
    router: Arc<Router>,
}

#[derive(Clone)]
enum Link {
    Http(Arc<HttpTransport>),
    Duplex(Arc<dyn Carrier>),
}

impl Transport {
    pub fn http(transport: HttpTransport) -> Self {
        Self { link: Link::Http(Arc::new(transport)), router: Arc::default() }
    }

    pub(crate) fn duplex(router: Arc<Router>, carrier: Arc<dyn Carrier>) -> Self {
        Self { link: Link::Duplex(carrier), router }
    }
}

fn gone() -> Failure {
    FailureKind::SessionExpired.because("the connection closed")
}

/// Dropping it ends the session.
pub struct Client {
    channel: Channel,
    /// What the server said of itself in the handshake.
    hello: Object,
}

/// What the session's own tasks share with it.
#[derive(Clone)]
struct Channel {
    link: Link,
    router: Arc<Router>,
    era: Era,
}

/// One request.
struct Outgoing<'a> {
    method: &'a str,
    /// What `Mcp-Name` repeats, for the methods that have one.
    name: &'a str,
    params: &'a (dyn Fn(&mut Writer) + Sync),
    /// Whose call it is part of. Mesh's own requests have none.
    call: Option<&'a Relayed<'a>>,
    /// Declare the tasks extension to a modern server.
    takes_tasks: bool,
}

impl<'a> Outgoing<'a> {
    fn new(method: &'a str, params: &'a (dyn Fn(&mut Writer) + Sync), call: Option<&'a Relayed<'a>>) -> Self {
        Self { method, name: "", params, call, takes_tasks: false }
    }
}

impl Channel {
    /// Dropping the future cancels the request upstream.
    async fn send(&self, outgoing: Outgoing<'_>) -> Answer {
        let caller = outgoing.call.map(|call| (call.principal, &call.listener));
        let (sender, receiver) = matches!(self.link, Link::Duplex(_)).then(oneshot::channel).unzip();
        let id = self.router.expect(caller, sender)?;
        // For a modern server on HTTP, closing the stream is the cancellation.
        let is_told = outgoing.method != "initialize" && (self.era == Era::Legacy || receiver.is_some());
        let mut pending = Pending { channel: self, id, is_told };

        let message = request(id, outgoing.method, outgoing.call.map_or(0, |call| call.payload), |params| {
            if outgoing.call.is_some() || self.era == Era::Modern {
                params.object("_meta", |meta| self.write_meta(meta, id, &outgoing));
            }
            (outgoing.params)(params);
        });
        let headers = self.headers(&outgoing);
        let answer = match &self.link {
            Link::Http(http) => http.exchange(id, message, headers, &self.router).await,
            Link::Duplex(carrier) => {
                match carrier.carry(message, headers).await.and(receiver.ok_or_else(gone)) {
                    Ok(receiver) => receiver
                        .await
                        .unwrap_or_else(|_| Err(FailureKind::Lost.because("the connection closed"))),
                    Err(failure) => Err(failure),
                }
            }
        };
        let may_still_run = |failure: &Failure| {
            matches!(failure.kind, FailureKind::Lost | FailureKind::Rubbish | FailureKind::TooLarge)
        };
        pending.is_told &= answer.as_ref().is_err_and(may_still_run);
        answer
    }

    fn write_meta(&self, written: &mut Writer, id: u64, Outgoing { call, takes_tasks, .. }: &Outgoing) {
        if let Some(call) = call {
            (call.meta)(written);
            written.number("progressToken", id);
        }
        if self.era == Era::Modern {
            written
                .string(meta::PROTOCOL_VERSION, Revision::MODERN.as_str())
                .raw(meta::CLIENT_INFO, &meta::MESH);
            written.object(meta::CLIENT_CAPABILITIES, |capabilities| {
                call.iter().for_each(|call| call.write_capabilities(capabilities));
                if *takes_tasks {
                    capabilities.value("extensions", &serde_json::json!({ meta::TASKS: {} }));
                }
            });
            if let Some(level) = call.and_then(|call| call.abilities.log_level) {
                written.value(meta::LOG_LEVEL, &level);
            }
        }
    }

    fn headers(&self, Outgoing { method, name, call, .. }: &Outgoing) -> Option<HeaderMap> {
        (self.era == Era::Modern).then(|| {
            let mut headers = HeaderMap::with_capacity(4);
            headers.insert(mirror::METHOD, mirror::encode(method));
            headers.extend(mirror::name_key(method).map(|_| (mirror::NAME, mirror::encode(name))));
            let marked = call.iter().filter(|_| *method == "tools/call").flat_map(|call| &call.mirrored);
            headers.extend(marked.filter_map(|(mark, argument)| mirror::parameter(mark, argument)));
            headers
        })
    }

    async fn tell(&self, message: Json) -> Result<(), Failure> {
        match &self.link {
            Link::Http(http) => http.tell(message).await,
            Link::Duplex(carrier) => carrier.carry(message, None).await,
        }
    }

    /// A request of Mesh's own, to which an error is no answer.
    async fn ask(&self, method: &str, params: impl Fn(&mut Writer) + Sync) -> Result<Object, Failure> {
        match self.send(Outgoing::new(method, &params, None)).await? {
            Reply::Result(result) => Ok(result),
            Reply::Error(error) => {
                Err(FailureKind::Refused
                    .because(format_args!("it refused {method}: {}", error_message(&error))))
            }
        }
    }

    /// Sends a request that names one thing, without waiting for it.
    fn send_later(&self, method: &'static str, key: &'static str, name: String) {
        let channel = self.clone();
        tokio::spawn(tokio::time::timeout(COURTESY, async move {
            let params = |params: &mut Writer| _ = params.string(key, &name);
            channel
                .send(Outgoing { name: &name, takes_tasks: true, ..Outgoing::new(method, &params, None) })
                .await
        }));
    }

    /// Holds open the stream on which the server announces changes, for as long as it offers one.
    async fn listen(self, wanted: Json) {
        let (mut pause, mut was_offered) = (*RECONNECT.start(), false);
        loop {
            let opened = Instant::now();
            let ended = match (&self.link, self.era) {
                (_, Era::Modern) => self
                    .ask("subscriptions/listen", |params| _ = params.raw("notifications", &wanted))
                    .await
                    .map(drop),
                (Link::Http(http), Era::Legacy) => http.listen(&self.router).await,
                (Link::Duplex(_), Era::Legacy) => return,
            };
            match ended.map_err(|failure| failure.kind) {
                Err(FailureKind::Refused | FailureKind::Unauthorized) if !was_offered => return,
                Err(FailureKind::Unreachable) if !was_offered => {}
                _ => {
                    // Reading the lists again finds what was missed, or what became of the server.
                    was_offered = true;
                    self.router.changed.notify_one();
                }
            }
            pause = if opened.elapsed() > pause * 2 {
                *RECONNECT.start()
            } else {
                (pause * 2).min(*RECONNECT.end())
            };
            tokio::time::sleep(pause).await;
        }
    }
}

impl Client {
    pub fn era(&self) -> Era {
        self.channel.era
    }

    /// Waits until the server's lists may have changed, or the session has ended and why.
    pub async fn changed(&self) -> Result<Noticed, Failure> {
        let router = &self.channel.router;
        router.closed.run_until_cancelled(router.changed.notified()).await;
        router.ended().map_or_else(|| Ok(router.take_noticed()), Err)
    }

    /// Any answer will do, an error too.
    pub async fn ping(&self) -> Result<(), Failure> {
        let method = if self.era() == Era::Legacy { "ping" } else { "server/discover" };
        self.channel.send(Outgoing::new(method, &|_| {}, None)).await.map(drop)
    }

    /// Whether the server has asked a caller something without saying for which call.
    pub fn asks_unattributed(&self) -> bool {
        self.channel.router.asks_unattributed()
    }

    pub fn has_served_only(&self, principal: PrincipalId) -> bool {
        self.channel.router.has_served_only(principal)
    }

    /// Takes no more requests. Those under way on HTTP may still finish.
    pub fn expire(&self, why: Failure) {
        self.channel.router.end(why);
    }

    pub fn is_open(&self) -> bool {
        self.channel.router.ended().is_none()
    }

    /// Ends the session, and tells the server.
    pub async fn close(&self) {
        self.expire(gone());
        if let Link::Http(http) = &self.channel.link {
            let _ = tokio::time::timeout(COURTESY, http.end_session()).await;
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.expire(gone());
    }
}

/// A request that was sent. If it is given up, the server is told.
struct Pending<'a> {
    channel: &'a Channel,
    id: u64,
    is_told: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.channel.router.forget(self.id) && self.is_told {
            let cancel = notification("notifications/cancelled", |params| {
                params.number("requestId", self.id).string("reason", "the caller stopped waiting");
            });
            let channel = self.channel.clone();
            tokio::spawn(tokio::time::timeout(COURTESY, async move { channel.tell(cancel).await }));
        }
    }
}
