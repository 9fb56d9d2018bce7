//! The synchronous core of the engine: planning a step and applying its results.
//!
//! Nothing here waits, reads a clock or writes to a thread. Decisions are returned as data, for the driver to carry out.

mod machine;
mod plan;
mod reduce;
mod rejection;
mod route;
mod task_result;
#[cfg(test)]
mod test_graph;

pub(super) use machine::{GraphRole, IncompleteStep, MachineOptions, RunnableTasks, StepMachine, StopReason};
pub(super) use plan::{PendingTask, Plan};
pub(super) use reduce::{drop_invalid_writes, preview_state, resolve_overwrites};
pub(super) use rejection::RejectedWrites;
pub(super) use route::{RouteCall, RouteEvaluator};
pub(super) use task_result::{CompletedTask, TaskResult};
