//! Retries, timeouts, caches, error handlers and deadlines, on a paused clock.

use std::time::Duration;

use superstep_core::{
    CachePolicy, Command, Error, Graph, NodeError, RetryPolicy, START, StateGraph, ThreadStatus, TimedOut, send,
};
use tokio::time::Instant;

use crate::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);

/// Runs a node that always fails under `policy`, and returns the start time of each attempt in milliseconds.
async fn collect_attempt_times(policy: RetryPolicy, create_error: fn() -> NodeError) -> Vec<u64> {
    let times = CallLog::default();
    let start_time = Instant::now();
    let recorder = times.clone();
    let node = move |_, _| async move {
        recorder.record(format!("{:09}", start_time.elapsed().as_millis()));
        Err::<(), _>(create_error())
    };
    let graph = new_graph()
        .node("a", node)
        .configure("a", |node| node.retry(policy))
        .add_entry_edges(["a"])
        .compile_without_checkpointer();
    assert_error_contains(graph.invoke(create_empty_update(), ()).await, "node `a` failed");
    times.to_sorted_vec().iter().map(|time| time.parse().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn retry_delay_grows_up_to_max_delay() {
    let policy = RetryPolicy::new(5).first_delay(SECOND).factor(3.0).max_delay(10 * SECOND).jitter(false);
    assert_eq!(collect_attempt_times(policy, || "down".into()).await, [0, 1000, 4000, 13_000, 23_000]);
}

#[tokio::test(start_paused = true)]
async fn jitter_adds_up_to_one_base_delay() {
    let times = collect_attempt_times(RetryPolicy::new(20).first_delay(SECOND).factor(1.0), || "down".into()).await;
    let delays: Vec<_> = times.array_windows().map(|[earlier, later]| later - earlier).collect();
    assert!(delays.iter().all(|delay| (1000..=2001).contains(delay)), "{delays:?}");
    assert!(delays.iter().any(|delay| *delay != delays[0]));
}

#[tokio::test(start_paused = true)]
async fn only_retryable_errors_are_retried() {
    let retry_if_busy = || RetryPolicy::new(3).when(|error| error.to_string() == "busy");
    assert_eq!(collect_attempt_times(retry_if_busy(), || "busy".into()).await.len(), 3);
    assert_eq!(collect_attempt_times(retry_if_busy(), || "forbidden".into()).await.len(), 1);
    assert_eq!(collect_attempt_times(RetryPolicy::new(3), || panic!("a bug")).await.len(), 1);
    assert_eq!(collect_attempt_times(RetryPolicy::new(3), || Error::NoStore.into()).await.len(), 1);
}

/// Builds a graph whose node takes 10 seconds on its first attempt, and 1 second on later attempts.
fn build_slow_first_attempt() -> StateGraph<Doc> {
    let slow = new_graph().node("slow", |_, rt| async move {
        sleep_seconds(if rt.attempt() == 1 { 10 } else { 1 }).await;
        Ok(append_log(format!("attempt {}", rt.attempt())))
    });
    slow.add_entry_edges(["slow"])
}

#[tokio::test(start_paused = true)]
async fn timeout_applies_per_attempt_and_node_timeout_overrides_the_default() {
    let build_with_timeout = || build_slow_first_attempt().defaults(|node| node.timeout(2 * SECOND));
    let result = build_with_timeout().compile_without_checkpointer().invoke(create_empty_update(), ()).await;
    assert!(matches!(result, Err(Error::Node { source, .. }) if source.is::<TimedOut>()));

    let retried =
        build_with_timeout().configure("slow", |node| node.retry(RetryPolicy::new(2).first_delay(5 * SECOND)));
    assert_eq!(
        expect_finished(retried.compile_without_checkpointer().invoke(create_empty_update(), ())).await,
        ["attempt 2"]
    );
    let long_timeout = build_with_timeout().configure("slow", |node| node.timeout(Duration::MAX));
    assert_eq!(
        expect_finished(long_timeout.compile_without_checkpointer().invoke(create_empty_update(), ())).await,
        ["attempt 1"]
    );
}

#[tokio::test(start_paused = true)]
async fn error_handler_receives_the_last_error_and_can_route() {
    let graph = new_graph()
        .node("a", |_, rt| async move { Err::<(), _>(format!("try {}", rt.attempt()).into()) })
        .add_logging_nodes(["fallback", "next"])
        .sequence([START, "a", "next"])
        .configure("a", |node| {
            node.retry(RetryPolicy::new(3)).on_error(|error, _, _| async move {
                Ok(Command::new().update(append_log(error.to_string())).goto("fallback"))
            })
        });
    assert_eq!(
        expect_finished(graph.compile_with_memory().invoke(create_empty_update(), "t")).await,
        ["try 3", "fallback"]
    );
}

#[tokio::test]
async fn failing_error_handler_fails_the_run() {
    let graph = new_graph().add_node_failing_once("a").add_entry_edges(["a"]);
    let graph = graph.defaults(|node| node.on_error(|_, _, _| async { Err::<(), _>("handler failed".into()) }));
    assert_error_contains(
        graph.compile_without_checkpointer().invoke(create_empty_update(), ()).await,
        "node `a` failed in step 1: handler failed",
    );
}

/// Builds a graph whose node is cached by `n`, and logs how many times its body has run.
fn build_cached_graph(policy: CachePolicy) -> Graph<Doc> {
    let calls = CallLog::default();
    let graph = new_graph()
        .node("a", |_, _| async move { Ok(append_log(calls.record("a").to_string())) })
        .add_entry_edges(["a"]);
    graph.configure("a", |node| node.cache(policy, |doc, _| doc.n)).compile_with_memory()
}

async fn run_cached_node(graph: &Graph<Doc>, thread: &str, n: i64) -> String {
    expect_finished(graph.invoke(Doc::update().n(n), thread)).await.pop().unwrap()
}

#[tokio::test(start_paused = true)]
async fn cached_result_is_scoped_by_key_thread_and_ttl() {
    let graph = build_cached_graph(CachePolicy::new(60 * SECOND));
    for (thread, n, expected_call_count) in
        [("t", 1, "1"), ("t", 1, "1"), ("t", 2, "2"), ("other", 1, "3"), ("t", 1, "1")]
    {
        assert_eq!(run_cached_node(&graph, thread, n).await, expected_call_count);
    }
    sleep_seconds(61).await;
    assert_eq!(run_cached_node(&graph, "t", 1).await, "4");
    graph.threads().unwrap().delete("t").await.unwrap();
    assert_eq!(run_cached_node(&graph, "t", 1).await, "5");
}

#[tokio::test(start_paused = true)]
async fn cache_can_be_shared_across_threads_and_evicts_at_capacity() {
    let graph = build_cached_graph(CachePolicy::new(60 * SECOND).across_threads().capacity(1));
    for (thread, n, expected_call_count) in [("t", 1, "1"), ("other", 1, "1"), ("t", 2, "2"), ("t", 1, "3")] {
        assert_eq!(run_cached_node(&graph, thread, n).await, expected_call_count);
    }
}

#[tokio::test(start_paused = true)]
async fn worker_payload_is_part_of_the_cache_key() {
    let graph = new_graph()
        .worker("job", |n: u8, _| async move { Ok(append_log(n.to_string())) })
        .configure("job", |node| node.cache(CachePolicy::new(SECOND), |_, _| ()))
        .route(START, |_, _| [send("job", 1u8), send("job", 2u8)]);
    assert_eq!(
        expect_finished(graph.compile_without_checkpointer().invoke(create_empty_update(), ())).await,
        ["1", "2"]
    );
}

#[tokio::test(start_paused = true)]
async fn deadline_stops_the_run_and_saves_finished_tasks() {
    let graph =
        build_slow_first_attempt().add_logging_nodes(["quick"]).add_entry_edges(["quick"]).compile_with_memory();
    let start_time = Instant::now();
    let result = graph.invoke(create_empty_update(), create_thread_config().with_deadline(3 * SECOND)).await;
    assert!(matches!(result, Err(Error::Deadline(_))));
    assert_eq!(start_time.elapsed().as_secs(), 3);

    let stopped = get_state(&graph).await;
    assert_eq!((stopped.values.log.join(""), stopped.status), ("quick".into(), Some(ThreadStatus::Failed)));
    assert_eq!(expect_finished(graph.proceed("t")).await, ["quick", "attempt 1"]);
}

#[tokio::test]
async fn deadline_stops_nodes_that_never_yield() {
    let graph = new_graph()
        .node("spin", |_, _| async { Ok(()) })
        .sequence([START, "spin", "spin"])
        .compile_without_checkpointer();
    let config = create_thread_config().with_recursion_limit(u32::MAX).with_deadline(Duration::from_millis(10));
    assert!(matches!(graph.invoke(create_empty_update(), config).await, Err(Error::Deadline(_))));
}
