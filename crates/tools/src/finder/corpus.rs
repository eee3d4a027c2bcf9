//! Every connector's tools as documents, in the order of a snapshot.

use std::sync::Arc;

use mesh_search::{Document, Embedder, Index};

use crate::{Listing, Snapshot, Tool};

pub(super) struct Corpus {
    pub(super) index: Arc<Index>,
    listings: Vec<Arc<Listing>>,
    embedder: Arc<Embedder>,
}

impl Corpus {
    pub(super) async fn build(snapshot: &Snapshot, embedder: Arc<Embedder>) -> Self {
        let listings: Vec<_> = snapshot.entries.iter().map(|entry| entry.status.listing.clone()).collect();
        let building = tokio::task::spawn_blocking(move || {
            let documents = listings.iter().flat_map(|listing| &listing.tools).map(document).collect();
            Self { index: Index::new(documents, &embedder), listings, embedder }
        });
        building.await.expect("indexing does not panic")
    }

    /// Grants and health do not count: they are applied to each search.
    pub(super) fn is_of(&self, snapshot: &Snapshot, embedder: &Arc<Embedder>) -> bool {
        let listings = snapshot.entries.iter().map(|entry| Arc::as_ptr(&entry.status.listing));
        Arc::ptr_eq(&self.embedder, embedder) && listings.eq(self.listings.iter().map(Arc::as_ptr))
    }
}

fn document(tool: &Tool) -> Document {
    let mut text = tool
        .description
        .as_ref()
        .and_then(|description| description.as_str())
        .unwrap_or_default()
        .into_owned();
    let properties = tool.input_schema.at(&["properties"]).and_then(|properties| properties.members().ok());
    for (name, _) in properties.unwrap_or_default().iter() {
        text = text + " " + name;
    }
    let connector = mesh_wire::names::split_address(&tool.address).map_or("", |(connector, _)| connector);
    Document { title: tool.name.to_string(), text: text + " " + connector }
}
