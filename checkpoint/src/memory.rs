//! The in-memory backend.

use std::{
    collections::BTreeMap,
    fmt,
    hash::BuildHasher,
    ops::Bound,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::fast::FixedState;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    backend::{
        Checkpointer, ClaimId, Commit, Head, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow, ThreadStatus,
    },
    error::CheckpointError,
    ids::ThreadId,
};

/// A [`Checkpointer`] that stores threads in memory, for tests and for work that does not have to survive the process.
///
/// Clones share the same threads.
///
/// ```
/// use superstep_checkpoint::{Checkpointer, MemoryCheckpointer, backend::Span};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let checkpointer = MemoryCheckpointer::new();
/// assert_eq!(checkpointer.read(&"ticket-7".into(), Span::default()).await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryCheckpointer {
    shards: Arc<[Shard; SHARD_COUNT]>,
}

const SHARD_COUNT: usize = 32;

/// The alignment keeps cores that use different shards from sharing a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<ThreadMap>);

type ThreadMap = BTreeMap<ThreadId, StoredThread>;

impl MemoryCheckpointer {
    /// Creates a checkpointer with no threads.
    pub fn new() -> Self {
        Self::default()
    }

    fn lock_shard(&self, thread: &ThreadId) -> MutexGuard<'_, ThreadMap> {
        self.shards[FixedState::default().hash_one(thread) as usize % SHARD_COUNT].0.lock()
    }

    /// Returns whether the claim of `renewal` still holds its thread, and was therefore renewed.
    fn renew_claim(&self, renewal: &Renewal) -> bool {
        let mut threads = self.lock_shard(&renewal.thread);
        let now = get_current_time();
        if let Some(thread) = threads.get_mut(&renewal.thread)
            && !thread.is_expired(now)
            && let Some(claim) = &mut thread.claim
            && claim.id == renewal.claim
        {
            claim.lease_until = now.saturating_add(renewal.lease);
            return true;
        }
        false
    }
}

impl fmt::Debug for MemoryCheckpointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryCheckpointer").finish_non_exhaustive()
    }
}

#[async_trait]
impl Checkpointer for MemoryCheckpointer {
    async fn read(&self, id: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        let threads = self.lock_shard(id);
        let now = get_current_time();
        let thread = threads.get(id).filter(|thread| !thread.is_expired(now));
        Ok(thread.map(|thread| Log { row: thread.to_row(id, now), records: thread.get_records(span).to_vec() }))
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let mut threads = self.lock_shard(&commit.thread);
        let now = get_current_time();
        match threads.get_mut(&commit.thread).filter(|thread| !thread.is_expired(now)) {
            Some(thread) if thread.accepts_commit(commit, now) => thread.apply_commit(commit, now),
            None if commit.after == 0 => {
                let mut thread = StoredThread::new(commit.life);
                thread.apply_commit(commit, now);
                threads.insert(commit.thread.clone(), thread);
            }
            _ => return Err(CheckpointError::Conflict { thread: commit.thread.clone() }),
        }
        Ok(())
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        Ok(claims.iter().map(|renewal| self.renew_claim(renewal)).collect())
    }

    async fn compact(&self, id: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        if let Some(thread) = self.lock_shard(id).get_mut(id).filter(|thread| thread.head.life == life)
            && let Ok(last_index) = thread.records.binary_search_by_key(&snapshot.seq, |record| record.seq)
        {
            thread.records.splice(..=last_index, [snapshot.clone()]);
            thread.snapshot_seqs.retain(|&seq| seq > snapshot.seq);
            thread.snapshot_seqs.insert(0, snapshot.seq);
        }
        Ok(())
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        let now = get_current_time();
        let start = query.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut rows = Vec::<ThreadRow>::new();
        for Shard(threads) in self.shards.iter() {
            // Once the page is full, a later shard can only contribute ids that sort before the page's last id.
            let end = match rows.last() {
                Some(last_row) if rows.len() == query.limit => Bound::Excluded(last_row.id.clone()),
                _ => Bound::Unbounded,
            };
            let threads = threads.lock();
            let matching_threads = threads.range::<ThreadId, _>((start, end.as_ref())).filter(|(_, thread)| {
                !thread.is_expired(now) && query.status.is_none_or(|status| status == thread.get_status(now))
            });
            rows.extend(matching_threads.take(query.limit).map(|(id, thread)| thread.to_row(id, now)));
            drop(threads);
            rows.sort_by(|left, right| left.id.cmp(&right.id));
            rows.truncate(query.limit);
        }
        Ok(rows)
    }

