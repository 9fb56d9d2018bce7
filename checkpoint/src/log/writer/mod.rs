//! Stores a run's entries in order, under the run's claim.
//!
//! [`CommitBuffer`] decides what each commit contains. [`Writer`] adds the lock, the clock and the backend calls.

mod commit_buffer;
mod snapshot_policy;

use std::{
    any::Any,
    fmt,
    sync::Arc,
    time::{Instant, UNIX_EPOCH},
};

use bytes::Bytes;
use commit_buffer::{ClaimEvent, CommitBuffer, CommitContent};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{
    format::{Entry, ThreadState},
    journal::{Journal, LockedThread, Retention},
    loaded_thread::CachedState,
    retry::commit_with_retry,
    thread_lock::ThreadLockGuard,
};
use crate::{
    backend::{Checkpointer, ClaimId, Commit, Life, ThreadStatus, background},
    error::CheckpointError,
    ids::{CheckpointId, ThreadId},
};

/// When a run waits for its backend to store its progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Durability {
    /// Each step is stored before the next one starts. A crash repeats only the tasks that were running.
    #[default]
    Sync,
    /// Steps are stored while later steps run. A crash repeats at most 64 steps, including their durable tasks.
    Async,
    /// The run waits only for its first and last commits, and whenever 16 MiB are buffered. A crash repeats the run
    /// from its input, or from the last such commit.
    Exit,
}

/// Writes the entries of one run to its thread.
///
/// # Cancel safety
///
/// Every method is cancel safe. If a future is dropped while a commit is in flight, the next flush completes that
/// commit.
pub struct Writer {
    journal: Arc<Journal>,
    backend: Arc<BackendHandle>,
    retention: Retention,
    thread: ThreadId,
    life: Life,
    claim: ClaimId,
    durability: Durability,
    claim_lost: CancellationToken,
    inner: Mutex<WriterInner>,
}

/// Gives a run its own reference count for the backend. Each commit clones it, and cloning the journal's `Arc` instead
/// would make all cores contend for one counter.
struct BackendHandle(Arc<dyn Checkpointer>);

type CommitFuture = BoxFuture<'static, Result<(), CheckpointError>>;

struct WriterInner {
    buffer: CommitBuffer,
    /// The commit that is being sent. It is shared, so that any flush can drive it to completion.
    in_flight: Option<Shared<CommitFuture>>,
    has_background_flush: bool,
    /// `None` once the writer is closed.
    lock_guard: Option<ThreadLockGuard>,
}

impl LockedThread {
    /// Creates the writer of a run. It cancels `claim_lost` if the run loses its claim. If `metadata` is `Some`, the
    /// first commit replaces the thread's metadata with it.
    pub fn into_writer(
        self,
        durability: Durability,
        claim_lost: CancellationToken,
        metadata: Option<Bytes>,
    ) -> Arc<Writer> {
        let Self { loaded, thread, journal, lock_guard } = self;
        let life = loaded.head.map_or_else(Life::random, |head| head.life);
        let inner = WriterInner {
            buffer: CommitBuffer::new(thread.clone(), loaded, metadata),
            in_flight: None,
            has_background_flush: false,
            lock_guard: Some(lock_guard),
        };
        Arc::new(Writer {
            backend: Arc::new(BackendHandle(journal.backend().clone())),
            retention: journal.retention(),
            journal,
            thread,
            life,
            claim: ClaimId::random(),
            durability,
            claim_lost,
            inner: Mutex::new(inner),
        })
    }
}

impl Writer {
    /// Returns the thread's id.
    pub fn thread(&self) -> &ThreadId {
        &self.thread
    }

    /// Returns the thread's life.
    pub fn life(&self) -> Life {
        self.life
    }

    /// Whether an append or a commit has failed. Every later append returns that failure.
    pub fn has_failed(&self) -> bool {
        self.inner.lock().buffer.has_failed()
    }

    /// Calls `read` with the thread's state, which includes the entries that are not stored yet. The writer is locked
    /// during the call, so `read` must not use the writer.
    pub fn with_state<R>(&self, read: impl FnOnce(&ThreadState) -> R) -> R {
        read(self.inner.lock().buffer.state())
    }

    /// Adds `entry` to the next commit. For a checkpoint, this sets the id, the parent and the creation time, and
    /// returns the id. For other entries it returns the default id.
    ///
    /// # Errors
    ///
    /// If an earlier append or commit failed, the run has ended, or the entry's changes do not match the state.
    pub fn append(&self, entry: Entry) -> Result<CheckpointId, CheckpointError> {
        self.append_to_buffer(&mut self.inner.lock().buffer, entry)
    }

