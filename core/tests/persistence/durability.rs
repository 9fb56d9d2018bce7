//! `Durability` modes, which decide when a run waits for its commits.

use std::time::Duration;

use superstep_checkpoint::CheckpointError;
use superstep_core::{Durability, END, RunnableConfig, START, State, StateGraph};

use crate::{
    fixtures::*,
    instrumented_backend::{FaultKind, InstrumentedBackend},
};

const STEP_COUNT: usize = 200;

#[derive(State, Clone, Default)]
struct Count {
    #[reduce(sum)]
    steps: usize,
}

/// Builds a loop of `STEP_COUNT` steps, each of which waits at `gate` and increments `runs`.
fn build_counting_loop(runs: &Counter, gate: &Gate) -> StateGraph<Count> {
    let runs = runs.clone();
    let gate = gate.clone();
    let step = |_, _| async move {
        gate.wait_until_open().await;
        tokio::task::yield_now().await;
        runs.increment();
        Ok(Count::update().steps(1))
    };
    let graph = StateGraph::<Count>::new().node("step", step).edge(START, "step").claim_lease(LONG_LEASE);
    graph.route("step", |count, _| if count.steps < STEP_COUNT { "step" } else { END })
}

fn create_config(durability: Durability) -> RunnableConfig {
    RunnableConfig::thread("t").with_durability(durability).with_recursion_limit(1000)
}

/// Returns how many steps a run executes while its commits are blocked, and its total number of commits.
async fn count_unsaved_steps_and_commits(durability: Durability) -> (usize, usize) {
    let backend = InstrumentedBackend::default();
    let runs = Counter::default();
    let gate = Gate::new();
    let run = tokio::spawn(
        build_counting_loop(&runs, &gate).compile_with(&backend).invoke(Count::update(), create_config(durability)),
    );
    gate.wait_for_arrival().await;
    let commit_blocker = backend.before_commit.write().await;
    gate.open();
    // The paused clock advances only when every task is blocked.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let unsaved_step_count = runs.get();
    assert!(!run.is_finished(), "the run returned before it was stored");

    drop(commit_blocker);
    expect_finished(run.await.unwrap());
    let stored =
        build_counting_loop(&runs, &gate).compile_with(&backend).get_state_history("t").to_vec().await.unwrap();
    assert_eq!((stored[0].values.steps, stored.len()), (STEP_COUNT, STEP_COUNT + 2));
    (unsaved_step_count, backend.lock_state().commits)
}

#[tokio::test(start_paused = true)]
async fn sync_mode_commits_each_step_before_the_next() {
    assert_eq!(count_unsaved_steps_and_commits(Durability::Sync).await, (1, STEP_COUNT + 1));
}

#[tokio::test(start_paused = true)]
async fn async_mode_bounds_the_number_of_unsaved_steps() {
    let (unsaved_step_count, _) = count_unsaved_steps_and_commits(Durability::Async).await;
    assert!((2..=64).contains(&unsaved_step_count), "{unsaved_step_count}");
}

#[tokio::test(start_paused = true)]
async fn exit_mode_commits_only_at_the_start_and_the_end() {
    assert_eq!(count_unsaved_steps_and_commits(Durability::Exit).await, (STEP_COUNT, 2));
}

#[tokio::test(start_paused = true)]
async fn failed_commit_fails_the_run_and_repeats_only_the_steps_that_the_mode_allows() {
    for (durability, failing_commit, max_repeated_steps) in
        [(Durability::Sync, 5, 1), (Durability::Async, 5, 64), (Durability::Exit, 2, STEP_COUNT)]
    {
        let backend = InstrumentedBackend::default();
        let runs = Counter::default();
        let gate = Gate::new();
        gate.open();
        backend.fail_call(1 + failing_commit, false, FaultKind::Rejection);
        let graph = build_counting_loop(&runs, &gate).compile_with(&backend);

        let error = expect_checkpoint_error(graph.invoke(Count::update(), create_config(durability)).await);
        assert!(matches!(error, CheckpointError::Backend { .. }), "{durability:?}: {error}");
        let no_wait_config = create_config(durability).with_thread_wait(Duration::ZERO);
        assert_eq!(expect_finished(graph.proceed(no_wait_config).await).steps, STEP_COUNT);
        assert!(
            (STEP_COUNT + 1..=STEP_COUNT + max_repeated_steps).contains(&runs.get()),
            "{durability:?}: {}",
            runs.get()
        );
    }
}

#[tokio::test]
async fn finished_task_is_saved_while_a_sibling_is_still_running() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let quick_runs = Counter::default();
    let add_quick_node = |graph: StateGraph<Chat>| {
        let runs = quick_runs.clone();
        graph
            .node("quick", |_, _| async move { Ok(append_line(format!("quick {}", runs.increment()))) })
            .edge(START, "quick")
    };
    let _abandoned_run =
        tokio::spawn(add_quick_node(gate.build_echo()).compile_with(&backend).invoke(append_line("first"), "t"));
    wait_until(async || backend.lock_state().commits == 2).await;
    backend.expire_claim().await;

    let mut lines =
        expect_finished(add_quick_node(build_echo()).compile_with(&backend).recover("t").await).lines.clone();
    lines.sort();
    assert_eq!(lines, ["first", "ok", "quick 1"]);
}
