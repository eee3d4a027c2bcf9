//! A call under way, and its HTTP response. One that ends before it has anything else to say is answered as
//! plain JSON; one that reports progress, logs, asks or takes long becomes a stream.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use mesh_http::{Response, stream_response};
use mesh_mcp::notification;
use mesh_wire::{
    Json,
    relay::{Event, Reply, code},
    sse,
};

use crate::{
    Gateway,
    asker::Asker,
    inbox::{Inbox, Item},
    round_trip::Binding,
    sessions::OpenCall,
};

/// How much that is already waiting is joined into one write.
const JOIN_BYTES: usize = 64 * 1024;

/// A call and what it has to say. Dropping it cancels the call.
pub(crate) struct Running {
    call: BoxFuture<'static, Reply>,
    reply: Option<Reply>,
    pub(crate) inbox: Arc<Inbox>,
    is_read: bool,
}

pub(crate) enum Step {
    Item(Item),
    Done(Reply),
}

impl Running {
    pub(crate) fn new(call: BoxFuture<'static, Reply>, inbox: Arc<Inbox>) -> Self {
        Self { call, reply: None, inbox, is_read: true }
    }

    /// All that the call said comes before its reply. It must not be polled after that.
    pub(crate) fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Step> {
        if self.reply.is_none()
            && let Poll::Ready(reply) = self.call.poll_unpin(cx)
        {
            self.reply = Some(reply);
        }
        let item = self.inbox.pop(self.reply.is_none().then(|| cx.waker())).map(Step::Item);
        item.or_else(|| self.reply.take().map(Step::Done)).map_or(Poll::Pending, Poll::Ready)
    }

    /// From now on, the call's logs and questions go to the session's own stream.
    fn stop_reading(&mut self) {
        if std::mem::take(&mut self.is_read) {
            self.inbox.detach();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop_reading();
    }
}

pub(crate) struct Exchange {
    gateway: Arc<Gateway>,
    asker: Asker,
    /// Gone once the request has its answer.
    running: Option<Running>,
    progress_token: Option<Json>,
    /// A modern request's.
    binding: Option<Binding>,
    /// A legacy request's place in its session, by which it can be cancelled.
    open: Option<OpenCall>,
}

enum Out {
    More(Json),
    Last(Reply),
    Cancelled,
    /// Nothing for a while.
    Quiet,
}

impl Exchange {
    pub(crate) fn new(
        gateway: &Arc<Gateway>,
        asker: Asker,
        running: Running,
        progress_token: Option<Json>,
        binding: Option<Binding>,
    ) -> Self {
        Self { gateway: gateway.clone(), asker, running: Some(running), progress_token, binding, open: None }
    }

    pub(crate) async fn respond(mut self) -> Response {
        if let (Some(session), Some(running)) = (&self.asker.session, &mut self.running) {
            if !self.asker.can_stream {
                running.stop_reading();
            }
            self.open = session.begin_call(&self.asker.id);
            if self.open.is_none() {
                self.running = None;
                return self
                    .asker
                    .answer(Reply::error(code::INVALID_REQUEST, "Another request under way has this id"));
            }
        }
        loop {
            match self.next().await {
                Out::Last(reply) => return self.asker.answer(reply),
                Out::More(_) | Out::Quiet if !self.asker.can_stream => {}
                first => return self.into_stream(first),
            }
        }
    }

    async fn next(&mut self) -> Out {
        tokio::time::timeout(sse::KEEP_ALIVE_INTERVAL, poll_fn(|cx| self.poll_out(cx)))
            .await
            .unwrap_or(Out::Quiet)
    }

    fn poll_out(&mut self, cx: &mut Context<'_>) -> Poll<Out> {
        loop {
            if self.open.as_mut().is_some_and(|open| open.poll_cancelled(cx)) {
                self.running = None;
            }
            let Some(running) = &mut self.running else { return Poll::Ready(Out::Cancelled) };
            let out = match std::task::ready!(running.poll_step(cx)) {
                Step::Item(item) => self.present(item),
                Step::Done(reply) => {
                    self.running = None;
                    Some(Out::Last(match &self.binding {
                        Some(binding) => self.gateway.pass_round_trip(binding, reply),
                        None => reply,
                    }))
                }
            };
            if let Some(out) = out {
                return Poll::Ready(out);
            }
        }
    }

    fn present(&mut self, item: Item) -> Option<Out> {
        Some(match (item, &self.asker.session) {
            (Item::Event(Event::Progress(params)), _) => {
                let token = self.progress_token.as_ref()?;
                Out::More(notification("notifications/progress", |written| {
                    _ = written.raw("progressToken", token).members(&params)
                }))
            }
            (item, Some(session)) => Out::More(session.present(item)?),
            (Item::Event(Event::Log(params)), None) => {
                Out::More(notification("notifications/message", |written| _ = written.members(&params)))
            }
            (Item::Question(asked), None) => {
                Out::Last(self.gateway.park(self.binding.as_ref()?, self.running.take()?, vec![asked]))
            }
            (Item::Event(Event::Task(_)), None) => Out::Last(
                self.gateway
                    .start_task(&self.asker, self.running.take_if(|running| running.inbox.takes_tasks())?),
            ),
            _ => return None,
        })
    }

    fn into_stream(mut self, first: Out) -> Response {
        let first = self.events(first);
        let rest = stream::unfold(self, |mut exchange| async move {
            exchange.running.as_ref()?;
            let out = exchange.next().await;
            Some((exchange.events(out), exchange))
        });
        stream_response(stream::iter([first]).chain(rest))
    }

    /// `out` as an event, joined with what else is already waiting.
    fn events(&mut self, mut out: Out) -> Bytes {
        let mut events = Vec::new();
        loop {
            match out {
                Out::More(message) => sse::write(&mut events, &message),
                Out::Last(reply) => sse::write(&mut events, &self.asker.message(reply)),
                Out::Cancelled | Out::Quiet => events.extend_from_slice(sse::KEEP_ALIVE),
            }
            let waiting = self
                .running
                .as_ref()
                .filter(|_| events.len() < JOIN_BYTES)
                .and_then(|running| running.inbox.pop(None));
            match waiting.and_then(|item| self.present(item)) {
                Some(next) => out = next,
                None => return events.into(),
            }
        }
    }
}

impl Drop for Exchange {
    /// A modern client cancels by disconnecting. A legacy one does not, so its call finishes alone.
    fn drop(&mut self) {
        if let (Some(mut running), Some(mut open)) = (self.running.take(), self.open.take()) {
            running.stop_reading();
            self.gateway.detached.spawn(poll_fn(move |cx| match open.poll_cancelled(cx) {
                true => Poll::Ready(()),
                false => running.poll_step(cx).map(drop),
            }));
        }
    }
}
