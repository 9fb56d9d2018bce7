//! Subgraphs, both added as nodes and invoked from inside a node.

use std::sync::{Arc, OnceLock};

use superstep_core::{
    Command, Error, Graph, MAX_NESTING, MemoryCheckpointer, PauseReason, Resume, RunnableConfig, START, State,
    StateGraph, send,
};
use superstep_store::MemoryStore;

use crate::fixtures::*;

fn wrap_in_parent(child: StateGraph<Doc>) -> StateGraph<Doc> {
    new_graph().subgraph("child", child.compile_without_checkpointer()).add_entry_edges(["child"])
}

/// Builds a graph whose only node invokes `child`, and logs the child's `log` joined with `+`.
fn build_calling_graph(child: Graph<Doc>) -> StateGraph<Doc> {
    let call =
        |_, _| async move { Ok(append_log(child.invoke(create_empty_update(), ()).await?.finished()?.log.join("+"))) };
    new_graph().node("call", call).add_entry_edges(["call"])
}

#[tokio::test]
async fn only_subgraph_writes_are_applied_to_the_parent() {
    for compile in [GraphBuilderExt::compile_with_memory, GraphBuilderExt::compile_without_checkpointer] {
        let child = new_graph()
            .node("a", |doc, _| async move { Ok(append_log(format!("saw {}", doc.log[0]))) })
            .add_entry_edges(["a"]);
        assert_eq!(
            expect_finished(compile(wrap_in_parent(wrap_in_parent(child))).invoke(append_log("in"), "t")).await,
            ["in", "saw in"]
        );
    }
}

#[tokio::test]
async fn parallel_subgraphs_do_not_conflict_on_unmodified_fields() {
    let graph = wrap_in_parent(build_chain(["a"]))
        .subgraph("other", build_chain(["b"]).compile_without_checkpointer())
        .add_entry_edges(["other"])
        .compile_with_memory();
    let doc = graph.invoke(Doc::update().n(7), "t").await.unwrap().finished().unwrap();
    assert_eq!((doc.n, doc.log.join("")), (7, "ab".into()));
}

#[tokio::test]
async fn subgraph_with_another_state_maps_its_input_and_output() {
    #[derive(State, Clone, Default)]
    struct Number {
        value: i64,
    }
    let double = |number: Arc<Number>, _| async move { Ok(Number::update().value(number.value * 2)) };
    let child = StateGraph::<Number>::new().node("double", double).edge(START, "double").compile().unwrap();
    let graph = new_graph()
        .subgraph_with(
            "child",
            child,
            |doc| Number::update().value(doc.n),
            |number| append_log(number.value.to_string()),
        )
        .add_entry_edges(["child"]);
    assert_eq!(expect_finished(graph.compile_with_memory().invoke(Doc::update().n(21), "t")).await, ["42"]);
}

#[tokio::test(start_paused = true)]
async fn parent_commands_apply_in_task_order_and_end_the_subgraph() {
    let child = new_graph()
        .worker("leave", |(seconds, target): (u64, String), _| async move {
            sleep_seconds(seconds).await;
            Ok(Command::new().update_parent(append_log(format!("to {target}"))).goto_parent(target))
        })
        .add_logging_nodes(["never"])
        .route(START, |_, _| [send("leave", (2u64, "y".to_owned())), send("leave", (1u64, "x".to_owned()))])
        .edge("leave", "never");
    let graph = build_calling_graph(child.compile_without_checkpointer())
        .add_logging_nodes(["x", "y"])
        .route("call", |_, _| None::<&str>)
        .compile_with_memory();
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["to y", "to x", "", "x", "y"]);
}

