//! Models and their providers.

use axum::{extract::State, response::NoContent};
use mesh_wire::api::{ModelEdit, ModelInfo, NewModel};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::{
    auth::Admin,
    extract::{Answer, Json, Path},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_models, add_model)).routes(routes!(edit_model, delete_model))
}

/// Every model, the default first
#[utoipa::path(get, path = "/api/models", responses((status = OK, body = Vec<ModelInfo>)))]
async fn list_models(State(core): Shared, _: Admin) -> Answer<Json<Vec<ModelInfo>>> {
    Ok(Json(core.chat.models.list()))
}

/// Add a model
#[utoipa::path(
    post, path = "/api/models", request_body = NewModel,
    responses((status = OK, body = ModelInfo)),
)]
async fn add_model(
    State(core): Shared,
    Admin(caller): Admin,
    Json(model): Json<NewModel>,
) -> Answer<Json<ModelInfo>> {
    Ok(Json(core.chat.models.add(&caller, model).await?))
}

/// Change a model
#[utoipa::path(
    patch, path = "/api/models/{name}", params(("name" = String, Path)), request_body = ModelEdit,
    responses((status = OK, body = ModelInfo)),
)]
async fn edit_model(
    State(core): Shared,
    Admin(caller): Admin,
    Path(name): Path<String>,
    Json(edit): Json<ModelEdit>,
) -> Answer<Json<ModelInfo>> {
    Ok(Json(core.chat.models.edit(&caller, &name, edit).await?))
}

/// Delete a model
#[utoipa::path(
    delete, path = "/api/models/{name}", params(("name" = String, Path)),
    responses((status = NO_CONTENT)),
)]
async fn delete_model(
    State(core): Shared,
    Admin(caller): Admin,
    Path(name): Path<String>,
) -> Answer<NoContent> {
    core.chat.models.delete(&caller, &name).await?;
    Ok(NoContent)
}
