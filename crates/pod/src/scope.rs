//! Who a call is for.

use mesh_wire::scope::{SCOPE_KEY, USER_KEY};
use serde_json::Value;
use uuid::Uuid;

/// What Core says of the caller. It is identity for the pod's own resources, never leave to reach others'.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    /// All zeroes if the call did not say. Reading never fails, so checking that is the pod's job.
    pub user_id: Uuid,
    pub group_ids: Vec<Uuid>,
    /// The chat mode, for a call from a chat that named one.
    pub mode: Option<String>,
    /// The envelope as it came, with any members that this version does not know.
    pub raw: Value,
}

impl Scope {
    /// Reads what can be read from a request's `_meta`.
    pub fn from_meta(meta: &Value) -> Self {
        let (raw, id) = (&meta[SCOPE_KEY], |value: &Value| value.as_str()?.parse().ok());
        Self {
            user_id: id(&raw["userId"]).or_else(|| id(&meta[USER_KEY])).unwrap_or_default(),
            group_ids: raw["groupIds"].as_array().into_iter().flatten().filter_map(id).collect(),
            mode: raw["mode"].as_str().map(String::from),
            raw: raw.clone(),
        }
    }

    /// The caller, if the call named one.
    pub fn user(&self) -> Option<Uuid> {
        Some(self.user_id).filter(|id| !id.is_nil())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_cannot_be_read_degrades_and_never_fails() {
        let id = Uuid::new_v4();
        for meta in [
            json!(null),
            json!([]),
            json!({ SCOPE_KEY: 1 }),
            json!({ SCOPE_KEY: { "userId": "x", "groupIds": {} } }),
        ] {
            assert_eq!(Scope::from_meta(&meta).user(), None);
        }
        let scope = Scope::from_meta(&json!({ USER_KEY: id, SCOPE_KEY: { "groupIds": [7, id] } }));
        assert_eq!((scope.user(), scope.group_ids), (Some(id), vec![id]));
    }
}
