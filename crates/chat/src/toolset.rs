//! The caller's tools as a model is offered them.

use std::sync::Arc;

use mesh_tools::Snapshot;
use mesh_wire::{Json, Principal};

use crate::turn::Turn;

/// OpenAI's limit for one request, the client's own tools included.
const MAX_TOOLS: usize = 128;

pub(crate) struct Toolset {
    pub(crate) definitions: Vec<Json>,
    /// Each name that was offered, with its tool's address. A name that changes hands while the model
    /// thinks still reaches the tool that the model was shown.
    addresses: Vec<(Arc<str>, Arc<str>)>,
    /// How many granted tools did not fit.
    pub(crate) omitted: usize,
}

impl Toolset {
    pub(crate) fn new(snapshot: &Snapshot, principal: &Principal, turn: &Turn) -> Self {
        let offers = snapshot.offers(principal);
        let (mut definitions, mut addresses) = (Vec::new(), Vec::new());
        for offer in offers.iter().take(MAX_TOOLS.saturating_sub(turn.client_tool_count())) {
            // The client keeps its own names, and Core's tool steps aside.
            let is_free = |name: &&Arc<str>| !turn.is_client_tool(name);
            let fallback = || {
                Some(&offer.tool.qualified_name)
                    .filter(is_free)
                    .filter(|name| offers.iter().all(|other| other.name != *name))
            };
            let Some(name) = Some(offer.name).filter(is_free).or_else(fallback) else { continue };
            addresses.push((name.clone(), offer.tool.address.clone()));
            let size = offer.tool.input_schema.size() + offer.tool.description.as_ref().map_or(0, Json::size);
            definitions.push(Json::sized_object(size, |definition| {
                definition.string("type", "function").object("function", |function| {
                    function.string("name", name);
                    if let Some(description) = &offer.tool.description {
                        function.raw("description", description);
                    }
                    function.raw("parameters", &offer.tool.input_schema);
                });
            }));
        }
        Self { omitted: offers.len() - definitions.len(), definitions, addresses }
    }

    pub(crate) fn address(&self, name: &str) -> Option<&str> {
        self.addresses.iter().find(|(offered, _)| &**offered == name).map(|(_, address)| &**address)
    }
}
