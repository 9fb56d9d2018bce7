//! Durable tasks, which record the result of a side effect, and idempotency keys.

use std::{sync::Arc, time::Duration};

use superstep_core::{NodeError, Resume, RetryPolicy, START, StateGraph, send, spawn, task};
use tokio::sync::Notify;

use crate::fixtures::*;

fn charge_card(calls: &CallLog) -> impl Future<Output = Result<usize, NodeError>> + use<> {
    let calls = calls.clone();
    task("charge", async move { Ok(calls.record("charge")) })
}

#[tokio::test]
async fn durable_task_runs_once_across_a_resume_and_once_per_new_run() {
    let calls = CallLog::default();
    let graph = new_graph()
        .node("pay", |_, rt| async move {
            let receipts = (
                charge_card(&calls).await?,
                rt.task_with_key("charge", 2, async { Ok(calls.record("charge")) }).await?,
            );
            rt.interrupt::<()>("ship?")?;
            Ok(append_log(format!("{receipts:?}")))
        })
        .add_entry_edges(["pay"])
        .compile_with_memory();
    for _ in 0..2 {
        expect_paused(graph.invoke(create_empty_update(), "t")).await;
        expect_finished(graph.resume(Resume::value(()), "t")).await;
    }
    assert_eq!(get_state(&graph).await.values.log, ["(1, 2)", "(3, 4)"]);
}

/// Builds a graph whose node runs the durable task `charge`, and then fails on its first call.
fn build_flaky_payment() -> StateGraph<Doc> {
    let calls = CallLog::default();
    let pay_node = |_, _| async move {
        let receipt = charge_card(&calls).await?;
        if calls.record("pay") == 1 { Err("down".into()) } else { Ok(append_log(format!("receipt {receipt}"))) }
    };
    new_graph().node("pay", pay_node).add_entry_edges(["pay"])
}

#[tokio::test(start_paused = true)]
async fn retry_skips_recorded_tasks_with_and_without_a_checkpointer() {
    let build_nested = || {
        new_graph().subgraph("child", build_flaky_payment().compile_without_checkpointer()).add_entry_edges(["child"])
    };
    for compile in [GraphBuilderExt::compile_with_memory, GraphBuilderExt::compile_without_checkpointer] {
        for graph in [build_flaky_payment(), build_nested()] {
            let graph = compile(graph.defaults(|node| node.retry(RetryPolicy::new(2))));
            assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["receipt 1"]);
        }
    }
}

#[tokio::test]
async fn recorded_tasks_and_subgraphs_are_shared_only_within_a_retry_scope() {
    for compile in [GraphBuilderExt::compile_with_memory, GraphBuilderExt::compile_without_checkpointer] {
        let calls = CallLog::default();
        let child = build_flaky_payment().compile_without_checkpointer();
        let parent = new_graph().add_entry_edges(["order"]).node("order", move |_, rt| async move {
            let run_order = || async {
                let fee = charge_card(&calls).await?;
                Ok(format!("fee {fee}, {}", child.invoke(create_empty_update(), ()).await?.finished()?.log[0]))
            };
            let mut scope = rt.retry_scope("order");
            assert!(scope.attempt(run_order()).await.is_err());
            let retried = scope.attempt(run_order()).await?;
            Ok(append_log(format!("{retried}; {}", rt.retry_scope_with_key("order", 2).attempt(run_order()).await?)))
        });
        assert_eq!(
            expect_finished(compile(parent).invoke(create_empty_update(), "t")).await,
            ["fee 1, receipt 1; fee 2, receipt 2"]
        );
    }
}

#[tokio::test]
async fn proceed_after_a_failure_skips_recorded_tasks() {
    let graph = build_flaky_payment().compile_with_memory();
    graph.invoke(create_empty_update(), "t").await.unwrap_err();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["receipt 1"]);
}

#[tokio::test(start_paused = true)]
async fn failed_task_reruns_with_the_same_idempotency_key() {
    let keys = CallLog::default();
    let graph = new_graph()
        .node("pay", |_, rt| async move {
            let send = async { if keys.record(rt.idempotency_key()) < 3 { Err("down".into()) } else { Ok(()) } };
            rt.task("send", send).await.map(|()| append_log(keys.to_sorted_vec().len().to_string()))
        })
        .configure("pay", |node| node.retry(RetryPolicy::new(2)))
        .add_entry_edges(["pay"])
        .compile_with_memory();
    graph.invoke(create_empty_update(), "t").await.unwrap_err();
    graph.update_state(append_log("edit"), "t").await.unwrap();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["edit", "3"]);
}

#[tokio::test]
async fn idempotency_keys_differ_across_calls_sends_runs_threads_and_forks() {
    let keys = CallLog::default();
    let recorder = keys.clone();
    let graph = new_graph()
        .worker("job", |(): (), rt| async move {
            for index in 0..2 {
                rt.task_with_key("send", index, async { Ok(recorder.record(rt.idempotency_key())) }).await?;
            }
            Ok(())
        })
        .route(START, |_, _| vec![send("job", ()); 2])
        .compile_with_memory();
    for thread in ["t", "t", "u"] {
        expect_finished(graph.invoke(create_empty_update(), thread)).await;
    }
    expect_finished(graph.fork(get_history(&graph).await[1].checkpoint_id, "t")).await;

    let mut keys = keys.to_sorted_vec();
    keys.dedup();
    assert_eq!(keys.len(), 16);
}

#[tokio::test(start_paused = true)]
async fn detached_task_result_is_not_replayed_in_a_later_step() {
    let recorded = Arc::new(Notify::new());
    let notifier = recorded.clone();
    let graph = new_graph()
        .node("first", |_, _| async {
            let detached_task = spawn(async move {
                let _ = task("charge", async { run_sleeping_node(5).await.map(|()| "stale".to_owned()) }).await;
                notifier.notify_one();
            });
            detached_task.detach();
            run_sleeping_node(1).await
        })
        .node("second", |_, _| async move {
            recorded.notified().await;
            Ok(append_log(task("charge", async { Ok("fresh".to_owned()) }).await?))
        })
        .sequence([START, "first", "second"])
        .compile_with_memory();
    assert_eq!(
        expect_finished(
            graph.invoke(create_empty_update(), create_thread_config().with_deadline(Duration::from_secs(9)))
        )
        .await,
        ["fresh"]
    );
}

#[tokio::test]
async fn call_with_an_idempotency_key_is_safe_to_retry() {
    let graph = build_chain(["a"]).add_node_failing_once("b").edge("a", "b").compile_with_memory();
    let invoke_with_key =
        |key: &'static str| graph.invoke(append_log(key), create_thread_config().with_idempotency_key(key));
    invoke_with_key("first").await.unwrap_err();
    for _ in 0..2 {
        assert_eq!(expect_finished(invoke_with_key("first")).await, ["first", "a", "b"]);
    }
    assert_eq!(expect_finished(invoke_with_key("second")).await.len(), 6);
    assert_eq!(expect_finished(invoke_with_key("first")).await, ["first", "a", "b"]);
}

#[tokio::test]
async fn task_outside_a_run_returns_an_error() {
    assert_error_contains(charge_card(&CallLog::default()).await, "`task` was called outside a run");
}
