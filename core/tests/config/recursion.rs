//! The recursion limit, and the limit on subgraph nesting depth.

use std::sync::{Arc, OnceLock};

use superstep_core::{
    END, Error, Graph, MAX_NESTING, MemoryCheckpointer, RecursionLimit, Result, RunnableConfig, START, StateGraph,
    StreamMode,
};

use crate::fixtures::{Log, append_line, build_inspecting_graph, build_loop, run_to_end, wrap_in_parent};

fn create_limit_config(steps: u32) -> RunnableConfig {
    RunnableConfig::new().with_recursion_limit(steps)
}

fn expect_recursion_limit<T: std::fmt::Debug>(result: Result<T>) -> RecursionLimit {
    match result {
        Err(Error::RecursionLimit(error)) => error,
        other => panic!("the limit was not reached: {other:?}"),
    }
}

/// Builds nodes that log `step`, `remaining_steps` and `is_last_step`.
fn build_step_logging_nodes(names: &[&str]) -> StateGraph<Log> {
    names.iter().fold(StateGraph::new(), |graph, &name| {
        graph.node(name, |_, rt| async move {
            append_line(format!("{} {} {}", rt.step(), rt.remaining_steps(), rt.is_last_step()))
        })
    })
}

#[tokio::test]
async fn three_sequential_nodes_need_a_limit_of_three() {
    let graph = build_step_logging_nodes(&["a", "b", "c"]).sequence([START, "a", "b", "c"]).compile().unwrap();

    assert_eq!(run_to_end(&graph, create_limit_config(3)).await.unwrap(), ["1 2 false", "2 1 false", "3 0 true"]);
    assert_eq!(expect_recursion_limit(run_to_end(&graph, create_limit_config(2)).await).nodes(), ["c"]);
}

#[tokio::test]
async fn limit_counts_steps_not_nodes() {
    let graph = build_step_logging_nodes(&["a", "b", "c"]).route(START, |_, _| ["a", "b", "c"]).compile().unwrap();
    assert_eq!(run_to_end(&graph, create_limit_config(1)).await.unwrap(), ["1 0 true"; 3]);
}

#[tokio::test]
async fn route_can_end_the_run_on_the_last_step() {
    let graph =
        build_step_logging_nodes(&["a"]).edge(START, "a").route("a", |_, rt| if rt.is_last_step() { END } else { "a" });
    assert_eq!(run_to_end(&graph.compile().unwrap(), create_limit_config(2)).await.unwrap(), ["1 1 false", "2 0 true"]);
}

#[test]
fn default_limit_is_25_for_every_entry_point() {
    let graph = build_loop(1000).checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    let errors = [
        expect_recursion_limit(graph.invoke_blocking(Log::update(), "invoke")),
        expect_recursion_limit(graph.stream_blocking(Log::update(), "stream", StreamMode::Values).last().unwrap()),
        expect_recursion_limit(graph.batch_blocking([(Log::update(), "batch")]).remove(0)),
    ];
    for error in errors {
        assert_eq!((error.limit(), error.state::<Log>().unwrap().lines.len()), (25, 25));
    }
    let second_error = expect_recursion_limit(superstep_core::block_on(graph.proceed("invoke")));
    assert_eq!(second_error.state::<Log>().unwrap().lines.len(), 50);
}

#[tokio::test]
async fn zero_limit_is_rejected() {
    let error = run_to_end(&build_inspecting_graph().compile().unwrap(), create_limit_config(0)).await.unwrap_err();
    assert_eq!(error.to_string(), "`recursion_limit` is not valid: the value must be at least 1");
}

#[tokio::test]
async fn limit_error_includes_the_looping_nodes_and_the_state() {
    let graph = build_step_logging_nodes(&["once", "ping", "pong"]).sequence([START, "once", "ping", "pong", "ping"]);
    let error = expect_recursion_limit(run_to_end(&graph.compile().unwrap(), create_limit_config(6)).await);

    assert!(error.to_string().starts_with("Recursion limit of 6 reached without hitting a stop condition"));
    assert_eq!(error.nodes(), ["ping", "pong"]);
    assert_eq!(error.state::<Log>().unwrap().lines.len(), 6);
}

#[tokio::test]
async fn proceed_after_the_limit_resets_the_step_count() {
    let graph = build_step_logging_nodes(&["a", "b", "c"]).sequence([START, "a", "b", "c"]);
    let graph = graph.checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    expect_recursion_limit(run_to_end(&graph, create_limit_config(2).with_thread_id("t")).await);

    let log = graph.proceed(create_limit_config(9).with_thread_id("t")).await.unwrap().finished().unwrap();
    assert_eq!(log.lines, ["1 1 false", "2 0 true", "3 8 false"]);
}

#[tokio::test]
async fn explicit_limit_equal_to_the_default_overrides_a_bound_limit() {
    let graph = build_loop(100).compile().unwrap().with_config(create_limit_config(5));
    assert_eq!(expect_recursion_limit(run_to_end(&graph, ()).await).limit(), 5);
    assert_eq!(expect_recursion_limit(run_to_end(&graph, create_limit_config(25)).await).limit(), 25);
}

#[tokio::test]
async fn subgraph_uses_its_bound_limit_or_inherits_the_parent_limit() {
    let child = build_loop(1000).compile().unwrap().with_config(create_limit_config(5));
    let graph = StateGraph::<Log>::new().subgraph("child", child).edge(START, "child").compile().unwrap();
    assert_eq!(
        expect_recursion_limit(run_to_end(&graph, create_limit_config(100)).await).state::<Log>().unwrap().lines.len(),
        5
    );

    let graph = wrap_in_parent(build_loop(1000)).compile().unwrap();
    assert_eq!(expect_recursion_limit(run_to_end(&graph, create_limit_config(100)).await).limit(), 100);
}

#[tokio::test]
async fn nesting_succeeds_up_to_max_nesting_and_is_rejected_beyond_it() {
    let build_nested = |depth| {
        (0..depth)
            .fold(build_inspecting_graph(), |child, _| wrap_in_parent(child))
            .checkpointer(MemoryCheckpointer::new())
    };

    assert_eq!(run_to_end(&build_nested(MAX_NESTING).compile().unwrap(), "t").await.unwrap().len(), MAX_NESTING + 1);
    assert!(matches!(run_to_end(&build_nested(MAX_NESTING + 1).compile().unwrap(), "t").await, Err(Error::TooDeep)));
}

#[tokio::test]
async fn infinite_self_invocation_is_rejected_before_stack_overflow() {
    let graph_cell = Arc::new(OnceLock::<Graph<Log>>::new());
    let inner = graph_cell.clone();
    let graph = StateGraph::<Log>::new().edge(START, "recurse").node("recurse", |_, _| async move {
        inner.get().unwrap().invoke(Log::update(), ()).await?.finished()?;
        Ok(())
    });
    let graph = graph_cell.get_or_init(|| graph.compile().unwrap());

    assert!(matches!(run_to_end(graph, ()).await, Err(Error::TooDeep)));
}
