//! The interface of a storage backend, which stores opaque records in order and controls who may append to them.

mod background;
mod per_runtime;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
pub use background::background;
pub use per_runtime::PerRuntime;
pub use types::{Commit, Head, Log, Record, Renewal, Span, ThreadQuery, ThreadRow, ThreadStatus};

pub use crate::ids::{ClaimId, Life};
use crate::{error::CheckpointError, ids::ThreadId};

/// Durable storage for threads.
///
/// A thread consists of one [`ThreadRow`] and a log of opaque [`Record`]s. A backend never interprets a record. The
/// stored format, snapshots, retries and waiting for a claim are implemented once, on top of this trait. A backend must
/// take every time from the database's own clock.
///
/// A *claim* is a writer's exclusive right to commit to a thread. It is *live* from a commit with
/// [`ThreadStatus::Running`] until its lease expires or a commit sets another status.
///
/// A thread is *expired* once its time to live has passed and it has no live claim. Every method must treat an expired
/// thread as if it did not exist.
///
/// # Cancel safety
///
/// The future of any method may be dropped before it completes, and may be polled on a different runtime from the one
/// that created the backend.
#[async_trait]
pub trait Checkpointer: Send + Sync + 'static {
    /// Reads the row of `thread` and the records in `span` from one consistent view of the database. Returns `None` if
    /// the thread does not exist.
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError>;

    /// Appends records and updates the thread's row, atomically and durably.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::Conflict`], with nothing written, unless both of these conditions hold:
    ///
    /// - The thread's head is `(commit.life, commit.after)`, or `commit.after` is 0 and the thread does not exist.
    /// - The thread has no live claim other than `commit.claim`.
    ///
    /// These conditions provide fencing: a writer that takes over a thread moves its head, so every later commit of the
    /// previous writer fails.
    ///
    /// After [`CheckpointError::Unavailable`], the commit may or may not have been stored. The caller determines which.
    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError>;

    /// Renews the lease of each of `claims`. Returns, for each in order, whether the claim still holds its thread.
    ///
    /// A claim whose lease has expired is still renewed if no other writer has committed since. A released claim is
    /// not. This method is called on the [`background()`] runtime, and must make progress while every other runtime is
    /// blocked.
    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError>;

    /// Atomically replaces every record up to and including `snapshot.seq` with `snapshot`.
    ///
    /// Does nothing unless `thread` has this `life` and contains a record with that number. Compaction needs no claim,
    /// because it changes neither the head nor the state that the log describes.
    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError>;

    /// Lists threads in the byte order of their ids. Returning fewer than `query.limit` rows means that no more match.
    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError>;

    /// Deletes the row and all records of `thread`, and returns whether the thread existed.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::Conflict`] if the thread has a live claim.
    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError>;

    /// Deletes the data of expired threads, and returns how many threads it deleted.
    async fn sweep(&self) -> Result<usize, CheckpointError>;
}

#[async_trait]
impl<T: Checkpointer + ?Sized> Checkpointer for Arc<T> {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        T::read(self, thread, span).await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        T::commit(self, commit).await
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        T::renew(self, claims).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        T::compact(self, thread, life, snapshot).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        T::list(self, query).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        T::delete(self, thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        T::sweep(self).await
    }
}
