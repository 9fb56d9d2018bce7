//! Validates a `StateGraph`, and converts it to the form that the engine executes.

use std::{mem, sync::Arc, time::Duration};

use superstep_checkpoint::log::Journal;

use super::{CompileError, NodeOptions, StateGraph, nodes::NodeSpec, topology_builder::TopologyBuilder};
use crate::{
    Graph, State,
    compiled::{Breakpoints, CompiledGraph, ContextType, NodeBody, NodeId},
};

/// A shorter lease could expire between two renewals.
const MIN_LEASE: Duration = Duration::from_millis(100);

/// 100 years. A longer lease or TTL could overflow a timestamp.
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

impl<S: State, C: Send + Sync + 'static> StateGraph<S, C> {
    /// Validates the graph, and converts it to a [`Graph`] that can be run.
    ///
    /// # Errors
    ///
    /// Returns a [`CompileError`] that lists every fault in the graph.
    pub fn compile(mut self) -> Result<Graph<S, C>, CompileError> {
        let node_names = self.nodes.iter().map(|node| node.name.clone());
        let mut builder = TopologyBuilder::new(self.name.clone(), node_names, ContextType::of::<C>());
        let mut bodies = self.compile_nodes(&mut builder);
        self.compile_connections(&mut builder, &mut bodies);
        self.compile_settings(&mut builder);
        let topology = builder.finish()?;

        Ok(Graph::new(CompiledGraph {
            topology: Arc::new(topology),
            bodies,
            journal: self.checkpointer.map(|backend| Journal::new(backend, self.retention)),
            store: self.store,
            entry_policy: self.entry_policy,
            max_recoveries: self.max_recoveries,
        }))
    }

    /// Moves the nodes and their options into `builder`, and returns their bodies, indexed by node id.
    fn compile_nodes(&mut self, builder: &mut TopologyBuilder) -> Vec<NodeBody<S>> {
        let mut bodies: Vec<_> = builder.topology.nodes.iter().map(|_| NodeBody::default()).collect();
        for node in mem::take(&mut self.nodes) {
            let mut options = self.options.remove(&node.name).unwrap_or_else(NodeOptions::new);
            options.policies = options.policies.with_defaults(&self.defaults.policies);
            // A node with a reserved name has no id, and has already been reported.
            if let Some(id) = builder.topology.find_user_node(&node.name) {
                bodies[id] = compile_node(builder, id, node, options);
            }
        }
        // The remaining options belong to no node. They are sorted to make the order of the faults deterministic.
        let mut unknown_names: Vec<_> = self.options.keys().collect();
        unknown_names.sort();
        for name in unknown_names {
            builder.report_unknown_node(name, "`configure`");
        }
        bodies
    }

    fn compile_connections(&mut self, builder: &mut TopologyBuilder, bodies: &mut [NodeBody<S>]) {
        for (from, to) in &self.edges {
            builder.add_edge(from, to);
        }
        for (sources, to) in &self.joins {
            builder.add_join(sources, to);
        }
        for route in mem::take(&mut self.routes) {
            let targets =
                route.targets.map(|names| builder.resolve_declared_targets(&names, "a route's list of targets"));
            if let Some(source) = builder.resolve_source(&route.from, "a route") {
                builder.topology.nodes[source].route_targets.push(targets);
                bodies[source].routes.push(route.select_targets);
            }
        }
    }

    fn compile_settings(&self, builder: &mut TopologyBuilder) {
        let before = builder.resolve_breakpoints(&self.interrupt_before, "`interrupt_before`");
        let after = builder.resolve_breakpoints(&self.interrupt_after, "`interrupt_after`");
        builder.topology.breakpoints = Breakpoints::new(before, after);
        builder.topology.graph_aliases.clone_from(&self.aliases);
        builder.topology.memory_name = self.memory_name.clone();
        builder.topology.config.policy_keys.extend(self.entry_policy.required_keys().iter().cloned());

        if let Some(build_schema) = self.config_schema {
            match build_schema() {
                Ok(schema) => builder.topology.config.schema = Some(Arc::new(schema)),
                Err(problem) => builder.report_invalid_setting(format!("the config schema is invalid: {problem}")),
            }
        }
        if self.defaults.has_node_specific_options() {
            builder.report_invalid_setting(
                "`defaults` takes only policies; set `defer`, `targets`, `alias` and `calls` with `configure`",
            );
        }
        if !(MIN_LEASE..=MAX_DURATION).contains(&self.retention.lease) {
            builder.report_invalid_setting("`claim_lease` must be between 100 milliseconds and 100 years");
        }
        if self.retention.ttl.is_some_and(|ttl| ttl.is_zero() || ttl > MAX_DURATION) {
            builder.report_invalid_setting("`thread_ttl` must be greater than zero, and at most 100 years");
        }
        if self.entry_policy.max_recursion_limit == Some(0) {
            builder.report_invalid_setting("the entry policy's `max_recursion_limit` must be at least 1");
        }
    }
}

/// Fills in the topology of the node `id`, and returns its body.
fn compile_node<S: State, C>(
    builder: &mut TopologyBuilder,
    id: NodeId,
    spec: NodeSpec<S>,
    options: NodeOptions<S, C>,
) -> NodeBody<S> {
    let command_targets =
        options.targets.map(|names| builder.resolve_declared_targets(&names, "a node's list of targets"));
    builder.add_aliases(id, options.aliases);
    if let Some(subgraph) = &spec.subgraph {
        builder.check_subgraph(&spec.name, subgraph);
    }

    let node = &mut builder.topology.nodes[id];
    node.command_targets = command_targets;
    node.is_deferred = options.defer;
    node.payload_check = spec.payload_check;
    node.may_command_parent = spec.returns_commands || options.policies.handler_returns_commands();
    node.returns_commands = node.may_command_parent;
    if let Some(subgraph) = spec.subgraph {
        // A `goto_parent` inside the subgraph becomes a target of this node.
        if subgraph.topology.nodes.iter().any(|child| child.may_command_parent) {
            node.returns_commands = true;
        }
        if subgraph.shares_state {
            node.shared_subgraph = Some(subgraph.topology.clone());
        }
        node.subgraphs.push(subgraph.topology);
    }
    node.subgraphs.extend(options.called_graphs);
    for subgraph in &node.subgraphs {
        builder.topology.config.add_subgraph(&subgraph.config);
    }

    NodeBody { run: Some(spec.run), routes: Vec::new(), policies: options.policies.into_node_policies() }
}
