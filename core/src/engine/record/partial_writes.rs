//! The writes of a pending step that `invoke` or `update_state_as` discards.
//!
//! The step never completes, but what its tasks have already done must stay visible in the state.

use std::{slice, sync::Arc};

use smol_str::SmolStr;
use superstep_checkpoint::{
    BoxError, ThreadId,
    log::{GraphState, TaskProgress},
    value,
};

use super::restore::decode_completed_tasks;
use crate::{
    Command, Error, Result, State,
    catch_panic::catch_panic,
    command::Export,
    compiled::{NodeId, Topology},
    context::{CallKind, decode_fallback_updates, format_call_key},
    engine::step::{CompletedTask, StepMachine, drop_invalid_writes, preview_state, resolve_overwrites},
    recorder::{Recorder, TaskRecord},
    state::FieldSet,
    stored_state::{decode_state, to_stored_state_error},
};

/// The key, among the results of a task, of the fields that `update_state` has replaced since the task started. It is
/// part of the stored format.
const UPDATED_FIELDS_KEY: &str = "edited";

/// Applies the partial writes of the pending step of `root` to the state of `machine`.
///
/// The unfinished tasks of `replaced_node`, which `update_state_as` substitutes, contribute nothing.
pub(crate) fn apply_partial_writes<S: State>(
    machine: &mut StepMachine<S>,
    thread: &ThreadId,
    root: &GraphState,
    replaced_node: Option<NodeId>,
) -> Result<()> {
    if root.tasks.is_empty() {
        return Ok(());
    }
    let step = DiscardedStep { thread, topology: machine.topology(), graph: root };
    let command = step.collect_writes(machine.state(), replaced_node)?;
    machine.apply_external_updates(command)
}

/// Prevents the pending tasks of `root` from undoing a state update that replaces `fields`.
///
/// Their writes apply after the update. So the writes of completed tasks to those fields are removed, and the fields are
/// noted on each unfinished task, in case it is discarded later.
pub(crate) fn protect_updated_fields<S: State>(
    machine: &StepMachine<S>,
    recorder: &Recorder,
    root: &GraphState,
    fields: FieldSet,
) -> Result<()> {
    let completed = decode_completed_tasks::<S>(recorder.thread(), root)?;
    if fields.is_empty() {
        return Ok(());
    }
    for mut task in completed {
        task.discard_writes(fields);
        let writes = task.command.encode().map_err(Error::Input)?;
        recorder.record_task_end(machine.get_task_position(task.index), TaskRecord::Finished(writes))?;
    }
    for (&index, task) in root.tasks.iter().filter(|(_, task)| task.writes.is_none()) {
        let fields = fields | decode_updated_fields::<S>(task).map_err(to_stored_state_error(recorder.thread()))?;
        let names: Vec<SmolStr> = fields.iter().map(|field| SmolStr::new_static(S::FIELDS[field].name)).collect();
        let encoded = value::encode(&names).map_err(|error| Error::Input(error.into()))?;
        recorder.record_result(machine.get_task_position(index), UPDATED_FIELDS_KEY.into(), encoded)?;
    }
    Ok(())
}

fn decode_updated_fields<S: State>(task: &TaskProgress) -> Result<FieldSet, BoxError> {
    let Some(encoded) = task.results.get(UPDATED_FIELDS_KEY) else { return Ok(FieldSet::EMPTY) };
    let mut fields = FieldSet::EMPTY;
    for name in value::decode::<Vec<SmolStr>>(encoded)? {
        if let Some(index) = S::FIELDS.iter().position(|field| field.has_name(&name)) {
            fields |= FieldSet::single(index);
        }
    }
    Ok(fields)
}

/// The pending step of the root graph, or of a subgraph that shares the root's state.
struct DiscardedStep<'a> {
    thread: &'a ThreadId,
    topology: &'a Topology,
    graph: &'a GraphState,
}

