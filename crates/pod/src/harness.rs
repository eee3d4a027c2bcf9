//! Talks to a pod's server as Core would, in the same process.

use std::{sync::Arc, time::Duration};

use mesh_mcp::{Client, Offer, Relayed, Tunnel};
use mesh_wire::{
    GroupId, Json, PrincipalId,
    pod::{Problem, check_step_result},
    relay::{
        Abilities, Asking, Era, Event, FailureKind, Listener, Method, Question, Reply, Retry, TaskSupport,
        code, error_message,
    },
    scope::{self, SCOPE_KEY, USER_KEY},
};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::{Error, Output, Pod};

/// Long enough for a first `npx` to download its package.
const START_TIMEOUT: Duration = Duration::from_secs(180);
const LIST_BYTES: usize = 64 * 1024 * 1024;

pub struct Harness {
    client: Client,
    serving: TaskTracker,
    /// Whose calls these are. Set it to try another user.
    pub user: PrincipalId,
    pub groups: Vec<GroupId>,
}

impl Pod {
    /// Opens a session with no Core and no network, for tests.
    pub async fn harness(&self) -> Result<Harness, Error> {
        let serving = TaskTracker::new();
        let open =
            || std::future::ready(Ok(Tunnel::local(|tunnel| serving.track_future((self.serve)(tunnel)))));
        let offer = Offer { eras: &[Era::Legacy, Era::Modern], roots: false };
        let client = in_time("the handshake", Client::connect_afresh(open, offer)).await??;
        Ok(Harness { client, serving, user: PrincipalId::random(), groups: Vec::new() })
    }
}

async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> Result<T, Error> {
    let silent =
        |_| FailureKind::Silent.because(format_args!("no answer to {what} within {START_TIMEOUT:?}"));
    Ok(tokio::time::timeout(START_TIMEOUT, work).await.map_err(silent)?)
}

impl Harness {
    pub(crate) async fn definitions(&self) -> Result<Vec<Json>, Error> {
        Ok(in_time("tools/list", self.client.inventory(LIST_BYTES)).await??.tools)
    }

    /// Calls a tool with the scope that Core would attach. A JSON-RPC error comes back as a tool error.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, Error> {
        let reply = match self.relay(tool, &arguments).await? {
            Reply::Error(error) => Reply::text(&error_message(&error), true),
            result => result,
        };
        let Reply::Result(result) = reply else { unreachable!("an error was just made a result") };
        Ok(Output(result.to_json().decode().map_err(|error| FailureKind::Rubbish.because(error))?))
    }

    /// Runs one step of a skill, and says what is wrong with how it ends, if anything.
    pub async fn check_step(&self, tool: &str, arguments: Value) -> Result<Option<Problem>, Error> {
        Ok(match self.relay(tool, &arguments).await? {
            Reply::Result(result) => check_step_result(tool, &result),
            Reply::Error(error) => Some(Problem::error(
                "step_refused",
                format_args!("{tool} refused the step: {}", error_message(&error)),
                "check its arguments",
            )),
        })
    }

    async fn relay(&self, tool: &str, arguments: &Value) -> Result<Reply, Error> {
        let scope = scope::Scope::new(self.user, &self.groups);
        let call = Relayed {
            method: Method::CallTool,
            subject: tool,
            params: &|params| _ = params.string("name", tool).value("arguments", arguments),
            meta: &|meta| _ = meta.value(SCOPE_KEY, &scope).value(USER_KEY, &self.user),
            payload: 0,
            mirrored: Vec::new(),
            task_support: TaskSupport::Forbidden,
            principal: self.user,
            abilities: &Abilities::default(),
            retry: &Retry::default(),
            listener: Arc::new(Nobody),
        };
        Ok(in_time(tool, self.client.relay(&call)).await??)
    }

    /// Ends the session, and waits for its server to stop.
    pub async fn close(self) {
        drop(self.client);
        self.serving.close();
        self.serving.wait().await;
    }
}

struct Nobody;

impl Listener for Nobody {
    fn hear(&self, _: Event) {}

    fn ask(&self, _: Question) -> Asking {
        Box::pin(std::future::ready(Reply::error(
            code::METHOD_NOT_FOUND,
            "The harness cannot be asked questions",
        )))
    }
}
