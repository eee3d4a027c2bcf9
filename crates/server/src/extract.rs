//! Reading the API's requests, so that every refusal has the same shape.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    response::{IntoResponse, Response},
};
use http::request::Parts;
use mesh_wire::{Error, json};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Core, auth::Credential};

pub(crate) struct Refusal(Error);

pub(crate) type Answer<T> = Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        mesh_http::error_response(&self.0).into_response()
    }
}

/// A JSON body, in either direction.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Arc<Core>> for Json<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, core: &Arc<Core>) -> Answer<Self> {
        let (head, body) = request.into_parts();
        let caller = Credential::of(&head).and_then(|credential| credential.caller(core)).ok();
        let body = json::Json::parse(core.intake.read(caller.as_ref(), body).await?).map_err(Error::from)?;
        Ok(Self(body.decode().map_err(Error::invalid)?))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        mesh_http::json_response(http::StatusCode::OK, json::Json::of(&self.0).into_bytes()).into_response()
    }
}

pub(crate) struct Path<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Answer<Self> {
        Ok(Self(axum::extract::Path::from_request_parts(request, state).await.map_err(Error::invalid)?.0))
    }
}

pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Answer<Self> {
        Ok(Self(axum::extract::Query::try_from_uri(&request.uri).map_err(Error::invalid)?.0))
    }
}
