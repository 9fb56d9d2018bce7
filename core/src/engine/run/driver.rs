//! The loop of a run. It carries out the decisions of the step machine: runs tasks, saves checkpoints and sends events.

use std::sync::Arc;

use superstep_checkpoint::{
    ThreadStatus,
    log::{CheckpointSource, GraphState},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, FieldError, Finished, Interrupt, Outcome, PauseReason, Paused, Payload, Result, ResumeError, State,
    StreamMode, TaskStatus,
    compiled::{CompiledGraph, NodeId},
    context::{ContextCache, Pause, RunScope},
    engine::{
        record::{CheckpointBuilder, decode_interrupts, restore_task_results},
        step::{IncompleteStep, RejectedWrites, RunnableTasks, StepMachine, StopReason, TaskResult},
        task::{GraphRoutes, ParallelStep, TaskRunner, TimeSlice, run_parallel_step},
    },
    recorder::{Recorder, TaskRecord},
    state::OutputSerializer,
    stored_state::to_stored_state_error,
    stream::{RawEvent, RawTaskEvent},
};

/// Drives one run of one graph. The same driver serves `invoke`, `stream`, `batch`, resumes and subgraphs.
///
/// The futures of rare paths are boxed, to keep the future of the loop small.
pub(super) struct Driver<S: State> {
    graph: Arc<CompiledGraph<S>>,
    scope: Arc<RunScope>,
    machine: StepMachine<S>,
    checkpoints: CheckpointBuilder,
    /// Why the run stops at the current checkpoint, if it does.
    stop_reason: Option<StopReason>,
    /// Events that are sent after what they report has been saved.
    pending_events: Vec<RawEvent>,
    /// For routes, and for tasks that run inline.
    contexts: ContextCache,
    /// Set if a task paused again because its answer had the wrong type.
    invalid_answer: Option<ResumeError>,
}

impl<S: State> Driver<S> {
    pub(super) fn new(
        graph: Arc<CompiledGraph<S>>,
        scope: RunScope,
        machine: StepMachine<S>,
        checkpoints: CheckpointBuilder,
    ) -> Self {
        Self {
            graph,
            scope: Arc::new(scope),
            machine,
            checkpoints,
            stop_reason: None,
            pending_events: Vec::new(),
            contexts: ContextCache::default(),
            invalid_answer: None,
        }
    }

