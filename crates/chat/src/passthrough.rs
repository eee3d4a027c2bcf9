//! A caller with no connector gets the provider's answer byte for byte.

use std::sync::Arc;

use bytes::Bytes;
use mesh_http::{Response, stream_response};
use mesh_wire::{LiveSettings, Result, sse};

use crate::{
    dialect::error_object,
    provider::{Answer, Limits, Model, copy_headers},
};

pub(crate) async fn relay(model: Arc<Model>, request: Bytes, settings: &LiveSettings) -> Result<Response> {
    let limits = Limits::now(settings);
    let (headers, body) = match model.ask(request, limits).await? {
        Answer::Whole(whole) => return Ok(whole.into_response()),
        Answer::Stream { headers, body } => (headers, body),
    };
    let pieces = futures_util::stream::unfold(Some((model, body)), move |open| async move {
        let (model, mut body) = open?;
        match model.hear(limits, body.arrived()).await {
            Ok(piece) => Some((piece?, Some((model, body)))),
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
