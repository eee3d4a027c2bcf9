//! The MCP endpoints. Each takes POST for messages, and for legacy sessions GET and DELETE.

use std::sync::Arc;

use axum::extract::{Request, State};
use bytes::Bytes;
use http::Method;
use hyper::body::Body;
use mesh_gateway::{Endpoint, Rejection, Standing, Visit};
use mesh_http::Response;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::{Core, auth::Credential, extract::Path, listen::Peer, origin};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(discovery)).routes(routes!(all)).routes(routes!(connector))
}

/// MCP, with the `mesh_*` tools that find and call the caller's tools by address
#[utoipa::path(method(post, get, delete), path = "/mcp", responses((status = OK, description = "JSON-RPC, as JSON or as events")))]
async fn discovery(State(core): Shared, request: Request) -> Response {
    serve(&core, Endpoint::Discovery, Peer::of(&request), request).await
}

/// MCP, with everything that the caller is granted
#[utoipa::path(method(post, get, delete), path = "/mcp/all", responses((status = OK, description = "JSON-RPC, as JSON or as events")))]
async fn all(State(core): Shared, request: Request) -> Response {
    serve(&core, Endpoint::All, Peer::of(&request), request).await
}

/// MCP, with one connector under its own names
#[utoipa::path(
    method(post, get, delete), path = "/mcp/c/{name}", params(("name" = String, Path)),
    responses((status = OK, description = "JSON-RPC, as JSON or as events")),
)]
async fn connector(State(core): Shared, Path(name): Path<String>, request: Request) -> Response {
    serve(&core, Endpoint::Connector(name.into()), Peer::of(&request), request).await
}

pub(super) async fn serve<B>(
    core: &Arc<Core>,
    endpoint: Endpoint,
    peer: Option<Peer>,
    request: http::Request<B>,
) -> Response
where
    B: Body<Data = Bytes, Error: std::error::Error> + Unpin + Send + 'static,
{
    let (head, body) = request.into_parts();
    let answer = async {
        origin::check(core, &head.headers)?;
        let credential = Credential::new(&head.headers, peer)?;
        let standing = || {
            let later = core.clone();
            Standing {
                changes: core.access.changes(),
                current: Box::new(move || credential.caller(&later).ok()),
            }
        };
        let visit =
            Visit { caller: credential.caller(core)?, endpoint, headers: &head.headers, standing: &standing };
        match head.method {
            Method::POST => {
                let body = core.intake.read(Some(&visit.caller), body).await?;
                core.gateway.post(visit, body).await
            }
            Method::DELETE => core.gateway.delete(&visit),
            _ => core.gateway.listen(&visit),
        }
    };
    answer.await.unwrap_or_else(Rejection::into_response)
}
