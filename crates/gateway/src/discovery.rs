use mesh_wire::{Json, relay::Reply};
use std::sync::{Arc, LazyLock};
pub(crate) const INSTRUCTIONS: &str = "";
pub(crate) static DEFINITIONS: LazyLock<Vec<Json>> = LazyLock::new(Vec::new);
pub(crate) async fn call(_: Arc<mesh_tools::Registry>, _: mesh_tools::Call) -> Reply {
    Reply::empty()
}
