//! Decides what a request does to a stored thread. These are pure functions of the request and the thread's state.

#[cfg(test)]
mod tests;

use foldhash::HashMap;
use superstep_checkpoint::{
    CheckpointError, CheckpointId, InterruptId, ThreadId, ThreadStatus,
    log::{RunStart, ThreadState},
};
use uuid::Uuid;

use super::request::Request;
use crate::{ConfigError, Error, NodeName, Result, Resume, ResumeError, State, recorder::Answer};

/// The point in the thread's history that a request applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StartPoint {
    /// The latest checkpoint.
    Latest,
    /// An earlier checkpoint. The run forks the thread there.
    Earlier(CheckpointId),
    /// The request repeats an idempotency key, and the work of the first call is still the thread's latest.
    Duplicate,
    /// The request repeats an idempotency key, and a later call replaced the work of the first call at this checkpoint.
    SupersededDuplicate(CheckpointId),
}

/// What a request does to the thread.
pub(super) enum StartPlan<'a, S: State> {
    /// Write nothing, and return the thread's current outcome.
    ReportOutcome,
    /// Discard the pending step, and run the graph on new input.
    ApplyInput(&'a S::Update),
    /// Record these answers, and run the pending step.
    Resume(Vec<Answer>),
    /// Pass all breakpoints that the thread is paused at, and run the pending step.
    Proceed,
    /// Run the pending step of a run that was abandoned or failed. Breakpoints that it reached still pause it.
    Continue {
        /// Whether to reuse the recursion limit and the breakpoints of that run.
        inherits_limits: bool,
    },
    /// Run the tasks of an earlier checkpoint again, on a new branch.
    Fork,
    /// Apply an update without running a node.
    UpdateState { update: &'a S::Update, as_node: Option<&'a NodeName> },
}

/// Selects the start point of `request`. `checkpoint_id` and `idempotency_key` come from the call's config.
pub(super) fn select_start_point<S: State>(
    latest: &ThreadState,
    request: &Request<S>,
    checkpoint_id: Option<CheckpointId>,
    idempotency_key: Option<Uuid>,
) -> StartPoint {
    if let Some(first_call) = idempotency_key.and_then(|key| latest.find_idempotent_call(key)) {
        return first_call.replaced_at.map_or(StartPoint::Duplicate, StartPoint::SupersededDuplicate);
    }
    let latest_id = latest.root.checkpoint.as_ref().map(|checkpoint| checkpoint.id);
    match (request, checkpoint_id) {
        (Request::Fork(id), _) => StartPoint::Earlier(*id),
        (_, Some(id)) if Some(id) != latest_id => StartPoint::Earlier(id),
        _ => StartPoint::Latest,
    }
}

