//! Connections to either engine.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use mesh_wire::{Error, Result};
use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool, SqlitePool,
    pool::PoolOptions,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use crate::tx::{Engine, LogTable, Tx, failed};

const OLDEST_POSTGRES: u32 = 15;
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(15);

/// Which database to use.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl FromStr for Location {
    type Err = OpenError;

    fn from_str(url: &str) -> Result<Self, OpenError> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Box::new(url.parse()?))),
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into())),
            _ => Err(OpenError::UnknownEngine),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("a database URL starts with postgres:// or sqlite:")]
    UnknownEngine,
    #[error("cannot open the database: {0}")]
    Connect(String),
    #[error("another Core is already running on this database")]
    InUse,
    #[error("PostgreSQL {0} is too old: Mesh needs {OLDEST_POSTGRES} or later")]
    OldPostgres(u32),
    #[error(
        "the database was written by a newer release of Mesh (its schema is version {found}, and this \
         release knows {known}); run that release or a later one"
    )]
    NewerSchema { found: i64, known: i64 },
    #[error("the master key from {0} is not the one that this database was sealed with")]
    WrongKey(String),
    #[error("this database is sealed with a master key that is missing: restore {0}, or set MESH_MASTER_KEY")]
    MissingKey(String),
    #[error("the master key from {0} is not 32 bytes in base64; `openssl rand -base64 32` makes one")]
    MalformedKey(String),
    #[error("cannot use the master key file {0}: {1}")]
    KeyFile(String, std::io::Error),
    #[error(transparent)]
    Query(#[from] Error),
}

impl OpenError {
    pub(crate) fn at(path: &Path, error: &std::io::Error) -> Self {
        Self::Connect(format!("{}: {error}", path.display()))
    }
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Connect(error.to_string())
    }
}

#[derive(Clone)]
pub struct Db(Pools);

#[derive(Clone)]
enum Pools {
    /// SQLite takes one writer at a time, so writers queue here instead of meeting a busy database.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(PgPool),
}

fn pool<D: sqlx::Database>(connections: u32) -> PoolOptions<D> {
    PoolOptions::new().max_connections(connections).acquire_timeout(WAIT_FOR_CONNECTION)
}

fn ours(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().application_name("mesh").disable_statement_logging()
}

/// A pool would retry a refused connection until its timeout, and then hide the cause.
pub(crate) async fn connect_once(options: &PgConnectOptions) -> Result<PgConnection, OpenError> {
    let connection = tokio::time::timeout(WAIT_FOR_CONNECTION, ours(options).connect()).await;
    let connection = connection.map_err(|_| OpenError::Connect("the server did not answer".into()))??;
    match connection.server_version_num().map(|number| number / 10_000) {
        Some(old @ ..OLDEST_POSTGRES) => Err(OpenError::OldPostgres(old)),
        _ => Ok(connection),
    }
}

impl Db {
    pub(crate) async fn connect(location: &Location) -> Result<Self, OpenError> {
        Ok(Self(match location {
            Location::Sqlite(path) => {
                // SQLite gives its other files the mode of this one.
                crate::folder::open_private(path).map_err(|error| OpenError::at(path, &error))?;
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .foreign_keys(true)
                    // In KiB. The system's own cache holds the rest.
                    .pragma("cache_size", "-512")
                    .disable_statement_logging();
                Pools::Sqlite {
                    writer: pool(1).test_before_acquire(false).connect_with(options.clone()).await?,
                    readers: pool(4).test_before_acquire(false).connect_lazy_with(options.read_only(true)),
                }
            }
            Location::Postgres(options) => {
                connect_once(options).await?.close().await?;
                Pools::Postgres(pool(10).connect_lazy_with(ours(options)))
            }
        }))
    }

    /// A transaction that sees one moment and changes nothing. Dropping it ends it.
    pub async fn read(&self) -> Result<Tx> {
        let engine = match &self.0 {
            Pools::Sqlite { readers, .. } => readers.begin().await.map(Engine::Sqlite),
            Pools::Postgres(pool) => {
                pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await.map(Engine::Postgres)
            }
        };
        engine.map(Tx).map_err(failed)
    }

    /// A transaction that is rolled back unless it is committed.
    pub async fn write(&self) -> Result<Tx> {
        let engine = match &self.0 {
            Pools::Sqlite { writer, .. } => writer.begin_with("BEGIN IMMEDIATE").await.map(Engine::Sqlite),
            Pools::Postgres(pool) => pool.begin().await.map(Engine::Postgres),
        };
        engine.map(Tx).map_err(failed)
    }

    /// Removes a log's rows that are past its bounds, in batches, so that other writers get their turn.
    pub async fn trim(&self, log: LogTable) -> Result<()> {
        loop {
            let mut tx = self.write().await?;
            if !tx.trim(log).await? {
                return Ok(());
            }
            tx.commit().await?;
        }
    }

    pub async fn close(&self) {
        match &self.0 {
            Pools::Sqlite { writer, readers } => {
                // The last connection to close folds the write-ahead log into the database.
                readers.close().await;
                writer.close().await;
            }
            Pools::Postgres(pool) => pool.close().await,
        }
    }
}
