//! Embeddings from an OpenAI-compatible API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::{HeaderValue, Method, header};
use mesh_http::Endpoint;
use mesh_wire::{Digest, Secret};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::vectors;

/// A local server may load its model on the first request.
const FIRST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_DIMENSIONS: usize = 16_384;

pub(crate) struct Remote {
    endpoint: Endpoint,
    model: String,
    authorization: Option<HeaderValue>,
    pub(crate) identity: Digest,
    pub(crate) dimensions: usize,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Remote {
    /// Embeds one word, to learn that the endpoint works and how long its vectors are.
    pub(crate) async fn connect(base: &Url, model: &str, key: Option<&Secret>) -> Result<Self> {
        let mut url = base.clone();
        let path = base.path().trim_end_matches('/');
        url.set_path(&format!("{}/embeddings", path.strip_suffix("/embeddings").unwrap_or(path)));
        let bearer = |key| mesh_http::bearer(key).context("the key cannot stand in a header");
        let mut this = Self {
            endpoint: Endpoint::new(&url)?,
            model: model.to_owned(),
            authorization: key.map(bearer).transpose()?,
            identity: Digest::of(format!("{url}\n{model}")),
            dimensions: 0,
        };
        this.dimensions = this.ask(&["mesh".to_owned()], FIRST_TIMEOUT).await?[0].len();
        let dimensions = this.dimensions;
        ensure!((1..=MAX_DIMENSIONS).contains(&dimensions), "the endpoint gives vectors of {dimensions}");
        Ok(this)
    }

    /// A unit vector for each text.
    pub(crate) async fn embed(&self, texts: &[String], timeout: Duration) -> Result<Vec<Vec<f32>>> {
        let mut vectors = self.ask(texts, timeout).await?;
        for vector in &mut vectors {
            ensure!(vector.len() == self.dimensions, "the endpoint's vectors have changed in length");
            ensure!(vector.iter().all(|x| x.is_finite()), "the endpoint gave a number out of range");
            vectors::normalise(vector);
        }
        Ok(vectors)
    }

    async fn ask(&self, texts: &[String], timeout: Duration) -> Result<Vec<Vec<f32>>> {
        let body = json!({ "model": self.model, "input": texts }).to_string();
        let mut request = self.endpoint.request(Method::POST, body.into());
        request.headers_mut().insert(header::CONTENT_TYPE, mesh_http::JSON);
        request.headers_mut().extend(self.authorization.clone().map(|key| (header::AUTHORIZATION, key)));
        // No error quotes the answer, which may quote the key or the text.
        let exchange = async {
            let response = self.endpoint.send(request).await?;
            ensure!(response.status().is_success(), "the endpoint answered {}", response.status());
            Ok(mesh_http::read_body(response.into_body(), MAX_ANSWER_BYTES).await?)
        };
        let body = tokio::time::timeout(timeout, exchange).await.context("the endpoint did not answer")??;
        let Answer { mut data } = serde_json::from_slice(&body)
            .map_err(|_| anyhow!("the endpoint's answer holds no embeddings"))?;
        ensure!(data.len() == texts.len(), "the endpoint gave {} vectors for {}", data.len(), texts.len());
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}
