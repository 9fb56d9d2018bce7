//! The events that callbacks receive.

use std::{future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use superstep_core::{
    Activity, Graph, MemoryCheckpointer, NodeError, Resume, RetryPolicy, RunnableConfig, Runtime, START, StateGraph,
};

use crate::fixtures::{Log, build_inspecting_graph, run_to_end, wrap_in_parent};

#[derive(Clone, Default)]
struct EventLog(Arc<Mutex<Vec<String>>>);

impl EventLog {
    fn create_config(&self) -> RunnableConfig {
        let events = self.clone();
        RunnableConfig::thread("t").with_callback(move |event| {
            let error = event.error.map(|error| format!(": {error}")).unwrap_or_default();
            events.0.lock().push(format!("{:?} {:?} {}{error}", event.phase, event.activity, event.name));
        })
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Builds a graph whose only node, `n`, has a retry policy of two attempts.
fn build_graph<F: Future<Output = Result<(), NodeError>> + Send + 'static>(node: fn(Runtime) -> F) -> Graph<Log> {
    let graph = StateGraph::<Log>::new().name("g").node("n", move |_, rt| node(rt)).edge(START, "n");
    let graph = graph.configure("n", |node| node.retry(RetryPolicy::new(2)));
    graph.checkpointer(MemoryCheckpointer::new()).compile().unwrap()
}

#[tokio::test]
async fn runs_nodes_and_subgraphs_start_and_end_in_order() {
    let events = EventLog::default();
    let graph = wrap_in_parent(build_inspecting_graph().name("inner")).compile().unwrap();
    run_to_end(&graph, events.create_config().with_run_name("outer")).await.unwrap();

    let inner = ["Start Run inner", "Start Node inspect", "End Node inspect", "End Run inner"];
    let before = ["Start Run outer", "Start Node inspect", "End Node inspect", "Start Node child"];
    assert_eq!(events.take(), [&before[..], &inner, &["End Node child", "End Run outer"]].concat());
}

#[tokio::test(start_paused = true)]
async fn retry_and_error_events_include_the_error() {
    let events = EventLog::default();
    let graph = build_graph(|rt| async move { Err(format!("attempt {}", rt.attempt()).into()) });
    run_to_end(&graph, events.create_config()).await.unwrap_err();

    let failure = "node `n` failed in step 1: attempt 2";
    let node = format!("Error Node n: {failure}");
    let run = format!("Error Run g: {failure}");
    assert_eq!(events.take(), ["Start Run g", "Start Node n", "Retry Node n: attempt 1", &node, &run]);
}

#[tokio::test]
async fn pause_is_not_reported_as_an_error() {
    let events = EventLog::default();
    let graph = build_graph(|rt| async move { rt.interrupt("?") });

    assert!(graph.invoke(Log::update(), events.create_config()).await.unwrap().paused().is_some());
    assert_eq!(events.take(), ["Start Run g", "Start Node n", "Pause Node n", "Pause Run g"]);
    graph.resume(Resume::value(()), events.create_config()).await.unwrap().finished().unwrap();
    assert_eq!(events.take(), ["Start Run g", "Start Node n", "End Node n", "End Run g"]);
}

#[tokio::test(start_paused = true)]
async fn dropped_run_reports_cancellation() {
    let events = EventLog::default();
    let graph = build_graph(|_| pending());
    tokio::time::timeout(Duration::from_secs(1), run_to_end(&graph, events.create_config())).await.unwrap_err();

    assert_eq!(events.take(), ["Start Run g", "Start Node n", "Error Node n: cancelled", "Error Run g: cancelled"]);
}

#[tokio::test]
async fn model_and_tool_calls_are_reported_through_the_runtime() {
    let events = EventLog::default();
    let graph = build_graph(|rt| async move {
        let call = rt.observe(Activity::Model, "m");
        call.retry(&"busy");
        call.end();
        rt.observe(Activity::Tool, "t").fail(&"broke");
        Ok(())
    });
    run_to_end(&graph, events.create_config()).await.unwrap();

    let expected = ["Start Model m", "Retry Model m: busy", "End Model m", "Start Tool t", "Error Tool t: broke"];
    assert_eq!(events.take()[2..7], expected);
}

#[tokio::test]
async fn panicking_callback_stops_neither_the_run_nor_other_callbacks() {
    let events = EventLog::default();
    let graph = build_inspecting_graph()
        .compile()
        .unwrap()
        .with_config(RunnableConfig::new().with_callback(|_| panic!("broken")));

    assert_eq!(run_to_end(&graph, events.create_config()).await.unwrap().len(), 1);
    assert_eq!(events.take().len(), 4);
}

#[tokio::test]
async fn bound_and_passed_callbacks_combine_and_forwarding_does_not_duplicate_them() {
    let bound = EventLog::default();
    let passed = EventLog::default();
    let child = build_inspecting_graph().compile().unwrap();
    let graph = StateGraph::<Log>::new()
        .node("call", |_, rt| async move { Ok(run_to_end(&child, rt.config()).await.map(drop)?) })
        .edge(START, "call");
    run_to_end(&graph.compile().unwrap().with_config(bound.create_config()), passed.create_config()).await.unwrap();

    assert_eq!((bound.take().len(), passed.take().len()), (8, 8));
}
