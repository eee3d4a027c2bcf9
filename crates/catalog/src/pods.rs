//! Provisioning pods, and replacing their tokens. Only a token's fingerprint is kept.

use mesh_access::{
    audit::{self, Event},
    group_name,
};
use mesh_store::{Row, Tx, params};
use mesh_wire::{
    Caller, ConnectorId, Error, Result, Secret,
    api::{GrantedGroup, NewPod, ProvisionedPod, Transport},
    names,
    pod::{CardTool, TOKEN_PREFIX},
    scope::OPERATOR_PREFIX,
};
use serde_json::json;

use crate::{
    Catalog,
    rows::{self, ConnectorRow},
};

impl Catalog {
    pub async fn provision_pod(&self, caller: &Caller, pod: NewPod) -> Result<ProvisionedPod> {
        names::check_connector_name(&pod.name)?;
        let token = Secret::random(TOKEN_PREFIX);
        let mut row = ConnectorRow::new(pod.name, Transport::Uplink { fingerprint: token.digest() });
        let connector = self.factory.build(&row.transport, row.sessions)?;

        let _writing = self.writing.lock().await;
        let mut tx = self.store.db.write().await?;
        let mut groups = Vec::new();
        for group in &pod.grant_groups {
            groups.push(group_name(&mut tx, group).await?);
        }
        self.insert(&mut tx, caller, &mut row, false).await?;
        audit_token(&mut tx, caller, &row, &token).await?;
        for group in &groups {
            crate::grants::set(&mut tx, caller, &mut row, group, Some(Default::default())).await?;
        }
        let skill = pod.operator_skill.map(|skill| skill.to_lowercase());
        if let Some(skill) = &skill {
            add_operator(&mut tx, caller, &row, skill).await?;
        }
        tx.commit().await?;
        self.registry.register(row.for_registry(), connector, None);
        Ok(self.provisioned(row, token, skill))
    }

    /// The old token stops working, and whatever is connected with it is dropped.
    pub async fn replace_pod_token(&self, caller: &Caller, name: &str) -> Result<ProvisionedPod> {
        let _writing = self.writing.lock().await;
        let mut tx = self.store.db.write().await?;
        let (mut row, token) =
            (rows::get(&mut tx, &self.store.vault, name).await?, Secret::random(TOKEN_PREFIX));
        let Transport::Uplink { fingerprint } = &mut row.transport else {
            return Err(Error::not_found("pod", name));
        };
        *fingerprint = token.digest();
        let connector = self.factory.build(&row.transport, row.sessions)?;
        row.save(&mut tx, &self.store.vault).await?;
        audit_token(&mut tx, caller, &row, &token).await?;
        let skill = skills(&mut tx).await?.into_iter().find(|(id, _)| *id == row.id).map(|(_, skill)| skill);
        tx.commit().await?;
        if row.enabled {
            self.registry.register(row.for_registry(), connector, None);
        }
        Ok(self.provisioned(row, token, skill))
    }

    fn provisioned(
        &self,
        row: ConnectorRow,
        token: Secret,
        operator_skill: Option<String>,
    ) -> ProvisionedPod {
        let each = row.grants.iter().map(|(_, grant)| vec![grant.group]);
        let mut counts = self.access.count_people(&each.chain([row.groups()]).collect::<Vec<_>>());
        let members = counts.pop().unwrap_or_default();
        let groups = row
            .grants
            .into_iter()
            .zip(counts)
            .map(|((name, _), members)| GrantedGroup { name, members })
            .collect();
        ProvisionedPod {
            id: row.id,
            name: row.name,
            fingerprint: token.digest().short(),
            token,
            operator_skill,
            groups,
            members,
        }
    }
}

async fn audit_token(tx: &mut Tx, caller: &Caller, row: &ConnectorRow, token: &Secret) -> Result<()> {
    audit::record(
        tx,
        caller.into(),
        Event::CONNECTOR_TOKEN_ISSUED,
        &row.name,
        json!({ "fingerprint": token.digest().short() }),
    )
    .await
}

/// Adds the row that serves a pod's skill, granted to the pod's own groups.
async fn add_operator(tx: &mut Tx, caller: &Caller, pod: &ConnectorRow, skill: &str) -> Result<()> {
    if skill.is_empty()
        || !(CardTool { name: format!("{OPERATOR_PREFIX}{skill}"), ..CardTool::default() }).has_legal_name()
    {
        return Err(Error::invalid(format_args!(
            "a skill's name has letters, digits, \"_\" or \"-\", and makes a legal tool name after {OPERATOR_PREFIX}"
        )));
    }
    let insert = "INSERT INTO operators (skill, connector_id) VALUES ($1, $2) RETURNING id";
    let id: Option<i64> = tx.one(insert, params![skill, pod.id], |row| row.get("id")).await?;
    audit::record(tx, caller.into(), Event::OPERATOR_CREATED, skill, json!({ "connector": pod.name }))
        .await?;
    for (group, grant) in &pod.grants {
        tx.execute("INSERT INTO operator_grants VALUES ($1, $2)", params![id, grant.group]).await?;
        audit::record(
            tx,
            caller.into(),
            Event::OPERATOR_GROUPS_CHANGED,
            skill,
            json!({ "group": group, "granted": true }),
        )
        .await?;
    }
    Ok(())
}

/// Each skill that a pod is to serve.
pub(crate) async fn skills(tx: &mut Tx) -> Result<Vec<(ConnectorId, String)>> {
    let read = |row: &Row| Ok((row.get("connector_id")?, row.get("skill")?));
    tx.all("SELECT * FROM operators WHERE connector_id IS NOT NULL ORDER BY id", params![], read).await
}
