//! The protocol's own keys in `_meta`.

use std::sync::LazyLock;

use mesh_wire::{Json, VERSION};

pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// The extension's name among capabilities.
pub const TASKS: &str = "io.modelcontextprotocol/tasks";

/// How Mesh introduces itself, as a client and as a server.
pub static MESH: LazyLock<Json> =
    LazyLock::new(|| Json::of(&serde_json::json!({ "name": "mesh", "version": VERSION })));

/// Sets or removes one key of an object's `_meta`, which goes too if that empties it.
pub fn edit(object: &mut mesh_wire::Object, key: &str, value: Option<Json>) {
    let mut meta = object.take_object("_meta").unwrap_or_default();
    match value {
        Some(value) => meta.set(key, value),
        None => drop(meta.take(key)),
    }
    if !meta.is_empty() {
        object.set("_meta", meta.to_json());
    }
}
