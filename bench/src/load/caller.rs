//! One token's holder, with an MCP session if it uses tools.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::{
    HeaderMap, Request, Response,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};

use super::{Ask, Connection, Dialect, dialect::MODERN_REVISION};
use crate::{
    scene::CONNECTOR,
    upstream::{ECHO, REVISION, TOOLS_IN_FULL},
};

const SESSION: &str = "mcp-session-id";

pub(super) struct Caller {
    path: &'static str,
    headers: HeaderMap,
    pub(super) dialect: Dialect,
    /// One from each connector that this caller is granted.
    echo_tools: Vec<String>,
    /// The size of this caller's first listing, the only one that is parsed.
    pub(super) listing_bytes: usize,
}

impl Caller {
    pub(super) fn of_model(token: &str) -> Result<Self> {
        Self::new("/v1/chat/completions", token)
    }

    pub(super) async fn of_tools(
        connection: &mut Connection,
        path: &'static str,
        token: &str,
        dialect: Dialect,
    ) -> Result<Self> {
        let mut caller = Self { dialect, ..Self::new(path, token)? };
        if dialect == Dialect::Modern {
            caller.headers.insert("mcp-protocol-version", HeaderValue::from_static(MODERN_REVISION));
            caller.headers.insert("mcp-method", HeaderValue::from_static("tools/list"));
        } else {
            caller.open_session(connection).await?;
        }
        Ok(caller)
    }

    /// Learns which tools to call, and sets the headers that every such request has.
    pub(super) async fn prepare(&mut self, connection: &mut Connection, ask: Ask) -> Result<()> {
        match self.dialect {
            Dialect::Discovery => self.echo_tools = vec![format!("{CONNECTOR}.{ECHO}")],
            Dialect::Legacy | Dialect::Modern => self.list_tools(connection).await?,
        }
        if let (Dialect::Modern, Ask::Call { .. }) = (self.dialect, ask) {
            self.headers.insert("mcp-method", HeaderValue::from_static("tools/call"));
            self.headers.insert("mcp-name", HeaderValue::from_static(ECHO));
        }
        Ok(())
    }

    fn new(path: &'static str, token: &str) -> Result<Self> {
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, format!("Bearer {token}").try_into()?),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        ]);
        Ok(Self { path, headers, dialect: Dialect::Legacy, echo_tools: Vec::new(), listing_bytes: 0 })
    }

    async fn open_session(&mut self, connection: &mut Connection) -> Result<()> {
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
            "protocolVersion": REVISION,
            "capabilities": {},
            "clientInfo": {"name": "mesh-bench", "version": "1"},
        }});
        let welcome = self.post(connection, hello.to_string()).await?;
        self.headers.insert("mcp-protocol-version", HeaderValue::from_static(REVISION));
        if let Some(session) = welcome.headers().get(SESSION) {
            // A copy, because the original keeps the connection's read buffer alive.
            self.headers.insert(SESSION, HeaderValue::from_bytes(session.as_bytes())?);
        }
        self.post(connection, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await?;
        Ok(())
    }

    async fn list_tools(&mut self, connection: &mut Connection) -> Result<()> {
        let answer = self.post(connection, self.dialect.list(1)).await?;
        let answer = str::from_utf8(answer.body())?;
        let listed = parse_answer(answer)?;
        let tools =
            listed["result"]["tools"].as_array().with_context(|| format!("no listing: {answer:.300}"))?;
        ensure!(tools.len() == TOOLS_IN_FULL, "{} tools are listed, not {TOOLS_IN_FULL}", tools.len());
        let names = tools.iter().filter_map(|tool| tool["name"].as_str());
        self.echo_tools = names.filter(|name| name.ends_with(ECHO)).map(str::to_owned).collect();
        self.listing_bytes = answer.len();
        Ok(())
    }

    /// The tool to call on this turn; empty for a caller of the model.
    pub(super) fn echo_tool(&self, turn: usize) -> &str {
        turn.checked_rem(self.echo_tools.len()).map_or("", |n| &self.echo_tools[n])
    }

    pub(super) async fn post(&self, connection: &mut Connection, body: String) -> Result<Response<Bytes>> {
        let mut request = Request::post(self.path).body(body.into())?;
        *request.headers_mut() = self.headers.clone();
        connection.send(request).await
    }
}

/// An answer is JSON, or the last event of a stream.
pub(super) fn parse_answer(body: &str) -> Result<Value> {
    let last_event = body.lines().rev().find_map(|line| line.strip_prefix("data:"));
    Ok(serde_json::from_str(last_event.unwrap_or(body))?)
}
