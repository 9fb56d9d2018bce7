//! Finds the nodes that no run can reach.

use crate::compiled::{NodeId, Topology};

/// Returns the nodes that are not reachable from `START`, in id order. `END` is never included.
pub(super) fn find_unreachable_nodes(topology: &Topology) -> Vec<NodeId> {
    let mut is_reached = vec![false; topology.nodes.len()];
    let mut missing_source_counts: Vec<usize> = topology.joins.iter().map(|join| join.sources.len()).collect();
    let mut to_visit = vec![topology.start, topology.end];
    while let Some(id) = to_visit.pop() {
        if is_reached[id] {
            continue;
        }
        is_reached[id] = true;
        let node = &topology.nodes[id];
        if node.has_undeclared_targets() {
            return Vec::new();
        }
        to_visit.extend(&node.edges);
        to_visit.extend(node.route_targets.iter().flatten().flatten());
        to_visit.extend(node.command_targets.iter().flatten());
        for &join_index in &node.joins {
            missing_source_counts[join_index] -= 1;
            if missing_source_counts[join_index] == 0 {
                to_visit.push(topology.joins[join_index].target);
            }
        }
    }
    (0..topology.nodes.len()).filter(|&id| !is_reached[id]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiled::{ContextType, Join};

    // Ids follow the sort order of the names, in which `__end__` and `__start__` come first.
    const A: NodeId = 2;
    const B: NodeId = 3;
    const C: NodeId = 4;

    fn add_join(topology: &mut Topology) {
        topology.joins.push(Join { sources: vec![A, B], target: C });
        topology.nodes[A].joins.push(0);
        topology.nodes[B].joins.push(0);
    }

    #[test]
    fn reachability_follows_edges_routes_commands_and_complete_joins() {
        type Case = (&'static str, fn(&mut Topology), &'static [NodeId]);
        let cases: [Case; 8] = [
            ("no connections", |_| {}, &[B, C]),
            ("edge", |topology| topology.nodes[A].edges.push(B), &[C]),
            ("declared route", |topology| topology.nodes[A].route_targets.push(Some(vec![C])), &[B]),
            ("undeclared route", |topology| topology.nodes[A].route_targets.push(None), &[]),
            ("unreachable undeclared route", |topology| topology.nodes[B].route_targets.push(None), &[B, C]),
            ("declared command", |topology| topology.nodes[A].command_targets = Some(vec![B]), &[C]),
            ("incomplete join", add_join, &[B, C]),
            (
                "complete join",
                |topology| {
                    add_join(topology);
                    topology.nodes[A].edges.push(B);
                },
                &[],
            ),
        ];
        for (name, add_connections, expected) in cases {
            let node_names = vec!["a".into(), "b".into(), "c".into()];
            let mut topology = Topology::new("graph".into(), node_names, ContextType::of::<()>());
            topology.nodes[topology.start].edges.push(A);
            add_connections(&mut topology);
            assert_eq!(find_unreachable_nodes(&topology), expected, "{name}");
        }
    }
}
