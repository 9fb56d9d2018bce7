//! Thread management: listing, copying, pruning, exporting and deleting.

mod archive;
mod info;
mod list;

use std::{fmt, path::Path, sync::Arc, time::Duration};

use archive::Archive;
pub use info::ThreadInfo;
pub use list::ThreadList;

use crate::{
    backend::{Checkpointer, ClaimId, Commit, Life, Log, Span, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
    log::{
        Journal, decode_metadata,
        maintenance::{build_prune_snapshot, read_full_log, validate_log},
        retry::{call_with_retry, commit_with_retry, read_with_retry},
    },
};

/// Lists, copies, prunes, exports and deletes the threads of a checkpointer. It needs neither a graph nor its types.
///
/// ```
/// use superstep_checkpoint::{MemoryCheckpointer, ThreadStatus, Threads};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let threads = Threads::new(MemoryCheckpointer::new());
/// let paused = threads.list().status(ThreadStatus::Paused).metadata("tenant", "acme").limit(50).to_vec().await?;
/// assert!(paused.is_empty());
/// assert!(!threads.delete("ticket-7").await?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Threads {
    backend: Arc<dyn Checkpointer>,
    /// The time to live of the threads that `copy` and `import` create.
    ttl: Option<Duration>,
}

impl Journal {
    /// Returns a manager for the backend's threads. The threads that it creates get this journal's time to live.
    pub fn threads(&self) -> Threads {
        Threads { backend: self.backend().clone(), ttl: self.retention().ttl }
    }
}

impl Threads {
    /// Creates a manager for the threads of `checkpointer`.
    pub fn new(checkpointer: impl Checkpointer) -> Self {
        Self { backend: Arc::new(checkpointer), ttl: None }
    }

    /// Returns a stream of the threads, in the order of their ids.
    pub fn list(&self) -> ThreadList {
        ThreadList::new(self.backend.clone())
    }

    /// Returns the attributes of `thread`, or `None` if it does not exist.
    ///
    /// # Errors
    ///
    /// If the backend fails, or the thread's metadata is damaged.
    pub async fn get(&self, thread: impl Into<ThreadId>) -> Result<Option<ThreadInfo>, CheckpointError> {
        let no_records = Span { known: None, through: Some(0) };
        let log = read_with_retry(&*self.backend, &thread.into(), no_records).await?;
        log.map(|log| ThreadInfo::from_row(log.row)).transpose()
    }

    /// Creates the thread `to` with the history, metadata and pending work of `from`. The two threads are independent.
    ///
    /// # Errors
    ///
    /// [`NotFound`](CheckpointError::NotFound) if `from` does not exist, [`Busy`](CheckpointError::Busy) if it is
    /// running, and [`AlreadyExists`](CheckpointError::AlreadyExists) if `to` exists.
    pub async fn copy(&self, from: impl Into<ThreadId>, to: impl Into<ThreadId>) -> Result<(), CheckpointError> {
        let archive = self.read_archive(from.into()).await?;
        self.create_thread(Archive { thread: to.into(), ..archive }).await
    }

    /// Deletes `thread`, including the data of its subgraphs, and returns whether it existed.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::Busy`] if the thread is running.
    pub async fn delete(&self, thread: impl Into<ThreadId>) -> Result<bool, CheckpointError> {
        self.backend.delete(&thread.into()).await.map_err(|error| match error {
            CheckpointError::Conflict { thread } => build_busy_error(thread),
            error => error,
        })
    }

    /// Deletes all but the newest `checkpoint_count` checkpoints of `thread`. At least one checkpoint is always
    /// retained.
    ///
    /// The thread's state and pending work do not change, and the thread may be running.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::NotFound`] if the thread does not exist.
    pub async fn prune(&self, thread: impl Into<ThreadId>, checkpoint_count: usize) -> Result<(), CheckpointError> {
        let thread = thread.into();
        match build_prune_snapshot(&self.backend, &thread, checkpoint_count.max(1)).await? {
            Some((life, snapshot)) => call_with_retry(|| self.backend.compact(&thread, life, &snapshot)).await,
            None => Ok(()),
        }
    }

    /// Deletes the data of expired threads, and returns how many threads it deleted.
    ///
    /// A graph whose threads have a time to live does this automatically when a run starts, at most once a minute.
    ///
    /// # Errors
    ///
    /// If the backend fails.
    pub async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.backend.sweep().await
    }

    /// Writes `thread` to a file at `path`, which any backend can [import](Self::import). The file is created
    /// atomically, and is never encrypted.
    ///
    /// # Errors
    ///
    /// If the thread does not exist or is running, or the file cannot be written.
    pub async fn export(&self, thread: impl Into<ThreadId>, path: impl AsRef<Path>) -> Result<(), CheckpointError> {
        self.read_archive(thread.into()).await?.write_to(path.as_ref()).await
    }

    /// Creates a thread from the [exported](Self::export) file at `path`, under its original id, and returns that id.
    ///
    /// # Errors
    ///
    /// If the file is unreadable, damaged or in a newer format, or the thread already exists. Nothing is stored in
    /// those cases.
    pub async fn import(&self, path: impl AsRef<Path>) -> Result<ThreadId, CheckpointError> {
        let archive = Archive::read_from(path.as_ref()).await?;
        let thread = archive.thread.clone();
        self.create_thread(archive).await?;
        Ok(thread)
    }

    /// [Imports](Self::import) the file at `path` under the id `thread`.
    ///
    /// # Errors
    ///
    /// The errors of [`import`](Self::import).
    pub async fn import_as(&self, path: impl AsRef<Path>, thread: impl Into<ThreadId>) -> Result<(), CheckpointError> {
        self.create_thread(Archive { thread: thread.into(), ..Archive::read_from(path.as_ref()).await? }).await
    }

    async fn read_archive(&self, thread: ThreadId) -> Result<Archive, CheckpointError> {
        let Log { row, records } = read_full_log(&self.backend, &thread).await?;
        // A copy of a running thread would be abandoned, and recovering it would repeat the work of the live run.
        if row.status == ThreadStatus::Running {
            return Err(build_busy_error(thread));
        }
        validate_log(&thread, &records)?;
        Ok(Archive { thread, metadata: row.metadata, records })
    }

    async fn create_thread(&self, Archive { thread, metadata, records }: Archive) -> Result<(), CheckpointError> {
        if thread.as_str().trim().is_empty() {
            return Err(CheckpointError::backend("create a thread", "the thread id is blank"));
        }
        let id_len = thread.as_str().len();
        if id_len > ThreadId::MAX_LEN {
            let problem = format!("the thread id has {id_len} bytes, and the maximum is {}", ThreadId::MAX_LEN);
            return Err(CheckpointError::backend("create a thread", problem));
        }
        decode_metadata(&thread, &metadata)?;
        let commit = Commit {
            status: validate_log(&thread, &records)?,
            thread,
            life: Life::random(),
            after: 0,
            records,
            claim: ClaimId::random(),
            lease: Duration::ZERO,
            metadata: Some(metadata),
            ttl: self.ttl,
        };
        commit_with_retry(&*self.backend, &commit).await.map_err(|error| match error {
            CheckpointError::Conflict { thread } => CheckpointError::AlreadyExists { thread },
            error => error,
        })
    }
}

fn build_busy_error(thread: ThreadId) -> CheckpointError {
    CheckpointError::Busy { thread, waited: Duration::ZERO }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").finish_non_exhaustive()
    }
}
