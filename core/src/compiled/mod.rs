//! A graph in the form that the engine executes: the builder produces it, and the engine only reads it.

mod cache;
mod node_body;
mod policies;
mod retry;
mod topology;

use std::sync::Arc;

pub use cache::CachePolicy;
pub(crate) use cache::{CacheKeyFn, ResultCache};
pub(crate) use node_body::{NodeBody, NodeFn, RouteFn};
pub(crate) use policies::{ErrorHandlerFn, NodeFuture, NodePolicies};
pub use retry::RetryPolicy;
use superstep_checkpoint::log::Journal;
use superstep_store::StoreHandle;
pub(crate) use topology::{Breakpoints, ContextType, Join, NodeId, NodeTopology, PayloadCheck, Topology};

use crate::{EntryPolicy, State};

/// A validated graph: its structure, the user code of its nodes, and the storage that it was configured with.
pub(crate) struct CompiledGraph<S: State> {
    pub(crate) topology: Arc<Topology>,
    /// The user code of each node, indexed by [`NodeId`].
    pub(crate) bodies: Vec<NodeBody<S>>,
    /// `None` if the graph has no checkpointer.
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) store: Option<StoreHandle>,
    pub(crate) entry_policy: EntryPolicy,
    /// The limit from [`max_recoveries`](crate::StateGraph::max_recoveries).
    pub(crate) max_recoveries: u32,
}
