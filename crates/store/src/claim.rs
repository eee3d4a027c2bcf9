//! One Core for a database. Each answers from its own memory, so a second would miss the first's revocations.

use std::fs::File;

use sqlx::PgConnection;

use crate::{Location, OpenError, db::connect_once, folder::lock_private};

/// The wait covers a Core that has just been killed, and the keepalives one whose machine has vanished.
const TAKE_LOCK: &str = "SET lock_timeout = '3s'; SET idle_session_timeout = 0; \
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; \
    SELECT pg_advisory_lock(hashtext('mesh core in ' || current_schema()))";
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Keeps other Cores off a database until it is dropped.
pub enum DatabaseLock {
    File(File),
    Session(Box<PgConnection>),
}

impl Location {
    pub async fn claim(&self) -> Result<DatabaseLock, OpenError> {
        match self {
            Self::Sqlite(path) => {
                // Not the database's own file: closing that would drop SQLite's locks on it.
                let lock = lock_private(&path.with_added_extension("lock"));
                lock.map_err(|error| OpenError::at(path, &error))?
                    .map(DatabaseLock::File)
                    .ok_or(OpenError::InUse)
            }
            Self::Postgres(options) => {
                let mut session = connect_once(options).await?;
                match sqlx::raw_sql(TAKE_LOCK).execute(&mut session).await {
                    Ok(_) => Ok(DatabaseLock::Session(Box::new(session))),
                    Err(sqlx::Error::Database(error))
                        if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE) =>
                    {
                        Err(OpenError::InUse)
                    }
                    Err(error) => Err(error.into()),
                }
            }
        }
    }
}
