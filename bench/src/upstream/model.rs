//! The chat model. It repeats the last message, by way of an echo tool if it is offered one.

use bytes::Bytes;
use serde_json::{Value, json};

use super::ECHO;

pub(crate) const MODEL: &str = "bench";
/// A streamed answer is the repeated message and then [`WORD`]s, in this many chunks.
pub(crate) const CHUNKS: usize = 100;
pub(crate) const WORD: &str = " word";
/// Comes before the repeated message when that is a tool's result.
pub(crate) const AFTER_TOOL: &str = "The tool said ";

pub(super) enum Completion {
    Whole(String),
    Streamed(Vec<Bytes>),
}

pub(super) fn complete(request: &Value) -> Completion {
    let last = request["messages"].as_array().and_then(|all| all.last()).unwrap_or(&Value::Null);
    let text = last["content"].as_str().unwrap_or_default();
    let say = |text: &str| json!({"role": "assistant", "content": text});
    let (message, words, finish) = match echo_tool(request) {
        _ if last["role"] == "tool" => (say(&format!("{AFTER_TOOL}{text}")), CHUNKS - 1, "stop"),
        Some(tool) => (call(tool, text), 0, "tool_calls"),
        None => (say(text), CHUNKS - 1, "stop"),
    };

    let usage = json!({"prompt_tokens": 10, "completion_tokens": 100, "total_tokens": 110});
    let envelope = |object: &str, choices: Value, usage: &Value| {
        json!({
            "id": "chatcmpl-1", "object": object, "created": 1, "model": request["model"],
            "choices": choices, "usage": usage,
        })
    };
    if request["stream"] != true {
        let choices = json!([{"index": 0, "message": message, "finish_reason": finish}]);
        return Completion::Whole(envelope("chat.completion", choices, &usage).to_string());
    }

    let event = |choices, usage| {
        Bytes::from(format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage)))
    };
    let delta = |delta: Value, finish: Option<&str>| {
        event(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), &Value::Null)
    };
    let mut events = vec![delta(message, None)];
    events.resize(1 + words, delta(json!({"content": WORD}), None));
    events.extend([delta(json!({}), Some(finish)), event(json!([]), &usage), "data: [DONE]\n\n".into()]);
    Completion::Streamed(events)
}

fn echo_tool(request: &Value) -> Option<&str> {
    let mut names = request["tools"].as_array()?.iter().filter_map(|tool| tool["function"]["name"].as_str());
    names.find(|name| name.ends_with(ECHO))
}

fn call(tool: &str, text: &str) -> Value {
    let function = json!({"name": tool, "arguments": json!({"text": text}).to_string()});
    let calls = json!([{"index": 0, "id": "call_1", "type": "function", "function": function}]);
    json!({"role": "assistant", "content": null, "tool_calls": calls})
}
