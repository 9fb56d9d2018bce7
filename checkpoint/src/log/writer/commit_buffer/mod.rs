//! The state machine of a writer. It is synchronous, and performs no I/O and reads no clock.

#[cfg(test)]
mod tests;

use std::mem;

use bytes::Bytes;

use super::snapshot_policy::SnapshotPolicy;
use crate::{
    backend::{Head, Life, Record, ThreadStatus},
    error::CheckpointError,
    ids::{CheckpointId, ThreadId},
    log::{
        format::{Entry, RecordBuilder, ThreadState},
        loaded_thread::{LoadedThread, compute_load_cost},
        tail_digest::TailDigest,
    },
};

/// The number of buffered steps at which a run must wait for the backend.
const MAX_BUFFERED_STEPS: usize = 32;

/// The number of buffered bytes at which a run must wait for the backend.
const MAX_BUFFERED_BYTES: usize = 16 << 20;

/// Collects a run's entries into records, and tracks which records the backend has stored.
///
/// The caller [appends](Self::append) entries, [takes](Self::take_commit) them as a commit, sends the commit, and
/// [reports the result](Self::handle_commit_result). It may append more entries while a commit is in flight, but must
/// not take another commit.
pub(super) struct CommitBuffer {
    thread: ThreadId,
    /// The fold of every entry, whether stored, in flight or buffered.
    state: ThreadState,
    /// The buffered entries, which the next commit stores.
    next_record: RecordBuilder,
    buffered_step_count: usize,
    /// The thread's new metadata, until the first commit takes it.
    metadata: Option<Bytes>,
    /// The number of the newest record that was taken for sending.
    sent_seq: u64,
    /// The number of the newest record that the backend has acknowledged.
    stored_seq: u64,
    tail_digest: TailDigest,
    snapshot_policy: SnapshotPolicy,
    /// Whether a commit has succeeded. Before that, the run has no claim.
    has_committed: bool,
    /// Whether [`Entry::RunEnded`] was appended.
    has_ended: bool,
    /// The failure that every later append and flush returns.
    failure: Option<CheckpointError>,
}

/// The parts of a [`Commit`](crate::backend::Commit) that depend on the buffered entries.
#[derive(Debug)]
pub(super) struct CommitContent {
    pub(super) after: u64,
    pub(super) record: Record,
    pub(super) status: ThreadStatus,
    pub(super) metadata: Option<Bytes>,
}

/// A change to the run's claim that the caller must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaimEvent {
    /// The run has claimed the thread, and the claim must be renewed from now on.
    Acquired,
    /// Another run has taken over the thread, and this run must stop.
    Lost,
}

impl CommitBuffer {
    /// Creates a buffer that continues the log of `loaded`. The first commit stores `metadata`, if it is `Some`.
    pub(super) fn new(thread: ThreadId, loaded: LoadedThread, metadata: Option<Bytes>) -> Self {
        let head_seq = loaded.head.map_or(0, |head| head.seq);
        Self {
            thread,
            state: loaded.state,
            next_record: if head_seq == 0 { RecordBuilder::for_new_thread() } else { RecordBuilder::default() },
            buffered_step_count: 0,
            metadata,
            sent_seq: head_seq,
            stored_seq: head_seq,
            tail_digest: loaded.tail_digest,
            snapshot_policy: SnapshotPolicy::new(loaded.load_cost),
            has_committed: false,
            has_ended: false,
            failure: None,
        }
    }

    pub(super) fn state(&self) -> &ThreadState {
        &self.state
    }

    pub(super) fn sent_seq(&self) -> u64 {
        self.sent_seq
    }

    pub(super) fn stored_seq(&self) -> u64 {
        self.stored_seq
    }

    /// Returns the number of the record that contains the last appended entry, whether or not it has been sent.
    pub(super) fn appended_seq(&self) -> u64 {
        if self.is_empty() { self.sent_seq } else { self.sent_seq + 1 }
    }

    /// Whether no entry is waiting for the next commit.
    pub(super) fn is_empty(&self) -> bool {
        self.next_record.is_empty()
    }

