//! The record of token use, token budgets and request rates.

use mesh_testkit::{
    eventually,
    mcp::Script,
    model::{Answer, Model},
    until,
    web::event,
};
use mesh_wire::Time;
use serde_json::{Value, json};

use crate::{
    chat_loop::say,
    citations::DOORS,
    guardrails::{WAYS, saying},
    harness::{Api, Completion, Core, assert_has, assert_lacks, each, question},
};

/// Every answer costs 15 tokens.
async fn start(budget: &str) -> (Core, Model) {
    let core = Core::start().await;
    let model = core.add_model("m", "").await;
    if !budget.is_empty() {
        core.mesh(&format!("budget set {budget}")).ok().await;
    }
    (core, model)
}

async fn status(model: &Model, client: &Api) -> u16 {
    let before = model.requests().len();
    let reply = client.post(DOORS[0], question(false)).await;
    assert_eq!(model.requests().len() > before, reply.status != 429, "{reply}");
    reply.status
}

fn answers(model: &Model, count: usize) {
    model.will((0..count).map(|_| Answer::text("Hi")));
}

/// Checks the refusal at both doors, and returns its `resetsAt` with the seconds until then.
async fn refusal(client: &Api, code: &str) -> (Time, i64) {
    let mut last = None;
    for (door, stream) in WAYS {
        let reply = client.post(door, question(stream)).await;
        let body = reply.expect(429);
        assert_eq!(if door == DOORS[0] { &body["error"]["code"] } else { &body["error"] }, code);
        let resets_at: Time = serde_json::from_value(body["resetsAt"].clone()).unwrap();
        let seconds: i64 = reply.header("retry-after").unwrap().parse().unwrap();
        let early = (resets_at.millis() - Time::now().millis()) - 1000 * seconds;
        assert!((-20_000..=0).contains(&early), "{seconds} s, {reply}");
        last = Some((resets_at, seconds));
    }
    last.unwrap()
}

fn without_usage() -> Value {
    json!({ "messages": question(true)["messages"], "stream": true })
}

#[tokio::test]
async fn usage_is_recorded_by_user_and_model_on_every_path_and_survives_a_stop() {
    let (core, model) = start("").await;
    let (_upstream, bob) = (core.add_http("up", Script::standard()).await, core.add_user("bob", &[]).await);
    for (door, stream) in WAYS {
        model.will([Answer::calls(&[say("a", "one")]), Answer::text("Done"), Answer::text("Hi")]);
        Completion::of(&core.alice().post(door, question(stream)).await);
        Completion::of(&bob.post(door, question(stream)).await);
    }
    model.will([Answer::status(400, "{}")]);
    bob.post(DOORS[0], question(false)).await.expect(400);

    let core = Core::bare(core.stop().await, |serve| serve).await;
    let line = |user, requests: u32| {
        json!({
            "user": user, "model": "m", "requests": requests, "estimated": 0,
            "promptTokens": 10 * requests, "completionTokens": 5 * requests,
        })
    };
    assert_eq!(core.mesh("usage").json().await, json!([line("alice", 8), line("bob", 4)]));
    assert_eq!(core.mesh("usage --user bob --days 2").json().await, json!([line("bob", 4)]));
    assert_has(core.mesh("usage").ok().await, "PROMPT TOKENS");

    let bob = core.issue(json!({ "user": "bob" })).await;
    assert_eq!(each(&core.mesh_as(&bob, "usage").json().await, "/user"), ["bob"]);
    bob.get("/api/usage?user=alice").await.expect(403);
}

#[tokio::test]
async fn a_spent_budget_refuses_until_its_period_ends_and_across_a_restart() {
    let (core, model) = start("--user alice --tokens 30 --per month").await;
    answers(&model, 4);
    assert_eq!([status(&model, &core.alice()).await, status(&model, &core.alice()).await], [200, 200]);
    let (resets_at, _) = refusal(&core.alice(), "budget_exceeded").await;
    assert!(resets_at.to_string().ends_with("-01T00:00:00Z"), "{resets_at}");
    assert_eq!(status(&model, &core.add_user("bob", &["team"]).await).await, 200);

    core.mesh("usage").ok().await;
    let core = core.restart().await;
    assert_eq!(refusal(&core.alice(), "budget_exceeded").await.0, resets_at);
    assert_eq!(core.mesh("budget list").json().await[0]["spent"], 30);
    core.mesh("budget delete --user alice").ok().await;
    assert_eq!(status(&model, &core.alice()).await, 200);
    assert_has(core.mesh("audit").ok().await, "Budget.Deleted");
}

