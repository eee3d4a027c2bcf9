//! The search over bases. The database is the record, and each base's index in memory follows it.

use std::{collections::HashMap, sync::Arc};

use mesh_search::{Collection, Embedders};
use mesh_store::{Db, Param, Row};
use mesh_wire::{
    BaseId, Result,
    api::{MAX_HITS, Passage, Passages},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    embedding,
    retrievals::Retrievals,
    shelf::{Extent, Shelf},
};

pub struct Library {
    pub(crate) db: Db,
    pub(crate) embedders: Arc<Embedders>,
    pub(crate) shelves: Mutex<HashMap<BaseId, Arc<Shelf>>>,
    pub(crate) retrievals: Retrievals,
    pub(crate) has_work: Notify,
    closed: CancellationToken,
}

impl Library {
    /// Reads the bases and embeds their passages in the background, until it is closed.
    pub fn open(db: Db, embedders: Arc<Embedders>) -> Arc<Self> {
        let this = Arc::new(Self {
            db,
            embedders,
            shelves: Mutex::default(),
            retrievals: Retrievals::default(),
            has_work: Notify::new(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(this.closed.clone().run_until_cancelled_owned(embedding::run(this.clone())));
        this
    }

    pub async fn close(&self) {
        self.closed.cancel();
        self.retrievals.flush(&self.db).await;
    }

    /// Has the background task look for work.
    pub(crate) fn wake(&self) {
        self.has_work.notify_one();
    }

    /// Wakes it whenever the settings may name another model.
    pub(crate) fn follow(self: &Arc<Self>, mut changes: watch::Receiver<()>) {
        let this = self.clone();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            while changes.changed().await.is_ok() {
                if !this.shelves.lock().is_empty() {
                    this.wake();
                }
            }
        }));
    }

    /// A base's index, with at least all that `extent` speaks of.
    pub(crate) async fn index(&self, extent: Extent) -> Result<Arc<Collection>> {
        let shelf = self.shelves.lock().entry(extent.base).or_default().clone();
        if !extent.describes(&shelf.index) {
            shelf.catch_up(&self.db, extent.base).await?;
            self.wake();
        }
        Ok(shelf.index.clone())
    }

    /// Takes passages that were just deleted out of memory, which spares the next search a comparison.
    pub(crate) async fn forget(&self, base: BaseId, passages: Vec<i64>) {
        let shelf = self.shelves.lock().get(&base).cloned();
        if let Some(shelf) = shelf.filter(|_| !passages.is_empty()) {
            shelf.index.remove(passages).await;
        }
    }

    /// Searches exactly these bases. The caller has checked that they are granted.
    pub(crate) async fn search(&self, mut bases: Vec<Extent>, query: &str, limit: usize) -> Result<Passages> {
        bases.sort_unstable_by_key(|extent| extent.base);
        let mut indexes = Vec::new();
        for extent in bases {
            indexes.push(self.index(extent).await?);
        }
        let best =
            Collection::search(indexes, &self.embedders.current(), query, limit.clamp(1, MAX_HITS)).await;

        let select = "SELECT p.id, p.base_id, document_id, heading, text, title, source_uri, name, sensitive
                      FROM knowledge_passages p JOIN knowledge_documents d ON d.id = document_id
                      JOIN knowledge_bases b ON b.id = p.base_id WHERE p.id IN";
        let read = |row: &Row| Ok((row.get::<i64>("id")?, (row.get::<BaseId>("base_id")?, passage(row)?)));
        let keys = best.keys.iter().map(Param::to_value).collect();
        let found = self.db.read().await?.all_in(select, keys, read).await?;
        let mut found: HashMap<_, _> = found.into_iter().collect();
        self.retrievals.count(found.values().map(|(base, passage)| (*base, passage.document_id)).collect());
        // One that was deleted since the ranking is left out.
        let results = best.keys.iter().filter_map(|key| Some(found.remove(key)?.1)).collect();
        Ok(Passages { results, lexical_only: best.lexical_only })
    }
}

fn passage(row: &Row) -> Result<Passage> {
    Ok(Passage {
        title: row.get("title")?,
        heading: row.get("heading")?,
        text: row.get("text")?,
        source_uri: row.get("source_uri")?,
        document_id: row.get("document_id")?,
        base: row.get("name")?,
        sensitive: row.get("sensitive")?,
    })
}
