//! A request that is sent twice takes effect once.

use std::{assert_matches, collections::HashMap};

use futures_util::{FutureExt, future::join_all};
use superstep_checkpoint::CheckpointError;
use superstep_core::{Error, Resume, ResumeError, RunnableConfig, START, StateGraph};
use uuid::Uuid;

use crate::{
    fixtures::*,
    instrumented_backend::{FaultKind, InstrumentedBackend},
};

fn create_keyed_config(key: &str) -> RunnableConfig {
    RunnableConfig::thread("t").with_idempotency_key(key)
}

fn build_payment_graph(payments: &Counter, gate: &Gate) -> StateGraph<Chat> {
    let payments = payments.clone();
    let gate = gate.clone();
    let pay = |_, rt: superstep_core::Runtime| async move {
        rt.interrupt::<bool>("Pay?")?;
        payments.increment();
        gate.wait_until_open().await;
        Ok(append_line("paid"))
    };
    StateGraph::new().node("pay", pay).edge(START, "pay")
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_duplicate_answers_run_the_node_once() {
    let backend = InstrumentedBackend::default();
    let payments = Counter::default();
    let gate = Gate::new();
    gate.open();
    let processes = [
        build_payment_graph(&payments, &gate).compile_with(&backend),
        build_payment_graph(&payments, &gate).compile_with(&backend),
    ];
    let id = processes[0].invoke(append_line("order"), "t").await.unwrap().interrupts()[0].id;

    let calls = (0..8).map(|n| tokio::spawn(processes[n % 2].resume(Resume::answer(id, true), "t")));
    let errors: Vec<_> = join_all(calls).await.into_iter().filter_map(|reply| reply.unwrap().err()).collect();

    assert_eq!((payments.get(), errors.len()), (1, 7));
    assert!(errors.iter().all(|error| matches!(error, Error::Resume(ResumeError::AlreadyAnswered(_)))));
}

#[tokio::test]
async fn failed_commit_is_not_confused_with_an_identical_commit_of_another_process() {
    let backend = InstrumentedBackend::default();
    let payments = Counter::default();
    let gate = Gate::new();
    let failing_graph = build_payment_graph(&payments, &gate).compile_with(&backend);
    let answer =
        Resume::answer(failing_graph.invoke(append_line("order"), "t").await.unwrap().interrupts()[0].id, true);
    let config = RunnableConfig::thread("t").with_run_id(Uuid::from_u128(7));

    backend.fail_call(2, false, FaultKind::Transient);
    let commit_blocker = backend.after_commit.write().await;
    let mut retrying = failing_graph.resume(answer.clone(), &config);
    assert!((&mut retrying).now_or_never().is_none());
    let competing_run = tokio::spawn(
        build_payment_graph(&payments, &gate).compile_with(&backend.create_peer()).resume(answer, &config),
    );
    gate.wait_for_arrival().await;
    drop(commit_blocker);

    tokio::select! {
        result = retrying => assert!(matches!(expect_checkpoint_error(result), CheckpointError::ClaimLost { .. })),
        () = wait_until(async || payments.get() > 1) => panic!("both callers paid"),
    }
    gate.open();
    assert_eq!(expect_finished(competing_run.await.unwrap()).lines, ["order", "paid"]);
}

#[tokio::test]
async fn commit_pruned_before_its_retry_is_stored_once() {
    let backend = InstrumentedBackend::default();
    let graph = build_echo().compile_with(&backend);
    expect_finished(graph.invoke(append_line("first"), "t").await);

    backend.fail_call(2, true, FaultKind::Transient);
    let commit_blocker = backend.after_commit.write().await;
    let mut retrying = graph.invoke(append_line("second"), "t");
    assert!((&mut retrying).now_or_never().is_none());
    graph.threads().unwrap().prune("t", 1).await.unwrap();
    drop(commit_blocker);

    assert_eq!(expect_finished(retrying.await).lines, ["first", "ok", "second", "ok"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_with_one_idempotency_key_run_once_and_all_return_the_outcome() {
    let backend = InstrumentedBackend::default();
    let processes = [build_echo().compile_with(&backend), build_echo().compile_with(&backend)];

    let calls = (0..8).map(|n| tokio::spawn(processes[n % 2].invoke(append_line("first"), create_keyed_config("a"))));
    for reply in join_all(calls).await {
        assert_eq!(expect_finished(reply.unwrap()).lines, ["first", "ok"]);
    }

    expect_finished(processes[0].invoke(append_line("second"), create_keyed_config("b")).await);
    assert_eq!(
        expect_finished(processes[1].invoke(append_line("first"), create_keyed_config("a")).await).lines,
        ["first", "ok"]
    );
    assert_eq!(get_lines(&processes[1], "t").await, ["first", "ok", "second", "ok"]);
}

#[tokio::test]
async fn repeated_key_completes_the_run_of_a_crashed_process() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let _abandoned_run =
        tokio::spawn(gate.build_echo().compile_with(&backend).invoke(append_line("first"), create_keyed_config("a")));
    gate.wait_for_arrival().await;
    backend.expire_claim().await;

    assert_eq!(
        expect_finished(
            build_echo().compile_with(&backend).invoke(append_line("first"), create_keyed_config("a")).await
        )
        .lines,
        ["first", "ok"]
    );
}

#[tokio::test]
async fn idempotency_key_is_retained_after_its_run_is_pruned() {
    let backend = InstrumentedBackend::default();
    let graph = build_echo().compile_with(&backend);
    expect_finished(graph.invoke(append_line("first"), create_keyed_config("a")).await);
    expect_finished(graph.invoke(append_line("second"), create_keyed_config("b")).await);
    graph.threads().unwrap().prune("t", 1).await.unwrap();

    let repeated = build_echo().compile_with(&backend).invoke(append_line("first"), create_keyed_config("a")).await;
    assert!(matches!(repeated, Err(Error::UnknownCheckpoint { .. })));
    assert_eq!(get_lines(&graph, "t").await, ["first", "ok", "second", "ok"]);
}

#[tokio::test]
async fn key_reused_for_a_different_request_is_an_error() {
    let gate = Gate::new();
    gate.open();
    let graph = build_payment_graph(&Counter::default(), &gate).compile_with(&InstrumentedBackend::default());
    let config = create_keyed_config("a");
    let checkpoint_id = graph.invoke(append_line("first"), &config).await.unwrap().checkpoint_id().unwrap();
    graph.update_state(append_line("edit"), create_keyed_config("b")).await.unwrap();
    expect_finished(graph.resume(Resume::value(true), create_keyed_config("c")).await);
    graph.threads().unwrap().prune("t", 1).await.unwrap();

    let errors = [
        graph.invoke(append_line("second"), &config).await.err(),
        graph.invoke(append_line("first"), config.clone().with_checkpoint_id(checkpoint_id)).await.err(),
        graph.resume(Resume::value(true), &config).await.err(),
        graph.proceed(&config).await.err(),
        graph.update_state(append_line("first"), &config).await.err(),
        graph.update_state(append_line("other edit"), create_keyed_config("b")).await.err(),
        graph.update_state_as("pay", append_line("edit"), create_keyed_config("b")).await.err(),
        graph.resume(Resume::value(false), create_keyed_config("c")).await.err(),
    ];
    for (index, error) in errors.into_iter().enumerate() {
        assert_matches!(error, Some(Error::KeyReused { .. }), "call {index}");
    }
    graph.update_state(append_line("edit"), create_keyed_config("b")).await.unwrap();
    let repeated = graph.resume(Resume::value(true), create_keyed_config("c")).await;
    assert_eq!(expect_finished(repeated).lines, ["first", "edit", "paid"]);
}

#[tokio::test]
async fn order_of_map_entries_does_not_make_a_request_different() {
    let call_count = Counter::default();
    let node_call_count = call_count.clone();
    let count_call = |_: HashMap<String, u8>, _| async move { Ok(node_call_count.increment()) };
    let workflow =
        StateGraph::new().checkpointer(InstrumentedBackend::default()).entrypoint("count", count_call).unwrap();
    for _ in 0..3 {
        // Each `HashMap` has its own random iteration order.
        let input: HashMap<_, _> = (0..50u8).map(|number| (number.to_string(), number)).collect();
        workflow.invoke(input, create_keyed_config("a")).await.unwrap().returned().unwrap();
    }
    assert_eq!(call_count.get(), 1);
}
