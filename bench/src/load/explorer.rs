//! A client of `/mcp` that makes one request at a time, and reads each answer in full.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Caller, Connection, Dialect, caller::parse_answer};
use crate::upstream::signed;

pub(crate) struct Explorer {
    connection: Connection,
    caller: Caller,
    sent: usize,
}

pub(crate) struct Found {
    /// The best first.
    pub(crate) addresses: Vec<String>,
    /// Why Core ranked by words alone, if it says so.
    pub(crate) lexical_only: Option<String>,
    pub(crate) took: Duration,
}

impl Explorer {
    pub(crate) async fn connect(port: u16, token: &str) -> Result<Self> {
        let mut connection = Connection::open(port).await?;
        let caller = Caller::of_tools(&mut connection, "/mcp", token, Dialect::Discovery).await?;
        Ok(Self { connection, caller, sent: 0 })
    }

    /// Without a limit, Core's default applies.
    pub(crate) async fn search(&mut self, query: &str, limit: Option<usize>) -> Result<Found> {
        let mut arguments = json!({"query": query});
        if let Some(limit) = limit {
            arguments["limit"] = limit.into();
        }
        let (result, took) = self.ask("mesh_search", arguments).await?;
        let found = &result["structuredContent"];
        let hits = found["results"].as_array().into_iter().flatten();
        Ok(Found {
            addresses: hits.filter_map(|hit| hit["address"].as_str().map(str::to_owned)).collect(),
            lexical_only: found["lexicalOnly"].as_str().map(str::to_owned),
            took,
        })
    }

    /// Calls a tool that signs its answers, and checks that this very tool answered this very call.
    pub(crate) async fn call(&mut self, address: &str, padding: &str) -> Result<Duration> {
        let text = format!("nonce-{}", self.sent);
        let arguments = json!({"address": address, "arguments": {"text": text, "padding": padding}});
        let (result, took) = self.ask("mesh_call", arguments).await?;
        ensure!(
            result["content"][0]["text"] == signed(address, &text),
            "wrong answer: {:.300}",
            result.to_string()
        );
        Ok(took)
    }

    async fn ask(&mut self, tool: &str, arguments: Value) -> Result<(Value, Duration)> {
        self.sent += 1;
        let (request, began) = (Dialect::Legacy.call(self.sent, tool, arguments), Instant::now());
        let body = self.caller.post(&mut self.connection, request).await?.into_body();
        let (took, body) = (began.elapsed(), str::from_utf8(&body)?);
        let result = parse_answer(body)?["result"].take();
        ensure!(result.is_object() && result["isError"] != true, "{tool} failed: {body:.400}");
        Ok((result, took))
    }
}
