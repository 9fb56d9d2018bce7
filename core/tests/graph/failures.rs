//! Nodes that fail, and writes that cannot be applied.

use serde::{Deserialize, Serialize, Serializer, ser::Error as _};
use serde_json::json;
use superstep_core::{
    Command, END, Error, MemoryCheckpointer, NodeError, Panicked, Resume, START, State, StateGraph, Target, TaskStatus,
    Update, send,
};

use crate::fixtures::*;

#[tokio::test]
async fn invalid_target_error_suggests_the_nearest_node_name() {
    let build_base =
        || build_chain(["a"]).add_logging_nodes(["review"]).worker("summarize", |_: u8, _| async { Ok(()) });
    let run_with_route = |target: Target| {
        build_base()
            .route("a", move |_, _| target.clone())
            .compile_without_checkpointer()
            .invoke(create_empty_update(), ())
    };
    let command_graph = build_base()
        .node("b", |_, _| async { Ok(Command::new().goto("reveiw")) })
        .add_entry_edges(["b"])
        .compile_without_checkpointer();

    assert_error_contains(
        command_graph.invoke(create_empty_update(), ()).await,
        "`reveiw`, which is not a node; did you mean `review`?",
    );
    assert_error_contains(run_with_route("Review".into()).await, "did you mean `review`?");
    assert_error_contains(run_with_route(send("summarise", 1u8)).await, "did you mean `summarize`?");
    assert_error_contains(run_with_route(send("summarize", 1u64)).await, "expected a `u8`, and got a `u64`");
    assert_error_contains(run_with_route(send("review", 1u8)).await, "not a worker");
    assert_error_contains(run_with_route("summarize".into()).await, "with no payload");
}

#[test]
fn unknown_json_field_error_suggests_the_nearest_field_name() {
    assert_error_contains(DocUpdate::from_json(json!({"totl": 1})), "`total`");
}

#[tokio::test]
async fn route_cannot_return_an_undeclared_target_or_interrupt() {
    let undeclared_target = build_chain(["a", "b"]).route_among("a", ["b"], |_, _| "a").compile_without_checkpointer();
    assert_error_contains(undeclared_target.invoke(create_empty_update(), ()).await, "not among the targets");

    let interrupting_route =
        build_chain(["a"]).route("a", |_, rt| rt.interrupt::<String>("where?")).compile_with_memory();
    assert_error_contains(interrupting_route.invoke(create_empty_update(), "t").await, "a route cannot pause");
}

#[tokio::test]
async fn panic_fails_the_run_with_the_node_name_and_the_thread_can_proceed() {
    for sibling in [None, Some("other")] {
        let calls = CallLog::default();
        let graph = new_graph()
            .node("faulty", |_, _| async move {
                assert!(calls.record("faulty") > 1, "boom");
                Ok(append_log("faulty"))
            })
            .node("other", |_, _| async { Ok(()) })
            .add_entry_edges(["faulty"])
            .route(START, move |_, _| sibling)
            .compile_with_memory();
        let Err(Error::Node { node, source, .. }) = graph.invoke(create_empty_update(), "t").await else {
            panic!("no node failed")
        };
        assert_eq!((node.as_str(), source.is::<Panicked>()), ("faulty", true));
        assert!(
            matches!(&get_state(&graph).await.tasks[0].status, TaskStatus::Failed(message) if message.contains("boom"))
        );
        assert_eq!(expect_finished(graph.proceed("t")).await, ["faulty"]);
    }
}

