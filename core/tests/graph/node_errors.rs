//! The error types of node functions, the successors of an error handler, and the errors that a thread stores.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use superstep_core::{
    Command, END, NodeError, Resume, Runtime, START, StateGraph, TaskStatus, convert_error, convert_handler_error, send,
};

use crate::fixtures::*;

async fn fail_with_context(_: Arc<Doc>, _: Runtime) -> anyhow::Result<()> {
    Err(anyhow!("connection refused")).context("the gateway is down").context("could not charge")
}

#[tokio::test]
async fn named_functions_can_return_anyhow_results() {
    async fn double(number: u8, _: Runtime) -> anyhow::Result<u8> {
        number.checked_mul(2).context("overflow")
    }
    async fn log_number(number: u8, _: Runtime) -> anyhow::Result<DocUpdate> {
        Ok(append_log(number.to_string()))
    }
    async fn handle_error(error: NodeError, _: Arc<Doc>, _: Runtime) -> anyhow::Result<Command<Doc>> {
        Ok(Command::new().update(append_log(error.to_string())).goto(send("log", 7u8)))
    }
    let graph = new_graph()
        .node("a", convert_error(fail_with_context))
        .worker("log", convert_error(log_number))
        .configure("a", |node| node.on_error(convert_handler_error(handle_error)))
        .add_entry_edges(["a"])
        .compile_without_checkpointer();
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), ())).await, ["could not charge", "7"]);

    let workflow = StateGraph::new().entrypoint("double", convert_error(double)).unwrap();
    assert_eq!(workflow.invoke(4, ()).await.unwrap().returned().unwrap(), 8);
    assert_error_contains(workflow.invoke(200, ()).await, "overflow");
}

/// Builds a graph whose node `charge` fails, has an edge, a route and a join, and is handled with `command`.
fn build_handled_graph(command: Command<Doc>) -> StateGraph<Doc> {
    new_graph()
        .node("charge", convert_error(fail_with_context))
        .add_logging_nodes(["cancel", "edge", "join", "route"])
        .sequence([START, "charge", "edge"])
        .join(["charge"], "join")
        .route("charge", |_, _| "route")
        .configure("charge", |node| node.on_error(|_, _, _| async { Ok(command) }))
}

#[tokio::test]
async fn handler_targets_replace_edges_routes_and_joins() {
    let cases: [(_, &[&str]); 3] = [
        (Command::new().goto("cancel"), &["cancel"]),
        (Command::new().goto(END), &[]),
        (Command::new(), &["edge", "join", "route"]),
    ];
    for (command, expected) in cases {
        let graph = build_handled_graph(command.clone()).compile_without_checkpointer();
        assert_eq!(expect_finished(graph.invoke(create_empty_update(), ())).await, expected);

        // A paused sibling makes the thread store the handler's command, and the next run restore it.
        let graph = build_handled_graph(command).add_interrupting_nodes(["q"]).edge(START, "q").compile_with_memory();
        expect_paused(graph.invoke(create_empty_update(), "t")).await;
        assert_eq!(expect_finished(graph.resume(Resume::value("yes"), "t")).await[1..], *expected);
    }
}

#[tokio::test]
async fn stored_error_has_each_cause_once() {
    let child = new_graph().node("a", convert_error(fail_with_context)).add_entry_edges(["a"]);
    let graph = new_graph().subgraph("child", child.compile_without_checkpointer());
    let graph = graph.add_entry_edges(["child"]).compile_with_memory();
    graph.invoke(create_empty_update(), "t").await.unwrap_err();

    let expected = "node `child/a` failed in step 1: could not charge: the gateway is down: connection refused";
    let snapshot = get_state(&graph).await;
    assert_eq!(snapshot.error.as_deref(), Some(expected));
    assert_eq!(snapshot.tasks[0].status, TaskStatus::Failed(expected.into()));
}

#[tokio::test]
async fn long_stored_error_retains_its_start_and_its_root_cause() {
    let node = |_, _| async { Err::<(), _>(anyhow!("root cause").context("€".repeat(100_000)).into()) };
    let graph = new_graph().node("a", node).add_entry_edges(["a"]).compile_with_memory();
    graph.invoke(create_empty_update(), "t").await.unwrap_err();

    let message = get_state(&graph).await.error.unwrap();
    assert!(message.len() <= 8192 && message.contains("€ [truncated] €"), "{} bytes", message.len());
    assert!(message.starts_with("node `a` failed") && message.ends_with("€: root cause"));
}
