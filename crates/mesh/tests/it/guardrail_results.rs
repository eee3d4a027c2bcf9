//! Guardrails on tool results, and the ways by which protected text could still get out.

use mesh_testkit::{
    mcp::Script,
    model::{Answer, Model},
    until,
    web::{self, WebServer},
};
use serde_json::{Value, json};

use crate::{
    chat_faults::stream_error,
    chat_loop::say,
    citations::{DOORS, annotated, ending},
    guardrails::{WAYS, fake_key, saying, start},
    harness::{Completion, assert_has, assert_lacks, question},
};

const SALARY: &str = "Ada earns 123456";

fn seen_by(model: &Model) -> String {
    model.requests().into_iter().map(|request| request.body).collect()
}

fn sensitive() -> (&'static str, &'static str, Value) {
    annotated("a", SALARY, json!({ "pia.sensitive": true, "pia.citations": [{ "title": "Payroll" }] }))
}

/// A call whose result is the fake key, which its arguments do not spell.
fn fetch_key() -> (&'static str, &'static str, Value) {
    let result = json!({ "content": [], "structuredContent": { "key": fake_key() } });
    ("a", "raw", json!({ "result": result.to_string().replace("IAFAKE", r"IA\u0046AKE") }))
}

fn results_seen_by(model: &Model) -> String {
    let messages =
        model.requests().into_iter().flat_map(|it| it.json()["messages"].as_array().unwrap().clone());
    messages
        .filter(|message| message["role"] == "tool")
        .map(|message| message["content"].to_string())
        .collect()
}

fn conversation(turns: &[&str]) -> Value {
    let message = |(text, role)| json!({ "role": role, "content": text });
    json!({ "messages": turns.iter().zip(["user", "assistant"].iter().cycle()).map(message).collect::<Vec<_>>() })
}

#[tokio::test]
async fn a_credential_in_a_result_moves_the_rest_of_the_turn_to_the_protected_model() {
    let (core, open, vault) = start("--detect credentials --protect").await;
    let _upstream = core.add_http("up", Script::standard()).await;
    for (door, stream) in WAYS {
        open.will([Answer::calls(&[fetch_key(), say("b", "harmless")])]);
        vault.will([Answer::calls(&[say("c", "harmless")]), Answer::text("Found it")]);
        let reply = core.alice().post(door, question(stream)).await;
        assert_eq!(Completion::of(&reply).message["content"], "Found it");
        assert_eq!(ending(&reply)["guardrail"], json!({ "protected": true }));
    }
    assert_eq!((open.requests().len(), &*results_seen_by(&open)), (4, ""));
    assert_has(results_seen_by(&vault), "AKEFAKE");
}

#[tokio::test]
async fn a_blocked_result_is_withheld_even_if_it_would_have_been_cut() {
    let (core, open, vault) = start("--detect credentials --block").await;
    let _upstream = core.add_http("up", Script::standard()).await;
    core.set("chat.result_bytes", 256).await;
    for (door, stream) in WAYS {
        let across_the_cut = format!("{}{}", " ".repeat(240), fake_key());
        open.will([
            Answer::calls(&[fetch_key(), say("b", &across_the_cut), say("c", "harmless")]),
            Answer::text("Sorry"),
        ]);
        let reply = core.alice().post(door, question(stream)).await;
        assert_eq!(ending(&reply)["guardrail"], json!({ "protected": false, "withheld": 2 }));
    }
    let results = results_seen_by(&open);
    assert_has(&results, "the result of up.raw is blocked: the guardrail keys found an API key");
    assert_has(&results, "harmless");
    assert_lacks(&results, "AKE");
    assert!(vault.requests().is_empty());
}

#[tokio::test]
async fn a_result_that_a_classifier_could_not_judge_is_withheld() {
    let (core, open, vault) = start("--classifier vault --policy Pay --block").await;
    let _upstream = core.add_http("up", Script::standard()).await;
    vault.will([Answer::text("NO"), Answer::status(500, json!({ "error": SALARY }))]);
    open.will([Answer::calls(&[say("a", SALARY)]), Answer::text("Sorry")]);
    assert_eq!(core.alice().post(DOORS[0], question(false)).await.ok()["guardrail"]["withheld"], 1);
    assert_has(seen_by(&vault), SALARY);
    assert_lacks(results_seen_by(&open), SALARY);
}

