//! Applies the updates of a step to the state.

use std::{iter, sync::Arc};

use superstep_checkpoint::value::Changes;

use super::{
    rejection::{RejectedTask, RejectedWrites, RejectionCause, try_all_tasks},
    task_result::CompletedTask,
};
use crate::{State, catch_panic::catch_panic, state::FieldSet};

/// Rejects tasks that replace the same field, and removes the writes that another task's overwrite supersedes.
pub(crate) fn resolve_overwrites<S: State>(tasks: &mut [CompletedTask<S>]) -> Result<(), Box<RejectedWrites>> {
    let mut replaced = FieldSet::EMPTY;
    let mut conflicting = FieldSet::EMPTY;
    let mut overwritten = FieldSet::EMPTY;
    for task in &*tasks {
        conflicting |= replaced & task.replaced_fields();
        replaced |= task.replaced_fields();
        overwritten |= task.overwritten_fields();
    }
    if let Some(field_index) = conflicting.first() {
        return Err(reject_conflict(tasks, conflicting, field_index));
    }
    if !overwritten.is_empty() {
        for task in tasks {
            task.discard_writes(overwritten.difference(task.overwritten_fields()));
        }
    }
    Ok(())
}

/// Rejects every task that replaces one of the `conflicting` fields. The cause names the field at `field_index`.
fn reject_conflict<S: State>(
    tasks: &[CompletedTask<S>],
    conflicting: FieldSet,
    field_index: usize,
) -> Box<RejectedWrites> {
    let find_writers = |fields: FieldSet| {
        tasks.iter().filter(move |task| !(task.replaced_fields() & fields).is_empty()).map(|task| task.index)
    };
    let field = FieldSet::single(field_index);
    let mut writers = find_writers(field);
    let cause = RejectionCause::Conflict {
        field: S::FIELDS[field_index].name,
        task_indexes: [writers.next().unwrap_or_default(), writers.next().unwrap_or_default()],
        is_overwrite: (S::EXCLUSIVE & field).is_empty(),
    };
    let tasks = find_writers(conflicting).map(|index| RejectedTask { index, is_route_failure: false }).collect();
    Box::new(RejectedWrites { tasks, cause })
}

/// Moves the updates out of `tasks` and applies them in order. If `changes` is set, they are also encoded into it.
///
/// The state is copied only if it is shared. After an error, it may contain some of the updates.
#[inline]
pub(super) fn apply_updates<S: State>(
    state: &mut Arc<S>,
    tasks: &mut [CompletedTask<S>],
    mut changes: Option<&mut Changes>,
) -> Result<(), Box<RejectedWrites>> {
    if tasks.iter().all(|task| task.written_fields().is_empty()) {
        return Ok(());
    }
    let state = Arc::make_mut(state);
    try_all_tasks(tasks, |task| {
        // Popping moves less memory than draining, and a command usually has one update.
        if task.command.updates.len() > 1 {
            task.command.updates.reverse();
        }
        let mut updates = iter::from_fn(|| task.command.updates.pop());
        catch_panic(|| updates.try_for_each(|update| state.apply(update, changes.as_deref_mut())))
            .map_err(|error| RejectedWrites::for_command(task.index, error))
    })
}

/// Returns a copy of `state` with the updates of `tasks` applied. With `changes`, it has the values as they decode.
pub(crate) fn preview_state<S: State>(
    state: &Arc<S>,
    tasks: &[CompletedTask<S>],
    changes: Option<&mut Changes>,
) -> Result<Arc<S>, Box<RejectedWrites>> {
    let mut state = state.clone();
    let mut tasks = tasks.to_vec();
    resolve_overwrites(&mut tasks)?;
    apply_updates(&mut state, &mut tasks, changes)?;
    Ok(state)
}

/// Removes the tasks whose writes the step would reject, and returns the [preview](preview_state) of the remaining ones.
pub(crate) fn drop_invalid_writes<S: State>(state: &Arc<S>, tasks: &mut Vec<CompletedTask<S>>) -> Arc<S> {
    loop {
        match preview_state(state, tasks, None) {
            Ok(state) => return state,
            Err(rejected) => tasks.retain(|task| !rejected.contains(task.index)),
        }
    }
}
