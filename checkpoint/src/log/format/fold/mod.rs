//! Applies entries to a [`ThreadState`]. Writing and loading both use this code, so they compute the same state.

mod prune;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;

use super::{
    checkpoint::{ChangeBase, Checkpoint, CheckpointSource},
    entry::Entry,
    graph_state::StoredValues,
    run::{RunRecord, RunStart},
    task::PathSegment,
    thread_state::{IdempotentCall, PreviousResult, SubgraphMemory, ThreadState},
};
use crate::{backend::ThreadStatus, error::CheckpointError, ids::ThreadId, value::ValueError};

/// How many answered interrupts, and how many idempotency keys, a thread retains.
const MAX_RECENT: usize = 4096;

impl ThreadState {
    /// Applies `entry`. Fails with [`CheckpointError::Damaged`], which names `thread`, if the entry's changes do not
    /// match the values that they apply to.
    pub fn apply(&mut self, thread: &ThreadId, entry: Entry) -> Result<(), CheckpointError> {
        match entry {
            Entry::Snapshot(state) => *self = *state,
            Entry::RunStarted { run, start } => self.start_run(run, start),
            Entry::Forked(base) => {
                self.root.values = base.values;
                self.memories = base.memories;
                self.previous_result = base.previous_result;
            }
            Entry::Checkpoint { subgraph_path, checkpoint, base, changes, exports } => {
                self.apply_checkpoint(&subgraph_path, checkpoint, base, &changes, exports)
                    .map_err(|error| CheckpointError::damaged(thread, error))?;
                self.earlier_crash_count = 0;
            }
            Entry::TaskFinished { task, writes } => {
                let progress = self.root.get_or_insert_task(&task);
                progress.writes = Some(writes);
                progress.error = None;
                progress.paused = false;
                self.earlier_crash_count = 0;
            }
            Entry::TaskFailed { task, error, writes_rejected } => {
                let progress = self.root.get_or_insert_task(&task);
                if writes_rejected {
                    // A subgraph call that is retained would export the same rejected writes again, so it must restart.
                    progress.subgraphs.retain(|_, subgraph| subgraph.exports.is_empty());
                }
                progress.writes = None;
                progress.error = Some(error);
                progress.paused = false;
            }
            Entry::TaskPaused { task, interrupts } => {
                let progress = self.root.get_or_insert_task(&task);
                progress.error = None;
                progress.paused = true;
                progress.interrupts.retain(|_, interrupt| interrupt.answer.is_some());
                progress.interrupts.extend(interrupts);
            }
            Entry::InterruptAnswered { task, key, answer } => {
                self.root.unpause_task(&task);
                if let Some(interrupt) = self.root.get_or_insert_task(&task).interrupts.get_mut(&key) {
                    interrupt.answer = Some(answer);
                    push_recent(&mut self.answered_interrupts, interrupt.id);
                }
            }
            Entry::ResultRecorded { task, key, result } => {
                // A replay may store the same key again on its way to the same crash, which is not progress.
                if self.root.get_or_insert_task(&task).results.insert(key, result).is_none() {
                    self.earlier_crash_count = 0;
                }
            }
            Entry::RunEnded { status, error } => {
                if status != ThreadStatus::Abandoned {
                    self.earlier_crash_count = 0;
                }
                self.end_status = Some(status);
                self.error = error;
            }
        }
        Ok(())
    }

    fn start_run(&mut self, run: Arc<RunRecord>, start: RunStart) {
        match start {
            RunStart::New => self.mark_calls_replaced(),
            RunStart::Proceed => {
                self.root.clear_breakpoints();
            }
            RunStart::Resume | RunStart::Continue => {}
        }
        if let Some(key) = run.idempotency_key
            && self.find_idempotent_call(key).is_none()
        {
            let call = IdempotentCall { key, replaced_at: None, request_digest: run.request_digest };
            push_recent(&mut self.idempotent_calls, call);
        }
        self.earlier_crash_count = self.count_crashes();
        self.run = run;
        self.run_start = Some(start);
        self.end_status = None;
        self.error = None;
    }