    /// [Appends](Self::append) `entry` if `check` accepts the thread's state. The writer is locked from the check until
    /// the append, so no other entry can come between them, and `check` must not use the writer.
    ///
    /// # Errors
    ///
    /// The error of `check`, or those of [`append`](Self::append).
    pub fn append_if<E: From<CheckpointError>>(
        &self,
        entry: Entry,
        check: impl FnOnce(&ThreadState) -> Result<(), E>,
    ) -> Result<CheckpointId, E> {
        let mut inner = self.inner.lock();
        check(inner.buffer.state())?;
        Ok(self.append_to_buffer(&mut inner.buffer, entry)?)
    }

    fn append_to_buffer(&self, buffer: &mut CommitBuffer, entry: Entry) -> Result<CheckpointId, CheckpointError> {
        let id = buffer.append(entry, get_unix_time_ms)?;
        if buffer.has_ended() {
            // The last commit releases the claim, and a renewal that ran after it would report the claim as lost.
            self.journal.renewer().unregister_claim(self.claim);
        }
        Ok(id)
    }

    /// Checks that the run still has its claim. Call this before a side effect, because a process that was suspended
    /// may have lost the claim without noticing.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::ClaimLost`] if another run has taken over the thread, or the error of the backend.
    pub async fn confirm_claim(&self) -> Result<(), CheckpointError> {
        let renewer = self.journal.renewer();
        let Some(confirmed_at) = renewer.get_confirmed_at(self.claim) else { return Ok(()) };
        let result = renewer.confirm_claim(self.claim, &self.thread, confirmed_at).await;
        if let Err(error) = &result {
            // Recording the failure stops a retry or an error handler from continuing without the claim.
            let buffer = &mut self.inner.lock().buffer;
            let event = buffer.record_failure(error.clone());
            self.handle_claim_event(buffer, event);
        }
        result
    }

    /// [Flushes](Self::flush) if the run's [`Durability`] requires it. Call this after each step and each durable task.
    ///
    /// # Errors
    ///
    /// The errors of [`flush`](Self::flush).
    pub async fn flush_if_due(self: &Arc<Self>) -> Result<(), CheckpointError> {
        if self.durability != Durability::Sync {
            let mut inner = self.inner.lock();
            if self.durability == Durability::Async {
                inner.buffer.count_step();
                if !inner.has_background_flush {
                    inner.has_background_flush = true;
                    tokio::spawn(self.clone().flush_until_empty());
                }
            }
            if !inner.buffer.has_ended() && !inner.buffer.is_full() {
                return Ok(());
            }
        }
        self.flush().await
    }

    async fn flush_until_empty(self: Arc<Self>) {
        // The buffer records a failure, and the run's next append returns it.
        while self.flush().await.is_ok() {
            let mut inner = self.inner.lock();
            if inner.buffer.is_empty() {
                inner.has_background_flush = false;
                return;
            }
        }
    }

    /// Waits until every entry that was appended before this call is stored.
    ///
    /// # Errors
    ///
    /// [`CheckpointError::Conflict`] if this is the run's first commit and another run claimed the thread first,
    /// [`CheckpointError::ClaimLost`] if another run took over later, or the error of the backend.
    pub async fn flush(&self) -> Result<(), CheckpointError> {
        let mut target_seq = None;
        while let Some((seq, commit)) = self.send_commits(&mut target_seq)? {
            let result = commit.await;
            let mut inner = self.inner.lock();
            // Several flushes may await the same commit, and only the first to finish reports its result.
            if inner.buffer.sent_seq() == seq && inner.in_flight.take().is_some() {
                self.handle_commit_result(&mut inner.buffer, result);
            }
        }
        Ok(())
    }

    /// Sends commits until record `target_seq` is stored, and then returns `None`. If a commit does not complete
    /// immediately, this returns its record number and the future to await instead.
    ///
    /// A `target_seq` of `None` is set to the record of the last appended entry, which saves the caller a lock.
    fn send_commits(
        &self,
        target_seq: &mut Option<u64>,
    ) -> Result<Option<(u64, Shared<CommitFuture>)>, CheckpointError> {
        let mut inner = self.inner.lock();
        let target_seq = *target_seq.get_or_insert(inner.buffer.appended_seq());
        while inner.buffer.stored_seq() < target_seq {
            inner.buffer.check_failure()?;
            if let Some(in_flight) = &inner.in_flight {
                return Ok(Some((inner.buffer.sent_seq(), in_flight.clone())));
            }
            let commit = self.build_commit(inner.buffer.take_commit());
            let retains_claim = commit.status == ThreadStatus::Running;
            let backend = self.backend.clone();
            let mut future = async move { commit_with_retry(&*backend.0, &commit).await }.boxed();
            // Polling once here avoids allocating a shared future for a backend that completes immediately.
            match (&mut future).now_or_never() {
                Some(result) => self.handle_commit_result(&mut inner.buffer, result),
                None if retains_claim => inner.in_flight = Some(self.add_claim_confirmation(future).shared()),
                None => inner.in_flight = Some(future.shared()),
            }
        }
        Ok(None)
    }

