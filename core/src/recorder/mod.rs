//! The engine's only access to a thread's log: it builds every [`Entry`], and answers queries about recorded work.
//!
//! This module is below `context`, because durable tasks and interrupts record and replay through it.

mod memory_check;

use std::{any::Any, ops::Bound, slice, sync::Arc};

use bytes::Bytes;
pub(crate) use memory_check::MemoryCheck;
use smol_str::SmolStr;
use superstep_checkpoint::{
    CheckpointError, CheckpointId, ThreadId, ThreadStatus,
    log::{
        ChangeBase, Checkpoint, Entry, ForkBase, GraphState, PathSegment, RunRecord, RunStart, StoredInterrupt,
        StoredValues, SubgraphMemory, TaskAddress, TaskProgress, ThreadState, Writer,
    },
};
use uuid::Uuid;

use crate::{Error, Result, task_position::TaskPosition};

/// Records the progress of one graph on a thread: the root graph, or one call of a subgraph.
///
/// A run without a checkpointer has no recorder. Entries are buffered until [`save`](Self::save) or
/// [`flush`](Self::flush) commits them.
///
/// Tasks and subgraphs are addressed by index, and the next step reuses those indexes. Work that outlives its step, such
/// as a blocking node after a timeout, must therefore not read or write the thread: it gets [`Error::Cancelled`].
#[derive(Clone)]
pub(crate) struct Recorder {
    writer: Arc<Writer>,
    /// The address of the graph in the thread. Empty for the root graph.
    subgraph_path: Vec<PathSegment>,
    /// For each segment of `subgraph_path`, the plan generation of the task that made the call.
    caller_generations: Vec<u64>,
}

/// The content of a checkpoint entry, and the conditions under which a subgraph may append it.
pub(crate) struct NewCheckpoint {
    pub(crate) checkpoint: Checkpoint,
    pub(crate) base: ChangeBase,
    pub(crate) changes: Bytes,
    pub(crate) exports: Vec<Bytes>,
    /// The checkpoint that this run last wrote or loaded.
    pub(crate) previous_id: Option<CheckpointId>,
    pub(crate) memory_check: Option<Box<MemoryCheck>>,
}

/// The recorded answer to an open interrupt.
pub(crate) struct Answer {
    pub(crate) task: TaskAddress,
    pub(crate) call_key: SmolStr,
    pub(crate) value: Bytes,
}

/// How a task ended, in stored form.
pub(crate) enum TaskRecord {
    /// The task returned this encoded command.
    Finished(Bytes),
    /// The task paused at these interrupts, by call key. The list is empty if only a subgraph of the task paused.
    Paused(Vec<(SmolStr, StoredInterrupt)>),
    /// The task or one of its routes failed with this message. The results of its subgraphs stay recorded.
    Failed(String),
    /// The task returned, and its writes were rejected with this message. The subgraphs that contributed to those
    /// writes are discarded.
    WritesRejected(String),
}

impl Recorder {
    /// Creates the recorder of the root graph.
    pub(crate) fn new(writer: Arc<Writer>) -> Self {
        Self { writer, subgraph_path: Vec::new(), caller_generations: Vec::new() }
    }

    /// Turns this into the recorder of the subgraph that the task at `caller` calls under `call_key`.
    pub(crate) fn enter_subgraph(&mut self, caller: TaskPosition, call_key: SmolStr) {
        self.subgraph_path.push(PathSegment { task_index: caller.index, call_key });
        self.caller_generations.push(caller.plan_generation);
    }

    pub(crate) fn thread(&self) -> &ThreadId {
        self.writer.thread()
    }

    /// The random id of the thread's current life. It changes when the thread is deleted and created again.
    pub(crate) fn life_id(&self) -> Uuid {
        Uuid::from_bytes(self.writer.life().0)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.subgraph_path.is_empty()
    }

    pub(crate) fn get_task_address(&self, task_index: u32) -> TaskAddress {
        TaskAddress { subgraph_path: self.subgraph_path.clone(), task_index }
    }
}

/// Writing entries.
impl Recorder {
    pub(crate) fn record_run_start(&self, run: Arc<RunRecord>, start: RunStart) -> Result<()> {
        self.append(Entry::RunStarted { run, start })
    }

    pub(crate) fn record_run_end(&self, status: ThreadStatus, error: Option<String>) -> Result<()> {
        self.append(Entry::RunEnded { status, error })
    }

