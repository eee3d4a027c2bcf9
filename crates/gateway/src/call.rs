//! `tools/call`. A call that ends before it has anything else to say is answered as plain JSON; one that
//! reports progress or takes long becomes a stream.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::{Abortable, BoxFuture},
    stream,
};
use http::{HeaderMap, header};
use mesh_http::{Response, stream_response};
use mesh_tools::{Call, CallError, Request, Wanted};
use mesh_wire::{
    Caller, Json, Object,
    api::Door,
    json::Malformed,
    relay::{Listener, Reply, code},
    sse,
};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use crate::{Gateway, answer, sessions::Session};

/// Progress that waits for a slow client. More is dropped, as is a single report past the size.
const BACKLOG: usize = 256;
const PROGRESS_BYTES: usize = 64 * 1024;

impl Gateway {
    pub(crate) async fn call(
        &self,
        caller: Caller,
        session: Arc<Session>,
        id: Json,
        params: Object,
        headers: &HeaderMap,
    ) -> Response {
        let refuse = |code, message: &dyn std::fmt::Display| {
            answer(mesh_mcp::response(&id, &Reply::error(code, message)))
        };
        let (name, request, progress_token) = match read_params(params) {
            Ok(read) => read,
            Err(malformed) => return refuse(code::INVALID_PARAMS, &malformed),
        };
        let Some((open, cancelled)) = session.begin_call(id.clone()) else {
            return refuse(code::INVALID_REQUEST, &"Another request under way has this id");
        };
        let can_stream = || {
            headers
                .get_all(header::ACCEPT)
                .iter()
                .any(|accept| accept.to_str().is_ok_and(|accept| accept.contains(sse::CONTENT_TYPE)))
        };
        let (listener, progress) = progress_token.filter(|_| can_stream()).map(Progress::channel).unzip();

        let (registry, wanted) = (self.registry.clone(), Wanted::Name(name));
        let call = async move {
            let reply = match registry
                .call(Call { caller, door: Door::Mcp, mode: None, wanted, request, listener })
                .await
            {
                Ok(reply) => reply,
                Err(error @ CallError::Unknown(_)) => Reply::error(code::INVALID_PARAMS, error),
                Err(error) => Reply::text(error.to_json().text(), true),
            };
            let open = open;
            mesh_mcp::response(&open.id, &reply)
        };
        let call = Some(Abortable::new(call, cancelled).map(Result::ok).boxed());
        let mut running = Running { call, progress, tasks: self.tasks.clone() };
        loop {
            match running.next().await {
                Step::Answer(message) if running.progress.as_ref().is_none_or(mpsc::Receiver::is_empty) => {
                    return answer(message);
                }
                Step::Quiet if !can_stream() => {}
                first => return running.into_stream(first),
            }
        }
    }
}

fn read_params(mut params: Object) -> Result<(String, Request, Option<Json>), Malformed> {
    params.refuse_lookalikes(&["name", "arguments", "_meta", "task"])?;
    let name = params.take("name").and_then(|name| name.as_str().map(String::from));
    let name = name.ok_or(Malformed::Expected("name", "string"))?;
    let (arguments, mut meta) = (params.take_object("arguments")?, params.take_object("_meta")?);
    meta.refuse_lookalikes(&["progressToken"])?;
    let progress_token = meta.take("progressToken").filter(|token| !token.is_null());
    // Mesh does not declare tasks, and the specification has such a receiver run the call as usual.
    params.take("task");
    Ok((name, Request { arguments, meta, unknown: params }, progress_token))
}

/// Gives a connector's progress the client's own token.
struct Progress {
    token: Json,
    backlog: mpsc::Sender<Json>,
}

impl Progress {
    fn channel(token: Json) -> (Arc<dyn Listener>, mpsc::Receiver<Json>) {
        let (backlog, receiver) = mpsc::channel(BACKLOG);
        (Arc::new(Self { token, backlog }), receiver)
    }
}

impl Listener for Progress {
    fn progress(&self, params: Object) {
        if let (Ok(room), true) =
            (self.backlog.try_reserve(), params.size() + self.token.size() <= PROGRESS_BYTES)
        {
            room.send(mesh_mcp::notification("notifications/progress", |written| {
                written.raw("progressToken", &self.token).members(&params);
            }));
        }
    }
}

enum Step {
    Progress(Json),
    Quiet,
    Answer(Json),
    Cancelled,
}

/// A call under way. A disconnect is no cancellation in MCP, so dropping this lets the call finish alone.
struct Running {
    /// Gone once it has ended.
    call: Option<BoxFuture<'static, Option<Json>>>,
    progress: Option<mpsc::Receiver<Json>>,
    tasks: TaskTracker,
}

impl Running {
    async fn next(&mut self) -> Step {
        let Some(call) = &mut self.call else { return Step::Cancelled };
        let progress = async { self.progress.as_mut()?.recv().await };
        let ended = tokio::select! {
            biased;
            Some(message) = progress => return Step::Progress(message),
            ended = call => ended,
            () = tokio::time::sleep(sse::KEEP_ALIVE_INTERVAL) => return Step::Quiet,
        };
        self.call = None;
        ended.map_or(Step::Cancelled, Step::Answer)
    }

    fn into_stream(mut self, first: Step) -> Response {
        let first = self.events(first);
        let rest = stream::unfold(self, |mut running| async move {
            running.call.as_ref()?;
            let step = running.next().await;
            Some((running.events(step), running))
        });
        stream_response(stream::iter([first]).chain(rest))
    }

    /// One step as events, joined with the progress that is already waiting.
    fn events(&mut self, step: Step) -> Bytes {
        let (earlier, last) = match step {
            Step::Quiet | Step::Cancelled => return Bytes::from_static(sse::KEEP_ALIVE),
            Step::Progress(message) => (Some(message), None),
            Step::Answer(message) => (None, Some(message)),
        };
        let waiting = std::iter::from_fn(|| self.progress.as_mut()?.try_recv().ok()).take(BACKLOG);
        let mut events = Vec::new();
        earlier.into_iter().chain(waiting).chain(last).for_each(|message| sse::write(&mut events, &message));
        events.into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            self.tasks.spawn(call);
        }
    }
}
