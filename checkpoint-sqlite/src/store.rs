//! The [`Store`] implementation.

mod queries;

use std::{ops::Range, path::Path};

use rusqlite::OptionalExtension;
use superstep_store::{
    Store, StoreError, async_trait,
    backend::{Hit, Outcome, Probe, Record, Scan, VectorSpace, Write},
};

use crate::{database::Sqlite, error::Error, migrate::Migrations};

const MIGRATIONS: Migrations = Migrations { name: "store", scripts: &[include_str!("store/v1.sql")] };

/// A [`Store`] that stores items in a SQLite file. A write is synced to disk before it returns.
///
/// ```
/// use superstep_checkpoint_sqlite::SqliteStore;
/// use superstep_store::StoreHandle;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// let store = StoreHandle::new(SqliteStore::open(directory.path().join("agent.db")).await?);
/// store.put(["users", "u1"], "age", 36).await?;
/// assert_eq!(store.get(["users", "u1"], "age").await?, Some(36));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct SqliteStore {
    sqlite: Sqlite,
}

impl SqliteStore {
    /// Opens the database at `path` and creates a store on it.
    ///
    /// # Errors
    ///
    /// The errors of [`Sqlite::open`] and [`Sqlite::store`].
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Sqlite::open(path).await.map_err(|error| StoreError::Backend(error.into()))?.store().await
    }
}

impl Sqlite {
    /// Creates a store on this database, and creates or migrates its tables.
    ///
    /// # Errors
    ///
    /// If a later release of Superstep has migrated the tables.
    pub async fn store(&self) -> Result<SqliteStore, StoreError> {
        MIGRATIONS.apply_missing(self).await.map_err(to_store_error)?;
        Ok(SqliteStore { sqlite: self.clone() })
    }
}

fn to_store_error(error: Error) -> StoreError {
    if error.is_transient() { StoreError::Unavailable(error.into()) } else { StoreError::Backend(error.into()) }
}

#[async_trait]
impl Store for SqliteStore {
    async fn read(&self, paths: &[String]) -> Result<Vec<Option<Record>>, StoreError> {
        let paths = paths.to_vec();
        self.sqlite
            .run_read(move |connection: &_| queries::read_items(connection, &paths))
            .await
            .map_err(to_store_error)
    }

    async fn write(&self, writes: &[Write]) -> Result<Outcome, StoreError> {
        let writes = writes.to_vec();
        self.sqlite
            .run_write(move |connection: &_| queries::write_items(connection, &writes))
            .await
            .map_err(to_store_error)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Record)>, StoreError> {
        let scan = scan.clone();
        self.sqlite.run_read(move |connection: &_| queries::scan_items(connection, &scan)).await.map_err(to_store_error)
    }

    async fn nearest(&self, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>, StoreError> {
        let scan = scan.clone();
        let probe = probe.clone();
        self.sqlite
            .run_read(move |connection: &_| queries::find_nearest_items(connection, &scan, &probe))
            .await
            .map_err(to_store_error)
    }

    async fn namespaces(&self, range: &Range<String>, limit: usize) -> Result<Vec<String>, StoreError> {
        let range = range.clone();
        self.sqlite
            .run_read(move |connection: &_| queries::list_namespaces(connection, &range, limit))
            .await
            .map_err(to_store_error)
    }

    async fn clear(&self, range: &Range<String>) -> Result<usize, StoreError> {
        let range = range.clone();
        self.sqlite
            .run_write(move |connection: &_| queries::delete_range(connection, &range))
            .await
            .map_err(to_store_error)
    }

    async fn sweep(&self, limit: usize) -> Result<usize, StoreError> {
        self.sqlite
            .run_write(move |connection: &_| queries::delete_expired_items(connection, limit))
            .await
            .map_err(to_store_error)
    }

    async fn vector_space(&self) -> Result<Option<VectorSpace>, StoreError> {
        self.sqlite
            .run_read(|connection: &_| queries::read_vector_space(connection).optional())
            .await
            .map_err(to_store_error)
    }

    async fn init_vector_space(&self, space: &VectorSpace) -> Result<VectorSpace, StoreError> {
        let space = space.clone();
        self.sqlite
            .run_write(move |connection: &_| queries::init_vector_space(connection, &space))
            .await
            .map_err(to_store_error)
    }

    async fn drop_vectors(&self) -> Result<(), StoreError> {
        self.sqlite.run_write(queries::drop_vectors).await.map_err(to_store_error)
    }
}
