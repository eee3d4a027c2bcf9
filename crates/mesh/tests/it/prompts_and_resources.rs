//! Prompts, resources, completion and subscriptions, merged and for one connector.

use mesh_testkit::{
    mcp::{HttpServer, Script},
    until,
};
use serde_json::{Value, json};

use crate::harness::{Core, Modern, Session, assert_has, each};

async fn start() -> (Core, [HttpServer; 2]) {
    let core = Core::start().await;
    let script = |name: &str| Script { name: name.into(), has_extras: true, ..Script::standard() };
    let upstreams = [core.add_http("one", script("one")).await, core.add_http("two", script("two")).await];
    (core, upstreams)
}

async fn result(session: &Session, method: &str, params: Value) -> Value {
    session.begin(method, params).result().await
}

#[tokio::test]
async fn merged_names_and_uris_reach_their_own_connector() {
    let (core, _upstreams) = start().await;
    let mcp = core.session().await;
    assert_eq!(
        each(&result(&mcp, "prompts/list", json!({})).await["prompts"], "/name"),
        ["greet", "two__greet"]
    );
    assert_eq!(
        each(&result(&mcp, "resources/list", json!({})).await["resources"], "/uri"),
        ["one://notes", "two://notes"]
    );

    let prompt = result(&mcp, "prompts/get", json!({ "name": "two__greet" })).await;
    assert_eq!((&prompt["server"], &prompt["params"]["name"]), (&json!("two"), &json!("greet")));
    let completed =
        result(&mcp, "completion/complete", json!({ "ref": { "type": "ref/prompt", "name": "two__greet" } }))
            .await;
    assert_eq!((&completed["server"], &completed["params"]["ref"]["name"]), (&json!("two"), &json!("greet")));
    assert_eq!(result(&mcp, "resources/read", json!({ "uri": "two://rows/7" })).await["server"], "two");
    assert_eq!(
        mcp.begin("resources/read", json!({ "uri": "three://x" })).response().await["error"]["code"],
        -32002
    );
    let modern = Modern::new(core.alice(), "/mcp/all");
    assert_eq!(
        modern.response("resources/read", json!({ "uri": "one://rows/absent" })).await["error"]["code"],
        -32602
    );
}

#[tokio::test]
async fn one_connector_is_served_under_its_own_names_to_those_who_have_it() {
    let (core, _upstreams) = start().await;
    core.mesh("connector edit two --prefix x_").ok().await;
    let mcp = Session::open_as(core.alice(), "/mcp/c/two", "2025-11-25", json!({})).await;
    assert_eq!(mcp.names().await[0], "echo");
    assert_eq!(mcp.echo("echo").await["server"], "two");
    assert_eq!(each(&result(&mcp, "prompts/list", json!({})).await["prompts"], "/name"), ["greet"]);

    let outsider = core.add_user("bob", &[]).await;
    let refusals = [outsider.post("/mcp/c/two", "{}").await, outsider.post("/mcp/c/ten", "{}").await];
    assert_eq!(
        refusals[0].expect(404).to_string().replace("two", "ten"),
        refusals[1].expect(404).to_string()
    );
}

#[tokio::test]
async fn a_grant_that_lists_tools_gives_prompts_and_resources_only_if_it_says_so() {
    let (core, _upstreams) = start().await;
    core.mesh("connector revoke two --group team").ok().await;
    let mcp = core.session().await;
    for (flags, prompts, resources) in [
        ("--allow echo", false, false),
        ("--deny echo --prompts", true, false),
        ("--prompts=false", false, true),
    ] {
        core.mesh(&format!("connector grant one --group team {flags}")).ok().await;
        let is_given =
            async |method, params| mcp.begin(method, params).response().await["result"].is_object();
        assert_eq!(is_given("prompts/get", json!({ "name": "greet" })).await, prompts, "{flags}");
        assert_eq!(is_given("resources/read", json!({ "uri": "one://notes" })).await, resources, "{flags}");
        assert_eq!(
            result(&mcp, "resources/list", json!({})).await["resources"] != json!([]),
            resources,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn updates_reach_subscribers_of_both_eras_until_the_last_leaves() {
    let (core, [one, _two]) = start().await;
    let (legacy, uri) = (core.session().await, json!({ "uri": "one://notes" }));
    let mut legacy_stream = legacy.listen().await;
    result(&legacy, "resources/subscribe", uri.clone()).await;
    let wanted = json!({ "notifications": { "resourceSubscriptions": ["one://notes", "three://x"] } });
    let mut modern_stream = Modern::new(core.alice(), "/mcp/all").open("subscriptions/listen", wanted).await;
    assert_has(modern_stream.event().await.unwrap(), r#""resourceSubscriptions":["one://notes"]"#);

    legacy.call("touch", json!({ "uri": "one://notes-of-another" })).await;
    legacy.call("touch", uri.clone()).await;
    for stream in [&mut legacy_stream, &mut modern_stream] {
        assert_has(stream.event().await.unwrap(), r#""uri":"one://notes""#);
    }
    drop(modern_stream);
    assert!(one.server().status().is_subscribed);
    result(&legacy, "resources/unsubscribe", uri).await;
    until("Core to unsubscribe", async || !one.server().status().is_subscribed).await;
}

#[tokio::test]
async fn a_grant_change_is_announced_to_a_modern_listener() {
    let (core, _upstreams) = start().await;
    let wanted = json!({ "notifications": { "promptsListChanged": true } });
    let mut stream = Modern::new(core.alice(), "/mcp/all").open("subscriptions/listen", wanted).await;
    assert_has(stream.event().await.unwrap(), "acknowledged");
    core.mesh("connector revoke two --group team").ok().await;
    assert_has(stream.event().await.unwrap(), "notifications/prompts/list_changed");
}
