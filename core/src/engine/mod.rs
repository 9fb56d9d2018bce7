//! The executor. Each module uses only the ones above it:
//!
//! - [`step`] decides what runs, and applies the results. It is synchronous, and does no I/O.
//! - [`record`] converts between the step machine and the stored form of a graph.
//! - [`task`] runs tasks under their policies.
//! - [`run`] validates a call, claims the thread, and drives the step machine to the end of the run.

mod record;
mod run;
mod step;
mod task;

pub(crate) use record::{decode_interrupts, list_pending_nodes, preview_stored_step};
pub(crate) use run::{Launch, Request};
