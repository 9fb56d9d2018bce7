//! Interrupts, their answers, and breakpoints.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superstep_core::{
    Error, Graph, MemoryCheckpointer, NodeError, PauseReason, Resume, ResumeError, RetryPolicy, Run, ThreadStatus,
    interrupt,
};
use uuid::Uuid;

use crate::fixtures::*;

async fn expect_resume_error(call_count: Run<Doc>) -> ResumeError {
    match call_count.await {
        Err(Error::Resume(error)) => error,
        other => panic!("expected `Error::Resume`, got {other:?}"),
    }
}

fn build_two_interrupt_graph() -> Graph<Doc> {
    let interrupting_node = |_, _| async { Ok(append_log(interrupt::<String>("q1")? + &interrupt::<String>("q2")?)) };
    new_graph().node("ask", interrupting_node).add_entry_edges(["ask"]).compile_with_memory()
}

#[tokio::test]
async fn interrupt_payloads_and_answers_are_typed() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Refund {
        cents: i64,
    }
    #[derive(Serialize, Deserialize)]
    enum Decision {
        Lower(i64),
    }
    let graph = new_graph()
        .node("ask", |_, rt| async move {
            let Decision::Lower(cents) = rt.interrupt(Refund { cents: 900 })?;
            Ok(Doc::update().n(cents))
        })
        .add_entry_edges(["ask"])
        .compile_with_memory();
    let outcome = graph.invoke(create_empty_update(), "t").await.unwrap();
    let pending = outcome.interrupts()[0].clone();
    assert!(matches!(outcome.finished(), Err(Error::Paused { .. })));
    assert_eq!(pending.question::<Refund>().unwrap(), Refund { cents: 900 });

    expect_finished(graph.resume(Resume::answer(pending.id, Decision::Lower(500)), "t")).await;
    assert_eq!(get_state(&graph).await.values.n, 500);
}

#[tokio::test(start_paused = true)]
async fn concurrent_durable_tasks_receive_their_own_answers_in_any_order() {
    let calls = CallLog::default();
    let graph = new_graph()
        .node("tools", |_, rt| async move {
            let call_count = calls.record("tools") as u64;
            let run_tool = |name: &'static str, seconds| {
                rt.task(name, async move {
                    sleep_seconds(seconds).await;
                    Ok(format!("{name}={}", interrupt::<String>(name)?))
                })
            };
            let (a, b) = tokio::join!(run_tool("a", call_count % 2), run_tool("b", 1 - call_count % 2));
            Ok(Doc::update().log([a?, b?]))
        })
        .add_entry_edges(["tools"])
        .compile_with_memory();
    let interrupts = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts;
    assert_eq!([&interrupts[0].value, &interrupts[1].value], ["a", "b"]);

    assert_eq!(
        expect_paused(graph.resume(Resume::answer(interrupts[1].id, "2"), "t")).await.interrupts,
        interrupts[..1]
    );
    assert_eq!(expect_finished(graph.resume(Resume::answer(interrupts[0].id, "1"), "t")).await, ["a=1", "b=2"]);
}

#[tokio::test]
async fn duplicate_answer_is_not_applied_to_the_next_interrupt() {
    let graph = build_two_interrupt_graph();
    let q1 = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts[0].id;
    let pending = expect_paused(graph.resume(Resume::answer(q1, "a"), "t")).await.interrupts;

    assert_eq!(expect_resume_error(graph.resume(Resume::answer(q1, "a"), "t")).await, ResumeError::AlreadyAnswered(q1));
    assert_eq!(get_state(&graph).await.interrupts, pending);
    assert_eq!(expect_finished(graph.resume(Resume::value("b"), "t")).await, ["ab"]);
}

#[tokio::test]
async fn null_and_empty_answers_are_delivered_unchanged() {
    let interrupting_node = |_, _| async { Ok(append_log(interrupt::<Value>("?")?.to_string())) };
    for answer in [json!(null), json!({}), json!(false), json!(""), json!([]), json!(0)] {
        let graph = new_graph().node("ask", interrupting_node).add_entry_edges(["ask"]).compile_with_memory();
        expect_paused(graph.invoke(create_empty_update(), "t")).await;
        assert_eq!(expect_finished(graph.resume(Resume::value(&answer), "t")).await, [answer.to_string()]);
    }
}

