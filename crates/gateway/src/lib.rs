//! The MCP endpoint that Mesh serves over Streamable HTTP. It is handed callers that are already known.

mod call;
mod listing;
mod notices;
mod sessions;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use mesh_http::{Body, Response, json_response};
use mesh_mcp::{Message, Revision, SESSION_HEADER, VERSION_HEADER};
use mesh_tools::Registry;
use mesh_wire::{
    Caller, Error, Json, LiveSettings, Object, VERSION,
    relay::{Reply, code},
};
pub use notices::Standing;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::sessions::{Session, Sessions};

pub struct Gateway {
    registry: Arc<Registry>,
    sessions: Sessions,
    /// Owns the calls whose clients have disconnected.
    tasks: TaskTracker,
    /// Ends the streams that would otherwise stay open for ever.
    stopping: CancellationToken,
}

/// A message that is turned away at the transport, with an HTTP status.
pub struct Rejection {
    status: StatusCode,
    id: Json,
    code: i32,
    message: String,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::from_u16(error.status()).unwrap_or_default(), error.public_message())
    }
}

impl Rejection {
    fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, id: Json::NULL, code: code::INVALID_REQUEST, message: message.into() }
    }

    pub fn into_response(self) -> Response {
        let message = mesh_mcp::response(&self.id, &Reply::error(self.code, self.message));
        let mut response = json_response(self.status, message.into_bytes());
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl Gateway {
    pub fn new(
        registry: Arc<Registry>,
        settings: LiveSettings,
        tasks: TaskTracker,
        stopping: CancellationToken,
    ) -> Self {
        Self { registry, sessions: Sessions::new(settings), tasks, stopping }
    }

    /// Takes one message from a client.
    pub async fn post(
        &self,
        caller: Caller,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response, Rejection> {
        let message = Message::from_client(body).map_err(|invalid| Rejection {
            status: StatusCode::BAD_REQUEST,
            id: invalid.id,
            code: invalid.code,
            message: invalid.reason,
        })?;
        if let Message::Request { id, method, params } = &message
            && method == "initialize"
        {
            return Ok(self.initialize(&caller, id, params));
        }
        let session = self.session(&caller, headers)?;
        match message {
            Message::Request { id, method, params } => Ok(match &*method {
                "tools/call" => self.call(caller, session, id, params, headers).await,
                "tools/list" => {
                    answer(listing::list_tools(&self.registry.snapshot(), &caller.principal, &id, &params))
                }
                "ping" => answer(mesh_mcp::response(&id, &Reply::Result(Object::default()))),
                _ => {
                    answer(mesh_mcp::response(&id, &Reply::error(code::METHOD_NOT_FOUND, "Method not found")))
                }
            }),
            Message::Notification { method, params } => {
                if let ("notifications/cancelled", Some(id)) = (&*method, params.get("requestId")) {
                    session.cancel(id);
                }
                Ok(empty(StatusCode::ACCEPTED))
            }
            Message::Response { .. } => Ok(empty(StatusCode::ACCEPTED)),
        }
    }

    /// Ends a session, and cancels its calls.
    pub fn delete(&self, caller: &Caller, headers: &HeaderMap) -> Result<Response, Rejection> {
        self.sessions.end(&*self.session(caller, headers)?);
        Ok(empty(StatusCode::OK))
    }

    /// Forgets the sessions that have expired.
    pub fn sweep(&self) {
        self.sessions.sweep();
    }

    fn initialize(&self, caller: &Caller, id: &Json, params: &Object) -> Response {
        let asked = params.get_str("protocolVersion").and_then(|version| Revision::parse(version.as_bytes()));
        let snapshot = self.registry.snapshot();
        let mut response = answer(mesh_mcp::response_around(id, 0, |result| {
            result.string("protocolVersion", asked.unwrap_or(Revision::LATEST).as_str());
            result.value("capabilities", &serde_json::json!({ "tools": { "listChanged": true } }));
            result.value("serverInfo", &serde_json::json!({ "name": "mesh", "version": VERSION }));
            if let Some(note) = snapshot.note_on_unavailable(&caller.principal) {
                result.string("instructions", &note);
            }
        }));
        let session = self.sessions.open(caller.principal.id, snapshot.fingerprint(&caller.principal));
        response.headers_mut().insert(SESSION_HEADER, session);
        response
    }

    fn session(&self, caller: &Caller, headers: &HeaderMap) -> Result<Arc<Session>, Rejection> {
        if headers.get(VERSION_HEADER).is_some_and(|version| Revision::parse(version.as_bytes()).is_none()) {
            let known = Revision::ALL.map(Revision::as_str).join(", ");
            return Err(Rejection::new(
                StatusCode::BAD_REQUEST,
                format!("MCP-Protocol-Version must be one of {known}"),
            ));
        }
        let Some(id) = headers.get(SESSION_HEADER) else {
            return Err(Rejection::new(
                StatusCode::BAD_REQUEST,
                "Mcp-Session-Id is missing; send initialize first",
            ));
        };
        let session = self.sessions.find(caller.principal.id, id);
        session
            .ok_or_else(|| Rejection::new(StatusCode::NOT_FOUND, "Session not found; send initialize again"))
    }
}

fn answer(message: Json) -> Response {
    json_response(StatusCode::OK, message.into_bytes())
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}
