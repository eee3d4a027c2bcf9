//! Finds Core and calls its API.

use std::{env, io};

use anyhow::{Context, Result, bail};
use http::{HeaderValue, Method, header};
use mesh_http::{Endpoint, read_body};
use mesh_store::DataFolder;
use mesh_wire::{Json, Secret, api::ErrorBody, names};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use crate::saved_login::SavedLogin;

const MAX_ANSWER_BYTES: usize = 1024 * 1024 * 1024;

pub(crate) struct Client {
    endpoint: Endpoint,
    /// What stands before every route, where a proxy serves Core under a path.
    base_path: String,
    authorization: Option<HeaderValue>,
    /// For messages.
    place: String,
}

/// Core's own refusal, for the commands that act on its code.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub(crate) struct Refused(pub(crate) ErrorBody);

/// A name as one segment of a path, or one value of a query.
pub(crate) fn escaped(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}

impl Client {
    pub(crate) fn at(url: &Url) -> Result<Self> {
        names::check_http_url("Core's URL", url)?;
        let base_path = url.path().trim_end_matches('/').to_owned();
        Ok(Self { endpoint: Endpoint::new(url)?, base_path, authorization: None, place: url.to_string() })
    }

    pub(crate) fn with_token(self, token: &Secret) -> Result<Self> {
        let authorization = mesh_http::bearer(&token.expose().trim().into())
            .context("the token holds a control character")?;
        Ok(Self { authorization: Some(authorization), ..self })
    }

    pub(crate) async fn find(folder: Result<DataFolder>) -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let token = variable("MESH_TOKEN").map(Secret::from);
        if let Some(url) = variable("MESH_URL") {
            let url = url.parse().context("MESH_URL is not a URL such as http://127.0.0.1:7400")?;
            let token = match token {
                Some(token) => token,
                None => {
                    SavedLogin::current(Some(&url))
                        .await?
                        .context("MESH_URL is set, but MESH_TOKEN is not")?
                        .1
                }
            };
            return Self::at(&url)?.with_token(&token);
        }

        let folder = folder?;
        match folder.running_core() {
            Ok(core) if std::os::unix::net::UnixStream::connect(&core.socket).is_ok() => {
                let (endpoint, place) = (Endpoint::on_socket(&core.socket), core.url.to_string());
                return Self { endpoint, base_path: String::new(), authorization: None, place }
                    .with_token(&token.unwrap_or(core.key));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error)
                    .with_context(|| format!("cannot read the data folder {}", folder.path().display()));
            }
            _ => {}
        }
        match SavedLogin::current(None).await? {
            Some((url, saved)) => Self::at(&url)?.with_token(&token.unwrap_or(saved)),
            None => bail!(
                "no Core is running on {}: start one with `mesh serve`, or reach another with `mesh login URL`",
                folder.path().display()
            ),
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange(Method::GET, path, None).await
    }

    pub(crate) async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.exchange(Method::DELETE, path, None).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.exchange(Method::POST, path, Some(serde_json::to_vec(body)?)).await
    }

    pub(crate) async fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.exchange(Method::PUT, path, Some(serde_json::to_vec(body)?)).await
    }

    pub(crate) async fn patch<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.exchange(Method::PATCH, path, Some(serde_json::to_vec(body)?)).await
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Vec<u8>>,
    ) -> Result<T> {
        let mut request = self.endpoint.request(method, body.unwrap_or_default().into());
        *request.uri_mut() = format!("{}{path}", self.base_path).parse()?;
        request.headers_mut().insert(header::CONTENT_TYPE, mesh_http::JSON);
        request.headers_mut().extend(self.authorization.clone().map(|value| (header::AUTHORIZATION, value)));

        let response =
            self.endpoint.send(request).await.with_context(|| format!("Core at {}", self.place))?;
        let status = response.status();
        let body = read_body(response.into_body(), MAX_ANSWER_BYTES).await.context("Core's answer")?;
        let body = if body.is_empty() { Json::NULL.into_bytes() } else { body };
        let foreign = || format!("{} answered HTTP {status}, and not as Mesh does", self.place);
        if status.is_success() {
            return serde_json::from_slice(&body).with_context(foreign);
        }
        Err(Refused(serde_json::from_slice(&body).ok().with_context(foreign)?).into())
    }
}
