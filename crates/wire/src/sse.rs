//! Server-sent events, as MCP servers and model providers write them.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::Json;

pub const CONTENT_TYPE: &str = "text/event-stream";
/// A comment, which keeps proxies and clients from timing out a quiet stream.
pub const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

/// Appends one event that carries `data`.
pub fn write(out: &mut Vec<u8>, data: &Json) {
    out.extend_from_slice(b"data: ");
    data.write_line(out);
    out.push(b'\n');
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub name: Bytes,
    pub data: Bytes,
}

#[derive(Debug, PartialEq, Eq)]
pub struct EventTooLarge;

/// Takes bytes as they arrive and yields whole events.
#[derive(Debug)]
pub struct Decoder {
    input: BytesMut,
    /// How much of `input` is known to hold no line break.
    searched: usize,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_return: bool,
    name: Bytes,
    data: Option<BytesMut>,
    limit: usize,
    last_id: Option<Bytes>,
    retry: Option<Duration>,
}

impl Decoder {
    pub fn new(limit: usize) -> Self {
        Self {
            input: BytesMut::new(),
            searched: 0,
            after_return: false,
            name: Bytes::new(),
            data: None,
            limit,
            last_id: None,
            retry: None,
        }
    }

    /// The last id that the stream gave, and how long it asked a client to wait before resuming there.
    pub fn resumption(&self) -> Option<(&[u8], Option<Duration>)> {
        Some((self.last_id.as_ref()?, self.retry))
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// The next event that has data, if it is complete.
    pub fn next_event(&mut self) -> Result<Option<Event>, EventTooLarge> {
        while let Some(line) = self.next_line() {
            if !line.is_empty() {
                self.take_field(line);
                self.check_size(0)?;
                continue;
            }
            let name = std::mem::take(&mut self.name);
            if let Some(data) = self.data.take().filter(|data| !data.is_empty()) {
                return Ok(Some(Event { name, data: data.freeze() }));
            }
        }
        self.check_size(self.input.len().saturating_sub("data: ".len()))?;
        Ok(None)
    }

    fn check_size(&self, unread: usize) -> Result<(), EventTooLarge> {
        let held = unread + self.data.as_ref().map_or(0, BytesMut::len);
        if held > self.limit { Err(EventTooLarge) } else { Ok(()) }
    }

    fn next_line(&mut self) -> Option<BytesMut> {
        if !self.input.is_empty() && std::mem::take(&mut self.after_return) && self.input[0] == b'\n' {
            bytes::Buf::advance(&mut self.input, 1);
        }
        let Some(found) = memchr::memchr2(b'\n', b'\r', &self.input[self.searched..]) else {
            self.searched = self.input.len();
            return None;
        };
        let end = std::mem::take(&mut self.searched) + found;
        self.after_return = self.input[end] == b'\r';
        let mut line = self.input.split_to(end + 1);
        line.truncate(end);
        Some(line)
    }

    fn take_field(&mut self, mut line: BytesMut) {
        let colon = memchr::memchr(b':', &line).unwrap_or(line.len());
        let start = colon + 1 + usize::from(line.get(colon + 1) == Some(&b' '));
        let value = line.split_off(start.min(line.len()));
        // A stream may open with a byte-order mark.
        let field = line[..colon].strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line[..colon]);
        match (field, &mut self.data) {
            (b"event", _) => self.name = value.freeze(),
            (b"id", _) => self.last_id = Some(value.freeze()),
            (b"retry", _) => {
                self.retry = String::from_utf8_lossy(&value).parse().ok().map(Duration::from_millis)
            }
            (b"data", None) => self.data = Some(value),
            (b"data", Some(data)) => {
                data.extend_from_slice(b"\n");
                data.extend_from_slice(&value);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn events_survive_any_chunking_and_line_ending(
            events in prop::collection::vec(prop::collection::vec("[a-z:é{][a-z: ]{0,9}", 1..3), 0..5),
            ending in "\n|\r\n|\r",
            space in " ?",
            chunk in 1..20_usize,
        ) {
            let mut stream = String::from("\u{feff}");
            for lines in &events {
                stream.extend(lines.iter().map(|line| format!("data:{space}{line}{ending}")));
                stream += &format!(": comment{ending}id: 1{ending}{ending}data:{ending}{ending}");
            }
            let (mut decoder, mut decoded) = (Decoder::new(1000), Vec::new());
            for bytes in stream.as_bytes().chunks(chunk) {
                decoder.push(bytes);
                while let Some(event) = decoder.next_event().unwrap() {
                    decoded.push(event.data);
                }
            }
            prop_assert_eq!(decoded, events.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        for piece in ["xxxxxxxxxx", "data: xxx\n"] {
            let mut decoder = Decoder::new(100);
            let refused = (0..50).any(|_| {
                decoder.push(piece.as_bytes());
                decoder.next_event().is_err()
            });
            assert!(refused, "{piece}");
        }
    }
}
