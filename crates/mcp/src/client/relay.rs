//! Relays one caller's request, and sees it through the server's round trips.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use mesh_wire::{
    Json, Object, PrincipalId,
    json::Writer,
    relay::{
        Abilities, Era, FailureKind, Listener, Method, Question, Reply, Retry, TaskSupport, code,
        error_message,
    },
};

use super::{Client, Outgoing};
use crate::{meta, router::Answer};

const MAX_ROUND_TRIPS: usize = 32;
const MAX_QUESTIONS_AT_ONCE: usize = 32;
/// Before repeating a request that came back with state but no question.
const PAUSE: Duration = Duration::from_millis(100);

/// A caller's request.
pub struct Relayed<'a> {
    pub method: Method,
    /// The tool's or prompt's name, or the resource's URI.
    pub subject: &'a str,
    /// Writes the members of `params`, less `_meta`.
    pub params: &'a (dyn Fn(&mut Writer) + Sync),
    pub meta: &'a (dyn Fn(&mut Writer) + Sync),
    /// About how many bytes the two write.
    pub payload: usize,
    /// The arguments that the tool's schema marks for headers, each with its mark.
    pub mirrored: Vec<(&'a str, Json)>,
    pub task_support: TaskSupport,
    pub principal: PrincipalId,
    pub abilities: &'a Abilities,
    pub retry: &'a Retry,
    pub listener: Arc<dyn Listener>,
}

impl Relayed<'_> {
    /// The caller's capabilities, as far as Mesh relays them.
    pub(super) fn write_capabilities(&self, written: &mut Writer) {
        let declared =
            self.abilities.capabilities.as_ref().and_then(|all| all.members().ok()).unwrap_or_default();
        for (capability, value) in
            declared.iter().filter(|(capability, _)| Abilities::QUESTIONS.contains(capability))
        {
            written.raw(capability, value);
        }
    }

    /// Puts a modern server's `inputRequests` to the caller, and returns the `inputResponses`.
    pub(super) async fn ask_all(&self, requests: &Object) -> Result<Json, Reply> {
        if requests.iter().count() > MAX_QUESTIONS_AT_ONCE {
            return Err(
                self.unanswered(format_args!("it asks more than {MAX_QUESTIONS_AT_ONCE} questions at once"))
            );
        }
        let questions = requests.iter().map(|(_, request)| request.decode::<Question>());
        let questions = questions.collect::<Result<Vec<_>, _>>().map_err(|error| self.unanswered(error))?;
        let replies = join_all(questions.into_iter().map(|question| self.listener.ask(question))).await;
        let mut responses = Object::default();
        for ((key, _), reply) in requests.iter().zip(replies) {
            match reply {
                Reply::Result(result) => responses.set(key, result.to_json()),
                // The modern protocol has no way to tell a server that a question failed.
                Reply::Error(error) => return Err(self.unanswered(error_message(&error))),
            }
        }
        Ok(responses.to_json())
    }

    fn unanswered(&self, why: impl std::fmt::Display) -> Reply {
        let message = format!("The server needs an answer to go on, and got none: {why}");
        if self.method == Method::CallTool {
            Reply::text(&message, true)
        } else {
            Reply::error(code::INTERNAL_ERROR, message)
        }
    }
}

impl Client {
    /// Dropping the future cancels the request upstream.
    pub async fn relay(&self, call: &Relayed<'_>) -> Answer {
        let wants_task = match call.task_support {
            TaskSupport::Forbidden => false,
            TaskSupport::Optional => call.abilities.takes_tasks,
            TaskSupport::Required => true,
        };
        match self.era() {
            _ if call.method == Method::Subscribe => Box::pin(self.subscribe(call)).await,
            Era::Modern => Box::pin(self.round_trips(call)).await,
            Era::Legacy if wants_task => Box::pin(self.run_legacy_task(call)).await,
            Era::Legacy => {
                self.channel.send(Outgoing::new(call.method.as_str(), call.params, Some(call))).await.map(
                    |mut reply| {
                        // A modern client would read these as Mesh's own words.
                        if let Reply::Result(result) = &mut reply {
                            result.take("resultType");
                        }
                        reply
                    },
                )
            }
        }
    }

    async fn round_trips(&self, call: &Relayed<'_>) -> Answer {
        let mut retry = call.retry.clone();
        let mut takes_tasks = call.abilities.takes_tasks && call.method == Method::CallTool;
        for _ in 0..MAX_ROUND_TRIPS {
            let params = |params: &mut Writer| {
                (call.params)(params);
                for (key, value) in [("inputResponses", &retry.responses), ("requestState", &retry.state)] {
                    value.iter().for_each(|value| _ = params.raw(key, value));
                }
            };
            let outgoing = Outgoing {
                name: call.subject,
                takes_tasks,
                ..Outgoing::new(call.method.as_str(), &params, Some(call))
            };
            let mut result = match self.channel.send(outgoing).await? {
                Reply::Result(result) => result,
                // Mesh can follow a task for a caller that cannot.
                Reply::Error(error)
                    if !takes_tasks
                        && error
                            .at(&["data", "requiredCapabilities", "extensions", meta::TASKS])
                            .is_some() =>
                {
                    takes_tasks = true;
                    continue;
                }
                error => return Ok(error),
            };
            match result.get_str("resultType").map(String::from).as_deref() {
                None | Some("complete") => return Ok(plain(result)),
                Some("task") => return self.follow_modern_task(call, result).await,
                Some("input_required")
                    if call.abilities.era == Era::Modern && call.method.takes_round_trips() =>
                {
                    return Ok(Reply::Result(result));
                }
                Some("input_required") => {}
                Some(other) => {
                    return Err(FailureKind::Rubbish
                        .because(format_args!("its result has the unknown type {other:?}")));
                }
            }
            let requests =
                result.take_object("inputRequests").map_err(|error| FailureKind::Rubbish.because(error))?;
            retry = Retry { responses: None, state: result.get("requestState").cloned() };
            if requests.is_empty() {
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            match call.ask_all(&requests).await {
                Ok(responses) => retry.responses = Some(responses),
                Err(reply) => return Ok(reply),
            }
        }
        Err(FailureKind::Rubbish
            .because(format_args!("it still asks for input after {MAX_ROUND_TRIPS} rounds")))
    }
}

/// A modern result, less what belongs to the hop between Mesh and the server.
pub(super) fn plain(mut result: Object) -> Reply {
    result.retain(|key| !matches!(key, "resultType" | "ttlMs" | "cacheScope"));
    meta::edit(&mut result, meta::SERVER_INFO, None);
    Reply::Result(result)
}
