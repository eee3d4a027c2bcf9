//! What a grant gives. A principal has a tool if any of its groups' grants gives it.

use mesh_wire::{GroupId, api::ToolFilter, relay::Kind};

#[derive(Debug, Clone)]
pub struct Grant {
    pub group: GroupId,
    pub tools: ToolFilter,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling<'a> {
    Gives,
    NotOnAllowList,
    DeniedBy(&'a str),
}

/// What one grant says of a tool, by the connector's own name for it.
pub fn ruling<'a>(filter: &'a ToolFilter, tool: &str) -> Ruling<'a> {
    if let Some(pattern) = filter.deny.iter().find(|pattern| matches_pattern(pattern, tool)) {
        Ruling::DeniedBy(pattern)
    } else if filter
        .allow
        .as_ref()
        .is_none_or(|allow| allow.iter().any(|pattern| matches_pattern(pattern, tool)))
    {
        Ruling::Gives
    } else {
        Ruling::NotOnAllowList
    }
}

/// Whether a grant gives any of a kind. One that lists tools gives no prompts or resources unless it says so.
pub(crate) fn gives_kind(filter: &ToolFilter, kind: Kind) -> bool {
    let lists_no_tools = filter.allow.is_none() && filter.deny.is_empty();
    match kind {
        Kind::Tools => true,
        Kind::Prompts => filter.prompts.unwrap_or(lists_no_tools),
        Kind::Resources => filter.resources.unwrap_or(lists_no_tools),
    }
}

/// Whether `name` fits a pattern in which `*` stands for any run of characters.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|skip| by_definition(rest, &name[skip..])),
            [byte, rest @ ..] => name.first() == Some(byte) && by_definition(rest, &name[1..]),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn patterns_match_as_defined(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            prop_assert_eq!(matches_pattern(&pattern, &name), by_definition(pattern.as_bytes(), name.as_bytes()));
        }
    }

    #[test]
    fn deny_wins_within_a_grant() {
        let filter = ToolFilter {
            allow: Some(vec!["read_*".into()]),
            deny: vec!["*_secret".into()],
            ..ToolFilter::default()
        };
        assert_eq!(ruling(&filter, "read_file"), Ruling::Gives);
        assert_eq!(ruling(&filter, "read_secret"), Ruling::DeniedBy("*_secret"));
        assert_eq!(ruling(&filter, "write_file"), Ruling::NotOnAllowList);
    }
}
