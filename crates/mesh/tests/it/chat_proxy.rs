//! Chat without tools: passing through on `/v1`, choosing a model, and the Pia client's door.

use mesh_testkit::{
    mcp::Script,
    model::Answer,
    web::{answer, with_header},
};
use serde_json::json;

use crate::harness::{Api, Completion, Core, assert_has, assert_lacks, each, question};

const OPENAI: &str = "/v1/chat/completions";
const PIA: &str = "/api/ai/chat";

#[tokio::test]
async fn with_no_connector_granted_bodies_pass_through_byte_for_byte() {
    let core = Core::start().await;
    let model = core.add_model("m", "--key the-key").await;
    let _ungranted = core.add_http("up", Script::standard()).await;
    let outsider = core.add_user("bob", &[]).await;
    let request =
        "{ \"seed\":123456789012345678901234567890,\n \"model\" : \"m\", \"n\": 2, \"x\": \"\\u00e9\" }\n";
    for (status, body) in [
        (200, "{ \"choices\" : [ ],\n\"x\": 1.10 }\n"),
        (400, r#"{"error": {"message": "too long", "code": "context_length_exceeded"}}"#),
        (500, "<html>Oops</html>"),
    ] {
        model.will([Answer::status(status, body)]);
        let reply = outsider.post(OPENAI, request).await;
        assert_eq!((reply.status, &*reply.text), (status, body));
    }
    let events = ": ping\r\n\r\nevent: odd\ndata:{\"x\": 1.10}\n\ndata: [DONE]\n\n";
    model.will([Answer::events(events)]);
    assert_eq!(outsider.post(OPENAI, request).await.text, events);
    for asked in model.requests() {
        assert_eq!((&*asked.body, asked.header("authorization")), (request, Some("Bearer the-key")));
    }
}

#[tokio::test]
async fn headers_that_clients_act_on_pass_and_those_about_cores_account_do_not() {
    let core = Core::start().await;
    let model = core.add_model("m", "").await;
    let refusal = with_header(with_header(answer(429, "{}"), "retry-after", "7"), "set-cookie", "account=1");
    model.will([Answer::Verbatim(refusal)]);
    let reply = core.alice().post(OPENAI, question(false)).await;
    assert_eq!(
        (reply.status, reply.header("retry-after"), reply.header("set-cookie")),
        (429, Some("7"), None)
    );
}

#[tokio::test]
async fn a_model_is_chosen_by_name_then_by_mode_then_by_default() {
    let core = Core::start().await;
    let first = core.add_model("first", "--key first-key").await;
    let second = core.add_model("second", "--upstream-model their-name --mode Research").await;
    assert_eq!(each(&core.alice().get("/v1/models").await.ok()["data"], "/id"), ["first", "second"]);

    for (path, name, mode, model, upstream_name) in [
        (OPENAI, None, "", &first, "first"),
        (OPENAI, Some("second"), "", &second, "their-name"),
        (OPENAI, Some("first"), "Research", &first, "first"),
        (PIA, None, "Research", &second, "their-name"),
        (PIA, None, "Assistant", &first, "first"),
        (PIA, None, "Unheard of", &first, "first"),
    ] {
        let mut request = question(false);
        request["model"] = name.into();
        model.will([Answer::text("Hi")]);
        let reply = core.alice().with("x-pia-mode", mode).post(path, request).await;
        assert_eq!(reply.ok()["model"], upstream_name, "{path} {name:?} {mode}");
    }
    assert!(second.requests().iter().all(|request| request.header("authorization").is_none()));

    let unknown = core.alice().post(OPENAI, json!({ "model": "third" })).await.expect(404);
    assert_eq!(unknown["error"]["code"], "model_not_found");
    core.mesh("model delete first").ok().await;
    second.will([Answer::text("Hi")]);
    core.alice().chat(&question(false)).await;
}

#[tokio::test]
async fn pias_door_drops_metadata_and_tells_tools_the_mode() {
    let core = Core::start().await;
    let (upstream, model) = (core.add_http("up", Script::standard()).await, core.add_model("m", "").await);
    let pia = core.alice().with("x-pia-mode", "Research").with("x-pia-persona", "unknown");
    for stream in [false, true] {
        let mut request = question(stream);
        (request["metadata"], request["temperature"]) = (json!({ "pia_persona_type": "tutor" }), json!(0.5));
        model.will([Answer::calls(&[("1", "echo", json!({}))]), Answer::text("All done")]);
        let completion = Completion::of(&pia.post(PIA, request).await);
        assert_eq!(
            (&completion.message["content"], &completion.usage["total_tokens"]),
            (&json!("All done"), &json!(30))
        );
    }
    for asked in model.requests() {
        assert_lacks(&asked.body, "tutor");
        assert_eq!(asked.json()["temperature"], 0.5);
    }
    assert_eq!(upstream.server().status().calls[0]["_meta"]["pia.scope"]["mode"], "Research");
}

#[tokio::test]
async fn each_door_has_its_own_shape_of_error() {
    let core = Core::start().await;
    let check = async |client: Api, status, code: &str| {
        let openai = client.post(OPENAI, question(false)).await.expect(status);
        assert_eq!(openai["error"]["code"], code);
        assert!(openai["error"]["type"].is_string());
        let pia = client.post(PIA, question(true)).await.expect(status);
        assert_eq!(pia, json!({ "error": code, "message": openai["error"]["message"] }));
        assert_lacks(pia, "127.0.0.1");
    };
    check(core.anonymous(), 401, "unauthorized").await;
    check(core.alice(), 503, "no_model").await;
    core.add_model("m", "").await.stop().await;
    check(core.alice(), 502, "provider_unreachable").await;
}

#[tokio::test]
async fn pias_door_translates_a_providers_refusal() {
    let core = Core::start().await;
    let model = core.add_model("m", "").await;
    let refuse = async |status| {
        model.will([Answer::status(status, json!({ "error": { "message": "its own words" } }))]);
        core.alice().post(PIA, question(true)).await
    };
    assert_has(&refuse(400).await.expect(400)["message"], "its own words");
    assert_eq!(refuse(429).await.expect(429)["error"], "rate_limited");
    assert_eq!(refuse(500).await.expect(502)["error"], "provider_error");
    // The client would take a 401 to be about its own token.
    assert_lacks(refuse(401).await.expect(502), "its own words");
}
