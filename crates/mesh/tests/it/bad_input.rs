//! What no client should send, at every door.

use mesh_testkit::{in_time, mcp::Script, model::Answer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Api, Core, Session, assert_has, question, text};

const DOORS: [&str; 6] = [
    "/mcp/all",
    "/v1/chat/completions",
    "/api/ai/chat",
    "/api/tools/call",
    "/api/groups",
    "/auth/login/local",
];

/// A client that every door admits.
async fn admitted(core: &Core) -> Api {
    Session::open(core.admin()).await.api
}

#[tokio::test]
async fn json_that_is_malformed_or_too_deep_is_refused_at_every_door() {
    let core = Core::start().await;
    let (client, model) = (admitted(&core).await, core.add_model("m", "").await);
    let too_deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(7000), "]".repeat(7000));
    let bodies: [&[u8]; _] = [
        b"",
        b"{",
        b"{} {}",
        b"7",
        b"null",
        b"{\"a\":\"\xff\"}",
        b"{\"a\":\"\n\"}",
        b"{\"a\":01}",
        b"{\"a\":[1,]}",
    ];
    for door in DOORS {
        for body in bodies {
            let reply = client.send("POST", door, body).await;
            assert!(!reply.expect(400)["error"].is_null(), "{door}: {reply}");
        }
        assert_has(client.post(door, &too_deep).await.expect(400), "nested more than");
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_key_that_could_be_read_in_two_ways_is_refused() {
    let core = Core::start().await;
    let (upstream, model) = (core.add_http("up", Script::standard()).await, core.add_model("m", "").await);
    let mcp = core.session().await;
    for members in [
        r#""method":"ping","method":"tools/call","params":{"name":"echo"}"#,
        r#""method":"tools/call","params":{"name":"echo"},"params":{"name":"say"}"#,
        r#""method":"tools/call","params":{"name":"echo","name":"say"}"#,
        r#""method":"tools/call","params":{"name":"echo","n\u0061me":"say"}"#,
        r#""method":"tools/call","params":{"name":"echo","Name":"say"}"#,
        r#""method":"tools/call","params":{"name":"echo","argumentſ":{"_pia_user":1}}"#,
        r#""method":"tools/call","params":{"name":"echo","_META":{"pia.user":1}}"#,
        r#""method":"tools/call","params":{"name":"echo","arguments":{"a":1,"a":2}}"#,
    ] {
        let reply = mcp.post(format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#)).await;
        assert_has(&reply.text, "JSON key");
    }
    for body in
        [r#"{"address":"up.echo","address":"up.say"}"#, r#"{"address":"up.echo","arguments":{"a":1,"a":2}}"#]
    {
        core.alice().post("/api/tools/call", body).await.expect(400);
    }
    for client in [core.alice(), core.admin()] {
        for twin in ["model", "MODEL", r"m\u006fdel"] {
            let body = format!(r#"{{"model":"m","{twin}":"dearer","messages":[{{}}]}}"#);
            assert_has(client.post("/v1/chat/completions", body).await.expect(400), "JSON key");
        }
    }
    assert!(upstream.server().status().calls.is_empty() && model.requests().is_empty());
}

#[tokio::test]
async fn a_message_that_is_not_mcp_gets_the_right_error() {
    let core = Core::start().await;
    let mcp = core.session().await;
    for (message, status, code) in [
        ("{", 400, -32700),
        (r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#, 400, -32600),
        (r#"{"id":1,"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, 400, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"nothing"}"#, 200, -32601),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#, 200, -32602),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"\ud800"}}"#, 200, -32602),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":[]}}"#,
            200,
            -32602,
        ),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"x"}}"#, 200, -32602),
    ] {
        assert_eq!(mcp.post(message).await.expect(status)["error"]["code"], code, "{message}");
    }
}

#[tokio::test]
async fn a_chat_that_the_loop_cannot_run_is_refused_and_null_means_absent() {
    let core = Core::start().await;
    let (_upstream, model) = (core.add_http("up", Script::standard()).await, core.add_model("m", "").await);
    let wrong = json!({ "messages": [], "model": 7, "tools": {}, "n": 2 });
    for (key, value) in wrong.as_object().unwrap() {
        let mut request = question(false);
        request[key] = value.clone();
        assert_has(core.alice().post("/v1/chat/completions", request).await.expect(400), key);
    }
    assert!(model.requests().is_empty());

    model.will([Answer::text("Hi")]);
    let messages = &question(false)["messages"];
    core.alice().chat(&json!({ "messages": messages, "model": null, "tools": null, "n": null })).await;
}

/// Sends bytes that need not be HTTP, and returns the status line of the answer.
async fn status_line(client: &Api, request: &str) -> String {
    let (mut connection, mut line) = (client.connect().await, [0; "HTTP/1.1 200".len()]);
    connection.write_all(request.as_bytes()).await.unwrap();
    in_time("an answer", connection.read_exact(&mut line)).await.unwrap();
    String::from_utf8_lossy(&line).into()
}

fn head(client: &Api, door: &str, framing: &str) -> String {
    format!(
        "POST {door} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n{framing}\r\n\r\n",
        client.token()
    )
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_at_every_door_however_it_is_framed() {
    let core = Core::start().await;
    let client = admitted(&core).await;
    for door in DOORS {
        let announced = head(&client, door, "content-length: 16777217");
        assert_eq!(status_line(&client, &announced).await, "HTTP/1.1 413", "{door}");
    }
    core.set("limits.body_bytes", 65_536).await;
    let large = " ".repeat(0x20000);
    for door in DOORS {
        assert_has(client.post(door, &large).await.expect(413), "limits.body_bytes");
        let endless = format!("{}20000\r\n{large}\r\n", head(&client, door, "transfer-encoding: chunked"));
        assert_eq!(status_line(&client, &endless).await, "HTTP/1.1 413", "{door}");
    }
    core.anonymous().post("/auth/login/local", &large[..20_000]).await.expect(413);
}

#[tokio::test]
async fn clients_that_stall_or_speak_no_http_hold_up_nobody_else() {
    let core = Core::start().await;
    let _upstream = core.add_http("up", Script::standard()).await;
    let bob = core.add_user("bob", &["team"]).await;
    let mut stalled = Vec::new();
    for request in
        [head(&bob, "/mcp/all", "content-length: 16000000"), "POST /mcp".into()].iter().cycle().take(20)
    {
        let mut connection = bob.connect().await;
        connection.write_all(request.as_bytes()).await.unwrap();
        stalled.push(connection);
    }
    assert_eq!(status_line(&bob, "\x16\x03\x01 hello\r\n\r\n").await, "HTTP/1.1 400");
    let large = "x".repeat(300_000);
    let result = core.session().await.call("say", json!({ "text": large })).await;
    assert_eq!(text(&result), large);
}
