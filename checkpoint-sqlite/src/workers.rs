//! The worker threads of a database: one writer, which batches writes into transactions, and several readers.

use std::{
    iter,
    num::NonZero,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use crate::{
    connection::{open_reader, open_writer, run_transaction},
    erasure::LogEraser,
    error::Error,
    thread_pool::{Job, JobQueue, ThreadPool},
};

const MAX_READERS: usize = 4;

/// The maximum number of writes in one transaction. It bounds how long other processes and lease renewals wait.
const MAX_BATCH_SIZE: usize = 1024;

/// How long the writer polls its queue before it blocks. A run's next commit usually arrives in less time than waking
/// a blocked thread takes.
const SPIN_DURATION: Duration = Duration::from_micros(100);

/// How often an idle writer tries again to erase deleted rows, while another connection reads the write-ahead log.
const ERASE_RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Workers {
    /// `None` for an in-memory database, which only the writer's connection can access. Declared first so that the
    /// writer's connection closes last, which merges the write-ahead log into the database file.
    readers: Option<ThreadPool>,
    writer: ThreadPool,
}

impl Workers {
    /// Opens the connections and spawns their threads. Opening blocks the calling thread.
    pub(crate) fn open_database(path: &Path) -> Result<Self, Error> {
        let write_connection = open_writer(path)?;
        let is_in_memory = write_connection.path() == Some("");
        let readers = if is_in_memory {
            None
        } else {
            let reader_count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_READERS);
            let connections = (0..reader_count).map(|_| open_reader(path)).collect::<Result<_, _>>()?;
            Some(ThreadPool::spawn_threads("superstep-sqlite-read", connections, run_reads)?)
        };
        let writer = ThreadPool::spawn_threads("superstep-sqlite-write", vec![write_connection], run_writes)?;
        Ok(Self { readers, writer })
    }

    pub(crate) fn read_pool(&self) -> &ThreadPool {
        self.readers.as_ref().unwrap_or(&self.writer)
    }

    pub(crate) fn write_pool(&self) -> &ThreadPool {
        &self.writer
    }
}

fn run_reads(connection: &Connection, queue: &JobQueue) {
    loop {
        // The lock is released at the end of this statement, so other readers take jobs while this one runs.
        let Ok(mut job) = queue.lock().recv() else { return };
        let result = run_transaction(connection, "BEGIN", || job.run_operation(connection));
        job.send_result(result.map_err(Error::from));
    }
}

fn run_writes(connection: &Connection, queue: &JobQueue) {
    let receiver = queue.lock();
    let mut eraser = LogEraser::default();
    loop {
        let next_job = if eraser.is_pending() {
            receiver.recv_timeout(ERASE_RETRY_INTERVAL)
        } else {
            receive_job(&receiver).ok_or(RecvTimeoutError::Disconnected)
        };
        match next_job {
            Ok(job) => write_batch(connection, &mut eraser, job, receiver.try_iter().take(MAX_BATCH_SIZE - 1)),
            Err(RecvTimeoutError::Timeout) => eraser.erase_deleted_rows(connection),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Polls for [`SPIN_DURATION`] and then blocks. Returns `None` when the queue has closed.
fn receive_job(receiver: &mpsc::Receiver<Box<dyn Job>>) -> Option<Box<dyn Job>> {
    let start_time = Instant::now();
    while start_time.elapsed() < SPIN_DURATION {
        if let Ok(job) = receiver.try_recv() {
            return Some(job);
        }
        thread::yield_now();
    }
    receiver.recv().ok()
}

/// Runs `first_job`, and the `queued_jobs` that arrive while its transaction is open, with one disk sync.
fn write_batch(
    connection: &Connection,
    eraser: &mut LogEraser,
    first_job: Box<dyn Job>,
    queued_jobs: impl Iterator<Item = Box<dyn Job>>,
) {
    let mut batch = vec![first_job];
    let result = run_transaction(connection, "BEGIN IMMEDIATE", || {
        batch[0].run_operation(connection)?;
        for job in queued_jobs {
            batch.push_mut(job).run_operation(connection)?;
        }
        Ok(())
    });
    let result = result.map_err(Error::from);

    // Retrying each job in its own transaction isolates the one that failed. A savepoint for every job would do the
    // same, but would also slow down the batches in which nothing fails.
    if batch.len() > 1 && result.as_ref().is_err_and(|error| !error.is_transient()) {
        for job in batch {
            write_batch(connection, eraser, job, iter::empty());
        }
        return;
    }
    eraser.erase_deleted_rows(connection);
    for job in batch {
        job.send_result(result.clone());
    }
}