    pub(crate) fn record_fork(&self, base: ForkBase) -> Result<()> {
        self.append(Entry::Forked(Box::new(base)))
    }

    pub(crate) fn record_answer(&self, answer: Answer) -> Result<()> {
        self.append(Entry::InterruptAnswered { task: answer.task, key: answer.call_key, answer: answer.value })
    }

    /// Appends a checkpoint of this graph, and returns the id that the writer assigned to it.
    pub(crate) fn record_checkpoint(&self, new_checkpoint: NewCheckpoint) -> Result<CheckpointId> {
        let NewCheckpoint { checkpoint, base, changes, exports, previous_id, memory_check } = new_checkpoint;
        let entry = Entry::Checkpoint { subgraph_path: self.subgraph_path.clone(), checkpoint, base, changes, exports };
        if self.is_root() {
            return Ok(self.writer.append(entry)?);
        }
        self.writer.append_if(entry, |thread_state| {
            if let Some(memory_check) = &memory_check {
                memory_check.validate(thread_state)?;
            }
            // A retry of the calling task may have continued this subgraph call, while this run of it is still alive.
            let latest = self.find_graph(thread_state)?.and_then(|graph| graph.checkpoint.as_ref());
            if latest.map(|checkpoint| checkpoint.id) == previous_id { Ok(()) } else { Err(Error::Cancelled) }
        })
    }

    /// Records how a task ended, in a step that has no checkpoint yet.
    pub(crate) fn record_task_end(&self, position: TaskPosition, record: TaskRecord) -> Result<()> {
        let task = self.get_task_address(position.index);
        let entry = match record {
            TaskRecord::Finished(writes) => Entry::TaskFinished { task, writes },
            TaskRecord::Paused(interrupts) => Entry::TaskPaused { task, interrupts },
            TaskRecord::Failed(error) => Entry::TaskFailed { task, error, writes_rejected: false },
            TaskRecord::WritesRejected(error) => Entry::TaskFailed { task, error, writes_rejected: true },
        };
        // The root graph's driver waits for its tasks, so only a subgraph's task can end after its step has.
        if self.is_root() { self.append(entry) } else { self.append_during_step(position, entry) }
    }

    /// Stores `result` under `key` among the results of the task at `position`.
    pub(crate) fn record_result(&self, position: TaskPosition, key: SmolStr, result: Bytes) -> Result<()> {
        let task = self.get_task_address(position.index);
        self.append_during_step(position, Entry::ResultRecorded { task, key, result })
    }

    fn append(&self, entry: Entry) -> Result<()> {
        self.writer.append(entry)?;
        Ok(())
    }

    fn append_during_step(&self, position: TaskPosition, entry: Entry) -> Result<()> {
        self.writer.append_if(entry, |thread_state| self.find_task(thread_state, position).map(drop))?;
        Ok(())
    }
}

/// Reading the thread, including the entries that are not committed yet.
impl Recorder {
    /// Calls `read` with this graph's stored state, which is `None` before the first checkpoint of a subgraph call.
    ///
    /// The writer is locked during the call, so `read` must not run user code.
    pub(crate) fn read_graph<R>(&self, read: impl FnOnce(Option<&GraphState>) -> R) -> Result<R> {
        self.writer.with_state(|thread_state| self.find_graph(thread_state).map(read))
    }

    /// Returns the result that the task at `position` recorded under `key`.
    pub(crate) fn find_result(&self, position: TaskPosition, key: &str) -> Result<Option<Bytes>> {
        self.read_task(position, |task| task.results.get(key).cloned())
    }

    /// Returns the answer to the interrupt that the task at `position` raised under `key`.
    pub(crate) fn find_answer(&self, position: TaskPosition, key: &str) -> Result<Option<Bytes>> {
        self.read_task(position, |task| task.interrupts.get(key)?.answer.clone())
    }

    /// Returns the state that a subgraph with [`keep_memory`](crate::StateGraph::keep_memory) stored under `name`.
    pub(crate) fn find_memory(&self, name: &str) -> Option<SubgraphMemory> {
        self.writer.with_state(|thread_state| thread_state.get_memory(name).cloned())
    }

    /// Returns the final state of the thread's last finished run or, in a subgraph, the subgraph's memory.
    pub(crate) fn find_previous_values(&self) -> Option<StoredValues> {
        self.writer.with_state(|thread_state| {
            if self.is_root() {
                return thread_state.get_previous_result().cloned();
            }
            let memory_name = thread_state.root.get_subgraph(&self.subgraph_path)?.memory_name.as_ref()?;
            Some(thread_state.get_memory(memory_name)?.values.clone())
        })
    }

