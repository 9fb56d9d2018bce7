//! The position of a task in the run of its graph.

use uuid::Uuid;

/// The step that a task runs in, and its index among the tasks of that step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskPosition {
    pub(crate) step: i64,
    /// The number of steps that the recursion limit allows after this one.
    pub(crate) remaining_steps: u32,
    /// The generation of the plan that contains the task. Together with `index`, it identifies a pending task: unlike
    /// `step`, it does not change when `update_state` adds a checkpoint.
    pub(crate) plan_generation: u64,
    pub(crate) index: u32,
}

impl TaskPosition {
    /// Derives the task's id. Interrupt ids and idempotency keys depend on it, so the formula is part of the stored
    /// format.
    pub(crate) fn derive_task_id(self, seed: Uuid) -> Uuid {
        let name = u128::from(self.plan_generation) << 32 | u128::from(self.index);
        Uuid::new_v5(&seed, &name.to_be_bytes())
    }
}