#[tokio::test]
async fn resume_that_matches_no_interrupt_writes_nothing() {
    let graph = new_graph().add_interrupting_nodes(["a", "b"]).add_entry_edges(["a", "b"]).compile_with_memory();
    let unknown_id = Uuid::nil().into();
    for answer in [Resume::value("x"), Resume::answer(unknown_id, "x")] {
        assert_error_contains(graph.resume(answer, "t").await, "there is no thread `t`");
    }
    assert!(graph.get_state("t").await.unwrap().is_none());

    let interrupts = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts;
    let before = serde_json::to_value(get_state(&graph).await).unwrap();
    assert_eq!(expect_resume_error(graph.resume(Resume::value("x"), "t")).await, ResumeError::Ambiguous(2));
    let partly_unknown = Resume::answer(interrupts[0].id, "x").and(unknown_id, "x");
    assert_eq!(expect_resume_error(graph.resume(partly_unknown, "t")).await, ResumeError::UnknownInterrupt(unknown_id));
    assert_eq!(serde_json::to_value(get_state(&graph).await).unwrap(), before);

    expect_finished(graph.resume(interrupts.iter().map(|interrupt| (interrupt.id, "x")).collect(), "t")).await;
    let before = serde_json::to_value(get_state(&graph).await).unwrap();
    assert_eq!(
        expect_resume_error(graph.resume(Resume::answer(unknown_id, "x"), "t")).await,
        ResumeError::NothingAsked("t".into())
    );
    assert!(matches!(
        expect_resume_error(graph.resume(Resume::value("x"), "t")).await,
        ResumeError::AlreadyAnswered(_)
    ));
    assert_eq!(serde_json::to_value(get_state(&graph).await).unwrap(), before);
}

#[tokio::test]
async fn answer_of_the_wrong_type_leaves_the_interrupt_pending_at_any_depth() {
    let build_interrupting = || new_graph().add_interrupting_nodes(["a"]).add_entry_edges(["a"]);
    for graph in [
        build_interrupting().compile_with_memory(),
        new_graph()
            .subgraph("child", build_interrupting().compile_without_checkpointer())
            .add_entry_edges(["child"])
            .compile_with_memory(),
    ] {
        let interrupts = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts;
        let error = expect_resume_error(graph.resume(Resume::answer(interrupts[0].id, 7), "t")).await;
        assert!(matches!(error, ResumeError::InvalidAnswer { id, .. } if id == interrupts[0].id));

        let snapshot = get_state(&graph).await;
        assert_eq!((&snapshot.interrupts, snapshot.status), (&interrupts, Some(ThreadStatus::Paused)));
        assert_eq!(expect_finished(graph.resume(Resume::answer(interrupts[0].id, "ok"), "t")).await, ["a=ok"]);
    }
}

#[tokio::test]
async fn update_state_preserves_interrupts_and_earlier_answers() {
    let graph = build_two_interrupt_graph();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    let interrupts = expect_paused(graph.resume(Resume::value("a"), "t")).await.interrupts;
    graph.update_state(append_log("edit"), "t").await.unwrap();

    assert_eq!(get_state(&graph).await.interrupts, interrupts);
    let as_node = graph.update_state_as("ask", create_empty_update(), "t").await;
    assert!(matches!(as_node, Err(Error::Resume(ResumeError::QuestionsOpen(1)))));
    assert_eq!(expect_finished(graph.resume(Resume::answer(interrupts[0].id, "b"), "t")).await, ["edit", "ab"]);
}

#[tokio::test]
async fn finished_sibling_does_not_overwrite_a_state_update() {
    let graph = new_graph()
        .node("set", |_, _| async { Ok(append_log("set").n(1)) })
        .add_interrupting_nodes(["q"])
        .add_entry_edges(["q", "set"])
        .compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    graph.update_state(Doc::update().n(2), "t").await.unwrap();
    assert_eq!(expect_finished(graph.resume(Resume::value("x"), "t")).await, ["q=x", "set"]);
    assert_eq!(get_state(&graph).await.values.n, 2);
}

#[tokio::test]
async fn interrupt_cannot_be_caught_or_retried() {
    let calls = CallLog::default();
    let recorder = calls.clone();
    let graph = new_graph()
        .node("catches", |_, rt| async move {
            let retried = (0..3).find_map(|_| rt.interrupt::<String>("first").ok());
            Ok(append_log(retried.unwrap_or("swallowed".into())))
        })
        .node("wraps", |_, rt| async move {
            recorder.record("wraps");
            rt.interrupt::<String>("second").map(append_log).map_err(|_| NodeError::from("something else"))
        })
        .defaults(|node| node.retry(RetryPolicy::new(3)).on_error(|_, _, _| async { Ok(append_log("handled")) }))
        .add_entry_edges(["catches", "wraps"])
        .compile_with_memory();
    let paused = expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!((paused.interrupts.len(), paused.state.log.len(), calls.to_sorted_vec().len()), (2, 0, 1));

    let answers = paused.interrupts.iter().map(|interrupt| (interrupt.id, &interrupt.value)).collect();
    assert_eq!(expect_finished(graph.resume(answers, "t")).await, ["first", "second"]);
}

