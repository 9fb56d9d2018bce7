//! A checkpointer that adds latency and faults to the memory backend.

use std::{
    fmt,
    thread::{self, ThreadId as OsThreadId},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use superstep::checkpoint::{
    CheckpointError, Checkpointer, MemoryCheckpointer, ThreadId, async_trait,
    backend::{Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};

use super::{Process, Schedule};
use crate::statistics::Event;

/// The connection of one process to the database. Clones of the graph share it.
pub(crate) struct FaultyCheckpointer {
    process: Process,
    simulation_thread: OsThreadId,
    /// A renewal with a lease of zero, for the claim of the latest stored commit.
    expiring_renewal: Mutex<Option<Renewal>>,
}

impl FaultyCheckpointer {
    pub(crate) fn new(process: Process) -> Self {
        Self { process, simulation_thread: thread::current().id(), expiring_renewal: Mutex::default() }
    }

    /// Ends the lease of the process's claim, so that a takeover after a crash does not wait in real time.
    pub(crate) async fn expire_claim(&self) -> Result<(), CheckpointError> {
        let renewal = self.expiring_renewal.lock().take();
        self.database().renew(renewal.as_slice()).await.map(drop)
    }

    fn database(&self) -> &MemoryCheckpointer {
        &self.process.world.database
    }

    /// Runs `operation` between the latencies and faults of its request and its reply.
    async fn call_database<T>(
        &self,
        name: impl fmt::Display,
        operation: impl Future<Output = Result<T, CheckpointError>>,
    ) -> Result<T, CheckpointError> {
        self.process.sleep_for(Schedule::choose_storage_latency).await;
        self.inject_fault(Event::CrashBeforeStorageCall, Event::LostStorageRequest)?;
        // Nothing else runs between the two faults, so a crash cannot race with the operation.
        let result = operation.now_or_never().expect("the memory backend completes on the first poll");
        self.process.write_trace(format_args!("storage: {name}{}", if result.is_ok() { "" } else { " refused" }));
        self.inject_fault(Event::CrashAfterStorageCall, Event::LostStorageReply)?;
        self.process.sleep_for(Schedule::choose_storage_latency).await;
        result
    }

    fn inject_fault(&self, crash: Event, lost_message: Event) -> Result<(), CheckpointError> {
        match self.process.lock_world().map(|mut state| state.inject_fault(&[crash, lost_message])) {
            Some(None) => Ok(()),
            Some(Some(fault)) if fault == lost_message => {
                Err(CheckpointError::unavailable("call the database", "the connection was reset"))
            }
            _ => Err(CheckpointError::backend("call the database", "the process has crashed")),
        }
    }

    async fn store_commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        self.database().commit(commit).await?;
        let renewal = Renewal { thread: commit.thread.clone(), claim: commit.claim, lease: Duration::ZERO };
        *self.expiring_renewal.lock() = Some(renewal);
        for record in &commit.records {
            self.process.with_world(|state| state.effect_log.record_stored_bytes(&record.bytes));
        }
        Ok(())
    }
}

#[async_trait]
impl Checkpointer for FaultyCheckpointer {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        self.call_database("read", self.database().read(thread, span)).await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let name = fmt::from_fn(|f| write!(f, "commit {} ({:?})", commit.after + 1, commit.status));
        self.call_database(name, self.store_commit(commit)).await
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        // Periodic renewals come from another OS thread in real time, so they must not influence the simulation.
        if thread::current().id() != self.simulation_thread {
            return Ok(vec![true; claims.len()]);
        }
        self.call_database("renew", self.database().renew(claims)).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.call_database("compact", self.database().compact(thread, life, snapshot)).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        self.call_database("list", self.database().list(query)).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.call_database("delete", self.database().delete(thread)).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.call_database("sweep", self.database().sweep()).await
    }
}
