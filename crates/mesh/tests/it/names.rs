//! The names under which callers see tools.

use std::collections::HashSet;

use mesh_testkit::mcp::Script;
use serde_json::json;

use crate::harness::{Core, Session, assert_has, text};

#[tokio::test]
async fn two_servers_that_offer_one_name_both_stay_reachable() {
    let core = Core::start().await;
    let _first = core.add_http("zeta", Script::offering("first", &["search"])).await;
    let _second = core.add_http("alpha", Script::offering("second", &["search"])).await;
    let mcp = core.session().await;
    assert_eq!(mcp.names().await, ["search", "alpha__search"]);
    assert_eq!(mcp.echo("search").await["server"], "first");
    assert_eq!(mcp.echo("alpha__search").await["server"], "second");
    assert_has(&core.connector("alpha").await["warnings"], "zeta and alpha both offer search");
    assert_has(core.site.log(), "zeta and alpha both offer search");

    core.mesh("connector delete zeta").ok().await;
    assert_eq!(mcp.names().await, ["search"]);
    assert_eq!(mcp.echo("alpha__search").await["server"], "second");
}

#[tokio::test]
async fn a_name_never_moves_while_its_owner_is_down_even_across_a_restart() {
    let mut core = Core::start().await;
    let mut first = core.add_http("first", Script::offering("first", &["search"])).await;
    let second = core.add_http("second", Script::offering("second", &["search"])).await;
    first.stop().await;
    for _ in ["before the restart", "after it"] {
        let mcp = core.session().await;
        mcp.await_names(&["second__search"]).await;
        assert_has(text(&mcp.call("search", json!({})).await), "The connector first cannot be reached");
        assert!(second.server().status().calls.is_empty());
        core = core.restart().await;
    }
    first.resume();
    assert_eq!(core.session().await.echo("search").await["server"], "first");
}

#[tokio::test]
async fn a_connector_that_the_caller_cannot_see_takes_no_name_from_them() {
    let core = Core::start().await;
    let _first = core.add_http("first", Script::offering("first", &["search"])).await;
    let _second = core.add_http("second", Script::offering("second", &["search"])).await;
    core.mesh("connector revoke first --group team").ok().await;
    let mcp = core.session().await;
    assert_eq!(mcp.names().await, ["search"]);
    assert_eq!(mcp.echo("search").await["server"], "second");
    assert!(mcp.is_unknown("first__search").await);
}

#[tokio::test]
async fn illegal_and_long_names_get_stable_legal_aliases() {
    let (long, longer) = ("n".repeat(80), "n".repeat(81));
    let tools = ["files.read", "files/read", "files_read", "größe", "with space", &long, &longer];
    let core = Core::start().await;
    let _one = core.add_http("one", Script::offering("one", &tools)).await;
    let _other = core.add_http(&"c".repeat(48), Script::offering("other", &tools)).await;

    let mcp = core.session().await;
    let names = mcp.names().await;
    assert_eq!(names.iter().collect::<HashSet<_>>().len(), 2 * tools.len());
    for (name, tool) in names.iter().zip(tools.iter().cycle()) {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(name.len() <= 64 && name.bytes().all(is_legal), "{name}");
        assert_eq!(mcp.echo(name).await["params"]["name"], *tool);
    }
    core.mesh_as(&core.alice(), "call one.files.read").ok().await;

    let core = core.restart().await;
    assert_eq!(Session::open(core.alice()).await.names().await, names);
}
