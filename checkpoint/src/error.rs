//! The errors of thread storage.

use std::{borrow::Cow, error::Error, sync::Arc, time::Duration};

use crate::ids::ThreadId;

/// A boxed error of any type.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A failure to read or write a thread.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// Another writer has claimed the thread or moved its head.
    #[error("thread `{thread}` was changed or claimed by another writer")]
    Conflict {
        /// The thread's id.
        thread: ThreadId,
    },
    /// Another run held the thread until the caller's wait timed out.
    #[error(
        "thread `{thread}` is busy with another run (waited {waited:?}); retry, or increase the wait with `with_thread_wait`"
    )]
    Busy {
        /// The thread's id.
        thread: ThreadId,
        /// The timeout of the wait.
        waited: Duration,
    },
    /// The run's lease expired or another run took over the thread, so the run cannot commit anything more.
    #[error("the run lost its claim on thread `{thread}` and was stopped; its earlier commits remain stored")]
    ClaimLost {
        /// The thread's id.
        thread: ThreadId,
    },
    /// The thread does not exist.
    #[error("there is no thread `{thread}`")]
    NotFound {
        /// The thread's id.
        thread: ThreadId,
    },
    /// The operation creates a thread, and a thread with that id already exists.
    #[error("thread `{thread}` already exists; delete it first, or choose another id")]
    AlreadyExists {
        /// The thread's id.
        thread: ThreadId,
    },
    /// Stored data is damaged or missing.
    #[error("the stored data of thread `{thread}` is damaged: {detail}")]
    Damaged {
        /// The thread's id.
        thread: ThreadId,
        /// A description of the damage.
        detail: String,
    },
    /// The data was written by a later release.
    #[error("the data is in format {found}, and this release reads formats up to {supported}; upgrade Superstep")]
    NewerFormat {
        /// The format version of the stored data.
        found: u32,
        /// The newest format version that this release can read.
        supported: u32,
    },
    /// The database could not be reached, or did not respond. A retry may succeed.
    #[error("could not {action}: {source}")]
    Unavailable {
        /// The operation that failed, such as "connect to Postgres at db:5432".
        action: Cow<'static, str>,
        /// The driver's error.
        source: Arc<dyn Error + Send + Sync>,
    },
    /// The database rejected the operation, or is misconfigured. A retry will not succeed.
    #[error("could not {action}: {source}")]
    Backend {
        /// The operation that failed.
        action: Cow<'static, str>,
        /// The driver's error.
        source: Arc<dyn Error + Send + Sync>,
    },
}

impl CheckpointError {
    /// Creates an [`Unavailable`](Self::Unavailable) error, for a transient failure. Its message is
    /// "could not `action`: `source`".
    pub fn unavailable(action: impl Into<Cow<'static, str>>, source: impl Into<BoxError>) -> Self {
        Self::Unavailable { action: action.into(), source: source.into().into() }
    }

    /// Creates a [`Backend`](Self::Backend) error, for a permanent failure. Its message is
    /// "could not `action`: `source`".
    pub fn backend(action: impl Into<Cow<'static, str>>, source: impl Into<BoxError>) -> Self {
        Self::Backend { action: action.into(), source: source.into().into() }
    }

    /// Creates a [`Damaged`](Self::Damaged) error for `thread`, where `detail` describes the damage.
    pub fn damaged(thread: &ThreadId, detail: impl ToString) -> Self {
        Self::Damaged { thread: thread.clone(), detail: detail.to_string() }
    }
}
