//! Writes that a step cannot apply.

use superstep_checkpoint::BoxError;

/// The tasks whose writes or routes prevent a step from completing.
#[derive(Debug)]
pub(crate) struct RejectedWrites {
    /// In task order. Never empty.
    pub(crate) tasks: Vec<RejectedTask>,
    /// Why the first task was rejected.
    pub(super) cause: RejectionCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RejectedTask {
    pub(crate) index: u32,
    /// `true` if the task's own writes are valid, and one of its node's routes failed.
    pub(crate) is_route_failure: bool,
}

#[derive(Debug)]
pub(super) enum RejectionCause {
    /// Two tasks replaced the same field.
    Conflict { field: &'static str, task_indexes: [u32; 2], is_overwrite: bool },
    /// An update could not be reduced or encoded, or a target is invalid.
    InvalidWrite(BoxError),
    /// A route returned an error or panicked.
    RouteFailed(BoxError),
}

impl RejectedWrites {
    /// Rejects the command that the task with `index` returned.
    pub(super) fn for_command(index: u32, error: impl Into<BoxError>) -> Box<Self> {
        let tasks = vec![RejectedTask { index, is_route_failure: false }];
        Box::new(Self { tasks, cause: RejectionCause::InvalidWrite(error.into()) })
    }

    /// Rejects the task with `index` because of one of its node's routes.
    pub(super) fn for_route(index: u32, cause: RejectionCause) -> Box<Self> {
        Box::new(Self { tasks: vec![RejectedTask { index, is_route_failure: true }], cause })
    }

    pub(super) fn contains(&self, index: u32) -> bool {
        self.tasks.binary_search_by_key(&index, |task| task.index).is_ok()
    }
}

/// Calls `process` on every task, and merges the rejections.
///
/// It continues after the first rejection, because an invalid write that stayed in the thread would fail the step again
/// after its node has been fixed.
#[inline]
pub(super) fn try_all_tasks<T>(
    tasks: &mut [T],
    mut process: impl FnMut(&mut T) -> Result<(), Box<RejectedWrites>>,
) -> Result<(), Box<RejectedWrites>> {
    let mut result: Result<(), Box<RejectedWrites>> = Ok(());
    for task in tasks {
        if let Err(rejected) = process(task) {
            match &mut result {
                Ok(()) => result = Err(rejected),
                Err(first) => first.tasks.extend(rejected.tasks),
            }
        }
    }
    result
}
