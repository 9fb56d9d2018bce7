//! The state machine of one run of one graph.

mod apply;
#[cfg(test)]
mod tests;

use std::{mem, sync::Arc};

use bytes::Bytes;
use superstep_checkpoint::value::Changes;

use super::{
    plan::{PendingTask, Plan},
    reduce::preview_state,
    rejection::{RejectedWrites, RejectionCause},
    route::RouteEvaluator,
    task_result::{CompletedTask, TaskResult},
};
use crate::{
    Command, Error, GraphPath, NodeName, PauseReason, RecursionLimit, State,
    command::Export,
    compiled::{Breakpoints, NodeId, Topology},
    context::Pause,
    task_position::TaskPosition,
};

/// The step number of a graph's first checkpoint, which marks the arrival of input. Step 0 applies the input.
const INPUT_STEP: i64 = -1;

/// Holds the state and the plan of a run, and decides what happens next.
///
/// For each step, the driver calls [`start_step`](Self::start_step), runs the tasks, passes each result to
/// [`record_task_result`](Self::record_task_result), and calls [`finish_step`](Self::finish_step). If the step completed,
/// the driver writes a checkpoint, calls [`mark_checkpointed`](Self::mark_checkpointed), and continues unless
/// [`check_stop_condition`](Self::check_stop_condition) returns a reason to stop.
pub(crate) struct StepMachine<S: State> {
    topology: Arc<Topology>,
    options: MachineOptions,
    state: Arc<S>,
    /// `true` while `state` contains writes that no checkpoint contains.
    has_unsaved_writes: bool,
    plan: Plan,
    /// The number of the pending step, which is also the number of the next checkpoint.
    step: i64,
    /// Incremented each time that `plan` gets new tasks.
    plan_generation: u64,
    at_breakpoint: bool,
    /// The number of steps that this run has started.
    step_count: u32,
    /// The number of tasks that this run has started, for each node.
    node_run_counts: Vec<u32>,
    results: StepResults<S>,
    /// The writes that this graph passes to its parent when it finishes.
    exports: Vec<Export>,
    delta: StateDelta,
}

/// The settings of a run that affect its steps.
pub(crate) struct MachineOptions {
    pub(crate) role: GraphRole,
    /// The breakpoints of the call. If `None`, the graph's own breakpoints apply.
    pub(crate) breakpoints: Option<Breakpoints>,
    pub(crate) recursion_limit: u32,
    /// Whether the run has a checkpointer. Without one, nothing is encoded.
    pub(crate) is_durable: bool,
}

/// The relation of a running graph to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GraphRole {
    Root,
    /// A subgraph with its own state. It exports only what its commands address to the parent.
    Subgraph,
    /// A subgraph that starts from its parent's state. It also exports every update of its nodes.
    SharedStateSubgraph,
}

/// What has changed since the last checkpoint, in encoded form. It stays empty in a run without a checkpointer.
#[derive(Default)]
pub(crate) struct StateDelta {
    pub(crate) changes: Changes,
    pub(crate) exports: Vec<Bytes>,
}

/// The results that the pending step has so far.
struct StepResults<S: State> {
    completed: Vec<CompletedTask<S>>,
    /// The indexes of the tasks that an earlier run completed or left waiting for an answer, sorted.
    skipped: Vec<u32>,
    pauses: Vec<Pause>,
    /// The error of the first task that failed.
    failure: Option<Box<Error>>,
}

/// The tasks that the driver must run in a step.
pub(crate) enum RunnableTasks {
    /// One task, by index. The driver runs it inline.
    Single(u32),
    /// Any other number of tasks, by index and in task order.
    Parallel(Vec<u32>),
}

/// Why a step did not complete.
#[derive(Debug)]
pub(crate) enum IncompleteStep {
    /// All tasks returned, but some of their writes or routes are invalid.
    Rejected(Box<RejectedWrites>),
    /// At least one task failed. This is the error of the first one.
    Failed(Box<Error>),
    /// At least one task paused, and none failed.
    Paused(Vec<Pause>),
}

/// Why a run does not continue after a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    Finished,
    Paused(PauseReason),
    RecursionLimit,
}

impl<S: State> StepMachine<S> {
    /// Creates the machine of a graph that has no checkpoint and no pending task.
    pub(crate) fn new(topology: Arc<Topology>, options: MachineOptions, state: Arc<S>) -> Self {
        Self {
            node_run_counts: vec![0; topology.nodes.len()],
            topology,
            options,
            state,
            has_unsaved_writes: false,
            plan: Plan::default(),
            step: INPUT_STEP,
            plan_generation: 0,
            at_breakpoint: false,
            step_count: 0,
            results: StepResults { completed: Vec::new(), skipped: Vec::new(), pauses: Vec::new(), failure: None },
            exports: Vec::new(),
            delta: StateDelta::default(),
        }
    }

    /// Continues the numbering after a checkpoint with this `step` and `plan_generation`.
    pub(crate) fn restore_position(&mut self, step: i64, plan_generation: u64) {
        self.step = step + 1;
        self.plan_generation = plan_generation;
    }

