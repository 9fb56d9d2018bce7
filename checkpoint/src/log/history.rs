//! Reads the older checkpoints of a thread.

use std::{fmt, sync::Arc};

use bytes::Bytes;

use super::{
    format::{ChangeBase, Checkpoint, CheckpointSource, Entry, RunRecord, StoredValues, ThreadState, decode_entries},
    segment::{SegmentReader, read_segment},
};
use crate::{
    backend::Checkpointer,
    error::CheckpointError,
    ids::{CheckpointId, ThreadId},
};

/// A checkpoint of the root graph, as the history reports it.
#[derive(Clone, Debug)]
pub struct HistoricalCheckpoint {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// The run that created the checkpoint.
    pub run: Arc<RunRecord>,
    /// The root graph's values at the checkpoint.
    pub values: StoredValues,
    /// The changes that turn the values of the preceding checkpoint in the same segment into `values`. It is `None` for
    /// a segment's first checkpoint, after a fork, and if the changes apply to another base.
    pub changes: Option<Bytes>,
}

/// Reads a thread's checkpoints one segment at a time, newest segment first. Each segment starts at a snapshot.
pub struct HistoryReader {
    segments: SegmentReader,
}

impl HistoryReader {
    pub(super) fn new(segments: SegmentReader) -> Self {
        Self { segments }
    }

    /// Returns the checkpoints of the next older segment, oldest first, or `None` if no segment is left.
    ///
    /// # Errors
    ///
    /// If the backend fails, a record is damaged, or the thread was deleted after the previous call.
    pub async fn read_next_segment(&mut self) -> Result<Option<Vec<HistoricalCheckpoint>>, CheckpointError> {
        let Some(log) = self.segments.read_next().await? else { return Ok(None) };
        let thread = self.segments.thread();
        let mut state = ThreadState::default();
        let mut checkpoints = Vec::new();
        // Whether `state.root.values` are the values of the last item of `checkpoints`.
        let mut follows_previous = false;
        for record in &log.records {
            for entry in decode_entries(thread, record)? {
                let entry = entry?;
                match &entry {
                    Entry::Checkpoint { subgraph_path, checkpoint, base, changes, .. } if subgraph_path.is_empty() => {
                        let checkpoint = checkpoint.clone();
                        let is_incremental = follows_previous && *base == ChangeBase::LastCheckpoint;
                        let changes = if is_incremental { Some(changes.clone()) } else { None };
                        state.apply(thread, entry)?;
                        let values = state.root.values.clone();
                        checkpoints.push(HistoricalCheckpoint { checkpoint, run: state.run.clone(), values, changes });
                        follows_previous = true;
                    }
                    Entry::Forked(_) => {
                        state.apply(thread, entry)?;
                        follows_previous = false;
                    }
                    _ => state.apply(thread, entry)?,
                }
            }
        }
        Ok(Some(checkpoints))
    }
}

impl fmt::Debug for HistoryReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HistoryReader").field("thread", self.segments.thread()).finish_non_exhaustive()
    }
}

/// How [`Journal::load_state_at`](super::Journal::load_state_at) treats a checkpoint whose source is `Input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputCheckpoint {
    /// Returns the state at that checkpoint, where the input is not applied yet.
    Include,
    /// Returns the state at the next checkpoint, where the input is applied.
    Skip,
}

/// Folds the log up to the root checkpoint `id`. Returns `None` if the thread has no such checkpoint.
pub(super) async fn load_state_at(
    backend: &dyn Checkpointer,
    thread: &ThreadId,
    id: CheckpointId,
    input: InputCheckpoint,
) -> Result<Option<ThreadState>, CheckpointError> {
    let Some(log) = read_segment(backend, thread, Some(id.record)).await? else { return Ok(None) };
    let mut state = ThreadState::default();
    let mut reached_id = false;
    for record in &log.records {
        for entry in decode_entries(thread, record)? {
            let entry = entry?;
            let mut is_target = false;
            if let Some(checkpoint) = entry.as_root_checkpoint() {
                reached_id |= checkpoint.id == id;
                let is_skipped = input == InputCheckpoint::Skip && checkpoint.source == CheckpointSource::Input;
                is_target = reached_id && !is_skipped;
            }
            state.apply(thread, entry)?;
            if is_target {
                return Ok(Some(state));
            }
        }
    }
    Ok(None)
}
