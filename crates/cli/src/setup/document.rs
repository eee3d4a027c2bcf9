//! Edits a configuration file's servers, and leaves the rest of its text as it is.

use std::fmt;

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PLACEHOLDER: CstInputValue = CstInputValue::String(String::new());

pub(super) struct Document(CstRootNode);

/// Where an entry stands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Spot {
    /// The keys that lead to its object.
    pub(super) place: Vec<String>,
    pub(super) name: String,
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let root = CstRootNode::parse(text, &Default::default())?;
        ensure!(root.value().is_none() || root.object_value().is_some(), "it is not a JSON object");
        Ok(Self(root))
    }

    fn servers(&self, spot: &Spot) -> Option<CstObject> {
        spot.place.iter().try_fold(self.0.object_value()?, |object, key| object.object_value(key))
    }

    fn servers_or_create(&self, spot: &Spot) -> Result<CstObject> {
        spot.place.iter().try_fold(self.0.object_value_or_set(), |object, key| {
            object.object_value_or_create(key).with_context(|| format!("its {key:?} is not an object"))
        })
    }

    /// An entry as it is written, with the comments inside it.
    pub(super) fn text_at(&self, spot: &Spot) -> Option<String> {
        Some(self.servers(spot)?.get(&spot.name)?.value()?.to_string())
    }

    /// The tree's own removal would take the comments on the entry's line with it.
    pub(super) fn remove(&mut self, spot: &Spot) -> Result<()> {
        // Of two entries with one name, the hidden one must not come to light.
        while let Some(servers) = self.servers(spot)
            && let Some(entry) = servers.get(&spot.name)
        {
            let text = without(&servers, &entry);
            print_as(servers.replace_with(PLACEHOLDER), text);
            *self = Self::parse(&self.to_string())?;
        }
        Ok(())
    }

    pub(super) fn set(&self, spot: &Spot, entry: &Value) -> Result<()> {
        let servers = self.servers_or_create(spot)?;
        match servers.get(&spot.name) {
            Some(present) => present.set_value(input(entry)),
            None => drop(servers.append(&spot.name, input(entry))),
        }
        Ok(())
    }

    /// Adds an entry from what [`Document::text_at`] gave.
    pub(super) fn put_back(&self, spot: &Spot, text: &str) -> Result<()> {
        print_as(self.servers_or_create(spot)?.append(&spot.name, PLACEHOLDER).value(), text.to_owned());
        Ok(())
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The tree cannot take in parsed nodes, but a literal prints whatever text it is given.
fn print_as(placeholder: Option<CstNode>, text: String) {
    placeholder.and_then(|node| node.as_string_lit()).expect("a placeholder is a string").set_raw_value(text);
}

/// An object's text without one entry, its comma, and its line if that is left empty.
fn without(servers: &CstObject, entry: &CstObjectProp) -> String {
    let mut pieces: Vec<_> = servers.children().iter().map(ToString::to_string).collect();
    let comma = entry.trailing_comma().or_else(|| entry.previous_property()?.trailing_comma());
    if let Some(comma) = comma {
        pieces[comma.child_index()].clear();
    }
    let (before, after) =
        (pieces[..entry.child_index()].concat(), pieces[entry.child_index() + 1..].concat());
    let after = after.trim_start_matches([' ', '\t']);
    let line_start = before.trim_end_matches([' ', '\t']);
    match after.strip_prefix("\r\n").or(after.strip_prefix('\n')) {
        Some(next_line) if line_start.ends_with('\n') => format!("{line_start}{next_line}"),
        _ => before + after,
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_an_entry_leaves_every_comment_and_no_stray_comma() {
        let spot = Spot { place: vec!["s".into()], name: "a".into() };
        for (servers, expected) in [
            ("{'a': 1}", "{}"),
            ("{'a': 1, 'b': 2, 'a': 3}", "{'b': 2 }"),
            ("{\r\n  'a': {},\r\n  'b': 2,\r\n}", "{\r\n  'b': 2,\r\n}"),
            ("{\n  'b': 2, // b\n  /* x */ 'a': 1 // a\n}", "{\n  'b': 2 // b\n  /* x */ // a\n}"),
            ("{\n  // only\n  'a': 1\n}", "{\n  // only\n}"),
        ] {
            let mut document = Document::parse(&format!("{{'s': {servers}}}")).unwrap();
            document.remove(&spot).unwrap();
            assert_eq!(document.to_string(), format!("{{'s': {expected}}}"));
            document.put_back(&spot, "1").unwrap();
            assert_eq!(document.to_string().matches('/').count(), servers.matches('/').count());
            assert_eq!(Document::parse(&document.to_string()).unwrap().text_at(&spot).unwrap(), "1");
        }
    }
}