#[tokio::test]
async fn new_input_discards_interrupts_and_preserves_finished_writes() {
    let build_base = || build_chain(["done"]).add_interrupting_nodes(["q"]).add_entry_edges(["q"]);
    for graph in [
        build_base().compile_with_memory(),
        build_base().add_node_failing_once("bad").add_entry_edges(["bad"]).compile_with_memory(),
    ] {
        let _ = graph.invoke(append_log("in"), "t").await;
        let old_id = get_state(&graph).await.interrupts[0].id;
        let paused = expect_paused(graph.invoke(append_log("second"), "t")).await;

        assert_eq!(paused.state.log[..3], ["in", "done", "second"]);
        assert_eq!(paused.interrupts.len(), 1);
        assert_eq!(
            expect_resume_error(graph.resume(Resume::answer(old_id, "late"), "t")).await,
            ResumeError::UnknownInterrupt(old_id)
        );
    }
}

#[tokio::test]
async fn proceed_leaves_an_interrupt_pending_and_runs_nothing() {
    let calls = CallLog::default();
    let graph = calls.record_tasks(build_two_interrupt_graph());
    let interrupts = expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts;
    let paused = expect_paused(graph.proceed("t")).await;
    assert_eq!(
        (paused.reason, paused.interrupts, calls.to_sorted_vec().len()),
        (PauseReason::Interrupt, interrupts, 1)
    );
}

#[tokio::test]
async fn run_without_a_checkpointer_pauses_but_cannot_resume() {
    let graph = new_graph().add_interrupting_nodes(["a"]).add_entry_edges(["a"]).compile_without_checkpointer();
    assert_eq!(expect_paused(graph.invoke(create_empty_update(), ())).await.interrupts[0].value, "a");
    assert_error_contains(graph.resume(Resume::value("x"), ()).await, "`resume` needs a checkpointer");
}

#[tokio::test]
async fn breakpoints_pause_before_and_after_nodes_until_proceed() {
    let graph = build_chain(["a", "b", "c"]).interrupt_before(["a"]).interrupt_after(["b", "c"]).compile_with_memory();
    assert_eq!(expect_paused(graph.invoke(create_empty_update(), "t")).await.next, ["a"]);
    assert_eq!(expect_paused(graph.recover("t")).await.next, ["a"]);
    assert_eq!(expect_paused(graph.proceed("t")).await.next, ["c"]);
    assert_eq!(expect_finished(graph.proceed("t")).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn config_breakpoints_replace_graph_breakpoints_for_one_call() {
    let graph = build_chain(["a", "b", "c", "d"]).interrupt_before(["a", "d"]).compile_with_memory();
    assert_error_contains(
        graph.invoke(create_empty_update(), create_thread_config().with_interrupt_after(["bb"])).await,
        "did you mean `b`?",
    );
    assert_eq!(
        expect_paused(graph.invoke(create_empty_update(), create_thread_config().with_interrupt_before(["b", "c"])))
            .await
            .next,
        ["b"]
    );
    assert_eq!(expect_paused(graph.proceed("t")).await.next, ["d"]);
}

#[tokio::test]
async fn resuming_a_renamed_node_requires_an_alias() {
    let checkpointer = MemoryCheckpointer::new();
    expect_paused(
        new_graph()
            .add_interrupting_nodes(["old"])
            .add_entry_edges(["old"])
            .compile_with(&checkpointer)
            .invoke(create_empty_update(), "t"),
    )
    .await;
    // The payload is unchanged, so the answer still applies.
    let renamed_node = |_, _| async { Ok(append_log(format!("new={}", interrupt::<String>("old")?))) };
    let build_renamed = || new_graph().node("new", renamed_node).add_entry_edges(["new"]);
    assert_error_contains(
        build_renamed().compile_with(&checkpointer).resume(Resume::value("x"), "t").await,
        "pending task for `old`",
    );

    let aliased = build_renamed().configure("new", |node| node.alias("old")).compile_with(&checkpointer);
    assert_eq!(expect_finished(aliased.resume(Resume::value("x"), "t")).await, ["new=x"]);
}