#[tokio::test]
async fn config_context_and_store_are_inherited_at_any_depth() {
    let inner = StateGraph::<Doc, u32>::new()
        .node("inspect", |_, rt| async move {
            let user: String = rt.config().get("user")?;
            Ok(append_log(format!("{user} {} {} {}", rt.context(), rt.store().is_ok(), rt.path())))
        })
        .edge(START, "inspect")
        .compile()
        .unwrap();
    let middle = StateGraph::<Doc, u32>::new()
        .node("call", |_, rt| async move {
            Ok(append_log(&inner.invoke(create_empty_update(), &rt).await?.finished()?.log[0]))
        })
        .edge(START, "call")
        .compile()
        .unwrap();
    let outer = StateGraph::<Doc, u32>::new().subgraph("child", middle).edge(START, "child").store(MemoryStore::new());
    let call = RunnableConfig::new().with_value("user", "u1").with_context(7u32);
    assert_eq!(
        expect_finished(outer.compile().unwrap().invoke(create_empty_update(), call)).await,
        ["u1 7 true child/call"]
    );
}

#[tokio::test]
async fn paused_subgraph_is_readable_by_path_and_resumes_in_another_process() {
    let checkpointer = MemoryCheckpointer::new();
    let calls = CallLog::default();
    let deploy_graph = || {
        let inner = build_chain(["before"]).add_interrupting_nodes(["q"]).edge("before", "q");
        calls.record_tasks(
            wrap_in_parent(build_calling_graph(inner.compile_without_checkpointer())).compile_with(&checkpointer),
        )
    };
    let interrupts = expect_paused(deploy_graph().invoke(append_log("in"), "t")).await.interrupts;
    assert_eq!((interrupts[0].path.to_string(), interrupts[0].node.as_str()), ("child/call".into(), "q"));

    let outer = get_state(&deploy_graph()).await;
    let inner = outer.subgraph::<Doc>(&["child", "call"]).unwrap().unwrap();
    assert_eq!(
        (inner.values.log.join(""), inner.next.join(""), &inner.interrupts),
        ("before".into(), "q".into(), &interrupts)
    );
    assert_eq!(outer.subgraph::<Doc>(&["child"]).unwrap().unwrap().values.log, ["in"]);
    assert!(outer.subgraph::<Doc>(&["other"]).unwrap().is_none());

    assert_eq!(expect_finished(deploy_graph().resume(Resume::value("x"), "t")).await, ["in", "before+q=x"]);
    assert_eq!(calls.to_sorted_vec().iter().filter(|name| *name == "before").count(), 1);
}

#[tokio::test]
async fn multiple_subgraph_calls_in_one_node_resume_independently() {
    let calls = CallLog::default();
    let child = build_chain(["work"]).add_interrupting_nodes(["q"]).edge("work", "q").compile_without_checkpointer();
    let graph = new_graph()
        .node("call", |_, _| async move {
            let first = child.invoke(append_log("1"), ()).await?.finished()?;
            let (second, third) = tokio::join!(child.invoke(append_log("2"), ()), child.invoke(append_log("3"), ()));
            Ok(Doc::update().log([first, second?.finished()?, third?.finished()?].map(|doc| doc.log.join(" "))))
        })
        .add_entry_edges(["call"]);
    let graph = calls.record_tasks(graph.compile_with_memory());
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    let interrupts = expect_paused(graph.resume(Resume::value("a"), "t")).await.interrupts;
    assert_eq!(get_state(&graph).await.subgraphs::<Doc>(&["call"]).count(), 3);
    expect_paused(graph.resume(Resume::answer(interrupts[1].id, "c"), "t")).await;

    assert_eq!(
        expect_finished(graph.resume(Resume::value("b"), "t")).await,
        ["1 work q=a", "2 work q=b", "3 work q=c"]
    );
    assert_eq!(calls.to_sorted_vec().iter().filter(|name| *name == "work").count(), 3);
}

#[tokio::test]
async fn failed_subgraph_reports_its_path_and_preserves_finished_steps() {
    let calls = CallLog::default();
    let graph = calls.record_tasks(
        wrap_in_parent(build_chain(["a"]).add_node_failing_once("b").edge("a", "b")).compile_with_memory(),
    );
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "node `child/b` failed in step 2");
    assert_eq!(expect_finished(graph.proceed("t")).await, ["a", "b"]);
    assert_eq!(calls.to_sorted_vec(), ["a", "b", "b", "child", "child"]);
}

