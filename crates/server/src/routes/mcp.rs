//! The MCP endpoints.

use axum::extract::{Request, State};
use http::request::Parts;
use mesh_gateway::{Rejection, Standing};
use mesh_http::Response;
use mesh_wire::{Caller, Error};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::{Core, auth::Credential, origin};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(send_message, listen, end_session))
}

fn admit(core: &Core, request: &Parts) -> Result<(Credential, Caller), Error> {
    origin::check(core, &request.headers)?;
    let credential = Credential::of(request)?;
    Ok((credential, credential.caller(core)?))
}

/// Send an MCP message, with every granted tool behind it
#[utoipa::path(post, path = "/mcp/all", request_body = Object, responses((status = OK, description = "JSON-RPC, as JSON or as events")))]
async fn send_message(State(core): Shared, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let answer = async {
        let (_, caller) = admit(&core, &head)?;
        let body = core.intake.read(Some(&caller), body).await?;
        core.gateway.post(caller, &head.headers, body).await
    };
    answer.await.unwrap_or_else(Rejection::into_response)
}

/// Open an MCP session's notification stream
#[utoipa::path(get, path = "/mcp/all", responses((status = OK, description = "JSON-RPC notifications, as events")))]
async fn listen(State(core): Shared, head: Parts) -> Response {
    let answer = admit(&core, &head).map_err(Rejection::from).and_then(|(credential, caller)| {
        let (changes, later) = (core.access.changes(), core.clone());
        let standing = Standing { changes, current: Box::new(move || credential.caller(&later).ok()) };
        core.gateway.listen(&caller, &head.headers, standing)
    });
    answer.unwrap_or_else(Rejection::into_response)
}

/// End an MCP session
#[utoipa::path(delete, path = "/mcp/all", responses((status = OK)))]
async fn end_session(State(core): Shared, head: Parts) -> Response {
    let answer = admit(&core, &head)
        .map_err(Rejection::from)
        .and_then(|(_, caller)| core.gateway.delete(&caller, &head.headers));
    answer.unwrap_or_else(Rejection::into_response)
}
