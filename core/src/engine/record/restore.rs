//! Decodes the pending step of a stored graph, to continue it or to report it.

use std::sync::Arc;

use bytes::Bytes;
use superstep_checkpoint::{
    BoxError, CheckpointError, ThreadId,
    log::{GraphState, OpenInterrupt},
    value,
};

use crate::{
    Command, Error, Finished, GraphPath, Interrupt, NodeName, Outcome, PauseReason, Paused, Result, State,
    SupersededInterrupt,
    catch_panic::catch_panic,
    command::Export,
    engine::step::{CompletedTask, GraphRole, Plan, StepMachine, drop_invalid_writes},
    erased_value::ErasedValue,
    state::OutputSerializer,
    stored_state::to_stored_state_error,
};

/// Makes `machine` number its steps and plans after the latest checkpoint of `graph`, if it has one.
pub(crate) fn restore_position<S: State>(machine: &mut StepMachine<S>, graph: &GraphState) {
    if let Some(checkpoint) = &graph.checkpoint {
        machine.restore_position(checkpoint.step, checkpoint.plan_generation);
    }
}

/// Loads the plan and the exports of `graph` into `machine`.
pub(crate) fn restore_pending_tasks<S: State>(
    machine: &mut StepMachine<S>,
    thread: &ThreadId,
    graph: &GraphState,
) -> Result<()> {
    let Some(checkpoint) = &graph.checkpoint else { return Ok(()) };
    let plan = Plan::read_from(machine.topology(), checkpoint)
        .map_err(|node| Error::StoredNode { thread: thread.clone(), node })?;
    let exports = graph.exports.iter().map(|bytes| decode_export::<S>(bytes, machine.role()));
    let exports = exports.collect::<Result<_, _>>().map_err(to_stored_state_error(thread))?;
    machine.restore_plan(plan, graph.at_breakpoint, exports);
    Ok(())
}

fn decode_export<S: State>(bytes: &Bytes, role: GraphRole) -> Result<Export, BoxError> {
    match Export::decode(bytes)? {
        // The type of this update is known, so it is decoded at once. If a deploy has made it undecodable, the call then
        // fails before any node runs.
        Export::Update(update) if role == GraphRole::SharedStateSubgraph => {
            let update = catch_panic(|| update.to_update::<S::Update>())?;
            Ok(Export::Update(ErasedValue::from_update(update)))
        }
        export => Ok(export),
    }
}

/// Loads the results that the tasks of the pending step of `graph` already have into `machine`.
pub(crate) fn restore_task_results<S: State>(
    machine: &mut StepMachine<S>,
    thread: &ThreadId,
    graph: &GraphState,
) -> Result<()> {
    let blocked = graph.tasks.iter().filter(|(_, task)| task.is_blocked()).map(|(&index, _)| index).collect();
    machine.restore_task_results(decode_completed_tasks(thread, graph)?, blocked);
    Ok(())
}

/// Decodes the commands of the completed tasks in the pending step of `graph`, in task order.
pub(super) fn decode_completed_tasks<S: State>(thread: &ThreadId, graph: &GraphState) -> Result<Vec<CompletedTask<S>>> {
    let mut completed = Vec::new();
    for (&index, task) in &graph.tasks {
        if let Some(writes) = &task.writes
            && graph.get_node_name(index).is_some()
        {
            let command = catch_panic(|| Command::decode(writes)).map_err(to_stored_state_error(thread))?;
            completed.push(CompletedTask { index, command });
        }
    }
    Ok(completed)
}

/// Returns `checkpoint_state` with the valid writes of the completed tasks in the pending step of `graph`.
pub(crate) fn preview_stored_step<S: State>(
    thread: &ThreadId,
    graph: &GraphState,
    checkpoint_state: &Arc<S>,
) -> Result<Arc<S>> {
    Ok(drop_invalid_writes(checkpoint_state, &mut decode_completed_tasks(thread, graph)?))
}

/// Returns the node of each task in the pending step of `graph` that has not completed.
pub(crate) fn list_pending_nodes(graph: &GraphState) -> Vec<NodeName> {
    let Some(checkpoint) = &graph.checkpoint else { return Vec::new() };
    let is_completed = |index: u32| graph.tasks.get(&index).is_some_and(|task| task.writes.is_some());
    let pending = (0..).zip(&checkpoint.next_tasks).filter(|&(index, _)| !is_completed(index));
    pending.map(|(_, task)| task.node.clone()).collect()
}

/// Decodes the open interrupts of the graph at `path` and of its subgraphs.
pub(crate) fn decode_interrupts(
    thread: &ThreadId,
    path: &GraphPath,
    open_interrupts: Vec<OpenInterrupt>,
) -> Result<Vec<Interrupt>> {
    let decode_payload =
        |payload: &Bytes| value::decode(payload).map_err(|error| CheckpointError::damaged(thread, error));
    let mut interrupts = Vec::with_capacity(open_interrupts.len());
    for OpenInterrupt { mut node_path, interrupt, .. } in open_interrupts {
        let value = decode_payload(&interrupt.payload)?;
        let mut supersedes = None;
        if let Some(earlier) = &interrupt.supersedes {
            supersedes = Some(SupersededInterrupt::new(earlier.id, decode_payload(&earlier.payload)?, &value));
        }
        let node = node_path.pop().unwrap_or_default();
        let path = path.iter().cloned().chain(node_path).collect();
        interrupts.push(Interrupt { id: interrupt.id, value, node, path, supersedes });
    }
    Ok(interrupts)
}

/// Builds the outcome of a call that runs no node, from the stored `root` graph and the `state` of its checkpoint.
pub(crate) fn build_stored_outcome<S: State>(
    thread: &ThreadId,
    root: &GraphState,
    state: Arc<S>,
) -> Result<Outcome<S>> {
    let serializer = OutputSerializer::for_state::<S>();
    let checkpoint_id = root.checkpoint.as_ref().map(|checkpoint| checkpoint.id);
    if let Some(checkpoint) = &root.checkpoint
        && root.is_finished()
    {
        let waiting_joins = checkpoint.joins.clone();
        return Ok(Outcome::Finished(Finished { state, waiting_joins, checkpoint_id, serializer }));
    }
    let interrupts = decode_interrupts(thread, &GraphPath::default(), root.collect_open_interrupts())?;
    let reason = if interrupts.is_empty() { PauseReason::Breakpoint } else { PauseReason::Interrupt };
    let state = preview_stored_step(thread, root, &state)?;
    Ok(Outcome::Paused(Paused { state, reason, interrupts, next: list_pending_nodes(root), checkpoint_id, serializer }))
}
