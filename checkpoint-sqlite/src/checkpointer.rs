//! The [`Checkpointer`] implementation.

mod columns;
mod queries;
mod stored_thread;

use std::path::Path;

use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId, async_trait,
    backend::{Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};

use crate::{database::Sqlite, error::Error, migrate::Migrations};

const MIGRATIONS: Migrations = Migrations { name: "checkpointer", scripts: &[include_str!("checkpointer/v1.sql")] };

/// The maximum number of threads that one transaction of a sweep deletes, so that commits can run between them.
const SWEEP_BATCH_SIZE: u32 = 256;

/// A [`Checkpointer`] that stores threads in a SQLite file. A commit is synced to disk before it returns.
///
/// ```
/// use superstep_checkpoint::{Checkpointer, backend::Span};
/// use superstep_checkpoint_sqlite::SqliteCheckpointer;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// let checkpointer = SqliteCheckpointer::open(directory.path().join("agent.db")).await?;
/// assert_eq!(checkpointer.read(&"ticket-7".into(), Span::default()).await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct SqliteCheckpointer {
    sqlite: Sqlite,
}

impl SqliteCheckpointer {
    /// Opens the database at `path` and creates a checkpointer on it.
    ///
    /// # Errors
    ///
    /// The errors of [`Sqlite::open`] and [`Sqlite::checkpointer`].
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, CheckpointError> {
        Sqlite::open(path).await?.checkpointer().await
    }

    /// Returns a function for `map_err` that adds `action` and the database's path to an error.
    fn wrap_error(&self, action: &'static str) -> impl FnOnce(Error) -> CheckpointError {
        move |error| {
            error.into_checkpoint_error(format!("{action} in the SQLite database `{}`", self.sqlite.path().display()))
        }
    }
}

impl Sqlite {
    /// Creates a checkpointer on this database, and creates or migrates its tables.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::NewerFormat`] if a later release of Superstep has migrated the tables.
    pub async fn checkpointer(&self) -> Result<SqliteCheckpointer, CheckpointError> {
        let checkpointer = SqliteCheckpointer { sqlite: self.clone() };
        MIGRATIONS.apply_missing(self).await.map_err(checkpointer.wrap_error("set up the checkpoint tables"))?;
        Ok(checkpointer)
    }
}

#[async_trait]
impl Checkpointer for SqliteCheckpointer {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        let thread = thread.clone();
        let read_log = move |connection: &_| queries::read_log(connection, &thread, span);
        self.sqlite.run_read(read_log).await.map_err(self.wrap_error("read a thread"))
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let owned_commit = commit.clone();
        let write_commit = move |connection: &_| queries::write_commit(connection, &owned_commit);
        let is_accepted = self.sqlite.run_write(write_commit).await.map_err(self.wrap_error("save a step"))?;
        if is_accepted { Ok(()) } else { Err(CheckpointError::Conflict { thread: commit.thread.clone() }) }
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        let claims = claims.to_vec();
        let renew_claims =
            move |connection: &_| claims.iter().map(|renewal| queries::renew_claim(connection, renewal)).collect();
        self.sqlite.run_write(renew_claims).await.map_err(self.wrap_error("renew claims"))
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        let thread = thread.clone();
        let snapshot = snapshot.clone();
        let compact_log = move |connection: &_| queries::compact_log(connection, &thread, life, &snapshot);
        self.sqlite.run_write(compact_log).await.map_err(self.wrap_error("prune a thread"))
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        let query = query.clone();
        let list_threads = move |connection: &_| queries::list_threads(connection, &query);
        self.sqlite.run_read(list_threads).await.map_err(self.wrap_error("list threads"))
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        let owned_thread = thread.clone();
        let delete_thread = move |connection: &_| queries::delete_thread(connection, &owned_thread);
        let existed = self.sqlite.run_write(delete_thread).await.map_err(self.wrap_error("delete a thread"))?;
        existed.ok_or_else(|| CheckpointError::Conflict { thread: thread.clone() })
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        let delete_batch = |connection: &_| queries::delete_expired_threads(connection, SWEEP_BATCH_SIZE);
        let mut total_count = 0;
        loop {
            match self.sqlite.run_write(delete_batch).await.map_err(self.wrap_error("remove expired threads"))? {
                0 => return Ok(total_count),
                batch_count => total_count += batch_count,
            }
        }
    }
}
