//! Knowledge bases: documents that are granted to groups, and the connector that searches them.
//!
//! [`Library`] searches, and needs nothing of Core but the database, so it can also run as a pod.
//! [`Knowledge`] is what managers change, and keeps the registry in step with it.

mod bases;
mod connector;
mod documents;
mod draft;
mod embedding;
mod filing;
mod library;
mod passages;
mod report;
mod retrievals;
mod rows;
mod shelf;
mod tool;
mod why;

use std::sync::Arc;

pub use library::Library;
use mesh_access::Access;
use mesh_store::Db;
use mesh_tools::Registry;
use mesh_wire::Result;
use tokio::sync::Mutex;
pub use tool::{DEFINITION, TOOL_NAME};

use crate::connector::InProcess;

pub struct Knowledge {
    db: Db,
    access: Arc<Access>,
    registry: Arc<Registry>,
    library: Arc<Library>,
    connector: Arc<InProcess>,
    /// Held from a write to a base's row or grants until the registry agrees with it.
    writing: Mutex<()>,
}

impl Knowledge {
    /// Registers the connector. No document is read before this returns.
    pub async fn open(db: Db, access: Arc<Access>, registry: Arc<Registry>) -> Result<Arc<Self>> {
        let library = Library::open(db.clone(), registry.embedders().clone());
        library.follow(access.changes());
        let bases = rows::all(&mut db.read().await?).await?;
        let connector = InProcess::register(library.clone(), &registry, bases);
        Ok(Arc::new(Self { db, access, registry, library, connector, writing: Mutex::default() }))
    }

    /// Writes out the counts of retrievals.
    pub async fn sweep(&self) {
        self.library.retrievals.flush(&self.db).await;
    }

    pub async fn close(&self) {
        self.library.close().await;
    }
}