    /// Gives the pending tasks new identities, as a fork needs.
    pub(crate) fn set_plan_generation(&mut self, plan_generation: u64) {
        self.plan_generation = plan_generation;
    }

    /// Numbers the next checkpoint at least 0. It is for a state update on a thread that never had input.
    pub(crate) fn skip_input_step(&mut self) {
        self.step = self.step.max(INPUT_STEP + 1);
    }

    /// Restores the pending step of a stored graph, and the exports of its earlier steps.
    pub(crate) fn restore_plan(&mut self, plan: Plan, at_breakpoint: bool, exports: Vec<Export>) {
        self.plan = plan;
        self.at_breakpoint = at_breakpoint;
        self.exports = exports;
    }

    /// Restores what earlier runs did in the pending step. Neither the `completed` tasks nor the `blocked` ones, which
    /// still wait for an answer or at a breakpoint, run again.
    pub(crate) fn restore_task_results(&mut self, completed: Vec<CompletedTask<S>>, blocked: Vec<u32>) {
        if !blocked.is_empty() {
            // The driver changes the reason to `Interrupt` if the thread has an open interrupt.
            self.results.pauses.push(Pause::new(PauseReason::Breakpoint));
        }
        self.results.skipped = blocked;
        self.results.skipped.extend(completed.iter().map(|task| task.index));
        self.results.skipped.sort_unstable();
        self.results.completed = completed;
    }

    /// Lets the pending step run, although a breakpoint precedes it.
    pub(crate) fn pass_breakpoint(&mut self) {
        self.at_breakpoint = false;
    }

    /// Discards all pending work, and plans a step in which `START` receives new input.
    pub(crate) fn plan_input_step(&mut self) {
        self.plan = Plan::default();
        self.plan.replace_tasks(self.topology.start);
        self.at_breakpoint = false;
        self.plan_generation += 1;
    }

    /// Replaces the pending tasks with one task of `node` that has returned `update`. Call
    /// [`finish_step`](Self::finish_step) next.
    pub(crate) fn substitute_step(&mut self, node: NodeId, update: S::Update) {
        self.plan.replace_tasks(node);
        self.results.completed.clear();
        self.results.completed.push(CompletedTask { index: 0, command: Command::new().update(update) });
    }

    /// Counts the pending step against the recursion limit, and returns the tasks to run.
    #[inline]
    pub(crate) fn start_step(&mut self) -> RunnableTasks {
        self.step_count += 1;
        for node in self.plan.nodes() {
            self.node_run_counts[node] += 1;
        }
        if self.plan.tasks().len() == 1 && self.results.skipped.is_empty() {
            return RunnableTasks::Single(0);
        }
        self.list_runnable_tasks()
    }

    fn list_runnable_tasks(&mut self) -> RunnableTasks {
        let skipped = mem::take(&mut self.results.skipped);
        let all_indexes = (0..).take(self.plan.tasks().len());
        let runnable: Vec<u32> = all_indexes.filter(|index| skipped.binary_search(index).is_err()).collect();
        self.results.completed.reserve(runnable.len());
        match runnable[..] {
            [index] => RunnableTasks::Single(index),
            _ => RunnableTasks::Parallel(runnable),
        }
    }

    /// Swaps the pending tasks with `tasks`. The driver moves them to the workers of a parallel step, which is cheaper than
    /// copying a large fan-out, and moves them back before it finishes the step.
    pub(crate) fn swap_tasks(&mut self, tasks: &mut Vec<PendingTask>) {
        self.plan.swap_tasks(tasks);
    }

    /// Adds the result of the task with `index`. The results of one step must be added in task order.
    #[inline(always)]
    pub(crate) fn record_task_result(&mut self, index: u32, result: TaskResult<S>) {
        match result {
            TaskResult::Completed(command) => self.results.completed.push(CompletedTask { index, command }),
            TaskResult::Paused(pause) => self.results.pauses.push(*pause),
            TaskResult::Failed(error) => {
                self.results.failure.get_or_insert(error);
            }
        }
    }

    /// Ends the pending step. If all its tasks completed, this applies their updates and plans the next step.
    #[inline]
    pub(crate) fn finish_step(&mut self, routes: &mut impl RouteEvaluator<S>) -> Result<(), IncompleteStep> {
        if let Some(error) = self.results.failure.take() {
            return Err(IncompleteStep::Failed(error));
        }
        // The results of earlier runs were added before the results of this run.
        if !self.results.completed.is_sorted_by_key(|task| task.index) {
            self.results.completed.sort_by_key(|task| task.index);
        }
        if !self.results.pauses.is_empty() {
            return Err(IncompleteStep::Paused(mem::take(&mut self.results.pauses)));
        }
        let returns_to_parent = self.returns_to_parent();
        self.apply_step(routes).map_err(IncompleteStep::Rejected)?;
        self.results.completed.clear();

        let breakpoints = self.options.breakpoints.as_ref().unwrap_or(&self.topology.breakpoints);
        let pauses_after_step = breakpoints.pauses_after(self.plan.nodes());
        if returns_to_parent {
            self.plan = Plan::default();
        } else {
            self.plan.advance(&self.topology);
        }
        let has_breakpoint = pauses_after_step || breakpoints.pauses_before(self.plan.nodes());
        self.at_breakpoint = has_breakpoint && !self.plan.tasks().is_empty();
        self.plan_generation += 1;
        Ok(())
    }

