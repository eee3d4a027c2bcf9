//! Large messages that a pod sends in parts, so that its small ones can pass between them.

use std::collections::HashMap;

use bytes::Bytes;
use mesh_mcp::Line;
use mesh_wire::pod::MAX_PARTIAL_MESSAGES;

/// How much of each end of a message that is too large is kept, to find the call that it answers.
const EDGE_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Parts(HashMap<u64, Partial>);

#[derive(Default)]
struct Partial {
    /// All of the message, or once that is too much, its end.
    text: Vec<u8>,
    head: Option<Bytes>,
}

pub(crate) struct TooManyAtOnce;

impl Parts {
    /// Adds a part to the message `key`, and returns the message if that was its last.
    pub(crate) fn add(
        &mut self,
        key: u64,
        part: &str,
        is_last: bool,
        limit: usize,
    ) -> Result<Option<Line>, TooManyAtOnce> {
        let mut partial = self.0.remove(&key).unwrap_or_default();
        if self.0.len() >= MAX_PARTIAL_MESSAGES {
            return Err(TooManyAtOnce);
        }
        partial.text.extend_from_slice(part.as_bytes());
        if partial.head.is_some() || partial.text.len() > limit {
            partial.head.get_or_insert_with(|| {
                Bytes::copy_from_slice(&partial.text[..partial.text.len().min(EDGE_BYTES)])
            });
            partial.text = partial.text[partial.text.len().saturating_sub(EDGE_BYTES)..].to_vec();
        }
        if !is_last {
            self.0.insert(key, partial);
            return Ok(None);
        }
        Ok(Some(match partial.head {
            Some(head) => Line::TooLong { head, tail: partial.text.into() },
            None => Line::Whole(partial.text.into()),
        }))
    }
}
