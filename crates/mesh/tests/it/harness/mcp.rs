//! An MCP client of the revisions with sessions.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use mesh_testkit::{mcp::Status, until};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{
    Api, Reply,
    api::{Stream, parse},
    each,
};

const PATH: &str = "/mcp/all";
const REVISION: &str = "2025-11-25";

#[derive(Clone)]
pub(crate) struct Session {
    /// It sends the session's headers.
    pub(crate) api: Api,
    pub(crate) id: String,
    /// The result of `initialize`.
    pub(crate) hello: Value,
    path: &'static str,
    last_request: Arc<AtomicU64>,
}

/// A call under way.
pub(crate) struct Pending {
    pub(crate) id: u64,
    pub(crate) reply: JoinHandle<Reply>,
}

impl Session {
    pub(crate) async fn open(api: Api) -> Self {
        Self::open_as(api, PATH, REVISION, json!({})).await
    }

    /// One that can be asked for elicitation.
    pub(crate) async fn answering(api: Api) -> Self {
        Self::open_as(api, PATH, REVISION, json!({ "elicitation": {} })).await
    }

    pub(crate) async fn open_as(api: Api, path: &'static str, revision: &str, capabilities: Value) -> Self {
        let api = api.with("accept", "application/json, text/event-stream");
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": client });
        let reply = api.post(path, request(0, "initialize", params)).await;
        let hello = reply.ok()["result"].take();
        let id = reply.header("mcp-session-id").unwrap().to_owned();
        let api = api.with("mcp-session-id", &id).with("mcp-protocol-version", revision);
        let session = Self { api, id, hello, path, last_request: Arc::default() };
        session.notify("notifications/initialized", json!({})).await;
        session
    }

    /// Sends any text as a message.
    pub(crate) async fn post(&self, message: impl ToString) -> Reply {
        self.api.post(self.path, message).await
    }

    pub(crate) async fn notify(&self, method: &str, params: Value) {
        self.post(json!({ "jsonrpc": "2.0", "method": method, "params": params })).await.expect(202);
    }

    /// Sends a request, and does not wait for its answer.
    pub(crate) fn begin(&self, method: &str, params: Value) -> Pending {
        let (id, session) = (self.last_request.fetch_add(1, Ordering::Relaxed) + 1, self.clone());
        let message = request(id, method, params);
        Pending { id, reply: tokio::spawn(async move { session.post(message).await }) }
    }

    pub(crate) fn begin_call(&self, name: &str, arguments: Value) -> Pending {
        self.begin("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> Value {
        self.begin_call(name, arguments).result().await
    }

    /// Makes a call that asks one question. Returns the question and the result.
    pub(crate) async fn call_and_answer(
        &self,
        name: &str,
        arguments: Value,
        answer: &Value,
    ) -> (Value, Value) {
        let id = self.last_request.fetch_add(1, Ordering::Relaxed) + 1;
        let call = request(id, "tools/call", json!({ "name": name, "arguments": arguments }));
        let mut stream = self.api.open("POST", self.path, call.to_string()).await;
        let question = parse(&stream.event().await.expect("a question is asked"));
        self.post(json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer })).await.expect(202);
        (question, parse(&stream.event().await.unwrap())["result"].take())
    }

    /// What a scripted tool that echoes says of its call.
    pub(crate) async fn echo(&self, name: &str) -> Value {
        let mut result = self.call(name, json!({})).await;
        assert!(result["structuredContent"].is_object(), "{name} did not echo: {result}");
        result["structuredContent"].take()
    }

    /// Whether the tool looks as if it did not exist.
    pub(crate) async fn is_unknown(&self, name: &str) -> bool {
        let response = self.begin_call(name, json!({})).response().await;
        response["error"] == json!({ "code": -32602, "message": format!("Unknown tool: {name}") })
    }

    pub(crate) async fn list(&self) -> Value {
        self.begin("tools/list", json!({})).result().await
    }

    pub(crate) async fn names(&self) -> Vec<String> {
        each(&self.list().await["tools"], "/name")
    }

    pub(crate) async fn await_names(&self, names: &[&str]) {
        until(&format!("the tools to be {names:?}"), async || self.names().await == names).await;
    }

    /// The scripted server's own account, by its tool `status`.
    pub(crate) async fn status(&self) -> Status {
        serde_json::from_value(self.echo("status").await).unwrap()
    }

    /// Calls the scripted tool `hold`, and returns once the call has arrived.
    pub(crate) async fn hold(&self) -> Pending {
        let (before, call) = (self.status().await.holding, self.begin_call("hold", json!({})));
        until("the call to arrive", async || self.status().await.holding > before).await;
        call
    }

    /// Opens the stream of notifications.
    pub(crate) async fn listen(&self) -> Stream {
        let stream = self.api.open("GET", self.path, "").await;
        assert_eq!(stream.status, 200);
        stream
    }
}

impl Pending {
    /// Everything that was sent on the request's own stream.
    pub(crate) async fn messages(self) -> Vec<Value> {
        let reply = self.reply.await.unwrap();
        if reply.is_stream() { reply.events().into_iter().map(parse).collect() } else { vec![reply.ok()] }
    }

    pub(crate) async fn response(self) -> Value {
        let (id, response) = (self.id, self.messages().await.pop().expect("the request is answered"));
        assert_eq!(response["id"], id, "{response}");
        response
    }

    pub(crate) async fn result(self) -> Value {
        let mut response = self.response().await;
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// The first text of a tool's result.
#[track_caller]
pub(crate) fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("there is no text in {result}"))
}
