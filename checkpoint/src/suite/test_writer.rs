//! A minimal writer of one thread, which tracks the head so that cases can build valid commits.

use std::time::Duration;

use super::support::{Backend, LONG_DURATION, build_record};
use crate::{
    backend::{ClaimId, Commit, Head, Life, Log, Record, Renewal, Span, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
};

#[derive(Clone)]
pub(super) struct TestWriter {
    pub(super) db: Backend,
    pub(super) thread: ThreadId,
    pub(super) head: Head,
    pub(super) claim: ClaimId,
    pub(super) lease: Duration,
    pub(super) ttl: Option<Duration>,
}

impl TestWriter {
    /// Creates a writer whose first commit creates `thread`.
    pub(super) fn new(db: &Backend, thread: impl Into<ThreadId>) -> Self {
        let head = Head { life: Life::random(), seq: 0 };
        Self { db: db.clone(), thread: thread.into(), head, claim: ClaimId::random(), lease: LONG_DURATION, ttl: None }
    }

    pub(super) fn with_lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    pub(super) fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Returns a writer with the same head and a different claim.
    pub(super) fn create_competitor(&self) -> Self {
        Self { head: self.head, ..Self::new(&self.db, &self.thread) }
    }

    /// Returns a commit of the record after the head, without sending it.
    pub(super) fn build_next_commit(&self, status: ThreadStatus) -> Commit {
        let record = Record { snapshot: self.head.seq == 0, ..build_record(self.head.seq + 1) };
        self.build_commit(vec![record], status)
    }

    pub(super) fn build_commit(&self, records: Vec<Record>, status: ThreadStatus) -> Commit {
        Commit {
            thread: self.thread.clone(),
            life: self.head.life,
            after: self.head.seq,
            records,
            claim: self.claim,
            status,
            lease: self.lease,
            metadata: None,
            ttl: self.ttl,
        }
    }

    /// Sends `commit`, and advances `self.head` if it succeeds.
    pub(super) async fn send_commit(&mut self, commit: Commit) -> Result<(), CheckpointError> {
        self.db.commit(&commit).await?;
        self.head.seq = commit.records.last().expect("the commit has no records").seq;
        Ok(())
    }

    pub(super) async fn try_commit_status(&mut self, status: ThreadStatus) -> Result<(), CheckpointError> {
        self.send_commit(self.build_next_commit(status)).await
    }

    pub(super) async fn commit_status(&mut self, status: ThreadStatus) {
        self.try_commit_status(status).await.expect("`commit` failed");
    }

    /// Commits the next record with `status`, and returns the writer.
    pub(super) async fn with_commit(mut self, status: ThreadStatus) -> Self {
        self.commit_status(status).await;
        self
    }

    pub(super) async fn commit_records(&mut self, records: Vec<Record>) {
        self.send_commit(self.build_commit(records, ThreadStatus::Idle)).await.expect("`commit` failed");
    }

    pub(super) fn build_renewal(&self, lease: Duration) -> Renewal {
        Renewal { thread: self.thread.clone(), claim: self.claim, lease }
    }

    pub(super) async fn renew(&self, lease: Duration) -> bool {
        self.db.renew(&[self.build_renewal(lease)]).await.expect("`renew` failed")[0]
    }

    pub(super) async fn read(&self, span: Span) -> Option<Log> {
        self.db.read(&self.thread, span).await.expect("`read` failed")
    }

    pub(super) async fn exists(&self) -> bool {
        self.read(Span::default()).await.is_some()
    }

    pub(super) async fn read_log(&self) -> Log {
        self.read(Span::default()).await.expect("`read` did not find the thread")
    }

    pub(super) async fn read_status(&self) -> ThreadStatus {
        self.read_log().await.row.status
    }

    /// Returns the numbers of the records in the span that `known` and `through` select.
    pub(super) async fn read_seqs(&self, known: Option<u64>, through: Option<u64>) -> Vec<u64> {
        let known = known.map(|seq| Head { seq, ..self.head });
        let log = self.read(Span { known, through }).await.expect("`read` did not find the thread");
        assert_eq!(log.row.head, self.head, "`read` must return the current row for every span");
        log.records.iter().map(|record| record.seq).collect()
    }
}
