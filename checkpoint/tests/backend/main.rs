//! The in-memory backend, and the ability of the conformance suite to detect faulty backends.

use futures_util::FutureExt;
use superstep_checkpoint::{
    CheckpointError, Checkpointer, MemoryCheckpointer, ThreadId, async_trait,
    backend::{ClaimId, Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
    suite,
};

#[test]
fn memory_passes_the_suite() {
    suite::run(async || MemoryCheckpointer::new()).unwrap();
}

#[test]
fn memory_commit_completes_on_first_poll_and_is_visible_to_clones() {
    let memory = MemoryCheckpointer::new();
    let commit = suite::commit("t", 1, 10);
    memory.clone().commit(&commit).now_or_never().unwrap().unwrap();
    let log = memory.read(&commit.thread, Span::default()).now_or_never().unwrap().unwrap().unwrap();
    assert_eq!(log.records, commit.records);
}

#[test]
fn suite_detects_a_commit_that_ignores_claims() {
    let failures = suite::run(async || FaultyCheckpointer::new(Fault::IgnoresClaims)).unwrap_err();
    assert!(failures.cases().any(|case| case == "live_claim_rejects_other_writers"), "{failures}");
}

#[test]
fn suite_detects_a_commit_that_ignores_the_head() {
    let failures = suite::run(async || FaultyCheckpointer::new(Fault::IgnoresHead)).unwrap_err();
    for expected in ["expired_claim_can_be_taken_over", "exactly_one_concurrent_commit_succeeds"] {
        assert!(failures.cases().any(|case| case == expected), "{failures}");
    }
}

enum Fault {
    IgnoresClaims,
    IgnoresHead,
}

/// Omits one of the two fencing conditions of `commit`.
struct FaultyCheckpointer {
    inner: MemoryCheckpointer,
    fault: Fault,
}

impl FaultyCheckpointer {
    fn new(fault: Fault) -> Self {
        Self { inner: MemoryCheckpointer::new(), fault }
    }
}

const SHARED_CLAIM: ClaimId = ClaimId([0; 16]);

#[async_trait]
impl Checkpointer for FaultyCheckpointer {
    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let mut commit = commit.clone();
        match (&self.fault, self.read(&commit.thread, Span::default()).await?) {
            (Fault::IgnoresClaims, _) => commit.claim = SHARED_CLAIM,
            (Fault::IgnoresHead, Some(log)) => {
                commit.life = log.row.head.life;
                commit.after = log.row.head.seq;
            }
            (Fault::IgnoresHead, None) => {}
        }
        self.inner.commit(&commit).await
    }

    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        self.inner.read(thread, span).await
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        self.inner.renew(claims).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.inner.compact(thread, life, snapshot).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        self.inner.list(query).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.inner.delete(thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.inner.sweep().await
    }
}
