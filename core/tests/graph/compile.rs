//! Invalid graphs that `StateGraph::compile` rejects.

use std::time::Duration;

use superstep_core::{Command, CompileError, END, Error, Fault, START, StateGraph};

use crate::fixtures::*;

fn collect_faults(graph: StateGraph<Doc>) -> Vec<Fault> {
    graph.compile().unwrap_err().faults().to_vec()
}

#[test]
fn graph_without_entry_edge_is_rejected() {
    assert_eq!(collect_faults(new_graph().add_logging_nodes(["a"])), [Fault::NoEntry]);
}

#[test]
fn compile_error_is_preserved_when_converted_to_error() {
    let compile_error = new_graph().add_logging_nodes(["a"]).compile().unwrap_err();
    let error = Error::from(compile_error.clone());
    assert_eq!((error.to_string(), error.find::<CompileError>()), (compile_error.to_string(), Some(&compile_error)));
}

#[test]
fn all_faults_are_reported_together_with_node_names() {
    let invalid_graph = build_chain(["draft"]).add_logging_nodes(["draft", "orphan", END]).edge("draft", "drfat");
    let expected = "the graph cannot be compiled:
  - a node cannot be named `__end__`
  - the name `draft` is used twice
  - an edge names `drfat`, which is not a node; did you mean `draft`?
  - node `orphan` is unreachable; add an edge to it, or list it among the targets of a route or a node";
    assert_eq!(invalid_graph.compile().unwrap_err().to_string(), expected);
}

#[test]
fn unknown_node_name_is_reported_for_every_builder_method() {
    let invalid_graph = build_chain(["a"])
        .configure("x1", |node| node.defer())
        .configure("a", |node| node.targets(["x2"]))
        .edge("x3", "a")
        .join(["a", "x4"], "a")
        .route_among("a", ["x5"], |_, _| END)
        .route("x6", |_, _| END)
        .interrupt_before(["x7"])
        .interrupt_after(["x8"]);
    let get_unknown_name = |fault| if let Fault::UnknownNode { name, .. } = fault { name } else { panic!("{fault}") };
    let mut names: Vec<_> = collect_faults(invalid_graph).into_iter().map(get_unknown_name).collect();
    names.sort();
    assert_eq!(names, ["x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8"]);
}

#[test]
fn only_routes_and_nodes_without_declared_targets_can_reach_any_node() {
    let build_base = || build_chain(["a"]).add_logging_nodes(["b"]);
    let build_with_command = || build_base().node("c", |_, _| async { Ok(Command::new()) }).edge("a", "c");
    let unreachable = [Fault::Unreachable("b".into())];

    assert!(build_base().route("a", |_, _| END).compile().is_ok());
    assert!(build_base().route_among("a", ["b"], |_, _| END).compile().is_ok());
    assert_eq!(collect_faults(build_base().route_among("a", [END], |_, _| END)), unreachable);
    assert!(build_with_command().compile().is_ok());
    assert_eq!(collect_faults(build_with_command().configure("c", |node| node.targets(["a"]))), unreachable);
}

#[test]
fn join_with_unreachable_source_makes_its_target_unreachable() {
    let faults = collect_faults(build_chain(["a"]).add_logging_nodes(["b", "c"]).join(["a", "b"], "c"));
    assert_eq!(faults, [Fault::Unreachable("b".into()), Fault::Unreachable("c".into())]);
}

#[test]
fn invalid_nodes_and_settings_are_rejected() {
    let build_valid = || build_chain(["a"]).worker("w", |_: u8, _| async { Ok(()) }).route("a", |_, _| END);
    assert_error_contains(build_valid().edge("a", "w").compile(), "`w` is a worker, so an edge cannot lead to it");
    assert_error_contains(build_valid().configure("w", |node| node.defer()).compile(), "cannot be deferred");
    assert_error_contains(build_valid().edge("a", START).compile(), "`__start__` is not allowed at this position");
    assert_error_contains(build_valid().edge(END, "a").compile(), "`__end__` is not allowed at this position");
    assert_error_contains(build_valid().configure("a", |node| node.alias("w")).compile(), "`w` is used twice");
    assert_error_contains(build_valid().defaults(|node| node.defer()).compile(), "only policies");
    assert_error_contains(build_valid().claim_lease(Duration::ZERO).compile(), "claim_lease");
    assert_error_contains(build_valid().thread_ttl(Duration::ZERO).compile(), "thread_ttl");
}

#[test]
fn subgraph_with_incompatible_context_or_memory_is_rejected() {
    let child_with_context =
        StateGraph::<Doc, u32>::new().node("a", |_, _| async { Ok(()) }).edge(START, "a").compile().unwrap();
    assert_error_contains(
        new_graph().subgraph("child", child_with_context).add_entry_edges(["child"]).compile(),
        "needs a context of type `u32`",
    );

    let child_with_memory = build_chain(["a"]).keep_memory("notes").compile_without_checkpointer();
    assert_error_contains(
        new_graph().subgraph("child", child_with_memory).add_entry_edges(["child"]).compile(),
        "cannot use `keep_memory`",
    );
}

#[test]
fn subgraph_commands_can_reach_only_the_direct_parent() {
    let wrap_in_parent = |child: StateGraph<Doc>| {
        new_graph().subgraph("child", child.compile_without_checkpointer()).add_entry_edges(["child"])
    };
    let build_child = || new_graph().node("a", |_, _| async { Ok(Command::new()) }).add_entry_edges(["a"]);
    let unreachable = [Fault::Unreachable("orphan".into())];

    assert!(wrap_in_parent(build_child()).add_logging_nodes(["orphan"]).compile().is_ok());
    assert_eq!(
        collect_faults(
            wrap_in_parent(build_child()).configure("child", |node| node.targets([END])).add_logging_nodes(["orphan"])
        ),
        unreachable
    );
    assert_eq!(
        collect_faults(wrap_in_parent(wrap_in_parent(build_child())).add_logging_nodes(["orphan"])),
        unreachable
    );
}
