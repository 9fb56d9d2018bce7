//! Reads a log in segments. A segment is a snapshot record and the records after it, up to the next snapshot.

use std::sync::Arc;

use super::retry::read_with_retry;
use crate::{
    backend::{Checkpointer, Life, Log, Record, Span},
    error::CheckpointError,
    ids::ThreadId,
};

/// Reads the segments of one thread, newest first.
pub(super) struct SegmentReader {
    backend: Arc<dyn Checkpointer>,
    thread: ThreadId,
    /// The number of the last record of the next segment, or `None` for the head.
    through: Option<u64>,
    /// The thread's life, once a segment has been read.
    life: Option<Life>,
}

impl SegmentReader {
    pub(super) fn new(backend: Arc<dyn Checkpointer>, thread: ThreadId, through: Option<u64>) -> Self {
        Self { backend, thread, through, life: None }
    }

    pub(super) fn thread(&self) -> &ThreadId {
        &self.thread
    }

    /// Returns the next older segment, or `None` if there is none or the thread does not exist.
    ///
    /// Fails with [`CheckpointError::Conflict`] if the thread was deleted after the previous call.
    pub(super) async fn read_next(&mut self) -> Result<Option<Log>, CheckpointError> {
        if self.through == Some(0) {
            return Ok(None);
        }
        let log = read_segment(&*self.backend, &self.thread, self.through).await?;
        if self.life.is_some() && self.life != log.as_ref().map(|log| log.row.head.life) {
            return Err(CheckpointError::Conflict { thread: self.thread.clone() });
        }
        let Some(log) = log else { return Ok(None) };
        let Some(first_record) = log.records.first() else { return Ok(None) };
        self.life = Some(log.row.head.life);
        self.through = Some(first_record.seq.saturating_sub(1));
        Ok(Some(log))
    }
}

/// Reads the segment that ends at record `through`, or at the head. It has no records if that part was pruned.
pub(super) async fn read_segment(
    backend: &dyn Checkpointer,
    thread: &ThreadId,
    through: Option<u64>,
) -> Result<Option<Log>, CheckpointError> {
    // Backends store record numbers as signed integers, and `through` may come from a user's `CheckpointId`.
    let through = through.map(|seq| seq.min(i64::MAX.unsigned_abs()));
    let Some(log) = read_with_retry(backend, thread, Span { known: None, through }).await? else { return Ok(None) };
    let head_seq = log.row.head.seq;
    let last_seq = through.map_or(head_seq, |seq| seq.min(head_seq));
    if last_seq == head_seq || !log.records.is_empty() {
        check_contiguous(thread, &log.records, None, last_seq)?;
    }
    Ok(Some(log))
}

/// Checks that `records` are numbered consecutively and end at `last_seq`. They must start with a snapshot, or directly
/// after `known_seq`, the last record that the reader already has.
pub(super) fn check_contiguous(
    thread: &ThreadId,
    records: &[Record],
    known_seq: Option<u64>,
    last_seq: u64,
) -> Result<(), CheckpointError> {
    let build_error = |seq: u64| CheckpointError::damaged(thread, format_args!("record {seq} is missing"));
    let mut previous_seq = known_seq;
    for (index, record) in records.iter().enumerate() {
        let is_initial_snapshot = index == 0 && record.snapshot;
        let follows_previous = previous_seq.is_some() && previous_seq == record.seq.checked_sub(1);
        if !is_initial_snapshot && !follows_previous {
            return Err(build_error(record.seq.saturating_sub(1)));
        }
        previous_seq = Some(record.seq);
    }
    if previous_seq == Some(last_seq) { Ok(()) } else { Err(build_error(last_seq)) }
}
