//! Where Core keeps things: the data folder, the database and the secrets sealed in it.
//!
//! A query is one string with `$1` placeholders that runs on SQLite and on PostgreSQL.

mod claim;
mod db;
mod deferred;
mod folder;
mod migrate;
mod tx;
mod value;
mod vault;

pub use claim::DatabaseLock;
pub use db::{Db, Location, OpenError};
pub use deferred::{Batch, Deferred};
pub use folder::{DataFolder, FolderLock, RunningCore, write_private};
pub use tx::{LogTable, Tx};
pub use value::{Column, JsonText, Param, Row, Value};
pub use vault::{MasterKey, Vault};

/// The database, and the key to what is sealed in it.
#[derive(Clone)]
pub struct Store {
    pub db: Db,
    pub vault: Vault,
}

impl Store {
    /// Connects, brings the schema up to date and checks the master key.
    pub async fn open(location: &Location, key: MasterKey) -> Result<Self, OpenError> {
        let db = Db::connect(location).await?;
        let mut tx = db.write().await?;
        migrate::run(&mut tx).await?;
        let vault = Vault::unlock(&mut tx, key).await?;
        tx.commit().await?;
        Ok(Self { db, vault })
    }
}

/// The parameters of a query, in the order of its placeholders.
#[macro_export]
macro_rules! params {
    ($($param:expr),* $(,)?) => {
        vec![$($crate::Param::to_value(&$param)),*]
    };
}
