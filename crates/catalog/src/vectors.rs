//! The embeddings of tools' descriptions, kept across restarts. Any of them can be computed again.

use std::collections::HashMap;

use async_trait::async_trait;
use mesh_search::VectorStore;
use mesh_store::{Db, LogTable, Param, Row, params};
use mesh_wire::{Digest, Result, Time};

/// Descriptions that have changed leave their vectors behind, so the oldest go.
const KEPT: i64 = 200_000;

pub(crate) struct Vectors(pub(crate) Db);

pub(crate) fn bounds() -> LogTable {
    LogTable { name: "vectors", older_than: Time::from_millis(0), keep_newest: KEPT }
}

#[async_trait]
impl VectorStore for Vectors {
    async fn load(&self, keys: &[Digest]) -> Result<Vec<Option<Vec<u8>>>> {
        let (select, read) = ("SELECT key, vector FROM vectors WHERE key IN", |row: &Row| {
            Ok((row.get("key")?, row.get("vector")?))
        });
        let found =
            self.0.read().await?.all_in(select, keys.iter().map(Param::to_value).collect(), read).await?;
        let found: HashMap<Digest, Vec<u8>> = found.into_iter().collect();
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn save(&self, vectors: Vec<(Digest, Vec<u8>)>) -> Result<()> {
        let mut tx = self.0.write().await?;
        for (key, vector) in vectors {
            let upsert = "INSERT INTO vectors (at, key, vector) VALUES ($1, $2, $3) ON CONFLICT (key) DO UPDATE SET vector = $3";
            tx.execute(upsert, params![Time::now(), key, vector]).await?;
        }
        tx.commit().await
    }
}
