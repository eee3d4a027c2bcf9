//! The record of calls.

use mesh_testkit::{mcp::Script, model::Answer, web};
use serde_json::json;

use crate::harness::{Core, assert_has, each, question};

#[tokio::test]
async fn each_call_is_logged_with_who_made_it_through_which_door_and_how_it_went() {
    let core = Core::start().await;
    let (_upstream, model) = (core.add_http("up", Script::standard()).await, core.add_model("m", "").await);
    let mcp = core.session().await;
    mcp.call("progress", json!({ "millis": 50 })).await;
    assert!(mcp.is_unknown("no\0thing").await);
    core.mesh_as(&core.alice(), "call up.fail").fails().await;
    model.will([Answer::calls(&[("1", "echo", json!({}))]), Answer::text("Done")]);
    core.alice().chat(&question(false)).await;

    let calls = core.calls().await;
    assert_eq!(each(&calls, "/address"), ["up.progress", "no\u{fffd}thing", "up.fail", "up.echo"]);
    assert_eq!(each(&calls, "/door"), ["mcp", "mcp", "api", "chat"]);
    assert_eq!(each(&calls, "/outcome"), ["ok", "refused", "error", "ok"]);
    assert_eq!(each(&calls, "/user"), ["alice"; 4]);
    let tokens = core.mesh("token list").json().await;
    assert_eq!(each(&calls, "/tokenId"), [tokens[1]["id"].as_str().unwrap(); 4]);
    assert!(calls[0]["micros"].as_u64().unwrap() >= 50_000);

    core.mesh("user delete alice").ok().await;
    core.mesh("connector delete up").ok().await;
    assert_eq!(core.calls().await, calls);
    assert_has(core.mesh("calls").ok().await, "up.progress");
}

#[tokio::test]
async fn arguments_are_kept_only_where_the_connector_opts_in() {
    let core = Core::start().await;
    let _upstream = core.add_http("up", Script::standard()).await;
    let mcp = core.session().await;
    for flag in ["--log-arguments", "--log-arguments=false"] {
        mcp.call("echo", json!({ "before": flag, "_pia_x": 1 })).await;
        core.mesh("connector edit up").arg(flag).ok().await;
    }
    mcp.call("echo", json!({ "after": "both" })).await;
    let calls = core.calls().await;
    let arguments: Vec<_> = calls.as_array().unwrap().iter().map(|call| &call["arguments"]).collect();
    assert_eq!(json!(arguments), json!([null, { "before": "--log-arguments=false" }, null]));
}

#[tokio::test]
async fn the_deepest_arguments_that_are_accepted_can_be_read_back() {
    let core = Core::start().await;
    let upstream = core.add_http("up", Script::standard()).await;
    core.mesh("connector edit up --log-arguments").ok().await;
    upstream.intercept(|_| Some(web::answer(503, "")));
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(126), "]".repeat(126));
    core.alice()
        .post("/api/tools/call", format!(r#"{{"address":"up.echo","arguments":{deep}}}"#))
        .await
        .expect(502);
    assert_has(core.mesh("calls --json").ok().await, &deep);
}

#[tokio::test]
async fn a_burst_is_logged_whole() {
    let core = Core::start().await;
    let mcp = core.session().await;
    for _ in 0..6 {
        futures_util::future::join_all((0..50).map(|_| mcp.is_unknown("nothing"))).await;
    }
    let page = core.mesh("calls --limit 1000").json().await;
    assert_eq!((page["calls"].as_array().unwrap().len(), &page["dropped"]), (300, &json!(0)));
}
