//! Runs the user code of a step: node functions under their policies, and routes.

mod attempt;
mod parallel;
mod policies;
mod routes;
mod runner;
mod time_slice;

pub(super) use parallel::{ParallelStep, run_parallel_step};
pub(super) use routes::GraphRoutes;
pub(super) use runner::TaskRunner;
pub(super) use time_slice::TimeSlice;
