//! Builds topologies for the unit tests of the step machine.

use crate::{
    NodeName,
    compiled::{ContextType, Join, NodeId, NodeTopology, Topology},
    erased_value::ErasedValue,
};

/// A topology whose nodes are addressed by name.
pub(super) struct TestGraph(pub(super) Topology);

impl TestGraph {
    pub(super) fn new(node_names: &[&str]) -> Self {
        let node_names = node_names.iter().map(NodeName::new).collect();
        Self(Topology::new("test".into(), node_names, ContextType::of::<()>()))
    }

    pub(super) fn id(&self, name: &str) -> NodeId {
        self.0.node_ids[name]
    }

    pub(super) fn edge(mut self, source: &str, target: &str) -> Self {
        let target = self.id(target);
        self.node_mut(source).edges.push(target);
        self
    }

    pub(super) fn join(mut self, sources: &[&str], target: &str) -> Self {
        let join_index = self.0.joins.len();
        for source in sources {
            self.node_mut(source).joins.push(join_index);
        }
        self.0
            .joins
            .push(Join { sources: sources.iter().map(|name| self.id(name)).collect(), target: self.id(target) });
        self
    }

    /// Adds a route that declares no targets.
    pub(super) fn route(mut self, source: &str) -> Self {
        self.node_mut(source).route_targets.push(None);
        self
    }

    pub(super) fn defer(mut self, node: &str) -> Self {
        self.node_mut(node).is_deferred = true;
        self
    }

    /// Makes `node` a worker that takes a `u32`.
    pub(super) fn worker(mut self, node: &str) -> Self {
        self.node_mut(node).payload_check = Some(ErasedValue::check_value::<u32>);
        self
    }

    fn node_mut(&mut self, name: &str) -> &mut NodeTopology {
        let id = self.id(name);
        &mut self.0.nodes[id]
    }
}