    /// Sets `replaced_at` to the current checkpoint on the idempotent calls that belong to the current work.
    fn mark_calls_replaced(&mut self) {
        // `Arc::make_mut` allocates if the queue is shared, even when it is empty.
        if self.idempotent_calls.is_empty() {
            return;
        }
        let checkpoint_id = self.root.checkpoint.as_ref().map(|checkpoint| checkpoint.id);
        for call in Arc::make_mut(&mut self.idempotent_calls).iter_mut().rev() {
            if call.replaced_at.is_some() {
                break;
            }
            call.replaced_at = checkpoint_id;
        }
    }

    fn apply_checkpoint(
        &mut self,
        subgraph_path: &[PathSegment],
        checkpoint: Checkpoint,
        base: ChangeBase,
        changes: &Bytes,
        exports: Vec<Bytes>,
    ) -> Result<(), ValueError> {
        if subgraph_path.is_empty() {
            self.update_previous_result(&checkpoint);
        }
        let base_values = self.resolve_base(subgraph_path, &base);
        let graph = self.root.get_or_insert_subgraph(subgraph_path);
        if let Some(values) = base_values {
            graph.values = values;
        }
        if let ChangeBase::Memory(name) = base {
            graph.memory_name = Some(name);
        }
        graph.values.document.apply(changes)?;
        graph.values.state_version = checkpoint.state_version;
        graph.exports.extend(exports);
        graph.at_breakpoint = checkpoint.is_breakpoint;

        let last_generation = graph.checkpoint.as_ref().map(|last| last.plan_generation);
        if last_generation != Some(checkpoint.plan_generation) {
            graph.has_positional_calls = checkpoint.is_format_1;
            if !graph.tasks.is_empty() {
                graph.tasks.clear();
            }
        }
        if checkpoint.is_format_1 {
            // Format 1 orders sibling calls by their keys.
            graph.call_index = 0;
        }
        if let Some(name) = &graph.memory_name
            && checkpoint.next_tasks.is_empty()
        {
            self.memories.insert(name.clone(), SubgraphMemory { values: graph.values.clone(), step: checkpoint.step });
        }
        graph.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Must run before the changes of `root_checkpoint` are applied, because it may have to copy the current values.
    fn update_previous_result(&mut self, root_checkpoint: &Checkpoint) {
        if root_checkpoint.next_tasks.is_empty() && root_checkpoint.source == CheckpointSource::Loop {
            self.previous_result = PreviousResult::Current;
        } else if let PreviousResult::Current = self.previous_result {
            self.previous_result = PreviousResult::Earlier(self.root.values.clone());
        }
    }

    /// Returns the values that `base` refers to, or `None` if they are the graph's own current values.
    fn resolve_base(&mut self, subgraph_path: &[PathSegment], base: &ChangeBase) -> Option<StoredValues> {
        match base {
            ChangeBase::LastCheckpoint => None,
            ChangeBase::Empty => Some(StoredValues::default()),
            ChangeBase::ParentGraph => {
                let parent_path = &subgraph_path[..subgraph_path.len().saturating_sub(1)];
                Some(self.root.get_or_insert_subgraph(parent_path).values.clone())
            }
            ChangeBase::Memory(name) => {
                Some(self.get_memory(name).map(|memory| memory.values.clone()).unwrap_or_default())
            }
        }
    }
}

/// Appends `item`, and discards the oldest item if `queue` already has [`MAX_RECENT`].
fn push_recent<T: Clone>(queue: &mut Arc<VecDeque<T>>, item: T) {
    let queue = Arc::make_mut(queue);
    if queue.len() >= MAX_RECENT {
        queue.pop_front();
    }
    queue.push_back(item);
}
