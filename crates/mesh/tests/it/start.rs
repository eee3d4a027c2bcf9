//! Starting and stopping Core.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use mesh_store::params;
use mesh_testkit::{mcp::Script, until};
use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpStream;

use crate::harness::{Core, Site, assert_has, assert_lacks, each, text};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn the_first_start_makes_a_private_folder_and_an_admin_and_says_what_to_do_next() {
    let mut site = Site::new().await;
    site.data = site.home().join("new/data");
    let core = Core::bare(site, |serve| serve).await;

    assert_eq!(mode(&core.site.data), 0o700);
    for file in ["admin.token", "master.key"] {
        assert!(core.site.data.join(file).exists(), "{file}");
    }
    for folder in [&core.site.data, core.site.database.folder()] {
        for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            assert_eq!(mode(&file), 0o600, "{}", file.display());
        }
    }
    assert_has(&core.greeting, "Created the user admin");
    assert_has(&core.greeting, &format!(r#""url": "{}/mcp/all""#, core.url));
    assert_lacks(&core.greeting, core.admin().token());
    let users = core.admin().get("/api/users").await.ok();
    assert_eq!((each(&users, "/name"), &users[0]["groups"]), (vec!["admin".into()], &json!(["admins"])));
}

#[tokio::test]
async fn a_later_start_finds_everything_as_it_was() {
    let core = Core::start().await;
    let _upstream = core.add_http("up", Script::standard()).await;
    core.set("chat.max_rounds", 7).await;
    let token = core.admin().token().to_owned();
    let core = core.restart().await;
    assert_lacks(&core.greeting, "Created");
    assert_eq!(core.admin().token(), token);
    assert_eq!(core.mesh("settings get chat.max_rounds").ok().await, "7\n");
    core.session().await.echo("echo").await;
}

#[tokio::test]
async fn a_second_core_on_one_folder_is_refused_and_the_first_goes_on() {
    let core = Core::start().await;
    assert_has(core.site.serve().fails().await, &format!("already running on it, at {}", core.url));
    core.mesh("status").ok().await;
}

#[tokio::test]
async fn a_second_core_on_one_database_is_refused() {
    let (core, other) = (Core::start().await, Site::new().await);
    let second = other.serve().env("MESH_DATABASE", core.site.database.url());
    assert_has(second.fails().await, "already running on this database");
}

#[tokio::test]
async fn commands_say_when_no_core_is_running() {
    let mut core = Core::start().await;
    core.signal(Signal::KILL);
    core.exit().await;
    assert_has(core.mesh("tools").fails().await, "mesh serve");
}

#[tokio::test]
async fn a_wrong_malformed_or_missing_master_key_is_refused() {
    let site = Core::start().await.stop().await;
    let other = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    assert_has(site.serve().env("MESH_MASTER_KEY", other).fails().await, "is not the one");
    assert_has(site.serve().env("MESH_MASTER_KEY", "short").fails().await, "32 bytes");

    let file = site.data.join("master.key");
    let key = fs::read_to_string(&file).unwrap();
    fs::remove_file(&file).unwrap();
    assert_has(site.serve().fails().await, "master key that is missing");
    let core = Core::bare(site, |serve| serve.env("MESH_MASTER_KEY", key)).await;
    core.mesh("status").ok().await;
    assert!(!file.exists());
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    let site = Site::new().await;
    let store = site.database.open().await;
    let mut tx = store.db.write().await.unwrap();
    tx.execute("INSERT INTO schema_migrations VALUES (9999)", params![]).await.unwrap();
    tx.commit().await.unwrap();
    store.db.close().await;
    assert_has(site.serve().fails().await, "newer release");
}

#[tokio::test]
async fn plain_http_off_loopback_is_refused_without_the_flag() {
    // No interface has this address, which is reserved for documentation, so nothing can come to listen.
    assert_has(Site::new().await.mesh("serve --listen 192.0.2.1:0").fails().await, "--allow-http");
}

#[tokio::test]
async fn built_in_tls_serves_those_who_trust_the_certificate() {
    let site = Site::new().await;
    let mut issuer = rcgen::CertificateParams::default();
    issuer.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    issuer.distinguished_name.push(rcgen::DnType::CommonName, "Test authority");
    let issuer = rcgen::CertifiedIssuer::self_signed(issuer, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &issuer).unwrap();
    for (file, pem) in [("ca.pem", issuer.pem()), ("cert.pem", leaf.pem()), ("key.pem", key.serialize_pem())]
    {
        fs::write(site.home().join(file), pem).unwrap();
    }
    let mismatched = site.serve().arg("--tls-cert=ca.pem").arg("--tls-key=key.pem");
    assert_has(mismatched.fails().await, "cannot be used together");

    let core = Core::bare(site, |serve| serve.arg("--tls-cert=cert.pem").arg("--tls-key=key.pem")).await;
    assert!(core.url.starts_with("https://"), "{}", core.url);
    let status = || core.mesh_as(&core.admin(), "status");
    assert_has(status().fails().await, "certificate");
    // macOS asks its keychain, whatever the environment says.
    if cfg!(target_os = "linux") {
        assert_has(status().env("SSL_CERT_FILE", "ca.pem").ok().await, "as admin");
    }
    status().env("MESH_URL", core.url.replace("https", "http")).fails().await;
    core.mesh("status").ok().await;
}

async fn await_closed_port(core: &Core) {
    let address = core.url.trim_start_matches("http://");
    until("Core to stop listening", async || TcpStream::connect(address).await.is_err()).await;
}

#[tokio::test]
async fn sigterm_lets_a_call_finish_and_logs_it_and_waits_for_nothing_idle() {
    let mut core = Core::start().await;
    let upstream = core.add_http("up", Script::standard()).await;
    let mcp = core.session().await;
    let (_idle, mut notices) = (mcp.api.connect().await, mcp.listen().await);
    let call = mcp.hold().await;

    core.signal(Signal::TERM);
    assert_eq!(notices.event().await, None);
    await_closed_port(&core).await;
    upstream.server().release();
    assert_eq!(text(&call.result().await), "released");
    assert!(core.exit().await.success());

    let core = Core::bare(core.site, |serve| serve).await;
    assert!(each(&core.calls().await, "/address").contains(&"up.hold".into()));
}

#[tokio::test]
async fn a_second_signal_stops_the_wait() {
    let mut core = Core::start().await;
    core.add_stdio("child", Script::standard()).await;
    core.session().await.hold().await.reply.abort();
    core.signal(Signal::TERM);
    await_closed_port(&core).await;
    core.signal(Signal::INT);
    assert!(core.exit().await.success());
    assert_has(core.site.log(), "unfinished");
}

#[tokio::test]
async fn a_data_folder_may_have_a_path_too_long_for_a_socket() {
    let mut site = Site::new().await;
    site.data = site.home().join("a long name ".repeat(10)).join("größer".repeat(20));
    let core = Core::bare(site, |serve| serve).await;
    core.mesh("group add team").ok().await;
    core.add_stdio("child", Script::standard()).await;
    core.stop().await;
}
