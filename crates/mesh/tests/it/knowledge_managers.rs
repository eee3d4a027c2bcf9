//! The routes by which the Pia client manages a knowledge base.

use serde_json::{Value, json};

use crate::harness::{Core, assert_lacks, each, managed};

const BASES: &str = "/api/kb-manager/knowledge-bases";

#[tokio::test]
async fn a_manager_adds_reads_replaces_and_deletes_a_document() {
    let core = Core::with_base().await;
    core.mesh("kb create other").ok().await;
    let manager = core.issue(json!({ "user": "alice" })).await;
    assert_eq!(manager.get(BASES).await.expect(403)["error"], "not_a_kb_manager");
    core.mesh("kb grant docs --group team --manage").ok().await;
    let bases = manager.get(BASES).await.ok();
    assert_eq!(each(&bases, "/name"), ["docs"]);
    assert_eq!(manager.get(&managed("other", "stats")).await.expect(404)["error"], "not_found");
    let route = |rest: &str| managed(bases[0]["id"].as_str().unwrap(), rest);

    let text = "\u{feff}# Birds\r\n\r\nA heron.\r\n";
    let new = json!({ "title": "Notes", "sourceUri": null, "contentType": "text/markdown", "content": text });
    let receipt = manager.post(&route("documents"), new).await.ok();
    let document = route(&format!("documents/{}", receipt["documentId"].as_str().unwrap()));
    let content = format!("{document}/content");
    assert_eq!(manager.get(&content).await.text, text);
    assert_eq!(manager.look_up("heron").await["_meta"]["pia.citations"][0]["heading"], "Birds");
    let listed = &manager.get(&route("documents")).await.ok()[0];
    for (key, value) in [("status", json!("Ready")), ("chunkCount", json!(1)), ("retrievalCount", json!(1))] {
        assert_eq!(listed[key], value, "{listed}");
    }

    let put = async |body: Value| manager.send("PUT", &content, body.to_string()).await;
    put(json!({ "content": text, "contentType": "text/markdown", "title": "Notes" })).await.expect(200);
    put(json!({ "content": "A stork." })).await.expect(202);
    assert!(manager.titles("heron").await.is_empty());
    assert_eq!(manager.titles("stork").await, ["Notes"]);
    manager.send("PUT", &route("prompt"), r#"{"prompt": "Be brief."}"#).await.ok();
    assert_eq!(manager.get(&route("prompt")).await.ok(), json!({ "prompt": "Be brief." }));
    let base = &manager.get(BASES).await.ok()[0];
    assert_eq!(
        [&base["documentCount"], &base["hasPrompt"], &base["shared"]],
        [&json!(1), &json!(true), &json!(false)]
    );

    manager.send("DELETE", &document, "").await.expect(204);
    assert!(manager.titles("stork").await.is_empty());
    manager.send("DELETE", &document, "").await.expect(404);
    assert_eq!(manager.get(&route("stats")).await.ok()["chunkCount"], 0);

    let audit = core.admin().get("/api/audit?limit=4").await.ok();
    let events = ["DocumentDeleted", "BaseUpdated", "DocumentReplaced", "DocumentAdded"];
    assert_eq!(each(&audit, "/event"), events.map(|event| format!("Knowledge.{event}")));
    assert_lacks(audit, "stork");
}

#[tokio::test]
async fn each_refusal_has_its_code_and_stores_nothing() {
    let core = Core::with_base().await;
    core.add_document("docs", "First", "taken").await;
    core.set("knowledge.max_passages", 2).await;
    for (key, value, status, code) in [
        ("title", json!(" "), 400, "title_required"),
        ("title", json!("é".repeat(501)), 400, "title_too_long"),
        ("sourceUri", json!("x".repeat(2049)), 400, "source_uri_too_long"),
        ("contentType", json!("application/pdf"), 400, "unsupported_content_type"),
        ("content", json!("t\0e\0x\0t\0"), 400, "unsupported_content_type"),
        ("content", Value::Null, 400, "content_required"),
        ("content", json!("\u{feff} \r\n"), 400, "content_required"),
        ("content", json!("x".repeat((10 << 20) + 1)), 413, "document_too_large"),
        ("content", json!("taken"), 409, "duplicate_content"),
        ("content", json!("word ".repeat(1000)), 409, "quota_exceeded"),
    ] {
        let mut document = json!({ "title": "é".repeat(500), "content": "text" });
        document[key] = value;
        assert_eq!(
            core.admin().post(&managed("docs", "documents"), document).await.expect(status)["error"],
            code
        );
    }
    for (prompt, code) in [(Value::Null, "prompt_required"), (json!("x".repeat(8001)), "prompt_too_long")] {
        let reply = core
            .admin()
            .send("PUT", &managed("docs", "prompt"), json!({ "prompt": prompt }).to_string())
            .await;
        assert_eq!(reply.expect(400)["error"], code);
    }
    assert_eq!(core.mesh("kb show docs").json().await["documentCount"], 1);
}

#[tokio::test]
async fn writers_at_once_each_find_what_they_wrote_and_not_what_they_deleted() {
    let core = Core::with_base().await;
    let write = async |number: usize| {
        let word = format!("w{number}w");
        let id = core.add_document("docs", &word, &word).await;
        assert_eq!(core.alice().titles(&word).await, [&*word]);
        if !number.is_multiple_of(4) {
            core.admin().send("DELETE", &managed("docs", &format!("documents/{id}")), "").await.expect(204);
            assert!(core.alice().titles(&word).await.is_empty());
        }
    };
    futures_util::future::join_all((0..24).map(write)).await;
    let all: String = (0..24).map(|number| format!("w{number}w ")).collect();
    let before = core.alice().titles(&all).await;
    assert_eq!(before.len(), 6);
    assert_eq!(core.restart().await.alice().titles(&all).await, before);
}
