//! Kills and suspends workers, and restarts their database, then checks that no work was lost or repeated.
//!
//! The process that the user starts is the coordinator. It starts the workers as copies of this program.

mod observer;
mod report;
mod task_log;
mod worker;
mod worker_pool;
mod workload;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use superstep::{Graph, ThreadId};
use tokio::time::{Instant, sleep, timeout_at};
use xtask::test_database::{Backend, Database};

use crate::{
    observer::CommitObserver,
    report::Report,
    task_log::{FinalState, TaskLog},
    worker::WorkerConfig,
    worker_pool::WorkerPool,
    workload::Order,
};

const THREADS_PER_ROUND: usize = 2;

/// A round normally takes about a second, so one that exceeds this timeout is considered deadlocked.
const ROUND_TIMEOUT: Duration = Duration::from_mins(3);

/// Kills and suspends workers, and restarts their database, then checks that no work was lost or repeated.
///
/// The test stops after the first round that fails. A server that POSTGRES_URL or REDIS_URL names is never restarted.
#[derive(Parser)]
#[command(bin_name = "cargo xtask crash")]
struct Options {
    /// The database that stores the threads: sqlite, postgres or redis
    #[arg(long, hide_possible_values = true)]
    backend: Backend,
    /// The number of rounds, each on new threads
    #[arg(long, default_value_t = 20)]
    rounds: usize,
    /// The lease of a worker's claims, in milliseconds
    #[arg(long, default_value_t = 250)]
    lease: u64,
    /// Disables fencing, so that a worker that has lost its claim sees its commits succeed; the checks must then fail
    #[arg(long)]
    break_fence: bool,
}

#[derive(Clone, Copy, Debug)]
enum InjectedFault {
    KillWorker,
    /// Sends SIGSTOP, waits for longer than the lease, then sends SIGCONT.
    SuspendWorker,
    RestartDatabase,
}

struct Coordinator {
    workers: WorkerPool,
    database: Database,
    lease: Duration,
    /// The final state of a thread that ran without faults.
    baseline: FinalState,
    statistics: Statistics,
}

#[derive(Default)]
struct Statistics {
    killed_workers: usize,
    suspended_workers: usize,
    database_restarts: usize,
    saved_tasks: usize,
    repeated_starts: usize,
    stale_starts: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    if let Some(config) = WorkerConfig::from_environment()? {
        worker::run_worker(config).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let options = Options::parse();
    ensure!(
        !matches!(options.backend, Backend::None | Backend::Memory),
        "processes cannot share that backend; `--backend` must be sqlite, postgres or redis"
    );
    let database = Database::create_empty(options.backend).await?;
    let reader_graph = database.connect().await?.compile(workload::build_graph(&CommitObserver::disabled())?).await?;
    let lease = Duration::from_millis(options.lease);
    let config = WorkerConfig { location: database.location().clone(), lease, break_fence: options.break_fence };
    let mut coordinator = Coordinator {
        workers: WorkerPool::start(&config)?,
        database,
        lease,
        baseline: FinalState::compute_baseline().await.context("the workload failed without any injected fault")?,
        statistics: Statistics::default(),
    };

    let mut round_number = 0;
    let mut violations = Vec::new();
    while round_number < options.rounds && violations.is_empty() {
        round_number += 1;
        violations = coordinator.run_round(round_number, &reader_graph).await?;
        if round_number % 50 == 0 {
            eprintln!("round {round_number}");
        }
    }
    for violation in &violations {
        println!("fault in round {round_number}: {violation}");
    }

    let Coordinator { workers, database, statistics, .. } = coordinator;
    drop(workers);
    database.remove().await?;
    statistics.print();
    println!("{round_number} rounds, {} faults", violations.len());
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Coordinator {
    /// Has every worker run the same new threads to completion while faults are injected, and returns the violations.
    async fn run_round(&mut self, round_number: usize, reader_graph: &Graph<Order>) -> Result<Vec<String>> {
        let threads: Vec<ThreadId> =
            (0..THREADS_PER_ROUND).map(|index| format!("{round_number}-{index}").into()).collect();
        let mut pending_faults = match round_number % 10 {
            3 | 7 => vec![InjectedFault::SuspendWorker],
            5 => vec![InjectedFault::RestartDatabase],
            9 => vec![InjectedFault::KillWorker, InjectedFault::KillWorker],
            _ => vec![InjectedFault::KillWorker],
        };
        // Faults are scheduled by task starts and not by time, so that they occur during the work on any machine.
        let starts_per_fault = THREADS_PER_ROUND * self.baseline.task_count() / pending_faults.len();
        let mut starts_until_fault = fastrand::usize(1..starts_per_fault);
        let mut task_log = TaskLog::default();
        let deadline = Instant::now() + ROUND_TIMEOUT;

        self.workers.assign_threads(&threads).await?;
        while self.workers.is_busy() {
            let Ok(received) = timeout_at(deadline, self.workers.receive_report()).await else {
                return Ok(vec![format!("its threads did not end within {ROUND_TIMEOUT:?}")]);
            };
            let (worker_index, report) = received?;
            if let Report::TaskStarted { .. } = report {
                starts_until_fault = starts_until_fault.saturating_sub(1);
            }
            task_log.add_report(report);
            if starts_until_fault == 0
                && let Some(fault) = pending_faults.pop()
            {
                sleep(Duration::from_millis(fastrand::u64(..4))).await;
                self.inject_fault(fault, worker_index).await?;
                starts_until_fault = fastrand::usize(1..starts_per_fault);
            }
        }

        for thread in &threads {
            task_log.check_thread(thread, FinalState::load(reader_graph, thread).await, &self.baseline);
        }
        self.statistics.saved_tasks += task_log.count_saved_tasks();
        self.statistics.repeated_starts += task_log.count_repeated_starts();
        self.statistics.stale_starts += task_log.stale_start_count;
        Ok(task_log.violations)
    }

    async fn inject_fault(&mut self, fault: InjectedFault, worker_index: usize) -> Result<()> {
        match fault {
            InjectedFault::KillWorker => {
                self.workers.kill_and_replace(&[worker_index]).await?;
                self.statistics.killed_workers += 1;
            }
            InjectedFault::SuspendWorker => {
                self.workers.suspend_worker(worker_index, self.lease.mul_f32(1.5 + fastrand::f32())).await?;
                self.statistics.suspended_workers += 1;
            }
            InjectedFault::RestartDatabase if let Some(server) = self.database.server_process_mut() => {
                server.restart()?;
                self.statistics.database_restarts += 1;
            }
            // SQLite runs inside the workers, so killing all of them at once is its equivalent of a database crash.
            InjectedFault::RestartDatabase => {
                self.workers.kill_and_replace(&Vec::from_iter(0..WorkerPool::SIZE)).await?;
                self.statistics.killed_workers += WorkerPool::SIZE;
            }
        }
        Ok(())
    }
}

impl Statistics {
    fn print(&self) {
        println!(
            "{} workers killed, {} frozen, {} database restarts",
            self.killed_workers, self.suspended_workers, self.database_restarts
        );
        println!(
            "{} tasks saved, {} cut short and run again, {} started by a stale holder",
            self.saved_tasks, self.repeated_starts, self.stale_starts
        );
    }
}
