//! Writes what the registry wants remembered, in batches, so that no call waits for the database.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mesh_access::audit::{self, Actor, Event};
use mesh_store::Store;
use mesh_tools::{CallRecord, Recorder};
use mesh_wire::{ConnectorId, Json, Result, relay::Inventory};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{call_log, changes};

/// How long records gather before they are written. A crash loses at most this much of the log.
const GATHER: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);
/// Past either bound, records are counted instead of kept.
const MAX_RECORDS: usize = 100_000;
const MAX_ARGUMENT_BYTES: usize = 64 * 1024 * 1024;

pub(crate) struct Journal {
    store: Store,
    pending: Mutex<Batch>,
    has_work: Notify,
    /// The batch being written. It stays here until a write of it succeeds.
    writing: tokio::sync::Mutex<Batch>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Batch {
    calls: Vec<CallRecord>,
    argument_bytes: usize,
    dropped: i64,
    events: Vec<(Event, String, Value)>,
    listings: HashMap<ConnectorId, Arc<Inventory>>,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.dropped == 0 && self.listings.is_empty() && self.events.is_empty()
    }
}

impl Journal {
    pub(crate) fn start(store: Store) -> Arc<Self> {
        let journal = Arc::new(Self {
            store,
            pending: Mutex::default(),
            has_work: Notify::new(),
            writing: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(journal.clone().run());
        journal
    }

    async fn run(self: Arc<Self>) {
        while self.closed.run_until_cancelled(self.has_work.notified()).await.is_some() {
            tokio::time::sleep(GATHER).await;
            if !self.flush().await {
                tokio::time::sleep(RETRY).await;
                self.has_work.notify_one();
            }
        }
    }

    /// Writes all that has been recorded so far. False if the database failed; nothing is lost by that.
    pub(crate) async fn flush(&self) -> bool {
        let mut batch = self.writing.lock().await;
        let mut written = self.write(&mut batch).await;
        if written.is_ok() {
            std::mem::swap(&mut *batch, &mut *self.pending.lock());
            written = self.write(&mut batch).await;
        }
        written.inspect_err(|error| tracing::error!("cannot write the call log: {error}")).is_ok()
    }

    async fn write(&self, batch: &mut Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.db.write().await?;
        call_log::append(&mut tx, &self.store.vault, &batch.calls, batch.dropped).await?;
        for (&id, inventory) in &batch.listings {
            changes::record_listing(&mut tx, id, inventory).await?;
        }
        for (event, subject, detail) in &batch.events {
            audit::record(&mut tx, Actor::CORE, *event, subject, detail.clone()).await?;
        }
        tx.commit().await?;
        *batch = Batch::default();
        Ok(())
    }

    pub(crate) fn audit(&self, event: Event, subject: &str, detail: Value) {
        self.add(|batch| match batch.events.len() {
            MAX_RECORDS.. => batch.dropped += 1,
            _ => batch.events.push((event, subject.to_owned(), detail)),
        });
    }

    /// The records dropped since the last batch was taken.
    pub(crate) fn dropped(&self) -> i64 {
        self.pending.lock().dropped
    }

    pub(crate) async fn close(&self) {
        self.closed.cancel();
        self.flush().await;
    }

    fn add(&self, add: impl FnOnce(&mut Batch)) {
        let mut pending = self.pending.lock();
        if pending.is_empty() {
            self.has_work.notify_one();
        }
        add(&mut pending);
    }
}

impl Recorder for Journal {
    fn called(&self, record: CallRecord) {
        self.add(|batch| {
            if batch.calls.len() >= MAX_RECORDS
                || record.arguments.is_some() && batch.argument_bytes >= MAX_ARGUMENT_BYTES
            {
                batch.dropped += 1;
                return;
            }
            batch.argument_bytes += record.arguments.as_ref().map_or(0, Json::size);
            batch.calls.push(record);
        });
    }

    fn listed(&self, connector: ConnectorId, inventory: Arc<Inventory>) {
        self.add(|batch| drop(batch.listings.insert(connector, inventory)));
    }
}
