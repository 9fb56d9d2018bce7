//! Builders of entries, for unit tests.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    checkpoint::{ChangeBase, Checkpoint, CheckpointSource, PlannedTask},
    entry::Entry,
    run::RunStart,
    task::{PathSegment, TaskAddress},
};
use crate::{backend::ThreadStatus, value::Changes};

/// Returns the path of a subgraph call that is `depth` levels below the root graph, always under task 0.
pub(in crate::log) fn build_path(depth: usize) -> Vec<PathSegment> {
    vec![PathSegment { task_index: 0, call_key: "call".into() }; depth]
}

/// Returns the address of task 0 in the graph at `depth`.
pub(in crate::log) fn build_address(depth: usize) -> TaskAddress {
    TaskAddress { subgraph_path: build_path(depth), task_index: 0 }
}

pub(in crate::log) fn start_run(start: RunStart) -> Entry {
    Entry::RunStarted { run: Arc::default(), start }
}

pub(in crate::log) fn end_run(status: ThreadStatus) -> Entry {
    Entry::RunEnded { status, error: None }
}

/// Returns an entry that stores a result of `len` bytes. Each such entry replaces the result of the one before.
pub(in crate::log) fn record_result(len: usize) -> Entry {
    Entry::ResultRecorded { task: build_address(0), key: "result".into(), result: vec![0; len].into() }
}

/// Builds an [`Entry::Checkpoint`]. By default it is a step of the root graph that plans one task and changes nothing.
pub(in crate::log) struct CheckpointEntry {
    pub(in crate::log) depth: usize,
    pub(in crate::log) checkpoint: Checkpoint,
    pub(in crate::log) base: ChangeBase,
    pub(in crate::log) changes: Changes,
    pub(in crate::log) exports: Vec<Bytes>,
}

impl CheckpointEntry {
    pub(in crate::log) fn new() -> Self {
        let checkpoint = Checkpoint {
            source: CheckpointSource::Loop,
            next_tasks: [PlannedTask { node: "node".into(), payload: None }].into_iter().collect(),
            ..Checkpoint::default()
        };
        Self { depth: 0, checkpoint, base: ChangeBase::LastCheckpoint, changes: Changes::new(), exports: Vec::new() }
    }

    pub(in crate::log) fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub(in crate::log) fn base(self, base: ChangeBase) -> Self {
        Self { base, ..self }
    }

    pub(in crate::log) fn set_field(mut self, field: &str, value: u32) -> Self {
        self.changes.set(field, &value).unwrap();
        self
    }

    pub(in crate::log) fn finish_graph(mut self) -> Self {
        self.checkpoint.next_tasks.clear();
        self
    }

    pub(in crate::log) fn configure(mut self, configure: impl FnOnce(&mut Checkpoint)) -> Self {
        configure(&mut self.checkpoint);
        self
    }

    pub(in crate::log) fn build(self) -> Entry {
        let Self { depth, checkpoint, base, changes, exports } = self;
        Entry::Checkpoint { subgraph_path: build_path(depth), checkpoint, base, changes: changes.into(), exports }
    }
}
