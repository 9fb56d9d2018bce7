//! Carries out the start plan of a root run on a stored thread.
//!
//! All entries that are recorded here go into the run's first commit, so a call that fails here has stored nothing.

use std::sync::Arc;

use superstep_checkpoint::{
    CheckpointId, ThreadStatus,
    log::{CheckpointSource, ForkBase, GraphState, InputCheckpoint, LockedThread, RunRecord, RunStart, ThreadState},
};
use uuid::Uuid;

use super::{
    admission::{check_key_reuse, check_ownership},
    driver::Driver,
    request::Request,
    run_record::{
        build_continuation_record, build_run_record, hash_idempotency_key, inherit_limits, merge_thread_metadata,
        restore_breakpoints, validate_config_keys,
    },
    start_plan::{StartPlan, StartPoint, get_end_status, plan_start, select_start_point},
    update_state::{RunEnd, StateUpdate},
    validate::ValidatedCall,
};
use crate::{
    Error, Outcome, Result, State,
    context::RunScope,
    engine::{
        record::{
            CheckpointBuilder, apply_partial_writes, build_stored_outcome, restore_pending_tasks, restore_position,
        },
        step::{GraphRole, MachineOptions, StepMachine},
    },
    recorder::Recorder,
    stored_state::{decode_state, take_latest_state},
};

/// The result of starting a run.
pub(super) enum StartResult<S: State> {
    /// The call writes nothing, and the thread is already unlocked.
    Unchanged(Outcome<S>),
    /// The run is ready for its first step.
    Started(Box<Driver<S>>),
    /// A state update is recorded, including the end of its run.
    Updated(Box<Driver<S>>, Outcome<S>),
    /// The start of the run is recorded, and the run must end with this error.
    Failed(Recorder, Box<Error>),
}

/// Where a run forks the thread.
struct ForkPoint {
    base: ForkBase,
    /// A generation that the thread has not used. Task ids depend on it, and the tasks of a fork are new tasks.
    plan_generation: u64,
}

/// Records the start of the run that `request` asks for. The caller must commit the entries, which claims the thread.
pub(super) async fn start_run<S: State>(
    call: &ValidatedCall<S>,
    request: &Request<S>,
    request_digest: Option<Uuid>,
    mut locked: LockedThread,
) -> Result<StartResult<S>> {
    let thread = locked.thread().clone();
    let idempotency_key = hash_idempotency_key(&call.local);
    if let (Some(key), Some(request_digest)) = (idempotency_key, request_digest) {
        check_key_reuse(&thread, &locked.loaded.state, key, request_digest)?;
    }
    let start_point = select_start_point(&locked.loaded.state, request, call.local.checkpoint_id, idempotency_key);
    let earlier_state = match start_point {
        StartPoint::Latest | StartPoint::Duplicate => None,
        // A checkpoint that only marks new input does not contain that input. Unless the request brings its own input,
        // the fork starts at the following checkpoint, which does.
        StartPoint::Earlier(id) if !matches!(request, Request::Invoke(_)) => {
            Some(Box::pin(load_earlier_state(&locked, id, InputCheckpoint::Skip)).await?)
        }
        StartPoint::Earlier(id) | StartPoint::SupersededDuplicate(id) => {
            Some(Box::pin(load_earlier_state(&locked, id, InputCheckpoint::Include)).await?)
        }
    };

    let thread_state = earlier_state.as_ref().unwrap_or(&locked.loaded.state);
    let ownership =
        check_ownership(&thread, &call.graph.topology, request, start_point, &locked.loaded.state, thread_state);
    let plan = match ownership.and_then(|()| plan_start(&thread, thread_state, request, start_point)) {
        Ok(plan) => plan,
        Err(error) => {
            // Unlocking keeps the thread cached for the next call.
            locked.unlock();
            return Err(error);
        }
    };
    let run =
        build_record_for_plan(call, &plan, thread_state)?.map(|run| Arc::new(RunRecord { request_digest, ..run }));
    // `proceed` is an explicit retry, so only the other calls that continue a crashed run are limited.
    let crash_count = thread_state.count_crashes();
    let exceeds_recovery_limit = matches!(plan, StartPlan::Continue { .. })
        && !matches!(request, Request::Proceed)
        && crash_count > call.graph.max_recoveries;
    let previous_end = RunEnd { status: get_end_status(thread_state), error: thread_state.error.clone() };
    let mut root = thread_state.root.clone();
    let state = match &earlier_state {
        Some(_) => decode_state(&thread, &root.values)?,
        None => take_latest_state(&thread, &mut locked.loaded)?,
    };
    let Some(run) = run else {
        locked.unlock();
        return Ok(StartResult::Unchanged(build_stored_outcome(&thread, &root, state)?));
    };

    let mut fork_point = None;
    if let Some(earlier_state) = &earlier_state {
        let latest_generation = locked.loaded.state.root.checkpoint.as_ref().map_or(0, |latest| latest.plan_generation);
        fork_point = Some(ForkPoint { base: earlier_state.to_fork_base(), plan_generation: latest_generation + 1 });
        root.tasks.clear();
    }
    let config = &call.scope.config;
    let metadata = merge_thread_metadata(&thread, &locked.loaded.metadata, config.metadata())?;
    let durability = config.settings().durability.unwrap_or_default();
    let recorder = Recorder::new(locked.into_writer(durability, call.scope.stop_token.clone(), metadata));
    if exceeds_recovery_limit {
        recorder.record_run_start(run, RunStart::Continue)?;
        return Ok(StartResult::Failed(recorder, Box::new(Error::RecoveryLimit { thread, crash_count })));
    }
    RunStarter { call, recorder, run, root, previous_end, fork_point }.execute(plan, state)
}

