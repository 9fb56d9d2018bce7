//! The change log: the contents of records, and how a run reads and writes them.
//!
//! This module is the layer between the engine and a [`Checkpointer`](crate::Checkpointer). Applications and backends
//! do not need it.
//!
//! A run calls [`Journal::lock_thread`], which folds the thread's records into a [`ThreadState`]. It converts the
//! [`LockedThread`] into a [`Writer`], and appends an [`Entry`] for each event. The writer encodes the entries into one
//! record per commit.

mod cache;
mod format;
mod history;
mod journal;
mod loaded_thread;
pub(crate) mod maintenance;
mod renewer;
pub(crate) mod retry;
mod segment;
mod sweeper;
mod tail_digest;
mod thread_lock;
mod writer;

pub use format::{
    ChangeBase, Checkpoint, CheckpointSource, Entry, FORMAT_VERSION, ForkBase, GraphState, IdempotentCall,
    JoinProgress, OpenInterrupt, PathSegment, PlannedTask, RunRecord, RunStart, StoredInterrupt, StoredValues,
    SubgraphMemory, SupersededPayload, TaskAddress, TaskProgress, ThreadState, decode_metadata,
};
pub use history::{HistoricalCheckpoint, HistoryReader, InputCheckpoint};
pub use journal::{Journal, LockedThread, Retention};
pub use loaded_thread::{CachedState, LoadedThread};
pub use writer::{Durability, Writer};
