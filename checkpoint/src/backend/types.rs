//! The arguments and results of the [`Checkpointer`](super::Checkpointer) methods.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::{ClaimId, Life, ThreadId};

/// One numbered element of a thread's log.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    /// The record's sequence number. Numbers are consecutive, and start at 1 unless the thread was pruned.
    pub seq: u64,
    /// Whether a reader can start at this record. A thread's oldest record is always a snapshot.
    pub snapshot: bool,
    /// The content, which a backend returns unchanged.
    pub bytes: Bytes,
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seq, snapshot, bytes } = self;
        f.debug_struct("Record").field("seq", seq).field("snapshot", snapshot).field("len", &bytes.len()).finish()
    }
}

/// Identifies the newest record of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The life of the thread that the record belongs to.
    pub life: Life,
    /// The record's sequence number.
    pub seq: u64,
}

/// Selects the records to read: from the newest snapshot at or before `through`, up to and including `through`, except
/// those that are `known`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The newest record that the reader already has. If the thread still has the life `known.life`, the records up to
    /// and including `known.seq` are omitted.
    pub known: Option<Head>,
    /// The number of the last record to read, or `None` for the head. If there is no snapshot at or before that number,
    /// no records are returned.
    pub through: Option<u64>,
}

/// The result of [`Checkpointer::read`](super::Checkpointer::read).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    /// The thread's row.
    pub row: ThreadRow,
    /// The records in the span, oldest first.
    pub records: Vec<Record>,
}

/// The attributes of a thread that a backend stores outside its log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadRow {
    /// The thread's id.
    pub id: ThreadId,
    /// The thread's newest record.
    pub head: Head,
    /// The status of the last commit, except that `Running` without a live claim is reported as `Abandoned`.
    pub status: ThreadStatus,
    /// The last [`Commit::metadata`] that was `Some`, or no bytes if there was none.
    pub metadata: Bytes,
    /// The time of the last commit, with a precision of one millisecond or better.
    pub updated_at: SystemTime,
}

/// The status of a thread, which its last run determines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ThreadStatus {
    /// The last run finished.
    #[serde(rename = "idle")]
    Idle,
    /// A run has a live claim on the thread.
    #[serde(rename = "running")]
    Running,
    /// The last run paused at an interrupt or a breakpoint.
    #[serde(rename = "paused")]
    Paused,
    /// The last run failed or was cancelled.
    #[serde(rename = "failed")]
    Failed,
    /// The last run has unfinished work that no process is running, because its process died or it was drained.
    #[serde(rename = "abandoned")]
    Abandoned,
}

/// One atomic write to a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The thread's id.
    pub thread: ThreadId,
    /// The life that the writer read, or a new one if this commit creates the thread.
    pub life: Life,
    /// The number of the newest record that the writer read, or 0 if this commit creates the thread.
    pub after: u64,
    /// One or more records, numbered consecutively from `after + 1`. The last one becomes the head. If this commit
    /// creates the thread, the first record is a snapshot and may have any number.
    pub records: Vec<Record>,
    /// Identifies the writer.
    pub claim: ClaimId,
    /// The thread's new status. `Running` acquires or renews the claim for `lease`. Any other status releases it.
    pub status: ThreadStatus,
    /// How long the claim stays live after this commit. Any duration is valid, here and in `ttl`. A backend may shorten
    /// a duration of more than a century to one that its clock can represent.
    pub lease: Duration,
    /// The new [`ThreadRow::metadata`], or `None` to leave it unchanged.
    pub metadata: Option<Bytes>,
    /// How long the thread exists after this commit. With `None`, it never expires.
    pub ttl: Option<Duration>,
}

/// A request to renew the lease of a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// The thread's id.
    pub thread: ThreadId,
    /// The claim that is expected to hold the thread.
    pub claim: ClaimId,
    /// How long the claim stays live after this renewal.
    pub lease: Duration,
}

/// Selects the threads to list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadQuery {
    /// If set, only threads with this [`ThreadRow::status`] match.
    pub status: Option<ThreadStatus>,
    /// If set, only threads whose id sorts after this one match.
    pub after: Option<ThreadId>,
    /// The maximum number of rows to return.
    pub limit: usize,
}
