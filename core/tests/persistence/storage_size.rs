//! The bytes stored grow linearly with the data written, and the bytes loaded grow linearly with the size of the state.

use superstep_core::{END, Resume, RunnableConfig, START, State, StateGraph, send};

use crate::{fixtures::*, instrumented_backend::InstrumentedBackend};

/// Asserts that 4 times `item_count` writes less than 6 times the bytes, and less than `max_bytes_per_item` per item.
async fn assert_linear(item_count: usize, max_bytes_per_item: usize, work: impl AsyncFn(&InstrumentedBackend, usize)) {
    let small = InstrumentedBackend::default();
    let large = InstrumentedBackend::default();
    work(&small, item_count).await;
    work(&large, 4 * item_count).await;
    let small = small.lock_state().bytes_written;
    let large = large.lock_state().bytes_written;
    assert!(large < 6 * small && large < 4 * item_count * max_bytes_per_item, "{small} bytes, then {large}");
}

#[derive(State, Clone, Default)]
struct Loop {
    #[reduce(sum)]
    steps: usize,
    padding: String,
}

fn build_loop(steps: usize) -> StateGraph<Loop> {
    let graph =
        StateGraph::<Loop>::new().node("step", |_, _| async { Ok(Loop::update().steps(1)) }).edge(START, "step");
    graph.route("step", move |state, _| if state.steps < steps { "step" } else { END })
}

async fn run_loop(backend: &InstrumentedBackend, steps: usize, padding: usize) {
    let config = RunnableConfig::thread("t").with_recursion_limit(u32::MAX);
    expect_finished(
        build_loop(steps).compile_with(backend).invoke(Loop::update().padding("b".repeat(padding)), config).await,
    );
}

async fn run_chat(graph: StateGraph<Chat>, backend: &InstrumentedBackend, turns: usize) {
    let graph = graph.compile_with(backend);
    for _ in 0..turns {
        expect_finished(graph.invoke(append_line("w".repeat(200)), "t").await);
    }
}

#[tokio::test]
async fn storage_is_linear_for_a_loop_with_a_large_unchanged_field() {
    assert_linear(1000, 300, async |backend, steps| run_loop(backend, steps, 30_000).await).await;
}

#[tokio::test]
async fn storage_is_linear_for_a_chat() {
    assert_linear(250, 1200, async |backend, turns| run_chat(build_echo(), backend, turns).await).await;
}

#[tokio::test]
async fn storage_is_linear_for_a_chat_with_a_subgraph() {
    let build_parent = || StateGraph::new().subgraph("agent", build_echo().compile().unwrap()).edge(START, "agent");
    assert_linear(250, 2000, async |backend, turns| run_chat(build_parent(), backend, turns).await).await;
}

#[tokio::test]
async fn storage_is_linear_for_a_wide_step_of_subgraphs() {
    #[derive(State, Clone, Default)]
    struct Empty {}

    assert_linear(250, 2000, async |backend, width| {
        let child = StateGraph::<Empty>::new().node("a", |_, _| async { Ok(()) }).edge(START, "a").compile().unwrap();
        let graph = StateGraph::<Empty>::new()
            .worker("w", |_: u8, _| async move { Ok(child.invoke(Empty::update(), ()).await.map(drop)?) })
            .route(START, move |_, _| vec![send("w", 0u8); width]);
        expect_finished(graph.compile_with(backend).invoke(Empty::update(), "t").await);
    })
    .await;
}

#[tokio::test]
async fn long_error_is_not_rewritten_for_each_sibling_step() {
    let backend = InstrumentedBackend::default();
    let graph = StateGraph::<Loop>::new()
        .node("fail", |_, _| async { Err::<(), _>("e".repeat(100_000).into()) })
        .subgraph("loop", build_loop(20).compile().unwrap())
        .edge(START, "fail")
        .edge(START, "loop");
    graph.compile_with(&backend).invoke(Loop::update(), "t").await.map(drop).unwrap_err();

    let written = backend.lock_state().bytes_written;
    assert!(written < 400_000, "{written}");
}

#[tokio::test]
async fn uncached_load_size_is_independent_of_the_step_count() {
    let backend = InstrumentedBackend::default();
    run_loop(&backend, 5000, 0).await;

    let reader = backend.create_peer();
    assert_eq!(build_loop(0).compile_with(&reader).get_state("t").await.unwrap().unwrap().values.steps, 5000);
    assert!(reader.lock_state().bytes_read < 20_000 && backend.lock_state().bytes_written > 200_000);
}

#[tokio::test]
async fn snapshot_during_a_subgraph_preserves_its_progress() {
    let backend = InstrumentedBackend::default();
    let charges = Counter::default();
    let compile_graph = || {
        let graph = build_approval_graph(&charges).subgraph_with(
            "loop",
            build_loop(600).compile().unwrap(),
            |_| Loop::update(),
            |_| (),
        );
        graph.edge(START, "loop").compile_with(&backend)
    };
    let config = RunnableConfig::thread("t").with_recursion_limit(1000);
    compile_graph().invoke(append_line("one"), &config).await.unwrap().paused().unwrap();
    assert!(read_records(&backend.memory, "t").await[0].seq > 100);

    assert_eq!(
        expect_finished(compile_graph().resume(Resume::value("yes"), &config).await).lines,
        ["one", "note", "draft", "yes"]
    );
    assert_eq!(charges.get(), 1);
}
