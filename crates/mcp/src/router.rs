//! Takes each message from a server to the request that it belongs to.

use std::sync::Arc;

use foldhash::HashMap;
use mesh_wire::{
    Json, Object,
    relay::{Failure, Listener, Reply, code},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Message, response};

pub(crate) type Answer = Result<Reply, Failure>;

#[derive(Default)]
pub(crate) struct Router {
    state: Mutex<State>,
    /// The server's lists may have changed.
    pub(crate) changed: Notify,
    pub(crate) closed: CancellationToken,
}

#[derive(Default)]
struct State {
    last_id: u64,
    waiting: HashMap<u64, Waiter>,
    ended: Option<Failure>,
}

struct Waiter {
    answer: oneshot::Sender<Answer>,
    listener: Option<Arc<dyn Listener>>,
}

impl Router {
    /// Gives a request its id, which is also its progress token.
    pub(crate) fn expect(
        &self,
        listener: Option<Arc<dyn Listener>>,
    ) -> Result<(u64, oneshot::Receiver<Answer>), Failure> {
        let mut state = self.state.lock();
        if let Some(failure) = &state.ended {
            return Err(mesh_wire::relay::FailureKind::SessionExpired.because(failure));
        }
        let (answer, receiver) = oneshot::channel();
        state.last_id += 1;
        let id = state.last_id;
        state.waiting.insert(id, Waiter { answer, listener });
        Ok((id, receiver))
    }

    /// Stops waiting for a request. False if it was already answered.
    pub(crate) fn forget(&self, id: u64) -> bool {
        self.state.lock().waiting.remove(&id).is_some()
    }

    pub(crate) fn resolve(&self, id: u64, answer: Answer) {
        let waiter = self.state.lock().waiting.remove(&id);
        if let Some(waiter) = waiter {
            // The caller may have just gone.
            let _ = waiter.answer.send(answer);
        }
    }

    /// Routes one message, and returns what to send back if it was a request.
    pub(crate) fn receive(&self, message: Message) -> Option<Json> {
        match message {
            Message::Response { id, reply } => self.resolve(id.as_u64()?, Ok(reply)),
            Message::Notification { method, params } => match &*method {
                "notifications/progress" => self.progress(params)?,
                "notifications/tools/list_changed" => self.changed.notify_one(),
                _ => {}
            },
            Message::Request { id, method, .. } => {
                let reply = match &*method {
                    "ping" => Reply::Result(Object::default()),
                    _ => Reply::error(code::METHOD_NOT_FOUND, "Mesh did not declare this capability"),
                };
                return Some(response(&id, &reply));
            }
        }
        None
    }

    fn progress(&self, mut params: Object) -> Option<()> {
        let id = params.take("progressToken")?.as_u64()?;
        let listener = self.state.lock().waiting.get(&id)?.listener.clone()?;
        listener.progress(params);
        Some(())
    }

    /// Ends the session, and fails every request that still waits.
    pub(crate) fn end(&self, failure: Failure) {
        let mut state = self.state.lock();
        for (_, waiter) in state.waiting.drain() {
            let _ = waiter.answer.send(Err(failure.clone()));
        }
        state.ended.get_or_insert(failure);
        self.closed.cancel();
    }

    pub(crate) fn ended(&self) -> Option<Failure> {
        self.state.lock().ended.clone()
    }
}
