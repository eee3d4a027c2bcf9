//! Provisioning pods, and what is known of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ConnectorId, Secret, Time, pod::Problem};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewPod {
    pub name: String,
    /// The skill that the pod serves, for which an operator row is added.
    pub operator_skill: Option<String>,
    /// By name or by id.
    #[serde(default)]
    pub grant_groups: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisionedPod {
    pub id: ConnectorId,
    pub name: String,
    /// Shown this once.
    pub token: Secret,
    /// How the audit log names the token.
    pub fingerprint: String,
    pub operator_skill: Option<String>,
    pub groups: Vec<GrantedGroup>,
    /// How many people the grants reach.
    pub members: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GrantedGroup {
    pub name: String,
    pub members: usize,
}

/// One of the processes that are connected with a pod's token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodProcess {
    pub pod_id: String,
    pub display_name: Option<String>,
    pub pod_version: Option<String>,
    pub machine: Option<String>,
    pub is_operator: bool,
    pub connected_at: Time,
    pub is_answering: bool,
    pub is_draining: bool,
    /// The tools on its card, which need not be callable.
    pub advertised: Vec<String>,
}

/// One finding of `mesh doctor`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// Such as `connector files` or `model gpt`.
    pub subject: String,
    #[serde(flatten)]
    pub problem: Problem,
}
