//! The order in which a step's results are routed, exported and reduced.

use std::{slice, sync::Arc};

use superstep_checkpoint::{BoxError, value::Changes};

use super::{GraphRole, StepMachine};
use crate::{
    Command, Error, Result, State, Update,
    catch_panic::catch_panic,
    command::Export,
    engine::step::{
        reduce::{apply_updates, resolve_overwrites},
        rejection::{RejectedWrites, RejectionCause, try_all_tasks},
        route::{RouteEvaluator, Router},
        task_result::CompletedTask,
    },
    erased_value::ErasedValue,
};

type ApplyResult = Result<(), Box<RejectedWrites>>;

impl<S: State> StepMachine<S> {
    /// Applies the updates of `command` outside any step. The next checkpoint stores them.
    pub(crate) fn apply_external_updates(&mut self, command: Command<S>) -> Result<()> {
        self.has_unsaved_writes = true;
        let changes = self.options.is_durable.then_some(&mut self.delta.changes);
        let mut task = CompletedTask { index: 0, command };
        apply_updates(&mut self.state, slice::from_mut(&mut task), changes).map_err(|rejected| match rejected.cause {
            RejectionCause::InvalidWrite(source) | RejectionCause::RouteFailed(source) => Error::Input(source),
            RejectionCause::Conflict { field, .. } => Error::Input(format!("two updates replace `{field}`").into()),
        })
    }

    /// Replaces the changes for the next checkpoint with the complete value of every field.
    pub(crate) fn record_complete_state(&mut self) -> Result<(), BoxError> {
        self.delta.changes.clear();
        catch_panic(|| Arc::make_mut(&mut self.state).write_all(&mut self.delta.changes))
    }

    /// Applies the completed tasks of the pending step, and schedules their successors.
    ///
    /// A route must see the update of its own task and of no other. With one task, that is the reduced state, so routing
    /// comes last. With several, routing comes first, on a temporary copy of the state.
    #[inline]
    pub(super) fn apply_step(&mut self, routes: &mut impl RouteEvaluator<S>) -> ApplyResult {
        let has_single_task = self.results.completed.len() == 1;
        if !has_single_task {
            self.route_parallel_tasks(routes)?;
            resolve_overwrites(&mut self.results.completed)?;
        }
        if self.returns_to_parent() || self.options.role == GraphRole::SharedStateSubgraph {
            self.export_to_parent()?;
        }

        self.has_unsaved_writes = true;
        let changes = self.options.is_durable.then_some(&mut self.delta.changes);
        apply_updates(&mut self.state, &mut self.results.completed, changes)?;

        if has_single_task {
            let (mut router, tasks, state) = self.split_for_routing(routes);
            router.schedule_successors(tasks[0].index, &mut tasks[0].command, state)?;
        }
        Ok(())
    }

    /// Returns `true` if a completed task has a command for the parent graph, which ends this subgraph.
    #[inline]
    pub(super) fn returns_to_parent(&self) -> bool {
        self.results.completed.iter().any(|task| task.command.leaves_graph())
    }

    fn route_parallel_tasks(&mut self, routes: &mut impl RouteEvaluator<S>) -> ApplyResult {
        // The changes are discarded. Recording them gives a route the values that it would see after a restart.
        let mut changes = self.options.is_durable.then(Changes::new);
        let (mut router, tasks, state) = self.split_for_routing(routes);
        // One copy serves all tasks: each task's updates are applied to it, and undone after the task's routes have run.
        let mut temporary_state = None;
        try_all_tasks(tasks, |CompletedTask { index, command }| {
            if !router.has_routes(*index) {
                return router.schedule_successors(*index, command, state);
            }
            if let Some(changes) = &mut changes {
                changes.clear();
            }
            let temporary_state = temporary_state.get_or_insert_with(|| state.clone());
            let apply = || {
                command.updates.iter().try_for_each(|update| temporary_state.apply(update.clone(), changes.as_mut()))
            };
            let result = match catch_panic(apply) {
                Ok(()) => router.schedule_successors(*index, command, temporary_state),
                Err(error) => Err(RejectedWrites::for_command(*index, error)),
            };
            for update in command.updates.iter().rev() {
                temporary_state.undo(state, update);
            }
            result
        })
    }

    /// Borrows the plan, the completed tasks and the state separately.
    fn split_for_routing<'a, R>(&'a mut self, routes: &'a mut R) -> (Router<'a, R>, &'a mut [CompletedTask<S>], &'a S) {
        let position = self.get_task_position(0);
        let is_durable = self.options.is_durable;
        let router = Router { topology: &self.topology, plan: &mut self.plan, routes, position, is_durable };
        (router, &mut self.results.completed, &self.state)
    }

    /// Collects the writes of the completed tasks that belong to the parent graph.
    fn export_to_parent(&mut self) -> ApplyResult {
        let role = self.options.role;
        try_all_tasks(&mut self.results.completed, |CompletedTask { index, command }| {
            if role != GraphRole::SharedStateSubgraph && !command.leaves_graph() {
                return Ok(());
            }
            if role == GraphRole::Root {
                let message = "the command uses `goto_parent` or `update_parent`, but this graph has no parent graph";
                return Err(RejectedWrites::for_command(*index, message));
            }
            let first_index = self.exports.len();
            if role == GraphRole::SharedStateSubgraph {
                for update in command.updates.iter().filter(|update| !update.written().is_empty()) {
                    self.exports.push(Export::Update(ErasedValue::from_update(update.clone())));
                }
            }
            if let Some(routing) = &mut command.routing {
                self.exports.append(&mut routing.exports);
            }
            if self.options.is_durable {
                for export in &self.exports[first_index..] {
                    let encoded = catch_panic(|| export.encode());
                    self.delta.exports.push(encoded.map_err(|error| RejectedWrites::for_command(*index, error))?);
                }
            }
            Ok(())
        })
    }
}
