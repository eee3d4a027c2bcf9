//! The prompts and resources of all of a principal's connectors, as one list of each.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use mesh_wire::{
    Json, Principal,
    relay::{Kind, Method},
};

use crate::{Entry, Item, Snapshot, naming, tool::renamed};

impl Snapshot {
    /// The items of the list that `method` asks for, less those of connectors that are offline.
    pub fn merged(&self, principal: &Principal, method: Method) -> Vec<Cow<'_, Json>> {
        if method == Method::ListPrompts {
            let prompts = self.prompts(principal).filter(|(_, entry, _)| !entry.is_offline());
            return prompts.map(|(name, _, item)| Cow::Owned(renamed(&item.definition, &name))).collect();
        }
        let mut seen = HashSet::new();
        let mut merged = Vec::new();
        for entry in self.granting(principal, Kind::Resources) {
            let listing = &entry.status.listing;
            let items = if method == Method::ListTemplates { &listing.templates } else { &listing.resources };
            let owned = items.iter().filter(|item| seen.insert(&item.key) && !entry.is_offline());
            merged.extend(owned.map(|item| Cow::Borrowed(&item.definition)));
        }
        merged
    }

    fn granting(&self, principal: &Principal, kind: Kind) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.granted(principal).filter(|entry| entry.grants(principal, kind)).collect::<Vec<_>>().into_iter()
    }

    /// Prompts are named as tools are: the first to offer a name has it, and a later one is qualified.
    pub(crate) fn prompts(
        &self,
        principal: &Principal,
    ) -> impl Iterator<Item = (String, &Arc<Entry>, &Item)> + use<'_> {
        let mut taken = HashSet::new();
        let all = self
            .granting(principal, Kind::Prompts)
            .flat_map(|entry| entry.status.listing.prompts.iter().map(move |item| (entry, item)));
        all.filter_map(move |(entry, item)| {
            let row = &entry.status.row;
            let names = [
                format!("{}{}", row.prefix, item.key),
                format!("{}__{}", row.name, item.key),
                naming::last_resort(row.id, &row.name, &item.key),
            ];
            names.into_iter().find(|name| taken.insert(name.clone())).map(|name| (name, entry, item))
        })
    }

    /// The connector that a URI belongs to. URIs are not renamed, since tools' results carry them.
    pub(crate) fn resource_owner(&self, principal: &Principal, uri: &str) -> Option<&Arc<Entry>> {
        let entries: Vec<_> = self
            .granting(principal, Kind::Resources)
            .filter(|entry| entry.status.listing.source.declares(&["resources"]))
            .collect();
        let lists = |entry: &&&Arc<Entry>| {
            let listing = &entry.status.listing;
            listing.resources.iter().chain(&listing.templates).any(|item| item.key == uri)
        };
        let has_template =
            |entry: &&&Arc<Entry>| entry.status.listing.templates.iter().any(|item| fits(&item.key, uri));
        // A URI that nobody lists goes only where there is no choice, so that no server sees another's.
        let only = || entries.first().filter(|_| entries.len() == 1);
        entries.iter().find(lists).or_else(|| entries.iter().find(has_template)).or_else(only).copied()
    }
}

/// Whether a URI could come from an RFC 6570 template, taking each expression for any text.
fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{');
    let literals = parts
        .next()
        .into_iter()
        .chain(parts.map(|part| part.split_once('}').map_or(part, |(_, literal)| literal)));
    crate::matches_pattern(&literals.collect::<Vec<_>>().join("*"), uri)
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_template_fits_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}{?fields}", "db://users/rows/7?fields=name"));
        assert!(fits("file:///{+path}", "file:///a/b"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/7"));
        assert!(!fits("file:///a", "file:///a/b"));
    }
}