async fn load_earlier_state(
    locked: &LockedThread,
    checkpoint: CheckpointId,
    input_checkpoint: InputCheckpoint,
) -> Result<ThreadState> {
    let thread_state = locked.journal().load_state_at(locked.thread(), checkpoint, input_checkpoint).await?;
    thread_state.ok_or_else(|| Error::UnknownCheckpoint { thread: locked.thread().clone(), checkpoint })
}

/// Builds the record of the run that carries out `plan`, or returns `None` if the plan needs no run.
fn build_record_for_plan<S: State>(
    call: &ValidatedCall<S>,
    plan: &StartPlan<'_, S>,
    thread_state: &ThreadState,
) -> Result<Option<RunRecord>> {
    let previous = &thread_state.run;
    let inherits_limits = match plan {
        StartPlan::ReportOutcome => return Ok(None),
        StartPlan::ApplyInput(_) => return Ok(Some(build_run_record(call)?)),
        // A plain update leaves an abandoned run abandoned, so the limits of that run must still be there for `recover`.
        StartPlan::UpdateState { as_node, .. } => {
            let is_abandoned = get_end_status(thread_state) == ThreadStatus::Abandoned;
            is_abandoned && as_node.is_none() && call.local.checkpoint_id.is_none()
        }
        StartPlan::Resume(_) | StartPlan::Proceed | StartPlan::Continue { .. } | StartPlan::Fork => {
            validate_config_keys(call, previous)?;
            matches!(plan, StartPlan::Continue { inherits_limits: true })
        }
    };
    let mut run = build_continuation_record(call, previous)?;
    if inherits_limits {
        inherit_limits(&mut run, previous);
    }
    // A plain update plans no task, so the pending work still belongs to the graph that planned it.
    if let StartPlan::UpdateState { as_node: None, .. } = plan
        && thread_state.root.checkpoint.is_some()
    {
        run.owner.clone_from(&previous.owner);
    }
    Ok(Some(run))
}

/// The inputs for the first entries of a run.
struct RunStarter<'a, S: State> {
    call: &'a ValidatedCall<S>,
    recorder: Recorder,
    run: Arc<RunRecord>,
    /// The root graph at the start point.
    root: GraphState,
    previous_end: RunEnd,
    fork_point: Option<ForkPoint>,
}

