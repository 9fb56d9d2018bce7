//! Operating system threads that each own a connection, and run jobs from a shared queue on it.

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::error::Error;

/// A function that runs statements inside a transaction.
pub(crate) trait Operation<T>: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static {}

impl<T, F: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static> Operation<T> for F {}

/// A queued [`Operation`] with its result type erased.
pub(crate) trait Job: Send {
    /// Runs the operation and retains its result. It is called again if the transaction is retried.
    fn run_operation(&mut self, connection: &Connection) -> rusqlite::Result<()>;

    /// Sends the caller the retained result if the transaction committed, and otherwise the transaction's error.
    fn send_result(self: Box<Self>, transaction_result: Result<(), Error>);
}

pub(crate) type JobQueue = Mutex<mpsc::Receiver<Box<dyn Job>>>;

pub(crate) struct ThreadPool {
    /// Declared first so that it is dropped first: the threads exit when the queue closes.
    job_sender: mpsc::Sender<Box<dyn Job>>,
    threads: Vec<JoinOnDrop>,
}

impl ThreadPool {
    /// Spawns a thread for each connection. Each runs `run_jobs`, which must return when the queue closes.
    pub(crate) fn spawn_threads(
        thread_name: &str,
        connections: Vec<Connection>,
        run_jobs: fn(&Connection, &JobQueue),
    ) -> Result<Self, Error> {
        let (job_sender, job_receiver) = mpsc::channel();
        let queue = Arc::new(Mutex::new(job_receiver));
        let mut pool = Self { job_sender, threads: Vec::new() };
        for connection in connections {
            let queue = queue.clone();
            let handle =
                thread::Builder::new().name(thread_name.into()).spawn(move || run_jobs(&connection, &queue))?;
            pool.threads.push(JoinOnDrop(Some(handle)));
        }
        Ok(pool)
    }

    /// Queues `operation` and waits for its result.
    ///
    /// # Cancel safety
    ///
    /// A queued operation still runs if this future is dropped.
    pub(crate) async fn submit_operation<T: Send + 'static>(&self, operation: impl Operation<T>) -> Result<T, Error> {
        let (result_sender, result_receiver) = oneshot::channel();
        let job = Box::new(TypedJob { operation, output: None, result_sender });
        self.job_sender.send(job).map_err(|_| Error::WorkerStopped)?;
        result_receiver.await.map_err(|_| Error::WorkerStopped)?
    }
}

/// Joins its thread on drop, so that the database file is closed once the last handle has been dropped.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A thread cannot join itself.
        if let Some(handle) = self.0.take()
            && handle.thread().id() != thread::current().id()
        {
            // If the thread panicked, its callers have already received `Error::WorkerStopped`.
            _ = handle.join();
        }
    }
}

struct TypedJob<T, O> {
    operation: O,
    output: Option<T>,
    result_sender: oneshot::Sender<Result<T, Error>>,
}

impl<T: Send, O: Operation<T>> Job for TypedJob<T, O> {
    fn run_operation(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.output = Some((self.operation)(connection)?);
        Ok(())
    }

    fn send_result(self: Box<Self>, transaction_result: Result<(), Error>) {
        _ = self.result_sender.send(transaction_result.and(self.output.ok_or(Error::WorkerStopped)));
    }
}
