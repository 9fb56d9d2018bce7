//! The user code of a node, boxed so that the engine is compiled once for each state type.

use std::sync::Arc;

use super::policies::{NodeFuture, NodePolicies};
use crate::{NodeError, State, Target, TaskContext, erased_value::ErasedValue};

/// Starts a node function. The second argument is the payload of a send, which only a worker receives.
pub(crate) type NodeFn<S> = Box<dyn Fn(&Arc<S>, Option<&ErasedValue>, TaskContext) -> NodeFuture<S> + Send + Sync>;

/// Evaluates a route, and passes each target that it selects to the callback.
pub(crate) type RouteFn<S> =
    Box<dyn Fn(&S, TaskContext, &mut dyn FnMut(Target)) -> Result<(), NodeError> + Send + Sync>;

/// The user code of one node.
pub(crate) struct NodeBody<S: State> {
    /// `None` for `START` and `END`.
    pub(crate) run: Option<NodeFn<S>>,
    /// The routes that leave the node, in the same order as its [`route_targets`](super::NodeTopology::route_targets).
    pub(crate) routes: Vec<RouteFn<S>>,
    pub(crate) policies: NodePolicies<S>,
}

impl<S: State> Default for NodeBody<S> {
    fn default() -> Self {
        Self { run: None, routes: Vec::new(), policies: NodePolicies::default() }
    }
}
