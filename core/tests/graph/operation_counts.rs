//! Counts of clones, serializations and backend calls, which detect performance regressions without timing.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId,
    backend::{Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};
use superstep_core::{Durability, END, Graph, MemoryCheckpointer, START, State, StateGraph, StreamModes, send};

use crate::fixtures::*;

thread_local! {
    static CLONE_COUNT: Cell<usize> = const { Cell::new(0) };
    static SERIALIZE_COUNT: Cell<usize> = const { Cell::new(0) };
    static DESERIALIZE_COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Counts its clones, serializations and deserializations. The counters are thread-local, so a test that reads them
/// needs a single-threaded runtime.
#[derive(Debug, Default)]
struct Tracked;

impl Clone for Tracked {
    fn clone(&self) -> Self {
        CLONE_COUNT.set(CLONE_COUNT.get() + 1);
        Self
    }
}

impl Serialize for Tracked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SERIALIZE_COUNT.set(SERIALIZE_COUNT.get() + 1);
        serializer.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for Tracked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DESERIALIZE_COUNT.set(DESERIALIZE_COUNT.get() + 1);
        <()>::deserialize(deserializer).map(|()| Self)
    }
}

#[derive(State, Clone, Default)]
struct TrackedState {
    #[reduce(sum)]
    count: u32,
    tracked: Tracked,
}

/// Builds a loop that runs 10 iterations, each with one step of `task_count` parallel tasks.
fn build_loop_graph(task_count: u32) -> StateGraph<TrackedState> {
    StateGraph::<TrackedState>::new()
        .worker("add", |(): (), _| async { Ok(TrackedState::update().count(1)) })
        .node("dispatch", |_, _| async { Ok(()) })
        .edge(START, "dispatch")
        .edge("add", "dispatch")
        .route("dispatch", move |state, _| {
            vec![send("add", ()); if state.count < 10 * task_count { task_count as usize } else { 0 }]
        })
}

#[tokio::test]
async fn loop_neither_clones_the_state_nor_reserializes_an_unchanged_field() {
    for task_count in [1, 4] {
        let without_checkpointer = build_loop_graph(task_count).compile().unwrap();
        let with_checkpointer = build_loop_graph(task_count).checkpointer(MemoryCheckpointer::new()).compile().unwrap();
        with_checkpointer.update_state(TrackedState::update(), "t").await.unwrap();
        assert_ne!(SERIALIZE_COUNT.take(), 0);

        for graph in [without_checkpointer, with_checkpointer] {
            assert_eq!(
                graph.invoke(TrackedState::update(), "t").await.unwrap().finished().unwrap().count,
                10 * task_count
            );
        }
        assert_eq!((CLONE_COUNT.take(), SERIALIZE_COUNT.take()), (0, 0));
    }
}

/// Returns how often one run clones the state: first without a checkpointer, then on a thread whose
/// state is in the graph's cache.
async fn count_clones_per_run(build_graph: impl Fn() -> StateGraph<TrackedState>) -> [usize; 2] {
    let with_checkpointer = build_graph().checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    with_checkpointer.update_state(TrackedState::update(), "t").await.unwrap();
    let mut clones = [0; 2];
    for (graph, clones) in [build_graph().compile().unwrap(), with_checkpointer].iter().zip(&mut clones) {
        CLONE_COUNT.set(0);
        assert_ne!(graph.invoke(TrackedState::update(), "t").await.unwrap().finished().unwrap().count, 0);
        *clones = CLONE_COUNT.take();
    }
    clones
}

#[tokio::test]
async fn subgraph_clones_the_state_once_regardless_of_step_count() {
    let build_parent = || {
        StateGraph::<TrackedState>::new().subgraph("child", build_loop_graph(1).compile().unwrap()).edge(START, "child")
    };
    assert_eq!(count_clones_per_run(build_parent).await, [1, 1]);
}

#[tokio::test]
async fn parallel_step_clones_the_state_once_for_all_routes() {
    let build_fan_out = || {
        StateGraph::<TrackedState>::new()
            .worker("add", |(): (), _| async { Ok(TrackedState::update().count(1)) })
            .route(START, |_, _| vec![send("add", ()); 50])
            .route("add", |_, _| END)
    };
    assert_eq!(count_clones_per_run(build_fan_out).await, [1, 1]);
}

