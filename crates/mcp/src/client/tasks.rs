//! Follows a server's task to its end, so that a caller of either era, or one that knows no tasks, gets the
//! result. The server's id for the task never leaves this module.

use std::{collections::HashSet, time::Duration};

use mesh_wire::{
    Json, Object,
    json::Writer,
    relay::{Event, Failure, FailureKind, Reply},
};

use super::{Channel, Client, Outgoing, Relayed, relay::plain};
use crate::{meta, router::Answer};

/// Each poll also shows that the task is alive, so they come well within any call timeout.
const POLL_MILLIS: std::ops::RangeInclusive<u64> = 50..=900;

/// Cancelled on drop, unless it has ended.
struct Task<'a> {
    channel: &'a Channel,
    call: &'a Relayed<'a>,
    id: String,
    has_ended: bool,
}

impl<'a> Task<'a> {
    fn new(channel: &'a Channel, call: &'a Relayed<'a>, state: &Object) -> Result<Self, Failure> {
        let id = state.get_str("taskId").ok_or_else(|| FailureKind::Rubbish.because("its task has no id"))?;
        Ok(Self { channel, call, id: id.into(), has_ended: false })
    }

    async fn send(&self, method: &str, responses: Option<&Json>) -> Answer {
        let params = |params: &mut Writer| {
            params.string("taskId", &self.id);
            responses.iter().for_each(|responses| _ = params.raw("inputResponses", responses));
        };
        let sent = self.channel.send(Outgoing {
            name: &self.id,
            takes_tasks: true,
            ..Outgoing::new(method, &params, Some(self.call))
        });
        // The call has run, so it must not be sent again as one that was never delivered would be.
        sent.await.map_err(|failure| Failure { kind: FailureKind::Lost, ..failure })
    }

    /// Tells the caller how the task stands, waits as long as the server likes, and asks again.
    async fn poll_after(&self, state: &Object) -> Answer {
        self.call.listener.hear(Event::Task(state.get("statusMessage").cloned()));
        let asked = state.get("pollIntervalMs").or(state.get("pollInterval")).and_then(Json::as_u64);
        let millis = asked.unwrap_or(u64::MAX).clamp(*POLL_MILLIS.start(), *POLL_MILLIS.end());
        tokio::time::sleep(Duration::from_millis(millis)).await;
        self.send("tasks/get", None).await
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.channel.send_later("tasks/cancel", "taskId", std::mem::take(&mut self.id));
        }
    }
}

impl Client {
    pub(super) async fn run_legacy_task(&self, call: &Relayed<'_>) -> Answer {
        let params = |params: &mut Writer| (call.params)(params.object("task", |_| {}));
        let mut state =
            match self.channel.send(Outgoing::new(call.method.as_str(), &params, Some(call))).await? {
                Reply::Result(mut result) if result.get("task").is_some() => {
                    result.take_object("task").unwrap_or_default()
                }
                answered_at_once => return Ok(answered_at_once),
            };
        let mut task = Task::new(&self.channel, call, &state)?;
        let polling = async {
            while let Ok(Reply::Result(newer)) = task.poll_after(&state).await {
                state = newer;
            }
            std::future::pending().await
        };
        // `tasks/result` waits for the end, and brings the task's questions on the way.
        let mut reply = tokio::select! {
            biased;
            never = polling => never,
            reply = task.send("tasks/result", None) => reply?,
        };
        task.has_ended = true;
        if let Reply::Result(result) = &mut reply {
            meta::edit(result, meta::RELATED_TASK, None);
        }
        Ok(reply)
    }

    pub(super) async fn follow_modern_task(&self, call: &Relayed<'_>, mut state: Object) -> Answer {
        let (mut task, mut answered) = (Task::new(&self.channel, call, &state)?, HashSet::new());
        loop {
            state = match task.poll_after(&state).await? {
                Reply::Result(state) => state,
                error => return Ok(error),
            };
            let rubbish = |error| FailureKind::Rubbish.because(format_args!("its task: {error}"));
            let end = match state.get_str("status").map(String::from).as_deref() {
                Some("completed") => plain(state.take_object("result").map_err(rubbish)?),
                Some("failed") => Reply::Error(state.take_object("error").map_err(rubbish)?.to_json()),
                Some("cancelled") => Reply::text("The server cancelled its task.", true),
                _ => {
                    let mut requests = state.take_object("inputRequests").map_err(rubbish)?;
                    // A question stays listed until the server has taken in its answer.
                    requests.retain(|key| answered.insert(key.to_owned()));
                    if !requests.is_empty() {
                        match call.ask_all(&requests).await {
                            Ok(responses) => drop(task.send("tasks/update", Some(&responses)).await?),
                            Err(reply) => return Ok(reply),
                        }
                    }
                    continue;
                }
            };
            task.has_ended = true;
            return Ok(end);
        }
    }
}
