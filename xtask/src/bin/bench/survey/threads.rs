//! Survey cases for operations on threads. All but the listing use the memory backend, so that no database time is
//! included.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use superstep::{
    Graph, MemoryCheckpointer, Resume, START, State, StateGraph,
    model::{Message, MessagesState},
    send,
};
use xtask::test_database::{Backend, Database};

use super::calls::{Lines, build_message_loop};
use crate::{
    graphs::{
        Counter, MESSAGES_PER_TURN, build_chat_graph, build_counter_graph, create_config, generate_message_texts,
        run_turn,
    },
    support::measure_time,
};

fn compile_in_memory<S: State>(graph: StateGraph<S>) -> Result<Graph<S>> {
    Ok(graph.checkpointer(MemoryCheckpointer::new()).compile()?)
}

/// Creates the thread `t` with one step for each message, and returns its graph.
async fn create_long_thread(message_count: usize) -> Result<Graph<MessagesState>> {
    let graph = compile_in_memory(build_message_loop(message_count))?;
    graph.invoke(MessagesState::update(), create_config("t", message_count)).await?.finished()?;
    Ok(graph)
}

pub(super) async fn time_nested_chat(turn_count: usize) -> Result<Duration> {
    let texts = generate_message_texts(turn_count);
    let mut graph = build_chat_graph(&texts);
    for _ in 0..3 {
        graph = StateGraph::new().subgraph("child", graph.compile()?).edge(START, "child");
    }
    let graph = compile_in_memory(graph)?;
    measure_time(async {
        for (index, text) in texts.iter().enumerate().step_by(MESSAGES_PER_TURN) {
            ensure!(run_turn(&graph, text).await?.messages.len() == index + MESSAGES_PER_TURN);
        }
        Ok(())
    })
    .await
}

pub(super) async fn time_interrupt_and_resume(turn_count: usize) -> Result<Duration> {
    let graph =
        compile_in_memory(StateGraph::<MessagesState>::new().edge(START, "ask").node("ask", |_, rt| async move {
            Ok(MessagesState::update().messages([Message::user(rt.interrupt::<String>("Well?")?)]))
        }))?;
    measure_time(async {
        for index in 0..turn_count {
            let outcome = graph.invoke(MessagesState::update(), "t").await?;
            let id = outcome.interrupts().first().context("the run did not interrupt")?.id;
            // Holding the paused state would make the resumed run copy it.
            drop(outcome);
            ensure!(graph.resume(Resume::answer(id, "yes"), "t").await?.finished()?.messages.len() == index + 1);
        }
        Ok(())
    })
    .await
}

pub(super) async fn time_parallel_interrupts(interrupt_count: usize, answers_per_resume: usize) -> Result<Duration> {
    let graph = StateGraph::<Counter>::new()
        .worker("ask", |index: usize, rt| async move { rt.interrupt::<bool>(index).map(drop) })
        .route(START, move |_, _| (0..interrupt_count).map(|index| send("ask", index)).collect::<Vec<_>>());
    let graph = compile_in_memory(graph)?;
    measure_time(async {
        let paused = graph.invoke(Counter::update(), "t").await?;
        ensure!(paused.interrupts().len() == interrupt_count);
        let mut open_count = interrupt_count;
        for interrupts in paused.interrupts().chunks(answers_per_resume) {
            open_count -= interrupts.len();
            let outcome = graph.resume(interrupts.iter().map(|interrupt| (interrupt.id, true)).collect(), "t").await?;
            ensure!(outcome.interrupts().len() == open_count);
        }
        Ok(())
    })
    .await
}

pub(super) async fn time_durable_tasks(task_count: usize) -> Result<Duration> {
    let graph =
        compile_in_memory(StateGraph::<Counter>::new().edge(START, "work").node("work", move |_, rt| async move {
            let mut completed_count = 0;
            for index in 0..task_count {
                completed_count += rt.task_with_key("effect", index, async { Ok(1) }).await?;
            }
            Ok(Counter::update().count(completed_count))
        }))?;
    measure_time(async {
        ensure!(graph.invoke(Counter::update(), "t").await?.finished()?.count == task_count);
        Ok(())
    })
    .await
}

/// Edits each message of the thread in turn.
pub(super) async fn time_state_updates(message_count: usize) -> Result<Duration> {
    let graph = create_long_thread(message_count).await?;
    let chat = graph.get_state("t").await?.context("the thread does not exist")?.values;
    measure_time(async {
        for message in &chat.messages {
            graph.update_state(MessagesState::update().messages([message.clone().with_content("edited")]), "t").await?;
        }
        let chat = graph.get_state("t").await?.context("the thread does not exist")?.values;
        ensure!(chat.messages.len() == message_count && chat.messages.iter().all(|message| message.text() == "edited"));
        Ok(())
    })
    .await
}

