//! The coordinator's handles to the worker processes.

use std::{collections::VecDeque, env, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use rustix::process::{Pid, Signal, kill_process};
use superstep::ThreadId;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use crate::{report::Report, worker::WorkerConfig};

pub(crate) struct WorkerPool {
    config_json: String,
    workers: Vec<WorkerProcess>,
    /// The thread ids of the current round, as the line of JSON that each worker receives.
    assignment: String,
    /// The reports that killed workers had sent but that had not been read, with each worker's index.
    unread_reports: VecDeque<(usize, Report)>,
}

struct WorkerProcess {
    child: Child,
    stdin: ChildStdin,
    report_lines: Lines<BufReader<ChildStdout>>,
    is_busy: bool,
}

impl WorkerPool {
    pub(crate) const SIZE: usize = 3;

    pub(crate) fn start(config: &WorkerConfig) -> Result<Self> {
        let config_json = serde_json::to_string(config)?;
        let workers = (0..Self::SIZE).map(|_| WorkerProcess::start(&config_json)).collect::<Result<_>>()?;
        Ok(Self { config_json, workers, assignment: String::new(), unread_reports: VecDeque::new() })
    }

    /// Sends all of `threads` to every worker, so that the workers compete for them.
    pub(crate) async fn assign_threads(&mut self, threads: &[ThreadId]) -> Result<()> {
        self.assignment = serde_json::to_string(threads)? + "\n";
        for worker in &mut self.workers {
            worker.send_assignment(&self.assignment).await?;
        }
        Ok(())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.workers.iter().any(|worker| worker.is_busy)
    }

    /// Waits for the next report, and returns it with the index of the worker that sent it.
    pub(crate) async fn receive_report(&mut self) -> Result<(usize, Report)> {
        if let Some(unread_report) = self.unread_reports.pop_front() {
            return Ok(unread_report);
        }
        let pending_reads = self.workers.iter_mut().map(|worker| Box::pin(worker.report_lines.next_line()));
        let (line, index, _) = select_all(pending_reads).await;
        let report = serde_json::from_str(&line?.with_context(|| format!("worker {index} exited unexpectedly"))?)?;
        if let Report::RoundFinished = report {
            self.workers[index].is_busy = false;
        }
        Ok((index, report))
    }

    /// Sends SIGKILL to the workers at `indexes`, and replaces each with a new worker on the same threads.
    pub(crate) async fn kill_and_replace(&mut self, indexes: &[usize]) -> Result<()> {
        // Every signal is sent before any worker is awaited, so that the workers die at the same time.
        for &index in indexes {
            self.workers[index].child.start_kill()?;
        }
        for &index in indexes {
            let worker = &mut self.workers[index];
            worker.child.wait().await?;
            while let Some(line) = worker.report_lines.next_line().await? {
                self.unread_reports.push_back((index, serde_json::from_str(&line)?));
            }
            *worker = WorkerProcess::start(&self.config_json)?;
            worker.send_assignment(&self.assignment).await?;
        }
        Ok(())
    }

    /// Stops the worker at `index` with SIGSTOP, and continues it after `duration`.
    pub(crate) async fn suspend_worker(&self, index: usize, duration: Duration) -> Result<()> {
        let pid = self.workers[index].child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let pid = pid.with_context(|| format!("worker {index} exited unexpectedly"))?;
        kill_process(pid, Signal::STOP)?;
        tokio::time::sleep(duration).await;
        kill_process(pid, Signal::CONT)?;
        Ok(())
    }
}

impl WorkerProcess {
    fn start(config_json: &str) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.env(WorkerConfig::ENVIRONMENT_VARIABLE, config_json);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().context("could not start a worker")?;
        let stdin = child.stdin.take().context("the worker has no standard input pipe")?;
        let stdout = child.stdout.take().context("the worker has no standard output pipe")?;
        Ok(Self { child, stdin, report_lines: BufReader::new(stdout).lines(), is_busy: false })
    }

    async fn send_assignment(&mut self, assignment: &str) -> Result<()> {
        self.is_busy = true;
        self.stdin.write_all(assignment.as_bytes()).await?;
        Ok(())
    }
}
