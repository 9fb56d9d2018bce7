//! Claims, leases and fencing, which give each thread a single writer.

use std::{future::pending, time::Duration};

use futures_util::{FutureExt, future::join_all};
use superstep_checkpoint::CheckpointError::{Busy, ClaimLost};
use superstep_core::{
    CancellationToken, ConfigError, Error, PauseReason, RunnableConfig, START, StateGraph, StreamMode, ThreadStatus,
};

use crate::{fixtures::*, instrumented_backend::InstrumentedBackend};

const LEASE: Duration = Duration::from_secs(1);
const MIN_LEASE: Duration = Duration::from_millis(100);

/// After this many renewals, the initial lease has certainly expired.
const RENEWAL_COUNT: usize = 6;

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_runs_on_one_thread_are_serialized() {
    let backend = InstrumentedBackend::default();
    let compile_graph = || {
        let reply_node = |chat: std::sync::Arc<Chat>, _| async move {
            tokio::task::yield_now().await;
            Ok(append_line(format!("re {}", chat.lines.last().ok_or("no input")?)))
        };
        StateGraph::new().node("reply", reply_node).edge(START, "reply").compile_with(&backend)
    };
    let processes = [compile_graph(), compile_graph(), compile_graph()];

    let runs = (0..30).map(|turn| tokio::spawn(processes[turn % 3].invoke(append_line(turn.to_string()), "t")));
    for run in join_all(runs).await {
        expect_finished(run.unwrap());
    }

    let lines = get_lines(&compile_graph(), "t").await;
    assert!(lines.chunks(2).all(|turn| turn[1] == format!("re {}", turn[0])), "{lines:?}");
    let mut turns: Vec<usize> = lines.iter().step_by(2).map(|line| line.parse().unwrap()).collect();
    turns.sort_unstable();
    assert_eq!(turns, Vec::from_iter(0..30));
}

#[tokio::test]
async fn call_that_exceeds_thread_wait_is_rejected_and_stores_nothing() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let local = gate.build_echo().compile_with(&backend);
    let remote = build_echo().compile_with(&backend);
    let first = tokio::spawn(local.invoke(append_line("first"), "t"));
    gate.wait_for_arrival().await;

    let short_wait_config = RunnableConfig::thread("t").with_thread_wait(Duration::from_millis(20));
    for (graph, config) in [
        (&local, create_no_wait_config("t")),
        (&remote, create_no_wait_config("t")),
        (&local, short_wait_config.clone()),
        (&remote, short_wait_config),
    ] {
        assert!(matches!(expect_checkpoint_error(graph.invoke(append_line("second"), config).await), Busy { .. }));
    }
    assert_eq!(get_status(&remote, "t").await, ThreadStatus::Running);

    gate.open();
    assert_eq!(expect_finished(first.await.unwrap()).lines, ["first", "ok"]);
}

#[tokio::test]
async fn run_that_loses_the_claim_race_reloads_and_retries() {
    let backend = InstrumentedBackend::default();
    let commit_blocker = backend.before_commit.write().await;
    let mut loser = build_echo().compile_with(&backend).invoke(append_line("loser"), "t");
    assert!((&mut loser).now_or_never().is_none());
    expect_finished(build_echo().compile_with(&backend.create_peer()).invoke(append_line("winner"), "t").await);

    drop(commit_blocker);
    assert_eq!(expect_finished(loser.await).lines, ["winner", "ok", "loser", "ok"]);
}

#[tokio::test]
async fn claim_is_renewed_during_a_long_node() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let run =
        tokio::spawn(gate.build_echo().claim_lease(LEASE).compile_with(&backend).invoke(append_line("first"), "t"));
    wait_until(async || backend.lock_state().renewals >= RENEWAL_COUNT).await;

    assert_eq!(get_status(&build_echo().compile_with(&backend), "t").await, ThreadStatus::Running);
    gate.open();
    expect_finished(run.await.unwrap());
}

