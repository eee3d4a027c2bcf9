//! A chat completion as a client puts it together.

use serde_json::{Value, json};

use super::{Api, Reply, api::parse};

/// A request with one message and no model.
pub(crate) fn question(stream: bool) -> Value {
    let mut request = json!({ "messages": [{ "role": "user", "content": "Hello" }], "stream": stream });
    if stream {
        request["stream_options"] = json!({ "include_usage": true });
    }
    request
}

impl Api {
    pub(crate) async fn chat(&self, request: &Value) -> Completion {
        let reply = self.post("/v1/chat/completions", request).await;
        assert_eq!(reply.is_stream(), request["stream"] == true, "{reply}");
        Completion::of(&reply)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Completion {
    pub(crate) message: Value,
    pub(crate) finish_reason: Value,
    pub(crate) usage: Value,
}

impl Completion {
    /// Reads a whole completion, or a stream, which must look like the chunks of one.
    pub(crate) fn of(reply: &Reply) -> Self {
        if !reply.is_stream() {
            let mut whole = reply.ok();
            let mut choice = whole["choices"][0].take();
            let (message, finish_reason) = (choice["message"].take(), choice["finish_reason"].take());
            return Self { message, finish_reason, usage: whole["usage"].take() };
        }
        let mut events = reply.events();
        assert_eq!(events.pop(), Some("[DONE]"), "{reply}");
        let chunks: Vec<_> = events.into_iter().map(parse).collect();
        let mut completion = Self::default();
        for chunk in &chunks {
            assert_eq!(chunk["id"], chunks[0]["id"], "{reply}");
            if let Some(choice) = chunk["choices"].get(0) {
                assert!(completion.finish_reason.is_null(), "it goes on after finishing: {reply}");
                completion.finish_reason = choice["finish_reason"].clone();
                accumulate(&mut completion.message, &choice["delta"]);
            }
            if !chunk["usage"].is_null() {
                assert!(completion.usage.is_null(), "it reports usage twice: {reply}");
                completion.usage = chunk["usage"].clone();
            }
        }
        completion
    }
}

/// Adds a delta as OpenAI's Python client does: strings are joined, and elements found by their `index`.
fn accumulate(total: &mut Value, delta: &Value) {
    match (total, delta) {
        (_, Value::Null) => {}
        (Value::String(total), Value::String(more)) => total.push_str(more),
        (total, Value::Object(members)) => {
            for (key, value) in members.iter().filter(|(key, _)| *key != "index") {
                accumulate(&mut total[key], value);
            }
        }
        (total, Value::Array(elements)) => {
            let mut all = total.as_array().cloned().unwrap_or_default();
            for element in elements {
                let index = element["index"].as_u64().unwrap() as usize;
                all.resize(all.len().max(index + 1), Value::Null);
                accumulate(&mut all[index], element);
            }
            *total = all.into();
        }
        (total, delta) => *total = delta.clone(),
    }
}
