//! The connector contract over MCP sessions, and which session a call goes to.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use futures_util::future::join_all;
use mesh_mcp::{Client, Offer, Relayed};
use mesh_tools::{Connector, Diagnostics, Permit, Request, SessionPolicy};
use mesh_wire::{
    LiveSettings,
    api::SessionMode,
    relay::{Era, Failure, FailureKind, Inventory, Listener, Noticed, Reply},
};

use crate::{lane::Lane, private::PrivateLanes, redact::Redactor};

/// What differs between transports.
#[async_trait]
pub trait Dialer: Send + Sync {
    /// The eras to try, in order. If the first is the modern one, sessions are taken to be cheap, and a
    /// server of both eras gets a legacy one as well.
    fn eras(&self) -> &'static [Era];

    /// Opens a session, handshake included, in bounded time.
    async fn dial(self: &Arc<Self>, offer: Offer<'_>) -> Result<Client, Failure>;

    /// Waits until nothing is left of the sessions that were dropped.
    async fn settle(&self) {}

    fn redactor(&self) -> &Redactor;

    fn diagnostics(&self) -> Diagnostics {
        Diagnostics::default()
    }
}

pub struct McpConnector<D> {
    dialer: Arc<D>,
    policy: SessionPolicy,
    settings: LiveSettings,
    /// It reads the lists, and takes every call that has no reason to go elsewhere.
    main: Lane,
    /// For a server of both eras. Its tools may ask a legacy client in ways that the modern era has dropped.
    legacy: Lane,
    refuses_legacy: AtomicBool,
    private: Arc<PrivateLanes>,
    /// Set once the server has asked a question that a shared session cannot attribute.
    has_outgrown_sharing: AtomicBool,
}

/// The session for one call, and the private lane that is in use for as long as this is held.
type Chosen = (Arc<Client>, Option<Arc<Lane>>);

impl<D: Dialer> McpConnector<D> {
    pub fn new(dialer: Arc<D>, policy: SessionPolicy, settings: LiveSettings) -> Self {
        Self {
            dialer,
            policy,
            private: PrivateLanes::new(settings.clone()),
            settings,
            main: Lane::default(),
            legacy: Lane::default(),
            refuses_legacy: AtomicBool::new(false),
            has_outgrown_sharing: AtomicBool::new(false),
        }
    }

    /// Asks the server for any sign of life.
    pub async fn ping(&self) -> Result<(), Failure> {
        let client = self.main_session().await?;
        let outcome = client.ping().await;
        if Self::should_repeat(&client, &outcome, &mut true) {
            self.main_session().await.map(drop)
        } else {
            outcome
        }
    }

    async fn session(&self, lane: &Lane, eras: &[Era]) -> Result<Arc<Client>, Failure> {
        let session =
            lane.session(|| self.dialer.dial(Offer { eras, roots: self.policy.passes_roots })).await;
        session.map_err(|failure| self.redacted(failure))
    }

    async fn main_session(&self) -> Result<Arc<Client>, Failure> {
        self.session(&self.main, self.dialer.eras()).await
    }

    async fn choose(&self, call: &Relayed<'_>) -> Result<Chosen, Failure> {
        let main = self.main_session().await?;
        let has_cheap_sessions = self.dialer.eras().first() == Some(&Era::Modern);
        if main.era() == Era::Legacy || !has_cheap_sessions {
            return self.shared_or_private(call, main).await;
        }
        // A modern server on HTTP keeps nothing between requests, so there is nothing to keep apart.
        if call.abilities.era == Era::Legacy
            && !self.refuses_legacy.load(Relaxed)
            && call.abilities.can_be_asked()
        {
            match self.session(&self.legacy, &[Era::Legacy]).await {
                Ok(legacy) => return self.shared_or_private(call, legacy).await,
                Err(failure) => self.refuses_legacy.store(failure.kind == FailureKind::Refused, Relaxed),
            }
        }
        Ok((main, None))
    }

