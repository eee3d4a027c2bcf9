//! The scripted server over Streamable HTTP.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, stream};
use http::Method;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;

use super::{REVISION, Script, Server};
use crate::web::{self, Request, Response, WebServer};

const SESSION_HEADER: &str = "mcp-session-id";

/// How requests are answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// As JSON, unless something is said before the answer.
    Json,
    Events,
}

type Gate = Box<dyn Fn(&Request) -> Option<Response> + Send>;

pub struct HttpServer {
    web: WebServer,
    state: Arc<State>,
}

struct State {
    server: Arc<Server>,
    framing: Framing,
    sessions: Mutex<Sessions>,
    gate: Mutex<Gate>,
}

#[derive(Default)]
struct Sessions {
    opened: usize,
    live: HashSet<String>,
}

impl HttpServer {
    pub fn start(script: Script) -> Self {
        Self::framed(script, Framing::Json)
    }

    pub fn framed(script: Script, framing: Framing) -> Self {
        let gate = Mutex::<Gate>::new(Box::new(|_| None));
        let state =
            Arc::new(State { server: Server::new(script), framing, sessions: Mutex::default(), gate });
        let shared = state.clone();
        Self { web: WebServer::start(move |request| shared.clone().handle(request)), state }
    }

    pub fn url(&self) -> String {
        self.web.url("/mcp")
    }

    pub fn server(&self) -> &Server {
        &self.state.server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.web.requests()
    }

    /// From now on, `gate` may answer any request in the server's place.
    pub fn intercept(&self, gate: impl Fn(&Request) -> Option<Response> + Send + 'static) {
        *self.state.gate.lock() = Box::new(gate);
    }

    pub fn forget_sessions(&self) {
        self.state.sessions.lock().live.clear();
    }

    /// Goes away as a process that is killed does.
    pub async fn stop(&mut self) {
        self.web.stop().await;
        self.forget_sessions();
    }

    /// Comes back on the same port.
    pub fn resume(&mut self) {
        self.web.resume();
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request) -> Response {
        if let Some(response) = self.gate.lock()(&request) {
            return response;
        }
        if self.server.script.lock().is_modern {
            let is_mirrored = request.header("mcp-protocol-version") == Some(super::extras::MODERN)
                && request.json()["method"].as_str() == request.header("mcp-method");
            return if is_mirrored {
                self.post("", request).await
            } else {
                refusal(400, "The headers differ from the body")
            };
        }
        if request.json()["method"] == "initialize" {
            let session = self.open_session();
            return web::with_header(self.post(&session, request).await, SESSION_HEADER, &session);
        }
        let Some(session) = request.header(SESSION_HEADER).map(String::from) else {
            return refusal(400, "There is no session id");
        };
        match request.method {
            _ if !self.sessions.lock().live.contains(&session) => refusal(404, "Session not found"),
            _ if request.header("mcp-protocol-version") != Some(REVISION) => refusal(400, "Wrong revision"),
            Method::POST => self.post(&session, request).await,
            Method::GET => {
                web::stream(stream::unfold(self.server.notices.subscribe(), async |mut notices| {
                    Some((web::event(notices.recv().await.ok()?), notices))
                }))
            }
            Method::DELETE => {
                self.sessions.lock().live.remove(&session);
                web::answer(200, "")
            }
            _ => web::answer(405, ""),
        }
    }

    fn open_session(&self) -> String {
        let mut sessions = self.sessions.lock();
        sessions.opened += 1;
        let session = format!("session-{}", sessions.opened);
        sessions.live.insert(session.clone());
        session
    }

    async fn post(&self, session: &str, request: Request) -> Response {
        let accept = request.header("accept").unwrap_or_default();
        if !accept.contains("application/json") || !accept.contains("text/event-stream") {
            return refusal(406, "A client accepts both JSON and events");
        }
        let (back, mut messages) = mpsc::channel(16);
        self.server.receive(session, request.body, back);
        let Some(first) = messages.recv().await else { return web::answer(202, "") };
        // It is not parsed, since an answer may be rubbish on purpose.
        if self.framing == Framing::Json && !first.starts_with(r#"{"jsonrpc":"2.0","method""#) {
            return web::answer(200, first);
        }
        let rest = stream::poll_fn(move |context| messages.poll_recv(context));
        web::stream(stream::iter([first]).chain(rest).map(web::event))
    }
}

fn refusal(status: u16, message: &str) -> Response {
    web::answer(
        status,
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32000, "message": message } }),
    )
}
