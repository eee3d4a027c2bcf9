//! A catalog of real tools, as servers that sign their answers.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::upstream::{answer_with, signed_echo};

/// Each connector's tools, as the file defines them.
#[derive(Default)]
pub(crate) struct Catalog(BTreeMap<String, Vec<Value>>);

pub(super) struct Tool {
    pub(super) address: String,
    /// Its name and its description.
    pub(super) query: String,
}

impl Catalog {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file: Value = serde_json::from_slice(&file)?;
        let mut servers = BTreeMap::<_, Vec<_>>::new();
        for tool in file["tools"].as_array().context("the catalog has no tools")? {
            let server = tool["server"].as_str().context("a tool has no server")?;
            let definition = json!({
                "name": tool["name"].as_str().context("a tool has no name")?,
                "description": tool["description"],
                "inputSchema": tool["inputSchema"],
            });
            servers.entry(server).or_default().push(definition);
        }
        ensure!(!servers.is_empty(), "the catalog has no tools");
        let named =
            servers.into_iter().enumerate().map(|(n, (server, tools))| (connector_name(n, server), tools));
        Ok(Self(named.collect()))
    }

    pub(super) fn connectors(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn tools(&self) -> Vec<Tool> {
        let tool = |connector: &str, definition: &Value| {
            let text = |key: &str| definition[key].as_str().unwrap_or_default();
            Tool {
                address: format!("{connector}.{}", text("name")),
                query: format!("{} {}", text("name"), text("description")),
            }
        };
        self.0.iter().flat_map(|(connector, all)| all.iter().map(move |it| tool(connector, it))).collect()
    }

    pub(crate) fn answer(&self, connector: &str, message: &Value) -> Option<String> {
        let tools = self.0.get(connector)?;
        let call = |name: &str, arguments: &Value| {
            let is_listed = tools.iter().any(|tool| tool["name"] == name);
            is_listed.then(|| signed_echo(&format!("{connector}.{name}"), arguments))
        };
        answer_with(message, || json!({"tools": tools}).to_string(), call)
    }
}

/// A legal name, numbered because servers' names may differ only in what is illegal.
fn connector_name(number: usize, server: &str) -> String {
    let words: Vec<_> =
        server.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    format!("{number}-{:.40}", words.join("-").to_lowercase())
}
