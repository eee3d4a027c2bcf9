//! Who made a request, and how an answer is written for their revision.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use mesh_http::{Response, json_response};
use mesh_mcp::{Revision, meta};
use mesh_wire::{
    Caller, Json, Object,
    json::Writer,
    relay::{Abilities, Era, Reply, code},
    sse,
};

use crate::{Endpoint, sessions::Session};

pub(crate) struct Asker {
    pub(crate) caller: Caller,
    pub(crate) endpoint: Endpoint,
    pub(crate) id: Json,
    /// A legacy client's. A modern one has none.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) abilities: Abilities,
    pub(crate) can_stream: bool,
    /// The modern era wants this request's result to say how long it may be kept.
    pub(crate) is_cacheable: bool,
}

pub(crate) fn accepts_events(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(header::ACCEPT).iter();
    accepted.any(|accept| memchr::memmem::find(accept.as_bytes(), sse::CONTENT_TYPE.as_bytes()).is_some())
}

impl Asker {
    pub(crate) fn era(&self) -> Era {
        self.abilities.era
    }

    /// A result of Mesh's own, of about `payload` bytes. It must hold no `_meta`.
    pub(crate) fn result(
        &self,
        payload: usize,
        own_meta: &Object,
        members: impl FnOnce(&mut Writer),
    ) -> Json {
        mesh_mcp::response_around(&self.id, payload, |result| {
            members(result);
            if self.era() == Era::Modern && self.is_cacheable {
                // What a caller sees depends on its grants, which can change at any moment.
                result.number("ttlMs", 0).string("cacheScope", "private");
            }
            if self.era() == Era::Modern || !own_meta.is_empty() {
                result.object("_meta", |written| {
                    written.members(own_meta);
                    if self.era() == Era::Modern {
                        written.raw(meta::SERVER_INFO, &meta::MESH);
                    }
                });
            }
        })
    }

    pub(crate) fn answer_with(
        &self,
        payload: usize,
        own_meta: &Object,
        members: impl FnOnce(&mut Writer),
    ) -> Response {
        let message = self.result(payload, own_meta, |result| {
            if self.era() == Era::Modern {
                result.string("resultType", "complete");
            }
            members(result);
        });
        json_response(StatusCode::OK, message.into_bytes())
    }

    pub(crate) fn answer(&self, reply: Reply) -> Response {
        let status = match reply.error_code().filter(|_| self.era() == Era::Modern) {
            Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        json_response(status, self.message(reply).into_bytes())
    }

    pub(crate) fn message(&self, reply: Reply) -> Json {
        match (&self.session, reply) {
            (Some(session), Reply::Result(result)) => {
                mesh_mcp::response(&self.id, &Reply::Result(for_revision(session.revision, result)))
            }
            (None, Reply::Result(mut result)) => {
                let mut own_meta = result.take_object("_meta").unwrap_or_default();
                own_meta.take(meta::SERVER_INFO);
                result.retain(|key| !self.is_cacheable || !matches!(key, "ttlMs" | "cacheScope"));
                if result.get("resultType").is_none() {
                    result.set("resultType", const { Json::literal(r#""complete""#) });
                }
                self.result(result.size(), &own_meta, |written| _ = written.members(&result))
            }
            (None, error) if error.error_code() == Some(code::RESOURCE_NOT_FOUND) => {
                mesh_mcp::response(&self.id, &recoded(error, code::INVALID_PARAMS))
            }
            (_, error) => mesh_mcp::response(&self.id, &error),
        }
    }
}

fn recoded(reply: Reply, code: i32) -> Reply {
    let Reply::Error(error) = reply else { return reply };
    let mut error = error.members().unwrap_or_default();
    error.set("code", Json::of(&code));
    Reply::Error(error.to_json())
}

/// Turns into text what a client of an earlier revision would refuse the whole result for.
fn for_revision(revision: Revision, mut result: Object) -> Object {
    let as_text =
        |value: &Json| Json::object(|block| _ = block.string("type", "text").string("text", value.text()));
    if result.get("structuredContent").is_some_and(|data| !data.is_object()) {
        let data = result.take("structuredContent");
        if result
            .get("content")
            .is_none_or(|content| content.elements().is_ok_and(|blocks| blocks.is_empty()))
        {
            result.set("content", Json::array(&data.as_ref().map(as_text)));
        }
    }
    let content = result
        .get("content")
        .filter(|content| revision < Revision::V2025_06 && content.text().contains("resource_link"));
    if let Some(mut blocks) = content.and_then(|content| content.elements().ok()) {
        let links = blocks.iter_mut().filter(|block| block.at(&["type"]) == Some(Json::of("resource_link")));
        links.for_each(|link| *link = as_text(link));
        result.set("content", Json::array(&blocks));
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn adapted(revision: Revision, result: &Value) -> Value {
        for_revision(revision, Json::of(result).members().unwrap()).to_json().decode().unwrap()
    }

    #[test]
    fn only_what_an_earlier_revision_lacks_becomes_text() {
        let link =
            json!({ "content": [{ "type": "resource_link", "uri": "a://b" }], "structuredContent": {} });
        assert_eq!(adapted(Revision::V2025_06, &link), link);
        assert_eq!(
            adapted(Revision::V2025_03, &link)["content"][0]["text"],
            r#"{"type":"resource_link","uri":"a://b"}"#
        );
        let list = json!({ "content": [], "structuredContent": [1] });
        assert_eq!(
            adapted(Revision::V2025_11, &list),
            json!({ "content": [{ "type": "text", "text": "[1]" }] })
        );
    }
}