/// Reads the thread once for each of its messages.
pub(super) async fn time_cached_reads(message_count: usize) -> Result<Duration> {
    let graph = create_long_thread(message_count).await?;
    measure_time(async {
        for _ in 0..message_count {
            let snapshot = graph.get_state("t").await?.context("the thread does not exist")?;
            ensure!(snapshot.values.messages.len() == message_count);
        }
        Ok(())
    })
    .await
}

pub(super) async fn time_history(step_count: usize) -> Result<Duration> {
    let graph = create_long_thread(step_count).await?;
    measure_time(async {
        ensure!(graph.get_state_history("t").to_vec().await?.len() == step_count + 2);
        Ok(())
    })
    .await
}

pub(super) async fn time_paged_history(step_count: usize) -> Result<Duration> {
    let graph = create_long_thread(step_count).await?;
    measure_time(async {
        let mut page = graph.get_state_history("t").limit(100).to_vec().await?;
        let mut checkpoint_count = 0;
        while let Some(oldest) = page.last() {
            checkpoint_count += page.len();
            page = graph.get_state_history("t").before(oldest.checkpoint_id).limit(100).to_vec().await?;
        }
        ensure!(checkpoint_count == step_count + 2);
        Ok(())
    })
    .await
}

pub(super) async fn time_fork(message_count: usize) -> Result<Duration> {
    let graph = create_long_thread(message_count).await?;
    let checkpoint_id =
        graph.get_state("t").await?.and_then(|state| state.parent_id).context("the thread has no parent checkpoint")?;
    measure_time(async {
        ensure!(graph.fork(checkpoint_id, "t").await?.finished()?.messages.len() == message_count);
        Ok(())
    })
    .await
}

pub(super) async fn time_prune(message_count: usize) -> Result<Duration> {
    let graph = create_long_thread(message_count).await?;
    let elapsed = measure_time(async { Ok(graph.threads()?.prune("t", 1).await?) }).await?;
    let remaining_history = graph.get_state_history("t").to_vec().await?;
    ensure!(remaining_history.len() == 1 && remaining_history[0].values.messages.len() == message_count);
    Ok(elapsed)
}

/// Retains the state that each turn returns. The message lists share structure, so retaining one copies little.
pub(super) async fn time_retained_states(turn_count: usize) -> Result<Duration> {
    let texts = generate_message_texts(turn_count);
    let graph = compile_in_memory(build_chat_graph(&texts))?;
    let mut retained_states = Vec::new();
    measure_time(async {
        for text in texts.iter().step_by(MESSAGES_PER_TURN) {
            retained_states.push(run_turn(&graph, text).await?);
        }
        Ok(())
    })
    .await
}

/// Retains the state that each turn returns. A `Vec` shares no structure, so each retained state forces a full copy.
pub(super) async fn time_retained_vec_states(turn_count: usize) -> Result<Duration> {
    let graph = StateGraph::<Lines>::new().node("add", |_, _| async { Ok(Lines::update().lines(["line"])) });
    let graph = compile_in_memory(graph.edge(START, "add"))?;
    let mut retained_states = Vec::new();
    measure_time(async {
        for _ in 0..turn_count {
            retained_states.push(graph.invoke(Lines::update(), "t").await?.finished()?);
        }
        ensure!(retained_states.last().is_some_and(|state| state.lines.len() == turn_count));
        Ok(())
    })
    .await
}

/// Alternates between two graphs, as two processes would. Each graph's cache is then always one turn out of date.
pub(super) async fn time_alternating_graphs(turn_count: usize) -> Result<Duration> {
    let texts = generate_message_texts(turn_count);
    let backend = MemoryCheckpointer::new();
    let compile_graph = || build_chat_graph(&texts).checkpointer(backend.clone()).compile();
    let graphs = [compile_graph()?, compile_graph()?];
    measure_time(async {
        for (index, text) in texts.iter().step_by(MESSAGES_PER_TURN).enumerate() {
            ensure!(run_turn(&graphs[index % 2], text).await?.messages.len() == MESSAGES_PER_TURN * (index + 1));
        }
        Ok(())
    })
    .await
}

/// Creates one thread for each of `indexes`, in batches of 500.
pub(super) async fn create_threads(graph: &Graph<Counter>, indexes: std::ops::Range<usize>) -> Result<()> {
    for first_index in indexes.clone().step_by(500) {
        let calls =
            (first_index..indexes.end.min(first_index + 500)).map(|index| (Counter::update(), format!("t{index}")));
        for result in graph.batch(calls).await {
            drop(result?);
        }
    }
    Ok(())
}

pub(super) async fn time_thread_listing(thread_count: usize) -> Result<Duration> {
    let database = Database::create_empty(Backend::Sqlite).await?;
    let graph = database.connect().await?.compile(build_counter_graph(1)).await?;
    create_threads(&graph, 0..thread_count).await?;
    measure_time(async {
        let listed_count = graph.threads()?.list().try_fold(0, |count, _| async move { Ok(count + 1) }).await?;
        ensure!(listed_count == thread_count);
        Ok(())
    })
    .await
}
