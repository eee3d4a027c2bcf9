//! A caller with no connector gets the provider's answer byte for byte.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use mesh_http::{ReadError, ReplyBody, Response, stream_response};
use mesh_wire::{Json, Object, Result, sse};

use crate::{
    admit::Admitted,
    budgets::Meter,
    dialect::error_object,
    provider::{Answer, Limits, Model, Patience, copy_headers},
    route::Asked,
};

/// `body` is the `request` as the client wrote it, and is sent unless something in it has to change.
pub(crate) async fn relay(
    Admitted { mut route, allowance, .. }: Admitted,
    mut request: Object,
    body: Bytes,
    limits: Limits,
) -> Result<Response> {
    let hides_usage = allowance.ask_for_usage(&mut request)?;
    let mut body = (!hides_usage).then_some(body);
    let written = move |model: &Model| {
        if request.get_str("model").as_deref() != Some(&model.upstream_name) {
            request.set("model", Json::of(&model.upstream_name));
            body = None;
        }
        body.clone().unwrap_or_else(|| request.to_json().into_bytes())
    };
    let Asked { answer, mut meter } = route.ask(&allowance, limits, written).await?;
    let (headers, body) = match answer {
        Answer::Whole(whole) => {
            meter.read_whole(&whole.body);
            return Ok(whole.into_response());
        }
        Answer::Stream { headers, body } => (headers, body),
    };
    let relay = Relay {
        model: route.model().clone(),
        body,
        limits,
        patience: Patience::new(limits),
        unfinished: BytesMut::new(),
        meter: Some(meter),
        hides_usage,
    };
    let pieces = futures_util::stream::unfold(Some(Box::new(relay)), async |relay| {
        let mut relay = relay?;
        match relay.next().await {
            Ok(piece) => Some((piece?, Some(relay))),
            Err(error) => {
                // A stream that merely ended would look like a finished answer.
                let mut event = b"\n\n".to_vec();
                sse::write(&mut event, &error_object(&error));
                Some((event.into(), None))
            }
        }
    });
    let mut response = stream_response(pieces);
    copy_headers(&headers, &mut response);
    Ok(response)
}

struct Relay {
    model: Arc<Model>,
    body: ReplyBody,
    limits: Limits,
    patience: Patience,
    /// A line waits for its end, as it would in the client, so that nothing is missed by being cut in two.
    unfinished: BytesMut,
    meter: Option<Meter>,
    hides_usage: bool,
}

impl Relay {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let lines = match self.model.hear(&mut self.patience, self.body.arrived()).await? {
                Some(piece) => self.whole_lines(piece)?,
                None if self.unfinished.is_empty() => return Ok(None),
                None => self.unfinished.split().freeze(),
            };
            if data_lines(&lines).next().is_some() {
                self.patience.renew();
            }
            let lines = self.metered(lines);
            if !lines.is_empty() {
                return Ok(Some(self.model.redactor.lines(lines)));
            }
        }
    }

    fn whole_lines(&mut self, mut piece: Bytes) -> Result<Bytes> {
        let rest = piece.split_off(memchr::memrchr2(b'\n', b'\r', &piece).map_or(0, |last| last + 1));
        if !piece.is_empty() && !self.unfinished.is_empty() {
            self.unfinished.extend_from_slice(&piece);
            piece = self.unfinished.split().freeze();
        }
        self.unfinished.extend_from_slice(&rest);
        if self.unfinished.len() > self.limits.bytes {
            return Err(self.model.unreadable(ReadError::TooLarge(self.limits.bytes)));
        }
        Ok(piece)
    }

    fn metered(&mut self, lines: Bytes) -> Bytes {
        let Some(meter) = &mut self.meter else { return lines };
        if !meter.is_budgeted() {
            meter.skim(&lines);
            return lines;
        }
        let mut kept = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|&byte| matches!(byte, b'\n' | b'\r')) {
            let is_only_usage = data(line).is_some_and(|data| meter.read_chunk(lines.slice_ref(data)));
            if !(is_only_usage && self.hides_usage) {
                kept.extend_from_slice(line);
            }
        }
        // The client may ask again as soon as it reads this, and its budget must be settled by then.
        self.meter.take_if(|_| data_lines(&lines).any(|data| data == b"[DONE]"));
        kept.into()
    }
}

fn data_lines(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = [0].into_iter().chain(memchr::memchr2_iter(b'\n', b'\r', lines).map(|end| end + 1));
    let line = |start: usize| {
        let rest = &lines[start..];
        &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())]
    };
    starts.map(line).filter_map(data)
}

fn data(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").map(<[u8]>::trim_ascii).filter(|data| !data.is_empty())
}
