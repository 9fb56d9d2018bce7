//! The results of the tasks of a step.

use crate::{Command, Error, State, Update, context::Pause, state::FieldSet};

/// How a task ended, after all its attempts.
pub(crate) enum TaskResult<S: State> {
    Completed(Command<S>),
    Paused(Box<Pause>),
    Failed(Box<Error>),
}

/// A task that returned a command.
#[derive(Clone)]
pub(crate) struct CompletedTask<S: State> {
    /// The index of the task in its step.
    pub(crate) index: u32,
    pub(crate) command: Command<S>,
}

impl<S: State> CompletedTask<S> {
    /// The fields that the task writes.
    pub(crate) fn written_fields(&self) -> FieldSet {
        self.command.updates.iter().fold(FieldSet::EMPTY, |fields, update| fields | update.written())
    }

    /// The fields that the task overwrites, bypassing their reducers.
    pub(crate) fn overwritten_fields(&self) -> FieldSet {
        self.command.updates.iter().fold(FieldSet::EMPTY, |fields, update| fields | update.overwritten())
    }

    /// The fields that the task replaces: those without a reducer that it writes, and those that it overwrites. Two
    /// tasks of one step must not replace the same field.
    pub(crate) fn replaced_fields(&self) -> FieldSet {
        (self.written_fields() & S::EXCLUSIVE) | self.overwritten_fields()
    }

    /// Removes the task's writes to `fields`.
    pub(crate) fn discard_writes(&mut self, fields: FieldSet) {
        for update in &mut self.command.updates {
            update.discard(fields);
        }
    }
}
