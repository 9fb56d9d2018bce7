//! Which stopped runs leave their thread recoverable, and when recovery gives up.

use std::assert_matches;

use superstep_core::{CancellationToken, Error, MemoryCheckpointer, RunnableConfig, ThreadStatus};
use tokio::runtime::Builder;

use crate::{fixtures::*, instrumented_backend::InstrumentedBackend};

#[test]
fn runtime_shutdown_abandons_the_thread_and_is_no_crash() {
    let checkpointer = MemoryCheckpointer::new();
    let gate = Gate::new();
    let graph = gate.build_echo().max_recoveries(0).compile_with(&checkpointer);
    for (index, mut builder) in [Builder::new_current_thread(), Builder::new_multi_thread()].into_iter().enumerate() {
        let runtime = builder.enable_all().build().unwrap();
        runtime.spawn(if index == 0 { graph.invoke(append_line("hi"), "t") } else { graph.recover("t").detached() });
        runtime.block_on(wait_until(async || gate.arrivals.get() > index));
        drop(runtime);
        assert_eq!(superstep_core::block_on(get_status(&graph, "t")), ThreadStatus::Abandoned);
    }
    gate.open();
    assert_eq!(expect_finished(superstep_core::block_on(graph.recover("t"))).lines, ["hi", "ok"]);
}

#[tokio::test]
async fn aborted_task_fails_the_thread() {
    let gate = Gate::new();
    let graph = gate.build_echo().compile_with(&MemoryCheckpointer::new());
    let run = tokio::spawn(graph.invoke(append_line("hi"), "t"));
    gate.wait_for_arrival().await;
    run.abort();
    run.await.unwrap_err();
    assert_eq!(get_status(&graph, "t").await, ThreadStatus::Failed);
}

#[tokio::test]
async fn recovery_gives_up_after_its_limit_and_proceed_retries() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let mut crashed_runs = Vec::new();
    for crash_count in 0..3 {
        let graph = gate.build_echo().max_recoveries(2).compile_with(&backend);
        let run = if crash_count == 0 { graph.invoke(append_line("hi"), "t") } else { graph.recover("t") };
        crashed_runs.push(tokio::spawn(run));
        wait_until(async || gate.arrivals.get() > crash_count).await;
        backend.expire_claim().await;
    }

    let graph = build_echo().max_recoveries(2).compile_with(&backend);
    let error = graph.recover("t").await.unwrap_err();
    assert_matches!(error, Error::RecoveryLimit { crash_count: 3, .. });
    let snapshot = graph.get_state("t").await.unwrap().unwrap();
    assert_eq!((snapshot.status, snapshot.error), (Some(ThreadStatus::Failed), Some(error.to_string())));
    assert_eq!(expect_finished(graph.proceed("t").await).lines, ["hi", "ok"]);
}

#[tokio::test]
async fn drains_do_not_count_towards_the_recovery_limit() {
    let graph = build_echo().max_recoveries(0).compile_with(&MemoryCheckpointer::new());
    let token = CancellationToken::new();
    token.cancel();
    let draining_config = RunnableConfig::thread("t").with_drain(token);
    graph.invoke(append_line("hi"), &draining_config).await.unwrap().paused().unwrap();
    assert!(graph.recover(&draining_config).await.unwrap().paused().is_some());
    assert_eq!(expect_finished(graph.recover("t").await).lines, ["hi", "ok"]);
}
