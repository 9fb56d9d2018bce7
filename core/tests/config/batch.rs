//! Batches, `max_concurrency`, and blocking calls from code without an async runtime.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use superstep_core::{Event, Graph, RunnableConfig, START, State, StateGraph, StreamMode, get_stream_writer, send};
use tokio::time::{sleep, timeout};

use crate::fixtures::{Log, append_line, run_to_end};

/// Builds a graph of `task_count` parallel tasks. The returned counter holds the peak number of concurrent tasks across
/// all runs.
fn build_fan_out(task_count: u32) -> (Graph<Log>, Arc<AtomicUsize>) {
    let running = Arc::new(AtomicUsize::new(0));
    let peak = Arc::new(AtomicUsize::new(0));
    let peak_recorder = peak.clone();
    let graph = StateGraph::<Log>::new()
        .worker("work", |n: u32, _| async move {
            peak_recorder.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(Duration::from_millis(10)).await;
            running.fetch_sub(1, SeqCst);
            append_line(n)
        })
        .route(START, move |_, _| (0..task_count).map(|n| send("work", n)).collect::<Vec<_>>());
    (graph.compile().unwrap(), peak)
}

fn create_concurrency_config(limit: usize) -> RunnableConfig {
    RunnableConfig::new().with_max_concurrency(limit)
}

#[tokio::test(start_paused = true)]
async fn max_concurrency_limits_the_tasks_of_a_step() {
    for (config, expected) in
        [(create_concurrency_config(1), 1), (create_concurrency_config(3), 3), (RunnableConfig::new(), 10)]
    {
        let (graph, peak) = build_fan_out(10);
        assert_eq!(run_to_end(&graph, config).await.unwrap().len(), 10);
        assert_eq!(peak.load(SeqCst), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn passed_or_bound_max_concurrency_limits_batch_items() {
    for (bound, passed, expected) in [
        (create_concurrency_config(9), create_concurrency_config(2), 2),
        (create_concurrency_config(3), RunnableConfig::new(), 3),
    ] {
        let (graph, peak) = build_fan_out(1);
        let results = graph.with_config(bound).batch((0..10).map(|_| (Log::update(), &passed))).await;
        assert_eq!(results.iter().flatten().count(), 10);
        assert_eq!(peak.load(SeqCst), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn max_concurrency_of_one_applies_to_nested_batches_without_deadlock() {
    let (leaf, peak) = build_fan_out(3);
    let graph = StateGraph::<Log>::new()
        .subgraph("subgraph", leaf.clone())
        .node(
            "batch",
            |_, _| async move { append_line(leaf.batch([(Log::update(), ()), (Log::update(), ())]).await.len()) },
        )
        .route(START, |_, _| ["subgraph", "batch"])
        .compile()
        .unwrap();

    let batch =
        graph.batch([(Log::update(), create_concurrency_config(1)), (Log::update(), create_concurrency_config(1))]);
    for result in timeout(Duration::from_secs(3600), batch).await.expect("the batch deadlocked") {
        assert_eq!(result.unwrap().finished().unwrap().lines, ["2", "0", "1", "2"]);
    }
    assert_eq!(peak.load(SeqCst), 1);
}

fn build_sleeping_graph() -> Graph<Log> {
    let graph = StateGraph::<Log>::new().edge(START, "wait").node("wait", |log, rt| async move {
        let millis = rt.config().get("millis")?;
        assert_ne!(millis, 0, "a node that panics");
        sleep(Duration::from_millis(millis)).await;
        append_line(format!("{} {millis}", log.lines[0]))
    });
    graph.compile().unwrap()
}

fn create_call(input: &str, millis: u64) -> (<Log as State>::Update, RunnableConfig) {
    (append_line(input).unwrap(), RunnableConfig::new().with_value("millis", millis))
}

#[tokio::test(start_paused = true)]
async fn batch_results_and_failures_are_in_input_order() {
    let invalid_call = (Log::update(), create_concurrency_config(0));
    let results = build_sleeping_graph()
        .batch([create_call("slow", 90), create_call("panics", 0), invalid_call, create_call("quick", 1)])
        .await;

    let get_last_line = |result: superstep_core::Result<superstep_core::Outcome<Log>>| {
        result.ok().map(|outcome| outcome.finished().unwrap().lines[1].clone())
    };
    let lines: Vec<_> = results.into_iter().map(get_last_line).collect();
    assert_eq!(lines, [Some("slow 90".into()), None, None, Some("quick 1".into())]);
}

#[test]
fn blocking_invoke_and_batch_need_no_runtime() {
    let (input, config) = create_call("one", 1);
    assert_eq!(build_sleeping_graph().invoke_blocking(input, config).unwrap().finished().unwrap().lines[1], "one 1");

    let results = build_sleeping_graph().batch_blocking([create_call("a", 2), create_call("b", 1)]);
    let lines: Vec<_> =
        results.into_iter().map(|result| result.unwrap().finished().unwrap().lines[1].clone()).collect();
    assert_eq!(lines, ["a 2", "b 1"]);
}

#[tokio::test]
async fn blocking_call_inside_a_runtime_returns() {
    assert_eq!(build_fan_out(3).0.invoke_blocking(Log::update(), ()).unwrap().finished().unwrap().lines.len(), 3);
}

#[test]
fn blocking_stream_yields_while_a_blocking_node_runs() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let receiver = Arc::new(std::sync::Mutex::new(receiver));
    let graph = StateGraph::<Log>::new().edge(START, "plain").blocking_node("plain", move |_, _| {
        get_stream_writer()?.write_blocking("progress");
        append_line(receiver.lock().unwrap().recv()?)
    });

    let mut finished = None;
    for event in graph.compile().unwrap().stream_blocking(Log::update(), (), StreamMode::Custom) {
        match event.unwrap() {
            Event::Custom { data, .. } => sender.send(format!("received {data}")).unwrap(),
            Event::Done(outcome) => finished = outcome.finished().ok(),
            other => panic!("unexpected event: {other:?}"),
        }
    }
    assert_eq!(finished.unwrap().lines, ["received progress"]);
}
