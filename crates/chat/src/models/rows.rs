//! Model rows as they are stored.

use mesh_store::{Row, Tx, Vault, params};
use mesh_wire::{Result, Secret, scope::ChatMode};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone)]
pub(super) struct ModelRow {
    pub(super) name: String,
    pub(super) rank: i64,
    pub(super) upstream_model: String,
    pub(super) provider: Provider,
    pub(super) modes: Vec<ChatMode>,
    pub(super) fallbacks: Vec<String>,
}

/// Sealed together, so that whoever can write to the database cannot send the key, or protected text, elsewhere.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Provider {
    pub(super) url: Url,
    pub(super) key: Option<Secret>,
    #[serde(default)]
    pub(super) is_protected: bool,
}

fn place(name: &str) -> String {
    format!("models/{name}")
}

impl ModelRow {
    pub(super) async fn save(&self, tx: &mut Tx, vault: &Vault) -> Result<()> {
        let upsert = "INSERT INTO models VALUES ($1, $2, $3, $4)
                      ON CONFLICT (name) DO UPDATE SET rank = $2, upstream_model = $3, sealed_provider = $4";
        let sealed = vault.seal(&place(&self.name), &self.provider);
        tx.execute(upsert, params![self.name, self.rank, self.upstream_model, sealed]).await?;
        tx.execute("DELETE FROM model_modes WHERE model = $1", params![self.name]).await?;
        for mode in &self.modes {
            let take = "INSERT INTO model_modes VALUES ($1, $2) ON CONFLICT (mode) DO UPDATE SET model = $2";
            tx.execute(take, params![mode, self.name]).await?;
        }
        tx.execute("DELETE FROM model_fallbacks WHERE model = $1", params![self.name]).await?;
        for (position, fallback) in (0_i64..).zip(&self.fallbacks) {
            tx.execute(
                "INSERT INTO model_fallbacks VALUES ($1, $2, $3)",
                params![self.name, fallback, position],
            )
            .await?;
        }
        Ok(())
    }
}

/// The default first.
pub(super) async fn all(tx: &mut Tx, vault: &Vault) -> Result<Vec<ModelRow>> {
    let mode = |row: &Row| Ok((row.get::<String>("model")?, row.get("mode")?));
    let modes = tx.all("SELECT * FROM model_modes ORDER BY mode", params![], mode).await?;
    let fallback = |row: &Row| Ok((row.get::<String>("model")?, row.get::<String>("fallback")?));
    let fallbacks = tx.all("SELECT * FROM model_fallbacks ORDER BY position", params![], fallback).await?;
    let read = |row: &Row| {
        let name: String = row.get("name")?;
        Ok(ModelRow {
            rank: row.get("rank")?,
            upstream_model: row.get("upstream_model")?,
            provider: vault.open(&place(&name), row.get("sealed_provider")?)?,
            modes: modes.iter().filter(|(model, _)| *model == name).map(|&(_, mode)| mode).collect(),
            fallbacks: fallbacks
                .iter()
                .filter(|(model, _)| *model == name)
                .map(|(_, it)| it.clone())
                .collect(),
            name,
        })
    };
    tx.all("SELECT * FROM models ORDER BY rank", params![], read).await
}
