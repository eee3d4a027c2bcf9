//! Writes what the registry wants remembered, in batches, so that no call waits for the database.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mesh_access::audit::{self, Actor, Event};
use mesh_store::{Batch, Deferred, Store, Tx, Vault};
use mesh_tools::{CallRecord, Recorder};
use mesh_wire::{ConnectorId, Json, Result, relay::Inventory};
use serde_json::Value;

use crate::{call_log, changes};

/// Past either bound, records are counted instead of kept.
const MAX_RECORDS: usize = 100_000;
const MAX_ARGUMENT_BYTES: usize = 64 * 1024 * 1024;

pub(crate) struct Journal(Arc<Deferred<Records>>);

#[derive(Default)]
struct Records {
    calls: Vec<CallRecord>,
    argument_bytes: usize,
    dropped: i64,
    events: Vec<(Event, String, Value)>,
    listings: HashMap<ConnectorId, Arc<Inventory>>,
}

impl Batch for Records {
    const NAME: &str = "the call log";
    const GATHER: Duration = Duration::from_millis(100);

    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.dropped == 0 && self.listings.is_empty() && self.events.is_empty()
    }

    async fn write(&self, tx: &mut Tx, vault: &Vault) -> Result<()> {
        call_log::append(tx, vault, &self.calls, self.dropped).await?;
        for (&id, inventory) in &self.listings {
            changes::record_listing(tx, id, inventory).await?;
        }
        for (event, subject, detail) in &self.events {
            audit::record(tx, Actor::CORE, *event, subject, detail.clone()).await?;
        }
        Ok(())
    }
}

impl Journal {
    pub(crate) fn start(store: Store) -> Arc<Self> {
        Arc::new(Self(Deferred::start(store)))
    }

    /// Writes all that has been recorded. If that fails, what is already stored is still worth reading.
    pub(crate) async fn flush(&self) {
        let _ = self.0.flush().await;
    }

    pub(crate) fn audit(&self, event: Event, subject: &str, detail: Value) {
        self.0.with(|batch| match batch.events.len() {
            MAX_RECORDS.. => batch.dropped += 1,
            _ => batch.events.push((event, subject.to_owned(), detail)),
        });
    }

    /// The records dropped since the last batch was taken.
    pub(crate) fn dropped(&self) -> i64 {
        self.0.with(|batch| batch.dropped)
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}

impl Recorder for Journal {
    fn called(&self, record: CallRecord) {
        self.0.with(|batch| {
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
        self.0.with(|batch| drop(batch.listings.insert(connector, inventory)));
    }
}