    /// Whether so much is buffered that the run must wait for the backend.
    pub(super) fn is_full(&self) -> bool {
        self.buffered_step_count >= MAX_BUFFERED_STEPS || self.next_record.len() >= MAX_BUFFERED_BYTES
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Returns the recorded failure, if there is one.
    pub(super) fn check_failure(&self) -> Result<(), CheckpointError> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Counts one step towards the limit of [`is_full`](Self::is_full).
    pub(super) fn count_step(&mut self) {
        self.buffered_step_count += 1;
    }

    /// Adds `entry` to the next commit, and applies it to the state.
    ///
    /// For a checkpoint, this sets the id, the parent and the creation time from `get_time_ms`, and returns the id. For
    /// other entries it returns the default id.
    pub(super) fn append(
        &mut self,
        mut entry: Entry,
        get_time_ms: impl FnOnce() -> u64,
    ) -> Result<CheckpointId, CheckpointError> {
        self.check_failure()?;
        if self.has_ended {
            return Err(CheckpointError::ClaimLost { thread: self.thread.clone() });
        }
        let mut id = CheckpointId::default();
        match &mut entry {
            Entry::Checkpoint { subgraph_path, checkpoint, .. } => {
                let graph = self.state.root.get_subgraph(subgraph_path);
                let last_id = graph.and_then(|graph| graph.checkpoint.as_ref()).map(|last| last.id);
                let number = last_id.map_or(1, |last_id| last_id.number.saturating_add(1));
                id = CheckpointId { record: self.sent_seq + 1, number };
                checkpoint.id = id;
                checkpoint.parent = checkpoint.parent.or(last_id);
                checkpoint.created_at_ms = get_time_ms();
            }
            Entry::RunEnded { .. } => self.has_ended = true,
            _ => {}
        }
        if let Err(error) = self.encode_and_apply(entry) {
            // The record and the state may disagree after a partial failure, so nothing more may be committed.
            self.failure = Some(error.clone());
            return Err(error);
        }
        Ok(id)
    }

    fn encode_and_apply(&mut self, entry: Entry) -> Result<(), CheckpointError> {
        if self.is_empty() && self.snapshot_policy.is_evaluation_due() {
            self.evaluate_snapshot()?;
        }
        self.next_record.push(&entry)?;
        self.state.apply(&self.thread, entry)
    }

    /// Starts the next record with a snapshot, if the policy calls for one.
    fn evaluate_snapshot(&mut self) -> Result<(), CheckpointError> {
        let mut snapshot_size = self.state.estimate_size();
        if self.snapshot_policy.should_snapshot(snapshot_size) {
            // The estimate only avoids needless encoding. The real size decides, because an estimate that is too low
            // would otherwise put a snapshot in every commit.
            let snapshot = RecordBuilder::with_snapshot(self.state.clone())?;
            snapshot_size = snapshot.len();
            if self.snapshot_policy.should_snapshot(snapshot_size) {
                self.next_record = snapshot;
                self.snapshot_policy.reset_load_cost();
            }
        }
        self.snapshot_policy.schedule_evaluation(snapshot_size);
        Ok(())
    }

    /// Removes the buffered entries, and returns them as the content of the next commit.
    pub(super) fn take_commit(&mut self) -> CommitContent {
        self.sent_seq += 1;
        self.buffered_step_count = 0;
        let builder = mem::take(&mut self.next_record);
        if builder.has_unique_entry() {
            self.tail_digest.reset();
        }
        let record = builder.build(self.sent_seq);
        self.tail_digest.add_record(&record);
        self.snapshot_policy.add_load_cost(compute_load_cost(&record));
        CommitContent {
            after: self.stored_seq,
            record,
            status: self.state.end_status.unwrap_or(ThreadStatus::Running),
            metadata: self.metadata.take(),
        }
    }

    /// Discards everything that is not stored, and returns a commit that only ends the run with `error`. Returns `None`
    /// if the run never claimed the thread.
    pub(super) fn take_release_commit(&mut self, error: &CheckpointError) -> Option<CommitContent> {
        self.next_record = RecordBuilder::default();
        self.sent_seq = self.stored_seq;
        self.metadata = None;
        if !self.has_committed {
            return None;
        }
        let status = ThreadStatus::Failed;
        self.next_record.push(&Entry::RunEnded { status, error: Some(error.to_string()) }).ok()?;
        Some(CommitContent { status, ..self.take_commit() })
    }

    /// Records the result of the commit in flight.
    pub(super) fn handle_commit_result(&mut self, result: Result<(), CheckpointError>) -> Option<ClaimEvent> {
        if let Err(error) = result {
            return self.record_failure(error);
        }
        self.stored_seq = self.sent_seq;
        let is_first_commit = !self.has_committed;
        self.has_committed = true;
        if is_first_commit && !self.has_ended { Some(ClaimEvent::Acquired) } else { None }
    }

    /// Makes every later append and flush fail.
    pub(super) fn record_failure(&mut self, error: CheckpointError) -> Option<ClaimEvent> {
        let is_claim_lost = match error {
            // A conflict on the first commit means that another run claimed the thread first. The caller may retry.
            CheckpointError::Conflict { .. } => self.has_committed,
            CheckpointError::ClaimLost { .. } => true,
            _ => false,
        };
        if is_claim_lost {
            self.failure = Some(CheckpointError::ClaimLost { thread: self.thread.clone() });
            Some(ClaimEvent::Lost)
        } else {
            self.failure = Some(error);
            None
        }
    }

    /// Moves the state out, for the cache. Every appended entry must have been stored.
    pub(super) fn take_loaded_thread(&mut self, life: Life) -> LoadedThread {
        LoadedThread {
            state: mem::take(&mut self.state),
            head: Some(Head { life, seq: self.stored_seq }),
            load_cost: self.snapshot_policy.load_cost(),
            tail_digest: self.tail_digest,
            // Every read of a cached thread replaces these two from the thread's row.
            status: None,
            metadata: Bytes::new(),
            cached_state: None,
        }
    }
}
