//! A light pod with two tools. Its pings and its pauses between connections are those of `mesh-pod`.

use std::{
    hash::{BuildHasher, RandomState},
    ops::RangeInclusive,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::{SinkExt, StreamExt};
use hyper::header::AUTHORIZATION;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, client::IntoClientRequest, protocol::WebSocketConfig},
};

use crate::upstream::{ECHO, answer_with, listing, signed_echo};

/// Ends each record of the hub protocol.
const END: char = '\u{1e}';
pub(super) const PING: &str = "{\"type\":6}\u{1e}";
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(15);
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// Each pause is a random part of this, which doubles.
const RECONNECT: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(10);

static LISTING: LazyLock<String> = LazyLock::new(|| listing("", 2));

/// Counts the connections over which Core has listed a pod's tools: each holds a receiver.
#[derive(Clone, Default)]
pub(super) struct Roll(watch::Sender<()>);

impl Roll {
    pub(super) fn count(&self) -> usize {
        self.0.receiver_count()
    }

    fn enter(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }
}

#[derive(Clone)]
pub(super) struct Pod {
    pub(super) port: u16,
    pub(super) name: String,
    pub(super) token: String,
}

impl Pod {
    /// Of its tool that can be called.
    pub(super) fn address(&self) -> String {
        format!("{}.{ECHO}", self.name)
    }

    pub(super) async fn run(self, roll: Roll) {
        let mut limit = *RECONNECT.start();
        loop {
            let began = Instant::now();
            // Whatever ended the connection, the roll shows it.
            let _ = self.hold(&roll).await;
            let was_steady = began.elapsed() > *RECONNECT.end() * 3;
            limit = if was_steady { *RECONNECT.start() } else { (limit * 2).min(*RECONNECT.end()) };
            sleep(limit.mul_f32(f32::from(RandomState::new().hash_one(began) as u8) / 255.0)).await;
        }
    }

    async fn hold(&self, roll: &Roll) -> Result<()> {
        let mut link = self.connect().await?;
        let _present = roll.enter();
        loop {
            link.serve_once().await?;
        }
    }

    /// Registers, and serves until Core has listed the tools.
    pub(super) async fn connect(&self) -> Result<Link> {
        let socket = timeout(SILENCE_LIMIT, self.dial()).await??;
        let now = Instant::now();
        let mut link = Link { socket, listed_in: None, address: self.address(), heard: now, spoke: now };
        let tools = serde_json::from_str::<Value>(&LISTING)?["tools"].take();
        let card = json!({"podId": self.name, "machine": self.name, "cheapSessions": true, "tools": tools});
        let register = json!({"type": 1, "invocationId": "r", "target": "Register", "arguments": [card]});
        link.send(format!("{}{END}{register}{END}", json!({"protocol": "json", "version": 1}))).await?;
        while link.listed_in.is_none() {
            link.serve_once().await?;
        }
        Ok(link)
    }

    async fn dial(&self) -> Result<WebSocketStream<TcpStream>> {
        let mut request = format!("ws://127.0.0.1:{}/hubs/pod-uplink", self.port).into_client_request()?;
        request.headers_mut().insert(AUTHORIZATION, format!("Bearer {}", self.token).try_into()?);
        let socket = TcpStream::connect(("127.0.0.1", self.port)).await?;
        socket.set_nodelay(true)?;
        let config = WebSocketConfig::default().read_buffer_size(4096).write_buffer_size(0);
        Ok(client_async_with_config(request, socket, Some(config)).await?.0)
    }
}

/// One connection to the hub.
pub(super) struct Link {
    pub(super) socket: WebSocketStream<TcpStream>,
    /// The session in which Core listed the tools.
    pub(super) listed_in: Option<u64>,
    address: String,
    heard: Instant,
    spoke: Instant,
}

impl Link {
    pub(super) async fn send(&mut self, records: String) -> Result<()> {
        self.spoke = Instant::now();
        Ok(self.socket.send(Message::text(records)).await?)
    }

    /// Answers Core's next message, or pings if that is due first.
    pub(super) async fn serve_once(&mut self) -> Result<()> {
        let deadline = (self.spoke + PING_INTERVAL).min(self.heard + SILENCE_LIMIT);
        let message = match timeout_at(deadline, self.socket.next()).await {
            Ok(message) => message.context("Core closed the connection")??,
            Err(_) if self.heard.elapsed() >= SILENCE_LIMIT => bail!("Core missed its pings"),
            Err(_) => return self.send(PING.into()).await,
        };
        self.heard = Instant::now();
        let Message::Text(records) = message else { return Ok(()) };
        for record in records.split_terminator(END) {
            if let Some(answer) = self.answer(&serde_json::from_str(record)?)? {
                self.send(answer).await?;
            }
        }
        Ok(())
    }

    fn answer(&mut self, record: &Value) -> Result<Option<String>> {
        if let Some(error) = record["error"].as_str() {
            bail!("Core said: {error}");
        }
        if record["target"] != "Mcp" {
            return Ok(None);
        }
        let session = record["arguments"][0].as_u64().context("a message has no session")?;
        let list = || {
            self.listed_in = Some(session);
            LISTING.clone()
        };
        let call =
            |name: &str, arguments: &Value| (name == ECHO).then(|| signed_echo(&self.address, arguments));
        let answer = answer_with(&record["arguments"][1], list, call);
        Ok(answer.map(|answer| invocation("Mcp", &format!("{session},{answer}"))))
    }
}

pub(super) fn invocation(target: &str, arguments: &str) -> String {
    format!(r#"{{"type":1,"target":"{target}","arguments":[{arguments}]}}{END}"#)
}
