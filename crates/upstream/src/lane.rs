//! One session's place: it is opened when first needed, and again whenever it is lost.

use std::sync::Arc;

use mesh_mcp::Client;
use mesh_wire::relay::{Failure, FailureKind};
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Lane {
    session: Mutex<Option<Arc<Client>>>,
    /// Held while dialling. It keeps the last failure for those who waited through that attempt.
    dialling: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

impl Lane {
    pub(crate) fn holding(client: Arc<Client>) -> Self {
        Self { session: Mutex::new(Some(client)), ..Self::default() }
    }

    /// The latest session, open or not.
    pub(crate) fn latest(&self) -> Option<Arc<Client>> {
        self.session.lock().clone()
    }

    pub(crate) fn open(&self) -> Option<Arc<Client>> {
        self.latest().filter(|client| client.is_open())
    }

    pub(crate) async fn session<F>(&self, dial: impl FnOnce() -> F) -> Result<Arc<Client>, Failure>
    where
        F: Future<Output = Result<Client, Failure>>,
    {
        match self.open() {
            Some(client) => Ok(client),
            None => Box::pin(self.dial(dial())).await,
        }
    }

    async fn dial(
        &self,
        dial: impl Future<Output = Result<Client, Failure>>,
    ) -> Result<Arc<Client>, Failure> {
        let asked = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(client) = self.open() {
            return Ok(client);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(failure.clone());
        }
        match dial.await {
            Ok(client) => Ok(self.session.lock().insert(Arc::new(client)).clone()),
            Err(mut failure) => {
                // Whatever became of the handshake, the caller's own request was never sent.
                if matches!(failure.kind, FailureKind::Lost | FailureKind::SessionExpired) {
                    failure.kind = FailureKind::Unreachable;
                }
                Err(last_failure.insert((Instant::now(), failure)).1.clone())
            }
        }
    }

    /// Ends the session, unless another lane or a call still has it.
    pub(crate) async fn close(&self) {
        let client = self.session.lock().take();
        if let Some(client) = client.filter(|client| Arc::strong_count(client) == 1) {
            client.close().await;
        }
    }
}
