//! Reads a server's lists, every page of each.

use std::collections::HashSet;

use mesh_wire::{
    Json,
    relay::{Failure, FailureKind, Inventory},
};

use super::Client;

const MAX_PAGES: usize = 10_000;

impl Client {
    /// Each list may take `limit` bytes. Only a failure to list the tools is a failure of the whole.
    pub async fn inventory(&self, limit: usize) -> Result<Inventory, Failure> {
        let tools = match self.list("tools/list", "tools", limit).await {
            // Some servers have tools without declaring them, so all are asked.
            Err(failure) if failure.kind == FailureKind::Refused && !self.declares(&["tools"]) => Vec::new(),
            listed => listed?,
        };
        let mut inventory = Inventory {
            tools,
            instructions: self.hello.get_str("instructions").map(String::from),
            capabilities: self.hello.get("capabilities").cloned(),
            ..Inventory::default()
        };
        for (capability, method, key, items) in [
            ("prompts", "prompts/list", "prompts", &mut inventory.prompts),
            ("resources", "resources/list", "resources", &mut inventory.resources),
            ("resources", "resources/templates/list", "resourceTemplates", &mut inventory.templates),
        ] {
            if !self.declares(&[capability]) {
                continue;
            }
            match self.list(method, key, limit).await {
                Ok(listed) => *items = listed,
                // Many servers with resources never implemented templates.
                Err(failure) if failure.kind == FailureKind::Refused && key == "resourceTemplates" => {}
                Err(failure) => {
                    inventory.warnings.push(format!("its {key} are missing from /mcp/all: {failure}"))
                }
            }
        }
        Ok(inventory)
    }

    async fn list(&self, method: &str, key: &'static str, limit: usize) -> Result<Vec<Json>, Failure> {
        let (mut items, mut size, mut seen, mut cursor) = (Vec::new(), 0, HashSet::new(), None::<Json>);
        while size <= limit && seen.len() < MAX_PAGES {
            let mut page = self
                .channel
                .ask(method, |params| cursor.iter().for_each(|cursor| _ = params.raw("cursor", cursor)))
                .await?;
            size += page.size();
            items.extend(page.take_array(key).map_err(|error| FailureKind::Rubbish.because(error))?);
            cursor = page.get("nextCursor").filter(|&next| seen.insert(next.clone())).cloned();
            if cursor.is_none() && size <= limit {
                return Ok(items);
            }
        }
        Err(FailureKind::TooLarge
            .because(format_args!("{method} goes on past {limit} bytes or {MAX_PAGES} pages")))
    }
}