/// Runs two tasks that return `invalid_command` and one valid task, and expects `expected_error`. Then asserts that
/// `proceed` on a fixed graph completes the step without rerunning the valid task.
async fn assert_discarded_and_repairable(invalid_command: Command<Doc>, expected_error: &str) {
    let checkpointer = MemoryCheckpointer::new();
    let calls = CallLog::default();
    let deploy_graph = |command: Command<Doc>| {
        let node = |_, _| async { Ok(command) };
        let graph = build_chain(["valid"]).node("a", node.clone()).node("b", node).add_entry_edges(["a", "b"]);
        calls.record_tasks(graph.compile_with(&checkpointer))
    };
    let faulty_graph = deploy_graph(invalid_command);
    assert_error_contains(faulty_graph.invoke(Doc::update().total(200), "t").await, expected_error);
    assert_eq!(*get_state(&faulty_graph).await.values, Doc { n: 0, total: 200, log: vec!["valid".into()] });
    assert_eq!(get_history(&faulty_graph).await.len(), 2);

    assert_eq!(
        expect_finished(deploy_graph(Command::new().update(append_log("fixed"))).proceed("t")).await,
        ["fixed", "fixed", "valid"]
    );
    assert_eq!(calls.to_sorted_vec(), ["a", "a", "b", "b", "valid"]);
}

#[tokio::test]
async fn conflicting_writes_are_discarded() {
    assert_discarded_and_repairable(Command::new().update(append_log("bad").n(1)), "both wrote `n`").await;
}

#[tokio::test]
async fn writes_that_fail_their_reducer_are_discarded() {
    assert_discarded_and_repairable(Command::new().update(append_log("bad").total(100)), "`total`").await;
}

#[tokio::test]
async fn writes_with_an_unknown_target_are_discarded() {
    assert_discarded_and_repairable(Command::new().update(append_log("bad")).goto("missing"), "`missing`").await;
}

#[tokio::test]
async fn parent_commands_in_a_root_graph_are_discarded() {
    assert_discarded_and_repairable(Command::new().update(append_log("bad")).goto_parent("a"), "has no parent graph")
        .await;
}

#[tokio::test]
async fn unserializable_update_is_discarded() {
    #[derive(Clone, Debug, Default, Deserialize)]
    struct Item(bool);
    impl Serialize for Item {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            if self.0 { Err(S::Error::custom("serialization failed")) } else { serializer.serialize_bool(false) }
        }
    }
    #[derive(State, Clone, Debug, Default)]
    struct Inventory {
        #[reduce(append)]
        items: Vec<Item>,
    }
    for worker_count in [1, 2] {
        let checkpointer = MemoryCheckpointer::new();
        let deploy_graph = |fails| {
            StateGraph::<Inventory>::new()
                .worker("load", move |(): (), _| async move { Ok(Inventory::update().items([Item(fails)])) })
                .route(START, move |_, _| vec![send("load", ()); worker_count])
                .checkpointer(checkpointer.clone())
                .compile()
                .unwrap()
        };
        assert_error_contains(deploy_graph(true).invoke(Inventory::update(), "t").await, "serialization failed");
        assert_eq!(deploy_graph(true).get_state_history("t").to_vec().await.unwrap().len(), 2);
        assert_eq!(deploy_graph(false).proceed("t").await.unwrap().finished().unwrap().items.len(), worker_count);
    }
}

#[tokio::test]
async fn conflict_is_reported_before_a_pending_interrupt_is_answered() {
    let checkpointer = MemoryCheckpointer::new();
    let deploy_graph = |update: DocUpdate| {
        let node = |_, _| async { Ok(update) };
        new_graph()
            .node("a", node.clone())
            .node("b", node)
            .add_interrupting_nodes(["q"])
            .add_entry_edges(["a", "b", "q"])
            .compile_with(&checkpointer)
    };
    assert_error_contains(deploy_graph(Doc::update().n(1)).invoke(create_empty_update(), "t").await, "both wrote `n`");
    assert_eq!(
        expect_finished(deploy_graph(append_log("ok")).resume(Resume::value("yes"), "t")).await,
        ["ok", "ok", "q=yes"]
    );
}

#[tokio::test]
async fn input_that_fails_its_reducer_stores_nothing() {
    let graph = build_chain(["a"]).compile_with_memory();
    expect_finished(graph.invoke(Doc::update().total(200), "t")).await;
    assert!(matches!(graph.invoke(append_log("lost").total(100), "t").await, Err(Error::Input(_))));
    assert!(matches!(graph.update_state(append_log("lost").total(100), "t").await, Err(Error::Input(_))));

    assert_eq!(get_history(&graph).await.len(), 3);
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), "t")).await, ["a", "a"]);
}

