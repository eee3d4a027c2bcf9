//! Guardrails as they are stored.

use mesh_access::group_id;
use mesh_store::{Row, Tx, Vault, params};
use mesh_wire::{
    GroupId, Result,
    api::{Guardrail, GuardrailInfo},
};

fn place(name: &str) -> String {
    format!("guardrails/{name}")
}

/// Returns the ids of the rule's groups.
pub(super) async fn save(tx: &mut Tx, vault: &Vault, name: &str, rule: &Guardrail) -> Result<Vec<GroupId>> {
    tx.execute("DELETE FROM guardrails WHERE name = $1", params![name]).await?;
    let sealed = vault.seal(&place(name), &Guardrail { groups: Vec::new(), ..rule.clone() });
    tx.execute("INSERT INTO guardrails VALUES ($1, $2)", params![name, sealed]).await?;
    let mut ids = Vec::new();
    for group in &rule.groups {
        let id = group_id(tx, group).await?;
        let insert = "INSERT INTO guardrail_groups VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.execute(insert, params![name, id]).await?;
        ids.push(id);
    }
    Ok(ids)
}

/// Each with the ids of its groups.
pub(super) async fn all(tx: &mut Tx, vault: &Vault) -> Result<Vec<(GuardrailInfo, Vec<GroupId>)>> {
    let select = "SELECT r.guardrail, g.id, g.name FROM guardrail_groups r JOIN groups g ON g.id = r.group_id
                  ORDER BY g.name";
    let bound = |row: &Row| {
        Ok((row.get::<String>("guardrail")?, (row.get::<GroupId>("id")?, row.get::<String>("name")?)))
    };
    let bound = tx.all(select, params![], bound).await?;
    let read = |row: &Row| {
        let name: String = row.get("name")?;
        let (ids, groups) =
            bound.iter().filter(|(rule, _)| *rule == name).map(|(_, group)| group.clone()).unzip();
        let rule = Guardrail { groups, ..vault.open(&place(&name), row.get("sealed_rule")?)? };
        Ok((GuardrailInfo { name, rule }, ids))
    };
    tx.all("SELECT * FROM guardrails ORDER BY name", params![], read).await
}
