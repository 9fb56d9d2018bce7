//! An in-memory backend that counts its I/O, and can inject failures and delays.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use superstep_checkpoint::{
    CheckpointError, Checkpointer, MemoryCheckpointer, ThreadId, async_trait,
    backend::{Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};
use tokio::sync::RwLock;

#[derive(Clone, Default)]
pub(crate) struct InstrumentedBackend {
    pub(crate) memory: MemoryCheckpointer,
    /// While this is write-locked, commits block before they take effect.
    pub(crate) before_commit: Arc<RwLock<()>>,
    /// While this is write-locked, commits take effect but do not return.
    pub(crate) after_commit: Arc<RwLock<()>>,
    state: Arc<Mutex<BackendState>>,
}

#[derive(Default)]
pub(crate) struct BackendState {
    /// The total number of reads, commits and compactions.
    pub(crate) calls: usize,
    pub(crate) commits: usize,
    pub(crate) bytes_written: usize,
    pub(crate) records_read: usize,
    pub(crate) bytes_read: usize,
    pub(crate) renewals: usize,
    pub(crate) swept: usize,
    pub(crate) fault: Option<Fault>,
    pub(crate) renewals_fail: bool,
    last_claim: Option<Renewal>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    /// The 1-based number of the call that fails.
    pub(crate) call_number: usize,
    pub(crate) takes_effect: bool,
    pub(crate) kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FaultKind {
    /// The connection drops for one call.
    Transient,
    /// The database rejects one call with a permanent error.
    Rejection,
    /// This call and all later calls fail. This also simulates a process crash.
    Outage,
}

impl InstrumentedBackend {
    /// Returns a backend that shares the stored threads but has its own counters and faults, like a second process.
    pub(crate) fn create_peer(&self) -> Self {
        Self { memory: self.memory.clone(), ..Self::default() }
    }

    pub(crate) fn lock_state(&self) -> MutexGuard<'_, BackendState> {
        self.state.lock()
    }

    /// Injects a fault into a later read, commit or compaction. `calls_from_now` is 1 for the next call. If
    /// `takes_effect` is `true`, the backend executes that call before it returns the error.
    pub(crate) fn fail_call(&self, calls_from_now: usize, takes_effect: bool, kind: FaultKind) {
        let mut state = self.lock_state();
        state.fault = Some(Fault { call_number: state.calls + calls_from_now, takes_effect, kind });
    }

    /// Expires the lease of the last claim that was committed through this backend.
    pub(crate) async fn expire_claim(&self) {
        let claim = self.lock_state().last_claim.clone().map(|claim| Renewal { lease: Duration::ZERO, ..claim });
        self.memory.renew(claim.as_slice()).await.unwrap();
    }

    async fn run_with_faults<T>(
        &self,
        call: impl Future<Output = Result<T, CheckpointError>>,
    ) -> Result<T, CheckpointError> {
        let (number, fault) = {
            let mut state = self.lock_state();
            state.calls += 1;
            (state.calls, state.fault)
        };
        let applies = |fault: &Fault| {
            number == fault.call_number || (number > fault.call_number && fault.kind == FaultKind::Outage)
        };
        let Some(fault) = fault.filter(applies) else { return call.await };
        if fault.takes_effect && number == fault.call_number {
            call.await?;
        }
        Err(match fault.kind {
            FaultKind::Rejection => CheckpointError::backend("use the database", "the disk is full"),
            FaultKind::Transient | FaultKind::Outage => {
                CheckpointError::unavailable("use the database", "the connection was closed")
            }
        })
    }
}

#[async_trait]
impl Checkpointer for InstrumentedBackend {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        let log = self.run_with_faults(self.memory.read(thread, span)).await?;
        for record in log.iter().flat_map(|log| &log.records) {
            let mut state = self.lock_state();
            state.records_read += 1;
            state.bytes_read += record.bytes.len();
        }
        Ok(log)
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        drop(self.before_commit.read().await);
        let stored = self.run_with_faults(async {
            self.memory.commit(commit).await?;
            let mut state = self.lock_state();
            state.commits += 1;
            state.bytes_written += commit.records.iter().map(|record| record.bytes.len()).sum::<usize>();
            state.last_claim =
                Some(Renewal { thread: commit.thread.clone(), claim: commit.claim, lease: commit.lease });
            Ok(())
        });
        let result = stored.await;
        drop(self.after_commit.read().await);
        result
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        let fails = self.lock_state().renewals_fail;
        let results = if fails {
            Err(CheckpointError::backend("renew claims", "the database is unreachable"))
        } else {
            self.memory.renew(claims).await
        };
        self.lock_state().renewals += 1;
        results
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.run_with_faults(self.memory.compact(thread, life, snapshot)).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        self.memory.list(query).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.memory.delete(thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        let swept = self.memory.sweep().await?;
        self.lock_state().swept += swept;
        Ok(swept)
    }
}