#[tokio::test]
async fn claim_is_renewed_while_a_node_blocks_the_runtime() {
    let backend = InstrumentedBackend::default();
    let node_backend = backend.clone();
    let blocking_node = |_, _| async move {
        while node_backend.lock_state().renewals < RENEWAL_COUNT {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(append_line(format!("{:?}", get_status(&build_echo().compile_with(&node_backend), "t").await)))
    };
    let graph = StateGraph::<Chat>::new()
        .node("block", blocking_node)
        .edge(START, "block")
        .claim_lease(LEASE)
        .compile_with(&backend);

    assert_eq!(expect_finished(graph.invoke(append_line("first"), "t").await).lines, ["first", "Running"]);
}

#[tokio::test]
async fn claim_is_renewed_while_a_stream_is_not_polled() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let graph = gate.build_echo().claim_lease(LEASE).compile_with(&backend);
    let mut events = graph.stream(append_line("first"), "t", StreamMode::Values);
    events.next().await.unwrap().unwrap();
    wait_until(async || backend.lock_state().renewals >= RENEWAL_COUNT).await;
    assert_eq!(get_status(&graph, "t").await, ThreadStatus::Running);

    gate.open();
    while events.next().await.transpose().unwrap().is_some() {}
    assert_eq!(get_lines(&graph, "t").await, ["first", "ok"]);
}

#[tokio::test]
async fn dropped_run_releases_its_thread() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let mut run = gate.build_echo().compile_with(&backend).invoke(append_line("first"), "t");
    assert!((&mut run).now_or_never().is_none());
    drop(run);

    assert_eq!(
        expect_finished(build_echo().compile_with(&backend).proceed(create_no_wait_config("t")).await).lines,
        ["first", "ok"]
    );
}

#[tokio::test]
async fn unrenewed_claim_expires_and_stops_its_run() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    backend.lock_state().renewals_fail = true;
    let run =
        tokio::spawn(gate.build_echo().claim_lease(MIN_LEASE).compile_with(&backend).invoke(append_line("first"), "t"));

    assert!(matches!(expect_checkpoint_error(run.await.unwrap()), ClaimLost { .. }));
    let successor = build_echo().compile_with(&backend);
    assert_eq!(get_status(&successor, "t").await, ThreadStatus::Abandoned);
    assert_eq!(expect_finished(successor.recover("t").await).lines, ["first", "ok"]);
}

/// The node detects the stop first, because its durable task fails to start.
#[tokio::test]
async fn stop_detected_inside_a_node_is_not_reported_as_a_node_error() {
    for (lease_expires, has_handler) in [(true, false), (true, true), (false, false), (false, true)] {
        let backend = InstrumentedBackend::default();
        let cancel = CancellationToken::new();
        backend.lock_state().renewals_fail = lease_expires;
        let node_backend = backend.clone();
        let token = cancel.clone();
        let reply_node = move |_, rt: superstep_core::Runtime| async move {
            while lease_expires && node_backend.lock_state().renewals < RENEWAL_COUNT {
                std::thread::sleep(Duration::from_millis(10));
            }
            if !lease_expires {
                token.cancel();
            }
            Ok(append_line(rt.task("effect", async { Ok("too late".to_owned()) }).await?))
        };
        let graph = StateGraph::<Chat>::new().node("reply", reply_node).edge(START, "reply").claim_lease(MIN_LEASE);
        let graph = graph.configure("reply", |node| {
            if has_handler { node.on_error(|_, _, _| async { Ok(append_line("handled")) }) } else { node }
        });

        let result = graph
            .compile_with(&backend)
            .invoke(append_line("first"), RunnableConfig::thread("t").with_cancellation(cancel))
            .await;
        let successor = build_echo().compile_with(&backend.create_peer());
        match (lease_expires, result, get_status(&successor, "t").await) {
            (true, Err(Error::Checkpoint(ClaimLost { .. })), ThreadStatus::Abandoned) => {}
            (false, Err(Error::Cancelled), ThreadStatus::Failed) => {}
            other => panic!("{other:?}"),
        }
        assert_eq!(expect_finished(successor.proceed("t").await).lines, ["first", "ok"]);
    }
}

#[tokio::test]
async fn stale_claim_holder_commits_nothing() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let stale = gate.build_echo().compile_with(&backend);
    let run = tokio::spawn(stale.invoke(append_line("first"), "t"));
    gate.wait_for_arrival().await;
    backend.expire_claim().await;
    expect_finished(build_echo().compile_with(&backend.create_peer()).recover("t").await);

    gate.open();
    assert!(matches!(expect_checkpoint_error(run.await.unwrap()), ClaimLost { .. }));
    assert_eq!(backend.lock_state().commits, 1);
    assert_eq!(expect_finished(stale.invoke(append_line("second"), "t").await).lines, ["first", "ok", "second", "ok"]);
}

