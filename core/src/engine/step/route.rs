//! Schedules what follows a completed task: the targets of its command, and its node's edges and routes.

use superstep_checkpoint::BoxError;

use super::{
    plan::Plan,
    rejection::{RejectedWrites, RejectionCause},
};
use crate::{
    Command, State, Target,
    catch_panic::catch_panic,
    compiled::{NodeId, Topology},
    task_position::TaskPosition,
};

/// Runs the route functions of a graph. They are user code and need a task context, so the driver provides this.
pub(crate) trait RouteEvaluator<S> {
    /// Runs one route, and passes each target that it selects to `on_target`.
    fn evaluate_route(&mut self, call: RouteCall<'_, S>, on_target: &mut dyn FnMut(Target)) -> Result<(), BoxError>;
}

/// One evaluation of one route.
pub(crate) struct RouteCall<'a, S> {
    /// The node that the route leaves.
    pub(crate) node: NodeId,
    /// The index of the route among the routes of `node`.
    pub(crate) route_index: usize,
    /// The position of the task that ran `node`.
    pub(crate) position: TaskPosition,
    pub(crate) state: &'a S,
}

/// Adds the successors of the tasks of one step to the plan.
pub(super) struct Router<'a, R> {
    pub(super) topology: &'a Topology,
    pub(super) plan: &'a mut Plan,
    pub(super) routes: &'a mut R,
    /// The position of the first task of the step.
    pub(super) position: TaskPosition,
    /// Whether the run has a checkpointer, and so must be able to encode the payloads of sends.
    pub(super) is_durable: bool,
}

impl<R> Router<'_, R> {
    pub(super) fn has_routes(&self, task_index: u32) -> bool {
        let node = self.plan.tasks()[task_index as usize].node;
        !self.topology.nodes[node].route_targets.is_empty()
    }

    /// Schedules the successors of the task with `task_index`, which returned `command`. Its routes read `state`.
    #[inline]
    pub(super) fn schedule_successors<S: State>(
        &mut self,
        task_index: u32,
        command: &mut Command<S>,
        state: &S,
    ) -> Result<(), Box<RejectedWrites>>
    where
        R: RouteEvaluator<S>,
    {
        let (topology, plan) = (self.topology, &mut *self.plan);
        let node = plan.tasks()[task_index as usize].node;
        let first_send_index = plan.send_count();
        let reject_route = |cause| RejectedWrites::for_route(task_index, cause);

        if let Some(routing) = &mut command.routing {
            for target in routing.targets.drain(..) {
                plan.schedule_target(topology, target, topology.nodes[node].command_targets.as_deref())
                    .map_err(|error| RejectedWrites::for_command(task_index, error))?;
            }
        }
        let mut route_targets = &topology.nodes[node].route_targets[..];
        if command.routing.as_ref().is_some_and(|routing| routing.replaces_edges) {
            route_targets = &[];
        } else {
            plan.follow_edges(topology, node);
        }
        for (route_index, declared_targets) in route_targets.iter().enumerate() {
            let mut schedule_result = Ok(());
            let mut on_target = |target| {
                if schedule_result.is_ok() {
                    schedule_result = plan.schedule_target(topology, target, declared_targets.as_deref());
                }
            };
            let position = TaskPosition { index: task_index, ..self.position };
            self.routes
                .evaluate_route(RouteCall { node, route_index, position, state }, &mut on_target)
                .map_err(|error| reject_route(RejectionCause::RouteFailed(error)))?;
            schedule_result.map_err(|error| reject_route(RejectionCause::InvalidWrite(error)))?;
        }
        // Payloads are encoded here, not with the checkpoint, so that an error names the task that created the send.
        // Sends that a subgraph exported were encoded by that subgraph, so a failure is no reason to discard it.
        if self.is_durable && plan.send_count() > first_send_index {
            catch_panic(|| plan.encode_sends(first_send_index))
                .map_err(|error| reject_route(RejectionCause::InvalidWrite(error)))?;
        }
        Ok(())
    }
}