#[tokio::test]
async fn run_deserializes_only_values_missing_from_its_cache() {
    #[derive(State, Clone, Default)]
    struct TrackedList {
        #[reduce(append)]
        items: Vec<Tracked>,
    }
    let checkpointer = MemoryCheckpointer::new();
    let compile_graph = || {
        let graph = StateGraph::<TrackedList>::new().node("noop", |_, _| async { Ok(()) }).edge(START, "noop");
        graph.checkpointer(checkpointer.clone()).compile().unwrap()
    };
    let append_items = |count| TrackedList::update().items(vec![Tracked; count]);
    let count_deserializations = async |graph: &Graph<TrackedList>| {
        DESERIALIZE_COUNT.set(0);
        let item_count = graph.invoke(TrackedList::update(), "t").await.unwrap().finished().unwrap().items.len();
        (DESERIALIZE_COUNT.take(), item_count)
    };
    let first_process = compile_graph();
    let second_process = compile_graph();
    drop(first_process.invoke(append_items(100), "t").await.unwrap());
    assert_eq!(count_deserializations(&first_process).await, (0, 100));
    assert_eq!(count_deserializations(&second_process).await, (100, 100));
    for _ in 0..3 {
        drop(second_process.invoke(append_items(1), "t").await.unwrap());
    }
    assert_eq!(count_deserializations(&first_process).await, (3, 103));
}

#[tokio::test]
async fn nothing_is_serialized_without_a_checkpointer() {
    let child = StateGraph::<TrackedState>::new()
        .worker("forward", |tracked: Tracked, rt| async move {
            rt.stream_writer().write(Tracked).await;
            rt.task("create", async { Ok(Tracked) }).await?;
            Ok(TrackedState::update().tracked(tracked))
        })
        .route(START, |_, _| send("forward", Tracked));
    let graph = StateGraph::<TrackedState>::new().subgraph("child", child.compile().unwrap()).edge(START, "child");
    let mut events = graph.compile().unwrap().stream(TrackedState::update().tracked(Tracked), (), StreamModes::ALL);
    while events.next().await.transpose().unwrap().is_some() {}
    assert_eq!(SERIALIZE_COUNT.take(), 0);
}

#[derive(Default)]
struct CountingBackend {
    inner: MemoryCheckpointer,
    reads: AtomicUsize,
    commits: AtomicUsize,
}

impl CountingBackend {
    /// Returns the numbers of reads and commits, and resets both to 0.
    fn take_counts(&self) -> [usize; 2] {
        [&self.reads, &self.commits].map(|count| count.swap(0, Ordering::Relaxed))
    }
}

#[async_trait]
impl Checkpointer for CountingBackend {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.inner.read(thread, span).await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        self.commits.fetch_add(1, Ordering::Relaxed);
        self.inner.commit(commit).await
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        self.inner.renew(claims).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.inner.compact(thread, life, snapshot).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        self.inner.list(query).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.inner.delete(thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.inner.sweep().await
    }
}

#[tokio::test]
async fn run_reads_once_and_commits_once_for_the_input_and_each_step() {
    let backend = Arc::new(CountingBackend::default());
    let graph = build_chain(["a", "b", "c"]).checkpointer(backend.clone()).compile_without_checkpointer();
    for _ in 0..2 {
        expect_finished(graph.invoke(create_empty_update(), "t")).await;
        assert_eq!(backend.take_counts(), [1, 4]);
    }
    expect_paused(graph.invoke(create_empty_update(), create_thread_config().with_interrupt_before(["b"]))).await;
    assert_eq!(backend.take_counts(), [1, 2]);
    expect_finished(graph.invoke(create_empty_update(), create_thread_config().with_durability(Durability::Exit)))
        .await;
    assert_eq!(backend.take_counts(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn finished_task_gets_its_own_commit_only_while_other_tasks_are_running() {
    let backend = Arc::new(CountingBackend::default());
    let graph = new_graph()
        .worker("wait", |seconds: u64, _| run_sleeping_node(seconds))
        .route(START, |_, _| [1u64, 2, 3].map(|seconds| send("wait", seconds)))
        .checkpointer(backend.clone());
    expect_finished(graph.compile_without_checkpointer().invoke(create_empty_update(), "t")).await;
    assert_eq!(backend.take_counts(), [1, 4]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn hundred_thousand_sends_apply_in_order() {
    #[derive(State, Clone, Default)]
    struct Numbers {
        #[reduce(append)]
        values: Vec<u32>,
    }
    let build_fan_out = || {
        StateGraph::<Numbers>::new()
            .worker("echo", |n: u32, _| async move { Ok(Numbers::update().values([n])) })
            .route(START, |_, _| (0..100_000u32).map(|n| send("echo", n)).collect::<Vec<_>>())
            .route("echo", |_, _| END)
    };
    for graph in [build_fan_out(), build_fan_out().checkpointer(MemoryCheckpointer::new())] {
        let numbers = graph.compile().unwrap().invoke(Numbers::update(), "t").await.unwrap().finished().unwrap();
        assert!(numbers.values.iter().copied().eq(0..100_000));
    }
}