impl DiscardedStep<'_> {
    /// Returns the writes of the completed tasks, followed by the partial writes of the other tasks.
    ///
    /// Invalid writes are dropped. If two tasks replace the same field, the write that comes first in that order wins.
    fn collect_writes<S: State>(&self, state: &Arc<S>, replaced_node: Option<NodeId>) -> Result<Command<S>> {
        let mut completed = decode_completed_tasks(self.thread, self.graph)?;
        let state = drop_invalid_writes(state, &mut completed);
        let mut replaced_fields =
            completed.iter().fold(FieldSet::EMPTY, |fields, task| fields | task.replaced_fields());

        let mut partial = Vec::new();
        for (&index, progress) in self.graph.tasks.iter().filter(|(_, task)| task.writes.is_none()) {
            let node = self.graph.get_node_name(index).and_then(|name| self.topology.find_node_or_alias(name));
            if replaced_node.is_some() && node == replaced_node {
                continue;
            }
            let mut task = CompletedTask { index, command: self.collect_task_writes(node, progress)? };
            let updated_fields = decode_updated_fields::<S>(progress).map_err(to_stored_state_error(self.thread))?;
            task.discard_writes(replaced_fields | updated_fields);
            // A task whose writes are invalid is dropped, so it must not exclude a later task's write to the same field.
            if task.replaced_fields().is_empty() || preview_state(&state, slice::from_ref(&task), None).is_ok() {
                replaced_fields |= task.replaced_fields();
                partial.push(task);
            }
        }
        drop_invalid_writes(&state, &mut partial);
        Ok(merge_commands(completed).and(merge_commands(partial)))
    }

    /// Returns the writes of an unfinished task: those of its shared-state subgraph, and then its fallback updates.
    fn collect_task_writes<S: State>(&self, node: Option<NodeId>, task: &TaskProgress) -> Result<Command<S>> {
        let fallback_updates =
            catch_panic(|| decode_fallback_updates::<S>(task)).map_err(to_stored_state_error(self.thread))?;
        let find_call = |name: &SmolStr| task.subgraphs.get(&format_call_key("", CallKind::Subgraph, 1, name));
        let mut command = Command::new();
        if let Some(node) = node
            && let Some(topology) = &self.topology.nodes[node].shared_subgraph
            && let Some(graph) = topology.graph_aliases.iter().chain([&topology.name]).find_map(find_call)
        {
            command = DiscardedStep { thread: self.thread, topology, graph }.collect_subgraph_writes()?;
        }
        Ok(fallback_updates.into_iter().fold(command, Command::update))
    }

    /// Returns the exports of the subgraph's completed steps, followed by the partial writes of its pending step.
    fn collect_subgraph_writes<S: State>(&self) -> Result<Command<S>> {
        let to_error = to_stored_state_error(self.thread);
        let import = |exports| catch_panic(|| Command::from_exports(exports)).map_err(&to_error);
        let exports = self.graph.exports.iter().map(|bytes| Export::decode(bytes)).collect::<Result<_, _>>();
        let earlier_writes = import(exports.map_err(&to_error)?)?;
        if self.graph.tasks.is_empty() {
            return Ok(earlier_writes);
        }
        let mut step_writes = self.collect_writes(&decode_state::<S>(self.thread, &self.graph.values)?, None)?;
        let step_exports = step_writes.routing.take().map(|routing| routing.exports).unwrap_or_default();
        Ok(earlier_writes.and(step_writes).and(import(step_exports)?))
    }
}

/// Concatenates the commands of `tasks`, which [`drop_invalid_writes`] has already filtered.
fn merge_commands<S: State>(mut tasks: Vec<CompletedTask<S>>) -> Command<S> {
    // This cannot fail, because conflicting tasks were removed. It drops the writes that an overwrite supersedes.
    let _ = resolve_overwrites(&mut tasks);
    tasks.into_iter().fold(Command::new(), |merged, task| merged.and(task.command))
}
