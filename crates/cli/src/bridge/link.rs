//! The way to Core, found again whenever it stops working.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, header};
use mesh_http::{ReplyBody, SendError};
use mesh_store::DataFolder;
use tokio::sync::Mutex;

use crate::client::Client;

pub(super) struct Link {
    folder: Option<DataFolder>,
    path: String,
    core: Arc<Mutex<Option<Client>>>,
}

impl Link {
    pub(super) fn new(folder: Option<DataFolder>, path: String) -> Self {
        Self { folder, path, core: Arc::default() }
    }

    /// Sends once more only where the first try certainly did nothing: a restarted Core has a new key, and
    /// a saved login's token expires.
    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<ReplyBody>> {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let known = self.core.lock().await.clone();
        if let Some(core) = known {
            match core.send(method.clone(), &self.path, headers.clone(), body.clone()).await {
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {}
                Err(error) if matches!(error.downcast_ref(), Some(SendError::Unreachable(_))) => {}
                sent => return sent,
            }
        }
        self.find().await?.send(method, &self.path, headers, body).await
    }

    async fn find(&self) -> Result<Client> {
        let (mut core, folder) = (self.core.clone().lock_owned().await, self.folder.clone());
        // A refresh token works once, so a renewal must reach the disk even if its request is cancelled.
        let finding = tokio::spawn(async move {
            let found = match &*core {
                Some(known) => known.find_again().await?,
                None => Client::find(folder.context("there is no home folder; set MESH_URL")).await?,
            };
            Ok(core.insert(found).clone())
        });
        finding.await?
    }
}
