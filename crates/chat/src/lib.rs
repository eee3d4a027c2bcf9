//! Chat completions: the models, the loop that lets them use tools, and the two dialects that clients speak.

mod assemble;
mod carried;
mod chunks;
mod dialect;
mod models;
mod notes;
mod passthrough;
mod provider;
mod respond;
mod results;
mod run;
mod toolset;
mod turn;

use std::sync::Arc;

use bytes::Bytes;
pub use dialect::Dialect;
use mesh_http::Response;
use mesh_tools::Registry;
use mesh_wire::{Caller, Json, LiveSettings, Object, Result, json::Malformed, scope::ChatMode};
pub use models::Models;

use crate::{carried::Carried, run::Run};

pub struct Chat {
    pub models: Models,
    registry: Arc<Registry>,
    settings: LiveSettings,
    carried: Arc<Carried>,
}

impl Chat {
    pub fn new(models: Models, registry: Arc<Registry>, settings: LiveSettings) -> Self {
        Self { models, registry, settings, carried: Arc::default() }
    }

    /// Answers one request. Dropping the future, or the response's body, stops the provider and the tools.
    pub async fn complete(
        &self,
        dialect: Dialect,
        caller: Caller,
        mode: Option<ChatMode>,
        body: Bytes,
    ) -> Result<Response> {
        let mut request = Object::parse(body.clone())?;
        request.refuse_lookalikes(&["model"])?;
        let asked = request
            .get("model")
            .map(|name| name.as_str().ok_or(Malformed::Expected("model", "string")))
            .transpose()?;
        let model = self.models.choose(asked.as_deref(), mode)?;
        let is_renamed = asked.as_deref() != Some(&model.upstream_name);
        if is_renamed {
            request.set("model", Json::of(&model.upstream_name));
        }

        if dialect == Dialect::OpenAi && !self.registry.snapshot().grants_any(&caller.principal) {
            let body = if is_renamed { request.to_json().into_bytes() } else { body };
            return passthrough::relay(model, body, &self.settings).await;
        }
        if dialect == Dialect::Pia {
            request.take("metadata");
        }
        Box::pin(async {
            respond::respond(Run::new(self, caller, mode, model, request).await?, dialect).await
        })
        .await
    }
}
