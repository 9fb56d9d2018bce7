//! Which nodes run in each step, and the order in which their updates are applied.

use std::sync::{Arc, Barrier};

use superstep_core::{Command, END, Error, MemoryCheckpointer, RunnableConfig, START, State, StateGraph, send};

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn parallel_nodes_read_the_same_state_and_apply_in_name_order() {
    let create_branch = |name: &'static str, seconds| {
        move |doc: Arc<Doc>, _| async move {
            sleep_seconds(seconds).await;
            Ok(append_log(format!("{name} saw {}", doc.log.len())))
        }
    };
    let graph = new_graph()
        .node("b", create_branch("b", 1))
        .node("a", create_branch("a", 2))
        .add_entry_edges(["b", "a"])
        .compile_without_checkpointer();
    let start_time = tokio::time::Instant::now();

    assert_eq!(expect_finished(graph.invoke(append_log("in"), ())).await, ["in", "a saw 1", "b saw 1"]);
    assert_eq!(start_time.elapsed().as_secs(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_that_never_yield_run_in_parallel() {
    let barrier = Arc::new(Barrier::new(2));
    let wait_at_barrier = move |_, _| async move { Ok(Doc::update().total(u8::from(barrier.wait().is_leader()))) };
    let graph = new_graph()
        .node("a", wait_at_barrier.clone())
        .node("b", wait_at_barrier)
        .add_entry_edges(["a", "b"])
        .compile_without_checkpointer();
    assert_eq!(graph.invoke(create_empty_update(), ()).await.unwrap().finished().unwrap().total, 1);
}

fn build_uneven_branches() -> StateGraph<Doc> {
    build_chain(["a1", "a2"]).add_logging_nodes(["b", "last"]).add_entry_edges(["b"])
}

#[tokio::test]
async fn edge_triggers_per_source_but_join_and_deferred_node_trigger_once() {
    let build_with_edges = || build_uneven_branches().edge("a2", "last").edge("b", "last");
    assert_eq!(
        expect_finished(build_with_edges().compile_without_checkpointer().invoke(create_empty_update(), ())).await,
        ["a1", "b", "a2", "last", "last"]
    );

    for builder in
        [build_uneven_branches().join(["a2", "b"], "last"), build_with_edges().configure("last", |node| node.defer())]
    {
        assert_eq!(
            expect_finished(builder.compile_without_checkpointer().invoke(create_empty_update(), ())).await,
            ["a1", "b", "a2", "last"]
        );
    }
}

fn build_incomplete_join() -> StateGraph<Doc> {
    new_graph().add_logging_nodes(["a", "b", "both"]).route(START, |_, _| "a").join(["a", "b"], "both")
}

#[tokio::test]
async fn outcome_lists_waiting_joins() {
    let outcome =
        build_incomplete_join().compile_without_checkpointer().invoke(create_empty_update(), ()).await.unwrap();
    let joins = &serde_json::to_value(outcome).unwrap()["waiting_joins"];
    assert_eq!(*joins, serde_json::json!([{"target": "both", "arrived": ["a"], "missing": ["b"]}]));
}

#[tokio::test]
async fn update_as_the_missing_source_completes_a_join() {
    let graph = build_incomplete_join().compile_with_memory();
    expect_finished(graph.invoke(create_empty_update(), "t")).await;
    graph.update_state(append_log("note"), "t").await.unwrap();
    graph.update_state_as("b", append_log("manual"), "t").await.unwrap();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["a", "note", "manual", "both"]);
}

#[tokio::test(start_paused = true)]
async fn sends_apply_after_nodes_in_creation_order_with_command_sends_first() {
    let graph = new_graph()
        .node("plan", |_, _| async {
            Ok(Command::new().update(append_log("plan")).goto([send("job", 3u64), send("job", 1u64)]))
        })
        .worker("job", |seconds: u64, _| async move {
            sleep_seconds(seconds).await;
            Ok(append_log(seconds.to_string()))
        })
        .add_logging_nodes(["z", "reduce"])
        .sequence([START, "plan", "z"])
        .route("plan", |_, _| send("job", 2u64))
        .edge("job", "reduce")
        .compile_with_memory();
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["plan", "z", "3", "1", "2", "reduce"]);
}

#[tokio::test]
async fn route_reads_its_own_node_update_but_not_sibling_updates() {
    let route_by_log_length = |doc: &Doc, _: &_| if doc.log.len() == 1 { "isolated" } else { "shared" };
    let graph = new_graph()
        .add_logging_nodes(["a", "b", "isolated", "shared"])
        .add_entry_edges(["a", "b"])
        .route("a", route_by_log_length)
        .route("b", route_by_log_length);
    assert_eq!(
        expect_finished(graph.compile_without_checkpointer().invoke(create_empty_update(), ())).await,
        ["a", "b", "isolated"]
    );
}

