//! Retries backend calls while the database is unavailable.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::{
    backend::{Checkpointer, Commit, Head, Log, Renewal, Span, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
};

/// How long a call is retried. It is long enough for a database to restart or fail over.
const RETRY_TIMEOUT: Duration = Duration::from_secs(8);

/// Calls [`Checkpointer::read`], with retries.
pub(crate) async fn read_with_retry(
    backend: &dyn Checkpointer,
    thread: &ThreadId,
    span: Span,
) -> Result<Option<Log>, CheckpointError> {
    call_with_retry(|| backend.read(thread, span)).await
}

/// Runs `call`, which must be idempotent, and retries it while it fails with [`CheckpointError::Unavailable`].
pub(crate) async fn call_with_retry<T, F>(mut call: impl FnMut() -> F) -> Result<T, CheckpointError>
where
    F: Future<Output = Result<T, CheckpointError>>,
{
    match call().await {
        // Boxing the rare path keeps the caller's future small.
        Err(CheckpointError::Unavailable { .. }) => Box::pin(retry_with_backoff(call)).await,
        result => result,
    }
}

/// Stores `commit` at most once, with retries. [`CheckpointError::Conflict`] guarantees that it was not stored.
pub(crate) async fn commit_with_retry(backend: &dyn Checkpointer, commit: &Commit) -> Result<(), CheckpointError> {
    match backend.commit(commit).await {
        Err(CheckpointError::Unavailable { .. }) => {
            Box::pin(retry_with_backoff(|| resend_commit(backend, commit))).await
        }
        result => result,
    }
}

/// Sends `commit` after an attempt whose outcome is unknown.
///
/// If the earlier attempt was stored and only its reply was lost, it moved the head, and this attempt conflicts with
/// it. After a conflict, this function therefore reads the log to find out which writer moved the head.
async fn resend_commit(backend: &dyn Checkpointer, commit: &Commit) -> Result<(), CheckpointError> {
    let conflict = match backend.commit(commit).await {
        Err(conflict @ CheckpointError::Conflict { .. }) => conflict,
        result => return result,
    };
    let Some(sent_record) = commit.records.last() else { return Err(conflict) };
    let previous_head = Head { life: commit.life, seq: sent_record.seq - 1 };
    let span = Span { known: Some(previous_head), through: Some(sent_record.seq) };
    let log = match backend.read(&commit.thread, span).await? {
        Some(log) if log.row.head.life == commit.life => log,
        _ => return Err(conflict),
    };

    let stored_record = log.records.last();
    let bytes_match = stored_record == Some(sent_record);
    let was_stored = if commit.status == ThreadStatus::Running {
        // Two callers may send the same answer under the same run id, so equal bytes do not identify the writer. The
        // claim does.
        let renewal = Renewal { thread: commit.thread.clone(), claim: commit.claim, lease: commit.lease };
        log.row.head.seq == sent_record.seq && backend.renew(&[renewal]).await? == [true]
    } else {
        // A commit that creates the thread chose the life, so a matching life is enough.
        bytes_match || commit.after == 0
    };
    if was_stored {
        return Ok(());
    }
    if !bytes_match && stored_record.is_some_and(|record| !record.snapshot) {
        return Err(conflict);
    }
    // The thread was taken over or pruned, possibly after the earlier attempt was stored. Reporting a conflict would
    // make the run start again and apply its input twice.
    Err(CheckpointError::ClaimLost { thread: commit.thread.clone() })
}

async fn retry_with_backoff<T, F>(call: impl FnMut() -> F) -> Result<T, CheckpointError>
where
    F: Future<Output = Result<T, CheckpointError>>,
{
    let start_time = tokio::time::Instant::now();
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(500))
        .with_jitter()
        .without_max_times();
    call.retry(backoff)
        .when(|error| matches!(error, CheckpointError::Unavailable { .. }) && start_time.elapsed() < RETRY_TIMEOUT)
        .await
}
