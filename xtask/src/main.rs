//! The development tasks behind `cargo xtask`.

mod install_check;
mod layers;
mod lint;
mod test;
mod workspace;

use anyhow::Result;
use clap::Parser;
use xtask::command::create_cargo_command;

/// Development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every test, starting temporary servers unless POSTGRES_URL and REDIS_URL are set
    Test(test::TestOptions),
    /// Checks formatting, Clippy, rustdoc and the Python tooling
    Lint,
    /// Checks the module order of each crate, and compiles every feature alone to check its dependencies
    Layers(layers::LayersOptions),
    /// Packages the crates, and runs the README's quick start and other new projects on them
    InstallCheck,
    /// Replays scenarios that were recorded from LangGraph
    Replay(ForwardedArguments),
    /// Kills workers and databases at random, and checks that nothing is lost or repeated
    Crash(ForwardedArguments),
    /// Runs generated programs under generated schedules and faults, and checks their side effects
    Simulate(ForwardedArguments),
    /// Times workloads, alone or in comparison with other runtimes
    Bench(ForwardedArguments),
}

/// Arguments that are passed unparsed to another program.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct ForwardedArguments {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(options) => test::run_tests(&options),
        Task::Lint => lint::run_linters(),
        Task::Layers(options) => layers::check_layers(&options),
        Task::InstallCheck => install_check::check_installation(),
        Task::Replay(forwarded) => run_binary("replay", "dev", &forwarded.arguments),
        Task::Crash(forwarded) => run_binary("crash", "dev", &forwarded.arguments),
        Task::Simulate(forwarded) => run_program(&["--package", "simulator", "--release"], &forwarded.arguments),
        Task::Bench(forwarded) => run_binary("bench", "release", &forwarded.arguments),
    }
}

/// Builds and runs a program in `src/bin`.
fn run_binary(name: &str, profile: &str, arguments: &[String]) -> Result<()> {
    run_program(&["--package", "xtask", "--features", "test-database", "--profile", profile, "--bin", name], arguments)
}

/// Builds and runs the program that `cargo_arguments` select, then exits with its exit code. No error is printed here,
/// so that the program's summary remains the last line of output.
fn run_program(cargo_arguments: &[&str], arguments: &[String]) -> Result<()> {
    let mut cargo = create_cargo_command();
    let status = cargo.args(["run", "--quiet"]).args(cargo_arguments).arg("--").args(arguments).status()?;
    std::process::exit(status.code().unwrap_or(1))
}