#[tokio::test]
async fn a_groups_budget_is_each_members_unless_it_is_shared() {
    let (core, model) = start("--group team --tokens 15 --per month").await;
    let bob = core.add_user("bob", &["team"]).await;
    answers(&model, 4);
    for (client, expected) in [(core.alice(), 200), (core.alice(), 429), (bob.clone(), 200)] {
        assert_eq!(status(&model, &client).await, expected);
    }
    core.mesh("budget set --group team --tokens 30 --per month --shared").ok().await;
    for (client, expected) in [(core.alice(), 200), (core.alice(), 200), (bob.clone(), 429)] {
        assert_eq!(status(&model, &client).await, expected);
    }
    core.mesh("usage").ok().await;
    let core = core.restart().await;
    core.mesh("budget set --user alice --tokens 1000").ok().await;
    assert_has(core.alice().post(DOORS[1], question(false)).await.expect(429), "the group team");
    assert_has(core.mesh("budget list").ok().await, "30 tokens a month among its members");

    assert_has(core.mesh("budget set --user nobody --tokens 1").fails().await, "there is no user");
    assert_has(core.mesh("budget set --user alice --requests-per-minute 0").fails().await, "from 1 to");
    assert_has(core.mesh("budget delete --user bob").fails().await, "there is no budget");
}

#[tokio::test]
async fn a_rate_admits_exactly_its_number_of_parallel_requests() {
    let (core, model) = start("--group team --requests-per-minute 3").await;
    answers(&model, 10);
    let alice = core.alice();
    let replies =
        futures_util::future::join_all((0..10).map(|_| alice.post(DOORS[0], question(false)))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 3);
    assert!((1..=60).contains(&refusal(&alice, "rate_limited").await.1));
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn requests_under_way_hold_their_share_of_a_budget() {
    let (core, model) = start("--user alice --tokens 500").await;
    model.will([Answer::Stalls("So far")]);
    let under_way = core.alice().open("POST", DOORS[0], question(true).to_string()).await;
    refusal(&core.alice(), "budget_reserved").await;
    drop(under_way);
    answers(&model, 1);
    until("the hold to end", async || status(&model, &core.alice()).await == 200).await;
}

#[tokio::test]
async fn under_a_budget_usage_is_asked_for_and_hidden_from_a_client_that_did_not_ask() {
    let (core, model) = start("").await;
    answers(&model, 5);
    core.alice().chat(&without_usage()).await;
    assert_lacks(&model.requests()[0].body, "include_usage");
    assert_eq!(core.mesh("usage").json().await[0]["estimated"], 1);

    core.mesh("budget set --user alice --tokens 1000").ok().await;
    for door in DOORS {
        let reply = core.alice().post(door, without_usage()).await;
        assert_eq!(Completion::of(&reply).message["content"], "Hi");
        assert_lacks(&reply.text, "usage");
        assert_eq!(Completion::of(&core.alice().post(door, question(true)).await).usage["total_tokens"], 15);
    }
    let used = &core.mesh("usage").json().await[0];
    assert_eq!([&used["requests"], &used["estimated"]], [5, 1]);
}

#[tokio::test]
async fn a_stream_that_was_cut_and_a_client_that_left_are_estimated() {
    let (core, model) = start("--user alice --tokens 1000000").await;
    let (alice, prompt) = (core.alice(), "word ".repeat(800));
    for door in DOORS {
        model.will([Answer::events(event(
            json!({ "choices": [{ "delta": { "content": "x".repeat(400) } }] }),
        ))]);
        alice.post(door, saying(&prompt, true)).await;

        model.will([Answer::Stalls("12345678")]);
        alice.open("POST", door, saying(&prompt, true).to_string()).await.event().await;
        until("the provider to be let go", async || !model.is_busy()).await;

        model.will([Answer::Hangs]);
        tokio::select! {
            reply = alice.post(door, saying(&prompt, false)) => panic!("{reply}"),
            () = until("the provider to be asked", async || model.is_busy()) => {}
        }
    }
    let used = eventually("all six to be counted", async || {
        Some(core.admin().get("/api/usage").await.ok()[0].take()).filter(|used| used["estimated"] == 6)
    })
    .await;
    assert_eq!(used["completionTokens"], 2 * (100 + 2));
    assert!((6000..6300).contains(&used["promptTokens"].as_u64().unwrap()), "{used}");
}
