//! A loaded source of embeddings, in this process or behind an endpoint.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use mesh_wire::Digest;
use tokio::sync::Semaphore;

use crate::{Space, endpoint::Remote, model::Model, threads};

/// Someone is waiting, and can be answered by words instead.
const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) enum Engine {
    Local {
        model: Arc<Model>,
        /// One for each core, so that a flood of queries queues instead of taking a thread each.
        queries: Arc<Semaphore>,
    },
    Remote(Remote),
}

impl Engine {
    pub(crate) async fn local(folder: PathBuf) -> Result<Self> {
        let model = Arc::new(threads::blocking(move || Model::load(&folder)).await?);
        Ok(Self::Local { model, queries: Arc::new(Semaphore::new(threads::cores())) })
    }

    /// Differs between engines whose vectors cannot be compared.
    pub(crate) fn identity(&self) -> Digest {
        match self {
            Self::Local { model, .. } => model.identity,
            Self::Remote(remote) => remote.identity,
        }
    }

    pub(crate) fn dimensions(&self) -> usize {
        match self {
            Self::Local { model, .. } => model.dimensions(),
            Self::Remote(remote) => remote.dimensions,
        }
    }

    pub(crate) fn space(&self) -> Space {
        Space { model: self.identity(), dimensions: self.dimensions() }
    }

    pub(crate) async fn query(&self, query: &str) -> Result<Vec<f32>> {
        match self {
            Self::Local { model, queries } => {
                let permit = queries.clone().acquire_owned().await?;
                let (model, query) = (model.clone(), query.to_owned());
                let embed = move || {
                    let _permit = permit;
                    model.query(&query)
                };
                Ok(threads::blocking(embed).await)
            }
            Self::Remote(remote) => Ok(remote.embed(&[query.to_owned()], QUERY_TIMEOUT).await?.remove(0)),
        }
    }

    pub(crate) async fn documents(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        match self {
            Self::Local { model, .. } => {
                let model = model.clone();
                threads::background(texts, move |texts| model.documents(texts)).await
            }
            Self::Remote(remote) => remote.embed(&texts, BATCH_TIMEOUT).await,
        }
    }
}
