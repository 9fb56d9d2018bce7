//! Runs the external commands that the tasks consist of.

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Creates a Cargo command without the package variables that `cargo run` set for this program. Some build scripts
/// watch those variables, and would otherwise run again.
pub fn create_cargo_command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Prints the command line, then runs `command` with this process's standard output and standard error.
///
/// # Errors
///
/// Fails if the command cannot be started or exits unsuccessfully.
pub fn run_command(command: &mut Command) -> Result<()> {
    eprintln!("$ {}", format_command_line(command));
    capture_stdout(command.stdout(Stdio::inherit()))?;
    Ok(())
}

/// Runs `command` with this process's standard error, and returns its standard output.
///
/// # Errors
///
/// Fails if the command cannot be started, exits unsuccessfully or prints invalid UTF-8.
pub fn capture_stdout(command: &mut Command) -> Result<String> {
    let command_line = format_command_line(command);
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("could not run `{command_line}`"))?;
    ensure!(output.status.success(), "`{command_line}` failed");
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs `command` without printing anything, and returns its standard output. If the command fails, the error contains
/// both of its output streams.
pub(crate) fn run_quietly(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("could not run {program}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed:\n{stdout}{stderr}");
    Ok(stdout.into_owned())
}

fn format_command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
