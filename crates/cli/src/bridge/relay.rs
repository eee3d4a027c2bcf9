//! Gives each of the client's messages a task of its own, within a budget.

use std::{collections::HashMap, sync::Arc};

use http::Method;
use mesh_mcp::Line;
use mesh_wire::{
    Json,
    relay::{Reply, code},
};
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinHandle, JoinSet},
};

use super::{
    MAX_MESSAGE_BYTES,
    answers::Owed,
    link::Link,
    outgoing::{Kind, Outgoing, id_at_edges},
    pipes::Stdout,
    session::Session,
};

/// A message takes one share, and another for each whole `SHARE_BYTES` in it.
const SHARES: usize = 256;
const SHARE_BYTES: usize = 1024 * 1024;

pub(super) struct Relay {
    session: Arc<Session>,
    listening: JoinHandle<()>,
    tasks: JoinSet<()>,
    cancellable: HashMap<Json, AbortHandle>,
    request_shares: Arc<Semaphore>,
    /// Apart from the requests', which may be waiting for these very answers and cancellations.
    other_shares: Arc<Semaphore>,
}

impl Relay {
    pub(super) fn new(link: Link, stdout: Stdout) -> Self {
        let session = Arc::new(Session::new(link, stdout));
        let listener = session.clone();
        Self {
            session,
            listening: tokio::spawn(async move { listener.listen().await }),
            tasks: JoinSet::new(),
            cancellable: HashMap::new(),
            request_shares: Arc::new(Semaphore::new(SHARES)),
            other_shares: Arc::new(Semaphore::new(SHARES)),
        }
    }

    pub(super) async fn take(&mut self, line: Line) {
        while self.tasks.try_join_next().is_some() {}
        self.cancellable.retain(|_, task| !task.is_finished());
        let (id, refusal) = match line {
            Line::Whole(line) if line.trim_ascii().is_empty() => return,
            Line::Whole(line) => match Outgoing::read(line) {
                Ok(message) => return self.start(message).await,
                Err(invalid) => (invalid.id, Reply::error(invalid.code, invalid.reason)),
            },
            Line::TooLong { head, tail } => {
                let reason = format!("mesh mcp relays no message larger than {MAX_MESSAGE_BYTES} bytes");
                (id_at_edges(&head, &tail).unwrap_or(Json::NULL), Reply::error(code::INVALID_REQUEST, reason))
            }
        };
        self.session.stdout.reply(&id, &refusal).await;
    }

    async fn start(&mut self, message: Outgoing) {
        let cost = 1 + (message.body.len() / SHARE_BYTES) as u32;
        let shares = match &*message.ids {
            [] => self.other_shares.clone().acquire_many_owned(cost).await.ok(),
            _ => self.request_shares.clone().try_acquire_many_owned(cost).ok(),
        };
        let Some(shares) = shares else {
            let refusal = Reply::error(code::INTERNAL_ERROR, "mesh mcp has too many requests under way");
            for id in &message.ids {
                self.session.stdout.reply(id, &refusal).await;
            }
            return;
        };

        let session = self.session.clone();
        if let Kind::Initialize = message.kind {
            let state = session.state.clone().lock_owned().await;
            self.tasks.spawn(async move { session.initialize(state, message.ids, message.body).await });
            return;
        }
        // Closing its stream is what cancels a stateless request. A session is sent the notification too.
        if let Kind::Cancel(id) = &message.kind
            && let Some(task) = self.cancellable.remove(id)
        {
            task.abort();
        }
        let only_id = message.ids.first().filter(|_| message.ids.len() == 1).cloned();
        let task = self.tasks.spawn(async move {
            deliver(&session, message).await;
            drop(shares);
        });
        self.cancellable.extend(only_id.map(|id| (id, task)));
    }

    /// Waits for every message under way.
    pub(super) async fn settle(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }

    pub(super) async fn end(mut self) {
        self.listening.abort();
        self.tasks.shutdown().await;
        self.session.end().await;
    }
}

async fn deliver(session: &Session, Outgoing { body, ids, kind }: Outgoing) {
    let mut owed = Owed::new(ids, &session.stdout);
    match kind {
        Kind::Stateless(headers) => owed.settle(session.link.send(Method::POST, headers, body).await).await,
        _ if owed.ids.is_empty() => session.tell(body).await,
        kind => {
            owed.settle(session.request(Method::POST, body.clone()).await).await;
            if let (Kind::Standing(change), true) = (kind, owed.has_result) {
                session.remember(change, &body).await;
            }
        }
    }
}