    async fn delete(&self, id: &ThreadId) -> Result<bool, CheckpointError> {
        let mut threads = self.lock_shard(id);
        let now = get_current_time();
        if threads.get(id).is_some_and(|thread| thread.get_live_claim(now).is_some()) {
            return Err(CheckpointError::Conflict { thread: id.clone() });
        }
        Ok(threads.remove(id).is_some_and(|thread| !thread.is_expired(now)))
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        let now = get_current_time();
        let mut deleted_count = 0;
        for Shard(threads) in self.shards.iter() {
            deleted_count += threads.lock().extract_if(.., |_, thread| thread.is_expired(now)).count();
        }
        Ok(deleted_count)
    }
}

/// The time since the Unix epoch. Unlike `SystemTime`, a `Duration` supports saturating addition.
type Timestamp = Duration;

fn get_current_time() -> Timestamp {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

struct StoredThread {
    head: Head,
    status: ThreadStatus,
    claim: Option<Claim>,
    metadata: Bytes,
    updated_at: Timestamp,
    expires_at: Option<Timestamp>,
    records: Vec<Record>,
    /// The numbers of the snapshot records, in ascending order.
    snapshot_seqs: Vec<u64>,
}

struct Claim {
    id: ClaimId,
    lease_until: Timestamp,
}

impl StoredThread {
    fn new(life: Life) -> Self {
        Self {
            head: Head { life, seq: 0 },
            status: ThreadStatus::Idle,
            claim: None,
            metadata: Bytes::new(),
            updated_at: Timestamp::ZERO,
            expires_at: None,
            records: Vec::new(),
            snapshot_seqs: Vec::new(),
        }
    }

    fn get_live_claim(&self, now: Timestamp) -> Option<ClaimId> {
        self.claim.as_ref().filter(|claim| claim.lease_until > now).map(|claim| claim.id)
    }

    fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now) && self.get_live_claim(now).is_none()
    }

    fn get_status(&self, now: Timestamp) -> ThreadStatus {
        match self.status {
            ThreadStatus::Running if self.get_live_claim(now).is_none() => ThreadStatus::Abandoned,
            status => status,
        }
    }

    /// Whether `commit` satisfies the fencing conditions of [`Checkpointer::commit`].
    fn accepts_commit(&self, commit: &Commit, now: Timestamp) -> bool {
        self.head == Head { life: commit.life, seq: commit.after }
            && self.get_live_claim(now).is_none_or(|claim| claim == commit.claim)
    }

    fn apply_commit(&mut self, commit: &Commit, now: Timestamp) {
        for record in &commit.records {
            if record.snapshot {
                self.snapshot_seqs.push(record.seq);
            }
            self.head.seq = record.seq;
            self.records.push(record.clone());
        }
        self.status = commit.status;
        self.claim = match commit.status {
            ThreadStatus::Running => Some(Claim { id: commit.claim, lease_until: now.saturating_add(commit.lease) }),
            _ => None,
        };
        if let Some(metadata) = &commit.metadata {
            self.metadata = metadata.clone();
        }
        self.updated_at = now;
        self.expires_at = commit.ttl.map(|ttl| now.saturating_add(ttl));
    }

    fn to_row(&self, id: &ThreadId, now: Timestamp) -> ThreadRow {
        ThreadRow {
            id: id.clone(),
            head: self.head,
            status: self.get_status(now),
            metadata: self.metadata.clone(),
            updated_at: UNIX_EPOCH + self.updated_at,
        }
    }

    fn get_records(&self, span: Span) -> &[Record] {
        let through = span.through.unwrap_or(self.head.seq);
        let snapshot_count = self.snapshot_seqs.partition_point(|&seq| seq <= through);
        let Some(&snapshot_seq) = self.snapshot_seqs[..snapshot_count].last() else { return &[] };
        let known_seq = match span.known {
            Some(known) if known.life == self.head.life => known.seq,
            _ => 0,
        };
        let end = self.records.partition_point(|record| record.seq <= through);
        let start = self.records[..end].partition_point(|record| record.seq < snapshot_seq || record.seq <= known_seq);
        &self.records[start..end]
    }
}
