//! A state type, and helpers that build and run small graphs over it.

use serde_json::{Value, json};
use superstep_core::{ConfigError, END, Error, Graph, NodeError, Result, RunnableConfig, START, State, StateGraph};

#[derive(State, Clone, Debug, Default)]
pub(crate) struct Log {
    #[reduce(append)]
    pub(crate) lines: Vec<String>,
}

pub(crate) fn append_line(text: impl ToString) -> Result<LogUpdate, NodeError> {
    Ok(Log::update().lines([text.to_string()]))
}

/// Builds a graph whose only node, `inspect`, logs its `configurable` values as JSON.
pub(crate) fn build_inspecting_graph() -> StateGraph<Log> {
    StateGraph::<Log>::new()
        .node("inspect", |_, rt| async move { append_line(json!(rt.config().configurable())) })
        .edge(START, "inspect")
}

/// Builds a graph that runs the node `inspect`, and then `child` as a subgraph.
pub(crate) fn wrap_in_parent(child: StateGraph<Log>) -> StateGraph<Log> {
    build_inspecting_graph().subgraph("child", child.compile().unwrap()).edge("inspect", "child")
}

/// Builds a graph whose only node, `spin`, logs its step number until the log has `line_count` lines.
pub(crate) fn build_loop(line_count: usize) -> StateGraph<Log> {
    StateGraph::<Log>::new()
        .node("spin", |_, rt| async move { append_line(rt.step()) })
        .edge(START, "spin")
        .route("spin", move |log, _| if log.lines.len() < line_count { "spin" } else { END })
}

pub(crate) fn create_config_with(values: Value) -> RunnableConfig {
    serde_json::from_value(json!({"configurable": values})).unwrap()
}

pub(crate) async fn run_to_end(graph: &Graph<Log>, config: impl Into<RunnableConfig>) -> Result<Vec<String>> {
    Ok(graph.invoke(Log::update(), config.into()).await?.finished()?.lines.clone())
}

/// Runs `graph` with these `configurable` values, and parses each line of the log as JSON.
pub(crate) async fn collect_configurables(graph: &Graph<Log>, values: Value) -> Value {
    let lines = run_to_end(graph, create_config_with(values)).await.unwrap();
    lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// Asserts that the call is rejected, and returns each violation as `path: problem`.
pub(crate) async fn collect_violations(graph: &Graph<Log>, config: RunnableConfig) -> Vec<String> {
    match run_to_end(graph, config).await {
        Err(Error::Config(ConfigError::Violations(violations))) => violations.iter().map(ToString::to_string).collect(),
        other => panic!("the call was not rejected: {other:?}"),
    }
}
