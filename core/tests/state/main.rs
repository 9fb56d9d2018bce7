//! `#[derive(State)]`, reducers and collections, through the public API.

mod collections;
mod consistency;
mod deploys;
mod fixtures;
mod json;
mod saved_writes;
mod updates;

#[test]
fn compile_errors_for_invalid_state_definitions_match_annotations() -> anyhow::Result<()> {
    xtask::compile_errors::check_directory(env!("CARGO_MANIFEST_DIR"), "tests/state/ui")
}
