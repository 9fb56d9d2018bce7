//! Takes a call from its request to its outcome.

mod admission;
mod cancellation;
mod driver;
mod launch;
mod request;
mod root;
mod run_record;
mod start;
mod start_plan;
mod subgraph;
mod update_state;
mod validate;

pub(crate) use launch::Launch;
pub(crate) use request::Request;
