//! Citations and sensitivity flags, from a tool's result to the chat client.

use mesh_testkit::model::Answer;
use serde_json::{Value, json};

use crate::{
    chat_loop::start,
    harness::{Completion, Reply, assert_has, assert_lacks, question},
};

pub(crate) const DOORS: [&str; 2] = ["/v1/chat/completions", "/api/ai/chat"];

/// A call of a tool that answers with this text and `_meta`.
pub(crate) fn annotated(id: &'static str, text: &str, meta: Value) -> (&'static str, &'static str, Value) {
    let result = json!({ "content": [{ "type": "text", "text": text }], "_meta": meta });
    (id, "raw", json!({ "result": result.to_string() }))
}

/// The completion, or the chunk that finishes it.
pub(crate) fn ending(reply: &Reply) -> Value {
    if !reply.is_stream() {
        return reply.ok();
    }
    let mut chunks = reply.events().into_iter().filter_map(|event| serde_json::from_str::<Value>(event).ok());
    chunks.find(|chunk| chunk["choices"][0]["finish_reason"].is_string()).unwrap_or_else(|| panic!("{reply}"))
}

#[tokio::test]
async fn citations_of_every_round_reach_the_client_once_each() {
    let (core, _upstream, model) = start().await;
    let handbook =
        json!({ "title": "Handbook", "sourceUri": "a.pdf", "heading": "Leave", "documentId": "1" });
    for (door, stream) in DOORS.into_iter().flat_map(|door| [(door, false), (door, true)]) {
        let second = json!({ "pia.citations": [{ "title": "Memo", "other": 1 }, handbook] });
        model.will([
            Answer::calls(&[annotated("a", "one", json!({ "pia.citations": [handbook, handbook] }))]),
            Answer::calls(&[annotated("b", "two", second)]),
            Answer::text("Thirty days"),
        ]);
        let reply = core.alice().post(door, question(stream)).await;
        assert_eq!(Completion::of(&reply).message["content"], "Thirty days");
        assert_eq!(ending(&reply)["citations"], json!([handbook, { "title": "Memo" }]));
        assert_eq!(reply.text.matches("citations").count(), 1, "{reply}");
        assert_lacks(&reply.text, "sensitive");
    }
}

#[tokio::test]
async fn citations_are_bounded_and_malformed_notes_are_ignored_with_a_warning() {
    let (core, _upstream, model) = start().await;
    let ask = async |meta| {
        model.will([Answer::calls(&[annotated("a", "one", meta)]), Answer::text("Done")]);
        core.alice().post(DOORS[0], question(false)).await.ok()
    };
    let many: Vec<_> = (0..500).map(|number| json!({ "title": number.to_string() })).collect();
    assert_eq!(ask(json!({ "pia.citations": many })).await["citations"], json!(many[..100]));
    assert_lacks(core.site.log(), "malformed");

    let mixed = json!([7, ["x"], { "title": 1 }, { "title": " " }, { "title": "x".repeat(9000) }, { "title": "Good" }]);
    assert_eq!(ask(json!({ "pia.citations": mixed })).await["citations"], json!([{ "title": "Good" }]));
    let completion = ask(json!({ "pia.citations": "Handbook", "pia.sensitive": "yes" })).await;
    assert!(completion["citations"].is_null() && completion["sensitive"].is_null());
    assert_has(core.site.log(), "malformed pia.citations in a result of the tool raw");
    assert_has(core.site.log(), "malformed pia.sensitive");

    assert_eq!(ask(json!({ "pia.sensitive": true })).await["sensitive"], true);
}
