//! `tools/list`, answered from memory.

use mesh_tools::Snapshot;
use mesh_wire::{
    Json, Object, Principal,
    relay::{Reply, code},
};

/// The `_meta` key under which a list names the connectors that it lacks.
const UNAVAILABLE_KEY: &str = "mesh/unavailable";

/// The list is one page, since many clients read no further.
pub(crate) fn list_tools(snapshot: &Snapshot, principal: &Principal, id: &Json, params: &Object) -> Json {
    if params.get("cursor").is_some() {
        return mesh_mcp::response(id, &Reply::error(code::INVALID_PARAMS, "Unknown cursor"));
    }
    let offers = snapshot.offers(principal);
    let definitions: Vec<_> = offers.iter().map(|offer| offer.tool.definition_as(offer.name)).collect();
    let unavailable = snapshot.unavailable(principal);
    mesh_mcp::response_around(
        id,
        definitions.iter().map(|definition| definition.size() + 1).sum(),
        |result| {
            result.array("tools", definitions.iter().map(|definition| &**definition));
            if !unavailable.is_empty() {
                result.object("_meta", |meta| {
                    meta.value(UNAVAILABLE_KEY, &unavailable);
                });
            }
        },
    )
}