#[tokio::test]
async fn subgraph_breakpoint_is_passed_only_after_it_was_reported() {
    let graph = wrap_in_parent(build_chain(["pay"]).interrupt_before(["pay"]))
        .add_node_failing_once("flaky")
        .add_entry_edges(["flaky"])
        .compile_with_memory();
    graph.invoke(create_empty_update(), "t").await.unwrap_err();
    assert_eq!(expect_paused(graph.proceed("t")).await.reason, PauseReason::Breakpoint);
    assert_eq!(expect_finished(graph.proceed("t")).await, ["pay", "flaky"]);
}

#[tokio::test]
async fn subgraph_state_resets_between_runs_without_keep_memory() {
    let stateless = build_calling_graph(build_chain(["a"]).compile_without_checkpointer()).compile_with_memory();
    let stateful = build_calling_graph(build_chain(["a"]).keep_memory("notes").compile_without_checkpointer())
        .compile_with_memory();
    for (graph, second) in [(&stateless, "a"), (&stateful, "a+a")] {
        expect_finished(graph.invoke(create_empty_update(), "t")).await;
        assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["a", second]);
        assert_eq!(expect_finished(graph.invoke(create_empty_update(), "other")).await, ["a"]);
    }
    assert_eq!(get_state(&stateful).await.memory::<Doc>("notes").unwrap().unwrap().log, ["a", "a"]);

    let second_run_checkpoint = get_history(&stateful).await[1].checkpoint_id;
    assert_eq!(expect_finished(stateful.fork(second_run_checkpoint, "t")).await, ["a", "a+a"]);
}

#[tokio::test]
async fn two_tasks_of_a_step_cannot_share_a_memory() {
    let child = build_chain(["a"]).keep_memory("notes").compile_without_checkpointer();
    let graph = build_calling_graph(child.clone())
        .subgraph_with("second", child, |_| create_empty_update(), |_| ())
        .add_entry_edges(["second"])
        .compile_with_memory();
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "`notes` is called twice at once");
}

#[tokio::test]
async fn nested_call_with_its_own_thread_id_is_an_independent_run() {
    let other = build_chain(["a"]).compile_with_memory();
    let inner = other.clone();
    let call = |_, _| async move { Ok(inner.invoke(create_empty_update(), "own").await?.finished().map(drop)?) };
    expect_finished(
        new_graph()
            .node("call", call)
            .add_entry_edges(["call"])
            .compile_with_memory()
            .invoke(create_empty_update(), "t"),
    )
    .await;
    assert_eq!(other.get_state("own").await.unwrap().unwrap().values.log, ["a"]);
}

/// Builds a graph that invokes itself `n` levels deep, and interrupts at the deepest level.
fn build_recursive_graph() -> Graph<Doc> {
    let graph_cell = Arc::new(OnceLock::<Graph<Doc>>::new());
    let inner = graph_cell.clone();
    let descend = new_graph().node("descend", |doc, rt| async move {
        if doc.n == 0 {
            return Ok(append_log(rt.interrupt::<String>("bottom")?));
        }
        Ok(append_log(&inner.get().unwrap().invoke(Doc::update().n(doc.n - 1), ()).await?.finished()?.log[0]))
    });
    graph_cell.get_or_init(|| descend.add_entry_edges(["descend"]).compile_with_memory()).clone()
}

#[tokio::test]
async fn nesting_succeeds_up_to_max_nesting_and_is_rejected_beyond_it() {
    let graph = build_recursive_graph();
    let interrupts = expect_paused(graph.invoke(Doc::update().n(MAX_NESTING as i64), "t")).await.interrupts;
    assert_eq!(interrupts[0].path.len(), MAX_NESTING);
    // These updates make the log write a snapshot that contains the nested graphs, which the copy must then read.
    for _ in 0..2000 {
        graph.update_state(create_empty_update(), "t").await.unwrap();
    }
    graph.threads().unwrap().copy("t", "copy").await.unwrap();
    assert_eq!(expect_finished(graph.resume(Resume::value("up"), "copy")).await, ["up"]);

    assert!(matches!(graph.invoke(Doc::update().n(-1), "endless").await, Err(Error::TooDeep)));
}
