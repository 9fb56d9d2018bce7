//! A failure that the node continued after is replayed. A failure that fails the node runs again.

use std::time::Duration;

use superstep_core::{NodeError, RecordedError, Resume, RetryPolicy, Runtime, START};
use tokio::time::timeout;

use crate::fixtures::*;

#[derive(Debug, thiserror::Error)]
#[error("the request failed")]
struct RequestError(#[source] std::io::Error);

/// A side effect that fails the first time.
async fn fail_once(calls: &CallLog, name: &str) -> Result<(), NodeError> {
    if calls.record(name) == 1 { Err(RequestError(std::io::Error::other("declined")).into()) } else { Ok(()) }
}

async fn run_task(rt: &Runtime, calls: &CallLog, name: &str) -> Result<(), NodeError> {
    rt.task(name, async { Ok(calls.record(name)) }).await.map(drop)
}

#[tokio::test]
async fn caught_error_is_replayed_with_its_causes() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        let error = rt.task("card", fail_once(&node_calls, "card")).await.unwrap_err();
        run_task(&rt, &node_calls, "invoice").await?;
        rt.interrupt::<()>("ship?")?;
        assert!(error.is::<RecordedError>());
        Ok(Doc::update().log(error.chain().map(ToString::to_string)))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value(()), "t")).await, ["the request failed", "declined"]);
    assert_eq!(calls.to_sorted_vec(), ["card", "invoice"]);
}

#[tokio::test(start_paused = true)]
async fn retried_node_reruns_only_the_task_that_failed_it() {
    for compile in [GraphBuilderExt::compile_with_memory, GraphBuilderExt::compile_without_checkpointer] {
        let calls = CallLog::default();
        let node_calls = calls.clone();
        let pay = move |_, rt: Runtime| async move {
            if rt.task("card", fail_once(&node_calls, "card")).await.is_err() {
                rt.task("invoice", fail_once(&node_calls, "invoice")).await?;
            }
            // The same message as the card's error, from code that is not a durable task.
            fail_once(&node_calls, "plain").await
        };
        let builder = new_graph().node("pay", pay).edge(START, "pay").defaults(|node| node.retry(RetryPolicy::new(3)));
        expect_finished(compile(builder).invoke(create_empty_update(), "t")).await;
        assert_eq!(calls.to_sorted_vec(), ["card", "invoice", "invoice", "plain", "plain"]);
    }
}

#[tokio::test]
async fn error_that_is_propagated_after_another_task_runs_again() {
    async fn book(rt: &Runtime, calls: &CallLog) -> anyhow::Result<()> {
        let result = rt.task("hotel", fail_once(calls, "hotel")).await;
        run_task(rt, calls, "audit").await?;
        Ok(result?)
    }
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        book(&rt, &node_calls).await?;
        Ok(create_empty_update())
    });
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "the request failed");
    expect_finished(graph.proceed("t")).await;
    assert_eq!(calls.to_sorted_vec(), ["audit", "hotel", "hotel"]);
}

#[tokio::test]
async fn replay_that_does_not_handle_the_error_fails_and_repeats_nothing() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        match rt.task("card", fail_once(&node_calls, "card")).await {
            Err(error) if error.is::<RequestError>() => run_task(&rt, &node_calls, "invoice").await?,
            result => result?,
        }
        rt.interrupt::<()>("ship?")?;
        Ok(create_empty_update())
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_error_contains(graph.resume(Resume::value(()), "t").await, "`RecordedError`");
    assert_error_contains(graph.proceed("t").await, "`RecordedError`");
    assert_eq!(calls.to_sorted_vec(), ["card", "invoice"]);
}

