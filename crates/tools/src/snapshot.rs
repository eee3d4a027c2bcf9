//! Every connector and name at one moment, and what each principal sees of them.
//!
//! Nothing is kept for a principal. A name leads to its claimants in registration order, and belongs to the
//! first that the caller is granted: a connector that the caller cannot see takes no name from them, and
//! one that is offline keeps its names.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
};

use foldhash::HashMap;
use mesh_wire::{GroupId, Principal, api::Unavailable, names};

use crate::{Health, Ruling, Status, Tool, Wanted, naming, ruling, slot::Slot};

pub struct Snapshot {
    /// In registration order.
    entries: Vec<Entry>,
    claims: HashMap<Arc<str>, Vec<Claim>>,
    by_name: HashMap<Arc<str>, usize>,
    by_group: HashMap<GroupId, Vec<usize>>,
}

pub(crate) struct Entry {
    pub(crate) slot: Arc<Slot>,
    pub(crate) status: Status,
    /// For each tool, the names that it claims after its bare one. Empty while nobody claimed that first.
    fallbacks: Vec<Vec<Arc<str>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Claim {
    entry: usize,
    tool: usize,
}

/// A tool under the name that it has for one principal.
pub struct Offer<'a> {
    pub name: &'a Arc<str>,
    pub tool: &'a Tool,
}

impl Entry {
    fn gives(&self, principal: &Principal, tool: &str) -> bool {
        let mut grants = self.status.row.grants.iter();
        grants.any(|grant| {
            principal.groups.binary_search(&grant.group).is_ok()
                && ruling(&grant.tools, tool) == Ruling::Gives
        })
    }
}

impl Snapshot {
    pub(crate) fn new(slots: impl Iterator<Item = Arc<Slot>>) -> Self {
        let entry =
            |slot: Arc<Slot>| Entry { status: { slot.status.lock().clone() }, slot, fallbacks: Vec::new() };
        let mut entries: Vec<_> = slots.map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.status.row.position);

