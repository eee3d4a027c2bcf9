//! Password logins, as the Pia client and `mesh login` make them.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use futures_util::future::join_all;
use mesh_testkit::model::Model;
use serde_json::{Value, json};

use crate::harness::{Core, Reply, assert_has, each};

const PASSWORD: &str = "correct horse";

async fn start() -> Core {
    let core = Core::start().await;
    core.mesh("user edit alice --email Alice@Example.com --password").stdin(PASSWORD).ok().await;
    core
}

async fn log_in(core: &Core, email: &str, password: &str) -> Reply {
    core.anonymous().post("/auth/login/local", json!({ "email": email, "password": password })).await
}

async fn present(core: &Core, path: &str, login: &Value) -> Reply {
    core.anonymous().post(path, json!({ "refreshToken": login["refreshToken"] })).await
}

async fn me(core: &Core, login: &Value) -> Reply {
    core.bearing(login["accessToken"].as_str().unwrap()).get("/auth/me").await
}

#[tokio::test]
async fn a_login_has_the_shape_that_the_pia_client_reads() {
    let core = start().await;
    for name in ["alice", "ALICE@example.com"] {
        let login = log_in(&core, name, PASSWORD).await.ok();
        assert_eq!(login["expiresIn"], 900);
        let user = json!({
            "id": login["user"]["id"],
            "email": "alice@example.com",
            "displayName": "alice",
            "provider": "local",
            "requiresBusinessProfile": false,
        });
        assert_eq!(login["user"], user);
        assert_eq!(me(&core, &login).await.ok(), user);
        core.bearing(login["refreshToken"].as_str().unwrap()).get("/auth/me").await.expect(401);
    }
}

#[tokio::test]
async fn a_wrong_password_looks_like_an_unknown_user() {
    let core = start().await;
    let refusal = log_in(&core, "alice", "wrong").await.expect(401);
    assert!(refusal["message"].is_string());
    for name in ["nobody", "admin", "nul\0"] {
        assert_eq!(log_in(&core, name, "").await.expect(401), refusal);
    }
    assert_eq!(core.mesh("audit").json().await[0]["event"], "Login.Failed");
}

#[tokio::test]
async fn a_refresh_token_works_once_however_many_present_it() {
    let core = start().await;
    let first = log_in(&core, "alice", PASSWORD).await.ok();
    let mut replies = join_all((0..4).map(|_| present(&core, "/auth/refresh", &first))).await;
    replies.sort_by_key(|reply| reply.status);
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200, 401, 401, 401]);

    let second = replies[0].ok();
    me(&core, &second).await.ok();
    let third = present(&core, "/auth/refresh", &second).await.ok();
    me(&core, &third).await.ok();
    me(&core, &first).await.expect(401);
}

#[tokio::test]
async fn logging_out_ends_that_login_alone() {
    let core = start().await;
    let (ended, other) =
        (log_in(&core, "alice", PASSWORD).await.ok(), log_in(&core, "alice", PASSWORD).await.ok());
    for _ in ["once", "again"] {
        present(&core, "/auth/logout", &ended).await.expect(204);
    }
    me(&core, &ended).await.expect(401);
    present(&core, "/auth/refresh", &ended).await.expect(401);
    me(&core, &other).await.ok();
    let events = each(&core.mesh("audit --limit 3").json().await, "/event");
    assert_eq!(events, ["Login.Ended", "Login.Started", "Login.Started"]);
}

#[tokio::test]
async fn a_new_password_or_being_disabled_ends_every_login() {
    let core = start().await;
    let login = log_in(&core, "alice", PASSWORD).await.ok();
    let alice = core.bearing(login["accessToken"].as_str().unwrap());
    let change = |input: String| core.mesh_as(&alice, "password").stdin(&input);
    change("wrong\nbattery staple\n".into()).fails().await;
    assert_has(change(format!("{PASSWORD}\nshort\n")).fails().await, "8 to");
    change(format!("{PASSWORD}\nbattery staple\n")).ok().await;
    me(&core, &login).await.expect(401);
    present(&core, "/auth/refresh", &login).await.expect(401);
    log_in(&core, "alice", PASSWORD).await.expect(401);

    let login = log_in(&core, "alice", "battery staple").await.ok();
    core.mesh("user disable alice").ok().await;
    log_in(&core, "alice", "battery staple").await.expect(401);
    core.mesh("user enable alice").ok().await;
    present(&core, "/auth/refresh", &login).await.expect(401);
}

#[tokio::test]
async fn wrong_passwords_are_throttled_by_name_whether_or_not_it_exists() {
    let core = start().await;
    core.mesh("user add bob --password").stdin(PASSWORD).ok().await;
    for name in ["alice", "nobody"] {
        let guesses = join_all((0..8).map(|_| log_in(&core, name, "wrong"))).await;
        assert_eq!(guesses.iter().filter(|reply| reply.status == 401).count(), 5);
        let throttled = log_in(&core, &format!(" {} ", name.to_uppercase()), PASSWORD).await;
        assert_eq!(throttled.expect(429)["error"], "too_many_attempts");
        assert!(throttled.header("retry-after").is_some());
    }
    log_in(&core, "bob", PASSWORD).await.ok();
}

fn saved_login(core: &Core) -> PathBuf {
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    core.site.home().join(folder).join("mesh/login.json")
}

#[tokio::test]
async fn mesh_login_saves_a_login_that_renews_itself_until_mesh_logout() {
    let core = start().await;
    let log_in = |password| core.mesh("login --user alice").arg(&core.url).stdin(password);
    let status = || core.mesh("status").elsewhere();
    assert_has(log_in("wrong").fails().await, "wrong");
    assert_has(status().fails().await, "mesh login");
    log_in(PASSWORD).ok().await;
    assert_has(status().ok().await, "as alice");
    assert_has(core.mesh("status").ok().await, "as admin");

    let file = saved_login(&core);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let read = || serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap();
    let mut stale = read();
    stale["renewal"]["due"] = "2020-01-01T00:00:00Z".into();
    fs::write(&file, stale.to_string()).unwrap();
    join_all((0..3).map(|_| status().ok())).await;
    let renewed = read();
    assert_ne!(renewed["token"], stale["token"]);

    core.mesh("logout").ok().await;
    assert_has(status().fails().await, "mesh login");
    core.bearing(renewed["token"].as_str().unwrap()).get("/api/status").await.expect(401);
}

#[tokio::test]
async fn mesh_login_takes_a_token_and_sends_it_to_no_other_core() {
    let (core, other) = (Core::start().await, Model::start());
    core.mesh("login").arg(&core.url).stdin("mesh_unknown").fails().await;
    assert!(!saved_login(&core).exists());
    core.mesh("login").arg(&core.url).stdin(core.alice().token()).ok().await;
    assert_has(core.mesh("status").env("MESH_URL", &core.url).ok().await, "as alice");
    assert_has(core.mesh("status").env("MESH_URL", other.url()).fails().await, "MESH_TOKEN");
    assert!(other.requests().is_empty());
}
