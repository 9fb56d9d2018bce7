//! The states, graphs and helpers that the tests share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use superstep_checkpoint::{
    CheckpointError, Checkpointer, MemoryCheckpointer, ThreadStatus,
    backend::{ClaimId, Commit, Life, Record, Span},
};
use superstep_core::{Error, Graph, Outcome, Result, RunnableConfig, START, State, StateGraph};
use tokio::sync::Semaphore;

/// A lease longer than any test, so that a claim expires only when the test expires it.
pub(crate) const LONG_LEASE: Duration = Duration::from_secs(3600);

#[derive(State, Clone, Debug, Default, PartialEq)]
pub(crate) struct Chat {
    #[reduce(append)]
    pub(crate) lines: Vec<String>,
}

pub(crate) fn append_line(line: impl Into<String>) -> ChatUpdate {
    Chat::update().lines([line.into()])
}

/// Builds a graph that appends `ok` after each input.
pub(crate) fn build_echo() -> StateGraph<Chat> {
    StateGraph::new().node("reply", |_, _| async { Ok(append_line("ok")) }).edge(START, "reply")
}

/// Builds a graph that runs the node `note` in parallel with the subgraph `review`. The subgraph increments `charges`
/// in a durable task, interrupts, and appends the answer.
pub(crate) fn build_approval_graph(charges: &Counter) -> StateGraph<Chat> {
    let charges = charges.clone();
    let review = StateGraph::<Chat>::new()
        .node("draft", |_, _| async { Ok(append_line("draft")) })
        .node("approve", |_, rt| async move {
            rt.task("charge", async { Ok(charges.increment()) }).await?;
            Ok(append_line(rt.interrupt::<String>("Send it?")?))
        })
        .sequence([START, "draft", "approve"]);
    StateGraph::new()
        .node("note", |_, _| async { Ok(append_line("note")) })
        .subgraph("review", review.compile().unwrap())
        .edge(START, "note")
        .edge(START, "review")
}

pub(crate) trait CompileWith<S: State> {
    /// Compiles the graph on `checkpointer`. Each compiled graph has its own empty cache, so it simulates a separate
    /// process.
    fn compile_with(self, checkpointer: &(impl Checkpointer + Clone)) -> Graph<S>;
}

impl<S: State> CompileWith<S> for StateGraph<S> {
    fn compile_with(self, checkpointer: &(impl Checkpointer + Clone)) -> Graph<S> {
        self.checkpointer(checkpointer.clone()).compile().unwrap()
    }
}

pub(crate) fn expect_finished<S>(result: Result<Outcome<S>>) -> Arc<S> {
    result.unwrap().finished().unwrap()
}

pub(crate) async fn get_lines(graph: &Graph<Chat>, thread: &str) -> Vec<String> {
    graph.get_state(thread).await.unwrap().unwrap().values.lines.clone()
}

pub(crate) async fn get_status<S: State>(graph: &Graph<S>, thread: &str) -> ThreadStatus {
    graph.threads().unwrap().get(thread).await.unwrap().unwrap().status
}

pub(crate) fn create_no_wait_config(thread: &str) -> RunnableConfig {
    RunnableConfig::thread(thread).with_thread_wait(Duration::ZERO)
}

pub(crate) fn expect_checkpoint_error<T>(result: Result<T>) -> CheckpointError {
    match result {
        Err(Error::Checkpoint(error)) => error,
        Err(error) => panic!("expected `Error::Checkpoint`, got: {error}"),
        Ok(_) => panic!("the call succeeded"),
    }
}

/// Polls `done` until it returns `true`, and panics after 60 seconds.
pub(crate) async fn wait_until(mut done: impl AsyncFnMut() -> bool) {
    let poll_loop = async {
        while !done().await {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll_loop).await.expect("timed out waiting for the condition");
}

#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub(crate) fn increment(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// Blocks the nodes that call [`Gate::wait_until_open`] until the test calls [`Gate::open`].
#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) arrivals: Counter,
    closed: Arc<Semaphore>,
}

impl Gate {
    pub(crate) fn new() -> Self {
        Self { arrivals: Counter::default(), closed: Arc::new(Semaphore::new(0)) }
    }

    pub(crate) async fn wait_until_open(&self) {
        self.arrivals.increment();
        self.closed.acquire().await.unwrap_err();
    }

    pub(crate) async fn wait_for_arrival(&self) {
        wait_until(async || self.arrivals.get() > 0).await;
    }

    pub(crate) fn open(&self) {
        self.closed.close();
    }

    /// Builds a graph like [`build_echo`], whose node first waits at this gate.
    pub(crate) fn build_echo(&self) -> StateGraph<Chat> {
        let gate = self.clone();
        let reply_node = |_, _| async move {
            gate.wait_until_open().await;
            Ok(append_line("ok"))
        };
        StateGraph::new().node("reply", reply_node).edge(START, "reply").claim_lease(LONG_LEASE)
    }
}

/// Reads the records of `thread`, starting at its newest snapshot.
pub(crate) async fn read_records(backend: &MemoryCheckpointer, thread: &str) -> Vec<Record> {
    backend.read(&thread.into(), Span::default()).await.unwrap().unwrap().records
}

/// Creates a backend whose thread `t` consists of `records`.
pub(crate) async fn create_backend_with(records: Vec<Record>) -> MemoryCheckpointer {
    let backend = MemoryCheckpointer::new();
    restore_thread(&backend, Life::random(), records).await;
    backend
}

/// Replaces the thread `t`, as restoring a backup would.
pub(crate) async fn restore_thread(backend: &MemoryCheckpointer, life: Life, records: Vec<Record>) {
    let commit = Commit {
        thread: "t".into(),
        life,
        after: 0,
        records,
        claim: ClaimId::random(),
        status: ThreadStatus::Paused,
        lease: LONG_LEASE,
        metadata: None,
        ttl: None,
    };
    backend.delete(&commit.thread).await.unwrap();
    backend.commit(&commit).await.unwrap();
}