    /// Extends `commit` so that it confirms the claim when it completes. A commit renews the lease as of the time when
    /// it was sent, so the lease may have expired if the reply is processed much later.
    fn add_claim_confirmation(&self, commit: CommitFuture) -> CommitFuture {
        let renewer = self.journal.renewer().clone();
        let claim = self.claim;
        let thread = self.thread.clone();
        let sent_at = Instant::now();
        Box::pin(async move {
            commit.await?;
            renewer.confirm_claim(claim, &thread, sent_at).await
        })
    }

    fn build_commit(&self, CommitContent { after, record, status, metadata }: CommitContent) -> Commit {
        Commit {
            thread: self.thread.clone(),
            life: self.life,
            after,
            records: vec![record],
            claim: self.claim,
            status,
            lease: self.retention.lease,
            metadata,
            ttl: self.retention.ttl,
        }
    }

    fn handle_commit_result(&self, buffer: &mut CommitBuffer, result: Result<(), CheckpointError>) {
        let event = buffer.handle_commit_result(result);
        self.handle_claim_event(buffer, event);
    }

    fn handle_claim_event(&self, buffer: &mut CommitBuffer, event: Option<ClaimEvent>) {
        match event {
            Some(ClaimEvent::Acquired) => {
                let renewer = self.journal.renewer();
                if let Err(error) = renewer.register_claim(self.claim, self.thread.clone(), self.claim_lost.clone()) {
                    buffer.record_failure(error);
                }
            }
            Some(ClaimEvent::Lost) => self.claim_lost.cancel(),
            None => {}
        }
    }

    /// Appends [`Entry::RunEnded`] with `status` and `error` unless the run has already ended, stores the remaining
    /// entries, and unlocks the thread.
    ///
    /// `decoded_state` is the root graph's state at its newest checkpoint, which is cached for the next run.
    ///
    /// # Errors
    ///
    /// If the last commit fails, or an earlier append or commit failed.
    pub async fn close(
        &self,
        status: ThreadStatus,
        error: Option<String>,
        decoded_state: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<(), CheckpointError> {
        // This fails only if the run has already ended, which is valid, or with a failure that is reported below.
        let _ = self.append(Entry::RunEnded { status, error });
        let result = self.flush().await.and_then(|()| self.inner.lock().buffer.check_failure());
        self.journal.renewer().unregister_claim(self.claim);
        match &result {
            Ok(()) => {
                let mut loaded = self.inner.lock().buffer.take_loaded_thread(self.life);
                loaded.cached_state = decoded_state.map(|state| CachedState { state, unapplied_changes: Vec::new() });
                self.journal.cache_thread(&self.thread, loaded);
            }
            Err(error @ CheckpointError::Backend { .. }) => Box::pin(self.release_claim(error)).await,
            Err(_) => {}
        }
        self.inner.lock().lock_guard = None;
        result
    }

    /// Releases the claim after a reachable backend rejected a commit with `error`, so that the next run does not have
    /// to wait for the lease to expire.
    async fn release_claim(&self, error: &CheckpointError) {
        let Some(content) = self.inner.lock().buffer.take_release_commit(error) else { return };
        if let Err(error) = self.backend.0.commit(&self.build_commit(content)).await {
            tracing::warn!(%error, "could not release a claim; the thread stays claimed until the lease expires");
        }
    }

    /// [Closes](Self::close) a run whose future was dropped. The background runtime completes the commit.
    pub fn abort(self: Arc<Self>, status: ThreadStatus, error: Option<String>) {
        let Ok(runtime) = background() else { return };
        let mut close_future = Box::pin(async move {
            if let Err(error) = self.close(status, error, None).await {
                tracing::warn!(%error, "could not store the end of a dropped run");
            }
        });
        // The first poll appends `RunEnded`. It happens here, so that no task of the run can append after this call.
        let _runtime_context = runtime.enter();
        if (&mut close_future).now_or_never().is_none() {
            runtime.spawn(close_future);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.journal.renewer().unregister_claim(self.claim);
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("thread", &self.thread).finish_non_exhaustive()
    }
}

fn get_unix_time_ms() -> u64 {
    let elapsed = UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
}
