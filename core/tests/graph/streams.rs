//! The events that each stream mode yields, and their order.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use superstep_core::{Event, EventStream, Graph, RetryPolicy, START, StateGraph, StreamMode, StreamModes, send};
use tokio::sync::Notify;

use crate::fixtures::*;

/// Builds a graph whose node streams a message chunk and a custom event, as an agent does, and logs its name.
fn build_agent() -> StateGraph<Doc> {
    let builder = new_graph().node("emit", |_, rt| async move {
        rt.stream_writer().message("token").await;
        rt.stream_writer().write(json!({"progress": 1})).await;
        Ok(append_log("emit"))
    });
    builder.add_entry_edges(["emit"])
}

/// Collects `events` as JSON, without the ids that differ between runs.
async fn collect_json(events: EventStream<Doc>) -> Vec<Value> {
    let remove_ids = |event| {
        let mut event = serde_json::to_value(event).unwrap();
        event.as_object_mut().unwrap().retain(|key, _| !key.ends_with("id"));
        if let Some(Value::Object(origin)) = event.get_mut("origin") {
            origin.remove("task_id").unwrap();
        }
        event
    };
    events.map_ok(remove_ids).try_collect().await.unwrap()
}

#[tokio::test]
async fn each_mode_yields_its_own_events_and_then_the_outcome() {
    let origin = json!({"path": [], "run_name": "graph", "node": "emit", "step": 1, "attempt": 1});
    let create_state_json = |log: &[&str]| json!({"n": 0, "total": 0, "log": log});
    let create_checkpoint_event = |step: i64, source: &str, next: &[&str]| json!({"type": "checkpoint", "path": [], "step": step, "source": source, "next": next});
    let create_values_event = |step: i64, log| json!({"type": "values", "step": step, "state": create_state_json(log)});
    let task_started = json!({"type": "task_started", "origin": origin});
    let modes = [
        (StreamMode::Values, vec![create_values_event(0, &[]), create_values_event(1, &["emit"])]),
        (StreamMode::Updates, vec![json!({"type": "updates", "origin": origin, "update": {"log": ["emit"]}})]),
        (StreamMode::Messages, vec![json!({"type": "messages", "origin": origin, "chunk": "token"})]),
        (StreamMode::Custom, vec![json!({"type": "custom", "origin": origin, "data": {"progress": 1}})]),
        (StreamMode::Tasks, vec![task_started, json!({"type": "task_ended", "origin": origin, "status": "finished"})]),
        (
            StreamMode::Checkpoints,
            vec![
                create_checkpoint_event(-1, "input", &[START]),
                create_checkpoint_event(0, "loop", &["emit"]),
                create_checkpoint_event(1, "loop", &[]),
            ],
        ),
    ];
    for (mode, mut expected) in modes {
        expected.push(
            json!({"type": "done", "status": "finished", "state": create_state_json(&["emit"]), "waiting_joins": []}),
        );
        assert_eq!(
            collect_json(build_agent().compile_with_memory().stream(create_empty_update(), "t", mode)).await,
            expected,
            "{mode:?}"
        );
    }
}

#[tokio::test]
async fn events_of_combined_modes_are_in_chronological_order() {
    let events =
        collect_json(build_agent().compile_without_checkpointer().stream(create_empty_update(), (), StreamModes::ALL))
            .await;
    let types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(types, ["values", "task_started", "messages", "custom", "updates", "task_ended", "values", "done"]);
}

#[tokio::test]
async fn pause_or_failure_is_the_last_item() {
    let events =
        collect_json(new_graph().add_interrupting_nodes(["q"]).add_entry_edges(["q"]).compile_with_memory().stream(
            create_empty_update(),
            "t",
            StreamMode::Tasks,
        ))
        .await;
    assert_eq!(
        [&events[1]["status"], &events[2]["status"], &events[2]["interrupts"][0]["value"]],
        ["paused", "paused", "q"]
    );

    let mut events = build_chain(["a"]).add_node_failing_once("b").edge("a", "b").compile_with_memory().stream(
        create_empty_update(),
        "t",
        StreamMode::Updates,
    );
    assert!(matches!(events.next().await, Some(Ok(Event::Updates { .. }))));
    assert_error_contains(events.next().await.unwrap(), "node `b` failed");
    assert!(events.next().await.is_none());
}

#[tokio::test]
async fn nested_message_events_include_their_subgraph_path() {
    let child = build_agent().compile_without_checkpointer();
    let tool_node = |_, _| async move { Ok(child.invoke(create_empty_update(), ()).await?.finished().map(drop)?) };
    let middle = new_graph().node("tool", tool_node).add_entry_edges(["tool"]).compile_without_checkpointer();
    let graph = build_agent()
        .subgraph("node", build_agent().compile_without_checkpointer())
        .subgraph("middle", middle)
        .sequence(["emit", "node", "middle"]);

    let events: Vec<_> = graph
        .compile_with_memory()
        .stream(create_empty_update(), "t", StreamMode::Messages)
        .try_collect()
        .await
        .unwrap();
    let tokens = events.iter().filter(|event| matches!(event, Event::Messages { .. }));
    assert_eq!(tokens.map(|event| event.path().join("/")).collect::<Vec<_>>(), ["", "node", "middle/tool"]);
}

