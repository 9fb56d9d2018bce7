//! The structure of a compiled graph, independent of its state type and of the user code in its nodes.

use std::{
    any::{TypeId, type_name},
    sync::Arc,
};

use foldhash::HashMap;
use superstep_checkpoint::BoxError;

use crate::{END, NodeName, START, config::ConfigDeclarations, erased_value::ErasedValue, suggest::find_closest};

/// An index into [`Topology::nodes`]. Ids are assigned in the sort order of the node names.
pub(crate) type NodeId = usize;

/// Checks that the payload of a send has the type that a worker takes.
pub(crate) type PayloadCheck = fn(&ErasedValue) -> Result<(), BoxError>;

/// The nodes of a graph and the connections between them.
pub(crate) struct Topology {
    pub(crate) name: NodeName,
    /// The graph's former names, from [`alias`](crate::StateGraph::alias).
    pub(crate) graph_aliases: Vec<NodeName>,
    /// All nodes, including `START` and `END`, indexed by [`NodeId`].
    pub(crate) nodes: Vec<NodeTopology>,
    pub(crate) start: NodeId,
    pub(crate) end: NodeId,
    pub(crate) node_ids: HashMap<NodeName, NodeId>,
    /// The former names of renamed nodes, which stored threads may still contain.
    pub(crate) aliases: HashMap<NodeName, NodeId>,
    pub(crate) joins: Vec<Join>,
    /// The breakpoints that apply unless a call sets its own.
    pub(crate) breakpoints: Breakpoints,
    pub(crate) context_type: ContextType,
    pub(crate) config: ConfigDeclarations,
    /// The name passed to [`keep_memory`](crate::StateGraph::keep_memory).
    pub(crate) memory_name: Option<NodeName>,
}

/// The context type `C` that a graph was compiled for.
#[derive(Clone, Copy)]
pub(crate) struct ContextType {
    pub(crate) id: TypeId,
    /// The type's name, for error messages.
    pub(crate) name: &'static str,
}

/// One node, and the connections that leave it.
#[derive(Default)]
pub(crate) struct NodeTopology {
    pub(crate) name: NodeName,
    /// The targets of the node's unconditional edges.
    pub(crate) edges: Vec<NodeId>,
    /// The joins that have this node as a source, as indexes into [`Topology::joins`].
    pub(crate) joins: Vec<usize>,
    /// For each route that leaves the node: its declared targets, sorted, or `None` if it declares none.
    pub(crate) route_targets: Vec<Option<Vec<NodeId>>>,
    /// Whether the node's result can contain targets, either from its own code or from its subgraph's `goto_parent`.
    pub(crate) returns_commands: bool,
    /// Whether the node function or its error handler returns commands, and so can call `goto_parent`.
    ///
    /// Targets that a node receives from its subgraph do not count, because they cannot propagate a second level.
    pub(crate) may_command_parent: bool,
    /// The declared targets of the node's commands, sorted, or `None` if it declares none.
    pub(crate) command_targets: Option<Vec<NodeId>>,
    pub(crate) is_deferred: bool,
    /// `Some` if the node is a worker.
    pub(crate) payload_check: Option<PayloadCheck>,
    /// The graph that was added as this node, if any, followed by the graphs declared with `calls`.
    pub(crate) subgraphs: Vec<Arc<Topology>>,
    /// The graph that was added as this node, if it shares the state of its parent.
    pub(crate) shared_subgraph: Option<Arc<Topology>>,
}

/// An edge that triggers `target` after all of `sources` have run.
pub(crate) struct Join {
    /// Sorted, without duplicates.
    pub(crate) sources: Vec<NodeId>,
    pub(crate) target: NodeId,
}

impl Topology {
    /// The name of a graph that was given none.
    pub(crate) const DEFAULT_NAME: &str = "graph";

    /// Creates a topology without connections. `node_names` must not include `START` or `END`, and may be in any order.
    pub(crate) fn new(name: NodeName, mut node_names: Vec<NodeName>, context_type: ContextType) -> Self {
        node_names.extend([START.into(), END.into()]);
        // The updates of a step are applied in the order of the node names, so ids are assigned in that order.
        node_names.sort();
        node_names.dedup();
        let node_ids: HashMap<NodeName, NodeId> = node_names.iter().cloned().zip(0..).collect();
        Self {
            name,
            graph_aliases: Vec::new(),
            nodes: node_names.into_iter().map(NodeTopology::new).collect(),
            start: node_ids[START],
            end: node_ids[END],
            node_ids,
            aliases: HashMap::default(),
            joins: Vec::new(),
            breakpoints: Breakpoints::default(),
            context_type,
            config: ConfigDeclarations::default(),
            memory_name: None,
        }
    }

    /// Whether `name` is the graph's current name or one of its former names.
    pub(crate) fn has_name_or_alias(&self, name: &NodeName) -> bool {
        self.name == *name || self.graph_aliases.contains(name)
    }

    /// Looks up a node by its current name. Returns `None` for `START` and `END`.
    pub(crate) fn find_user_node(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied().filter(|&id| id != self.start && id != self.end)
    }

    /// Looks up a node by its current name or by one of its former names.
    pub(crate) fn find_node_or_alias(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).or_else(|| self.aliases.get(name)).copied()
    }

    pub(crate) fn node_name(&self, id: NodeId) -> NodeName {
        self.nodes[id].name.clone()
    }

    /// Returns the node name that is most similar to `unknown_name`, for a suggestion in an error message.
    pub(crate) fn find_closest_name(&self, unknown_name: &str) -> Option<&str> {
        let candidates = self.nodes.iter().map(|node| node.name.as_str()).filter(|&name| name != START);
        find_closest(unknown_name, candidates)
    }
}

impl ContextType {
    pub(crate) fn of<C: 'static>() -> Self {
        Self { id: TypeId::of::<C>(), name: type_name::<C>() }
    }
}

impl NodeTopology {
    pub(crate) fn new(name: NodeName) -> Self {
        Self { name, ..Self::default() }
    }

    /// Returns `true` if the node's commands or one of its routes have no declared targets, and so may select any node.
    pub(crate) fn has_undeclared_targets(&self) -> bool {
        self.route_targets.contains(&None) || (self.returns_commands && self.command_targets.is_none())
    }
}

/// The nodes that a run pauses before and after. Both lists are sorted.
#[derive(Clone, Default)]
pub(crate) struct Breakpoints {
    pub(crate) before: Vec<NodeId>,
    pub(crate) after: Vec<NodeId>,
}

impl Breakpoints {
    pub(crate) fn new(mut before: Vec<NodeId>, mut after: Vec<NodeId>) -> Self {
        before.sort_unstable();
        after.sort_unstable();
        Self { before, after }
    }

    /// Returns `true` if a run must pause before a step that runs `next_nodes`.
    pub(crate) fn pauses_before(&self, next_nodes: impl Iterator<Item = NodeId>) -> bool {
        contains_any(&self.before, next_nodes)
    }

    /// Returns `true` if a run must pause after a step that ran `finished_nodes`.
    pub(crate) fn pauses_after(&self, finished_nodes: impl Iterator<Item = NodeId>) -> bool {
        contains_any(&self.after, finished_nodes)
    }
}

fn contains_any(sorted_ids: &[NodeId], mut nodes: impl Iterator<Item = NodeId>) -> bool {
    !sorted_ids.is_empty() && nodes.any(|node| sorted_ids.binary_search(&node).is_ok())
}
