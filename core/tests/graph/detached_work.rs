//! Detached work that is still running after the step that started it has ended.

use std::time::Duration;

use superstep_core::{END, Error, Graph, NodeError, Resume, RetryPolicy, START, StateGraph, spawn};
use tokio::time::timeout;

use crate::fixtures::*;

/// Builds a graph whose only node takes 5 seconds.
fn build_slow_graph() -> StateGraph<Doc> {
    new_graph()
        .node("slow", |_, _| async { run_sleeping_node(5).await.map(|()| append_log("slow")) })
        .add_entry_edges(["slow"])
}

/// Asserts that a detached call of `child` cannot affect the next step. The first node spawns that call, which starts
/// after `delay_seconds`. The second node calls `child` at the same call position.
async fn assert_next_step_is_unaffected(child: Graph<Doc>, delay_seconds: u64) {
    let results = CallLog::default();
    let detached_child = child.clone();
    let recorder = results.clone();
    let graph = new_graph()
        .node("spawn", move |_, _| async move {
            let work = spawn(async move {
                sleep_seconds(delay_seconds).await;
                let result = detached_child.invoke(append_log("detached"), ()).await;
                recorder.record(if matches!(result, Err(Error::Cancelled)) {
                    "cancelled".into()
                } else {
                    format!("{result:?}")
                });
            });
            work.detach();
            run_sleeping_node(1).await
        })
        .node("call", move |doc, _| async move {
            sleep_seconds(doc.n.unsigned_abs()).await;
            let inner = child.invoke(append_log("own"), ()).await.ok().and_then(|outcome| outcome.finished().ok());
            Ok(append_log(inner.map(|inner| inner.log.join(" ")).unwrap_or_default()))
        })
        .sequence([START, "spawn", "call"])
        .compile_with_memory();
    // On thread `during`, the second call is running when the detached call tries to save. On `after`, it starts later.
    let mut logs = Vec::new();
    for (thread, second_call_delay) in [("during", 0), ("after", 20)] {
        logs.extend(expect_finished(graph.invoke(Doc::update().n(second_call_delay), thread)).await);
    }
    assert!(logs.iter().all(|log| log == "own slow"), "{logs:?}");
    assert_eq!(results.to_sorted_vec(), ["cancelled", "cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn detached_subgraph_saves_nothing_after_its_step_ends() {
    assert_next_step_is_unaffected(build_slow_graph().compile_without_checkpointer(), 0).await;
}

#[tokio::test(start_paused = true)]
async fn subgraph_called_after_its_step_ends_does_not_start() {
    assert_next_step_is_unaffected(build_slow_graph().compile_without_checkpointer(), 2).await;
}

#[tokio::test(start_paused = true)]
async fn detached_subgraph_does_not_record_rejected_writes_after_its_step_ends() {
    let child = build_slow_graph().route("slow", |doc, _| if doc.log[0] == "detached" { "missing" } else { END });
    assert_next_step_is_unaffected(child.compile_without_checkpointer(), 0).await;
}

#[tokio::test(start_paused = true)]
async fn detached_subgraph_of_an_earlier_attempt_saves_nothing_after_a_retry() {
    let calls = CallLog::default();
    let child = new_graph().node("work", move |_, _| async move {
        sleep_seconds(if calls.record("work") == 1 { 30 } else { 0 }).await;
        Ok(append_log("work"))
    });
    let child = child.add_interrupting_nodes(["q"]).sequence([START, "work", "q"]).compile_without_checkpointer();
    let call = move |_, _| async move {
        let outcome = timeout(Duration::from_secs(1), child.invoke(create_empty_update(), ()).detached()).await??;
        sleep_seconds(60).await;
        Ok::<_, NodeError>(append_log(outcome.finished()?.log.join(" ")))
    };
    let graph = new_graph().node("call", call).configure("call", |node| node.retry(RetryPolicy::new(2).when(|_| true)));
    let graph = graph.add_entry_edges(["call"]).compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value("yes"), "t")).await, ["work q=yes"]);
}