    async fn shared_or_private(&self, call: &Relayed<'_>, shared: Arc<Client>) -> Result<Chosen, Failure> {
        if !self.is_private(&shared) {
            return Ok((shared, None));
        }
        // Whoever has had the shared session alone keeps it, and the state in it.
        let is_inherited = shared.has_served_only(call.principal);
        let lane = self.private.lane(call.principal, || {
            if is_inherited { Lane::holding(shared.clone()) } else { Lane::default() }
        })?;
        Ok((self.session(&lane, &[shared.era()]).await?, Some(lane)))
    }

    fn is_private(&self, shared: &Client) -> bool {
        match self.policy.mode {
            SessionMode::Shared => false,
            SessionMode::PerUser => true,
            SessionMode::Auto => {
                if shared.asks_unattributed() {
                    self.has_outgrown_sharing.store(true, Relaxed);
                }
                self.has_outgrown_sharing.load(Relaxed)
            }
        }
    }

    /// Whether to try once more: the upstream had forgotten the session, so it ran nothing.
    fn should_repeat<T>(client: &Client, outcome: &Result<T, Failure>, is_first_try: &mut bool) -> bool {
        let Err(failure @ Failure { kind: FailureKind::SessionExpired, .. }) = outcome else { return false };
        client.expire(failure.clone());
        std::mem::take(is_first_try)
    }

    fn redacted(&self, failure: Failure) -> Failure {
        failure.kind.because(self.dialer.redactor().apply(&failure.detail))
    }
}

#[async_trait]
impl<D: Dialer> Connector for McpConnector<D> {
    async fn connect(&self) -> Result<(), Failure> {
        self.main_session().await.map(drop)
    }

    async fn inventory(&self) -> Result<Inventory, Failure> {
        let (limit, mut is_first_try) = (self.settings.load().body_bytes, true);
        loop {
            let client = self.main_session().await?;
            let outcome = client.inventory(limit).await;
            if !Self::should_repeat(&client, &outcome, &mut is_first_try) {
                let mut inventory = outcome.map_err(|failure| self.redacted(failure))?;
                inventory
                    .warnings
                    .iter_mut()
                    .for_each(|warning| *warning = self.dialer.redactor().apply(warning));
                return Ok(inventory);
            }
        }
    }

    async fn call(
        &self,
        permit: &Permit<'_>,
        request: &Request,
        listener: Arc<dyn Listener>,
    ) -> Result<Reply, Failure> {
        let call = Relayed {
            method: permit.method,
            subject: permit.subject,
            params: &|params| permit.write_params(request, params),
            meta: &|meta| permit.write_meta(request, meta),
            payload: request.arguments.size() + 256,
            mirrored: permit.tool.map(|tool| request.mirrored(tool)).unwrap_or_default(),
            task_support: permit.tool.map(|tool| tool.task_support).unwrap_or_default(),
            principal: permit.principal.id,
            abilities: &request.abilities,
            retry: &request.retry,
            listener,
        };
        let mut is_first_try = true;
        loop {
            let (client, _lane) = self.choose(&call).await?;
            let outcome = client.relay(&call).await;
            if !Self::should_repeat(&client, &outcome, &mut is_first_try) {
                return outcome.map_err(|failure| self.redacted(failure));
            }
        }
    }

    async fn changed(&self) -> Result<Noticed, Failure> {
        let Some(client) = self.main.latest() else { return Ok(Noticed::default()) };
        let on_legacy = async { self.legacy.open()?.changed().await.ok() };
        let changed = tokio::select! {
            changed = client.changed() => changed,
            Some(noticed) = on_legacy => Ok(noticed),
        };
        changed.or_else(|failure| match failure.kind {
            FailureKind::SessionExpired => Ok(Noticed::default()),
            _ => Err(self.redacted(failure)),
        })
    }

    async fn disconnect(&self) {
        join_all(self.private.take_all().iter().map(|lane| lane.close())).await;
        tokio::join!(self.main.close(), self.legacy.close());
        self.refuses_legacy.store(false, Relaxed);
        self.dialer.settle().await;
    }

    fn diagnostics(&self) -> Diagnostics {
        let mut diagnostics = self.dialer.diagnostics();
        if self.has_outgrown_sharing.load(Relaxed) {
            diagnostics.warnings.push(
                "it asks questions without saying for which call, so each user now gets their own session; \
                 `--sessions per-user` makes that so from the start"
                    .into(),
            );
        }
        diagnostics
    }
}
