//! Computes the tasks of the next step from edges, joins and targets. It runs no user code, and never reads the state.

mod stored;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem, ptr,
};

use superstep_checkpoint::{BoxError, log::JoinProgress};

use crate::{
    NodeName, Target,
    compiled::{NodeId, Topology},
    erased_value::ErasedValue,
    suggest::format_suggestion,
    target::TargetName,
};

/// A task of the next step.
#[derive(Clone)]
pub(crate) struct PendingTask {
    pub(crate) node: NodeId,
    /// The payload of the send that created the task, if the node is a worker.
    pub(crate) payload: Option<ErasedValue>,
}

/// The work that is pending between two steps.
#[derive(Default)]
pub(crate) struct Plan {
    /// Triggered nodes in name order, followed by sends in the order of their creation.
    tasks: Vec<PendingTask>,
    /// For each join that is in progress, by its index in the topology: the sources that have run.
    join_arrivals: BTreeMap<usize, BTreeSet<NodeId>>,
    /// Deferred nodes that were triggered, and wait until no other task is pending.
    deferred_nodes: Vec<NodeId>,
    /// The nodes that the current step has triggered so far.
    triggered_nodes: Vec<NodeId>,
    /// The sends that the current step has created so far.
    sends: Vec<PendingTask>,
    /// The last target name that was a string literal, and its node.
    last_literal: Option<(&'static str, NodeId)>,
}

impl Plan {
    /// The tasks of the next step, in the order in which their updates apply.
    #[inline]
    pub(crate) fn tasks(&self) -> &[PendingTask] {
        &self.tasks
    }

    /// The node of each task of the next step.
    #[inline]
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.tasks.iter().map(|task| task.node)
    }

    pub(super) fn swap_tasks(&mut self, tasks: &mut Vec<PendingTask>) {
        mem::swap(&mut self.tasks, tasks);
    }

    /// Replaces the tasks of the next step with one task of `node`. Joins and deferred nodes keep their progress.
    pub(super) fn replace_tasks(&mut self, node: NodeId) {
        self.tasks.clear();
        self.tasks.push(PendingTask { node, payload: None });
    }

    /// Follows the unconditional edges and the joins that leave `node`, which has run.
    #[inline]
    pub(super) fn follow_edges(&mut self, topology: &Topology, node: NodeId) {
        for &target in &topology.nodes[node].edges {
            self.trigger_node(topology, target);
        }
        for &join_index in &topology.nodes[node].joins {
            let join = &topology.joins[join_index];
            let arrivals = self.join_arrivals.entry(join_index).or_default();
            if arrivals.insert(node) && arrivals.len() == join.sources.len() {
                self.trigger_node(topology, join.target);
            }
        }
    }

    /// Schedules a target of a route or a command. `declared_targets` is the sorted list that it must be in, if any.
    #[inline]
    pub(super) fn schedule_target(
        &mut self,
        topology: &Topology,
        target: Target,
        declared_targets: Option<&[NodeId]>,
    ) -> Result<(), BoxError> {
        let Target { node: name, payload } = target;
        let Some(node) = self.find_target_node(topology, &name) else {
            return Err(TargetError::UnknownNode.describe(topology, &name));
        };
        let error = match (payload, topology.nodes[node].payload_check) {
            _ if let Some(declared) = declared_targets
                && node != topology.end
                && declared.binary_search(&node).is_err() =>
            {
                TargetError::Undeclared(declared)
            }
            _ if node == topology.start => TargetError::Start,
            (None, None) => {
                self.trigger_node(topology, node);
                return Ok(());
            }
            (Some(payload), Some(check_payload)) => match check_payload(&payload) {
                Ok(()) => {
                    self.sends.push(PendingTask { node, payload: Some(payload) });
                    return Ok(());
                }
                Err(error) => TargetError::PayloadType(error),
            },
            (Some(_), None) => TargetError::NotWorker,
            (None, Some(_)) => TargetError::MissingPayload,
        };
        Err(error.describe(topology, &name))
    }

    /// Looks up a target by `name`. A loop or a fan-out repeats the same literal, which is recognized by its address, without
    /// hashing.
    #[inline]
    fn find_target_node(&mut self, topology: &Topology, name: &TargetName) -> Option<NodeId> {
        let TargetName::Borrowed(literal) = *name else { return topology.find_node_or_alias(name) };
        if self.last_literal.is_none_or(|(last, _)| !ptr::eq(last, literal)) {
            self.last_literal = Some((literal, topology.find_node_or_alias(literal)?));
        }
        self.last_literal.map(|(_, node)| node)
    }

