//! A message that is turned away at the transport, with an HTTP status.

use std::fmt::Display;

use http::{HeaderValue, StatusCode, header};
use mesh_http::{Response, json_response};
use mesh_mcp::Invalid;
use mesh_wire::{
    Error, Json,
    relay::{Reply, code},
};

pub struct Rejection {
    status: StatusCode,
    id: Json,
    reply: Reply,
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, id: Json::NULL, reply: Reply::error(code::INVALID_REQUEST, message) }
    }

    pub(crate) fn bad_request(id: &Json, reply: Reply) -> Self {
        Self { status: StatusCode::BAD_REQUEST, id: id.clone(), reply }
    }

    pub fn into_response(self) -> Response {
        let mut response = json_response(self.status, mesh_mcp::response(&self.id, &self.reply).into_bytes());
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::from_u16(error.status()).unwrap_or_default(), error.public_message())
    }
}

impl From<Invalid> for Rejection {
    fn from(Invalid { id, code, reason }: Invalid) -> Self {
        Self::bad_request(&id, Reply::error(code, reason))
    }
}
