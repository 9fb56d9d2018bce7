//! Converts a plan to and from the fields of a checkpoint, which refer to nodes by name.

use std::{cmp::Reverse, collections::BTreeSet};

use superstep_checkpoint::{
    BoxError,
    log::{Checkpoint, JoinProgress, PlannedTask},
};

use super::{PendingTask, Plan};
use crate::{
    NodeName,
    compiled::{NodeId, Topology},
    erased_value::ErasedValue,
};

impl Plan {
    /// Fills in the tasks, joins and deferred nodes of `checkpoint`.
    pub(crate) fn write_to(&self, topology: &Topology, checkpoint: &mut Checkpoint) -> Result<(), BoxError> {
        checkpoint.next_tasks.reserve_exact(self.tasks.len());
        for task in &self.tasks {
            let payload = task.payload.as_ref().map(ErasedValue::encode).transpose()?;
            checkpoint.next_tasks.push(PlannedTask { node: topology.node_name(task.node), payload });
        }
        if !self.join_arrivals.is_empty() {
            checkpoint.joins = self.describe_joins(topology);
        }
        for &node in &self.deferred_nodes {
            checkpoint.deferred_nodes.push(topology.node_name(node));
        }
        Ok(())
    }

    /// Reads the plan of `checkpoint`. The error is the name of a stored node that `topology` does not have.
    pub(crate) fn read_from(topology: &Topology, checkpoint: &Checkpoint) -> Result<Self, NodeName> {
        let mut plan = Self::default();
        for task in &checkpoint.next_tasks {
            let node = find_stored_node(topology, &task.node)?;
            plan.tasks.push(PendingTask { node, payload: task.payload.clone().map(ErasedValue::Stored) });
        }
        for name in &checkpoint.deferred_nodes {
            plan.deferred_nodes.push(find_stored_node(topology, name)?);
        }
        for join in &checkpoint.joins {
            let result = plan.restore_join(topology, join);
            // An incomplete join of a finished run is not pending work, so a deploy may remove its nodes.
            if !checkpoint.next_tasks.is_empty() {
                result?;
            }
        }
        Ok(plan)
    }

    /// Assigns `stored` to one of the joins into its target. A deploy may have changed the sources of that join.
    fn restore_join(&mut self, topology: &Topology, stored: &JoinProgress) -> Result<(), NodeName> {
        let target = find_stored_node(topology, &stored.target)?;
        let mut arrivals: BTreeSet<NodeId> =
            stored.arrived.iter().map(|name| find_stored_node(topology, name)).collect::<Result<_, _>>()?;
        let missing_nodes = stored.missing.iter().filter_map(|name| topology.find_node_or_alias(name));
        let stored_sources: Vec<NodeId> = missing_nodes.chain(arrivals.iter().copied()).collect();

        // Several joins can have the same target. The best match shares the most sources, and has the fewest others.
        let joins = topology.joins.iter().enumerate();
        let candidates = joins.filter(|(index, join)| join.target == target && !self.join_arrivals.contains_key(index));
        let best_match = candidates.max_by_key(|(_, join)| {
            let shared_count = stored_sources.iter().filter(|node| join.sources.binary_search(node).is_ok()).count();
            (shared_count, Reverse(join.sources.len()))
        });
        let (join_index, join) = best_match.ok_or_else(|| stored.target.clone())?;

        arrivals.retain(|node| join.sources.binary_search(node).is_ok());
        if arrivals.len() == join.sources.len() {
            self.trigger_node(topology, target);
        }
        self.join_arrivals.insert(join_index, arrivals);
        Ok(())
    }
}

fn find_stored_node(topology: &Topology, name: &NodeName) -> Result<NodeId, NodeName> {
    topology.find_node_or_alias(name).ok_or_else(|| name.clone())
}