#[tokio::test]
async fn a_sensitive_result_needs_no_rule_and_is_withheld_if_no_model_is_protected() {
    let (core, open, vault) = start("").await;
    let _upstream = core.add_http("up", Script::standard()).await;
    for (door, stream) in WAYS {
        open.will([Answer::calls(&[sensitive()])]);
        vault.will([Answer::text("A lot")]);
        let last = ending(&core.alice().post(door, question(stream)).await);
        assert_eq!([&last["sensitive"], &last["guardrail"]["protected"]], [true, true]);
        assert_eq!(last["citations"][0]["title"], "Payroll");
    }

    open.will([Answer::calls(&[sensitive()])]);
    vault.will([Answer::status(503, "down")]);
    let reply = core.alice().post(DOORS[0], question(true)).await;
    assert_eq!(stream_error(&reply)["code"], "guardrail_unavailable");

    core.mesh("model delete vault").ok().await;
    open.will([Answer::calls(&[sensitive()]), Answer::text("I may not read it")]);
    let completion = core.alice().post(DOORS[0], question(false)).await.ok();
    assert_eq!(completion["guardrail"], json!({ "protected": false, "withheld": 1 }));
    assert!(completion["sensitive"] == true && completion["citations"].is_null());
    assert_has(results_seen_by(&open), "no model is protected");
    assert_lacks(results_seen_by(&open), SALARY);
}

#[tokio::test]
async fn rounds_that_are_carried_across_a_hand_back_stay_protected() {
    for stream in [false, true] {
        let (core, open, vault) = start("").await;
        let _upstream = core.add_http("up", Script::standard()).await;
        // With no message of the user's, there is no trace to go by.
        let mut request = question(stream);
        request["messages"][0]["role"] = "system".into();
        request["tools"] = json!([{ "type": "function", "function": { "name": "mine" } }]);
        open.will([Answer::calls(&[sensitive(), ("b", "mine", json!({}))])]);
        let handed_back = core.alice().chat(&request).await.message;
        let result = json!({ "role": "tool", "tool_call_id": "b", "content": "done" });
        request["messages"].as_array_mut().unwrap().extend([handed_back, result]);

        vault.will([Answer::text("A lot")]);
        let last = ending(&core.alice().post(DOORS[0], &request).await);
        assert_eq!(
            (&last["guardrail"]["protected"], &last["citations"][0]["title"]),
            (&json!(true), &json!("Payroll"))
        );
        assert_has(results_seen_by(&vault), SALARY);

        core.mesh("model delete vault").ok().await;
        core.alice().post(DOORS[0], &request).await.expect(503);
        assert_eq!(open.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_protected_answer_that_the_client_sends_back_stays_protected() {
    let (core, open, vault) = start("").await;
    let _upstream = core.add_http("up", Script::standard()).await;
    let answer = "She is paid rather well, at 123456 a year";
    open.will([Answer::calls(&[sensitive()]), Answer::calls(&[sensitive()])]);
    vault.will([Answer::text(answer), Answer::Stalls("She is paid 123456")]);
    core.alice().chat(&saying("What does Ada earn?", true)).await;
    let mut left = core.alice().open("POST", DOORS[0], saying("And Ada's pay?", true).to_string()).await;
    while !left.event().await.unwrap().contains("123456") {}
    drop(left);

    let core = core.restart().await;
    core.mesh("connector delete up").ok().await;
    for turns in [
        ["What does Ada earn?", answer, "Go on"],
        ["An earlier question was dropped", answer, "Go on"],
        ["And Ada's pay?", "She is paid 123456", "Go on"],
    ] {
        vault.will([Answer::text("Yes")]);
        assert_eq!(
            core.alice().post(DOORS[0], conversation(&turns)).await.ok()["guardrail"]["protected"],
            true
        );
    }
    assert_eq!(open.requests().len(), 2);

    open.will([Answer::text("Open")]);
    let unrelated = conversation(&["Tell me a joke", "Yes", "Go on"]);
    assert_eq!(core.alice().chat(&unrelated).await.message["content"], "Open");
}

#[tokio::test]
async fn a_protected_turn_searches_tools_without_the_embeddings_endpoint() {
    let (core, open, vault) = start("--pattern Heron --protect").await;
    let embeddings = WebServer::start(async |request| {
        let vector = |text: &Value| json!({ "embedding": [1, text.to_string().len()] });
        web::answer(
            200,
            json!({ "data": request.json()["input"].as_array().unwrap().iter().map(vector).collect::<Vec<_>>() }),
        )
    });
    let embedded = || embeddings.requests().into_iter().map(|request| request.body).collect::<String>();
    core.set("search.embeddings", embeddings.url("/v1")).await;
    core.set("chat.max_tools", 4).await;
    let _upstream = core.add_http("up", Script::standard()).await;
    let reaches_endpoint = async |text: &str| {
        open.will([Answer::text("Hi")]);
        core.alice().chat(&saying(text, false)).await;
        embedded().contains(text)
    };
    until("a request to be embedded", async || reaches_endpoint("echo a sparrow").await).await;

    vault.will([Answer::calls(&[("a", "mesh_search", json!({ "query": "say Heron" }))]), Answer::text("Hi")]);
    core.alice().chat(&saying("echo a Heron", false)).await;
    assert_has(seen_by(&vault), "The tool echo");
    assert_has(results_seen_by(&vault), "up.say");
    assert_lacks(embedded(), "Heron");
    assert!(reaches_endpoint("echo a robin").await);
}
