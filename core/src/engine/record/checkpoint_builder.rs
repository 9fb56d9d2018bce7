//! Builds the checkpoints of one graph from its step machine.

use std::mem;

use bytes::Bytes;
use superstep_checkpoint::{
    BoxError, CheckpointId,
    log::{ChangeBase, Checkpoint, CheckpointSource, GraphState, StoredValues, SubgraphMemory},
};

use crate::{
    State,
    engine::step::StepMachine,
    recorder::{MemoryCheck, NewCheckpoint},
    state::{Document, extract_unknown_fields},
    stored_state::has_same_schema,
};

/// Tracks how the next checkpoint relates to the stored thread.
///
/// Usually a checkpoint follows the previous one, and stores only the changes of one step. The exceptions are the first
/// checkpoint of a graph, of a fork, and after a change of the state type.
pub(crate) struct CheckpointBuilder {
    latest_id: Option<CheckpointId>,
    /// The stored values that the changes of the next checkpoint apply to.
    base: ChangeBase,
    /// The checkpoint that the run was forked from, until the fork's first checkpoint is built.
    fork_parent: Option<CheckpointId>,
    /// Whether the stored fields differ from those of the state type, so that every field must be written.
    needs_full_write: bool,
    /// The stored fields that the state type does not have, which that write must retain.
    unknown_fields: Document,
    memory_check: Option<Box<MemoryCheck>>,
}

impl CheckpointBuilder {
    /// Creates the builder of a graph that has stored nothing.
    pub(crate) fn new() -> Self {
        Self {
            latest_id: None,
            base: ChangeBase::LastCheckpoint,
            fork_parent: None,
            needs_full_write: true,
            unknown_fields: Document::default(),
            memory_check: None,
        }
    }

    /// Creates a builder that continues after the latest checkpoint of `graph`, if it has one.
    pub(crate) fn after<S: State>(graph: &GraphState) -> Self {
        let Some(checkpoint) = &graph.checkpoint else { return Self::new() };
        let mut builder = Self { latest_id: Some(checkpoint.id), ..Self::new() };
        builder.compare_schema::<S>(&graph.values);
        builder
    }

    fn compare_schema<S: State>(&mut self, stored: &StoredValues) {
        self.needs_full_write = !has_same_schema::<S>(stored);
        if self.needs_full_write && stored.state_version == S::VERSION {
            self.unknown_fields = extract_unknown_fields::<S>(&stored.document);
        }
    }

    /// Makes the next checkpoint start a new branch. Its parent is then the checkpoint that this builder continues
    /// after, not the thread's latest one.
    pub(crate) fn start_branch(&mut self) {
        self.fork_parent = self.latest_id;
    }

    /// Makes the first checkpoint of a subgraph refer to the stored state of its parent, instead of storing a copy.
    pub(crate) fn inherit_parent_values(&mut self) {
        self.base = ChangeBase::ParentGraph;
        self.needs_full_write = false;
    }

    /// Makes the first checkpoint of a subgraph refer to the `memory` of its previous call, provided that `check` passes.
    pub(crate) fn inherit_memory<S: State>(&mut self, memory: Option<&SubgraphMemory>, check: MemoryCheck) {
        if let Some(memory) = memory {
            self.compare_schema::<S>(&memory.values);
        }
        self.base = ChangeBase::Memory(check.name.clone());
        self.memory_check = Some(Box::new(check));
    }

    /// The id of the checkpoint that the run last wrote or loaded. Always `None` without a checkpointer.
    pub(crate) fn latest_id(&self) -> Option<CheckpointId> {
        self.latest_id
    }

    pub(crate) fn set_latest_id(&mut self, id: CheckpointId) {
        self.latest_id = Some(id);
    }

    /// Builds a checkpoint from the plan of `machine` and from its changes, which this clears.
    pub(crate) fn build<S: State>(
        &mut self,
        machine: &mut StepMachine<S>,
        source: CheckpointSource,
    ) -> Result<NewCheckpoint, BoxError> {
        // A checkpoint with another base must keep that base, so the full write waits for the checkpoint after it.
        if self.needs_full_write && self.base == ChangeBase::LastCheckpoint {
            machine.record_complete_state()?;
            mem::take(&mut self.unknown_fields).write_all(&mut machine.delta_mut().changes);
            self.base = ChangeBase::Empty;
            self.needs_full_write = false;
        }
        let mut checkpoint = Checkpoint {
            parent: self.fork_parent.take(),
            step: machine.step(),
            source,
            plan_generation: machine.plan_generation(),
            state_version: S::VERSION,
            is_breakpoint: machine.is_at_breakpoint(),
            ..Checkpoint::default()
        };
        machine.plan().write_to(machine.topology(), &mut checkpoint)?;

        let delta = machine.delta_mut();
        let changes = Bytes::copy_from_slice(delta.changes.as_bytes());
        delta.changes.clear();
        Ok(NewCheckpoint {
            checkpoint,
            base: mem::take(&mut self.base),
            changes,
            exports: mem::take(&mut delta.exports),
            previous_id: self.latest_id,
            memory_check: self.memory_check.take(),
        })
    }
}
