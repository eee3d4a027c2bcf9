//! The names under which clients and models see a tool.
//!
//! MCP allows more than models' function names do, and clients pass names straight to a model, so every
//! name here has 1 to 64 letters, digits, `_` and `-`. Each depends on its own tool alone, and so stays
//! the same whatever else is listed.

use mesh_wire::{ConnectorId, Digest, names::is_plain};

const MAX_LENGTH: usize = 64;

/// The name that a tool has unless an earlier connector offers the same.
pub(crate) fn bare(prefix: &str, tool: &str) -> String {
    legal(format!("{prefix}{tool}"))
}

pub(crate) fn qualified(connector: &str, tool: &str) -> String {
    legal(format!("{connector}__{tool}"))
}

/// For when even the qualified name is taken. No upstream knows the id, so none can take this one.
pub(crate) fn last_resort(id: ConnectorId, connector: &str, tool: &str) -> String {
    marked(&format!("{connector}__{tool}"), Digest::of(format!("{id}{tool}")))
}

fn legal(name: String) -> String {
    if name.len() <= MAX_LENGTH && name.chars().all(is_plain) {
        name
    } else {
        marked(&name, Digest::of(&name))
    }
}

/// As much of `name` as is legal and fits, and a mark that keeps apart the names that end up alike.
fn marked(name: &str, digest: Digest) -> String {
    let mark = digest.short();
    let plain = name.chars().map(|character| if is_plain(character) { character } else { '_' });
    format!("{}_{mark}", plain.take(MAX_LENGTH - mark.len() - 1).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn names_are_legal_and_stay_apart(stem in "[a-z./ é]{0,90}", one in "[a._ ]{1,2}", other in "[a._ ]{1,2}") {
            let name = |tail: &str| bare("", &format!("{stem}{tail}"));
            for name in [name(&one), qualified("c", &stem), last_resort(ConnectorId::random(), "c", &stem)] {
                prop_assert!((1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_plain), "{name}");
            }
            prop_assert_eq!(name(&one) == name(&other), one == other);
        }
    }

    /// Clients store permissions by these names, so the scheme may not change.
    #[test]
    fn an_alias_is_stable() {
        assert_eq!(bare("gh_", "search"), "gh_search");
        assert_eq!(qualified("files", "search"), "files__search");
        assert_eq!(bare("", "get.user"), "get_user_9c0265de");
    }
}