    /// Returns the keys of the subgraph calls of the task at `position` that start with `prefix`.
    pub(crate) fn find_subgraph_keys(&self, position: TaskPosition, prefix: &str) -> Vec<SmolStr> {
        let collect_keys = |task: &TaskProgress| {
            let keys = task.subgraphs.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)).map(|(key, _)| key);
            Some(keys.take_while(|key| key.starts_with(prefix)).cloned().collect())
        };
        self.read_task(position, collect_keys).ok().flatten().unwrap_or_default()
    }

    /// Returns `true` if the task at `position` has recorded anything, in this run or an earlier one.
    pub(crate) fn has_progress(&self, position: TaskPosition) -> bool {
        let is_started = |task: &TaskProgress| {
            Some(!task.interrupts.is_empty() || !task.results.is_empty() || !task.subgraphs.is_empty())
        };
        self.read_task(position, is_started).ok().flatten().unwrap_or(false)
    }

    /// Returns `true` if the pending step of this graph was planned by a release that wrote stored format 1.
    pub(crate) fn has_positional_calls(&self) -> bool {
        self.read_graph(|graph| graph.is_some_and(|graph| graph.has_positional_calls)).unwrap_or(false)
    }

    /// Calls `read` with the progress of the task at `position`, if it has any. The writer is locked during the call.
    pub(crate) fn read_task<R>(
        &self,
        position: TaskPosition,
        read: impl FnOnce(&TaskProgress) -> Option<R>,
    ) -> Result<Option<R>> {
        self.writer.with_state(|thread_state| Ok(self.find_task(thread_state, position)?.and_then(read)))
    }

    /// Looks up this graph. Fails if one of the graphs that contain it has left the step that made the call.
    fn find_graph<'a>(&self, thread_state: &'a ThreadState) -> Result<Option<&'a GraphState>> {
        let mut graph = Some(&thread_state.root);
        for (segment, &generation) in self.subgraph_path.iter().zip(&self.caller_generations) {
            graph = require_generation(graph, generation)?.get_subgraph(slice::from_ref(segment));
        }
        Ok(graph)
    }

    /// Looks up the progress of a task. Fails if the task's step is no longer the pending step.
    fn find_task<'a>(&self, thread_state: &'a ThreadState, position: TaskPosition) -> Result<Option<&'a TaskProgress>> {
        let graph = require_generation(self.find_graph(thread_state)?, position.plan_generation)?;
        Ok(graph.tasks.get(&position.index))
    }
}

/// Committing entries, and holding the claim.
impl Recorder {
    /// Commits the buffered entries, or defers that if the run's [`Durability`](crate::Durability) allows it.
    pub(crate) fn save(&self) -> impl Future<Output = Result<(), CheckpointError>> {
        self.writer.flush_if_due()
    }

    /// Commits the buffered entries, whatever the run's durability is.
    pub(crate) fn flush(&self) -> impl Future<Output = Result<(), CheckpointError>> {
        self.writer.flush()
    }

    /// Fails if another process has taken over the thread.
    pub(crate) fn confirm_claim(&self) -> impl Future<Output = Result<(), CheckpointError>> {
        self.writer.confirm_claim()
    }

    /// Returns `true` after a commit has failed. Nothing more can be recorded then.
    pub(crate) fn has_failed(&self) -> bool {
        self.writer.has_failed()
    }

    /// Ends the run with `status` unless its end is already recorded, commits, and releases the claim.
    ///
    /// `state` is the decoded state of the latest checkpoint, which is cached for the next run.
    pub(crate) fn close(
        &self,
        status: ThreadStatus,
        error: Option<String>,
        state: Option<Arc<dyn Any + Send + Sync>>,
    ) -> impl Future<Output = Result<(), CheckpointError>> {
        self.writer.close(status, error, state)
    }

    /// Ends the run with `status`, in the background. It is for a run whose future was dropped.
    pub(crate) fn abort(self, status: ThreadStatus, error: Option<String>) {
        self.writer.abort(status, error);
    }
}

fn require_generation(graph: Option<&GraphState>, plan_generation: u64) -> Result<&GraphState> {
    match graph {
        Some(graph @ GraphState { checkpoint: Some(latest), .. }) if latest.plan_generation == plan_generation => {
            Ok(graph)
        }
        _ => Err(Error::Cancelled),
    }
}
