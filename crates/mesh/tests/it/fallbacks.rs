//! Models that stand in for one that fails.

use mesh_testkit::{mcp::Script, model::Answer, web::event};
use serde_json::json;

use crate::{
    chat_faults::stream_error,
    chat_loop::say,
    citations::DOORS,
    guardrails::WAYS,
    harness::{Completion, Core, assert_has, each, question},
};

#[tokio::test]
async fn fallbacks_are_tried_in_order_when_a_model_is_unreachable_busy_or_failing() {
    let core = Core::start().await;
    let (second, third) = (
        core.add_model("second", "").await,
        core.add_model("third", "--upstream-model iii --key third-key").await,
    );
    let mut first =
        core.add_model("first", "--default --key first-key --fallback second --fallback third").await;
    for (door, stream) in WAYS {
        first.will([Answer::status(429, "{}")]);
        second.will([Answer::status(503, "{}")]);
        third.will([Answer::text("Third")]);
        assert_eq!(
            Completion::of(&core.alice().post(door, question(stream)).await).message["content"],
            "Third"
        );
    }
    let asked = third.requests().pop().unwrap();
    assert_eq!(
        (&asked.json()["model"], asked.header("authorization")),
        (&json!("iii"), Some("Bearer third-key"))
    );
    assert_eq!(each(&core.mesh("usage").json().await, "/model"), ["third"]);

    first.stop().await;
    second.will([Answer::text("Second"), Answer::status(500, "{}")]);
    assert_eq!(core.alice().chat(&question(true)).await.message["content"], "Second");
    third.will([Answer::status(502, "the last word")]);
    assert_eq!(core.alice().post(DOORS[0], question(false)).await.text, "the last word");

    core.mesh("model edit first --no-fallbacks").ok().await;
    assert_has(core.alice().post(DOORS[0], question(false)).await.expect(502), "provider_unreachable");
}

#[tokio::test]
async fn a_refused_request_and_an_answer_that_has_begun_are_not_tried_again() {
    let core = Core::start().await;
    let second = core.add_model("second", "").await;
    let first = core.add_model("first", "--default --fallback second").await;
    first.will([Answer::status(400, "{}")]);
    core.alice().post(DOORS[0], question(false)).await.expect(400);
    first.will([Answer::events(event(json!({ "choices": [{ "delta": { "content": "So far" } }] })))]);
    assert_eq!(stream_error(&core.alice().post(DOORS[1], question(true)).await)["code"], "provider_error");
    assert!(second.requests().is_empty());
}

#[tokio::test]
async fn a_fallback_takes_over_a_turn_without_its_tools_being_run_again() {
    let core = Core::start().await;
    let (upstream, second) =
        (core.add_http("up", Script::standard()).await, core.add_model("second", "").await);
    let first = core.add_model("first", "--default --fallback second").await;
    first.will([Answer::calls(&[say("a", "one")]), Answer::status(500, "{}")]);
    second.will([Answer::calls(&[say("b", "two")]), Answer::text("Done")]);
    assert_eq!(core.alice().chat(&question(true)).await.message["content"], "Done");
    assert_eq!((first.requests().len(), upstream.server().status().calls.len()), (2, 2));

    assert_has(core.mesh("model edit first --fallback first").fails().await, "twice");
    assert_has(core.mesh("model edit first --fallback none").fails().await, "there is no model");
    core.mesh("model delete second").ok().await;
    assert_eq!(core.mesh("model list").json().await[0]["fallbacks"], json!([]));
}
