//! The writes of an agent's step that is still running.

use std::{mem, sync::Arc};

use superstep_core::{Command, Edit, NodeError};
use superstep_model::{Message, Messages, Usage, UsageByModel, UsageMeter};

use crate::{state::HasTurn, turn::Turn};

/// Collects the writes of one step, and provides the state as it will be once they are applied.
///
/// The writes are applied lazily, because the first one clones the state, which the engine also holds.
pub(super) struct PendingWrites<S: HasTurn> {
    state: Arc<S>,
    command: Command<S>,
    /// The number of updates in `command` that have been applied to `state`.
    applied_count: usize,
    /// The turn as the agent maintains it. It is written last, so it overrides any other update of the turn.
    pub(super) turn: Turn,
    /// The turn's usage before this step, once `turn` includes some of the step's usage.
    earlier_usage: Option<(Usage, UsageByModel)>,
}

impl<S: HasTurn> PendingWrites<S> {
    pub(super) fn new(state: Arc<S>) -> Self {
        Self { turn: state.turn().clone(), state, command: Command::new(), applied_count: 0, earlier_usage: None }
    }

    /// Sets the turn's usage to its usage before this step plus the usage in `step_meter`.
    pub(super) fn set_step_usage(&mut self, step_meter: &UsageMeter) {
        let (earlier_total, earlier_by_model) =
            self.earlier_usage.get_or_insert_with(|| (self.turn.usage, mem::take(&mut self.turn.usage_by_model)));
        self.turn.usage = *earlier_total + step_meter.get_total();
        self.turn.usage_by_model = step_meter.get_usage_by_model();
        self.turn.usage_by_model += &*earlier_by_model;
    }

    pub(super) fn add_command(&mut self, command: Command<S>) {
        self.command = mem::take(&mut self.command).and(command);
    }

    pub(super) fn add_update(&mut self, update: S::Update) {
        self.command = mem::take(&mut self.command).update(update);
    }

    pub(super) fn edit_messages(&mut self, edits: Vec<Edit<Message>>) {
        if !edits.is_empty() {
            self.add_update(S::edit_messages(edits));
        }
    }

    /// Returns the conversation with all the writes so far applied. Fails if a reducer rejects an update.
    pub(super) fn get_messages(&mut self) -> Result<&Messages, NodeError> {
        self.apply_new_updates()?;
        Ok(self.state.messages())
    }

    /// Returns the state with all the writes so far applied, including `turn`. Fails if a reducer rejects an update.
    pub(super) fn get_state(&mut self) -> Result<&Arc<S>, NodeError> {
        self.apply_new_updates()?;
        if *self.state.turn() != self.turn {
            Arc::make_mut(&mut self.state).apply(S::set_turn(S::update(), self.turn.clone()), None)?;
        }
        Ok(&self.state)
    }

    fn apply_new_updates(&mut self) -> Result<(), NodeError> {
        for update in &self.command.updates()[self.applied_count..] {
            Arc::make_mut(&mut self.state).apply(update.clone(), None)?;
        }
        self.applied_count = self.command.updates().len();
        Ok(())
    }

    /// Returns the command for the node to return.
    pub(super) fn into_command(self) -> Command<S> {
        self.command.update(S::set_turn(S::update(), self.turn))
    }
}
