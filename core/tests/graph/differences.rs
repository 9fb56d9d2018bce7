//! One test for each intentional difference from LangGraph that `xtask/conformance/README.md` lists.

use superstep_core::{Error, PauseReason, Resume, START, ThreadStatus, send};

use crate::fixtures::*;

#[tokio::test]
async fn deferred_node_waits_for_pending_sends() {
    let graph = build_chain(["plan", "a_last"])
        .configure("a_last", |node| node.defer())
        .worker("job", |(): (), _| async { Ok(append_log("job")) })
        .route("plan", |_, _| send("job", ()))
        .compile_without_checkpointer();
    assert_eq!(expect_finished(graph.invoke(create_empty_update(), ())).await, ["plan", "job", "a_last"]);
}

#[tokio::test]
async fn new_input_clears_joins_and_deferred_nodes() {
    let graph = new_graph()
        .add_logging_nodes(["a", "b", "gate", "joined", "deferred"])
        .route(START, |doc, _| if doc.n == 0 { "a" } else { "b" })
        .join(["a", "b"], "joined")
        .edge("a", "gate")
        .edge("a", "deferred")
        .configure("deferred", |node| node.defer())
        .interrupt_before(["gate"])
        .compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.invoke(Doc::update().n(1), "t")).await, ["a", "b"]);
}

#[tokio::test]
async fn graph_with_exactly_recursion_limit_steps_succeeds() {
    let graph = build_chain(["a", "b", "c"]).compile_with_memory();
    assert_eq!(
        expect_finished(graph.invoke(create_empty_update(), create_thread_config().with_recursion_limit(3))).await,
        ["a", "b", "c"]
    );
}

#[tokio::test]
async fn continued_run_gets_the_full_recursion_limit() {
    let graph = build_chain(["spin"]).edge("spin", "spin").compile_with_memory();
    graph.invoke(create_empty_update(), create_thread_config().with_recursion_limit(2)).await.unwrap_err();
    let result = graph.proceed(create_thread_config().with_recursion_limit(3)).await;
    assert!(matches!(result, Err(Error::RecursionLimit(_))));
    assert_eq!(get_state(&graph).await.values.log.len(), 5);
}

#[tokio::test]
async fn breakpoint_takes_precedence_over_the_recursion_limit() {
    let graph = build_chain(["a", "b", "pay"]).interrupt_before(["pay"]).compile_with_memory();
    let paused =
        expect_paused(graph.invoke(create_empty_update(), create_thread_config().with_recursion_limit(2))).await;
    assert_eq!((paused.reason, paused.next), (PauseReason::Breakpoint, vec!["pay".into()]));
}

#[tokio::test]
async fn resume_reruns_only_the_answered_node() {
    let calls = CallLog::default();
    let graph = calls
        .record_tasks(new_graph().add_interrupting_nodes(["a", "b"]).add_entry_edges(["a", "b"]).compile_with_memory());
    let interrupts = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts;
    let paused = expect_paused(graph.resume(Resume::answer(interrupts[1].id, "yes"), "t")).await;

    assert_eq!(calls.to_sorted_vec(), ["a", "b", "b"]);
    assert_eq!(paused.interrupts, interrupts[..1]);
    assert_eq!(paused.state.log, ["b=yes"]);
}

#[tokio::test]
async fn thread_is_readable_and_repairable_after_a_write_conflict() {
    let set_n = |_, _| async { Ok(Doc::update().n(1)) };
    let graph = build_chain(["valid"])
        .node("a", set_n)
        .node("b", set_n)
        .add_logging_nodes(["c"])
        .add_entry_edges(["a", "b"])
        .edge("a", "c")
        .compile_with_memory();
    assert_error_contains(
        graph.invoke(create_empty_update(), "t").await,
        "nodes `a` and `b` both wrote `n` in step 1; give it a reducer",
    );

    let snapshot = get_state(&graph).await;
    assert_eq!((snapshot.values.n, snapshot.status), (0, Some(ThreadStatus::Failed)));
    assert_eq!(snapshot.next, ["a", "b"]);
    graph.update_state_as("a", Doc::update().n(7), "t").await.unwrap();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["valid", "c"]);
    assert_eq!(get_state(&graph).await.values.n, 7);
}

#[tokio::test(start_paused = true)]
async fn siblings_of_a_failed_task_finish_and_are_saved() {
    let calls = CallLog::default();
    let slow = |_, _| async {
        sleep_seconds(5).await;
        Ok(append_log("slow"))
    };
    let graph = calls.record_tasks(
        new_graph()
            .add_node_failing_once("bad")
            .node("slow", slow)
            .add_entry_edges(["bad", "slow"])
            .compile_with_memory(),
    );
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "node `bad` failed in step 1: down");
    assert_eq!(get_state(&graph).await.values.log, ["slow"]);

    assert_eq!(expect_finished(graph.proceed("t")).await, ["bad", "slow"]);
    assert_eq!(calls.to_sorted_vec(), ["bad", "bad", "slow"]);
}
