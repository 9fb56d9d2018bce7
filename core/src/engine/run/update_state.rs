//! Changes the state of a thread without running a node: `update_state` and `update_state_as`.

use superstep_checkpoint::{
    ThreadStatus,
    log::{CheckpointSource, GraphState},
};

use super::{driver::Driver, validate::find_node};
use crate::{
    Command, END, NodeName, Outcome, Result, ResumeError, State, Update,
    compiled::NodeId,
    engine::{
        record::{apply_partial_writes, build_stored_outcome, protect_updated_fields, restore_pending_tasks},
        step::StepMachine,
    },
    recorder::Recorder,
};

/// One state update of the `root` graph.
pub(super) struct StateUpdate<'a, S: State> {
    pub(super) recorder: &'a Recorder,
    pub(super) root: &'a GraphState,
    pub(super) update: S::Update,
    pub(super) as_node: Option<&'a NodeName>,
}

/// The status and the error message with which a run ends.
pub(super) struct RunEnd {
    pub(super) status: ThreadStatus,
    pub(super) error: Option<String>,
}

impl<S: State> StateUpdate<'_, S> {
    /// Records the `update` checkpoint and the end of the run.
    ///
    /// The run ends with `preserved_end` if that is set. Otherwise the thread is paused, or idle if no task is pending.
    pub(super) fn apply(
        self,
        mut machine: StepMachine<S>,
        create_driver: impl FnOnce(StepMachine<S>) -> Box<Driver<S>>,
        preserved_end: Option<RunEnd>,
    ) -> Result<(Box<Driver<S>>, Outcome<S>)> {
        let (recorder, thread) = (self.recorder, self.recorder.thread());
        machine.skip_input_step();
        let mut driver;
        if let Some(name) = self.as_node {
            let node = find_node(machine.topology(), "as_node", name)?;
            self.discard_pending_tasks(&mut machine, node)?;
            driver = create_driver(machine);
            driver.complete_step_as(node, self.update, CheckpointSource::Update)?;
        } else {
            restore_pending_tasks(&mut machine, thread, self.root)?;
            let replaced_fields = (self.update.written() & S::EXCLUSIVE) | self.update.overwritten();
            protect_updated_fields(&machine, recorder, self.root, replaced_fields)?;
            machine.apply_external_updates(Command::new().update(self.update))?;
            driver = create_driver(machine);
            driver.write_checkpoint(CheckpointSource::Update)?;
        }

        let root = recorder.read_graph(|root| root.cloned())?.unwrap_or_default();
        let status = if root.is_finished() { ThreadStatus::Idle } else { ThreadStatus::Paused };
        let end = preserved_end.unwrap_or(RunEnd { status, error: None });
        recorder.record_run_end(end.status, end.error)?;
        let outcome = build_stored_outcome(thread, &root, driver.state().clone())?;
        Ok((driver, outcome))
    }

    /// Prepares `machine` for a step in which `node` replaces the pending tasks.
    fn discard_pending_tasks(&self, machine: &mut StepMachine<S>, node: NodeId) -> Result<()> {
        let open_count = self.root.collect_open_interrupts().len();
        if open_count > 0 {
            return Err(ResumeError::QuestionsOpen(open_count).into());
        }
        let thread = self.recorder.thread();
        // Joins and deferred nodes keep their progress, unless the update ends the run.
        if node != machine.topology().end {
            // The discarded tasks are restored as tasks of `END`, which always exists. The update can thus repair a
            // thread whose pending node a deploy has removed.
            let mut root = self.root.clone();
            for task in root.checkpoint.iter_mut().flat_map(|checkpoint| &mut checkpoint.next_tasks) {
                task.node = END.into();
            }
            restore_pending_tasks(machine, thread, &root)?;
        }
        apply_partial_writes(machine, thread, self.root, Some(node))
    }
}
