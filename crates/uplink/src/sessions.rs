//! The MCP sessions that one connection carries. Core opens them, and either side may close one.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use http::HeaderMap;
use mesh_mcp::{Carrier, Client, Duplex, Offer, Transport};
use mesh_upstream::{Dialer, Redactor};
use mesh_wire::{
    Json,
    pod::{hub, method},
    relay::{Era, Failure, FailureKind},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;

/// The pod has started its server once already, to make its card, so nothing is left to download.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Sessions {
    /// Records for the pod.
    outbox: mpsc::Sender<String>,
    has_cheap_sessions: bool,
    open: Mutex<Open>,
    redactor: Redactor,
}

#[derive(Default)]
struct Open {
    last_id: u64,
    by_id: HashMap<u64, Arc<Duplex>>,
}

fn disconnected() -> Failure {
    FailureKind::Unreachable.because("the pod has disconnected")
}

impl Sessions {
    pub(crate) fn new(outbox: mpsc::Sender<String>, has_cheap_sessions: bool) -> Arc<Self> {
        Arc::new(Self { outbox, has_cheap_sessions, open: Mutex::default(), redactor: Redactor::new([]) })
    }

    async fn open(self: &Arc<Self>) -> Result<Transport, Failure> {
        let room = self.outbox.reserve().await.map_err(|_| disconnected())?;
        let mut open = self.open.lock();
        open.last_id += 1;
        let id = open.last_id;
        let (transport, duplex) =
            Duplex::new(Arc::new(Session { id, outbox: self.outbox.clone(), all: Arc::downgrade(self) }));
        open.by_id.insert(id, Arc::new(duplex));
        room.send(hub::invocation(None, method::OPEN, &[&Json::of(&id)]));
        Ok(transport)
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<Duplex>> {
        self.open.lock().by_id.get(&id).cloned()
    }

    /// Calls that were under way may have run, so their outcome is unknown.
    pub(crate) fn end_all(&self, reason: &str) {
        let open = std::mem::take(&mut self.open.lock().by_id);
        open.values().for_each(|duplex| duplex.end(FailureKind::Lost.because(reason)));
    }
}

#[async_trait]
impl Dialer for Sessions {
    fn eras(&self) -> &'static [Era] {
        if self.has_cheap_sessions { &[Era::Modern, Era::Legacy] } else { &[Era::Legacy, Era::Modern] }
    }

    async fn dial(self: &Arc<Self>, offer: Offer<'_>) -> Result<Client, Failure> {
        let handshake = async {
            match self.has_cheap_sessions {
                true => Client::connect(self.open().await?, offer).await,
                false => Client::connect_afresh(|| self.open(), offer).await,
            }
        };
        let silent = |_| {
            FailureKind::Silent.because(format_args!(
                "it is connected, but did not answer MCP's handshake within {HANDSHAKE_TIMEOUT:?}"
            ))
        };
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(silent)?
    }

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

/// The client's way to the pod. Dropping it closes the session there.
struct Session {
    id: u64,
    outbox: mpsc::Sender<String>,
    all: Weak<Sessions>,
}

#[async_trait]
impl Carrier for Session {
    async fn carry(&self, message: Json, headers: Option<HeaderMap>) -> Result<(), Failure> {
        let room = self.outbox.reserve().await.map_err(|_| disconnected())?;
        let headers = headers.map_or(Json::NULL, |headers| {
            Json::object(|written| {
                headers.iter().for_each(|(name, value)| {
                    _ = written.string(name.as_str(), value.to_str().unwrap_or_default())
                })
            })
        });
        room.send(hub::invocation(None, method::MCP, &[&Json::of(&self.id), &message, &headers]));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let closed = self.all.upgrade().and_then(|all| all.open.lock().by_id.remove(&self.id));
        if closed.is_some() {
            let (outbox, close) =
                (self.outbox.clone(), hub::invocation(None, method::CLOSE, &[&Json::of(&self.id)]));
            tokio::spawn(async move { outbox.send(close).await });
        }
    }
}