#[tokio::test]
async fn subgraph_values_and_updates_have_distinct_event_types() {
    let graph = new_graph()
        .subgraph("child", build_chain(["a"]).compile_without_checkpointer())
        .add_entry_edges(["child"])
        .compile_without_checkpointer();
    let events = collect_json(graph.stream(create_empty_update(), (), StreamMode::Values | StreamMode::Updates)).await;
    let types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(
        types,
        ["values", "subgraph_values", "subgraph_updates", "subgraph_values", "updates", "values", "done"]
    );
    assert_eq!((&events[3]["path"], &events[3]["state"]["log"]), (&json!(["child"]), &json!(["a"])));
}

#[tokio::test(start_paused = true)]
async fn events_include_the_attempt_number() {
    let graph = new_graph()
        .node("emit", |_, rt| async move {
            rt.stream_writer().message("token").await;
            if rt.attempt() == 1 { Err("disconnected".into()) } else { Ok(()) }
        })
        .configure("emit", |node| node.retry(RetryPolicy::new(2)))
        .add_entry_edges(["emit"]);
    let events = collect_json(graph.compile_without_checkpointer().stream(
        create_empty_update(),
        (),
        StreamMode::Messages | StreamMode::Tasks,
    ))
    .await;
    let attempts: Value = events[..5].iter().map(|event| json!([event["type"], event["origin"]["attempt"]])).collect();
    assert_eq!(
        attempts,
        json!([["task_started", 1], ["messages", 1], ["task_started", 2], ["messages", 2], ["task_ended", 2]])
    );
}

#[tokio::test(start_paused = true)]
async fn events_arrive_while_their_node_is_running() {
    for task_count in [1, 3] {
        let acknowledged = Arc::new(Notify::new());
        let acknowledger = acknowledged.clone();
        let graph = new_graph()
            .worker("emit", |(): (), rt| async move {
                rt.stream_writer().write("ping").await;
                acknowledged.notified().await;
                Ok(())
            })
            .route(START, move |_, _| vec![send("emit", ()); task_count]);
        let config = create_thread_config().with_deadline(std::time::Duration::from_secs(5));
        let mut events = graph.compile_with_memory().stream(create_empty_update(), config, StreamMode::Custom);
        for _ in 0..task_count {
            assert!(matches!(events.next().await, Some(Ok(Event::Custom { .. }))));
        }
        for _ in 0..task_count {
            acknowledger.notify_one();
        }
        assert!(matches!(events.next().await, Some(Ok(Event::Done(_)))));
    }
}

#[tokio::test(start_paused = true)]
async fn slow_consumer_applies_backpressure_and_receives_every_event() {
    let write_count = Arc::new(AtomicUsize::new(0));
    let write_counter = write_count.clone();
    let graph = new_graph()
        .worker("produce", |(): (), rt| async move {
            for _ in 0..500 {
                rt.stream_writer().write(()).await;
                write_counter.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        })
        .route(START, |_, _| vec![send("produce", ()); 2]);
    let mut events = graph.compile_without_checkpointer().stream(create_empty_update(), (), StreamMode::Custom);
    let mut read_count = 0;
    while let Event::Custom { .. } = events.next().await.unwrap().unwrap() {
        read_count += 1;
        sleep_seconds(1).await;
        assert!(write_count.load(Ordering::Relaxed) <= read_count + 64);
    }
    assert_eq!(read_count, 1000);
}

#[test]
fn blocking_code_writes_and_reads_streams() {
    let graph = new_graph().blocking_node("count", |_, rt| {
        for n in 0..100 {
            rt.stream_writer().write_blocking(n);
        }
        Ok(())
    });
    let graph = graph.add_entry_edges(["count"]).compile_without_checkpointer();
    let numbers =
        graph.stream_blocking(create_empty_update(), (), StreamMode::Custom).filter_map(|event| match event.unwrap() {
            Event::Custom { data, .. } => data.downcast_ref::<i32>().copied(),
            _ => None,
        });
    assert!(numbers.eq(0..100));
}

#[tokio::test]
async fn streaming_does_not_change_state_checkpoints_or_node_calls() {
    async fn trace_run(run: impl AsyncFnOnce(&Graph<Doc>)) -> (Vec<String>, Vec<String>) {
        let calls = CallLog::default();
        let graph = build_agent()
            .subgraph("child", build_agent().compile_without_checkpointer())
            .add_logging_nodes(["last"])
            .add_entry_edges(["child"]);
        let graph = calls.record_tasks(graph.join(["emit", "child"], "last").compile_with_memory());
        run(&graph).await;
        let history = get_history(&graph).await;
        let rows = history.iter().map(|snapshot| {
            format!("{} {:?} {:?} {:?}", snapshot.step, snapshot.source, snapshot.next, snapshot.values)
        });
        (rows.collect(), calls.to_sorted_vec())
    }
    use StreamMode::{Checkpoints, Custom, Messages, Tasks, Updates, Values};
    let expected = trace_run(async |graph| drop(expect_finished(graph.invoke(create_empty_update(), "t")).await)).await;
    for mode in [Values, Updates, Messages, Custom, Tasks, Checkpoints] {
        assert_eq!(
            trace_run(async |graph| drop(collect_json(graph.stream(create_empty_update(), "t", mode)).await)).await,
            expected
        );
    }
}
