//! Loads threads through the cache, and locks them for writing.

use std::{fmt, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

use super::{
    cache::ThreadCache,
    format::ThreadState,
    history::{self, HistoryReader, InputCheckpoint},
    loaded_thread::LoadedThread,
    renewer::Renewer,
    retry::read_with_retry,
    segment::SegmentReader,
    sweeper::Sweeper,
    thread_lock::{ThreadLockGuard, ThreadLocks},
};
use crate::{
    backend::{Checkpointer, Head, Span, ThreadStatus},
    error::CheckpointError,
    ids::{CheckpointId, ThreadId},
};

/// The delays between reads of a thread that another process has claimed.
const CLAIM_POLL_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(2))
    .with_max_delay(Duration::from_millis(100))
    .with_jitter()
    .without_max_times();

/// A backend together with the in-process state for its threads: a cache, a lock per thread, and the active claims.
pub struct Journal {
    backend: Arc<dyn Checkpointer>,
    retention: Retention,
    renewer: Renewer,
    cache: ThreadCache,
    locks: ThreadLocks,
    sweeper: Sweeper,
}

/// How long claims and threads last.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// How long a claim stays live after its last commit or renewal.
    pub lease: Duration,
    /// How long a thread exists after its last commit. With `None`, threads never expire.
    pub ttl: Option<Duration>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { lease: Duration::from_secs(10), ttl: None }
    }
}

/// A thread that is locked within this process, and that had no live claim when it was read.
///
/// Another process can still claim the thread before the first commit of its [`Writer`](super::Writer) does.
pub struct LockedThread {
    /// The thread as it was read.
    pub loaded: LoadedThread,
    pub(super) thread: ThreadId,
    pub(super) journal: Arc<Journal>,
    pub(super) lock_guard: ThreadLockGuard,
}

impl Journal {
    /// Creates a journal with an empty cache.
    pub fn new(backend: Arc<dyn Checkpointer>, retention: Retention) -> Arc<Self> {
        let renewer = Renewer::new(backend.clone(), retention.lease);
        Arc::new(Self {
            backend,
            retention,
            renewer,
            cache: ThreadCache::new(),
            locks: ThreadLocks::default(),
            sweeper: Sweeper::default(),
        })
    }

    /// Returns the backend.
    pub fn backend(&self) -> &Arc<dyn Checkpointer> {
        &self.backend
    }

    pub(crate) fn retention(&self) -> Retention {
        self.retention
    }

    pub(super) fn renewer(&self) -> &Renewer {
        &self.renewer
    }

    /// Reads the current state of `thread`, without waiting for a run that has claimed it.
    ///
    /// # Errors
    ///
    /// If the backend fails, or the log is damaged or in a newer format.
    pub async fn load_thread(&self, thread: &ThreadId) -> Result<LoadedThread, CheckpointError> {
        self.refresh_thread(thread, self.cache.get(thread).unwrap_or_default()).await
    }

    /// Caches `loaded` for the next reader or run. Does nothing if the thread does not exist.
    pub fn cache_thread(&self, thread: &ThreadId, loaded: LoadedThread) {
        if loaded.head.is_some() {
            self.cache.insert(thread.clone(), loaded);
        }
    }

    /// Waits until no other run has locked or claimed `thread`, and then reads it.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::Busy`] if the thread is still in use `timeout` after `start_time`, and the errors of
    /// [`load_thread`](Self::load_thread).
    pub async fn lock_thread(
        self: &Arc<Self>,
        thread: &ThreadId,
        start_time: Instant,
        timeout: Duration,
    ) -> Result<LockedThread, CheckpointError> {
        if self.retention.ttl.is_some() {
            self.sweeper.sweep_if_due(&self.backend, start_time);
        }
        let build_busy_error = || CheckpointError::Busy { thread: thread.clone(), waited: timeout };
        let get_remaining_time = || timeout.saturating_sub(start_time.elapsed());

        let lock_guard = self.locks.acquire(thread, get_remaining_time()).await.ok_or_else(build_busy_error)?;
        let mut loaded = self.refresh_thread(thread, self.cache.take(thread).unwrap_or_default()).await?;
        if loaded.status == Some(ThreadStatus::Running) {
            let mut delays = CLAIM_POLL_BACKOFF.build();
            while loaded.status == Some(ThreadStatus::Running) {
                let delay = delays.next().unwrap_or_default().min(get_remaining_time());
                if delay.is_zero() {
                    return Err(build_busy_error());
                }
                Box::pin(tokio::time::sleep(delay)).await;
                loaded = self.refresh_thread(thread, loaded).await?;
            }
        }
        Ok(LockedThread { loaded, thread: thread.clone(), journal: self.clone(), lock_guard })
    }

    /// Returns the state of `thread` at the root checkpoint `id`, or `None` if it has no such checkpoint.
    ///
    /// # Errors
    ///
    /// The errors of [`load_thread`](Self::load_thread).
    pub async fn load_state_at(
        &self,
        thread: &ThreadId,
        id: CheckpointId,
        input: InputCheckpoint,
    ) -> Result<Option<ThreadState>, CheckpointError> {
        history::load_state_at(&*self.backend, thread, id, input).await
    }

    /// Returns a reader of the checkpoints of `thread`. It starts at the record that contains the checkpoint `newest`,
    /// or at the head if `newest` is `None`.
    pub fn read_history(&self, thread: &ThreadId, newest: Option<CheckpointId>) -> HistoryReader {
        HistoryReader::new(SegmentReader::new(self.backend.clone(), thread.clone(), newest.map(|id| id.record)))
    }

    /// Brings `cached` up to date. The one read also covers the records in its tail digest, in order to verify them.
    async fn refresh_thread(&self, thread: &ThreadId, cached: LoadedThread) -> Result<LoadedThread, CheckpointError> {
        let digest = cached.tail_digest;
        let known = cached.head.map(|head| Head { seq: head.seq.saturating_sub(digest.record_count()), ..head });
        let Some(mut log) = read_with_retry(&*self.backend, thread, Span { known, through: None }).await? else {
            return Ok(LoadedThread::default());
        };
        if let Some(cached_head) = cached.head
            && cached_head.life == log.row.head.life
        {
            let overlap_count = log.records.partition_point(|record| record.seq <= cached_head.seq);
            if digest.matches(&log.records[..overlap_count]) {
                log.records.drain(..overlap_count);
            } else if !log.records.first().is_some_and(|record| record.snapshot) {
                // The database lost commits that `cached` includes, so the thread must be loaded from its snapshot.
                return Box::pin(self.refresh_thread(thread, LoadedThread::default())).await;
            }
        }
        cached.apply_log(thread, log)
    }
}

impl LockedThread {
    /// Returns the thread's id.
    pub fn thread(&self) -> &ThreadId {
        &self.thread
    }

    /// Returns the journal that locked the thread.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Returns the thread to the cache and releases the lock, without writing anything.
    pub fn unlock(self) {
        self.journal.cache_thread(&self.thread, self.loaded);
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("retention", &self.retention).finish_non_exhaustive()
    }
}

impl fmt::Debug for LockedThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockedThread").field("thread", &self.thread).finish_non_exhaustive()
    }
}
