//! `bench --compare`: runs each row and its peers, every run in a new process, and prints a Markdown table.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use xtask::{servers, test_database::Backend};

use crate::{
    support::get_cli_name,
    table::{self, PeerResult},
    targets::{Peer, Row, list_rows},
    workload::Report,
};

/// A program whose first run takes at least this many seconds is not run again.
const SINGLE_RUN_SECONDS: f64 = 5.0;

/// The Rust peers' programs connect to this fixed port and empty the `public` schema of the server on it. The
/// comparison therefore always starts its own servers, and ignores `POSTGRES_URL` and `REDIS_URL`.
const PEER_POSTGRES_PORT: u16 = 55431;

pub(crate) fn run_comparison(
    is_selected: impl Fn(&str) -> bool,
    peers_directory: Option<&Path>,
    run_count: u32,
) -> Result<()> {
    let mut rows = list_rows();
    rows.retain(|row| is_selected(&row.format_name()));
    ensure!(!rows.is_empty(), "no row matches `--only`");
    if peers_directory.is_none() {
        for row in &mut rows {
            row.peers.retain(|(peer, _)| !matches!(peer, Peer::RustCrate(_)));
        }
    }

    let uses_backend = |backend| rows.iter().any(|row| row.backend == backend);
    let postgres = if uses_backend(Backend::Postgres) {
        Some(servers::Postgres::start_on_port(PEER_POSTGRES_PORT)?)
    } else {
        None
    };
    let redis = if uses_backend(Backend::Redis) { Some(servers::Redis::start()?) } else { None };
    let mut environment = vec![("PGPASSWORD", servers::PASSWORD.to_owned())];
    if let Some(server) = &postgres {
        environment.push(("POSTGRES_URL", server.url()));
    }
    if let Some(server) = &redis {
        environment.push(("REDIS_URL", server.url()));
    }
    let python = servers::install_python_environment(&["bench/requirements.txt"])?;
    let launcher = Launcher { python, peers_directory, environment };

    println!("{}", table::HEADER);
    for row in &rows {
        let (own_report, peer_results) = launcher.measure_row(row, run_count)?;
        print!("{}", table::format_row(row, &own_report, &peer_results));
    }
    Ok(())
}

/// Starts the programs that are compared.
struct Launcher<'a> {
    python: PathBuf,
    peers_directory: Option<&'a Path>,
    environment: Vec<(&'static str, String)>,
}

impl Launcher<'_> {
    /// Returns the median report of Superstep and of each peer. The programs take turns, so that a change in the
    /// machine's speed affects all of them alike.
    fn measure_row(&self, row: &Row, run_count: u32) -> Result<(Report, Vec<PeerResult>)> {
        let mut own_reports = Vec::new();
        let mut peer_reports = vec![Vec::new(); row.peers.len()];
        for _ in 0..run_count {
            self.add_sample(Peer::Superstep(row.workload, row.size), row, &mut own_reports)?;
            for (&(peer, _), reports) in row.peers.iter().zip(&mut peer_reports) {
                self.add_sample(peer, row, reports)?;
            }
        }
        let mut peer_results = Vec::new();
        for (&(peer, target), reports) in row.peers.iter().zip(peer_reports) {
            peer_results.push(PeerResult { peer, target, report: select_median(reports) });
        }
        Ok((select_median(own_reports), peer_results))
    }

    /// Runs `peer` once more and appends its report, unless its first run reached [`SINGLE_RUN_SECONDS`].
    fn add_sample(&self, peer: Peer, row: &Row, reports: &mut Vec<Report>) -> Result<()> {
        if reports.first().is_none_or(|report| report.seconds < SINGLE_RUN_SECONDS) {
            reports.push(run_program(&mut self.create_command(peer, row)?)?);
        }
        Ok(())
    }

    fn create_command(&self, peer: Peer, row: &Row) -> Result<Command> {
        let mut command = match peer {
            Peer::Superstep(..) => Command::new(env::current_exe()?),
            Peer::RustCrate(name) => {
                Command::new(self.peers_directory.context("`--peers` is not set")?.join(format!("bench-{name}")))
            }
            Peer::LangGraph | Peer::LangGraphDelta => {
                let mut command = Command::new(&self.python);
                command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/bench/langgraph_peer.py"));
                if let Peer::LangGraphDelta = peer {
                    command.arg("--delta");
                }
                command
            }
        };
        let (workload, size) = match peer {
            Peer::Superstep(workload, size) => (workload, size),
            _ => (row.workload, row.size),
        };
        command.args([get_cli_name(workload), get_cli_name(row.backend), size.to_string()]);
        command.envs(self.environment.clone());
        Ok(command)
    }
}

fn run_program(command: &mut Command) -> Result<Report> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("could not run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    let report: Report = serde_json::from_str(str::from_utf8(&output.stdout)?.lines().last().unwrap_or_default())?;
    ensure!(report.is_correct != Some(false), "{command:?} computed a wrong result");
    Ok(report)
}

/// Returns the report with the median time. `reports` must not be empty.
fn select_median(mut reports: Vec<Report>) -> Report {
    reports.sort_by(|left, right| left.seconds.total_cmp(&right.seconds));
    reports.swap_remove(reports.len() / 2)
}
