//! The graph workloads. Each function checks its result, and returns the time of the measured calls only.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use superstep::{
    END, Graph, RunnableConfig, START, State, StateGraph,
    model::{Message, MessagesState},
    send,
};
use xtask::test_database::{Connection, Database};

use crate::support::generate_text;

/// The number of times that `load` and `load-blob` read the thread.
pub(crate) const LOAD_COUNT: usize = 10;

#[derive(State, Clone, Default, serde::Serialize, schemars::JsonSchema)]
pub(crate) struct Counter {
    pub(crate) count: usize,
    /// Text that no step changes, which the `wide` workload uses to make the state large.
    pub(crate) padding: String,
}

#[derive(State, Clone, Default)]
struct Items {
    #[reduce(append)]
    items: Vec<usize>,
    count: usize,
}

/// Builds a graph that adds 1 to `count` in each step until it reaches `final_count`.
pub(crate) fn build_counter_graph(final_count: usize) -> StateGraph<Counter> {
    StateGraph::<Counter>::new()
        .node("add", |counter, _| async move { Ok(Counter::update().count(counter.count + 1)) })
        .edge(START, "add")
        .route("add", move |counter, _| if counter.count < final_count { "add" } else { END })
}

/// Creates the config of a call on `thread`, with a recursion limit that allows `step_count` steps.
pub(crate) fn create_config(thread: &str, step_count: usize) -> RunnableConfig {
    RunnableConfig::thread(thread).with_recursion_limit(u32::try_from(step_count + 20).unwrap_or(u32::MAX))
}

/// Loads the state of `thread` through a new graph, which has no cache. Without a checkpointer, returns
/// `returned_state`.
async fn load_saved_state<S: State>(
    connection: &Connection,
    graph: StateGraph<S>,
    thread: &str,
    returned_state: Arc<S>,
) -> Result<Arc<S>> {
    if connection.checkpointer().await?.is_none() {
        return Ok(returned_state);
    }
    Ok(connection.compile(graph).await?.get_state(thread).await?.context("nothing was saved")?.values)
}

pub(crate) async fn time_loop(database: &Database, size: usize, padding_length: usize) -> Result<Duration> {
    let connection = database.connect().await?;
    let graph = connection.compile(build_counter_graph(size)).await?;
    let padding = generate_text(padding_length);
    let input = Counter::update().padding(padding.clone());

    let start_time = Instant::now();
    let state = graph.invoke(input, create_config("t", size)).await?.finished()?;
    let elapsed = start_time.elapsed();

    let state = load_saved_state(&connection, build_counter_graph(size), "t", state).await?;
    ensure!(state.count == size && state.padding == padding, "the saved `count` is not {size}, or `padding` changed");
    Ok(elapsed)
}

pub(crate) async fn time_threads(database: &Database, size: usize) -> Result<Duration> {
    let connection = database.connect().await?;
    let graph = connection.compile(build_counter_graph(10)).await?;

    let start_time = Instant::now();
    let runs: Vec<_> =
        (0..size).map(|index| tokio::spawn(graph.invoke(Counter::update(), format!("t{index}")))).collect();
    let mut states = Vec::with_capacity(size);
    for run in runs {
        states.push(run.await??.finished()?);
    }
    let elapsed = start_time.elapsed();

    for (index, state) in states.into_iter().enumerate() {
        let state = load_saved_state(&connection, build_counter_graph(10), &format!("t{index}"), state).await?;
        ensure!(state.count == 10, "the saved `count` of thread t{index} is not 10");
    }
    Ok(elapsed)
}

pub(crate) async fn time_fanout(database: &Database, size: usize) -> Result<Duration> {
    let build_graph = || {
        StateGraph::<Items>::new()
            .worker("work", |item: usize, _| async move { Ok(Items::update().items([item])) })
            .node("join", |state, _| async move { Ok(Items::update().count(state.items.len())) })
            .route(START, move |_, _| (0..size).map(|item| send("work", item)).collect::<Vec<_>>())
            .edge("work", "join")
    };
    let connection = database.connect().await?;
    let graph = connection.compile(build_graph()).await?;

    let start_time = Instant::now();
    let state = graph.invoke(Items::update(), "t").await?.finished()?;
    let elapsed = start_time.elapsed();

    let state = load_saved_state(&connection, build_graph(), "t", state).await?;
    ensure!(state.count == size && state.items.iter().copied().eq(0..size), "the saved `items` are not 0..{size}");
    Ok(elapsed)
}

