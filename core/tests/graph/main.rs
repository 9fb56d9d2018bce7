//! The graph language and its executor, through the public API.

mod call_identity;
mod cancellation;
mod caught_failures;
mod compile;
mod control_flow;
mod detached_work;
mod differences;
mod durable_tasks;
mod failures;
mod fixtures;
mod interrupts;
mod new_input;
mod node_errors;
mod operation_counts;
mod policies;
mod properties;
mod streams;
mod subgraphs;
mod time_travel;
mod unread_streams;

#[test]
fn compile_errors_for_invalid_graph_code_match_annotations() -> anyhow::Result<()> {
    xtask::compile_errors::check_directory(env!("CARGO_MANIFEST_DIR"), "tests/graph/ui")
}
