//! Every route. They are registered together with their OpenAPI entries, so the document lists them all.

mod access;
mod chat;
mod connectors;
mod logins;
mod mcp;
mod meta;
mod models;
mod tools;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use mesh_wire::{Error, api::ErrorBody};
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use crate::{
    Core,
    extract::{Json, Refusal},
};

type Routes = OpenApiRouter<Arc<Core>>;
type Shared = State<Arc<Core>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Mesh", description = "Core's HTTP API"),
    security(("token" = [])),
    components(schemas(ErrorBody))
)]
struct Document;

/// The routes whose work stops when the client goes.
fn interruptible() -> Routes {
    meta::routes().merge(mcp::routes()).merge(chat::routes()).merge(tools::routes())
}

/// The routes that change what is stored.
fn administrative() -> Routes {
    access::routes().merge(logins::routes()).merge(connectors::routes()).merge(models::routes())
}

pub(crate) fn router(core: Arc<Core>) -> Router {
    let administrative =
        administrative().route_layer(middleware::from_fn_with_state(core.clone(), run_to_the_end));
    let wrong_method = async || {
        let body = ErrorBody {
            error: "method_not_allowed".into(),
            message: "this route does not take that method".into(),
        };
        (StatusCode::METHOD_NOT_ALLOWED, Json(body))
    };
    Router::from(interruptible().merge(administrative))
        .fallback(async |uri: http::Uri| Refusal::from(Error::not_found("route", uri.path())))
        .method_not_allowed_fallback(wrong_method)
        .with_state(core)
}

/// A write that was dropped between its commit and its update of memory would leave a revoked token
/// working, so a client that disconnects does not stop one.
async fn run_to_the_end(State(core): Shared, request: Request, next: Next) -> Response {
    let finished = core.tasks.spawn(next.run(request)).await;
    finished.unwrap_or_else(|panic| Refusal::from(Error::internal(panic)).into_response())
}

fn document() -> openapi::OpenApi {
    let mut document = Routes::with_openapi(Document::openapi())
        .merge(interruptible())
        .merge(administrative())
        .into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);

    let content = Content::new(Some(Ref::from_schema_name("ErrorBody")));
    let refusal =
        ResponseBuilder::new().description("A refusal").content("application/json", content).build();
    for (_, item) in document
        .paths
        .paths
        .iter_mut()
        .filter(|(path, _)| !path.starts_with("/v1/") && !path.starts_with("/mcp"))
    {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]
            .into_iter()
            .flatten()
        {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}
