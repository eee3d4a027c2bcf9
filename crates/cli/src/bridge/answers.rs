//! Passes Core's answers to the client, and sees that every request gets one.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{Response, StatusCode};
use mesh_http::{ReplyBody, has_content_type, read_body};
use mesh_mcp::Message;
use mesh_wire::{
    Json, Object,
    relay::{Reply, code, error_message},
    sse,
};

use super::{MAX_MESSAGE_BYTES, pipes::Stdout};
use crate::output::note;

/// The requests of one POST that are still unanswered.
pub(super) struct Owed<'a> {
    pub(super) ids: Vec<Json>,
    pub(super) stdout: &'a Stdout,
    /// Whether any of them was answered with a result.
    pub(super) has_result: bool,
}

impl<'a> Owed<'a> {
    pub(super) fn new(ids: Vec<Json>, stdout: &'a Stdout) -> Self {
        Self { ids, stdout, has_result: false }
    }

    /// Relays a response to its end, and answers with the cause whatever it leaves unanswered.
    pub(super) async fn settle(&mut self, response: Result<Response<ReplyBody>>) {
        let relayed = async { self.relay(response?).await }.await;
        let Err(error) = relayed else { return };
        note(format_args!("mesh mcp: {error:#}"));
        let reply = match error.downcast::<Rejected>() {
            Ok(rejected) => Reply::Error(rejected.0),
            Err(error) => Reply::error(code::INTERNAL_ERROR, format_args!("{error:#}")),
        };
        for id in self.ids.drain(..) {
            self.stdout.reply(&id, &reply).await;
        }
    }

    pub(super) async fn relay(&mut self, response: Response<ReplyBody>) -> Result<()> {
        if has_content_type(response.headers(), sse::CONTENT_TYPE) && response.status().is_success() {
            let mut events = response.into_body().events(MAX_MESSAGE_BYTES);
            while let Some(event) = events.next().await.context("Core's answer")? {
                self.pass(event.data).await?;
            }
        } else {
            let body = whole(response).await?;
            if !body.is_empty() {
                self.pass(body).await?;
            }
        }
        ensure!(self.ids.is_empty(), "Core ended the request without an answer, so the outcome is unknown");
        Ok(())
    }

    async fn pass(&mut self, bytes: Bytes) -> Result<()> {
        let json = Json::parse(bytes).context("Core's answer is not MCP")?;
        for message in json.elements().unwrap_or_else(|_| vec![json.clone()]) {
            let message = Message::from_server(message.into_bytes()).context("Core's answer is not MCP")?;
            if let Message::Response { id, reply } = message {
                self.ids.retain(|owed| *owed != id);
                self.has_result |= matches!(reply, Reply::Result(_));
            }
        }
        self.stdout.send(json).await;
        Ok(())
    }
}

/// A JSON-RPC error that came with a failing HTTP status. Clients act on its code and data.
#[derive(Debug, thiserror::Error)]
#[error("{}", error_message(.0))]
struct Rejected(Json);

/// The body of a response that succeeded.
pub(super) async fn whole(response: Response<ReplyBody>) -> Result<Bytes> {
    let status = response.status();
    let body = read_body(response.into_body(), MAX_MESSAGE_BYTES).await.context("Core's answer")?;
    if status.is_success() {
        return Ok(body);
    }
    let body = Object::parse(body).unwrap_or_default();
    if let Some(mut error) = body.get("error").and_then(|error| error.members().ok()) {
        // One with no id was turned away before it was read, and its words may not say by whom.
        if body.get("id").is_none() {
            let cause = error.get_str("message").unwrap_or_default().into_owned();
            error
                .set("message", Json::of(&format!("Core answered HTTP {status}: {cause}{}", advice(status))));
        }
        bail!(Rejected(error.to_json()));
    }
    match body.get_str("message") {
        Some(cause) => bail!("Core answered HTTP {status}: {cause}{}", advice(status)),
        None => bail!("Core's address answered HTTP {status}, and not as Mesh does"),
    }
}

fn advice(status: StatusCode) -> &'static str {
    if status == StatusCode::UNAUTHORIZED { "; run `mesh setup` or `mesh login` again" } else { "" }
}
