//! A thread's pending work belongs to the graph that planned it.

use std::assert_matches;

use superstep_core::{END, Error, Graph, MemoryCheckpointer, Resume, RunnableConfig, Runtime, START, StateGraph};

use crate::fixtures::*;

/// Builds a graph whose node interrupts, and then appends the graph's `name`.
fn build_named_graph(name: &'static str) -> StateGraph<Chat> {
    let confirm = move |_, rt: Runtime| async move {
        rt.interrupt::<bool>("Are you sure?")?;
        Ok(append_line(name))
    };
    StateGraph::new().name(name).node("confirm", confirm).edge(START, "confirm")
}

/// Returns the graphs `refund` and `delete` on one checkpointer. `refund` is paused on the thread `t`.
async fn create_paused_graphs(checkpointer: &MemoryCheckpointer) -> [Graph<Chat>; 2] {
    let graphs = ["refund", "delete"].map(|name| build_named_graph(name).compile_with(checkpointer));
    graphs[0]
        .invoke(Chat::update(), RunnableConfig::thread("t").with_idempotency_key("key"))
        .await
        .unwrap()
        .paused()
        .unwrap();
    graphs
}

#[tokio::test]
async fn other_graph_cannot_run_change_or_discard_pending_work() {
    let checkpointer = MemoryCheckpointer::new();
    let [refund, delete] = create_paused_graphs(&checkpointer).await;
    let checkpoint_id = refund.get_state("t").await.unwrap().unwrap().checkpoint_id;
    let records = read_records(&checkpointer, "t").await;

    let errors = [
        delete.resume(Resume::value(true), "t").await.err(),
        delete.proceed("t").await.err(),
        delete.recover("t").await.err(),
        delete.fork(checkpoint_id, "t").await.err(),
        delete.invoke(Chat::update(), "t").await.err(),
        delete.invoke(Chat::update(), RunnableConfig::thread("t").with_idempotency_key("key")).await.err(),
        delete.update_state(append_line("edit"), "t").await.err(),
        delete.update_state_as(END, Chat::update(), "t").await.err(),
    ];
    for (index, error) in errors.into_iter().enumerate() {
        assert_matches!(error, Some(Error::OtherGraph { owner, .. }) if owner == "refund", "call {index}");
    }
    assert_eq!(read_records(&checkpointer, "t").await, records);
    assert_eq!(expect_finished(refund.resume(Resume::value(true), "t").await).lines, ["refund"]);
}

#[tokio::test]
async fn other_graph_can_use_a_finished_thread_and_cannot_fork_its_tasks() {
    let [refund, delete] = create_paused_graphs(&MemoryCheckpointer::new()).await;
    let checkpoint_id = refund.get_state("t").await.unwrap().unwrap().checkpoint_id;
    expect_finished(refund.resume(Resume::value(true), "t").await);

    assert_matches!(delete.fork(checkpoint_id, "t").await, Err(Error::OtherGraph { .. }));
    delete.invoke(Chat::update(), "t").await.unwrap().paused().unwrap();
    assert_matches!(refund.proceed("t").await, Err(Error::OtherGraph { .. }));
    assert_eq!(expect_finished(delete.resume(Resume::value(true), "t").await).lines, ["refund", "delete"]);
}

#[tokio::test]
async fn renamed_graph_continues_the_work_of_its_alias() {
    let checkpointer = MemoryCheckpointer::new();
    create_paused_graphs(&checkpointer).await;
    let renamed = build_named_graph("repay").alias("refund").compile_with(&checkpointer);
    assert_eq!(expect_finished(renamed.resume(Resume::value(true), "t").await).lines, ["repay"]);
}

#[tokio::test]
async fn alias_of_a_workflow_also_renames_its_node() {
    let checkpointer = MemoryCheckpointer::new();
    let ask = |(): (), rt: Runtime| async move { rt.interrupt::<u8>("How many?") };
    let old = StateGraph::new().checkpointer(checkpointer.clone()).entrypoint("old", ask).unwrap();
    let renamed = StateGraph::new().checkpointer(checkpointer).alias("old").entrypoint("new", ask).unwrap();
    old.invoke((), "t").await.unwrap().paused().unwrap();
    assert_eq!(renamed.resume(Resume::value(3), "t").await.unwrap().returned().unwrap(), 3);
}
