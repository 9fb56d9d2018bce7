//! Starts, signals and stops a server's process.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::directory::ServerDirectory;

const WAIT_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_START_ATTEMPTS: usize = 20;

/// A running server, which a test can kill, suspend, and restart with the same data and port.
#[derive(Debug)]
pub struct ServerProcess {
    command: Command,
    /// Lowercase text that appears in the server's log once it accepts connections.
    ready_message: &'static str,
    /// The signal that stops the server on drop. It must act immediately, but let the server release any resource that
    /// the operating system would not, such as shared memory.
    stop_signal: Signal,
    child: Option<Child>,
    directory: ServerDirectory,
}

impl ServerProcess {
    pub(super) fn start(
        directory: ServerDirectory,
        command: Command,
        ready_message: &'static str,
        stop_signal: Signal,
    ) -> Result<Self> {
        let mut process = Self { command, ready_message, stop_signal, child: None, directory };
        process.restart()?;
        Ok(process)
    }

    /// Sends SIGKILL to the server and its workers, if it is running.
    pub fn kill(&mut self) {
        self.send_signal(Signal::KILL);
        self.wait_for_exit();
    }

    /// Kills the server if it is running, starts it again, and waits until it accepts connections.
    ///
    /// # Errors
    ///
    /// Fails if the server is not ready within a minute, or with the server's log if it exits on every attempt.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let log_path = self.directory.path().join("log");
        let program = self.command.get_program().display().to_string();
        // Postgres exits at startup while a worker of the killed server is still alive, so the start is retried.
        for _ in 0..MAX_START_ATTEMPTS {
            let log_file = File::create(&log_path)?;
            self.command.stdin(Stdio::null()).stdout(log_file.try_clone()?).stderr(log_file);
            let child = self.child.insert(self.command.spawn().with_context(|| format!("could not run {program}"))?);
            wait_until(&format!("{program} to start"), || {
                let is_ready = fs::read_to_string(&log_path)?.to_lowercase().contains(self.ready_message);
                Ok(is_ready || child.try_wait()?.is_some())
            })?;
            if child.try_wait()?.is_none() {
                return Ok(());
            }
            self.child = None;
            thread::sleep(Duration::from_millis(250));
        }
        bail!("{program} did not start:\n{}", fs::read_to_string(&log_path)?)
    }

    /// Suspends the server with SIGSTOP. Its connections stay open, but it sends no replies.
    pub fn suspend(&self) {
        self.send_signal(Signal::STOP);
    }

    /// Undoes [`ServerProcess::suspend`].
    pub fn resume(&self) {
        self.send_signal(Signal::CONT);
    }

    /// Sends `signal` to the server's workers and then to the server. A process that has already exited is ignored.
    fn send_signal(&self, signal: Signal) {
        let Some(server_pid) = self.child.as_ref().map(Pid::from_child) else { return };
        // The server is stopped first, so that it cannot start or reap a worker while the workers are being signalled.
        _ = kill_process(server_pid, Signal::STOP);
        // Each Postgres worker has its own process group, so the workers are signalled one by one. Only Linux has this
        // file; elsewhere, only the server itself is signalled.
        let children_file = format!("/proc/{0}/task/{0}/children", server_pid.as_raw_nonzero());
        for worker_id in fs::read_to_string(children_file).unwrap_or_default().split_whitespace() {
            if let Some(worker_pid) = worker_id.parse().ok().and_then(Pid::from_raw) {
                _ = kill_process(worker_pid, signal);
            }
        }
        _ = kill_process(server_pid, signal);
    }

    fn wait_for_exit(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.wait();
        }
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // A suspended server cannot handle `stop_signal`.
        self.resume();
        if let Some(child) = &self.child {
            _ = kill_process(Pid::from_child(child), self.stop_signal);
        }
        self.wait_for_exit();
    }
}

/// Polls `condition` until it holds. `description` completes the error message "timed out waiting for".
pub(super) fn wait_until(description: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start_time = Instant::now();
    while !condition()? {
        ensure!(start_time.elapsed() < WAIT_TIMEOUT, "timed out waiting for {description} after {WAIT_TIMEOUT:?}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