        let mut claims = HashMap::<Arc<str>, Vec<Claim>>::default();
        let (mut by_name, mut by_group) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for (at, entry) in entries.iter_mut().enumerate() {
            let Status { row, listing, .. } = &entry.status;
            by_name.insert(row.name.clone(), at);
            row.grants.iter().for_each(|grant| by_group.entry(grant.group).or_default().push(at));
            let mut is_first_to = |name: &Arc<str>, tool| {
                let claimants = claims.entry(name.clone()).or_default();
                claimants.push(Claim { entry: at, tool });
                claimants.len() == 1
            };
            let tools = || listing.tools.iter().enumerate();
            let uncontested: Vec<_> =
                tools().map(|(index, tool)| is_first_to(&tool.bare_name, index)).collect();
            for (index, tool) in tools() {
                // The qualified name always works, so that it goes on working when a rival is deleted.
                let is_free = is_first_to(&tool.qualified_name, index);
                let mut fallbacks = Vec::new();
                if !uncontested[index] {
                    fallbacks.push(tool.qualified_name.clone());
                    if !is_free {
                        fallbacks.push(naming::last_resort(row.id, &row.name, &tool.name).into());
                        is_first_to(&fallbacks[1], index);
                    }
                }
                entry.fallbacks.push(fallbacks);
            }
        }
        Self { entries, claims, by_name, by_group }
    }

    /// Whether any connector is granted to the principal, online or not.
    pub fn grants_any(&self, principal: &Principal) -> bool {
        principal.groups.iter().any(|group| self.by_group.contains_key(group))
    }

    fn granted(&self, principal: &Principal) -> impl Iterator<Item = (usize, &Entry)> + use<'_> {
        let mut granted: Vec<_> =
            principal.groups.iter().filter_map(|group| self.by_group.get(group)).flatten().collect();
        granted.sort_unstable();
        granted.dedup();
        granted.into_iter().map(|&at| (at, &self.entries[at]))
    }

    fn tool(&self, claim: Claim) -> &Tool {
        &self.entries[claim.entry].status.listing.tools[claim.tool]
    }

    fn owner(&self, principal: &Principal, name: &str) -> Option<Claim> {
        let mut claimants = self.claims.get(name)?.iter().copied();
        claimants.find(|&claim| self.entries[claim.entry].gives(principal, &self.tool(claim).name))
    }

    /// The principal's tools in registration order, less those of connectors that are offline.
    pub fn offers(&self, principal: &Principal) -> Vec<Offer<'_>> {
        let mut offers = Vec::new();
        for (at, entry) in
            self.granted(principal).filter(|(_, entry)| !matches!(entry.status.health, Health::Offline(_)))
        {
            let tools = entry.status.listing.tools.iter().zip(&entry.fallbacks).enumerate();
            offers.extend(tools.filter(|(_, (tool, _))| entry.gives(principal, &tool.name)).filter_map(
                |(index, (tool, fallbacks))| {
                    let owns = |name: &&Arc<str>| {
                        fallbacks.is_empty()
                            || self.owner(principal, name) == Some(Claim { entry: at, tool: index })
                    };
                    [&tool.bare_name].into_iter().chain(fallbacks).find(owns).map(|name| Offer { name, tool })
                },
            ));
        }
        offers
    }

    /// The principal's connectors whose tools are missing from its offers.
    pub fn unavailable(&self, principal: &Principal) -> Vec<Unavailable> {
        let unavailable = |(_, Entry { status, .. }): (usize, &Entry)| {
            let reason = match &status.health {
                Health::Offline(failure) => failure.kind.public_reason(),
                Health::Connecting if status.listing.tools.is_empty() => "is still starting",
                _ => return None,
            };
            Some(Unavailable { connector: status.row.name.to_string(), reason: format!("it {reason}") })
        };
        self.granted(principal).filter_map(unavailable).collect()
    }

    /// The same for a model to read, if there are any.
    pub fn note_on_unavailable(&self, principal: &Principal) -> Option<String> {
        let missing = self
            .unavailable(principal)
            .into_iter()
            .map(|Unavailable { connector, reason }| format!("{connector} ({reason})"));
        let missing = missing.collect::<Vec<_>>().join(", ");
        (!missing.is_empty())
            .then(|| format!("The tools of these connectors are unavailable at the moment: {missing}."))
    }

    /// A number that changes when what the principal is offered does.
    pub fn fingerprint(&self, principal: &Principal) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for (_, Entry { status, .. }) in self.granted(principal) {
            (status.listing.digest, matches!(status.health, Health::Offline(_))).hash(&mut hasher);
        }
        self.offers(principal).iter().for_each(|offer| offer.name.hash(&mut hasher));
        hasher.finish()
    }

    /// The tool that the principal means and is granted.
    pub(crate) fn resolve(&self, principal: &Principal, wanted: &Wanted) -> Option<(&Entry, &Tool)> {
        match wanted {
            Wanted::Name(name) => {
                self.owner(principal, name).map(|claim| (&self.entries[claim.entry], self.tool(claim)))
            }
            Wanted::Address(address) => {
                let (connector, tool) = names::split_address(address)?;
                let entry = &self.entries[*self.by_name.get(connector)?];
                entry
                    .status
                    .listing
                    .tool(tool)
                    .filter(|tool| entry.gives(principal, &tool.name))
                    .map(|tool| (entry, tool))
            }
        }
    }

    /// A warning for each of a connector's tools whose bare name an earlier connector also offers.
    pub fn collisions(&self, connector: &str) -> Vec<String> {
        let Some(entry) = self.by_name.get(connector).map(|&at| &self.entries[at]) else { return Vec::new() };
        let warning = |(tool, fallbacks): (&Tool, &Vec<Arc<str>>)| {
            let (name, fallback) = (&tool.bare_name, fallbacks.last()?);
            let first = &self.entries[self.claims[name][0].entry].status.row.name;
            Some(format!(
                "{first} and {connector} both offer {name}; whoever has both reaches {connector}'s as {fallback}"
            ))
        };
        entry.status.listing.tools.iter().zip(&entry.fallbacks).filter_map(warning).collect()
    }

    /// The connectors that lose a bare name to `connector`.
    pub(crate) fn shadowed_by(&self, connector: &str) -> Vec<&str> {
        let Some(&at) = self.by_name.get(connector) else { return Vec::new() };
        let claimants =
            self.entries[at].status.listing.tools.iter().map(|tool| &self.claims[&tool.bare_name]);
        let mut later: Vec<_> =
            claimants.filter(|all| all[0].entry == at).flatten().map(|claim| claim.entry).collect();
        later.sort_unstable();
        later.dedup();
        later
            .into_iter()
            .filter(|&other| other != at)
            .map(|other| &*self.entries[other].status.row.name)
            .collect()
    }
}
