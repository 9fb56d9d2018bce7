//! A streamed run can be stopped while nothing reads its stream.

use std::{future::pending, time::Duration};

use futures_util::StreamExt;
use superstep_core::{
    CancellationToken, Error, Event, EventStream, Graph, PauseReason, START, StateGraph, StreamMode, ThreadStatus,
};

use crate::fixtures::*;

/// One count that fits into the event buffer, and one that does not.
const EVENT_COUNTS: [usize; 2] = [1, 1000];

/// Builds the chain `emit`, `last`. The node `emit` writes `event_count` events, and returns once `token` is cancelled.
fn build_emitting_graph(event_count: usize, token: &CancellationToken) -> StateGraph<Doc> {
    let token = token.clone();
    let emit = move |_, rt: superstep_core::Runtime| async move {
        for index in 0..event_count {
            rt.stream_writer().write(index).await;
        }
        token.cancelled().await;
        Ok(())
    };
    new_graph().node("emit", emit).add_logging_nodes(["last"]).sequence([START, "emit", "last"])
}

/// Reads one event, and then reads nothing for a minute. Returns the thread's status after that.
async fn stop_reading(graph: &Graph<Doc>, events: &mut EventStream<Doc>) -> Option<ThreadStatus> {
    events.next().await.unwrap().unwrap();
    sleep_seconds(60).await;
    get_state(graph).await.status
}

async fn read_final_error(events: EventStream<Doc>) -> Error {
    events.collect::<Vec<_>>().await.pop().unwrap().unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn deadline_applies() {
    for event_count in EVENT_COUNTS {
        let graph = build_emitting_graph(event_count, &CancellationToken::new()).compile_with_memory();
        let config = create_thread_config().with_deadline(Duration::from_secs(1));
        let mut events = graph.stream(create_empty_update(), config, StreamMode::Custom);
        assert_eq!(stop_reading(&graph, &mut events).await, Some(ThreadStatus::Failed));
        assert!(matches!(read_final_error(events).await, Error::Deadline(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn cancellation_applies() {
    for event_count in EVENT_COUNTS {
        let graph = build_emitting_graph(event_count, &CancellationToken::new()).compile_with_memory();
        let token = CancellationToken::new();
        let config = create_thread_config().with_cancellation(token.clone());
        let mut events = graph.stream(create_empty_update(), config, StreamMode::Custom);
        assert_eq!(stop_reading(&graph, &mut events).await, Some(ThreadStatus::Running));

        token.cancel();
        sleep_seconds(1).await;
        assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Failed));
        assert!(matches!(read_final_error(events).await, Error::Cancelled));
    }
}

#[tokio::test(start_paused = true)]
async fn node_timeout_applies() {
    for event_count in EVENT_COUNTS {
        let builder = build_emitting_graph(event_count, &CancellationToken::new());
        let graph = builder.defaults(|node| node.timeout(Duration::from_secs(1))).compile_with_memory();
        let mut events = graph.stream(create_empty_update(), "t", StreamMode::Custom | StreamMode::Tasks);
        assert_eq!(stop_reading(&graph, &mut events).await, Some(ThreadStatus::Failed));
        assert!(read_final_error(events).await.to_string().contains("timed out"));
    }
}

#[tokio::test(start_paused = true)]
async fn drain_applies_and_retains_every_event() {
    for (event_count, is_detached) in EVENT_COUNTS.into_iter().flat_map(|count| [(count, false), (count, true)]) {
        let token = CancellationToken::new();
        let graph = build_emitting_graph(event_count, &token).compile_with_memory();
        let run = graph.invoke(create_empty_update(), create_thread_config().with_drain(token.clone()));
        let mut events = if is_detached { run.detached() } else { run }.stream(StreamMode::Custom);
        assert_eq!(stop_reading(&graph, &mut events).await, Some(ThreadStatus::Running));

        token.cancel();
        sleep_seconds(1).await;
        assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Abandoned));
        for index in 1..event_count {
            let Some(Ok(Event::Custom { data, .. })) = events.next().await else { panic!("event {index} is missing") };
            assert_eq!(data.downcast_ref(), Some(&index));
        }
        let Some(Ok(Event::Done(outcome))) = events.next().await else { panic!("the outcome is missing") };
        assert_eq!(outcome.paused().unwrap().reason, PauseReason::Drained);
    }
}

#[tokio::test(start_paused = true)]
async fn stream_starts_at_its_first_poll_and_its_drop_cancels_the_run() {
    let node = |_, rt: superstep_core::Runtime| async move {
        rt.stream_writer().write("started").await;
        pending::<()>().await;
        Ok(())
    };
    let graph = new_graph().node("a", node).add_entry_edges(["a"]).compile_with_memory();
    let mut events = graph.stream(create_empty_update(), "t", StreamMode::Custom);
    sleep_seconds(60).await;
    assert!(graph.get_state("t").await.unwrap().is_none());

    assert_eq!(stop_reading(&graph, &mut events).await, Some(ThreadStatus::Running));
    drop(events);
    assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Failed));
}
