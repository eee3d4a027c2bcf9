//! The connector contract over an MCP session, which is opened again whenever it is lost.

use std::sync::Arc;

use async_trait::async_trait;
use mesh_mcp::Client;
use mesh_tools::{Connector, Diagnostics, Permit, Request};
use mesh_wire::{
    Json, LiveSettings,
    json::Writer,
    relay::{Failure, FailureKind, Listener, Reply},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::redact::Redactor;

/// What differs between transports.
#[async_trait]
pub(crate) trait Dialer: Send + Sync {
    /// Opens a session, handshake included, in bounded time.
    async fn dial(&self) -> Result<Client, Failure>;

    /// Waits until nothing is left of the sessions that were dropped.
    async fn settle(&self) {}

    fn redactor(&self) -> &Redactor;

    fn diagnostics(&self) -> Diagnostics {
        Diagnostics::default()
    }
}

pub(crate) struct McpConnector<D> {
    dialer: D,
    settings: LiveSettings,
    session: Mutex<Option<Arc<Client>>>,
    /// Held while dialling. It keeps the last failure for those who waited through that attempt.
    dialling: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

impl<D: Dialer> McpConnector<D> {
    pub(crate) fn new(dialer: D, settings: LiveSettings) -> Self {
        Self { dialer, settings, session: Mutex::default(), dialling: tokio::sync::Mutex::default() }
    }

    fn open_session(&self) -> Option<Arc<Client>> {
        self.session.lock().clone().filter(|client| client.is_open())
    }

    async fn session(&self) -> Result<Arc<Client>, Failure> {
        if let Some(client) = self.open_session() {
            return Ok(client);
        }
        let asked = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(client) = self.open_session() {
            return Ok(client);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(failure.clone());
        }
        match self.dialer.dial().await {
            Ok(client) => Ok(self.session.lock().insert(Arc::new(client)).clone()),
            Err(mut failure) => {
                // Whatever became of the handshake, the caller's own request was never sent.
                if matches!(failure.kind, FailureKind::Lost | FailureKind::SessionExpired) {
                    failure.kind = FailureKind::Unreachable;
                }
                Err(last_failure.insert((Instant::now(), self.redacted(failure))).1.clone())
            }
        }
    }

    /// Runs `request` on the session, and once more on a new one if the upstream had forgotten the first.
    async fn on_session<T, F>(&self, request: impl Fn(Arc<Client>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut is_first_try = true;
        loop {
            let client = self.session().await?;
            match request(client.clone()).await {
                Err(failure) if failure.kind == FailureKind::SessionExpired && is_first_try => {
                    client.expire(failure)
                }
                outcome => return outcome.map_err(|failure| self.redacted(failure)),
            }
            is_first_try = false;
        }
    }

    fn redacted(&self, failure: Failure) -> Failure {
        failure.kind.because(self.dialer.redactor().apply(&failure.detail))
    }
}

#[async_trait]
impl<D: Dialer> Connector for McpConnector<D> {
    async fn connect(&self) -> Result<(), Failure> {
        self.session().await.map(drop)
    }

    async fn list_tools(&self) -> Result<Vec<Json>, Failure> {
        let limit = self.settings.load().body_bytes;
        self.on_session(|client| async move {
            match client.list("tools/list", "tools", limit).await {
                // Some servers have tools without declaring them, so all are asked.
                Err(failure) if failure.kind == FailureKind::Rubbish && !client.offers("tools") => {
                    Ok(Vec::new())
                }
                listed => listed,
            }
        })
        .await
    }

    async fn call(
        &self,
        permit: &Permit<'_>,
        request: &Request,
        listener: Arc<dyn Listener>,
    ) -> Result<Reply, Failure> {
        let params = |params: &mut Writer, progress_token: u64| {
            params.string("name", permit.tool()).members(&request.unknown);
            params.object("_meta", |meta| {
                permit.write_scope(meta.members(&request.meta).number("progressToken", progress_token))
            });
            params.object("arguments", |arguments| {
                arguments.members(&request.arguments);
            });
        };
        let (payload, listener) = (request.arguments.size() + 256, &listener);
        self.on_session(|client| async move {
            client.request("tools/call", payload, params, Some(listener.clone())).await
        })
        .await
    }

    async fn changed(&self) -> Result<(), Failure> {
        let Some(client) = self.session.lock().clone() else { return Ok(()) };
        match client.changed().await {
            Err(failure) if failure.kind != FailureKind::SessionExpired => Err(self.redacted(failure)),
            _ => Ok(()),
        }
    }

    async fn disconnect(&self) {
        let client = self.session.lock().take();
        if let Some(client) = client {
            client.close().await;
        }
        self.dialer.settle().await;
    }

    fn diagnostics(&self) -> Diagnostics {
        self.dialer.diagnostics()
    }
}