#[tokio::test]
async fn stale_claim_holder_cancels_its_tasks() {
    let backend = InstrumentedBackend::default();
    let dropped = [CancellationToken::new(), CancellationToken::new()];
    let create_pending_node = |dropped: CancellationToken| {
        |_, _| async move {
            let _guard = dropped.drop_guard();
            pending::<()>().await;
            Ok(())
        }
    };
    let build_two_entries = || StateGraph::<Chat>::new().edge(START, "a").edge(START, "b");
    let stale = build_two_entries()
        .node("a", create_pending_node(dropped[0].clone()))
        .node("b", create_pending_node(dropped[1].clone()))
        .claim_lease(LEASE);
    let run = tokio::spawn(stale.compile_with(&backend).invoke(append_line("first"), "t"));
    wait_until(async || backend.lock_state().renewals > 0).await;

    let successor = build_two_entries()
        .node("a", |_, _| async { Ok(append_line("a")) })
        .node("b", |_, _| async { Ok(append_line("b")) });
    let successor = successor.compile_with(&backend.create_peer());
    // A renewal can occur between the expiry and the takeover, so retry until the takeover succeeds.
    wait_until(async || {
        backend.expire_claim().await;
        successor.recover(create_no_wait_config("t")).await.is_ok()
    })
    .await;

    assert!(matches!(expect_checkpoint_error(run.await.unwrap()), ClaimLost { .. }));
    wait_until(async || dropped.iter().all(CancellationToken::is_cancelled)).await;
    assert_eq!(get_lines(&successor, "t").await, ["first", "a", "b"]);
}

#[tokio::test]
async fn run_whose_lease_expires_before_its_first_commit_returns_starts_no_node() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let commit_blocker = backend.after_commit.write().await;
    let mut delayed_run =
        gate.build_echo().claim_lease(MIN_LEASE).compile_with(&backend).invoke(append_line("first"), "t");
    assert!((&mut delayed_run).now_or_never().is_none());
    expect_finished(build_echo().compile_with(&backend.create_peer()).recover("t").await);

    drop(commit_blocker);
    gate.open();
    assert!(matches!(expect_checkpoint_error(delayed_run.await), ClaimLost { .. }));
    assert_eq!(gate.arrivals.get(), 0);
}

#[tokio::test]
async fn recover_requires_the_original_configurable_keys() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let config = RunnableConfig::thread("t").with_value("tenant_id", "acme");
    let _abandoned_run = tokio::spawn(gate.build_echo().compile_with(&backend).invoke(append_line("first"), &config));
    gate.wait_for_arrival().await;
    backend.expire_claim().await;

    let successor = build_echo().compile_with(&backend);
    let error = successor.recover("t").await.unwrap_err();
    assert!(matches!(&error, Error::Config(ConfigError::KeysNotRepeated(keys)) if keys == &["tenant_id"]));
    assert_eq!(expect_finished(successor.recover(&config).await).lines, ["first", "ok"]);
}

#[tokio::test]
async fn recover_stops_at_the_breakpoint_of_the_drained_run() {
    let backend = InstrumentedBackend::default();
    let drain = CancellationToken::new();
    let compile_graph = || {
        build_echo().node("send", |_, _| async { Ok(append_line("sent")) }).edge("reply", "send").compile_with(&backend)
    };
    drain.cancel();
    let config = RunnableConfig::thread("t").with_interrupt_before(["send"]).with_drain(drain);
    let drained = compile_graph().invoke(append_line("first"), config).await.unwrap().paused().unwrap();
    assert_eq!(
        (drained.reason, get_status(&compile_graph(), "t").await),
        (PauseReason::Drained, ThreadStatus::Abandoned)
    );

    for _ in 0..2 {
        let paused = compile_graph().recover("t").await.unwrap().paused().unwrap();
        assert_eq!(paused.reason, PauseReason::Breakpoint);
        assert_eq!(paused.state.lines, ["first", "ok"]);
    }
}
