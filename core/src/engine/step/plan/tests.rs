use superstep_checkpoint::log::Checkpoint;

use super::Plan;
use crate::{END, NodeName, START, Target, engine::step::test_graph::TestGraph, send};

/// Completes a step in which `nodes` ran, and returns the nodes of the next step.
fn complete_step(plan: &mut Plan, graph: &TestGraph, nodes: &[&str]) -> Vec<NodeName> {
    for node in nodes {
        plan.follow_edges(&graph.0, graph.id(node));
    }
    plan.advance(&graph.0);
    plan.nodes().map(|node| graph.0.node_name(node)).collect()
}

#[test]
fn steps_follow_edges_joins_and_deferral() {
    type Step = (&'static [&'static str], &'static [&'static str]);
    let create_graph = || TestGraph::new(&["a", "b", "c", "d"]);
    let cases: [(&str, TestGraph, &[Step]); 6] = [
        ("targets are sorted", create_graph().edge("a", "d").edge("a", "b"), &[(&["a"], &["b", "d"])]),
        (
            "a node runs once",
            create_graph().edge("a", "c").edge("a", "d").edge("b", "c"),
            &[(&["a", "b"], &["c", "d"])],
        ),
        ("END is no task", create_graph().edge("a", END), &[(&["a"], &[])]),
        (
            "a join waits for all sources, and then resets",
            create_graph().join(&["a", "b"], "c"),
            &[(&["a"], &[]), (&["a"], &[]), (&["b"], &["c"]), (&["b"], &[])],
        ),
        (
            "a deferred node waits for other tasks",
            create_graph().edge("a", "b").edge("a", "d").edge("b", "d").defer("d"),
            &[(&["a"], &["b"]), (&["b"], &["d"]), (&["d"], &[])],
        ),
        (
            "a join stays complete while its deferred target waits",
            create_graph().join(&["a", "b"], "d").edge("b", "a").defer("d"),
            &[(&["a", "b"], &["a"]), (&["a"], &["d"]), (&["b"], &["a"]), (&[], &[])],
        ),
    ];
    for (description, graph, steps) in cases {
        let mut plan = Plan::default();
        for (completed, expected) in steps {
            assert_eq!(complete_step(&mut plan, &graph, completed), *expected, "{description}, after {completed:?}");
        }
    }
}

#[test]
fn sends_follow_triggered_nodes_in_creation_order() {
    let graph = TestGraph::new(&["a", "worker", "z"]).worker("worker");
    let mut plan = Plan::default();
    for target in [send("worker", 2u32), "z".into(), send("worker", 1u32)] {
        plan.schedule_target(&graph.0, target, None).unwrap();
    }
    assert_eq!(complete_step(&mut plan, &graph, &[]), ["z", "worker", "worker"]);
    let payloads = plan.tasks().iter().filter_map(|task| task.payload.as_ref());
    assert_eq!(payloads.map(|payload| payload.to_value::<u32>().unwrap()).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn invalid_targets_are_rejected() {
    let graph = TestGraph::new(&["draft", "review", "worker"]).worker("worker");
    let only_draft = [graph.id("draft")];
    let cases: [(Target, Option<&[usize]>, &str); 6] = [
        ("reveiw".into(), None, "`reveiw`, which is not a node; did you mean `review`?"),
        ("review".into(), Some(&only_draft), r#"`review` is not among the targets that were declared: ["draft"]"#),
        (START.into(), None, "`START` cannot be a target"),
        (send("review", 1u32), None, "`review`, which is not a worker"),
        (send("worker", "text".to_owned()), None, "worker `worker` has the wrong type"),
        ("worker".into(), None, "with no payload"),
    ];
    for (target, declared, expected) in cases {
        let error = Plan::default().schedule_target(&graph.0, target, declared).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    Plan::default().schedule_target(&graph.0, END.into(), Some(&only_draft)).unwrap();
}

#[test]
fn stored_plan_restores_tasks_joins_and_deferred_nodes() {
    let graph = TestGraph::new(&["a", "b", "c", "d"]).edge("a", "b").edge("a", "d").join(&["a", "b"], "c").defer("d");
    let mut plan = Plan::default();
    complete_step(&mut plan, &graph, &["a"]);
    let mut checkpoint = Checkpoint::default();
    plan.write_to(&graph.0, &mut checkpoint).unwrap();

    let mut restored = Plan::read_from(&graph.0, &checkpoint).unwrap();
    assert!(restored.nodes().eq([graph.id("b")]));
    assert_eq!(complete_step(&mut restored, &graph, &["b"]), ["c"]);
    assert_eq!(complete_step(&mut restored, &graph, &["c"]), ["d"]);

    let without_b = TestGraph::new(&["a", "c", "d"]);
    assert_eq!(Plan::read_from(&without_b.0, &checkpoint).err().unwrap(), "b");
}
