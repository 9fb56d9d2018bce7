//! A deterministic simulator that checks replay: `cargo xtask simulate`.
//!
//! A seed determines a [`program`], its schedule and its faults. The [`application`] executes the program through
//! Superstep's public API, and a [`client`] calls it until it finishes. The [`world`] supplies the virtual latencies and the
//! faults, and checks each side effect.

mod application;
mod client;
mod program;
mod report;
mod simulation;
mod statistics;
mod violation;
mod world;

use std::{
    num::NonZero,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use clap::Parser;

use crate::{
    report::Report,
    simulation::{Simulator, generate_program},
    world::Trace,
};

/// Runs generated programs under generated schedules and faults, and checks their side effects.
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Options {
    /// The number of seeds to run
    #[arg(long, default_value = "10000")]
    seeds: NonZero<u64>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    start: u64,
    /// Runs only this seed, and prints its program and trace
    #[arg(long, conflicts_with_all = ["seeds", "start", "keep_going", "jobs"])]
    seed: Option<u64>,
    /// Continues after a failure, and reports the smallest programs that fail each check
    #[arg(long)]
    keep_going: bool,
    /// The number of worker threads [default: the number of cores]
    #[arg(long)]
    jobs: Option<NonZero<usize>>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    match options.seed {
        Some(seed) => trace_seed(seed),
        None => run_seeds(&options),
    }
}

fn trace_seed(seed: u64) -> ExitCode {
    println!("{}", generate_program(seed));
    let result = Simulator::new().run_seed(seed, Trace::enabled());
    print!("{}", result.trace);
    match result.violation {
        Some(violation) => {
            println!("seed {seed} failed: {violation}");
            ExitCode::FAILURE
        }
        None => {
            println!("seed {seed} passed");
            ExitCode::SUCCESS
        }
    }
}

fn run_seeds(options: &Options) -> ExitCode {
    let worker_count = options.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let next_offset = AtomicU64::new(0);
    let mut report = Report::default();
    thread::scope(|scope| {
        let workers: Vec<_> = (0..worker_count).map(|_| scope.spawn(|| run_worker(options, &next_offset))).collect();
        for worker in workers {
            report.merge(worker.join().expect("`run_seed` catches panics"));
        }
    });
    print!("{report}");
    if report.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Runs the seeds that it takes from `next_offset`. Seeds are taken in order, and each one that was taken is completed,
/// so the lowest failing seed does not depend on the number of workers.
fn run_worker(options: &Options, next_offset: &AtomicU64) -> Report {
    let simulator = Simulator::new();
    let mut report = Report::default();
    loop {
        let offset = next_offset.fetch_add(1, Relaxed);
        if offset >= options.seeds.get() {
            return report;
        }
        let seed = options.start.wrapping_add(offset);
        report.add_result(seed, simulator.run_seed(seed, Trace::disabled()));
        if report.has_failures() && !options.keep_going {
            next_offset.fetch_max(options.seeds.get(), Relaxed);
        }
    }
}
