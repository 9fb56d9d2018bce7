//! `cargo xtask lint`: checks formatting, Clippy, rustdoc, and the Python tooling.

use std::{path::Path, process::Command};

use anyhow::Result;
use xtask::{
    command::{create_cargo_command, run_command},
    servers,
};

pub(crate) fn run_linters() -> Result<()> {
    let xtask_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    run_command(create_cargo_command().args(["fmt", "--all", "--check"]))?;
    // The installer is outside the workspace. Clippy skips it, because checking its dependencies takes minutes.
    run_command(create_cargo_command().args(["fmt", "--check"]).current_dir(xtask_directory.join("installer")))?;
    run_command(
        create_cargo_command()
            .args(["clippy", "--workspace", "--all-targets", "--all-features"])
            .args(["--", "--deny", "warnings"]),
    )?;
    run_command(
        create_cargo_command()
            .args(["doc", "--workspace", "--all-features", "--no-deps"])
            .env("RUSTDOCFLAGS", "--deny warnings"),
    )?;

    let requirements_files =
        ["requirements.txt", "bench/requirements.txt", "llm/requirements.txt", "oracle/requirements.txt"];
    let python = servers::install_python_environment(&requirements_files)?;
    for linter in ["ruff format --check", "ruff check", "mypy"] {
        run_command(Command::new(&python).arg("-m").args(linter.split(' ')).current_dir(xtask_directory))?;
    }
    Ok(())
}