/// Decides what `request` does. `thread_state` is the state of the thread at `start_point`.
pub(super) fn plan_start<'a, S: State>(
    thread: &ThreadId,
    thread_state: &ThreadState,
    request: &'a Request<S>,
    start_point: StartPoint,
) -> Result<StartPlan<'a, S>> {
    let status = get_end_status(thread_state);
    match (start_point, request) {
        (StartPoint::SupersededDuplicate(_), _) if thread_state.root.is_finished() => Ok(StartPlan::ReportOutcome),
        (StartPoint::SupersededDuplicate(_), _) => {
            let reason = "a later call replaced the work of the call with this idempotency key".to_owned();
            Err(Error::Unfinished { thread: thread.clone(), reason })
        }
        (StartPoint::Duplicate, Request::UpdateState { .. }) => Ok(StartPlan::ReportOutcome),
        (StartPoint::Duplicate, _) => match status {
            ThreadStatus::Idle | ThreadStatus::Paused => Ok(StartPlan::ReportOutcome),
            _ => Ok(StartPlan::Continue { inherits_limits: true }),
        },
        (_, Request::Invoke(input)) => Ok(StartPlan::ApplyInput(input)),
        (_, Request::UpdateState { update, as_node }) => {
            Ok(StartPlan::UpdateState { update, as_node: as_node.as_ref() })
        }
        (_, Request::Fork(_)) | (StartPoint::Earlier(_), Request::Proceed) => Ok(StartPlan::Fork),
        (StartPoint::Earlier(_), Request::Resume(_) | Request::Recover) => {
            let method = request.method_name();
            let message =
                format!("`{method}` applies to the latest checkpoint only; use `fork` to run from an earlier one");
            Err(ConfigError::invalid("checkpoint_id", message).into())
        }
        _ if thread_state.root.checkpoint.is_none() => Err(CheckpointError::NotFound { thread: thread.clone() }.into()),
        (_, Request::Resume(resume)) => Ok(StartPlan::Resume(match_answers(thread, thread_state, resume)?)),
        // An abandoned or failed run may have reached a breakpoint in a subgraph without reporting it to its caller. So
        // even `proceed` does not pass breakpoints in those cases.
        _ if status == ThreadStatus::Abandoned => Ok(StartPlan::Continue { inherits_limits: true }),
        _ if thread_state.root.is_finished() => Ok(StartPlan::ReportOutcome),
        (_, Request::Proceed) if status == ThreadStatus::Failed => Ok(StartPlan::Continue { inherits_limits: false }),
        (_, Request::Proceed) => Ok(StartPlan::Proceed),
        (_, Request::Recover) if status == ThreadStatus::Failed => {
            Err(Error::Unfinished { thread: thread.clone(), reason: thread_state.error.clone().unwrap_or_default() })
        }
        (_, Request::Recover) => Ok(StartPlan::ReportOutcome),
    }
}

/// Returns how the thread's latest run ended. The caller holds the thread, so a run that has not ended was abandoned.
pub(super) fn get_end_status(thread_state: &ThreadState) -> ThreadStatus {
    thread_state.end_status.unwrap_or(ThreadStatus::Abandoned)
}

/// Returns the id of the thread's only open interrupt, for an answer that has no id.
pub(super) fn find_only_open_interrupt(thread: &ThreadId, thread_state: &ThreadState) -> Result<InterruptId> {
    match &thread_state.root.collect_open_interrupts()[..] {
        [open] => Ok(open.interrupt.id),
        [] if thread_state.root.checkpoint.is_none() => {
            Err(CheckpointError::NotFound { thread: thread.clone() }.into())
        }
        [] if thread_state.run_start == Some(RunStart::Resume)
            && let Some(id) = thread_state.get_last_answered() =>
        {
            Err(ResumeError::AlreadyAnswered(id).into())
        }
        [] => Err(ResumeError::NothingAsked(thread.clone()).into()),
        several => Err(ResumeError::Ambiguous(several.len()).into()),
    }
}

/// Matches each answer of `resume` to an open interrupt.
fn match_answers(thread: &ThreadId, thread_state: &ThreadState, resume: &Resume) -> Result<Vec<Answer>> {
    if resume.answers.is_empty() {
        return Err(Error::Input("`resume` needs at least one answer; use `proceed` to continue without one".into()));
    }
    // An entry becomes `None` when it is answered, to detect a second answer in the same call.
    let open_interrupts = thread_state.root.collect_open_interrupts().into_iter();
    let mut open_by_id: HashMap<_, _> = open_interrupts.map(|open| (open.interrupt.id, Some(open))).collect();
    let has_open_interrupts = !open_by_id.is_empty();

    let mut answers = Vec::with_capacity(resume.answers.len());
    for answer in &resume.answers {
        let id = answer.interrupt_id.ok_or_else(|| ResumeError::NothingAsked(thread.clone()))?;
        let open = match open_by_id.get_mut(&id) {
            Some(entry) => entry.take().ok_or(ResumeError::AlreadyAnswered(id)),
            None if thread_state.was_answered(id) => Err(ResumeError::AlreadyAnswered(id)),
            None if has_open_interrupts => Err(ResumeError::UnknownInterrupt(id)),
            None => Err(ResumeError::NothingAsked(thread.clone())),
        }?;
        let value = answer.encoded.clone().map_err(|detail| ResumeError::InvalidAnswer { id, detail })?;
        answers.push(Answer { task: open.task, call_key: open.key, value });
    }
    Ok(answers)
}
