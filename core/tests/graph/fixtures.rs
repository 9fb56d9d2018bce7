//! A small state type, and helpers that build and run graphs over it.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Serialize;
use superstep_core::{
    Activity, Graph, MemoryCheckpointer, NodeError, Paused, Phase, Run, RunnableConfig, Runtime, START, State,
    StateGraph, StateSnapshot,
};

#[derive(State, Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Doc {
    pub(crate) n: i64,
    #[reduce(sum)]
    pub(crate) total: u8,
    #[reduce(append)]
    pub(crate) log: Vec<String>,
}

pub(crate) fn append_log(line: impl Into<String>) -> DocUpdate {
    Doc::update().log([line.into()])
}

pub(crate) fn create_empty_update() -> DocUpdate {
    Doc::update()
}

pub(crate) fn new_graph() -> StateGraph<Doc> {
    StateGraph::new()
}

/// Builds a linear graph from `START` through `names`. Each node appends its name to `log`.
pub(crate) fn build_chain<const N: usize>(names: [&'static str; N]) -> StateGraph<Doc> {
    new_graph().add_logging_nodes(names).sequence([START].into_iter().chain(names))
}

/// Compiles a graph with a checkpointer, whose only node is named `main`.
pub(crate) fn compile_main_node<F, Fut>(node: F) -> Graph<Doc>
where
    F: FnOnce(Arc<Doc>, Runtime) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<DocUpdate, NodeError>> + Send + 'static,
{
    new_graph().node("main", node).edge(START, "main").compile_with_memory()
}

pub(crate) trait GraphBuilderExt {
    /// Adds nodes that append their names to `log`.
    fn add_logging_nodes<const N: usize>(self, names: [&'static str; N]) -> Self;
    /// Adds nodes that interrupt with their name as the payload, and then log `name=answer`.
    fn add_interrupting_nodes<const N: usize>(self, names: [&'static str; N]) -> Self;
    /// Adds a node that fails on its first call, and logs its name on later ones.
    fn add_node_failing_once(self, name: &'static str) -> Self;
    /// Adds an edge from `START` to each of `names`.
    fn add_entry_edges<const N: usize>(self, names: [&'static str; N]) -> Self;
    fn compile_without_checkpointer(self) -> Graph<Doc>;
    fn compile_with_memory(self) -> Graph<Doc>;
    fn compile_with(self, checkpointer: &MemoryCheckpointer) -> Graph<Doc>;
}

impl GraphBuilderExt for StateGraph<Doc> {
    fn add_logging_nodes<const N: usize>(self, names: [&'static str; N]) -> Self {
        names.into_iter().fold(self, |graph, name| graph.node(name, move |_, _| async move { Ok(append_log(name)) }))
    }

    fn add_interrupting_nodes<const N: usize>(self, names: [&'static str; N]) -> Self {
        names.into_iter().fold(self, |graph, name| {
            graph.node(
                name,
                move |_, rt| async move { Ok(append_log(format!("{name}={}", rt.interrupt::<String>(name)?))) },
            )
        })
    }

    fn add_node_failing_once(self, name: &'static str) -> Self {
        let calls = CallLog::default();
        self.node(name, move |_, _| async move {
            if calls.record(name) == 1 { Err("down".into()) } else { Ok(append_log(name)) }
        })
    }

    fn add_entry_edges<const N: usize>(self, names: [&'static str; N]) -> Self {
        names.into_iter().fold(self, |graph, name| graph.edge(START, name))
    }

    fn compile_without_checkpointer(self) -> Graph<Doc> {
        self.compile().unwrap()
    }

    fn compile_with_memory(self) -> Graph<Doc> {
        self.compile_with(&MemoryCheckpointer::new())
    }

    fn compile_with(self, checkpointer: &MemoryCheckpointer) -> Graph<Doc> {
        self.checkpointer(checkpointer.clone()).compile_without_checkpointer()
    }
}

/// Records calls, so that a test can check them independently of the graph's state.
#[derive(Clone, Default)]
pub(crate) struct CallLog(Arc<Mutex<Vec<String>>>);

impl CallLog {
    /// Records a call, and returns how many calls with this `name` have been recorded, including this one.
    pub(crate) fn record(&self, name: impl Into<String>) -> usize {
        let name = name.into();
        let mut calls = self.0.lock().unwrap();
        calls.push(name.clone());
        calls.iter().filter(|call| **call == name).count()
    }

    pub(crate) fn to_sorted_vec(&self) -> Vec<String> {
        let mut calls = self.0.lock().unwrap().clone();
        calls.sort();
        calls
    }

    /// Returns `graph` with a callback that records the node name of each task that starts.
    pub(crate) fn record_tasks(&self, graph: Graph<Doc>) -> Graph<Doc> {
        let calls = self.clone();
        graph.with_config(RunnableConfig::new().with_callback(move |event| {
            if (event.activity, event.phase) == (Activity::Node, Phase::Start) {
                calls.record(event.name);
            }
        }))
    }
}

pub(crate) fn create_thread_config() -> RunnableConfig {
    RunnableConfig::thread("t")
}

/// Awaits a run that must finish, and returns the `log` of its final state.
pub(crate) async fn expect_finished(run: Run<Doc>) -> Vec<String> {
    run.await.unwrap().finished().unwrap().log.clone()
}

pub(crate) async fn expect_paused(run: Run<Doc>) -> Paused<Doc> {
    run.await.unwrap().paused().expect("the run finished instead of pausing")
}

pub(crate) async fn get_state(graph: &Graph<Doc>) -> StateSnapshot<Doc> {
    graph.get_state("t").await.unwrap().expect("thread `t` does not exist")
}

pub(crate) async fn get_history(graph: &Graph<Doc>) -> Vec<StateSnapshot<Doc>> {
    graph.get_state_history("t").to_vec().await.unwrap()
}

pub(crate) async fn sleep_seconds(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Sleeps and returns `Ok(())`, for use as the body of a node.
pub(crate) async fn run_sleeping_node(seconds: u64) -> Result<(), NodeError> {
    sleep_seconds(seconds).await;
    Ok(())
}

#[track_caller]
pub(crate) fn assert_error_contains(result: Result<impl Debug, impl ToString>, expected: &str) {
    let message = result.map_err(|error| error.to_string()).expect_err("expected an error");
    assert!(message.contains(expected), "`{message}` does not contain `{expected}`");
}
