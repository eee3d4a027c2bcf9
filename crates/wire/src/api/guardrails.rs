//! Rules about what may reach a model.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Guardrail {
    pub check: GuardrailCheck,
    pub action: GuardrailAction,
    /// The protected model that `protect` routes to, if it matters which.
    pub model: Option<String>,
    /// What a blocked user is told.
    pub reason: Option<String>,
    /// The groups whose members it binds.
    #[serde(default)]
    pub groups: Vec<String>,
    /// It binds every principal, in place of `groups`.
    #[serde(default)]
    pub everyone: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum GuardrailCheck {
    /// Regular expressions, any of which may match.
    Patterns(Vec<String>),
    /// Built-in detectors, or the families `credentials` and `personal-data`.
    Detectors(Vec<String>),
    /// A protected model that is asked whether a text holds what `policy` describes.
    Classifier { model: String, policy: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardrailAction {
    /// Refuse the request, or withhold the tool's result.
    Block,
    /// Go on with a protected model.
    Protect,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GuardrailInfo {
    pub name: String,
    pub rule: Guardrail,
}
