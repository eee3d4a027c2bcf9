//! Bases as they are stored, and who may do what with them.

use std::collections::HashMap;

use mesh_store::{Row, Tx, params};
use mesh_wire::{BaseId, Caller, Error, ErrorKind, GroupId, Result, TokenKind, api::BaseInfo};

pub(crate) struct Base {
    pub(crate) id: BaseId,
    pub(crate) name: String,
    pub(crate) prompt: Option<String>,
    pub(crate) sensitive: bool,
    pub(crate) documents: i64,
    /// Sorted by the groups' names.
    pub(crate) grants: Vec<Grant>,
}

pub(crate) struct Grant {
    pub(crate) group: GroupId,
    pub(crate) name: String,
    pub(crate) manages: bool,
}

impl Base {
    fn read(row: &Row, mut grants: Vec<Grant>) -> Result<Self> {
        grants.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            prompt: row.get("prompt")?,
            sensitive: row.get("sensitive")?,
            documents: row.get("documents")?,
            grants,
        })
    }

    pub(crate) fn is_granted(&self, groups: &[GroupId]) -> bool {
        self.grants.iter().any(|grant| groups.contains(&grant.group))
    }

    pub(crate) fn is_managed_by(&self, Caller { principal, kind, .. }: &Caller) -> bool {
        let manages = |grant: &Grant| grant.manages && principal.groups.contains(&grant.group);
        *kind == TokenKind::Full && (principal.is_admin || self.grants.iter().any(manages))
    }

    pub(crate) fn info(&self) -> BaseInfo {
        let name = |grant: &Grant| grant.name.clone();
        BaseInfo {
            id: self.id,
            name: self.name.clone(),
            document_count: self.documents,
            shared: self.grants.len() > 1,
            has_prompt: self.prompt.is_some(),
            sensitive: self.sensitive,
            groups: self.grants.iter().map(name).collect(),
            manager_groups: self.grants.iter().filter(|grant| grant.manages).map(name).collect(),
        }
    }
}

fn read_grant(row: &Row) -> Result<Grant> {
    Ok(Grant { group: row.get("group_id")?, name: row.get("name")?, manages: row.get("manages")? })
}

/// Sorted by name.
pub(crate) async fn all(tx: &mut Tx) -> Result<Vec<Base>> {
    let mut grants = HashMap::<BaseId, Vec<_>>::new();
    let select = "SELECT * FROM knowledge_grants JOIN groups ON id = group_id";
    for (id, grant) in tx.all(select, params![], |row| Ok((row.get("base_id")?, read_grant(row)?))).await? {
        grants.entry(id).or_default().push(grant);
    }
    let read = |row: &Row| Base::read(row, grants.remove(&row.get("id")?).unwrap_or_default());
    let mut bases = tx.all("SELECT * FROM knowledge_bases", params![], read).await?;
    bases.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(bases)
}

/// By its id or its name.
pub(crate) async fn find(tx: &mut Tx, base: &str) -> Result<Option<Base>> {
    let base = base.parse::<BaseId>().map_or_else(|_| base.to_owned(), |id| id.to_string());
    let select = "SELECT * FROM knowledge_grants JOIN groups ON id = group_id
                  WHERE base_id = (SELECT id FROM knowledge_bases WHERE id = $1 OR name = $1)";
    let grants = tx.all(select, params![base], read_grant).await?;
    let select = "SELECT * FROM knowledge_bases WHERE id = $1 OR name = $1";
    tx.one(select, params![base], |row| Base::read(row, grants)).await
}

pub(crate) fn not_found(base: &str) -> Error {
    Error::not_found("knowledge base", &format!("{base:.200}"))
}

/// A base that the caller manages. Any other looks as if it did not exist.
pub(crate) async fn managed(tx: &mut Tx, caller: &Caller, base: &str) -> Result<Base> {
    if let Some(base) = find(tx, base).await?.filter(|base| base.is_managed_by(caller)) {
        return Ok(base);
    }
    all_managed(tx, caller).await.and_then(|_| Err(not_found(base)))
}

pub(crate) async fn all_managed(tx: &mut Tx, caller: &Caller) -> Result<Vec<Base>> {
    let mut bases = all(tx).await?;
    bases.retain(|base| base.is_managed_by(caller));
    if bases.is_empty() && !caller.principal.is_admin {
        return Err(Error::new(ErrorKind::Forbidden, "not_a_kb_manager", "you manage no knowledge base"));
    }
    Ok(bases)
}

/// Makes writers of one base take turns on either engine, so that its passages are committed in the order
/// of their ids. False if the base is gone.
pub(crate) async fn lock(tx: &mut Tx, base: BaseId) -> Result<bool> {
    Ok(tx.execute("UPDATE knowledge_bases SET passages = passages WHERE id = $1", params![base]).await? > 0)
}
