//! A worker process. It runs the threads that it is assigned to completion, in competition with the other workers.

use std::{env, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use superstep::{
    Error, Event, Graph, Outcome, ResumeError, Run, RunnableConfig, StreamMode, ThreadId, ThreadStatus,
    checkpoint::CheckpointError,
};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use xtask::test_database::Location;

use crate::{
    observer::{CommitObserver, ObservedCheckpointer},
    report::Report,
    workload::{self, Order, TURN_COUNT},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerConfig {
    pub(crate) location: Location,
    pub(crate) lease: Duration,
    pub(crate) break_fence: bool,
}

impl WorkerConfig {
    /// This program runs as a worker if this variable holds a config as JSON. The config is not passed as an argument
    /// because it contains the database's password.
    pub(crate) const ENVIRONMENT_VARIABLE: &str = "XTASK_CRASH_WORKER";

    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let Ok(config_json) = env::var(Self::ENVIRONMENT_VARIABLE) else { return Ok(None) };
        Ok(Some(serde_json::from_str(&config_json)?))
    }
}

/// Reads one list of thread ids per line from standard input, and runs those threads concurrently.
pub(crate) async fn run_worker(config: WorkerConfig) -> Result<()> {
    let backend = config.location.connect().await?.checkpointer().await?.context("the backend has no checkpointer")?;
    let observer = CommitObserver::enabled();
    let checkpointer = ObservedCheckpointer { backend, observer: observer.clone(), break_fence: config.break_fence };
    let graph = workload::build_graph(&observer)?.checkpointer(checkpointer).claim_lease(config.lease).compile()?;
    let mut assignments = BufReader::new(stdin()).lines();
    while let Some(line) = assignments.next_line().await? {
        let threads: Vec<ThreadId> = serde_json::from_str(&line)?;
        let results = join_all(threads.iter().map(|thread| run_all_turns(&graph, &observer, thread))).await;
        for (thread, result) in threads.into_iter().zip(results) {
            if let Err(error) = result {
                Report::CallFailed { thread, error: error.to_string() }.send();
            }
        }
        Report::RoundFinished.send();
    }
    Ok(())
}

/// Repeats the input of each turn until that turn has finished, as a client with retries would.
pub(crate) async fn run_all_turns(
    graph: &Graph<Order>,
    observer: &CommitObserver,
    thread: &ThreadId,
) -> superstep::Result<()> {
    let mut turn = 0;
    while turn < TURN_COUNT {
        match advance_turn(graph, observer, thread, turn).await {
            Ok(TurnStatus::Finished) => turn += 1,
            Ok(TurnStatus::Resumed) => {}
            Err(error) if is_retryable(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Whether competition with another worker or an injected fault explains `error`.
fn is_retryable(error: &Error) -> bool {
    matches!(
        error,
        Error::Resume(ResumeError::AlreadyAnswered(_))
            | Error::Checkpoint(
                CheckpointError::Busy { .. } | CheckpointError::ClaimLost { .. } | CheckpointError::Unavailable { .. }
            )
    )
}

enum TurnStatus {
    Finished,
    /// The turn was paused and has been resumed. Only a repeated request shows whether it has finished.
    Resumed,
}

/// Sends the input of `turn` with its idempotency key, and answers the interrupts if the run pauses.
async fn advance_turn(
    graph: &Graph<Order>,
    observer: &CommitObserver,
    thread: &ThreadId,
    turn: u32,
) -> superstep::Result<TurnStatus> {
    // An abandoned run is taken over either by `recover` or by the repeated request. Both are tested, at random.
    if fastrand::bool()
        && let Some(thread_info) = graph.threads()?.get(thread).await?
        && thread_info.status != ThreadStatus::Idle
    {
        drop(observe_run(graph.recover(thread), observer, thread).await?);
    }
    let config = RunnableConfig::thread(thread).with_idempotency_key(turn.to_string());
    let outcome = observe_run(graph.invoke(Order::update().turn(1), config), observer, thread).await?;
    let Some(paused) = outcome.paused() else { return Ok(TurnStatus::Finished) };
    drop(observe_run(graph.resume(workload::answer_interrupts(&paused.interrupts), thread), observer, thread).await?);
    Ok(TurnStatus::Resumed)
}

/// Streams `run` to its outcome, and reports each result token that appears in a streamed state.
async fn observe_run(
    run: Run<Order>,
    observer: &CommitObserver,
    thread: &ThreadId,
) -> superstep::Result<Outcome<Order>> {
    let mut events = run.stream(StreamMode::Values);
    let mut reported_count = 0;
    while let Some(event) = events.next().await {
        match event? {
            Event::Values { state, .. } => {
                for token in state.tokens.iter().skip(reported_count) {
                    observer.report_returned_result(thread, token);
                }
                reported_count = state.tokens.len();
            }
            Event::Done(outcome) => return Ok(outcome),
            _ => {}
        }
    }
    Err(Error::Misuse("the stream ended with no outcome".into()))
}
