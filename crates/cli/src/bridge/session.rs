//! The session of a client that began with `initialize`. Such a client takes its pipe for the session and
//! never initializes twice, so when Core forgets the session the bridge opens another in its place.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use mesh_http::ReplyBody;
use mesh_mcp::{Message, SESSION_HEADER, VERSION_HEADER};
use mesh_wire::{
    Json, Object,
    relay::{Reply, error_message},
};
use tokio::{
    sync::{Mutex, Notify, OwnedMutexGuard},
    time::{Instant, timeout},
};

use super::{
    answers::{Owed, whole},
    link::Link,
    outgoing::Standing,
    pipes::Stdout,
};
use crate::output::note;

const MAX_SUBSCRIPTION_BYTES: usize = 4 * 1024 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(super) struct Session {
    pub(super) link: Link,
    pub(super) stdout: Stdout,
    pub(super) state: Arc<Mutex<State>>,
    /// Tells the notification stream that there is a new session to listen to.
    opened: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Empty until the client has initialized.
    headers: HeaderMap,
    // The client's own requests, to be sent again.
    initialize: Bytes,
    log_level: Option<Bytes>,
    subscriptions: BTreeMap<String, Bytes>,
}

impl Session {
    pub(super) fn new(link: Link, stdout: Stdout) -> Self {
        Self { link, stdout, state: Arc::default(), opened: Notify::new() }
    }

    /// Takes the lock from its caller, so that messages piped in behind `initialize` wait for it.
    pub(super) async fn initialize(&self, mut state: OwnedMutexGuard<State>, ids: Vec<Json>, body: Bytes) {
        match self.handshake(body.clone()).await {
            Ok((headers, answer, _)) => {
                *state = State { headers, initialize: body, ..State::default() };
                self.stdout.send(answer).await;
                self.opened.notify_one();
            }
            Err(error) => Owed::new(ids, &self.stdout).settle(Err(error)).await,
        }
    }

    /// The new session's headers, Core's answer, and the result within it.
    async fn handshake(&self, initialize: Bytes) -> Result<(HeaderMap, Json, Object)> {
        let response = self.link.send(Method::POST, HeaderMap::new(), initialize).await?;
        let mut headers = HeaderMap::new();
        headers.extend(response.headers().get(SESSION_HEADER).map(|id| (SESSION_HEADER, id.clone())));
        let answer = Json::parse(whole(response).await?).context("Core's answer is not MCP")?;
        let result = match Message::from_server(answer.clone().into_bytes()) {
            Ok(Message::Response { reply: Reply::Result(result), .. }) => result,
            Ok(Message::Response { reply: Reply::Error(error), .. }) => bail!(error_message(&error)),
            _ => bail!("Core's answer is not MCP"),
        };
        let version = result.get_str("protocolVersion").context("Core's answer names no revision")?;
        headers.insert(VERSION_HEADER, HeaderValue::from_str(&version)?);
        Ok((headers, answer, result))
    }

    /// Sends a request, or opens the notification stream, in a new session if Core has forgotten this one.
    pub(super) async fn request(&self, method: Method, body: Bytes) -> Result<Response<ReplyBody>> {
        let headers = self.headers().await;
        let response = self.link.send(method.clone(), headers.clone(), body.clone()).await?;
        if response.status() != StatusCode::NOT_FOUND || headers.is_empty() {
            return Ok(response);
        }
        self.link.send(method, self.renew(&headers).await?, body).await
    }

    /// Sends a notification or an answer. Neither means anything outside the session that it was meant for.
    pub(super) async fn tell(&self, body: Bytes) {
        let headers = self.headers().await;
        if !headers.is_empty() {
            Owed::new(Vec::new(), &self.stdout)
                .settle(self.link.send(Method::POST, headers, body).await)
                .await;
        }
    }

    async fn headers(&self) -> HeaderMap {
        self.state.lock().await.headers.clone()
    }

    async fn renew(&self, forgotten: &HeaderMap) -> Result<HeaderMap> {
        let mut state = self.state.lock().await;
        if state.headers != *forgotten {
            return Ok(state.headers.clone());
        }
        let (headers, _, result) = self.handshake(state.initialize.clone()).await?;
        let initialized = mesh_mcp::notification("notifications/initialized", |_| {}).into_bytes();
        for body in [&initialized].into_iter().chain(&state.log_level).chain(state.subscriptions.values()) {
            let response = self.link.send(Method::POST, headers.clone(), body.clone()).await?;
            if let Ok(Message::Response { reply: Reply::Error(error), .. }) =
                Message::from_server(whole(response).await?)
            {
                note(format_args!("mesh mcp: the new session lacks a setting: {}", error_message(&error)));
            }
        }
        state.headers = headers.clone();
        self.opened.notify_one();

        // Whatever changed while there was no session went unannounced.
        let capabilities = result.get("capabilities").and_then(|all| all.members().ok()).unwrap_or_default();
        for list in
            ["tools", "prompts", "resources"].into_iter().filter(|list| capabilities.get(list).is_some())
        {
            let method = format!("notifications/{list}/list_changed");
            self.stdout.send(mesh_mcp::notification(&method, |_| {})).await;
        }
        Ok(headers)
    }

    /// Keeps a request that Core has accepted, for a later session.
    pub(super) async fn remember(&self, change: Standing, body: &[u8]) {
        // A copy, since the line shares its memory with all that was read with it.
        let (mut state, body) = (self.state.lock().await, Bytes::copy_from_slice(body));
        let held: usize = state.subscriptions.values().map(Bytes::len).sum();
        match change {
            Standing::LogLevel => state.log_level = Some(body),
            Standing::Unsubscribe(uri) => drop(state.subscriptions.remove(&uri)),
            Standing::Subscribe(_) if held + body.len() > MAX_SUBSCRIPTION_BYTES => {
                note("mesh mcp: there are too many subscriptions to renew this one if Core restarts");
            }
            Standing::Subscribe(uri) => drop(state.subscriptions.insert(uri, body)),
        }
    }

    /// Keeps the notification stream open, from the first session on.
    pub(super) async fn listen(&self) {
        self.opened.notified().await;
        let (mut pause, mut is_reported) = (FIRST_PAUSE, false);
        loop {
            let began = Instant::now();
            let listening = async {
                Owed::new(Vec::new(), &self.stdout)
                    .relay(self.request(Method::GET, Bytes::new()).await?)
                    .await
            };
            let outcome = listening.await;
            if outcome.is_ok() || began.elapsed() > LONGEST_PAUSE {
                (pause, is_reported) = (FIRST_PAUSE, false);
            }
            // An outage is reported once, and not at each try.
            if let (Err(error), false) = (outcome, is_reported) {
                is_reported = true;
                note(format_args!("mesh mcp: no notifications until Core is back: {error:#}"));
            }
            let _ = timeout(pause, self.opened.notified()).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub(super) async fn end(&self) {
        let headers = self.headers().await;
        if !headers.is_empty() {
            // If this fails, the session expires.
            let _ = self.link.send(Method::DELETE, headers, Bytes::new()).await;
        }
    }
}
