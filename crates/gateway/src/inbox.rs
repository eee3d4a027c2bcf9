//! What waits to be sent to a client: for one call, or for a session's own stream.

use std::{
    collections::VecDeque,
    future::ready,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    task::Waker,
};

use mesh_wire::{
    Json, Object,
    relay::{Abilities, Asking, Era, Event, Listener, LogLevel, Question, Reply, code},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Notifications that a slow client has not taken are dropped beyond this. Answers and questions never are.
const BACKLOG_BYTES: usize = 1024 * 1024;
const ITEM_OVERHEAD: usize = 256;

pub(crate) enum Item {
    Event(Event),
    Question(Asked),
    /// A question was withdrawn before the client answered it.
    Withdrawn(u64),
}

pub(crate) struct Asked {
    /// What the client answers it by.
    pub(crate) id: u64,
    pub(crate) question: Question,
    pub(crate) answer: oneshot::Sender<Reply>,
}

#[derive(Default)]
pub(crate) struct Inbox {
    abilities: Abilities,
    wants_progress: bool,
    /// Where logs and questions go once nobody reads this one.
    overflow: Weak<Inbox>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    bytes: usize,
    readers: usize,
    waker: Option<Waker>,
}

impl Item {
    fn size(&self) -> usize {
        ITEM_OVERHEAD
            + match self {
                Self::Event(
                    Event::Progress(params)
                    | Event::Log(params)
                    | Event::ElicitationComplete(params)
                    | Event::ResourceUpdated(params),
                ) => params.size(),
                Self::Event(Event::Task(message)) => message.as_ref().map_or(0, Json::size),
                _ => 0,
            }
    }
}

impl Inbox {
    /// It starts with one reader.
    pub(crate) fn for_call(
        abilities: Abilities,
        wants_progress: bool,
        overflow: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let (overflow, state) =
            (overflow.map(Arc::downgrade).unwrap_or_default(), State { readers: 1, ..State::default() });
        Arc::new(Self { abilities, wants_progress, overflow, state: Mutex::new(state) })
    }

    pub(crate) fn takes_tasks(&self) -> bool {
        self.abilities.takes_tasks
    }

    pub(crate) fn attach(&self) {
        self.state.lock().readers += 1;
    }

    /// When the last reader goes, what it left is passed on.
    pub(crate) fn detach(&self) {
        let mut state = self.state.lock();
        state.readers -= 1;
        if state.readers == 0 {
            let State { items, .. } = std::mem::take(&mut *state);
            drop(state);
            items.into_iter().for_each(|item| self.pass_on(item));
        }
    }

    pub(crate) fn push(&self, item: Item) {
        let mut state = self.state.lock();
        // An update is worth keeping for a stream that is about to open.
        if state.readers == 0 && !matches!(item, Item::Event(Event::ResourceUpdated(_))) {
            drop(state);
            return self.pass_on(item);
        }
        if state.bytes < BACKLOG_BYTES || matches!(item, Item::Question(_)) {
            state.bytes += item.size();
            state.items.push_back(item);
            state.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    fn pass_on(&self, item: Item) {
        if let (Some(overflow), false) =
            (self.overflow.upgrade(), matches!(item, Item::Event(Event::Progress(_) | Event::Task(_))))
        {
            overflow.push(item);
        }
    }

    /// The next item. If there is none, `waker` is woken by the next to come.
    pub(crate) fn pop(&self, waker: Option<&Waker>) -> Option<Item> {
        let mut state = self.state.lock();
        let item = state.items.pop_front();
        match &item {
            Some(item) => state.bytes -= item.size(),
            None if waker.is_some() => state.waker = waker.cloned(),
            None => {}
        }
        item
    }

    fn wants_log(&self, params: &Object) -> bool {
        let level = params.get("level").and_then(|level| level.decode::<LogLevel>().ok());
        self.abilities.log_level.zip(level).is_some_and(|(least, level)| level >= least)
    }
}

impl Listener for Inbox {
    fn hear(&self, event: Event) {
        let is_wanted = match &event {
            Event::Progress(_) => self.wants_progress,
            Event::Log(params) => self.wants_log(params),
            Event::ElicitationComplete(_) => {
                self.abilities.era == Era::Legacy && self.abilities.declares(&["elicitation", "url"])
            }
            Event::Task(_) => self.abilities.takes_tasks,
            Event::Subscribed | Event::ResourceUpdated(_) => false,
        };
        if is_wanted {
            self.push(Item::Event(event));
        }
    }

    fn ask(&self, question: Question) -> Asking {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        if let Err(refusal) = self.abilities.check(&question) {
            return Box::pin(ready(refusal));
        }
        let (answer, answered) = oneshot::channel();
        self.push(Item::Question(Asked {
            id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1,
            question,
            answer,
        }));
        Box::pin(async {
            answered.await.unwrap_or_else(|_| {
                Reply::error(code::INTERNAL_ERROR, "The caller is no longer there to be asked")
            })
        })
    }
}
