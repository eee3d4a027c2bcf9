//! A model and its fallbacks, asked in order until one answers.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use mesh_wire::{Error, ErrorKind, Result};

use crate::{
    budgets::{Allowance, Meter},
    provider::{Answer, Limits, Model},
};

pub(crate) struct Route {
    models: Arc<[Arc<Model>]>,
    /// A model that has failed is not tried again in the same turn.
    at: usize,
    is_protected: bool,
}

/// A provider's answer, and what counts its tokens. A refusal costs none.
pub(crate) struct Asked {
    pub(crate) answer: Answer,
    pub(crate) meter: Meter,
}

impl Route {
    pub(crate) fn new(models: Arc<[Arc<Model>]>) -> Self {
        Self { models, at: 0, is_protected: false }
    }

    /// The route for protected text, unless a model that is still ahead is unprotected.
    pub(crate) fn protected(&self) -> Option<Self> {
        let is_fit = self.models[self.at..].iter().all(|model| model.is_protected);
        is_fit.then(|| Self { models: self.models.clone(), at: self.at, is_protected: true })
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.is_protected
    }

    /// The one that was asked last, or will be first.
    pub(crate) fn model(&self) -> &Arc<Model> {
        &self.models[self.at]
    }

    /// Returns before any of an answer is passed on, so a client never gets parts of two. When every
    /// model fails, the failure is the last one's.
    pub(crate) async fn ask(
        &mut self,
        allowance: &Arc<Allowance>,
        limits: Limits,
        mut request: impl FnMut(&Model) -> Bytes,
    ) -> Result<Asked> {
        loop {
            let model = &self.models[self.at];
            let request = request(model);
            // It runs from before the request, so that a client that leaves meanwhile is still charged.
            let mut meter = Meter::start(allowance, model, &request);
            let answer = model.ask(request, limits).await;
            let refusal = answer.as_ref().ok().and_then(Answer::refusal);
            if answer.is_err() || refusal.is_some() {
                meter.waive();
            }
            let is_down = answer.is_err()
                || refusal.is_some_and(|it| it == StatusCode::TOO_MANY_REQUESTS || it.is_server_error());
            if !is_down {
                return Ok(Asked { answer: answer?, meter });
            }
            if let Some(next) = self.models.get(self.at + 1) {
                let why = refusal.map_or("no answer".to_owned(), |status| format!("HTTP {status}"));
                tracing::warn!("falling back from the model {} ({why}) to {}", model.name, next.name);
                self.at += 1;
                continue;
            }
            return match answer {
                Err(error) if self.is_protected => Err(protected_is_down(&error)),
                Ok(Answer::Whole(whole)) if self.is_protected => {
                    Err(protected_is_down(&model.wordless(&whole)))
                }
                answer => Ok(Asked { answer: answer?, meter }),
            };
        }
    }
}

fn protected_is_down(cause: &Error) -> Error {
    let message = format_args!("only a protected model may read this, and {cause}");
    Error::new(ErrorKind::Unavailable, "guardrail_unavailable", message)
}
