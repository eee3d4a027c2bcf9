//! Upstreams that restart, stall, page or change, and what is relayed from them.

use mesh_testkit::{
    mcp::{HttpServer, Script},
    until, web,
};
use serde_json::json;

use crate::harness::{Core, assert_has, assert_lacks, each, text};

#[tokio::test]
async fn the_next_call_succeeds_after_an_upstream_restarts() {
    let core = Core::start().await;
    let mut upstream = core.add_http("up", Script::standard()).await;
    let mcp = core.session().await;
    mcp.echo("echo").await;

    upstream.stop().await;
    until("Core to notice", async || core.connector("up").await["state"] == "offline").await;
    assert_has(text(&mcp.call("echo", json!({})).await), "connector_unavailable");

    upstream.resume();
    mcp.echo("echo").await;
    until("its tools to return", async || !mcp.names().await.is_empty()).await;
}

#[tokio::test]
async fn the_next_call_succeeds_and_runs_once_after_a_session_expires() {
    let core = Core::start().await;
    let upstream = core.add_http("up", Script::standard()).await;
    let mcp = core.session().await;
    for calls in 1..=3 {
        upstream.forget_sessions();
        mcp.echo("echo").await;
        assert_eq!(upstream.server().status().calls.len(), calls);
    }
}

#[tokio::test]
async fn a_call_that_may_have_run_is_not_repeated() {
    let core = Core::start().await;
    let mut upstream = core.add_http("up", Script::standard()).await;
    let call = core.session().await.hold().await;
    upstream.stop().await;
    upstream.resume();
    assert_has(text(&call.result().await), "the outcome is unknown");
    assert_eq!(upstream.server().status().holding, 1);
}

#[tokio::test]
async fn an_unreachable_upstream_is_named_and_the_rest_are_served() {
    let core = Core::start().await;
    let mut gone = core.add_http("gone", Script::offering("gone", &["lost"])).await;
    let _here = core.add_http("here", Script::offering("here", &["kept"])).await;
    gone.stop().await;
    core.session().await.await_names(&["kept"]).await;

    let mcp = core.session().await;
    assert_has(&mcp.hello["instructions"], "gone");
    let list = mcp.list().await;
    assert_eq!(each(&list["_meta"]["mesh/unavailable"], "/connector"), ["gone"]);
    assert_lacks(list, "127.0.0.1");
    assert_eq!(mcp.echo("kept").await["server"], "here");
    let note = core.mesh_as(&core.alice(), "tools").output().await.stderr;
    assert_has(String::from_utf8_lossy(&note), "The tools of gone are missing");

    let outsider = core.add_user("bob", &[]).await;
    assert_eq!(outsider.get("/api/tools").await.ok(), json!({ "tools": [], "unavailable": [] }));
}

#[tokio::test]
async fn no_answer_waits_for_a_slow_upstream() {
    for method in ["initialize", "tools/list"] {
        let core = Core::start().await;
        let slow = HttpServer::start(Script { hangs_on: Some(method.into()), ..Script::standard() });
        let asked = || slow.requests().iter().filter(|request| request.json()["method"] == method).count();
        let checks = async {
            until("Core to try it", async || asked() == 1).await;
            core.add_http("quick", Script::offering("quick", &["fast"])).await
        };
        let _quick = tokio::select! {
            report = core.add_connector("slow").arg("--url").arg(slow.url()).ok() => panic!("{report}"),
            quick = checks => quick,
        };

        let core = core.restart().await;
        let mcp = core.session().await;
        assert_eq!(mcp.names().await, ["fast"]);
        assert_eq!(mcp.echo("fast").await["server"], "quick");
        assert_has(&mcp.hello["instructions"], "slow (it is still starting)");
        assert_eq!(core.connector("slow").await["state"], "connecting");
    }
}

#[tokio::test]
async fn tools_appear_when_a_late_upstream_does() {
    let core = Core::start().await;
    let mut upstream = HttpServer::start(Script::offering("late", &["echo"]));
    upstream.stop().await;
    assert_has(core.add_connector("late").arg("--url").arg(upstream.url()).ok().await, "late is offline");
    let core = core.restart().await;
    until("Core to try it", async || core.connector("late").await["state"] == "offline").await;
    let mcp = core.session().await;
    let mut notices = mcp.listen().await;
    assert!(mcp.names().await.is_empty());

    upstream.resume();
    assert_has(notices.event().await.unwrap(), "list_changed");
    assert_eq!(mcp.names().await, ["echo"]);
}

