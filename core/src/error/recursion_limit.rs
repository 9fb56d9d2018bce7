//! The error for a run that reached its recursion limit.

use std::{any::Any, fmt, sync::Arc};

use crate::{NodeName, State, suggest::format_names};

/// The error for a run that did not finish within its recursion limit.
///
/// If the graph has a checkpointer, [`proceed`](crate::Graph::proceed) continues the thread.
#[derive(Clone, thiserror::Error)]
#[error(
    "Recursion limit of {limit} reached without hitting a stop condition; still running: {}. Add a way out of the \
     loop, or raise `recursion_limit`",
    format_names(nodes)
)]
pub struct RecursionLimit {
    pub(crate) limit: u32,
    pub(crate) nodes: Vec<NodeName>,
    pub(crate) state: Arc<dyn Any + Send + Sync>,
}

impl RecursionLimit {
    /// Returns the maximum number of steps that the run was allowed.
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// Returns the nodes that were looping or, if there were none, the nodes of the next step.
    pub fn nodes(&self) -> &[NodeName] {
        &self.nodes
    }

    /// Returns the state after the last step, if `S` is the state type of the graph or subgraph that reached the limit.
    pub fn state<S: State>(&self) -> Option<Arc<S>> {
        self.state.clone().downcast().ok()
    }
}

impl fmt::Debug for RecursionLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecursionLimit").field("limit", &self.limit).field("nodes", &self.nodes).finish_non_exhaustive()
    }
}