#[tokio::test(start_paused = true)]
async fn cancelled_task_does_not_run_after_its_fallback() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        // Only the first attempt is too slow.
        let card = async { run_sleeping_node(if node_calls.record("card") == 1 { 60 } else { 0 }).await };
        // A replay skips the quote, and so reaches the card much earlier within the same timeout.
        let pay = async {
            rt.task("quote", run_sleeping_node(29)).await?;
            rt.task("card", card).await
        };
        if timeout(Duration::from_secs(30), pay).await.is_err() {
            run_task(&rt, &node_calls, "invoice").await?;
        }
        rt.interrupt::<()>("ship?")?;
        Ok(create_empty_update())
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    expect_finished(graph.resume(Resume::value(()), "t")).await;
    assert_eq!(calls.to_sorted_vec(), ["card", "invoice"]);
}

#[tokio::test(start_paused = true)]
async fn task_dropped_by_a_pause_runs_after_the_resume() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        let slow_task = rt.task("slow", async {
            sleep_seconds(10).await;
            Ok(node_calls.record("slow"))
        });
        let paused_branch = async { tokio::try_join!(slow_task, async { rt.interrupt::<()>("continue?") }) };
        let other_branch = async {
            sleep_seconds(1).await;
            run_task(&rt, &node_calls, "other").await
        };
        let (paused_result, other_result) = tokio::join!(paused_branch, other_branch);
        paused_result.and(other_result).map(|()| create_empty_update())
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    expect_finished(graph.resume(Resume::value(()), "t")).await;
    assert_eq!(calls.to_sorted_vec(), ["other", "slow"]);
}

#[tokio::test]
async fn caught_failures_of_a_subgraph_and_a_retry_scope_are_replayed() {
    let calls = CallLog::default();
    let child = new_graph().add_node_failing_once("book").add_entry_edges(["book"]).compile_without_checkpointer();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        let child_error = child.invoke(create_empty_update(), &rt).await.unwrap_err();
        let pay = async { rt.task("card", fail_once(&node_calls, "card")).await };
        let scope_error = rt.retry_scope("pay").attempt(pay).await.unwrap_err();
        rt.interrupt::<()>("cancel?")?;
        Ok(Doc::update().log([child_error.to_string(), scope_error.to_string()]))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    let log = expect_finished(graph.resume(Resume::value(()), "t")).await;
    assert_eq!(log, ["node `main/book` failed in step 1: down", "the request failed"]);
    assert_eq!(calls.to_sorted_vec(), ["card"]);
}

#[tokio::test]
async fn error_handler_that_paused_receives_the_error_again() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = new_graph()
        .node("pay", move |_, rt| async move { rt.task("card", fail_once(&node_calls, "card")).await })
        .edge(START, "pay")
        .defaults(|node| {
            node.on_error(|error, _, rt| async move { Ok(append_log(rt.interrupt::<String>(error.to_string())?)) })
        })
        .compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value("cancel"), "t")).await, ["cancel"]);
    assert_eq!(calls.to_sorted_vec(), ["card"]);
}

#[tokio::test]
async fn retry_failed_tasks_reruns_every_failed_task_of_a_batch() {
    let calls = CallLog::default();
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        let first = rt.task("a", fail_once(&node_calls, "a")).await;
        let second = rt.task("b", fail_once(&node_calls, "b")).await;
        run_task(&rt, &node_calls, "c").await?;
        if first.is_err() || second.is_err() {
            rt.retry_failed_tasks();
            return Err("the batch is incomplete".into());
        }
        Ok(create_empty_update())
    });
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "the batch is incomplete");
    expect_finished(graph.proceed("t")).await;
    assert_eq!(calls.to_sorted_vec(), ["a", "a", "b", "b", "c"]);
}

#[tokio::test]
async fn task_future_may_outlive_its_retry_attempt() {
    let graph = compile_main_node(|_, rt| async move {
        let create_task = async { Ok(Some(rt.task("late", run_sleeping_node(1)))) };
        drop(rt.retry_scope("scope").attempt(create_task).await?);
        Ok(append_log("done"))
    });
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["done"]);
}
