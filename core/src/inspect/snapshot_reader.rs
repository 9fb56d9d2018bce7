//! Reconstructs the states of a thread's checkpoints, newest first.

use std::sync::Arc;

use superstep_checkpoint::{
    CheckpointId, ThreadId,
    log::{CheckpointSource, HistoricalCheckpoint, HistoryReader, Journal, RunRecord},
};

use super::snapshot::{RunInfo, StateSnapshot};
use crate::{
    JsonMap, Result, State,
    stored_state::{decode_state, has_same_schema},
};

/// The checkpoints to return.
#[derive(Clone, Debug, Default)]
pub(super) struct HistoryFilter {
    /// The newest checkpoint to return.
    pub(super) through: Option<CheckpointId>,
    pub(super) before: Option<CheckpointId>,
    /// The number of checkpoints that may still be returned.
    pub(super) limit: Option<usize>,
    pub(super) source: Option<CheckpointSource>,
    pub(super) metadata: JsonMap,
}

/// Reads the log one segment at a time, and returns a snapshot for each checkpoint that passes the filter.
///
/// Changes can only be applied forwards, but the history is returned backwards. So the n selected checkpoints of a segment
/// are split into blocks of √n. One pass computes the first state of each block, and a block is expanded when the reader
/// reaches it. The time is linear, and only about 2√n states are in memory at once.
pub(super) struct SnapshotReader<S> {
    log: HistoryReader,
    thread: ThreadId,
    filter: HistoryFilter,
    /// The checkpoints of the current segment, oldest first.
    segment: Vec<HistoricalCheckpoint>,
    /// The blocks of the current segment that are not expanded yet, oldest first.
    blocks: Vec<Block<S>>,
    /// The snapshots of the current block that are not returned yet, oldest first.
    snapshots: Vec<StateSnapshot<S>>,
}

struct Block<S> {
    first_state: IndexedState<S>,
    checkpoints: Vec<SelectedCheckpoint>,
}

#[derive(Clone)]
struct SelectedCheckpoint {
    /// The index in [`SnapshotReader::segment`].
    index: usize,
    run: Arc<RunInfo>,
}

/// The state at the checkpoint with `index` in [`SnapshotReader::segment`].
#[derive(Clone)]
struct IndexedState<S> {
    index: usize,
    state: Arc<S>,
}

impl<S: State> SnapshotReader<S> {
    pub(super) fn new(journal: &Journal, thread: ThreadId, filter: HistoryFilter) -> Self {
        let log = journal.read_history(&thread, filter.through.into_iter().chain(filter.before).min());
        Self { log, thread, filter, segment: Vec::new(), blocks: Vec::new(), snapshots: Vec::new() }
    }

    pub(super) async fn read_next(mut self) -> Result<Option<(StateSnapshot<S>, Self)>> {
        loop {
            if let Some(snapshot) = self.snapshots.pop() {
                return Ok(Some((snapshot, self)));
            }
            if let Some(block) = self.blocks.pop() {
                self.expand_block(block)?;
            } else if self.filter.limit != Some(0)
                && let Some(segment) = self.log.read_next_segment().await?
            {
                self.segment = segment;
                self.split_into_blocks()?;
            } else {
                return Ok(None);
            }
        }
    }

    fn split_into_blocks(&mut self) -> Result<()> {
        let selected = self.select_checkpoints()?;
        let mut previous = None;
        for checkpoints in selected.chunks(selected.len().isqrt().max(1)) {
            let first_state = self.compute_state(previous.take(), checkpoints[0].index)?;
            previous = Some(first_state.clone());
            self.blocks.push(Block { first_state, checkpoints: checkpoints.to_vec() });
        }
        Ok(())
    }

    /// Returns the checkpoints of the current segment that pass the filter, oldest first.
    fn select_checkpoints(&mut self) -> Result<Vec<SelectedCheckpoint>> {
        let HistoryFilter { through, before, limit, source, metadata } = &mut self.filter;
        let mut selected = Vec::new();
        // Consecutive checkpoints usually belong to the same run, whose metadata is then decoded only once.
        let mut last_run: Option<(&Arc<RunRecord>, Arc<RunInfo>)> = None;
        for (index, HistoricalCheckpoint { checkpoint, run: record, .. }) in self.segment.iter().enumerate().rev() {
            if *limit == Some(0) {
                break;
            }
            let run = match last_run.take() {
                Some((last_record, run)) if Arc::ptr_eq(last_record, record) => run,
                _ => RunInfo::decode(&self.thread, record)?,
            };
            if through.is_none_or(|id| checkpoint.id <= id)
                && before.is_none_or(|id| checkpoint.id < id)
                && source.is_none_or(|source| checkpoint.source == source)
                && metadata.iter().all(|(key, value)| run.metadata.get(key) == Some(value))
            {
                selected.push(SelectedCheckpoint { index, run: run.clone() });
                *limit = limit.map(|limit| limit - 1);
            }
            last_run = Some((record, run));
        }
        selected.reverse();
        Ok(selected)
    }

    fn expand_block(&mut self, block: Block<S>) -> Result<()> {
        let mut current = block.first_state;
        for SelectedCheckpoint { index, run } in block.checkpoints {
            current = self.compute_state(Some(current), index)?;
            let checkpoint = &self.segment[index].checkpoint;
            self.snapshots.push(StateSnapshot::from_checkpoint(&self.thread, checkpoint, current.state.clone(), run));
        }
        Ok(())
    }

    /// Returns the state at the checkpoint with `index`. It is derived from the `earlier` state if possible, and decoded
    /// otherwise.
    fn compute_state(&self, earlier: Option<IndexedState<S>>, index: usize) -> Result<IndexedState<S>> {
        let state = match earlier.and_then(|earlier| self.apply_changes(earlier, index)) {
            Some(state) => state,
            None => decode_state(&self.thread, &self.segment[index].values)?,
        };
        Ok(IndexedState { index, state })
    }

    /// Applies the changes of the checkpoints after `earlier`, up to the one with `index`. Returns `None` if one of them
    /// does not apply to an `S`.
    fn apply_changes(&self, earlier: IndexedState<S>, index: usize) -> Option<Arc<S>> {
        if earlier.index < index && !has_same_schema::<S>(&self.segment[index].values) {
            return None;
        }
        let mut state = earlier.state;
        for checkpoint in &self.segment[earlier.index + 1..=index] {
            let changes = checkpoint.changes.as_ref()?;
            if !changes.is_empty() && !Arc::make_mut(&mut state).replay(changes) {
                return None;
            }
        }
        Some(state)
    }
}
