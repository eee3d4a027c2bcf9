//! How often each document was found. Counts gather in memory, so that no search waits for a write.

use std::collections::{HashMap, HashSet};

use mesh_store::{Db, params};
use mesh_wire::{BaseId, DocumentId, Result, Time};
use parking_lot::Mutex;

use crate::rows;

type Counts = HashMap<DocumentId, (i64, Time)>;

/// It holds at most one entry for each document.
#[derive(Default)]
pub(crate) struct Retrievals {
    pending: Mutex<HashMap<BaseId, Counts>>,
    /// So that a flush returns only once all that was counted before it is written.
    flushing: tokio::sync::Mutex<()>,
}

impl Retrievals {
    pub(crate) fn count(&self, found: HashSet<(BaseId, DocumentId)>) {
        let (now, mut pending) = (Time::now(), self.pending.lock());
        for (base, document) in found {
            let entry = pending.entry(base).or_default().entry(document).or_insert((0, now));
            *entry = (entry.0 + 1, now);
        }
    }

    /// They are only statistics, so those that cannot be written are dropped.
    pub(crate) async fn flush(&self, db: &Db) {
        let _turn = self.flushing.lock().await;
        let pending = std::mem::take(&mut *self.pending.lock());
        for (base, counts) in pending {
            if let Err(error) = write(db, base, counts).await {
                tracing::warn!("cannot count the retrievals of documents: {error}");
            }
        }
    }
}

async fn write(db: &Db, base: BaseId, counts: Counts) -> Result<()> {
    let mut tx = db.write().await?;
    rows::lock(&mut tx, base).await?;
    let update =
        "UPDATE knowledge_documents SET retrievals = retrievals + $2, last_retrieved_at = $3 WHERE id = $1";
    for (document, (count, at)) in counts {
        tx.execute(update, params![document, count, at]).await?;
    }
    tx.commit().await
}
