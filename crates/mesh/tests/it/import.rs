//! `mesh connector import`, from a client's file to a working tool.

use std::fs;

use mesh_testkit::mcp::{HttpServer, Script};
use serde_json::{Value, json};

use crate::harness::{Core, assert_has, assert_lacks, each, scripted_mcp};

#[tokio::test]
async fn what_worked_in_vs_code_works_in_mesh_and_a_second_import_adds_nothing() {
    let core = Core::start().await;
    let upstream = HttpServer::start(Script::offering("web", &["fetch"]));
    let project = core.site.home().join("project");
    fs::create_dir_all(project.join(".vscode")).unwrap();
    fs::write(project.join(".env"), "FROM_FILE='two words'\n").unwrap();
    let script = json!(r#"echo "$GREETING, $FROM_FILE" > seen.txt; exec scripted_mcp"#);
    let file = format!(
        r#"{{
            // Comments and trailing commas are allowed here.
            "inputs": [{{ "id": "key", "type": "promptString" }}],
            "servers": {{
                "My Files": {{
                    "command": "sh", "args": ["-c", {script},],
                    "env": {{ "GREETING": "${{env:WORD}}" }}, "envFile": "${{workspaceFolder}}/.env",
                }},
                "web": {{
                    "type": "http", "url": "{}", "headers": {{ "Authorization": "Bearer ${{input:key}}" }},
                }},
                "mesh": {{ "type": "http", "url": "{}/mcp/all" }},
            }},
        }}"#,
        upstream.url(),
        core.url,
    );
    fs::write(project.join(".vscode/mcp.json"), file).unwrap();
    // Only the importing shell's PATH leads to the program.
    let path = format!("{}:{}", scripted_mcp().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let import = || {
        let import =
            core.mesh("connector import project/.vscode/mcp.json --grant-group team --input key=the-key");
        import.env("PATH", &path).env("WORD", "hello")
    };

    let report = import().ok().await;
    assert_has(&report, "My Files: added as My-Files");
    assert_has(&report, "mesh: skipped, because it is Mesh itself");
    assert_has(&report, "Added 2 of 3");
    assert_lacks(&report, "the-key");
    assert_eq!(fs::read_to_string(project.join("seen.txt")).unwrap(), "hello, two words\n");
    assert_eq!(upstream.requests()[0].header("authorization"), Some("Bearer the-key"));
    assert_eq!(each(&import().json().await, "/action"), ["skipped"; 3]);

    let core = core.restart().await;
    let mcp = core.session().await;
    assert_eq!(mcp.echo("echo").await["server"], "scripted");
    assert_eq!(mcp.echo("fetch").await["server"], "web");
}

#[tokio::test]
async fn one_bad_entry_stops_no_other_and_each_is_accounted_for() {
    let core = Core::start().await;
    let _taken = core.add_http("taken", Script::offering("taken", &[])).await;
    let servers = json!({ "mcpServers": {
        "unset": { "command": "true", "env": { "KEY": "${NOT_SET}" } },
        "empty": {},
        "taken": { "command": scripted_mcp() },
        "off": { "command": "false", "disabled": true },
    }});
    fs::write(core.site.home().join("claude.json"), servers.to_string()).unwrap();
    let output = core.mesh("connector import claude.json --json").output().await;
    assert_eq!(output.status.code(), Some(1));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(each(&report, "/action"), ["failed", "failed", "added", "added"]);
    assert_has(&report[0]["reason"], "NOT_SET");

    let connectors = core.mesh("connector list").json().await;
    assert_eq!(each(&connectors, "/name"), ["taken", "taken-2", "off"]);
    assert_eq!(each(&connectors, "/state"), ["online", "online", "disabled"]);
}

#[tokio::test]
async fn a_file_that_is_no_configuration_is_refused_by_name() {
    let core = Core::start().await;
    let too_deep = "[".repeat(200_000);
    for content in ["", "{", "[]", r#"{"mcpServers": []}"#, &too_deep] {
        fs::write(core.site.home().join("bad.json"), content).unwrap();
        assert_has(core.mesh("connector import bad.json").fails().await, "cannot import bad.json");
    }
    assert_has(core.mesh("connector import missing.json").fails().await, "cannot import missing.json");
}
