//! Runs one task, and reports its result to spans, callbacks, streams and the thread.

use std::sync::Arc;

use futures_util::{FutureExt, future::Either};
use superstep_checkpoint::{
    BoxError,
    log::{StoredInterrupt, SupersededPayload},
    value,
};
use tracing::{Instrument, field::Empty};

use super::{
    attempt::{Attempt, AttemptResult},
    policies::NodeCall,
};
use crate::{
    Activity, Error, Interrupt, NodeError, Observation, Origin, Payload, State, StreamMode, TaskStatus,
    catch_panic::catch_panic,
    compiled::CompiledGraph,
    context::{ContextCache, RunScope},
    engine::step::{PendingTask, TaskResult},
    recorder::TaskRecord,
    stream::{RawEvent, RawTaskEvent},
    task_position::TaskPosition,
};

/// One task, with references to everything that it needs to run.
pub(crate) struct TaskRunner<'a, S: State> {
    call: NodeCall<'a, S>,
}

impl<'a, S: State> TaskRunner<'a, S> {
    #[inline]
    pub(crate) fn new(
        graph: &'a CompiledGraph<S>,
        scope: &'a Arc<RunScope>,
        state: &'a Arc<S>,
        task: &'a PendingTask,
        position: TaskPosition,
    ) -> Self {
        let name = &graph.topology.nodes[task.node].name;
        let body = &graph.bodies[task.node];
        Self { call: NodeCall { name, body, scope, state, payload: task.payload.as_ref(), position } }
    }

    /// Runs the task, and adds the events that report its end to `end_events`.
    ///
    /// The caller sends those events after it has recorded the result.
    #[inline]
    pub(crate) fn run(
        &self,
        contexts: &mut ContextCache,
        end_events: &mut Vec<RawEvent>,
    ) -> impl Future<Output = TaskResult<S>> {
        let call = &self.call;
        if call.body.policies.is_configured() || call.scope.is_observed() {
            // Boxed, because this future is several times as large as the one of a plain task.
            return Either::Left(Box::pin(self.run_observed(contexts, end_events)));
        }
        let context = call.create_context(contexts, 1);
        Either::Right(Attempt::last(contexts, || call.start_node(context)).map(|result| self.to_task_result(result)))
    }

    async fn run_observed(&self, contexts: &mut ContextCache, end_events: &mut Vec<RawEvent>) -> TaskResult<S> {
        let NodeCall { name, scope, position, .. } = self.call;
        let span = tracing::info_span!(
            parent: &scope.span,
            "node",
            otel.name = %name,
            otel.status_code = Empty,
            error.type = Empty,
            langgraph_node = %name,
            langgraph_step = position.step,
        );
        let mut observation = Observation::start(&scope.config, Activity::Node, name, || Some(self.build_origin(1)));
        let (last_result, attempt_count) =
            self.call.run_with_policies(contexts, &mut observation).instrument(span.clone()).await;
        let result = self.to_task_result(last_result);
        match &result {
            TaskResult::Completed(_) => observation.end(),
            TaskResult::Paused(_) => observation.pause(),
            TaskResult::Failed(error) => {
                error.record_on_span(&span);
                observation.fail(error);
            }
        }
        if scope.streams_task_events() {
            self.build_end_events(&result, attempt_count, end_events);
        }
        result
    }

    /// Appends `result` to the thread, if the run has one. A result that cannot be recorded becomes a failure.
    pub(crate) fn record_result(&self, result: TaskResult<S>) -> TaskResult<S> {
        let NodeCall { name, scope, position, .. } = self.call;
        let Some(recorder) = &scope.recorder else { return result };
        match catch_panic(|| encode_task_result(&result)) {
            Ok(record) => match recorder.record_task_end(position, record) {
                Ok(()) => result,
                Err(error) => TaskResult::Failed(Box::new(error)),
            },
            Err(source) => {
                let error = Error::Write { path: scope.path.clone(), node: name.clone(), step: position.step, source };
                self.record_result(TaskResult::Failed(Box::new(error)))
            }
        }
    }

    #[inline]
    fn to_task_result(&self, last_result: AttemptResult<S>) -> TaskResult<S> {
        match last_result {
            AttemptResult::Completed(command) => TaskResult::Completed(command),
            AttemptResult::Paused(pause) => TaskResult::Paused(pause),
            AttemptResult::Failed(error) => TaskResult::Failed(Box::new(self.wrap_node_error(error))),
        }
    }

    /// Wraps `error` in [`Error::Node`]. An error of a subgraph that already names its location is returned unchanged,
    /// so that callers can match on it at any nesting depth.
    fn wrap_node_error(&self, error: NodeError) -> Error {
        let source = match error.into_inner().downcast::<Error>().map(|error| *error) {
            Ok(
                error @ (Error::Node { .. }
                | Error::Conflict { .. }
                | Error::Write { .. }
                | Error::RecursionLimit(_)
                | Error::TooDeep
                | Error::Checkpoint(_)
                | Error::StoredState { .. }
                | Error::StoredNode { .. }),
            ) => return error,
            Ok(error) => error.into(),
            Err(source) => source,
        };
        let NodeCall { name, scope, position, .. } = self.call;
        Error::Node { path: scope.path.clone(), node: name.clone(), step: position.step, source }
    }

    fn build_end_events(&self, result: &TaskResult<S>, attempt: u32, events: &mut Vec<RawEvent>) {
        let origin = self.build_origin(attempt);
        if let TaskResult::Completed(command) = result
            && self.call.scope.sinks.is_subscribed(StreamMode::Updates)
        {
            for update in &command.updates {
                events.push(RawEvent::Task(origin.clone(), RawTaskEvent::Update(Payload::from_update(update.clone()))));
            }
        }
        let status = match result {
            TaskResult::Completed(_) => TaskStatus::Finished,
            TaskResult::Paused(_) => TaskStatus::Paused,
            TaskResult::Failed(error) => TaskStatus::Failed(error.to_stored_message()),
        };
        events.push(RawEvent::Task(origin, RawTaskEvent::Ended(status)));
    }

    fn build_origin(&self, attempt: u32) -> Origin {
        let NodeCall { name, scope, position, .. } = self.call;
        let task_id = position.derive_task_id(scope.task_id_seed);
        Origin {
            path: scope.path.clone(),
            run_name: scope.get_run_name(),
            node: name.clone(),
            step: position.step,
            task_id,
            attempt,
        }
    }
}

fn encode_task_result<S: State>(result: &TaskResult<S>) -> Result<TaskRecord, BoxError> {
    match result {
        TaskResult::Completed(command) => Ok(TaskRecord::Finished(command.encode()?)),
        TaskResult::Failed(error) => Ok(TaskRecord::Failed(error.to_stored_message())),
        TaskResult::Paused(pause) => {
            let mut interrupts = Vec::with_capacity(pause.interrupts.len());
            for raised in &pause.interrupts {
                let Interrupt { id, value, supersedes, .. } = &raised.interrupt;
                let mut stored = StoredInterrupt::new(*id, value::encode(value)?);
                if let Some(earlier) = supersedes {
                    stored.supersedes =
                        Some(SupersededPayload { id: earlier.id, payload: value::encode(&earlier.value)? });
                }
                interrupts.push((raised.call_key.clone(), stored));
            }
            Ok(TaskRecord::Paused(interrupts))
        }
    }
}