    /// Notes that a checkpoint contains the current state and plan, and advances the step number.
    pub(crate) fn mark_checkpointed(&mut self) {
        self.step += 1;
        self.has_unsaved_writes = false;
    }

    /// Returns the reason to stop at the current checkpoint, if there is one. `is_draining` is called last, and only if
    /// there is no other reason.
    #[inline]
    pub(crate) fn check_stop_condition(&self, is_draining: impl FnOnce() -> bool) -> Option<StopReason> {
        if self.plan.tasks().is_empty() {
            Some(StopReason::Finished)
        } else if self.at_breakpoint {
            Some(StopReason::Paused(PauseReason::Breakpoint))
        } else if self.step_count >= self.options.recursion_limit {
            Some(StopReason::RecursionLimit)
        } else if self.options.is_durable && is_draining() {
            Some(StopReason::Paused(PauseReason::Drained))
        } else {
            None
        }
    }

    /// Returns the state with the updates of the paused step's completed tasks.
    ///
    /// It fails if those updates are invalid, so that nobody answers an interrupt of a step that cannot complete.
    pub(crate) fn preview_paused_state(&self) -> Result<Arc<S>, Box<RejectedWrites>> {
        let mut changes = self.options.is_durable.then(Changes::new);
        preview_state(&self.state, &self.results.completed, changes.as_mut())
    }

    /// Returns the node of each pending task that has not completed.
    pub(crate) fn list_pending_nodes(&self) -> Vec<NodeName> {
        let is_completed = |index: u32| self.results.completed.binary_search_by_key(&index, |task| task.index).is_ok();
        let pending = (0..).zip(self.plan.nodes()).filter(|&(index, _)| !is_completed(index));
        pending.map(|(_, node)| self.topology.node_name(node)).collect()
    }

    /// Builds the error for the `rejected` writes of the pending step. `path` is the path of this graph.
    pub(crate) fn describe_rejection(&self, rejected: RejectedWrites, path: GraphPath) -> Error {
        let get_node_name = |index: u32| self.topology.node_name(self.plan.tasks()[index as usize].node);
        let node = get_node_name(rejected.tasks.first().map_or(0, |task| task.index));
        let step = self.step;
        match rejected.cause {
            RejectionCause::Conflict { field, task_indexes, is_overwrite } => {
                Error::Conflict { path, field, nodes: task_indexes.map(get_node_name), step, overwrite: is_overwrite }
            }
            RejectionCause::InvalidWrite(source) => Error::Write { path, node, step, source },
            RejectionCause::RouteFailed(source) => Error::Node { path, node, step, source },
        }
    }

    /// Builds the error of a run that reached its recursion limit. It names the nodes that ran more than once or, if
    /// there are none, the pending nodes.
    pub(crate) fn describe_recursion_limit(&self) -> RecursionLimit {
        let all_nodes = 0..self.node_run_counts.len();
        let mut nodes: Vec<NodeId> = all_nodes.filter(|&node| self.node_run_counts[node] > 1).collect();
        if nodes.is_empty() {
            nodes.extend(self.plan.nodes());
            nodes.dedup();
        }
        let nodes = nodes.into_iter().map(|node| self.topology.node_name(node)).collect();
        RecursionLimit { limit: self.options.recursion_limit, nodes, state: self.state.clone() }
    }

    /// Returns the position of the pending task with `index`.
    #[inline]
    pub(crate) fn get_task_position(&self, index: u32) -> TaskPosition {
        let remaining_steps = self.options.recursion_limit.saturating_sub(self.step_count);
        TaskPosition { step: self.step, remaining_steps, plan_generation: self.plan_generation, index }
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(crate) fn role(&self) -> GraphRole {
        self.options.role
    }

    pub(crate) fn state(&self) -> &Arc<S> {
        &self.state
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The number of the pending step, which is also the number of the next checkpoint.
    pub(crate) fn step(&self) -> i64 {
        self.step
    }

    pub(crate) fn plan_generation(&self) -> u64 {
        self.plan_generation
    }

    pub(crate) fn is_at_breakpoint(&self) -> bool {
        self.at_breakpoint
    }

    /// The changes since the last checkpoint. Whoever builds a checkpoint from them must clear them.
    pub(crate) fn delta_mut(&mut self) -> &mut StateDelta {
        &mut self.delta
    }

    /// Returns the state if it equals the state of the last checkpoint.
    pub(crate) fn into_checkpointed_state(self) -> Option<Arc<S>> {
        if self.has_unsaved_writes { None } else { Some(self.state) }
    }

    /// Returns the writes that this subgraph passes to its parent.
    pub(crate) fn into_exports(self) -> Vec<Export> {
        self.exports
    }
}