#[tokio::test]
async fn overwrite_replaces_sibling_writes_and_two_overwrites_conflict() {
    let overwrite_log = |_, _| async { Ok(Doc::update().overwrite_log(["fresh"])) };
    let build_with_overwrite =
        || new_graph().add_logging_nodes(["a", "z"]).node("m", overwrite_log).add_entry_edges(["a", "m", "z"]);
    assert_eq!(
        expect_finished(build_with_overwrite().compile_with_memory().invoke(append_log("in"), "t")).await,
        ["fresh"]
    );

    let result = build_with_overwrite()
        .node("n", overwrite_log)
        .add_entry_edges(["n"])
        .compile_without_checkpointer()
        .invoke(create_empty_update(), ())
        .await;
    assert!(matches!(result, Err(Error::Conflict { field: "log", overwrite: true, .. })), "{result:?}");
}

#[tokio::test]
async fn input_and_output_types_convert_to_and_from_the_state() {
    struct Input(&'static str);
    impl From<Input> for DocUpdate {
        fn from(input: Input) -> Self {
            append_log(input.0)
        }
    }
    struct Output(String);
    impl From<&Doc> for Output {
        fn from(doc: &Doc) -> Self {
            Self(doc.log.join(" "))
        }
    }
    let graph = build_chain(["a"]).compile_without_checkpointer().with_input::<Input>().with_output::<Output>();
    assert_eq!(graph.invoke(Input("input"), ()).await.unwrap().finished().unwrap().0, "input a");
}

#[tokio::test]
async fn transient_field_resets_between_runs_with_and_without_cache() {
    #[derive(State, Clone, Default)]
    struct Session {
        #[state(transient)]
        handle: Option<Arc<str>>,
        #[reduce(append)]
        handle_was_set: Vec<bool>,
    }
    let checkpointer = MemoryCheckpointer::new();
    let inspect_handle = |session: Arc<Session>, _| async move {
        Ok(Session::update().handle_was_set([session.handle.is_some()]).handle(Some(Arc::from("open"))))
    };
    let compile_graph = || {
        let graph = StateGraph::<Session>::new()
            .node("a", inspect_handle)
            .node("b", inspect_handle)
            .sequence([START, "a", "b"]);
        graph.checkpointer(checkpointer.clone()).compile().unwrap()
    };
    let cached_graph = compile_graph();
    let mut handle_was_set = Vec::new();
    for graph in [&cached_graph, &cached_graph, &compile_graph()] {
        handle_was_set = graph.invoke(Session::update(), "t").await.unwrap().finished().unwrap().handle_was_set.clone();
    }
    assert_eq!(handle_was_set, [false, true].repeat(3));
}

#[tokio::test]
async fn infinite_loop_stops_at_the_recursion_limit_and_reports_its_node() {
    let graph = build_chain(["once", "spin"]).edge("spin", "spin").compile_without_checkpointer();
    let Err(Error::RecursionLimit(limit)) = graph.invoke(create_empty_update(), ()).await else {
        panic!("expected `Error::RecursionLimit`")
    };
    assert_eq!((limit.limit(), limit.nodes()), (25, &["spin".into()][..]));
    assert_eq!(limit.state::<Doc>().unwrap().log.len(), 25);
}

#[tokio::test(start_paused = true)]
async fn max_concurrency_limits_the_tasks_of_a_step() {
    let graph = new_graph()
        .worker("job", |(): (), _| run_sleeping_node(1))
        .route(START, |_, _| vec![send("job", ()); 6])
        .compile_without_checkpointer();
    let start_time = tokio::time::Instant::now();
    expect_finished(graph.invoke(create_empty_update(), RunnableConfig::new().with_max_concurrency(2))).await;
    assert_eq!(start_time.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn batch_preserves_input_order_and_isolates_failures() {
    let graph = new_graph()
        .node("wait", |doc, _| async move { run_sleeping_node(doc.n.try_into()?).await })
        .sequence([START, "wait", END])
        .compile_without_checkpointer();
    let results = graph.batch([3, -1, 1].map(|n| (Doc::update().n(n), ()))).await;
    let final_values: Vec<_> = results.into_iter().map(|result| Some(result.ok()?.finished().ok()?.n)).collect();
    assert_eq!(final_values, [Some(3), None, Some(1)]);
}

#[test]
fn blocking_nodes_run_without_a_caller_runtime() {
    let graph = build_chain(["a"])
        .blocking_node("b", |_, _| Ok(append_log(superstep_core::get_context()?.node())))
        .add_entry_edges(["b"]);
    assert_eq!(
        graph.compile_with_memory().invoke_blocking(create_empty_update(), "t").unwrap().finished().unwrap().log,
        ["a", "b"]
    );
}
