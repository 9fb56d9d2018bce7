//! Stopping a run: dropping its future or stream, cancellation tokens, deadlines and draining.

use std::time::Duration;

use superstep_core::{CancellationToken, Error, Graph, PauseReason, StateGraph, StreamMode, ThreadStatus, spawn};

use crate::fixtures::*;

/// Builds a graph that runs the node `quick` in parallel with a subgraph, whose two nodes each spawn 10 seconds of
/// work.
fn build_slow_graph(effects: &CallLog) -> Graph<Doc> {
    let quick_effects = effects.clone();
    let effects = effects.clone();
    let slow_node = |_, _| async move {
        let work = spawn(async move {
            sleep_seconds(10).await;
            effects.record("slow");
        });
        work.await.map(|()| append_log("slow"))
    };
    let child = new_graph()
        .node("a", slow_node.clone())
        .node("b", slow_node)
        .add_entry_edges(["a", "b"])
        .compile_without_checkpointer();
    let quick_node = |_, _| async move { Ok(append_log(format!("quick {}", quick_effects.record("quick")))) };
    new_graph()
        .node("quick", quick_node)
        .subgraph("child", child)
        .add_entry_edges(["quick", "child"])
        .compile_with_memory()
}

async fn assert_stops_cleanly(stop: impl AsyncFnOnce(&Graph<Doc>)) {
    let effects = CallLog::default();
    let graph = build_slow_graph(&effects);
    stop(&graph).await;
    sleep_seconds(60).await;
    assert_eq!(effects.to_sorted_vec(), ["quick"]);
    let snapshot = get_state(&graph).await;
    assert_eq!((snapshot.values.log.join(""), snapshot.status), ("quick 1".into(), Some(ThreadStatus::Failed)));

    let no_wait_config = create_thread_config().with_thread_wait(Duration::ZERO);
    assert_eq!(expect_finished(graph.proceed(no_wait_config)).await, ["slow", "slow", "quick 1"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_stops_tasks_releases_the_thread_and_saves_finished_writes() {
    assert_stops_cleanly(async |graph| {
        tokio::time::timeout(Duration::from_secs(1), graph.invoke(create_empty_update(), "t")).await.unwrap_err();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn dropping_the_stream_stops_the_run() {
    assert_stops_cleanly(async |graph| {
        graph.stream(create_empty_update(), "t", StreamMode::Updates).next().await.unwrap().unwrap();
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn detached_run_continues_after_its_future_or_stream_is_dropped() {
    for streamed in [false, true] {
        let effects = CallLog::default();
        let graph = build_slow_graph(&effects);
        let run = graph.invoke(create_empty_update(), "t").detached();
        if streamed {
            run.stream(StreamMode::Updates).next().await.unwrap().unwrap();
        } else {
            tokio::time::timeout(Duration::from_secs(1), run).await.unwrap_err();
        }
        sleep_seconds(60).await;
        assert_eq!(effects.to_sorted_vec(), ["quick", "slow", "slow"]);
        assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Idle));
    }
}

#[tokio::test(start_paused = true)]
async fn detached_run_stops_at_its_deadline() {
    assert_stops_cleanly(async |graph| {
        let run = graph
            .invoke(create_empty_update(), create_thread_config().with_deadline(Duration::from_secs(1)))
            .detached();
        assert!(matches!(run.await, Err(Error::Deadline(_))));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_token_stops_the_run() {
    assert_stops_cleanly(async |graph| {
        let token = CancellationToken::new();
        let run =
            tokio::spawn(graph.invoke(create_empty_update(), create_thread_config().with_cancellation(token.clone())));
        sleep_seconds(1).await;
        token.cancel();
        assert!(matches!(run.await.unwrap(), Err(Error::Cancelled)));
    })
    .await;
}

/// Builds the chain `signal`, `b`, `c`. The node `signal` cancels `token`.
fn build_cancelling_graph(token: &CancellationToken) -> StateGraph<Doc> {
    let token = token.clone();
    let signal_node = |_, _| async move {
        token.cancel();
        Ok(append_log("signal"))
    };
    new_graph()
        .node("signal", signal_node)
        .add_logging_nodes(["b", "c"])
        .add_entry_edges(["signal"])
        .sequence(["signal", "b", "c"])
}

#[tokio::test]
async fn no_step_starts_after_cancellation() {
    let token = CancellationToken::new();
    let graph = build_cancelling_graph(&token).compile_with_memory();
    assert!(matches!(
        graph.invoke(create_empty_update(), create_thread_config().with_cancellation(token.clone())).await,
        Err(Error::Cancelled)
    ));
    assert_eq!(get_state(&graph).await.values.log, ["signal"]);

    assert!(matches!(
        graph.invoke(create_empty_update(), create_thread_config().with_cancellation(token)).await,
        Err(Error::Cancelled)
    ));
    assert_eq!(get_history(&graph).await.len(), 3);
}

#[tokio::test]
async fn drain_stops_at_the_next_checkpoint_at_any_depth() {
    let build_nested = |token: &_| {
        new_graph()
            .subgraph("child", build_cancelling_graph(token).compile_without_checkpointer())
            .add_entry_edges(["child"])
    };
    for build_graph in [build_cancelling_graph, build_nested] {
        let token = CancellationToken::new();
        let calls = CallLog::default();
        let graph = calls.record_tasks(build_graph(&token).compile_with_memory());
        assert_eq!(
            expect_paused(graph.invoke(create_empty_update(), create_thread_config().with_drain(token))).await.reason,
            PauseReason::Drained
        );
        assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Abandoned));
        assert!(!calls.to_sorted_vec().contains(&"b".into()));

        assert_eq!(expect_finished(graph.recover("t")).await, ["signal", "b", "c"]);
    }
}

#[tokio::test]
async fn recovered_run_reuses_the_original_breakpoints_and_recursion_limit() {
    let token = CancellationToken::new();
    let graph = build_cancelling_graph(&token).compile_with_memory();
    expect_paused(
        graph.invoke(create_empty_update(), create_thread_config().with_drain(token).with_interrupt_before(["c"])),
    )
    .await;
    assert_eq!(expect_paused(graph.recover("t")).await.next, ["c"]);

    let token = CancellationToken::new();
    let graph = build_cancelling_graph(&token).edge("c", "c").compile_with_memory();
    expect_paused(
        graph.invoke(create_empty_update(), create_thread_config().with_drain(token).with_recursion_limit(40)),
    )
    .await;
    assert_error_contains(graph.recover("t").await, "Recursion limit of 40");
}

#[tokio::test]
async fn deadline_stops_a_loop_of_blocking_nodes() {
    let blocking_node = |_, _| async {
        std::thread::sleep(Duration::from_millis(20));
        Ok(())
    };
    let graph = new_graph()
        .node("spin", blocking_node)
        .add_entry_edges(["spin"])
        .edge("spin", "spin")
        .compile_without_checkpointer();
    let result =
        graph.invoke(create_empty_update(), create_thread_config().with_deadline(Duration::from_millis(10))).await;
    assert!(matches!(result, Err(Error::Deadline(_))), "{result:?}");
}