impl<S: State> RunStarter<'_, S> {
    /// Records the start of the run, restores the step machine from `root` and `state`, and applies `plan`.
    fn execute(self, plan: StartPlan<'_, S>, state: Arc<S>) -> Result<StartResult<S>> {
        let scope = self.build_scope();
        let Self { call, recorder, run, root, previous_end, fork_point } = self;
        let (thread, topology) = (recorder.thread(), &call.graph.topology);
        let options = MachineOptions {
            role: GraphRole::Root,
            breakpoints: restore_breakpoints(topology, &run),
            recursion_limit: scope.config.recursion_limit(),
            is_durable: true,
        };
        let mut machine = StepMachine::new(topology.clone(), options, state);
        let mut checkpoints = CheckpointBuilder::after::<S>(&root);
        restore_position(&mut machine, &root);

        let is_fork = fork_point.is_some();
        let run_start = match plan {
            StartPlan::Resume(_) => RunStart::Resume,
            StartPlan::Proceed => RunStart::Proceed,
            StartPlan::Continue { .. } | StartPlan::ReportOutcome => RunStart::Continue,
            StartPlan::UpdateState { .. } if !is_fork => RunStart::Continue,
            StartPlan::UpdateState { .. } | StartPlan::ApplyInput(_) | StartPlan::Fork => RunStart::New,
        };
        recorder.record_run_start(run, run_start)?;
        if let Some(ForkPoint { base, plan_generation }) = fork_point {
            recorder.record_fork(base)?;
            checkpoints.start_branch();
            machine.set_plan_generation(plan_generation);
        }

        let create_driver = |machine| Box::new(Driver::new(call.graph.clone(), scope, machine, checkpoints));
        let mut driver = match plan {
            StartPlan::ApplyInput(input) => {
                apply_partial_writes(&mut machine, thread, &root, None)?;
                let mut driver = create_driver(machine);
                driver.accept_input(input.clone())?;
                driver
            }
            StartPlan::Resume(answers) => {
                for answer in answers {
                    recorder.record_answer(answer)?;
                }
                restore_pending_tasks(&mut machine, thread, &root)?;
                create_driver(machine)
            }
            StartPlan::Proceed => {
                restore_pending_tasks(&mut machine, thread, &root)?;
                machine.pass_breakpoint();
                create_driver(machine)
            }
            StartPlan::Continue { .. } | StartPlan::ReportOutcome => {
                restore_pending_tasks(&mut machine, thread, &root)?;
                create_driver(machine)
            }
            StartPlan::Fork => {
                restore_pending_tasks(&mut machine, thread, &root)?;
                machine.pass_breakpoint();
                let mut driver = create_driver(machine);
                driver.write_checkpoint(CheckpointSource::Fork)?;
                driver
            }
            StartPlan::UpdateState { update, as_node } => {
                // An update of the values alone does not change the status of an existing branch.
                let keeps_status = as_node.is_none() && !is_fork && root.checkpoint.is_some();
                let state_update = StateUpdate { recorder: &recorder, root: &root, update: update.clone(), as_node };
                let (driver, outcome) =
                    state_update.apply(machine, create_driver, keeps_status.then_some(previous_end))?;
                return Ok(StartResult::Updated(driver, outcome));
            }
        };
        driver.update_stop_reason()?;
        Ok(StartResult::Started(driver))
    }

    /// Returns the scope of the call, with the recorder and with the recursion limit that the run may have inherited.
    fn build_scope(&self) -> RunScope {
        let mut scope = self.call.scope.clone();
        if let Some(limit) = self.run.recursion_limit
            && limit != scope.config.recursion_limit()
        {
            let max_limit = self.call.graph.entry_policy.max_recursion_limit.unwrap_or(limit);
            scope.config = scope.config.with_recursion_limit(limit.min(max_limit));
        }
        scope.task_id_seed = self.recorder.life_id();
        scope.recorder = Some(self.recorder.clone());
        scope
    }
}
