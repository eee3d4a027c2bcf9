//! The ways in which a pod misbehaves. Each goes on until it is dropped, and reconnects when Core ends it.

use std::{cell::Cell, convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    task::yield_now,
    time::{sleep, timeout},
};

use super::pod::{Link, PING, PING_INTERVAL, Pod, invocation};
use crate::load::Explorer;

const BULK_BYTES: usize = 256 * 1024;
/// Those who call a pod that does not read, and how long each waits before it calls again.
const CALLERS: usize = 8;
const CALLERS_PATIENCE: Duration = Duration::from_millis(250);
/// Core must end a connection this soon after a bad frame.
const DISMISSAL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(super) enum Offence {
    StopsReading,
    Floods,
    SendsBadFrames,
}

/// How hard Core was pressed.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) bytes: Cell<usize>,
    pub(super) connections: Cell<usize>,
}

impl Tally {
    fn sent(&self, bytes: usize) {
        self.bytes.update(|sum| sum + bytes);
    }
}

impl Offence {
    pub(super) const ALL: [Self; 3] = [Self::StopsReading, Self::Floods, Self::SendsBadFrames];

    pub(super) fn summary(self) -> &'static str {
        match self {
            Self::StopsReading => "Stops reading",
            Self::Floods => "Floods",
            Self::SendsBadFrames => "Sends bad frames",
        }
    }

    pub(super) async fn commit(self, pod: &Pod, member: &str, tally: &Tally) -> Result<Infallible> {
        loop {
            let mut link = pod.connect().await.context("the offender cannot connect")?;
            let turn = tally.connections.replace(tally.connections.get() + 1);
            match self {
                Self::StopsReading => {
                    let callers = (0..CALLERS).map(|_| call_in_vain(pod, member, tally));
                    tokio::select! {
                        _ = only_ping(&mut link) => {}
                        failed = try_join_all(callers) => drop(failed?),
                    }
                }
                Self::Floods => drop(flood(&mut link, tally).await),
                Self::SendsBadFrames => {
                    let ended = timeout(DISMISSAL_LIMIT, send_bad_frame(&mut link, turn, tally)).await;
                    drop(ended.with_context(|| format!("Core put up with bad frame {turn}"))?);
                }
            }
        }
    }
}

async fn only_ping(link: &mut Link) -> Result<Infallible> {
    loop {
        link.send(PING.into()).await?;
        sleep(PING_INTERVAL / 10).await;
    }
}

async fn call_in_vain(pod: &Pod, member: &str, tally: &Tally) -> Result<Infallible> {
    let padding = "x".repeat(BULK_BYTES);
    loop {
        let mut explorer = Explorer::connect(pod.port, member).await?;
        if timeout(CALLERS_PATIENCE, explorer.call(&pod.address(), &padding)).await.is_ok() {
            // Core has refused the call outright.
            sleep(CALLERS_PATIENCE).await;
        }
        tally.sent(padding.len());
    }
}

/// Logs, notices of change and answers that nobody asked for, as fast as Core takes them.
async fn flood(link: &mut Link, tally: &Tally) -> Result<Infallible> {
    let session = link.listed_in.unwrap_or_default();
    let log = json!({"level": "info", "data": "x".repeat(1000)});
    let messages = [
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": log}),
        json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}),
        json!({"jsonrpc": "2.0", "id": u32::MAX, "result": {}}),
    ];
    let burst =
        messages.map(|message| invocation("Mcp", &format!("{session},{message}"))).concat().repeat(50);
    loop {
        link.send(burst.clone()).await?;
        tally.sent(burst.len());
        yield_now().await;
    }
}

/// Sends one of several kinds, and fails once Core has ended the connection.
async fn send_bad_frame(link: &mut Link, turn: usize, tally: &Tally) -> Result<Infallible> {
    // A final frame of a reserved kind, and the head of a text frame of a terabyte. Both are masked by zeros.
    const RESERVED: &[u8] = &[0x83, 0x80, 0, 0, 0, 0];
    const HUGE: &[u8] = &[0x81, 0xff, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let session = link.listed_in.unwrap_or_default();
    match turn % 6 {
        0 => link.send("this is no JSON\u{1e}".into()).await?,
        1 => link.send(invocation("Mcp", &format!("{session},7"))).await?,
        2 => link.socket.get_mut().write_all(RESERVED).await?,
        3 => link.socket.get_mut().write_all(HUGE).await?,
        // One record that never ends, or ever more messages in parts that never do.
        kind => {
            let bulk = "x".repeat(BULK_BYTES);
            for key in 0_u64.. {
                let part = || invocation("Part", &format!(r#"{session},{key},"{bulk}",false"#));
                link.send(if kind == 4 { bulk.clone() } else { part() }).await?;
                tally.sent(bulk.len());
                yield_now().await;
            }
        }
    }
    loop {
        link.serve_once().await?;
    }
}