    #[inline]
    fn trigger_node(&mut self, topology: &Topology, node: NodeId) {
        let nodes = if topology.nodes[node].is_deferred { &mut self.deferred_nodes } else { &mut self.triggered_nodes };
        // The tasks of a fan-out usually trigger the same node, so this check keeps the list short.
        if node != topology.end && nodes.last() != Some(&node) {
            nodes.push(node);
        }
    }

    /// The number of sends that the current step has created so far.
    #[inline]
    pub(super) fn send_count(&self) -> usize {
        self.sends.len()
    }

    /// Encodes the payloads of the current step's sends, starting at the send with `first_index`.
    pub(super) fn encode_sends(&mut self, first_index: usize) -> Result<(), BoxError> {
        for payload in self.sends[first_index..].iter_mut().filter_map(|send| send.payload.as_mut()) {
            *payload = ErasedValue::Stored(payload.encode()?);
        }
        Ok(())
    }

    /// Ends the current step: the nodes that it triggered and the sends that it created become the [tasks](Self::tasks).
    #[inline]
    pub(super) fn advance(&mut self, topology: &Topology) {
        sort_and_dedup(&mut self.triggered_nodes);
        sort_and_dedup(&mut self.deferred_nodes);
        if self.triggered_nodes.is_empty() && self.sends.is_empty() {
            self.triggered_nodes.append(&mut self.deferred_nodes);
        }
        if !self.join_arrivals.is_empty() {
            self.reset_completed_joins(topology);
        }
        self.tasks.clear();
        if self.sends.is_empty() {
            for &node in &self.triggered_nodes {
                self.tasks.push(PendingTask { node, payload: None });
            }
        } else {
            // Reuses the buffer of the sends, which is large in a fan-out.
            mem::swap(&mut self.tasks, &mut self.sends);
            self.tasks.splice(..0, self.triggered_nodes.iter().map(|&node| PendingTask { node, payload: None }));
        }
        self.triggered_nodes.clear();
    }

    /// A completed join stays complete while its deferred target waits, so that a source which runs again in the
    /// meantime does not start a second round of the join.
    fn reset_completed_joins(&mut self, topology: &Topology) {
        self.join_arrivals.retain(|&join_index, arrivals| {
            let join = &topology.joins[join_index];
            arrivals.len() < join.sources.len() || self.deferred_nodes.binary_search(&join.target).is_ok()
        });
    }

    /// Describes each join that is in progress.
    pub(crate) fn describe_joins(&self, topology: &Topology) -> Vec<JoinProgress> {
        let mut joins = Vec::new();
        for (&join_index, arrivals) in &self.join_arrivals {
            let join = &topology.joins[join_index];
            let arrived = arrivals.iter().map(|&node| topology.node_name(node)).collect();
            let missing_nodes = join.sources.iter().filter(|node| !arrivals.contains(node));
            let missing = missing_nodes.map(|&node| topology.node_name(node)).collect();
            joins.push(JoinProgress::new(topology.node_name(join.target), arrived, missing));
        }
        joins
    }
}

/// Why a target cannot be scheduled.
enum TargetError<'a> {
    UnknownNode,
    Undeclared(&'a [NodeId]),
    Start,
    PayloadType(BoxError),
    NotWorker,
    MissingPayload,
}

impl TargetError<'_> {
    #[cold]
    fn describe(self, topology: &Topology, name: &str) -> BoxError {
        let message = match self {
            Self::UnknownNode => {
                let suggestion = format_suggestion(topology.find_closest_name(name));
                format!("the target is `{name}`, which is not a node{suggestion}")
            }
            Self::Undeclared(declared) => {
                let declared: Vec<NodeName> = declared.iter().map(|&node| topology.node_name(node)).collect();
                format!("target `{name}` is not among the targets that were declared: {declared:?}")
            }
            Self::Start => "`START` cannot be a target; use the name of the first node instead".to_owned(),
            Self::PayloadType(error) => format!("the payload of a send to worker `{name}` has the wrong type: {error}"),
            Self::NotWorker => {
                format!("the target of a send is `{name}`, which is not a worker; add it with `.worker`")
            }
            Self::MissingPayload => {
                format!("worker `{name}` is a target with no payload; use `send({name:?}, payload)`")
            }
        };
        message.into()
    }
}

#[inline]
fn sort_and_dedup(nodes: &mut Vec<NodeId>) {
    if nodes.len() > 1 {
        nodes.sort_unstable();
        nodes.dedup();
    }
}
