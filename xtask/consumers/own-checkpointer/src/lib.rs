//! A third-party backend that follows the documentation of [`Checkpointer`] and uses only the public API.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId, ThreadStatus, async_trait,
    backend::{ClaimId, Commit, Head, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};

/// Stores threads in a sorted map.
#[derive(Default)]
pub struct MapCheckpointer(Mutex<BTreeMap<ThreadId, Thread>>);

/// Returns the instant `duration` from now. The duration is capped, because adding a huge one would panic.
fn compute_deadline(duration: Duration) -> Instant {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    Instant::now() + duration.min(CENTURY)
}

struct Thread {
    row: ThreadRow,
    records: Vec<Record>,
    /// The claim and the time at which its lease expires. `None` once the claim is released.
    claim: Option<(ClaimId, Instant)>,
    expires_at: Option<Instant>,
}

impl MapCheckpointer {
    fn lock_threads(&self) -> MutexGuard<'_, BTreeMap<ThreadId, Thread>> {
        self.0.lock().expect("no holder of the lock panics")
    }
}

impl Thread {
    fn active_claim(&self) -> Option<ClaimId> {
        self.claim.filter(|(_, lease_end)| Instant::now() < *lease_end).map(|(claim, _)| claim)
    }

    fn exists(&self) -> bool {
        self.active_claim().is_some() || self.expires_at.is_none_or(|expires_at| Instant::now() < expires_at)
    }

    fn to_row(&self) -> ThreadRow {
        let is_abandoned = self.row.status == ThreadStatus::Running && self.active_claim().is_none();
        ThreadRow { status: if is_abandoned { ThreadStatus::Abandoned } else { self.row.status }, ..self.row.clone() }
    }

    fn accepts_commit(&self, commit: &Commit) -> bool {
        self.row.head == Head { life: commit.life, seq: commit.after }
            && self.active_claim().is_none_or(|claim| claim == commit.claim)
    }
}

#[async_trait]
impl Checkpointer for MapCheckpointer {
    async fn read(&self, id: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        Ok(self.lock_threads().get(id).filter(|thread| thread.exists()).map(|thread| {
            let last_seq = span.through.unwrap_or(u64::MAX);
            let known_seq = span.known.filter(|known| known.life == thread.row.head.life).map_or(0, |known| known.seq);
            let requested = &thread.records[..thread.records.partition_point(|record| record.seq <= last_seq)];
            let snapshot_index = requested.iter().rposition(|record| record.snapshot).unwrap_or(requested.len());
            let records = requested[snapshot_index..].iter().filter(|record| record.seq > known_seq).cloned().collect();
            Log { row: thread.to_row(), records }
        }))
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let mut threads = self.lock_threads();
        let (mut records, metadata) = match threads.get_mut(&commit.thread).filter(|thread| thread.exists()) {
            Some(existing) if existing.accepts_commit(commit) => {
                (std::mem::take(&mut existing.records), existing.row.metadata.clone())
            }
            None if commit.after == 0 => Default::default(),
            _ => return Err(CheckpointError::Conflict { thread: commit.thread.clone() }),
        };
        records.extend_from_slice(&commit.records);
        let row = ThreadRow {
            id: commit.thread.clone(),
            head: Head { life: commit.life, seq: records.last().map_or(0, |record| record.seq) },
            status: commit.status,
            metadata: commit.metadata.clone().unwrap_or(metadata),
            updated_at: SystemTime::now(),
        };
        let claim = (commit.status == ThreadStatus::Running).then(|| (commit.claim, compute_deadline(commit.lease)));
        let expires_at = commit.ttl.map(compute_deadline);
        threads.insert(commit.thread.clone(), Thread { row, records, claim, expires_at });
        Ok(())
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        let mut threads = self.lock_threads();
        let renew_claim = |renewal: &Renewal| {
            if let Some(thread) = threads.get_mut(&renewal.thread)
                && thread.exists()
                && let Some((claim, lease_end)) = &mut thread.claim
                && *claim == renewal.claim
            {
                *lease_end = compute_deadline(renewal.lease);
                return true;
            }
            false
        };
        Ok(claims.iter().map(renew_claim).collect())
    }

    async fn compact(&self, id: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        if let Some(thread) = self.lock_threads().get_mut(id).filter(|thread| thread.row.head.life == life)
            && let Some(last_index) = thread.records.iter().position(|record| record.seq == snapshot.seq)
        {
            thread.records.splice(..=last_index, [snapshot.clone()]);
        }
        Ok(())
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        let matches_query = |row: &ThreadRow| {
            query.after.as_ref().is_none_or(|after| row.id > *after)
                && query.status.is_none_or(|status| row.status == status)
        };
        let threads = self.lock_threads();
        Ok(threads
            .values()
            .filter(|thread| thread.exists())
            .map(Thread::to_row)
            .filter(matches_query)
            .take(query.limit)
            .collect())
    }

    async fn delete(&self, id: &ThreadId) -> Result<bool, CheckpointError> {
        let mut threads = self.lock_threads();
        if threads.get(id).is_some_and(|thread| thread.active_claim().is_some()) {
            return Err(CheckpointError::Conflict { thread: id.clone() });
        }
        Ok(threads.remove(id).is_some_and(|thread| thread.exists()))
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        Ok(self.lock_threads().extract_if(.., |_, thread| !thread.exists()).count())
    }
}
