//! Runs the route functions of a graph for the step machine.

use std::sync::Arc;

use superstep_checkpoint::BoxError;

use crate::{
    NodeError, State, Target,
    catch_panic::catch_panic,
    compiled::CompiledGraph,
    context::{ContextCache, RunScope},
    engine::step::{RouteCall, RouteEvaluator},
};

/// Evaluates each route with a context that has the position of the task before it.
pub(crate) struct GraphRoutes<'a, S: State> {
    pub(crate) graph: &'a CompiledGraph<S>,
    pub(crate) scope: &'a Arc<RunScope>,
    pub(crate) contexts: &'a mut ContextCache,
}

impl<S: State> RouteEvaluator<S> for GraphRoutes<'_, S> {
    #[inline]
    fn evaluate_route(&mut self, call: RouteCall<'_, S>, on_target: &mut dyn FnMut(Target)) -> Result<(), BoxError> {
        let route = &self.graph.bodies[call.node].routes[call.route_index];
        let node = &self.graph.topology.nodes[call.node].name;
        let context = self.contexts.create_route_context::<S>(self.scope, node, call.position);
        let run_route = || route(call.state, context, on_target).map_err(NodeError::into_inner);
        let result = self.contexts.enter(|| catch_panic(run_route));
        if self.contexts.find_used_context().is_some_and(|context| context.take_signals().is_err()) {
            return Err("a route cannot pause; call `interrupt` in the node that precedes the route".into());
        }
        result
    }
}
