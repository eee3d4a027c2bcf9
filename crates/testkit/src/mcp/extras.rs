//! The scripted server's prompts and resources, and what only a 2026 server has.

use serde_json::{Value, json};

use super::{Exchange, Outcome, Script, Server};

pub(super) const MODERN: &str = "2026-07-28";

pub(super) fn capabilities(script: &Script) -> Value {
    let mut capabilities = json!({ "tools": { "listChanged": !script.is_modern } });
    if script.has_extras {
        capabilities["prompts"] = json!({});
        capabilities["completions"] = json!({});
        capabilities["resources"] = json!({ "subscribe": true });
    }
    capabilities
}

/// Every answer that is not a list repeats the request's `params` and names the server.
pub(super) fn answer(
    server: &Server,
    script: &Script,
    Exchange { message, .. }: &Exchange,
) -> Option<Outcome> {
    let (name, params) = (&script.name, &message["params"]);
    let echo = json!({ "server": name, "params": params });
    Some(Outcome::from(match message["method"].as_str()? {
        "server/discover" if script.is_modern => {
            json!({ "supportedVersions": [MODERN], "capabilities": capabilities(script) })
        }
        "tasks/get" if script.is_modern => task(server),
        "tasks/update" if script.is_modern => {
            server.status.lock().task_answer = params["inputResponses"]["question"].clone();
            json!({})
        }
        "tasks/cancel" if script.is_modern => {
            server.status.lock().cancelled += 1;
            json!({})
        }
        _ if !script.has_extras => return None,
        "prompts/list" => json!({ "prompts": [{ "name": "greet" }] }),
        "resources/list" => json!({ "resources": [{ "name": "notes", "uri": format!("{name}://notes") }] }),
        "resources/templates/list" => {
            json!({ "resourceTemplates": [{ "name": "rows", "uriTemplate": format!("{name}://rows/{{id}}") }] })
        }
        "resources/read" if params["uri"].as_str()?.ends_with("absent") => {
            return Some(Outcome::Error(json!({ "code": -32002, "message": "Resource not found" })));
        }
        "prompts/get" | "resources/read" | "completion/complete" => echo,
        method @ ("resources/subscribe" | "resources/unsubscribe") => {
            server.status.lock().is_subscribed = method == "resources/subscribe";
            json!({})
        }
        _ => return None,
    }))
}

pub(super) fn question(message: &Value) -> Value {
    json!({ "method": "elicitation/create", "params": { "message": message, "requestedSchema": { "type": "object", "properties": {} } } })
}

/// The one task: it asks a question, and completes with the answer.
fn task(server: &Server) -> Value {
    match server.status().task_answer {
        Value::Null => json!({
            "taskId": "upstream-task", "status": "input_required", "pollIntervalMs": 10,
            "inputRequests": { "question": question(&json!("from the task")) },
        }),
        answer => {
            json!({ "taskId": "upstream-task", "status": "completed", "result": { "content": [], "structuredContent": answer } })
        }
    }
}
