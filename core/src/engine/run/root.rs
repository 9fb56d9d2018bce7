//! A root run. It holds the claim on its thread from its first commit to its last, however it ends.

use std::{any::Any, sync::Arc};

use superstep_checkpoint::{CheckpointError, ThreadId, ThreadStatus, log::Journal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    cancellation::run_until_stopped,
    driver::Driver,
    request::Request,
    run_record::hash_idempotency_key,
    start::{StartResult, start_run},
    start_plan::find_only_open_interrupt,
    validate::ValidatedCall,
};
use crate::{
    Error, Outcome, PauseReason, Result, RunnableConfig, State,
    engine::{
        record::CheckpointBuilder,
        step::{GraphRole, StepMachine},
    },
    recorder::Recorder,
    runtime_shutdown::is_runtime_shutting_down,
};

/// Cleans up if the future of the run is dropped: cancels the run's background work, and releases its thread.
struct RunGuard {
    stop_token: Option<CancellationToken>,
    recorder: Option<Recorder>,
    caller_token: Option<CancellationToken>,
}

impl RunGuard {
    fn is_cancelled_by_caller(&self) -> bool {
        self.caller_token.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// Returns the status and the error message that the thread stores for a run with this `result`.
    fn get_final_status<S>(&self, result: &Result<Outcome<S>>) -> (ThreadStatus, Option<String>) {
        match result {
            Ok(Outcome::Finished(_)) => (ThreadStatus::Idle, None),
            Ok(Outcome::Paused(paused)) if paused.reason == PauseReason::Drained => (ThreadStatus::Abandoned, None),
            Ok(Outcome::Paused(_)) => (ThreadStatus::Paused, None),
            // In these two cases the work itself did not fail, so the thread must stay eligible for recovery. A runtime
            // that shuts down can cancel the tasks, timers and connections of a run before it drops the run.
            Err(Error::Checkpoint(CheckpointError::ClaimLost { .. })) => (ThreadStatus::Abandoned, None),
            Err(_) if !self.is_cancelled_by_caller() && is_runtime_shutting_down() => (ThreadStatus::Abandoned, None),
            Err(error) => (ThreadStatus::Failed, Some(error.to_stored_message())),
        }
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        if let Some(stop_token) = &self.stop_token {
            stop_token.cancel();
        }
        if let Some(recorder) = self.recorder.take() {
            let (status, error) = self.get_final_status::<()>(&Err(Error::Cancelled));
            recorder.abort(status, error);
        }
    }
}

/// Runs a call that is not a subgraph of another run.
pub(super) async fn run_root<S: State>(call: ValidatedCall<S>, request: Request<S>) -> Result<Outcome<S>> {
    let stop_token = call.scope.stop_token.clone();
    let caller_token = call.local.cancellation.clone();
    let deadline = call.local.deadline;
    let mut guard = RunGuard { stop_token: Some(stop_token.clone()), recorder: None, caller_token };
    // The driver lives outside the cancellable future, because its state is cached even if the run is cancelled.
    let mut driver = None;
    let run = async {
        let start_result = match &call.graph.journal {
            Some(journal) => Box::pin(claim_thread(&call, journal, request, &mut guard)).await?,
            None => start_without_thread(call, request)?,
        };
        match start_result {
            StartResult::Unchanged(outcome) => Ok(outcome),
            StartResult::Updated(updated_driver, outcome) => {
                driver = Some(updated_driver);
                Ok(outcome)
            }
            StartResult::Started(started_driver) => driver.insert(started_driver).run().await,
            StartResult::Failed(_, error) => Err(*error),
        }
    };
    let mut result = run_until_stopped(run, Some(&stop_token), deadline).await;

    // A node can notice the cancellation before the driver does, when a durable task fails to start.
    if matches!(result, Err(Error::Node { .. })) && stop_token.is_cancelled() {
        result = Err(Error::Cancelled);
    }
    if matches!(result, Err(Error::Cancelled | Error::Deadline(_) | Error::Checkpoint(_))) {
        // Only the caller's token and the loss of the claim cancel `stop_token` while the run is in progress.
        let is_claim_lost = stop_token.is_cancelled() && !guard.is_cancelled_by_caller();
        if is_claim_lost && let Some(recorder) = &guard.recorder {
            result = Err(CheckpointError::ClaimLost { thread: recorder.thread().clone() }.into());
        }
        stop_token.cancel();
    }
    // In all other cases, detached background work may outlive the run.
    guard.stop_token = None;

    let invalid_answer = driver.as_mut().and_then(|driver| driver.take_invalid_answer());
    if let Some(recorder) = &guard.recorder {
        let (status, error) = guard.get_final_status(&result);
        let state = driver.and_then(|driver| driver.into_machine().into_checkpointed_state());
        let close_result = recorder.close(status, error, state.map(|state| state as Arc<dyn Any + Send + Sync>)).await;
        guard.recorder = None;
        // If the run itself failed, its error is more informative than the failure to record it.
        if result.is_ok() {
            close_result?;
        }
    }
    match invalid_answer {
        Some(error) if result.is_ok() => Err(error.into()),
        _ => result,
    }
}

/// Starts a run of a graph that has no checkpointer.
fn start_without_thread<S: State>(call: ValidatedCall<S>, request: Request<S>) -> Result<StartResult<S>> {
    if call.local.checkpoint_id.is_some() {
        return Err(Error::NoCheckpointer("checkpoint_id"));
    }
    if call.local.idempotency_key.is_some() {
        return Err(Error::NoCheckpointer("idempotency_key"));
    }
    let Request::Invoke(input) = request else { return Err(Error::NoCheckpointer(request.method_name())) };
    let machine = StepMachine::new(call.graph.topology.clone(), call.machine_options(GraphRole::Root), Arc::default());
    let mut driver = Box::new(Driver::new(call.graph, call.scope, machine, CheckpointBuilder::new()));
    driver.accept_input(input)?;
    driver.update_stop_reason()?;
    Ok(StartResult::Started(driver))
}

/// Waits until no other run holds the thread, and claims it with the run's first commit.
async fn claim_thread<S: State>(
    call: &ValidatedCall<S>,
    journal: &Arc<Journal>,
    mut request: Request<S>,
    guard: &mut RunGuard,
) -> Result<StartResult<S>> {
    let thread = call.scope.config.require_thread_id()?;
    let start_time = Instant::now();
    let timeout = call.scope.config.settings().thread_wait.unwrap_or(RunnableConfig::DEFAULT_THREAD_WAIT);
    // The digest is of the request as it was sent, so it precedes the assignment of an interrupt id.
    let request_digest = match call.local.idempotency_key {
        Some(_) => Some(request.compute_digest(call.local.checkpoint_id)?),
        None => None,
    };
    assign_missing_interrupt_id(call, journal, thread, &mut request).await?;
    loop {
        let locked = journal.lock_thread(thread, start_time, timeout).await?;
        let start_result = start_run(call, &request, request_digest, locked).await?;
        guard.recorder = match &start_result {
            StartResult::Started(driver) | StartResult::Updated(driver, _) => driver.recorder().cloned(),
            StartResult::Failed(recorder, _) => Some(recorder.clone()),
            StartResult::Unchanged(_) => None,
        };
        let Some(recorder) = &guard.recorder else { return Ok(start_result) };
        match recorder.flush().await {
            Ok(()) => return Ok(start_result),
            // Another process claimed the thread between the read and the commit. Nothing was stored, so try again.
            Err(CheckpointError::Conflict { thread }) => {
                guard.recorder = None;
                if start_time.elapsed() >= timeout {
                    return Err(CheckpointError::Busy { thread, waited: timeout }.into());
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Binds an answer without an id to the interrupt that is open now.
///
/// This happens before the call waits for the thread, because another interrupt could open during the wait.
async fn assign_missing_interrupt_id<S: State>(
    call: &ValidatedCall<S>,
    journal: &Journal,
    thread: &ThreadId,
    request: &mut Request<S>,
) -> Result<()> {
    let Request::Resume(resume) = request else { return Ok(()) };
    let Some(answer) = resume.answers.iter_mut().find(|answer| answer.interrupt_id.is_none()) else { return Ok(()) };
    let thread_state = journal.load_thread(thread).await?.state;
    let is_duplicate =
        hash_idempotency_key(&call.local).is_some_and(|key| thread_state.find_idempotent_call(key).is_some());
    if !is_duplicate {
        answer.interrupt_id = Some(find_only_open_interrupt(thread, &thread_state)?);
    }
    Ok(())
}
