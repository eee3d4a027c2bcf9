//! The server's end of a session that is carried by something else, such as a pod's connection to Core.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use mesh_wire::{
    Json,
    relay::{Failure, FailureKind, Reply},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use crate::{
    Carrier, Duplex, HttpTransport, Line, Lines, Message, Revision, Transport, duplex::response_id,
    http::Sink, response,
};

const QUEUE: usize = 256;
/// Core's own limit is lower unless an admin raises it.
const MAX_LINE_BYTES: usize = 128 * 1024 * 1024;

/// A client's message, with the headers that it would have on HTTP if it is a modern one.
pub type Inbound = (Json, Option<HeaderMap>);

#[derive(Debug)]
pub enum Outbound {
    /// As the server wrote it, with the request that it belongs to if the transport says so.
    Message(Bytes, Option<u64>),
    /// The request with this id gets no answer.
    Failed(u64, Failure),
}

/// The session is over when `inbound` ends.
pub struct Tunnel {
    pub inbound: mpsc::Receiver<Inbound>,
    pub outbound: mpsc::Sender<Outbound>,
}

#[async_trait]
impl Carrier for mpsc::Sender<Inbound> {
    async fn carry(&self, message: Json, headers: Option<HeaderMap>) -> Result<(), Failure> {
        self.send((message, headers))
            .await
            .map_err(|_| FailureKind::SessionExpired.because("the session closed"))
    }
}

impl Tunnel {
    /// Also returns the carrier's ends.
    pub fn new() -> (Self, mpsc::Sender<Inbound>, mpsc::Receiver<Outbound>) {
        // What a server writes may be large, so little of it waits here.
        let ((to_server, inbound), (outbound, from_server)) = (mpsc::channel(QUEUE), mpsc::channel(2));
        (Self { inbound, outbound }, to_server, from_server)
    }

    /// A client's transport to whatever `serve` puts on a tunnel, in this process.
    pub fn local<F: Future<Output = Result<(), Failure>> + Send + 'static>(
        serve: impl FnOnce(Self) -> F,
    ) -> Transport {
        let (tunnel, to_server, mut from_server) = Self::new();
        let ((transport, duplex), serving) = (Duplex::new(Arc::new(to_server)), tokio::spawn(serve(tunnel)));
        tokio::spawn(async move {
            while let Some(outbound) = from_server.recv().await {
                match outbound {
                    Outbound::Message(bytes, origin) => drop(duplex.receive(bytes, origin)),
                    Outbound::Failed(id, failure) => duplex.fail(id, failure),
                }
            }
            if let Ok(Err(failure)) = serving.await {
                duplex.end(failure);
            }
        });
        transport
    }

    /// Joins the tunnel to a server that reads and writes lines. Returns when either side ends.
    pub async fn to_pipes(
        mut self,
        mut input: impl AsyncWrite + Unpin,
        output: impl AsyncRead + Unpin,
    ) -> std::io::Result<()> {
        let writing = async {
            while let Some((message, _)) = self.inbound.recv().await {
                let mut line = Vec::with_capacity(message.size() + 1);
                message.write_line(&mut line);
                input.write_all(&line).await?;
            }
            Ok(())
        };
        let reading = async {
            let mut lines = Lines::new(output);
            while let Some(line) = lines.next(|| MAX_LINE_BYTES).await? {
                let outbound = match line {
                    Line::Whole(line) if line.trim_ascii().is_empty() => continue,
                    Line::Whole(line) => Some(Outbound::Message(line, None)),
                    Line::TooLong { head, tail } => response_id(&head, &tail).map(|id| {
                        Outbound::Failed(id, FailureKind::TooLarge.because("a line on stdout is too long"))
                    }),
                };
                if let Some(outbound) = outbound {
                    let _ = self.outbound.send(outbound).await;
                }
            }
            Ok(())
        };
        tokio::select! {
            written = writing => written,
            read = reading => read,
            () = self.outbound.closed() => Ok(()),
        }
    }

    /// Joins the tunnel to a server on Streamable HTTP, until the client ends the session.
    pub async fn to_http(mut self, http: HttpTransport) {
        let (http, mut tasks, mut requests) =
            (Arc::new(http), JoinSet::new(), HashMap::<u64, (AbortHandle, bool)>::new());
        while let Some((message, headers)) = self.inbound.recv().await {
            while tasks.try_join_next().is_some() {}
            requests.retain(|_, (request, _)| !request.is_finished());
            let (server, outbound) = (http.clone(), self.outbound.clone());
            match Message::from_client(message.clone().into_bytes()) {
                Ok(Message::Request { id, method, .. }) => {
                    let (Some(id), is_modern) = (id.as_u64(), headers.is_some()) else { continue };
                    if is_modern || method == "initialize" {
                        http.speak(is_modern.then_some(Revision::MODERN));
                    }
                    requests.insert(
                        id,
                        (tasks.spawn(forward(server, id, message, headers, outbound)), is_modern),
                    );
                }
                Ok(Message::Notification { method, params }) => {
                    let cancelled = params.get("requestId").and_then(|id| requests.remove(&id.as_u64()?));
                    cancelled.iter().for_each(|(request, _)| request.abort());
                    if method == "notifications/initialized" {
                        // No request may overtake it.
                        let _ = http.tell(message).await;
                        tasks.spawn(listen(server, outbound));
                    } else if cancelled.is_none_or(|(_, is_modern)| !is_modern) {
                        tasks.spawn(async move { drop(server.tell(message).await) });
                    }
                }
                _ => drop(tasks.spawn(async move { drop(server.tell(message).await) })),
            }
        }
        drop(tasks);
        http.end_session().await;
    }
}

#[async_trait]
impl Sink for mpsc::Sender<Outbound> {
    async fn take(&self, _: &Arc<HttpTransport>, raw: Bytes, _: Message, origin: Option<u64>) {
        let _ = self.send(Outbound::Message(raw, origin)).await;
    }
}

async fn forward(
    http: Arc<HttpTransport>,
    id: u64,
    request: Json,
    headers: Option<HeaderMap>,
    outbound: mpsc::Sender<Outbound>,
) {
    let answer = http.exchange(id, request, headers, &outbound).await;
    if let (Ok(Reply::Result(hello)), None) = (&answer, http.spoken()) {
        http.speak(hello.get_str("protocolVersion").and_then(|version| Revision::parse(version.as_bytes())));
    }
    let answer = answer.map(|reply| Outbound::Message(response(&Json::of(&id), &reply).into_bytes(), None));
    let _ = outbound.send(answer.unwrap_or_else(|failure| Outbound::Failed(id, failure))).await;
}

async fn listen(http: Arc<HttpTransport>, outbound: mpsc::Sender<Outbound>) {
    while !matches!(http.listen(&outbound).await, Err(Failure { kind: FailureKind::Refused, .. })) {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    }
}
