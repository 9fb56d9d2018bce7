//! Observes a worker's tasks and commits, and reports them to the coordinator.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use superstep::{
    ThreadId,
    checkpoint::{
        CheckpointError, Checkpointer, async_trait,
        backend::{ClaimId, Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
    },
};

use crate::report::{Report, ResultToken};

/// Tracks the commits of one process, and sends that process's reports.
#[derive(Clone)]
pub(crate) struct CommitObserver {
    /// `None` if the observer sends no reports.
    last_commits: Option<Arc<Mutex<HashMap<ThreadId, LastCommit>>>>,
}

/// The newest record that this process has committed to a thread.
#[derive(Clone, Copy)]
struct LastCommit {
    claim: ClaimId,
    seq: u64,
}

impl CommitObserver {
    /// Creates the observer of a worker process.
    pub(crate) fn enabled() -> Self {
        Self { last_commits: Some(Arc::default()) }
    }

    /// Creates an observer that sends no reports, for the graphs in the coordinator's process.
    pub(crate) fn disabled() -> Self {
        Self { last_commits: None }
    }

    /// Reports the start of a task, sleeps for a few milliseconds in place of real work, and returns a new result.
    pub(crate) async fn simulate_task(&self, thread: &ThreadId, turn: u32, name: &str) -> ResultToken {
        let task_name = format!("turn{turn}/{name}");
        let token = ResultToken::generate(&task_name);
        if let Some(last_commit) = self.get_last_commit(thread) {
            Report::TaskStarted { thread: thread.clone(), task_name, last_commit_seq: last_commit.seq }.send();
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..6))).await;
        token
    }

    pub(crate) fn report_returned_result(&self, thread: &ThreadId, token: &ResultToken) {
        if self.last_commits.is_some() {
            Report::ResultReturned { thread: thread.clone(), token: token.clone() }.send();
        }
    }

    fn report_commit(&self, commit: &Commit) {
        for record in &commit.records {
            if let Some(mut last_commits) = self.lock_last_commits() {
                last_commits.insert(commit.thread.clone(), LastCommit { claim: commit.claim, seq: record.seq });
            }
            for token in ResultToken::find_all(&record.bytes) {
                Report::ResultSaved { thread: commit.thread.clone(), token, record_seq: record.seq }.send();
            }
        }
    }

    fn get_last_commit(&self, thread: &ThreadId) -> Option<LastCommit> {
        self.lock_last_commits()?.get(thread).copied()
    }

    fn lock_last_commits(&self) -> Option<MutexGuard<'_, HashMap<ThreadId, LastCommit>>> {
        Some(self.last_commits.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A checkpointer that reports each commit that `backend` acknowledges.
pub(crate) struct ObservedCheckpointer {
    pub(crate) backend: Arc<dyn Checkpointer>,
    pub(crate) observer: CommitObserver,
    /// Disables fencing: a run that has lost its claim sees its commits and renewals succeed, although nothing is
    /// stored.
    pub(crate) break_fence: bool,
}

#[async_trait]
impl Checkpointer for ObservedCheckpointer {
    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let last_commit = self.observer.get_last_commit(&commit.thread);
        let had_claim = last_commit.is_some_and(|last_commit| last_commit.claim == commit.claim);
        match self.backend.commit(commit).await {
            Err(CheckpointError::Conflict { .. }) if self.break_fence && had_claim => {}
            result => result?,
        }
        self.observer.report_commit(commit);
        Ok(())
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        Ok(self.backend.renew(claims).await?.into_iter().map(|is_renewed| is_renewed || self.break_fence).collect())
    }

    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        self.backend.read(thread, span).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.backend.compact(thread, life, snapshot).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        self.backend.list(query).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.backend.delete(thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.backend.sweep().await
    }
}