/// Each turn of a chat adds a user message and one message from each of three nodes.
pub(crate) const MESSAGES_PER_TURN: usize = 4;

/// Whether the turns of a chat share one compiled graph, and with it the cache of the thread's state.
#[derive(Clone, Copy)]
pub(crate) enum GraphReuse {
    Shared,
    NewPerTurn,
}

/// Generates the text of every message of a chat in advance, so that generating it is not timed.
pub(crate) fn generate_message_texts(turn_count: usize) -> Arc<[String]> {
    (0..MESSAGES_PER_TURN * turn_count).map(|_| generate_text(1000)).collect()
}

/// Builds a sequence of three nodes, each of which appends a message with the next of `texts`.
pub(crate) fn build_chat_graph(texts: &Arc<[String]>) -> StateGraph<MessagesState> {
    type CreateMessage = fn(&str) -> Message;
    let nodes: [(&str, CreateMessage); 3] = [
        ("ask", |text| Message::assistant(text)),
        ("tool", |text| Message::tool("c", text)),
        ("answer", |text| Message::assistant(text)),
    ];
    let mut graph = StateGraph::<MessagesState>::new().sequence([START, "ask", "tool", "answer"]);
    for (name, create_message) in nodes {
        let texts = texts.clone();
        graph = graph.node(name, move |chat, _| async move {
            Ok(MessagesState::update().messages([create_message(&texts[chat.messages.len()])]))
        });
    }
    graph
}

pub(crate) async fn run_turn(graph: &Graph<MessagesState>, user_text: &str) -> Result<Arc<MessagesState>> {
    Ok(graph.invoke(MessagesState::update().messages([Message::user(user_text)]), "t").await?.finished()?)
}

pub(crate) fn check_chat(chat: &MessagesState, expected_texts: &[String]) -> Result<()> {
    ensure!(chat.messages.iter().map(Message::text).eq(expected_texts), "the saved messages differ from those sent");
    Ok(())
}

/// Runs every turn of a chat, and returns the time that they took.
async fn run_conversation(connection: &Connection, texts: &Arc<[String]>, reuse: GraphReuse) -> Result<Duration> {
    ensure!(connection.checkpointer().await?.is_some(), "a chat needs a checkpointer");
    let mut graph = connection.compile(build_chat_graph(texts)).await?;
    let start_time = Instant::now();
    for user_text in texts.iter().step_by(MESSAGES_PER_TURN) {
        if let GraphReuse::NewPerTurn = reuse {
            graph = connection.compile(build_chat_graph(texts)).await?;
        }
        run_turn(&graph, user_text).await?;
    }
    Ok(start_time.elapsed())
}

pub(crate) async fn time_chat(database: &Database, size: usize, reuse: GraphReuse) -> Result<Duration> {
    let connection = database.connect().await?;
    let texts = generate_message_texts(size);
    let elapsed = run_conversation(&connection, &texts, reuse).await?;
    let saved_state = load_saved_state(&connection, build_chat_graph(&texts), "t", Arc::default()).await?;
    check_chat(&saved_state, &texts)?;
    Ok(elapsed)
}

pub(crate) async fn time_load(database: &Database, size: usize) -> Result<Duration> {
    let connection = database.connect().await?;
    let texts = generate_message_texts(size);
    run_conversation(&connection, &texts, GraphReuse::Shared).await?;
    let mut elapsed = Duration::ZERO;
    for _ in 0..LOAD_COUNT {
        let graph = connection.compile(build_chat_graph(&texts)).await?;
        let start_time = Instant::now();
        let snapshot = graph.get_state("t").await?;
        elapsed += start_time.elapsed();
        check_chat(&snapshot.context("nothing was saved")?.values, &texts)?;
    }
    Ok(elapsed)
}
