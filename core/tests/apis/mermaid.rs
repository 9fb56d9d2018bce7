//! The Mermaid diagrams that `Graph::to_mermaid` renders.

use std::sync::Arc;

use anyhow::Result;
use superstep_core::{Command, END, Graph, NodeError, Runtime, START, State, StateGraph, send};

#[derive(State, Clone, Default)]
struct Empty {}

async fn run_noop(_: Arc<Empty>, _: Runtime) -> Result<(), NodeError> {
    Ok(())
}

async fn return_command(_: Arc<Empty>, _: Runtime) -> Result<Command<Empty>, NodeError> {
    Ok(Command::new())
}

fn build_chain(names: &[&str]) -> StateGraph<Empty> {
    let graph = names.iter().fold(StateGraph::new(), |graph, &name| graph.node(name, run_noop));
    graph.sequence([START].iter().chain(names).copied())
}

/// Returns the sorted arrows of the diagram of `graph`, with each node id replaced by its label.
fn collect_arrows(graph: &Graph<Empty>) -> Vec<String> {
    let diagram = graph.to_mermaid();
    let iterate_lines = || diagram.lines().map(|line| line.trim().trim_start_matches("subgraph "));
    let find_label = |token: &str| {
        let declares_token =
            |line: &&str| line.contains('"') && line.split(|c: char| !c.is_alphanumeric()).next() == Some(token);
        iterate_lines().find(declares_token).and_then(|line| line.split('"').nth(1)).unwrap_or(token).to_owned()
    };
    let is_arrow = |line: &&str| !line.contains('"') && (line.contains("-> ") || line.contains(" --- "));
    let mut arrows: Vec<_> = iterate_lines()
        .filter(is_arrow)
        .map(|line| line.split(' ').map(find_label).collect::<Vec<_>>().join(" "))
        .collect();
    arrows.sort();
    arrows
}

#[test]
fn each_transition_kind_has_a_distinct_arrow() -> Result<()> {
    let graph = build_chain(&["a"])
        .node("b", return_command)
        .node("c", run_noop)
        .node("d", run_noop)
        .worker("w", |(): (), _| async { Ok(()) })
        .route_among("a", ["b", "w"], |_, _| send("w", ()))
        .configure("b", |node| node.targets(["c", END]))
        .join(["c", "w"], "d")
        .configure("d", |node| node.defer())
        .interrupt_before(["c"])
        .interrupt_after(["c"])
        .compile()?;
    assert_eq!(
        collect_arrows(&graph),
        [
            "a -. send .-> w<br>(one for each send)",
            "a -.-> b",
            "b -. goto .-> c<br>(pause before, pause after)",
            "b -. goto .-> end",
            "c<br>(pause before, pause after) --- join",
            "d<br>(deferred) --> end",
            "join --> d<br>(deferred)",
            "start --> a",
            "w<br>(one for each send) --- join",
        ]
    );
    Ok(())
}

#[test]
fn undeclared_targets_are_drawn_as_any_node() -> Result<()> {
    let graph = build_chain(&["a"]).node("b", return_command).route("a", |_, _| "b").compile()?;
    assert_eq!(collect_arrows(&graph), ["a -.-> any node", "b -. goto .-> any node", "start --> a"]);
    Ok(())
}

#[test]
fn nested_subgraphs_have_separate_nodes() -> Result<()> {
    let inner = build_chain(&["a"]).interrupt_before(["a"]).compile()?;
    let middle = build_chain(&["a"]).subgraph("inner", inner).edge("a", "inner").compile()?;
    let outer = build_chain(&["a"]).configure("a", |node| node.calls(&middle)).compile()?;
    let diagram = outer.to_mermaid();
    assert!(diagram.lines().any(|line| line.starts_with("        subgraph") && line.ends_with(r#"["inner"]"#)));
    assert_eq!(
        collect_arrows(&outer),
        [
            "a --> end",
            "a --> inner",
            "a<br>(pause before) --> end",
            "inner --> end",
            "start --> a",
            "start --> a",
            "start --> a<br>(pause before)",
        ]
    );
    Ok(())
}

#[test]
fn reused_subgraph_is_drawn_once() -> Result<()> {
    let mut graph = build_chain(&["leaf"]).compile()?;
    for _ in 0..40 {
        graph =
            build_chain(&[]).subgraph("a", graph.clone()).subgraph("b", graph).sequence([START, "a", "b"]).compile()?;
    }
    let diagram = graph.to_mermaid();
    assert!(diagram.lines().count() < 500);
    assert!(diagram.contains("subgraph as in a") && diagram.contains("nested too deep"));
    Ok(())
}

const NAMES_WITH_SPECIAL_CHARACTERS: &[&str] = &[
    "say \"hi\"",
    "end",
    "two\nlines\r\t\0",
    "<script>alert(1)</script>",
    "%% comment",
    "%%{init: {'theme': 'dark'}}%%",
    "#35; &amp; #quot;",
    "`code` **bold** _it_ __init__",
    "退款 审批",
    "a --> b; click n1",
    "go direction TB",
    "style a fill:#f00;",
    "1. item",
    "- [x](y)",
    "$$x^2$$ fa:fa-car",
    "back\\nslash",
    "www.example.com 🦀",
    "snake_case-and-kebab",
];

#[test]
fn node_names_are_escaped() -> Result<()> {
    let plain = build_chain(&["plain"]).compile()?.to_mermaid();
    for name in NAMES_WITH_SPECIAL_CHARACTERS {
        let diagram = build_chain(&[name]).compile()?.to_mermaid();
        assert_eq!(diagram.lines().count(), plain.lines().count());
        let label = diagram.split("(\"").nth(1).and_then(|suffix| suffix.split("\")\n").next()).unwrap();
        assert!(label.chars().all(|c| c.is_alphanumeric() || "#;_-".contains(c)), "{label}");

        let decode_entity = |segment: &str| match segment.split_once(';') {
            Some((code, suffix)) => format!("{}{suffix}", char::from_u32(code.parse().unwrap()).unwrap()),
            None => segment.to_owned(),
        };
        let expected = name.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t").replace('\0', "\\u{0}");
        assert_eq!(label.split('#').map(decode_entity).collect::<String>(), expected);
    }
    Ok(())
}
