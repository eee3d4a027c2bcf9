//! Drives one [`Turn`]: asks the model, calls the tools, and hands on each event as it arrives.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use mesh_http::{ReadError, ReplyBody};
use mesh_tools::{Call, Registry, Wanted, finder};
use mesh_wire::{Caller, Error, Json, Object, Result, api::Door, relay::Reply, scope::ChatMode};
use tokio::sync::mpsc;

use crate::{
    Chat,
    carried::Carried,
    chunks::{Completion, Fault},
    notes::Notes,
    provider::{Answer, Limits, Model, Whole, said},
    results,
    toolset::Toolset,
    turn::{Ending, Phase, ToolCall, Turn},
};

pub(crate) struct Run {
    pub(crate) turn: Turn,
    pub(crate) completion: Completion,
    pub(crate) model: Arc<Model>,
    pub(crate) tools: Tools,
    limits: Limits,
    carried: Arc<Carried>,
    /// The last message as the client sent it.
    last_given: Json,
}

pub(crate) struct Tools {
    pub(crate) set: Toolset,
    registry: Arc<Registry>,
    caller: Caller,
    mode: Option<ChatMode>,
    result_bytes: usize,
}

pub(crate) enum Stop {
    /// The provider answered with a status other than success.
    Refused(Whole),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Run {
    pub(crate) async fn new(
        chat: &Chat,
        caller: Caller,
        mode: Option<ChatMode>,
        model: Arc<Model>,
        mut request: Object,
    ) -> Result<Self> {
        let (settings, snapshot) = (chat.settings.load_full(), chat.registry.snapshot());
        let completion = Completion::new(&request);
        let messages = request.take_array("messages")?;
        let last_given = messages.last().cloned().unwrap_or(Json::NULL);
        let mut turn =
            Turn::new(request, chat.carried.restore(caller.principal.id, messages), settings.chat_rounds)?;

        let set =
            Toolset::new(&chat.registry, &snapshot, &caller.principal, &turn, settings.chat_tools).await;
        let means =
            if set.has_verbs { "; find them with mesh_search, and run them with mesh_call" } else { "" };
        let omitted =
            (set.omitted > 0).then(|| format!("You have {} more tools than are listed{means}.", set.omitted));
        let notes: Vec<_> =
            snapshot.note_on_unavailable(&caller.principal).into_iter().chain(omitted).collect();
        if !notes.is_empty() {
            turn.add_to_system_prompt(&notes.join(" "));
        }
        let tools = Tools {
            set,
            registry: chat.registry.clone(),
            caller,
            mode,
            result_bytes: settings.chat_result_bytes,
        };
        Ok(Self {
            turn,
            completion,
            model,
            tools,
            limits: Limits::now(&chat.settings),
            carried: chat.carried.clone(),
            last_given,
        })
    }

    pub(crate) async fn ask(&self) -> Result<Answer, Stop> {
        match self.model.ask(self.turn.request(&self.tools.set.definitions).into_bytes(), self.limits).await?
        {
            Answer::Whole(whole) if !whole.status.is_success() => Err(Stop::Refused(whole)),
            answer => Ok(answer),
        }
    }

    /// Goes on from the model's first answer to the end. A streaming client's events go to `client`.
    pub(crate) async fn finish(
        &mut self,
        first: Answer,
        client: Option<&mpsc::Sender<Bytes>>,
    ) -> Result<Ending, Stop> {
        self.hear(first, client).await?;
        loop {
            match self.turn.phase().clone() {
                Phase::Ask => self.hear(self.ask().await?, client).await?,
                Phase::Call { calls, .. } => {
                    let open = calls.iter().enumerate().filter(|(_, (_, result))| result.is_none());
                    let tools = &self.tools;
                    let mut running = FuturesUnordered::new();
                    for (index, (call, _)) in open {
                        running.push(async move { (index, tools.run(call).await) });
                    }
                    while let Some((index, (result, notes))) = running.next().await {
                        self.turn.notes.add(notes);
                        self.turn.answered(index, result);
                    }
                }
                Phase::Done(ending) => {
                    if let (Ending::HandedBack(calls), rounds @ [_, ..]) = (&ending, self.turn.own_messages())
                    {
                        let ids = calls.iter().map(|call| &*call.id);
                        self.carried.keep(self.tools.caller.principal.id, &self.last_given, ids, rounds);
                    }
                    return Ok(ending);
                }
            }
        }
    }

    /// Reads one reply of the model.
    async fn hear(&mut self, answer: Answer, client: Option<&mpsc::Sender<Bytes>>) -> Result<()> {
        self.completion.begin_round();
        match answer {
            Answer::Whole(whole) => self.add(whole.body, true)?,
            Answer::Stream { body, .. } => self.hear_stream(body, client).await?,
        }
        let reply = self.completion.end_round(&self.turn);
        self.turn.replied(reply);
        if !matches!(self.turn.phase(), Phase::Done(_)) {
            self.flush(client).await;
        }
        Ok(())
    }

    async fn hear_stream(&mut self, body: ReplyBody, client: Option<&mpsc::Sender<Bytes>>) -> Result<()> {
        let mut events = body.events(self.limits.bytes);
        loop {
            while let Some(event) = events.buffered().map_err(|error| self.model.unreadable(error))? {
                if event.data.trim_ascii() == b"[DONE]" {
                    events.release();
                    let empty =
                        || self.model.fault("provider_error", "ended its stream with no answer in it");
                    return self.completion.has_begun().then_some(()).ok_or_else(empty);
                }
                self.add(event.data, false)?;
            }
            self.flush(client).await;
            if !self.model.hear(self.limits, events.fill()).await? {
                let cut =
                    || self.model.fault("provider_error", "ended its stream before the answer was complete");
                return self.completion.has_finished().then_some(()).ok_or_else(cut);
            }
        }
    }

    fn add(&mut self, chunk: Bytes, is_whole: bool) -> Result<()> {
        match self.completion.add(chunk, is_whole, &self.turn) {
            Err(Fault::Reported(error)) => {
                Err(self.model.fault("provider_error", format_args!("reported: {}", said(&error))))
            }
            Err(Fault::Malformed(error)) => {
                Err(self.model.fault("provider_error", format_args!("gave no chat completion: {error}")))
            }
            Ok(()) if !is_whole && self.completion.size() > self.limits.bytes => {
                Err(self.model.unreadable(ReadError::TooLarge(self.limits.bytes)))
            }
            Ok(()) => Ok(()),
        }
    }

    async fn flush(&mut self, client: Option<&mpsc::Sender<Bytes>>) {
        if let (Some(client), Some(events)) = (client, self.completion.take_events()) {
            // The receiver outlives this future, which is dropped with it when the client goes.
            let _ = client.send(events).await;
        }
    }
}

impl Tools {
    /// Whatever happens, the model gets a result that it can answer around.
    async fn run(&self, call: &ToolCall) -> (String, Notes) {
        match self.call(call).await {
            Ok(reply) => {
                let notes = Notes::of(&call.name, &reply);
                (results::cut_to(self.result_bytes, results::reply_text(reply)), notes)
            }
            Err(text) => (text, Notes::default()),
        }
    }

    async fn call(&self, call: &ToolCall) -> Result<Reply, String> {
        let refuse = |why: &str| results::error_text("invalid_arguments", why);
        if call.is_cut {
            return Err(refuse("The reply reached its token limit inside this call, so it was not run."));
        }
        let arguments = Object::parse(call.arguments.clone())
            .map_err(|error| refuse(&format!("The call was not run: {error}.")))?;
        let wanted = self
            .set
            .address(&call.name)
            .map_or_else(|| Wanted::Name(call.name.clone()), |address| Wanted::Address(address.into()));
        let request =
            Call { mode: self.mode, ..Call::plain(self.caller.clone(), Door::Chat, wanted, arguments) };
        Ok(match &*call.name {
            finder::SEARCH_NAME if self.set.has_verbs => {
                Box::pin(self.registry.search_verb(&self.caller.principal, &request.request.arguments)).await
            }
            finder::CALL_NAME if self.set.has_verbs => Box::pin(self.registry.call_verb(request)).await,
            _ => self.registry.call(request).await.map_err(|error| error.to_json().text().to_owned())?,
        })
    }
}
