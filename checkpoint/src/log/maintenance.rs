//! The operations on complete logs that copying, exporting, importing and pruning a thread need.

use std::sync::Arc;

use super::{
    format::{Entry, MAX_COUNT, RecordBuilder, ThreadState, decode_entries},
    segment::{SegmentReader, check_contiguous},
};
use crate::{
    backend::{Checkpointer, Life, Log, Record, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
};

/// Reads the row and every record of `thread`.
pub(crate) async fn read_full_log(backend: &Arc<dyn Checkpointer>, thread: &ThreadId) -> Result<Log, CheckpointError> {
    let mut reader = SegmentReader::new(backend.clone(), thread.clone(), None);
    let newest = reader.read_next().await?.ok_or_else(|| CheckpointError::NotFound { thread: thread.clone() })?;
    let mut segments = vec![newest.records];
    while let Some(segment) = reader.read_next().await? {
        segments.push(segment.records);
    }
    Ok(Log { row: newest.row, records: segments.into_iter().rev().flatten().collect() })
}

/// Checks that `records` form a complete, undamaged log, and returns the status of a thread that is created from them.
pub(crate) fn validate_log(thread: &ThreadId, records: &[Record]) -> Result<ThreadStatus, CheckpointError> {
    let (Some(first), Some(last)) = (records.first(), records.last()) else {
        return Err(CheckpointError::damaged(thread, "the log has no records"));
    };
    for seq in [first.seq, last.seq] {
        if !(1..=MAX_COUNT).contains(&seq) {
            return Err(CheckpointError::damaged(
                thread,
                format_args!("record number {seq} is not in 1..={MAX_COUNT}"),
            ));
        }
    }
    check_contiguous(thread, records, None, last.seq)?;
    let mut state = ThreadState::default();
    for record in records {
        for entry in decode_entries(thread, record)? {
            state.apply(thread, entry?)?;
        }
    }
    Ok(match state.end_status {
        None | Some(ThreadStatus::Running) => ThreadStatus::Abandoned,
        Some(status) => status,
    })
}

/// Builds the snapshot record that replaces everything before the newest `retained_count` root checkpoints, and returns
/// it with the thread's life. Returns `None` if the thread has fewer checkpoints than that.
pub(crate) async fn build_prune_snapshot(
    backend: &Arc<dyn Checkpointer>,
    thread: &ThreadId,
    retained_count: usize,
) -> Result<Option<(Life, Record)>, CheckpointError> {
    let mut reader = SegmentReader::new(backend.clone(), thread.clone(), None);
    let mut remaining_count = retained_count;
    let mut thread_exists = false;
    while let Some(segment) = reader.read_next().await? {
        thread_exists = true;
        let mut entries = Vec::new();
        let mut checkpoint_indices = Vec::new();
        for record in &segment.records {
            for entry in decode_entries(thread, record)? {
                let entry = entry?;
                if entry.as_root_checkpoint().is_some() {
                    checkpoint_indices.push(entries.len());
                }
                entries.push((record.seq, entry));
            }
        }
        if let Some(pruned_count) = checkpoint_indices.len().checked_sub(remaining_count)
            && let Some(&first_retained_index) = checkpoint_indices.get(pruned_count)
        {
            let record = fold_prefix_into_record(thread, entries, first_retained_index)?;
            return Ok(Some((segment.row.head.life, record)));
        }
        remaining_count = remaining_count.saturating_sub(checkpoint_indices.len());
    }
    if thread_exists { Ok(None) } else { Err(CheckpointError::NotFound { thread: thread.clone() }) }
}

/// Rewrites the record that contains `entries[first_retained_index]`. The new record has a snapshot of the state at
/// that checkpoint, and then the checkpoint and the rest of the original record. Each entry comes with its record number.
fn fold_prefix_into_record(
    thread: &ThreadId,
    entries: Vec<(u64, Entry)>,
    first_retained_index: usize,
) -> Result<Record, CheckpointError> {
    let seq = entries[first_retained_index].0;
    let mut entries = entries.into_iter();
    let mut state = ThreadState::default();
    for (_, entry) in entries.by_ref().take(first_retained_index) {
        state.apply_pruned(thread, entry)?;
    }
    let mut retained_entries: Vec<_> = entries.take_while(|(entry_seq, _)| *entry_seq == seq).collect();
    state.absorb_checkpoint(thread, &mut retained_entries[0].1)?;
    let mut builder = RecordBuilder::with_snapshot(state)?;
    for (_, entry) in &retained_entries {
        builder.push(entry)?;
    }
    Ok(builder.build(seq))
}