    /// Runs steps until the graph finishes, pauses or fails. Call [`update_stop_reason`](Self::update_stop_reason) first.
    pub(super) async fn run(&mut self) -> Result<Outcome<S>> {
        if self.stop_reason.is_none() {
            self.load_task_results()?;
        }
        let mut time_slice = TimeSlice::new(self.scope.has_deadline);
        loop {
            if !self.pending_events.is_empty() {
                Box::pin(self.send_pending_events()).await;
            }
            if let Some(reason) = self.stop_reason {
                return self.build_stop_outcome(reason);
            }
            if self.scope.is_cancellable && self.scope.stop_token.is_cancelled() {
                return Err(Error::Cancelled);
            }
            match self.machine.start_step() {
                RunnableTasks::Single(index) => {
                    let (tasks, position) = (self.machine.plan().tasks(), self.machine.get_task_position(index));
                    let runner = TaskRunner::new(
                        &self.graph,
                        &self.scope,
                        self.machine.state(),
                        &tasks[index as usize],
                        position,
                    );
                    match runner.run(&mut self.contexts, &mut self.pending_events).await {
                        // The checkpoint stores the writes of the step's only task, so they need no entry of their own.
                        TaskResult::Completed(command) if tasks.len() == 1 => {
                            self.machine.record_task_result(index, TaskResult::Completed(command));
                        }
                        result => {
                            let result = runner.record_result(result);
                            self.machine.record_task_result(index, result);
                        }
                    }
                    self.contexts.release_state();
                }
                RunnableTasks::Parallel(indexes) => Box::pin(self.run_parallel_tasks(indexes)).await?,
            }
            if let Err(incomplete) = self.finish_step() {
                return Box::pin(self.end_incomplete_step(incomplete)).await;
            }
            if let Err(error) = self.write_checkpoint(CheckpointSource::Loop) {
                return Err(Box::pin(self.fail_pending_events(error)).await);
            }
            self.update_stop_reason()?;
            if let Some(recorder) = &self.scope.recorder {
                recorder.save().await?;
            }
            if time_slice.should_yield() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Writes the two checkpoints of new input. The first discards the pending work, and the second applies `input`.
    pub(super) fn accept_input(&mut self, input: S::Update) -> Result<()> {
        self.machine.plan_input_step();
        self.write_checkpoint(CheckpointSource::Input)?;
        self.apply_input(input)
    }

    /// Completes the step of `START` with `input`.
    pub(super) fn apply_input(&mut self, input: S::Update) -> Result<()> {
        self.complete_step_as(self.graph.topology.start, input, CheckpointSource::Loop)
    }

    /// Writes a checkpoint as if the pending step had consisted of one task of `node` that returned `update`.
    pub(super) fn complete_step_as(&mut self, node: NodeId, update: S::Update, source: CheckpointSource) -> Result<()> {
        self.machine.substitute_step(node, update);
        // The substituted task has completed, so the step can only be incomplete because of a rejection.
        let Err(IncompleteStep::Rejected(rejected)) = self.finish_step() else { return self.write_checkpoint(source) };
        match self.record_rejection(*rejected) {
            // No node ran, so an invalid field value is an error of the caller.
            Error::Write { source, .. } if source.is::<FieldError>() => Err(Error::Input(source)),
            error => Err(error),
        }
    }

    /// Records the machine's state and plan as a checkpoint, and queues the events that report it.
    #[inline]
    pub(super) fn write_checkpoint(&mut self, source: CheckpointSource) -> Result<()> {
        let (scope, step) = (&self.scope, self.machine.step());
        if let Some(recorder) = &scope.recorder {
            let checkpoint =
                self.checkpoints.build(&mut self.machine, source).map_err(to_stored_state_error(recorder.thread()))?;
            let id = recorder.record_checkpoint(checkpoint)?;
            self.checkpoints.set_latest_id(id);
            if scope.sinks.is_subscribed(StreamMode::Checkpoints) {
                let next = self.machine.list_pending_nodes();
                self.pending_events.push(RawEvent::Checkpoint { path: scope.path.clone(), id, step, source, next });
            }
        }
        self.machine.mark_checkpointed();
        if scope.sinks.is_subscribed(StreamMode::Values) && source != CheckpointSource::Input {
            let state = Payload::from_state(self.machine.state().clone());
            self.pending_events.push(RawEvent::Values { path: scope.path.clone(), step, state });
        }
        Ok(())
    }

    /// Decides whether the run stops at the current checkpoint. If a root run does, this records its end, so that one
    /// commit stores both the checkpoint and the release of the claim.
    #[inline]
    pub(super) fn update_stop_reason(&mut self) -> Result<()> {
        let is_draining = || self.scope.config.settings().drain.as_ref().is_some_and(CancellationToken::is_cancelled);
        self.stop_reason = self.machine.check_stop_condition(is_draining);
        let (Some(reason), Some(recorder)) = (self.stop_reason, &self.scope.recorder) else { return Ok(()) };
        if !recorder.is_root() {
            return Ok(());
        }
        match reason {
            StopReason::Finished => recorder.record_run_end(ThreadStatus::Idle, None),
            StopReason::Paused(PauseReason::Drained) => recorder.record_run_end(ThreadStatus::Abandoned, None),
            StopReason::Paused(_) => recorder.record_run_end(ThreadStatus::Paused, None),
            StopReason::RecursionLimit => {
                recorder.record_run_end(ThreadStatus::Failed, Some(self.machine.describe_recursion_limit().to_string()))
            }
        }
    }

    pub(super) fn state(&self) -> &Arc<S> {
        self.machine.state()
    }

    pub(super) fn recorder(&self) -> Option<&Recorder> {
        self.scope.recorder.as_ref()
    }

    pub(super) fn take_invalid_answer(&mut self) -> Option<ResumeError> {
        self.invalid_answer.take()
    }

    pub(super) fn into_machine(self) -> StepMachine<S> {
        self.machine
    }

    /// Passes the results that earlier runs recorded for the pending step to the machine.
    fn load_task_results(&mut self) -> Result<()> {
        let Some(recorder) = &self.scope.recorder else { return Ok(()) };
        match recorder.read_graph(|graph| graph.filter(|graph| !graph.tasks.is_empty()).cloned())? {
            Some(graph) => restore_task_results(&mut self.machine, recorder.thread(), &graph),
            None => Ok(()),
        }
    }

    async fn run_parallel_tasks(&mut self, indexes: Vec<u32>) -> Result<()> {
        let step = ParallelStep {
            graph: self.graph.clone(),
            scope: self.scope.clone(),
            state: self.machine.state().clone(),
            position: self.machine.get_task_position(0),
        };
        let mut tasks = Vec::new();
        self.machine.swap_tasks(&mut tasks);
        let (mut tasks, results) = run_parallel_step(step, tasks, indexes).await?;
        self.machine.swap_tasks(&mut tasks);
        for (index, result) in results {
            self.machine.record_task_result(index, result);
        }
        Ok(())
    }

    #[inline]
    fn finish_step(&mut self) -> Result<(), IncompleteStep> {
        let mut routes = GraphRoutes { graph: &self.graph, scope: &self.scope, contexts: &mut self.contexts };
        self.machine.finish_step(&mut routes)
    }

    /// Ends a run whose step did not complete. The step gets no checkpoint; each task has recorded its own result.
    async fn end_incomplete_step(&mut self, incomplete: IncompleteStep) -> Result<Outcome<S>> {
        match incomplete {
            IncompleteStep::Rejected(rejected) => {
                let error = self.record_rejection(*rejected);
                Err(self.fail_pending_events(error).await)
            }
            IncompleteStep::Failed(error) => {
                self.send_pending_events().await;
                Err(*error)
            }
            IncompleteStep::Paused(pauses) => {
                self.send_pending_events().await;
                self.build_pause_outcome(pauses)
            }
        }
    }

    /// Records each rejected task as failed, so that it runs again, and returns the error of the run.
    fn record_rejection(&self, rejected: RejectedWrites) -> Error {
        let tasks = rejected.tasks.clone();
        let error = self.machine.describe_rejection(rejected, self.scope.path.clone());
        let Some(recorder) = &self.scope.recorder else { return error };
        let message = error.to_stored_message();
        for task in tasks {
            let to_record = if task.is_route_failure { TaskRecord::Failed } else { TaskRecord::WritesRejected };
            let position = self.machine.get_task_position(task.index);
            if let Err(storage_error) = recorder.record_task_end(position, to_record(message.clone())) {
                return storage_error;
            }
        }
        error
    }

    async fn send_pending_events(&mut self) {
        for event in self.pending_events.drain(..) {
            self.scope.sinks.send(event).await;
        }
    }

    /// Sends each pending `Ended` event as `Failed(error)`, drops the other pending events, and returns `error`.
    async fn fail_pending_events(&mut self, error: Error) -> Error {
        for event in self.pending_events.drain(..) {
            if let RawEvent::Task(origin, RawTaskEvent::Ended(_)) = event {
                let status = TaskStatus::Failed(error.to_stored_message());
                self.scope.sinks.send(RawEvent::Task(origin, RawTaskEvent::Ended(status))).await;
            }
        }
        error
    }

    /// Builds the outcome of a run that paused inside a step.
    fn build_pause_outcome(&mut self, pauses: Vec<Pause>) -> Result<Outcome<S>> {
        let state = self.machine.preview_paused_state().map_err(|rejected| self.record_rejection(*rejected))?;
        let mut reason = PauseReason::Drained;
        let mut interrupts = Vec::new();
        for pause in pauses {
            reason = reason.min(pause.reason);
            self.invalid_answer = self.invalid_answer.take().or(pause.invalid_answer);
            interrupts.extend(pause.interrupts.into_iter().map(|raised| raised.interrupt));
            interrupts.extend(pause.subgraph_interrupts.into_iter().map(|(_, interrupt)| interrupt));
        }
        if let Some(recorder) = &self.scope.recorder {
            // The thread also has the interrupts of the blocked tasks, which did not run.
            let open = recorder.read_graph(|graph| graph.map(GraphState::collect_open_interrupts))?;
            interrupts = decode_interrupts(recorder.thread(), &self.scope.path, open.unwrap_or_default())?;
        }
        if !interrupts.is_empty() {
            reason = PauseReason::Interrupt;
        }
        Ok(self.build_paused(state, reason, interrupts))
    }

    /// Builds the outcome of a run that stopped at a checkpoint.
    fn build_stop_outcome(&self, reason: StopReason) -> Result<Outcome<S>> {
        let state = self.machine.state().clone();
        match reason {
            StopReason::Finished => Ok(Outcome::Finished(Finished {
                state,
                waiting_joins: self.machine.plan().describe_joins(&self.graph.topology),
                checkpoint_id: self.checkpoints.latest_id(),
                serializer: OutputSerializer::for_state::<S>(),
            })),
            StopReason::Paused(reason) => Ok(self.build_paused(state, reason, Vec::new())),
            StopReason::RecursionLimit => Err(self.machine.describe_recursion_limit().into()),
        }
    }

    fn build_paused(&self, state: Arc<S>, reason: PauseReason, interrupts: Vec<Interrupt>) -> Outcome<S> {
        Outcome::Paused(Paused {
            state,
            reason,
            interrupts,
            next: self.machine.list_pending_nodes(),
            checkpoint_id: self.checkpoints.latest_id(),
            serializer: OutputSerializer::for_state::<S>(),
        })
    }
}
