//! The database handle that a checkpointer and a store share.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use superstep_checkpoint::CheckpointError;

use crate::{error::Error, thread_pool::Operation, workers::Workers};

/// An open SQLite database, from which a checkpointer and a store are created.
///
/// Clones share the connections, each of which runs on a dedicated thread. Dropping the last clone waits for the queued
/// writes and closes the file.
///
/// ```
/// use superstep_checkpoint_sqlite::Sqlite;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// let path = directory.path().join("agent.db");
/// let sqlite = Sqlite::open(&path).await?;
/// assert!(path.exists());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Sqlite(Arc<Shared>);

struct Shared {
    path: PathBuf,
    workers: Workers,
}

impl Sqlite {
    /// Opens or creates the file at `path`, and switches it to WAL mode. The path `:memory:` opens an in-memory
    /// database.
    ///
    /// # Errors
    ///
    /// If `path` is empty, its directory does not exist, or the file is not writable or is not a SQLite database.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        let path = path.as_ref().to_owned();
        let action = format!("open the SQLite database `{}`", path.display());
        if path.as_os_str().is_empty() {
            // SQLite would silently use a temporary file, and delete it on close.
            return Err(CheckpointError::backend(action, "`path` is empty; pass a file path or `:memory:`"));
        }
        let open_database = move || {
            let workers = Workers::open_database(&path)?;
            Ok(Self(Arc::new(Shared { path, workers })))
        };
        let result = tokio::task::spawn_blocking(open_database).await.unwrap_or(Err(Error::WorkerStopped));
        result.map_err(|error| error.into_checkpoint_error(action))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    /// Runs `operation` on a consistent view of the database, without waiting for writes.
    pub(crate) async fn run_read<T: Send + 'static>(&self, operation: impl Operation<T>) -> Result<T, Error> {
        self.0.workers.read_pool().submit_operation(operation).await
    }

    /// Runs `operation` atomically and durably, in one transaction with the other queued writes.
    ///
    /// If one write fails, the transaction is rolled back and each write is retried in its own transaction. So
    /// `operation` may be called twice. It should report an expected rejection, such as a conflict, as `Ok` with
    /// nothing written.
    pub(crate) async fn run_write<T: Send + 'static>(&self, operation: impl Operation<T>) -> Result<T, Error> {
        self.0.workers.write_pool().submit_operation(operation).await
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sqlite").field(&self.path()).finish()
    }
}
