//! Survey cases for compiling, invoking and streaming a graph.

use std::{
    hint::black_box,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::json;
use superstep::{
    END, Event, EventStream, MemoryCheckpointer, RunnableConfig, START, State, StateGraph, StreamMode,
    model::{ChatModel, Message, MessagesState, ScriptedModel, ScriptedReply},
    send,
};

use crate::{
    graphs::{Counter, build_counter_graph, create_config},
    support::{generate_text, measure_time},
};

pub(super) enum InvokeApi {
    Async,
    Blocking,
    Json,
    /// The async API on a graph that validates its config against a schema.
    Validated,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "only the validation of these fields is timed")]
struct Settings {
    user_id: String,
    #[schemars(range(min = 0, max = 2))]
    #[serde(default)]
    temperature: f64,
}

pub(super) async fn time_invoke(call_count: usize, api: InvokeApi) -> Result<Duration> {
    let graph = match api {
        InvokeApi::Validated => build_counter_graph(1).config_schema::<Settings>().compile()?,
        _ => build_counter_graph(1).compile()?,
    };
    let create_call_config = || RunnableConfig::new().with_value("user_id", "u1");
    let json_graph = superstep::JsonGraph::new(graph.clone());
    measure_time(async {
        match api {
            InvokeApi::Async | InvokeApi::Validated => {
                for _ in 0..call_count {
                    ensure!(graph.invoke(Counter::update(), create_call_config()).await?.finished()?.count == 1);
                }
            }
            InvokeApi::Json => {
                for _ in 0..call_count {
                    let state = json_graph.invoke(json!({"count": 0}), create_call_config()).await?.finished()?;
                    ensure!(state["count"] == 1);
                }
            }
            InvokeApi::Blocking => {
                let invoke_repeatedly = move || {
                    for _ in 0..call_count {
                        ensure!(graph.invoke_blocking(Counter::update(), create_call_config())?.finished()?.count == 1);
                    }
                    Ok(())
                };
                tokio::task::spawn_blocking(invoke_repeatedly).await??;
            }
        }
        Ok(())
    })
    .await
}

pub(super) async fn time_batch(input_count: usize) -> Result<Duration> {
    let graph = build_counter_graph(1).compile()?;
    measure_time(async {
        let results = graph.batch((0..input_count).map(|_| (Counter::update(), ()))).await;
        ensure!(results.iter().filter(|result| result.is_ok()).count() == input_count);
        Ok(())
    })
    .await
}

pub(super) async fn time_callbacks(step_count: usize) -> Result<Duration> {
    let graph = build_counter_graph(step_count).compile()?;
    let event_count = Arc::new(AtomicUsize::new(0));
    let counter = event_count.clone();
    let call_config =
        create_config("t", step_count).with_callback(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    measure_time(async {
        graph.invoke(Counter::update(), call_config).await?.finished()?;
        ensure!(event_count.load(Ordering::Relaxed) == 2 * step_count + 2);
        Ok(())
    })
    .await
}

/// Builds a graph that appends one message in each step until there are `message_count`.
pub(super) fn build_message_loop(message_count: usize) -> StateGraph<MessagesState> {
    let line = generate_text(200);
    StateGraph::<MessagesState>::new()
        .node("say", |_, _| async move { Ok(MessagesState::update().messages([Message::assistant(line)])) })
        .edge(START, "say")
        .route("say", move |chat, _| if chat.messages.len() < message_count { "say" } else { END })
}

/// Times reading `events` to the end, and checks that at least `min_event_count` events precede the outcome.
async fn time_events<S: State>(mut events: EventStream<S>, min_event_count: usize) -> Result<Duration> {
    measure_time(async {
        let mut count = 0;
        while let Some(event) = events.next().await {
            if !matches!(black_box(event?), Event::Done(_)) {
                count += 1;
            }
        }
        ensure!(count >= min_event_count, "expected at least {min_event_count} events, but received {count}");
        Ok(())
    })
    .await
}

pub(super) async fn time_stream(message_count: usize, mode: StreamMode) -> Result<Duration> {
    let graph = build_message_loop(message_count).checkpointer(MemoryCheckpointer::new()).compile()?;
    time_events(graph.stream(MessagesState::update(), create_config("t", message_count), mode), message_count).await
}

pub(super) async fn time_custom_events(value_count: usize) -> Result<Duration> {
    let graph = StateGraph::<Counter>::new().edge(START, "report").node("report", move |_, rt| async move {
        for value in 0..value_count {
            rt.stream_writer().write(value).await;
        }
        Ok(())
    });
    time_events(graph.compile()?.stream(Counter::update(), (), StreamMode::Custom), value_count).await
}

pub(super) async fn time_token_stream(token_count: usize) -> Result<Duration> {
    let model = ScriptedModel::new([ScriptedReply::chunks(vec!["word "; token_count])]);
    let graph = StateGraph::<MessagesState>::new().edge(START, "model").node("model", |chat, _| async move {
        Ok(MessagesState::update().messages([model.invoke(&chat.messages).await?]))
    });
    let input = MessagesState::update().messages([("user", "hi")]);
    time_events(graph.compile()?.stream(input, (), StreamMode::Messages), token_count).await
}

pub(super) async fn time_compile(node_count: usize) -> Result<Duration> {
    let names: Vec<_> = (0..node_count).map(|index| format!("node {index}")).collect();
    measure_time(async {
        let mut graph = StateGraph::<Counter>::new().edge(START, &names[0]).sequence(&names);
        for name in &names {
            graph = graph.node(name, |_, _| async { Ok(()) });
        }
        black_box(graph.compile()?);
        Ok(())
    })
    .await
}

#[derive(State, Clone, Default)]
pub(super) struct Lines {
    #[reduce(append)]
    pub(super) lines: Vec<String>,
}

pub(super) enum WorkerRouting {
    None,
    /// Each worker task evaluates a route that reads `lines`, and `lines` starts with one element for each send.
    RouteOnLargeState,
}

pub(super) async fn time_fanout(send_count: usize, routing: WorkerRouting) -> Result<Duration> {
    let mut graph = StateGraph::<Lines>::new()
        .worker("work", |index: usize, _| async move { Ok(Lines::update().lines([index.to_string()])) })
        .route(START, move |_, _| (0..send_count).map(|index| send("work", index)).collect::<Vec<_>>());
    let mut initial_line_count = 0;
    if let WorkerRouting::RouteOnLargeState = routing {
        initial_line_count = send_count;
        graph = graph
            .route("work", move |state, _| if state.lines.len() == initial_line_count + 1 { END } else { "nowhere" });
    }
    let graph = graph.compile()?;
    let input = Lines::update().lines(vec![generate_text(100); initial_line_count]);
    measure_time(async {
        ensure!(graph.invoke(input, ()).await?.finished()?.lines.len() == initial_line_count + send_count);
        Ok(())
    })
    .await
}
