//! Messages as lines on a pair of pipes.

use std::{io, sync::Arc};

use bytes::{Buf, Bytes, BytesMut};
use mesh_wire::{
    LiveSettings,
    relay::{Failure, FailureKind},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use crate::{Duplex, Inbound, Transport};

/// Messages that wait to be written. Their senders wait beyond that.
pub(crate) const OUTBOX: usize = 32;

const READ_BYTES: usize = 16 * 1024;
/// How much of each end of an overlong line is kept.
const EDGE_BYTES: usize = 1024;
/// A line that runs on this far past its limit is taken to be endless.
const ENDLESS_BYTES: usize = 256 * 1024 * 1024;

/// Speaks to a server over its stdin and stdout. Lines that are not messages go to `noise`. The future
/// reads until the server stops and says why; dropping the client closes stdin.
pub fn over_pipes(
    stdin: impl AsyncWrite + Unpin + Send + 'static,
    stdout: impl AsyncRead + Unpin,
    settings: LiveSettings,
    noise: impl Fn(&[u8]),
) -> (Transport, impl Future<Output = (Duplex, Option<Failure>)>) {
    let (carrier, outgoing) = mpsc::channel::<Inbound>(OUTBOX);
    let (transport, duplex) = Duplex::new(Arc::new(carrier));
    // A server that has stopped reading must not keep the pipe open by blocking a write.
    tokio::spawn(duplex.closed().run_until_cancelled_owned(write_lines(stdin, outgoing)));
    let reading = async move {
        let mut lines = Lines::new(stdout);
        loop {
            match lines.next(|| settings.load().body_bytes).await {
                Ok(Some(Line::Whole(line))) if line.trim_ascii().is_empty() => {}
                Ok(Some(Line::Whole(line))) => {
                    duplex.receive(line.clone(), None).unwrap_or_else(|_| noise(&line))
                }
                Ok(Some(Line::TooLong { head, tail })) => {
                    duplex.spoil(&head, &tail, FailureKind::TooLarge.because("a line on stdout is too long"));
                }
                Ok(None) => return (duplex, None),
                Err(error) => {
                    return (duplex, Some(FailureKind::TooLarge.because(format_args!("stdout: {error}"))));
                }
            }
        }
    };
    (transport, reading)
}

async fn write_lines(
    mut stdin: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Inbound>,
) -> io::Result<()> {
    while let Some((first, _)) = outgoing.recv().await {
        let mut lines = Vec::with_capacity(first.size() + 1);
        first.write_line(&mut lines);
        while lines.len() < READ_BYTES
            && let Ok((message, _)) = outgoing.try_recv()
        {
            message.write_line(&mut lines);
        }
        stdin.write_all(&lines).await?;
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    Whole(Bytes),
    TooLong { head: Bytes, tail: Bytes },
}

/// Reads lines in bounded memory.
pub struct Lines<R> {
    reader: R,
    buffer: BytesMut,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: BytesMut::new() }
    }

    /// The next line, without its break. `limit` is asked as the line grows, since it may change meanwhile.
    pub async fn next(&mut self, limit: impl Fn() -> usize) -> io::Result<Option<Line>> {
        // A peer that floods keeps the buffer full, and other tasks must still get their turn.
        tokio::task::coop::consume_budget().await;
        let (mut searched, mut dropped, mut head) = (0, 0, None);
        loop {
            let end = memchr::memchr(b'\n', &self.buffer[searched..]).map(|found| searched + found);
            let length = end.unwrap_or(self.buffer.len());
            if head.is_some() || length > limit() {
                head.get_or_insert_with(|| Bytes::copy_from_slice(&self.buffer[..length.min(EDGE_BYTES)]));
            }
            let line = match end {
                Some(end) => self.buffer.split_to(end + 1).freeze().slice(..end),
                None => {
                    if head.is_some() {
                        dropped += length.saturating_sub(EDGE_BYTES);
                        self.buffer.advance(length.saturating_sub(EDGE_BYTES));
                    }
                    if dropped > limit() + ENDLESS_BYTES {
                        return Err(io::Error::other("a line never ends"));
                    }
                    searched = self.buffer.len();
                    if self.read().await? > 0 {
                        continue;
                    }
                    if self.buffer.is_empty() {
                        return Ok(None);
                    }
                    self.buffer.split().freeze()
                }
            };
            if line.len() + dropped > 16 * READ_BYTES {
                // Let go of the memory that the long line grew.
                self.buffer = BytesMut::from(&self.buffer[..]);
            }
            return Ok(Some(match head {
                Some(head) => {
                    Line::TooLong { head, tail: line.slice(line.len().saturating_sub(EDGE_BYTES)..) }
                }
                None => Line::Whole(line),
            }));
        }
    }

    async fn read(&mut self) -> io::Result<usize> {
        if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
            self.buffer.reserve(READ_BYTES);
        }
        self.reader.read_buf(&mut self.buffer).await
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const LIMIT: usize = 3000;

    async fn read_back(text: String, chunk: usize) -> Vec<Line> {
        let (mut writer, reader) = tokio::io::duplex(chunk);
        tokio::spawn(async move { writer.write_all(text.as_bytes()).await });
        let (mut lines, mut read) = (Lines::new(reader), Vec::new());
        while let Some(line) = lines.next(|| LIMIT).await.unwrap() {
            read.push(line);
        }
        read
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_overlong_line_costs_only_itself(
            lengths in prop::collection::vec(prop_oneof![0..50_usize, LIMIT - 3..LIMIT + 3, 9000..9100_usize], 1..6),
            chunk in 100..12_000_usize,
            last_break in "\n?",
        ) {
            let lines: Vec<_> = lengths.iter().map(|&length| format!("<{}>", "x".repeat(length))).collect();
            let expected: Vec<_> = lines.iter().cloned().map(Bytes::from).map(|line| match line.len() {
                ..=LIMIT => Line::Whole(line),
                length => Line::TooLong { head: line.slice(..EDGE_BYTES), tail: line.slice(length - EDGE_BYTES..) },
            }).collect();
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            prop_assert_eq!(runtime.block_on(read_back(lines.join("\n") + &last_break, chunk)), expected);
        }
    }
}
