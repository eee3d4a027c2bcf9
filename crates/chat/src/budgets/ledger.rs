//! Counts in memory and writes in batches, so that no chat waits for the database.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use mesh_access::audit::{self, Actor, Event};
use mesh_store::Db;
use mesh_wire::{Caller, GroupId, PrincipalId, Result, Time};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    Allowance,
    accounts::{Accounts, Holder},
    rows,
};

/// How long counts gather before they are written. A crash loses at most this much.
const GATHER: Duration = Duration::from_secs(1);
/// Past this, events are counted instead of kept.
const MAX_EVENTS: usize = 1000;

pub(crate) struct Ledger {
    db: Db,
    pub(super) accounts: Mutex<Accounts>,
    pending: Mutex<Batch>,
    has_work: Notify,
    /// The batch being written. It stays here until a write of it succeeds.
    writing: tokio::sync::Mutex<Batch>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Batch {
    /// By day, principal and model, with the principal's name.
    usage: HashMap<Line, (Arc<str>, Counts)>,
    shared: HashMap<(i64, GroupId), i64>,
    events: Vec<(Caller, Event, String, Value)>,
    dropped_events: u64,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Line {
    pub(super) day: i64,
    pub(super) principal: PrincipalId,
    pub(super) model: Arc<str>,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) requests: i64,
    pub(super) estimated: i64,
    pub(super) prompt_tokens: i64,
    pub(super) completion_tokens: i64,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.usage.is_empty() && self.events.is_empty()
    }
}

impl Ledger {
    pub(super) fn start(db: Db, accounts: Accounts) -> Arc<Self> {
        let ledger = Arc::new(Self {
            db,
            accounts: Mutex::new(accounts),
            pending: Mutex::default(),
            has_work: Notify::new(),
            writing: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(ledger.clone().run());
        ledger
    }

    pub(super) fn spend(&self, allowance: &Allowance, model: &Arc<str>, counts: Counts) {
        let (principal, day) = (&allowance.caller.principal, Time::now().day());
        let tokens = counts.prompt_tokens + counts.completion_tokens;
        let mut accounts = self.accounts.lock();
        for holder in
            [Holder::Principal(principal.id)].into_iter().chain(allowance.shared().map(Holder::Group))
        {
            accounts.of(holder, day).spend(tokens as u64);
        }
        drop(accounts);
        self.add(|batch| {
            let line = Line { day, principal: principal.id, model: model.clone() };
            let (_, total) =
                batch.usage.entry(line).or_insert_with(|| (principal.name.clone(), Counts::default()));
            total.requests += counts.requests;
            total.estimated += counts.estimated;
            total.prompt_tokens += counts.prompt_tokens;
            total.completion_tokens += counts.completion_tokens;
            allowance.shared().for_each(|group| *batch.shared.entry((day, group)).or_default() += tokens);
        });
    }

    /// An audit event that changes nothing, and so has no transaction of its own.
    pub(crate) fn audit(&self, caller: &Caller, event: Event, subject: &str, detail: Value) {
        self.add(|batch| match batch.events.len() {
            ..MAX_EVENTS => batch.events.push((caller.clone(), event, subject.to_owned(), detail)),
            _ => batch.dropped_events += 1,
        });
    }

    fn add(&self, add: impl FnOnce(&mut Batch)) {
        let mut pending = self.pending.lock();
        if pending.is_empty() {
            self.has_work.notify_one();
        }
        add(&mut pending);
    }

    async fn run(self: Arc<Self>) {
        while self.closed.run_until_cancelled(self.has_work.notified()).await.is_some() {
            if self.closed.run_until_cancelled(tokio::time::sleep(GATHER)).await.is_some() {
                self.flush_or_log().await;
            }
        }
    }

    async fn flush_or_log(&self) {
        if let Err(error) = self.flush().await {
            tracing::error!("cannot write token usage: {error}");
            self.has_work.notify_one();
        }
    }

    /// Writes all that has been counted so far. Nothing is lost if that fails.
    pub(super) async fn flush(&self) -> Result<()> {
        let mut batch = self.writing.lock().await;
        self.write(&mut batch).await?;
        std::mem::swap(&mut *batch, &mut *self.pending.lock());
        self.write(&mut batch).await
    }

    async fn write(&self, batch: &mut Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut tx = self.db.write().await?;
        for (line, (name, counts)) in &batch.usage {
            rows::add_usage(&mut tx, line, name, counts).await?;
        }
        for (&(day, group), &tokens) in &batch.shared {
            rows::add_shared(&mut tx, day, group, tokens).await?;
        }
        for (caller, event, subject, detail) in &batch.events {
            audit::record(&mut tx, caller.into(), *event, subject, detail.clone()).await?;
        }
        if batch.dropped_events > 0 {
            let detail = json!({ "count": batch.dropped_events });
            audit::record(&mut tx, Actor::CORE, Event::GUARDRAIL_EVENTS_DROPPED, "", detail).await?;
        }
        tx.commit().await?;
        *batch = Batch::default();
        Ok(())
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        self.flush_or_log().await;
    }
}
