//! Resolves node names to ids, and collects the faults that this reveals.

use std::any::TypeId;

use super::{CompileError, Fault, nodes::Subgraph, reachability::find_unreachable_nodes};
use crate::{
    END, NodeName, START,
    compiled::{ContextType, Join, NodeId, Topology},
};

/// Computing a suggestion compares against every node name, so only this many faults get one.
const MAX_SUGGESTIONS: usize = 32;

/// A topology under construction, and the faults found so far.
///
/// A method that finds a fault records it and continues, so that `compile` can report all faults together. The
/// `location` parameters describe where a name is used, such as "an edge", for the fault's message.
pub(super) struct TopologyBuilder {
    pub(super) topology: Topology,
    faults: Vec<Fault>,
    /// Whether any connection starts at `START`. It is set even if the target is unknown, to report only one fault.
    has_entry: bool,
}

impl TopologyBuilder {
    pub(super) fn new(name: NodeName, node_names: impl Iterator<Item = NodeName>, context_type: ContextType) -> Self {
        let mut faults = Vec::new();
        let mut valid_names = Vec::new();
        for node_name in node_names {
            if matches!(node_name.as_str(), START | END | "") {
                faults.push(Fault::ReservedName(node_name));
            } else {
                valid_names.push(node_name);
            }
        }
        valid_names.sort();
        for equal_names in valid_names.chunk_by(NodeName::eq) {
            if let [_, duplicate, ..] = equal_names {
                faults.push(Fault::DuplicateName(duplicate.clone()));
            }
        }
        Self { topology: Topology::new(name, valid_names, context_type), faults, has_entry: false }
    }

    pub(super) fn report_unknown_node(&mut self, name: &NodeName, location: &'static str) {
        let nearest = if self.faults.len() < MAX_SUGGESTIONS { self.topology.find_closest_name(name) } else { None };
        let nearest = nearest.map(NodeName::new);
        self.faults.push(Fault::UnknownNode { name: name.clone(), place: location, nearest });
    }

    pub(super) fn report_invalid_setting(&mut self, problem: impl Into<String>) {
        self.faults.push(Fault::Setting(problem.into()));
    }

    fn report_misuse(&mut self, node: &NodeName, problem: impl Into<String>) {
        self.faults.push(Fault::Misused { node: node.clone(), problem: problem.into() });
    }

    /// Resolves `name`, and reports a fault if it is unknown or is one of `forbidden_names`.
    fn resolve_name(&mut self, name: &NodeName, location: &'static str, forbidden_names: &[&str]) -> Option<NodeId> {
        if forbidden_names.contains(&name.as_str()) {
            self.report_misuse(name, format!("is not allowed at this position in {location}"));
            return None;
        }
        let id = self.topology.node_ids.get(name).copied();
        if id.is_none() {
            self.report_unknown_node(name, location);
        }
        id
    }

    /// Resolves the node that an edge, a join or a route starts at.
    pub(super) fn resolve_source(&mut self, name: &NodeName, location: &'static str) -> Option<NodeId> {
        if name == START {
            self.has_entry = true;
        }
        self.resolve_name(name, location, &[END])
    }

    /// Resolves the target of an edge or a join. Neither carries a payload, so the target must not be a worker.
    fn resolve_static_target(&mut self, name: &NodeName, location: &'static str) -> Option<NodeId> {
        let id = self.resolve_name(name, location, &[START])?;
        if self.topology.nodes[id].payload_check.is_some() {
            let problem =
                format!("is a worker, so {location} cannot lead to it; return `send({name:?}, …)` from a route");
            self.report_misuse(name, problem);
        }
        Some(id)
    }

    /// Resolves the declared targets of a route or a node to sorted ids.
    pub(super) fn resolve_declared_targets(&mut self, names: &[NodeName], location: &'static str) -> Vec<NodeId> {
        collect_sorted_ids(names.iter().filter_map(|name| self.resolve_name(name, location, &[START])))
    }

    /// Resolves a list of breakpoints to sorted ids.
    pub(super) fn resolve_breakpoints(&mut self, names: &[NodeName], location: &'static str) -> Vec<NodeId> {
        collect_sorted_ids(names.iter().filter_map(|name| self.resolve_name(name, location, &[START, END])))
    }

    pub(super) fn add_edge(&mut self, from: &NodeName, to: &NodeName) {
        // Both ends are resolved before either is checked, so that two unknown names are two faults.
        let source = self.resolve_source(from, "an edge");
        let target = self.resolve_static_target(to, "an edge");
        if let (Some(source), Some(target)) = (source, target) {
            self.topology.nodes[source].edges.push(target);
        }
    }

    pub(super) fn add_join(&mut self, sources: &[NodeName], to: &NodeName) {
        if sources.is_empty() {
            self.report_misuse(to, "is the target of a join that has no sources");
        }
        let sources = collect_sorted_ids(sources.iter().filter_map(|name| self.resolve_source(name, "a join")));
        let Some(target) = self.resolve_static_target(to, "a join") else { return };
        let join_index = self.topology.joins.len();
        for &source in &sources {
            self.topology.nodes[source].joins.push(join_index);
        }
        self.topology.joins.push(Join { sources, target });
    }

    pub(super) fn add_aliases(&mut self, id: NodeId, aliases: Vec<NodeName>) {
        for alias in aliases {
            if self.topology.node_ids.contains_key(&alias) || self.topology.aliases.contains_key(&alias) {
                self.faults.push(Fault::DuplicateName(alias));
            } else {
                self.topology.aliases.insert(alias, id);
            }
        }
    }

    /// Checks that `subgraph` can run as the node named `node`.
    pub(super) fn check_subgraph(&mut self, node: &NodeName, subgraph: &Subgraph) {
        let required = subgraph.topology.context_type;
        let provided = self.topology.context_type;
        if required.id != provided.id && required.id != TypeId::of::<()>() {
            let problem =
                format!("needs a context of type `{}`, but this graph's context is `{}`", required.name, provided.name);
            self.report_misuse(node, problem);
        }
        if subgraph.shares_state && subgraph.topology.memory_name.is_some() {
            let problem = "starts from this graph's state, so it cannot use `keep_memory`; add it with `subgraph_with`";
            self.report_misuse(node, problem);
        }
    }

    /// Runs the checks that need the complete graph, and returns the topology or all faults.
    pub(super) fn finish(mut self) -> Result<Topology, CompileError> {
        for node in &self.topology.nodes {
            if node.is_deferred && node.payload_check.is_some() {
                let problem = "is a worker, which cannot be deferred; defer the node that sends to it".into();
                self.faults.push(Fault::Misused { node: node.name.clone(), problem });
            }
        }
        if self.has_entry {
            for id in find_unreachable_nodes(&self.topology) {
                self.faults.push(Fault::Unreachable(self.topology.node_name(id)));
            }
        } else {
            self.faults.push(Fault::NoEntry);
        }
        if self.faults.is_empty() { Ok(self.topology) } else { Err(CompileError(self.faults)) }
    }
}

fn collect_sorted_ids(ids: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}