#[tokio::test]
async fn error_chain_reports_each_cause_once() {
    #[derive(Debug, thiserror::Error)]
    #[error("storage failed")]
    struct StorageError(#[source] std::io::Error);

    let failing_node = |_, _| async { Err::<(), _>(StorageError(std::io::Error::other("disk removed")).into()) };
    let child = new_graph().node("a", failing_node).add_entry_edges(["a"]).compile_without_checkpointer();
    let error = new_graph()
        .subgraph("child", child)
        .add_entry_edges(["child"])
        .compile_without_checkpointer()
        .invoke(create_empty_update(), ())
        .await
        .unwrap_err();

    assert!(error.find::<StorageError>().is_some() && error.find::<std::io::Error>().is_some());
    assert_eq!(
        format!("{:#}", anyhow::Error::new(error)),
        "node `child/a` failed in step 1: storage failed: disk removed"
    );
}

#[tokio::test]
async fn rejected_subgraph_writes_report_the_node_path() {
    let run_as_subgraph = |child: StateGraph<Doc>| {
        new_graph()
            .subgraph("child", child.compile_without_checkpointer())
            .add_entry_edges(["child"])
            .compile_without_checkpointer()
            .invoke(create_empty_update(), ())
    };
    let set_n = |_, _| async { Ok(Doc::update().n(1)) };
    assert_error_contains(
        run_as_subgraph(new_graph().node("a", set_n).node("b", set_n).add_entry_edges(["a", "b"])).await,
        "`child/a` and `child/b`",
    );
    assert_error_contains(
        run_as_subgraph(build_chain(["a"]).route("a", |_, _| "missing")).await,
        "the writes of node `child/a`",
    );
}

#[tokio::test]
async fn route_failure_does_not_rerun_its_source_subgraph() {
    let faults: [fn() -> Result<&'static str, NodeError>; 3] =
        [|| Err("down".into()), || Ok("missing"), || panic!("boom")];
    for (fault, sibling) in faults.into_iter().flat_map(|fault| [(fault, None), (fault, Some("sibling"))]) {
        let effects = CallLog::default();
        let route_calls = CallLog::default();
        let graph = new_graph()
            .subgraph("agent", effects.record_tasks(build_chain(["pay"]).compile_without_checkpointer()))
            .add_logging_nodes(["sibling", "thanks"])
            .add_entry_edges(["agent"])
            .route(START, move |_, _| sibling)
            .route("agent", move |_, _| if route_calls.record("route") == 1 { fault() } else { Ok("thanks") })
            .compile_with_memory();
        graph.invoke(create_empty_update(), "t").await.unwrap_err();
        let expected: Vec<_> = ["pay"].into_iter().chain(sibling).chain(["thanks"]).collect();
        assert_eq!(expect_finished(graph.proceed("t")).await, expected);
        assert_eq!(effects.to_sorted_vec(), ["pay"]);
    }
}

#[tokio::test]
async fn route_failure_and_rejected_write_in_one_step_rerun_only_the_rejected_task() {
    for (misrouted, rejected) in [("a", "b"), ("b", "a")] {
        let checkpointer = MemoryCheckpointer::new();
        let effects = CallLog::default();
        let deploy_graph = |target: &'static str| {
            let exiting_child =
                new_graph().node("leave", move |_, _| async move { Ok(Command::new().goto_parent(target)) });
            new_graph()
                .subgraph(misrouted, effects.record_tasks(build_chain(["pay"]).compile_without_checkpointer()))
                .subgraph(
                    rejected,
                    effects.record_tasks(exiting_child.add_entry_edges(["leave"]).compile_without_checkpointer()),
                )
                .add_entry_edges(["a", "b"])
                .route(misrouted, move |_, _| target)
                .compile_with(&checkpointer)
        };
        assert_error_contains(deploy_graph("missing").invoke(create_empty_update(), "t").await, "`missing`");
        assert_eq!(expect_finished(deploy_graph(END).proceed("t")).await, ["pay"]);
        assert_eq!(effects.to_sorted_vec(), ["leave", "leave", "pay"]);
    }
}
