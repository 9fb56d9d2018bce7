//! Times Superstep through its public API, alone or in comparison with other runtimes (its peers).

mod agent;
mod baselines;
mod compare;
mod graphs;
mod store;
mod support;
mod survey;
mod table;
mod targets;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use xtask::test_database::Backend;

use crate::workload::{Workload, run_workload};

/// Runs one workload, checks its result, and prints its measurements as JSON.
#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Options {
    #[arg(required_unless_present_any = ["compare", "survey"], requires_all = ["backend", "size"])]
    workload: Option<Workload>,
    backend: Option<Backend>,
    size: Option<usize>,
    /// Run every row that has a target, interleaved with its peers, and print a table.
    #[arg(long, conflicts_with_all = ["workload", "survey"])]
    compare: bool,
    /// Time every entry point at two sizes, and print a table.
    #[arg(long, conflicts_with = "workload")]
    survey: bool,
    /// Run only the rows whose name contains this text. May be repeated.
    #[arg(long)]
    only: Vec<String>,
    /// The directory that contains the Rust peers' `bench-NAME` programs.
    #[arg(long)]
    peers: Option<PathBuf>,
    /// The number of runs of each program in a row. A program that takes over five seconds runs once.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let is_selected =
        move |row_name: &str| options.only.is_empty() || options.only.iter().any(|text| row_name.contains(text));
    // The timed code is spawned so that it runs on a Tokio worker thread, as a server's request handlers do.
    if let (Some(workload), Some(backend), Some(size)) = (options.workload, options.backend, options.size) {
        tokio::spawn(run_workload(workload, backend, size)).await?
    } else if options.compare {
        compare::run_comparison(is_selected, options.peers.as_deref(), options.rounds)
    } else {
        tokio::spawn(survey::run_survey(is_selected)).await?
    }
}
