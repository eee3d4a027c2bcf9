//! Asks each provider whether it is there and takes Core's key. It spends no tokens.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::{Method, header};
use mesh_wire::{api::Diagnosis, pod::Problem};

use super::Models;
use crate::provider::Model;

const TIMEOUT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

impl Models {
    pub async fn diagnose(&self) -> Vec<Diagnosis> {
        let mut models: Vec<_> =
            self.loaded.load().by_name.values().map(|models| models[0].clone()).collect();
        models.sort_by(|one, other| one.name.cmp(&other.name));
        let checks: Vec<_> = models
            .into_iter()
            .map(|model| async move {
                Some(Diagnosis { problem: check(&model).await?, subject: format!("model {}", model.name) })
            })
            .collect();
        stream::iter(checks).buffered(AT_ONCE).filter_map(std::future::ready).collect().await
    }
}

async fn check(model: &Model) -> Option<Problem> {
    let mut request = model.endpoint.request(Method::GET, Default::default());
    *request.uri_mut() =
        request.uri().to_string().replacen("/chat/completions", "/models", 1).parse().ok()?;
    request.headers_mut().extend(model.authorization.clone().map(|key| (header::AUTHORIZATION, key)));
    let edit = format!("mesh model edit {}", mesh_wire::names::shell_word(&model.name));
    let unreachable = |why: &dyn std::fmt::Display| {
        Some(Problem::error("provider_unreachable", why, format_args!("start it, or {edit} --url URL")))
    };
    match tokio::time::timeout(TIMEOUT, model.endpoint.send(request)).await {
        Err(_) => unreachable(&"its provider does not answer"),
        Ok(Err(error)) => unreachable(&format_args!("its provider: {error}")),
        Ok(Ok(response)) => match response.status().as_u16() {
            401 => Some(Problem::error(
                "provider_refuses_key",
                "its provider refuses Core's key",
                format_args!("{edit} --key -"),
            )),
            300..=399 | 500.. => {
                unreachable(&format_args!("its provider answers HTTP {}", response.status()))
            }
            // Not every provider lists its models, nor to every key.
            _ => None,
        },
    }
}
