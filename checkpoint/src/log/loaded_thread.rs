//! A thread in memory, and how newly read records update it.

use std::{any::Any, sync::Arc};

use bytes::Bytes;

use super::{
    format::{ChangeBase, Entry, ThreadState, decode_entries},
    segment::check_contiguous,
    tail_digest::TailDigest,
};
use crate::{
    backend::{Head, Log, Record, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
};

/// The fixed cost of loading one record, expressed as a number of bytes that cost the same to load.
const RECORD_OVERHEAD_BYTES: usize = 64;

/// Returns the cost of loading `record`, in bytes.
pub(super) fn compute_load_cost(record: &Record) -> usize {
    record.bytes.len() + RECORD_OVERHEAD_BYTES
}

/// A thread as of its newest record. The default value represents a thread that does not exist.
#[derive(Clone, Debug, Default)]
pub struct LoadedThread {
    /// The fold of the thread's log.
    pub state: ThreadState,
    /// The newest record, or `None` if the thread does not exist.
    pub head: Option<Head>,
    /// The thread's status when it was read, or `None` if the thread does not exist.
    pub status: Option<ThreadStatus>,
    /// The thread's encoded metadata.
    pub metadata: Bytes,
    /// The root graph's state as this process last decoded it.
    pub cached_state: Option<CachedState>,
    /// The [cost](compute_load_cost) of loading the newest snapshot record and all records after it.
    pub(super) load_cost: usize,
    pub(super) tail_digest: TailDigest,
}

/// A decoded state of the root graph, and the changes that bring it up to date.
#[derive(Clone, Debug)]
pub struct CachedState {
    /// The state, as the user's type.
    pub state: Arc<dyn Any + Send + Sync>,
    /// The encoded changes that other processes have committed since `state` was cached, oldest first.
    pub unapplied_changes: Vec<Bytes>,
}

impl LoadedThread {
    /// Applies the records of `log`, which must start with a snapshot or directly after `self.head`.
    pub(super) fn apply_log(mut self, thread: &ThreadId, log: Log) -> Result<Self, CheckpointError> {
        let head = log.row.head;
        let known_seq = match self.head {
            Some(known) if known.life == head.life => Some(known.seq),
            _ => None,
        };
        check_contiguous(thread, &log.records, known_seq, head.seq)?;
        for record in &log.records {
            self.apply_record(thread, record)?;
        }
        Ok(Self { head: Some(head), status: Some(log.row.status), metadata: log.row.metadata, ..self })
    }

    fn apply_record(&mut self, thread: &ThreadId, record: &Record) -> Result<(), CheckpointError> {
        if record.snapshot {
            *self = Self::default();
        }
        for entry in decode_entries(thread, record)? {
            let entry = entry?;
            if entry.is_unique() {
                self.tail_digest.reset();
            }
            self.update_cached_state(&entry);
            self.state.apply(thread, entry)?;
        }
        self.tail_digest.add_record(record);
        self.load_cost += compute_load_cost(record);
        Ok(())
    }

    /// Queues the root graph's changes for the cached state, or discards that state if `entry` replaces the values.
    fn update_cached_state(&mut self, entry: &Entry) {
        let Some(cached_state) = &mut self.cached_state else { return };
        match entry {
            Entry::Checkpoint { subgraph_path, base, changes, .. } if subgraph_path.is_empty() => {
                if *base == ChangeBase::LastCheckpoint {
                    cached_state.unapplied_changes.push(changes.clone());
                } else {
                    self.cached_state = None;
                }
            }
            Entry::Forked(_) => self.cached_state = None,
            _ => {}
        }
    }
}
