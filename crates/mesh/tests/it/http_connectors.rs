//! How Core proves itself to servers at a URL, and where it will not send credentials.

use std::sync::atomic::{AtomicUsize, Ordering};

use mesh_testkit::{
    mcp::{HttpServer, Script},
    web::{self, WebServer},
};
use serde_json::json;

use crate::harness::{Core, assert_has, text};

fn demand(upstream: &HttpServer, header: &'static str, value: &'static str) {
    upstream.intercept(move |request| (request.header(header) != Some(value)).then(|| web::answer(401, "")));
}

async fn add(core: &Core, url: &str, flags: &str) -> String {
    core.mesh(&format!("connector add up --grant-group team --url {url} {flags}")).ok().await
}

#[tokio::test]
async fn fixed_credentials_and_headers_go_with_every_request() {
    for (flags, header, value) in [
        ("--bearer the-token", "authorization", "Bearer the-token"),
        ("--api-key the-key", "x-api-key", "the-key"),
        ("--api-key the-key --api-key-header X-Own", "x-own", "the-key"),
        ("--header 'X-Tenant: a: b'", "x-tenant", "a: b"),
    ] {
        let (core, upstream) = (Core::start().await, HttpServer::start(Script::standard()));
        add(&core, &upstream.url(), flags).await;
        core.session().await.echo("echo").await;
        core.stop().await;
        let requests = upstream.requests();
        assert!(requests.iter().all(|request| request.header(header) == Some(value)), "{flags}");
        assert!(requests.iter().any(|request| request.method == "DELETE"));
    }
}

#[tokio::test]
async fn a_wrong_credential_is_reported_and_can_be_mended() {
    let (core, upstream) = (Core::start().await, HttpServer::start(Script::standard()));
    demand(&upstream, "authorization", "Bearer right");
    assert_has(add(&core, &upstream.url(), "--bearer wrong").await, "401");
    assert_has(core.mesh("connector edit up --bearer -").stdin("right\n").ok().await, "is online");
    let mcp = core.session().await;
    mcp.echo("echo").await;

    demand(&upstream, "authorization", "Bearer rotated");
    assert_has(text(&mcp.call("echo", json!({})).await), "refuses Core's credentials");
}

/// Issues `token-1`, `token-2` and so on.
fn issuer() -> WebServer {
    let issued = AtomicUsize::new(0);
    WebServer::start(move |_| {
        let token = format!("token-{}", issued.fetch_add(1, Ordering::Relaxed) + 1);
        std::future::ready(web::answer(200, json!({ "access_token": token, "expires_in": 3600 })))
    })
}

fn client_credentials(issuer: &WebServer) -> String {
    format!("--token-url {} --client-id id --client-secret secret --scope 'a b'", issuer.url("/token"))
}

#[tokio::test]
async fn an_oauth_token_is_shared_and_renewed_once_when_it_is_refused() {
    let (core, upstream, issuer) = (Core::start().await, HttpServer::start(Script::standard()), issuer());
    demand(&upstream, "authorization", "Bearer token-1");
    add(&core, &upstream.url(), &client_credentials(&issuer)).await;
    let mcp = core.session().await;
    mcp.echo("echo").await;
    let [asked] = &issuer.requests()[..] else { panic!("{:?}", issuer.requests()) };
    assert_eq!(asked.body, "grant_type=client_credentials&scope=a+b");
    assert_eq!(asked.header("authorization"), Some("Basic aWQ6c2VjcmV0"));

    demand(&upstream, "authorization", "Bearer token-2");
    futures_util::future::join_all((0..8).map(|_| mcp.echo("echo"))).await;
    assert_eq!(issuer.requests().len(), 2);
}

#[tokio::test]
async fn headers_that_mesh_or_the_transport_owns_are_refused() {
    let (core, upstream) = (Core::start().await, HttpServer::start(Script::standard()));
    let add = || core.add_connector("up").arg("--url").arg(upstream.url());
    for header in ["Host", "content-length", "Transfer-Encoding", "Accept", "MCP-Session-Id", "two words"] {
        assert_has(add().arg(format!("--header={header}: x")).fails().await, header);
        assert_has(add().arg("--api-key=k").arg(format!("--api-key-header={header}")).fails().await, header);
    }
    add().arg("--header=Authorization: x").fails().await;
    add().arg("--header=X-Own: a\r\nHost: b").fails().await;
    assert!(upstream.requests().is_empty());

    add().ok().await;
    assert_has(
        core.mesh("connector edit up --header 'Mcp-Protocol-Version: 1'").fails().await,
        "cannot be set",
    );
}

#[tokio::test]
async fn a_url_that_would_expose_what_is_sent_is_refused() {
    let core = Core::start().await;
    // Disabled, so that nothing is dialled even if the check fails.
    let add = async |transport| {
        let connector = json!({ "name": "up", "transport": transport, "options": { "enabled": false } });
        core.admin().post("/api/connectors", connector).await.expect(400)
    };
    for url in ["http://mcp.invalid/", "http://localhost.invalid/", "https://a:b@mcp.invalid/", "file:///mcp"]
    {
        add(json!({ "type": "streamable_http", "url": url })).await;
    }
    let auth = json!({
        "type": "oauth2_client_credentials",
        "tokenUrl": "http://login.invalid/",
        "clientId": "a",
        "clientSecret": "b",
    });
    assert_has(
        add(json!({ "type": "streamable_http", "url": "https://mcp.invalid/", "auth": auth })).await,
        "https",
    );
    assert_has(core.mesh("model add m --url http://model.invalid/v1").fails().await, "--allow-http");
}

fn redirector(status: u16, target: String) -> WebServer {
    WebServer::start(move |_| {
        std::future::ready(web::with_header(web::answer(status, ""), "location", &target))
    })
}

#[tokio::test]
async fn credentials_never_follow_a_redirect() {
    let (core, elsewhere) = (Core::start().await, HttpServer::start(Script::standard()));
    for status in [301, 302, 303, 307, 308] {
        let redirector = redirector(status, elsewhere.url());
        for flags in ["--bearer token", "--header 'X-Key: key'", &client_credentials(&redirector), ""] {
            assert_has(add(&core, &redirector.url("/mcp"), flags).await, "is offline");
            core.admin().send("DELETE", "/api/connectors/up", "").await.expect(204);
        }
        core.mesh(&format!("model add m{status} --key key --default --url {}", redirector.url("/v1")))
            .ok()
            .await;
        assert_has(core.alice().post("/v1/chat/completions", "{}").await.expect(502), "redirect");
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_stored_credential_is_not_sent_to_a_new_origin() {
    let core = Core::start().await;
    let (upstream, elsewhere) =
        (HttpServer::start(Script::standard()), HttpServer::start(Script::standard()));
    add(&core, &upstream.url(), "--bearer token").await;
    let _model = core.add_model("m", "--key key").await;
    for command in ["connector edit up --url", "model edit m --url"] {
        assert_has(core.mesh(command).arg(elsewhere.url()).fails().await, "another origin");
    }
    assert_has(core.mesh("connector edit up --no-auth --url").arg(elsewhere.url()).ok().await, "is online");
    assert!(elsewhere.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[tokio::test]
async fn a_url_that_is_no_mcp_server_says_so() {
    let core = Core::start().await;
    let page = WebServer::start(async |_| web::answer(200, "<html>Sign in</html>"));
    assert_has(add(&core, &page.url("/"), "").await, "not MCP");
}