#[tokio::test]
async fn a_list_that_changes_without_notice_is_polled_and_clients_are_told() {
    let core = Core::start().await;
    core.set("connectors.poll_seconds", 1).await;
    let upstream = HttpServer::start(Script::standard());
    upstream.intercept(|request| (request.method == "GET").then(|| web::answer(405, "")));
    core.add_connector("up").arg("--url").arg(upstream.url()).ok().await;
    let mcp = core.session().await;
    let mut notices = mcp.listen().await;
    mcp.call("offer", json!({ "tools": ["fresh"], "quietly": true })).await;
    assert_has(notices.event().await.unwrap(), "list_changed");
    assert_eq!(mcp.names().await, ["fresh"]);
}

#[tokio::test]
async fn every_page_of_tools_is_read_and_a_repeated_cursor_ends_the_list() {
    for repeats_cursor in [false, true] {
        let core = Core::start().await;
        let names = ["a", "b", "c", "d", "e"];
        let script = Script { page_size: Some(2), repeats_cursor, ..Script::offering("paged", &names) };
        let _upstream = core.add_http("paged", script).await;
        assert_eq!(core.session().await.names().await, names);
    }
}

#[tokio::test]
async fn a_broken_definition_is_left_out_with_a_warning_and_the_rest_are_served() {
    let core = Core::start().await;
    let mut script = Script::offering("up", &["good"]);
    script.tools.extend(["7", "{}", r#"{"name":"odd","inputSchema":{"type":"array"}}"#].map(String::from));
    let _upstream = core.add_http("up", script).await;
    assert_eq!(core.session().await.names().await, ["good"]);
    assert_eq!(core.connector("up").await["warnings"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn schemas_arguments_and_results_are_relayed_unchanged() {
    const NUMBERS: &str = r#"{"z":123456789012345678901234567890,"a":1.10,"e":1E+2,"s":"\u00e9\/"}"#;
    let schema =
        format!(r##"{{"type":"object","$defs":{{"n":{NUMBERS}}},"oneOf":[{{"$ref":"#/$defs/n"}}]}}"##);
    let definition =
        format!(r#"{{"name":"exact","x-new":{NUMBERS},"inputSchema":{schema},"outputSchema":{schema}}}"#);
    let result = format!(r#"{{"content":[],"structuredContent":{NUMBERS},"x-new":[],"_meta":{{"k":1}}}}"#);
    let mut script = Script::offering("up", &["raw"]);
    script.tools.push(definition.clone());

    let core = Core::start().await;
    let _upstream = core.add_http("web", script.clone()).await;
    core.add_stdio("child", script).await;
    let mcp = core.session().await;

    let list = mcp.begin("tools/list", json!({})).reply.await.unwrap().text;
    assert_has(&list, &definition);
    assert_has(&list, &definition.replace("exact", "child__exact"));
    for connector in ["web", "child"] {
        let params = format!(r#"{{"name":"{connector}__exact","arguments":{NUMBERS},"x-new":{NUMBERS}}}"#);
        let id = r#""id":98765432109876543210"#;
        let reply =
            mcp.post(format!(r#"{{"jsonrpc":"2.0",{id},"method":"tools/call","params":{params}}}"#)).await;
        assert_has(&reply.text, id);
        assert_has(text(&reply.ok()["result"]), &format!(r#""arguments":{NUMBERS}"#));
        assert_has(text(&reply.ok()["result"]), &format!(r#""x-new":{NUMBERS}"#));

        let raw = mcp.begin_call(&format!("{connector}__raw"), json!({ "result": result }));
        assert_has(raw.reply.await.unwrap().text, &result);
        let call =
            core.mesh(&format!("call --json {connector}.raw")).arg(json!({ "result": result }).to_string());
        assert_has(call.env("MESH_TOKEN", core.alice().token()).ok().await, NUMBERS);
    }
}
