//! Converts between the typed data of a run and the stored form of a graph.

mod checkpoint_builder;
mod partial_writes;
mod restore;

pub(super) use checkpoint_builder::CheckpointBuilder;
pub(super) use partial_writes::{apply_partial_writes, protect_updated_fields};
pub(super) use restore::{build_stored_outcome, restore_pending_tasks, restore_position, restore_task_results};
pub(crate) use restore::{decode_interrupts, list_pending_nodes, preview_stored_step};
