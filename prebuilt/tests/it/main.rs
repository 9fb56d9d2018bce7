//! Integration tests of tools, middleware and the agent, with scripted models.

mod approval;
mod context_window;
mod deploys;
mod durability;
mod failures;
mod history;
mod hooks;
mod json;
mod large_messages;
mod limits;
mod multi_agent;
mod new_input;
mod outputs;
mod requests;
mod retries;
mod structured_output;
mod support;
mod tool_node;
mod tools;
mod usage;

#[test]
fn compile_errors_for_invalid_tool_definitions_match_annotations() -> anyhow::Result<()> {
    xtask::compile_errors::check_directory(env!("CARGO_MANIFEST_DIR"), "tests/it/ui")
}
