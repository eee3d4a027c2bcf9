//! The MCP server, without a transport.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub(crate) const REVISION: &str = "2025-06-18";
/// The first tool of every listing, and the only one that can be called.
pub(crate) const ECHO: &str = "echo";
pub(crate) const TOOLS_IN_FULL: usize = 200;
pub(crate) const TOOLS_IN_PART: usize = 10;

static FULL_LISTING: LazyLock<String> = LazyLock::new(|| listing("", TOOLS_IN_FULL));

/// Answers as the server whose tools begin with `prefix`.
pub(super) fn answer(message: &Value, prefix: &str) -> Option<String> {
    let list = || if prefix.is_empty() { FULL_LISTING.clone() } else { listing(prefix, TOOLS_IN_PART) };
    answer_with(message, list, |name, arguments| {
        (name.strip_prefix(prefix) == Some(ECHO)).then(|| echo(arguments))
    })
}

/// Answers as the server whose results `list` and `call` make. A notification gets no answer.
pub(crate) fn answer_with(
    message: &Value,
    list: impl FnOnce() -> String,
    call: impl FnOnce(&str, &Value) -> Option<String>,
) -> Option<String> {
    let (id, params) = (message.get("id")?, &message["params"]);
    let success = |result: &str| format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
    let failure = |code: i32, message: &str| {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
    };
    Some(match message["method"].as_str() {
        Some("initialize") => success(&welcome()),
        Some("ping") => success("{}"),
        Some("tools/list") => success(&list()),
        Some("tools/call") => match params["name"].as_str().and_then(|name| call(name, &params["arguments"]))
        {
            Some(result) => success(&result),
            None => failure(-32602, "Unknown tool"),
        },
        _ => failure(-32601, "Method not found"),
    })
}

fn welcome() -> String {
    let server = json!({"name": "mesh-bench", "version": "1"});
    json!({"protocolVersion": REVISION, "capabilities": {"tools": {}}, "serverInfo": server}).to_string()
}

pub(crate) fn listing(prefix: &str, count: usize) -> String {
    let tool = |n| {
        json!({
            "name": if n == 0 { format!("{prefix}{ECHO}") } else { format!("{prefix}report_{n}") },
            "description": format!(
                "Returns the text it is given. Variant {n} of a tool whose description is about as long as \
                 those of common servers, with a sentence on when to use it."
            ),
            "inputSchema": {"type": "object", "required": ["text"], "properties": {
                "text": {"type": "string", "description": "The text to return."},
                "rows": {"type": "array", "description": "Records returned as structured content."},
                "limit": {"type": "integer", "minimum": 1, "description": "Most records to return."},
            }},
        })
    };
    json!({"tools": Value::from_iter((0..count).map(tool))}).to_string()
}

/// A result that shows who was called, and with which text.
pub(crate) fn signed_echo(address: &str, arguments: &Value) -> String {
    echo(&json!({"text": signed(address, arguments["text"].as_str().unwrap_or_default())}))
}

pub(crate) fn signed(address: &str, text: &str) -> String {
    format!("{address} heard {text}")
}

fn echo(arguments: &Value) -> String {
    let mut result = json!({"content": [{"type": "text", "text": arguments["text"]}]});
    if let Some(rows) = arguments.get("rows") {
        result["structuredContent"] = json!({"rows": rows});
    }
    result.to_string()
}
