//! What a registered pod may invoke.

use std::sync::Arc;

use mesh_mcp::Line;
use mesh_wire::{
    Json, Object,
    pod::{
        MAX_PARTIAL_MESSAGES,
        hub::{self, Record},
        method,
    },
    relay::{Failure, FailureKind},
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{End, bad_record, line_delimited};
use crate::{PodConnector, parts::Parts, process::Process, sessions::Sessions};

pub(super) struct Methods<'a> {
    pod: &'a PodConnector,
    process: &'a Arc<Process>,
    sessions: Arc<Sessions>,
    outbox: mpsc::Sender<String>,
    parts: Parts,
    draining: Option<AbortOnDropHandle<()>>,
}

fn too_large() -> Failure {
    FailureKind::TooLarge.because("a message is larger than the setting limits.body_bytes")
}

impl<'a> Methods<'a> {
    pub(super) fn new(
        pod: &'a PodConnector,
        process: &'a Arc<Process>,
        sessions: Arc<Sessions>,
        outbox: mpsc::Sender<String>,
    ) -> Self {
        Self { pod, process, sessions, outbox, parts: Parts::default(), draining: None }
    }

    pub(super) async fn take(&mut self, record: Record) -> Result<(), End> {
        let (id, target, arguments) = match record {
            Record::Invocation { id, target, arguments } => {
                (id.filter(|id| id.len() <= 256), target, arguments)
            }
            Record::Close { .. } => return Err(End::Gone("the pod closed the connection".into())),
            Record::Completion { .. } | Record::Other => return Ok(()),
        };
        let is = |name: &str| target.eq_ignore_ascii_case(name);
        if is(method::DRAIN) {
            self.drain(id);
            return Ok(());
        }
        let outcome = match () {
            () if is(method::MCP) => Ok(self.message(arguments)?),
            () if is(method::PART) => Ok(self.part(&arguments)?),
            () if is(method::FAIL) => Ok(self.fail(&arguments)?),
            () if is(method::CLOSE) => Ok(self.close(&arguments)?),
            () if is(method::REGISTER) => Err("This connection has already registered."),
            // A newer pod may try a method and do without it.
            () => Err("There is no such method."),
        };
        if let Some(id) = id {
            let nothing = Json::NULL;
            let _ = self.outbox.send(hub::completion(&id, outcome.map(|()| &nothing))).await;
        }
        Ok(())
    }

    /// The session that the first argument names, unless Core has closed it meanwhile.
    fn session(&self, arguments: &Object) -> Result<Option<Arc<mesh_mcp::Duplex>>, End> {
        Ok(self.sessions.get(number(arguments, "0", "the session")?))
    }

    fn limit(&self) -> usize {
        self.pod.hub.settings.load().body_bytes
    }

    /// `Mcp(session, message, request?)`
    fn message(&self, mut arguments: Object) -> Result<(), End> {
        let raw = arguments.get("1").cloned().unwrap_or(Json::NULL);
        if raw.as_str().is_some_and(|text| text.ends_with('\n')) {
            return Err(line_delimited());
        } else if !raw.is_object() {
            return Err(bad_record("the message of Mcp must be a JSON object"));
        }
        let (Some(session), origin) = (self.session(&arguments)?, arguments.get("2").and_then(Json::as_u64))
        else {
            return Ok(());
        };
        if raw.size() > self.limit() {
            session.spoil(raw.text().as_bytes(), raw.text().as_bytes(), too_large());
        } else {
            // What is no message has already failed the request that it was for, if any.
            let _ = session.receive_opened(raw.into_bytes(), arguments.take_object("1"), origin);
        }
        Ok(())
    }

    /// `Part(session, key, text, isLast, request?)`
    fn part(&mut self, arguments: &Object) -> Result<(), End> {
        let (key, is_last) =
            (number(arguments, "1", "the key of Part")?, arguments.get("3").is_some_and(Json::is_true));
        let text = arguments
            .get_str("2")
            .ok_or_else(|| bad_record("the text of Part must be a string of whole characters"))?;
        let added = self.parts.add(key, &text, is_last, self.limit());
        let whole = added.map_err(|_| {
            bad_record(format_args!("more than {MAX_PARTIAL_MESSAGES} messages are in parts at once"))
        })?;
        match (whole, self.session(arguments)?) {
            (Some(Line::Whole(message)), Some(session)) => {
                drop(session.receive(message, arguments.get("4").and_then(Json::as_u64)))
            }
            (Some(Line::TooLong { head, tail }), Some(session)) => session.spoil(&head, &tail, too_large()),
            _ => {}
        }
        Ok(())
    }

    /// `Fail(session, request, kind, detail)`
    fn fail(&self, arguments: &Object) -> Result<(), End> {
        let (request, kind) = (
            number(arguments, "1", "the request of Fail")?,
            arguments.get("2").and_then(|kind| kind.decode().ok()),
        );
        let failure = kind.unwrap_or(FailureKind::Lost).because(arguments.get_str("3").unwrap_or_default());
        self.session(arguments)?.into_iter().for_each(|session| session.fail(request, failure.clone()));
        Ok(())
    }

    /// `Close(session, reason)`
    fn close(&self, arguments: &Object) -> Result<(), End> {
        let reason = arguments.get_str("1").unwrap_or("the pod closed the session".into());
        self.session(arguments)?
            .into_iter()
            .for_each(|session| session.end(FailureKind::Lost.because(&reason)));
        Ok(())
    }

    /// `Drain()` completes once the process has no call left.
    fn drain(&mut self, id: Option<String>) {
        self.pod.drain(self.process);
        let (process, outbox) = (self.process.clone(), self.outbox.clone());
        self.draining = id.map(|id| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                process.drained().await;
                let _ = outbox.send(hub::completion(&id, Ok(&Json::NULL))).await;
            }))
        });
    }
}

fn number(arguments: &Object, position: &str, what: &str) -> Result<u64, End> {
    arguments
        .get(position)
        .and_then(Json::as_u64)
        .ok_or_else(|| bad_record(format_args!("{what} must be a whole number")))
}
