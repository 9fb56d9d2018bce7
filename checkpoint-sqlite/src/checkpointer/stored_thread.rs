//! A row of `superstep_threads`, and the rules for claims, expiry and fencing that apply to it.

use std::time::{Duration, UNIX_EPOCH};

use rusqlite::{Connection, Error, OptionalExtension, Result, Row, types::FromSqlError};
use superstep_checkpoint::{
    ThreadId, ThreadStatus,
    backend::{ClaimId, Commit, Head, Life, ThreadRow},
};

use super::columns::{Timestamp, decode_bytes};

/// Builds a query for the columns that [`StoredThread::from_row`] and [`StoredThread::to_thread_row`] read.
macro_rules! select_threads {
    ($clauses:literal) => {
        concat!(
            "SELECT key, life, origin, head, status, claim, lease_until, expires_at, id, updated_at, metadata ",
            "FROM superstep_threads ",
            $clauses
        )
    };
}
pub(super) use select_threads;

/// The fixed-size columns of a thread's row, which are all that a write needs.
pub(super) struct StoredThread {
    pub(super) key: i64,
    /// The column `origin`: the sequence number of the first record that the thread ever had.
    pub(super) first_seq: u64,
    pub(super) head: Head,
    pub(super) stored_status: ThreadStatus,
    pub(super) claim: Option<ClaimId>,
    pub(super) lease_until: Timestamp,
    pub(super) expires_at: Option<Timestamp>,
}

impl StoredThread {
    /// Finds a thread, even if it has expired.
    pub(super) fn find_by_id(connection: &Connection, id: &ThreadId) -> Result<Option<Self>> {
        Self::find_and_map(connection, id, |thread, _| Ok(thread))
    }

    /// Like [`find_by_id`](Self::find_by_id), and lets `map_row` read the other columns of the row.
    pub(super) fn find_and_map<T>(
        connection: &Connection,
        id: &ThreadId,
        map_row: impl FnOnce(Self, &Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut statement = connection.prepare_cached(select_threads!("WHERE id = ?1"))?;
        statement.query_row([id.as_str().as_bytes()], |row| map_row(Self::from_row(row)?, row)).optional()
    }

    pub(super) fn from_row(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            key: row.get(0)?,
            first_seq: row.get(2)?,
            head: Head { life: Life(row.get(1)?), seq: row.get(3)? },
            stored_status: serde_plain::from_str(row.get_ref(4)?.as_str()?).map_err(FromSqlError::other)?,
            claim: row.get::<_, Option<_>>(5)?.map(ClaimId),
            lease_until: row.get(6)?,
            expires_at: row.get(7)?,
        })
    }

    /// Combines this thread with the other columns of the `row` that it was read from.
    pub(super) fn to_thread_row(&self, row: &Row<'_>, now: Timestamp) -> Result<ThreadRow> {
        let is_abandoned = self.stored_status == ThreadStatus::Running && !self.is_claimed(now);
        Ok(ThreadRow {
            id: str::from_utf8(row.get_ref(8)?.as_blob()?).map_err(FromSqlError::other)?.into(),
            head: self.head,
            status: if is_abandoned { ThreadStatus::Abandoned } else { self.stored_status },
            updated_at: UNIX_EPOCH + Duration::from_micros(row.get(9)?),
            metadata: decode_bytes(row.get_ref(10)?)?,
        })
    }

    pub(super) fn is_claimed(&self, now: Timestamp) -> bool {
        self.lease_until > now
    }

    /// A live claim keeps a thread from expiring.
    pub(super) fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now) && !self.is_claimed(now)
    }

    /// The fencing check: `commit` must follow the current head, and no other writer may have a live claim.
    pub(super) fn accepts_commit(&self, commit: &Commit, now: Timestamp) -> bool {
        self.head == Head { life: commit.life, seq: commit.after }
            && (self.claim == Some(commit.claim) || !self.is_claimed(now))
    }

    /// Returns the primary key (the column `place`) of this thread's record number `seq` in `superstep_records`.
    pub(super) fn encode_record_key(&self, seq: u64) -> Result<i64> {
        if let Some(first_record_key) = self.key.checked_mul(1 << 32)
            && let Some(offset) = seq.checked_sub(self.first_seq)
            && let Ok(offset) = u32::try_from(offset)
        {
            return Ok(first_record_key + i64::from(offset));
        }
        let message = format!(
            "record {seq} of the thread with key {} is out of range: a database file holds at most 2^31 threads of \
             2^32 records each; export the thread to a new file",
            self.key
        );
        Err(Error::ToSqlConversionFailure(message.into()))
    }

    /// The inverse of [`encode_record_key`](Self::encode_record_key).
    pub(super) fn decode_record_key(&self, record_key: i64) -> u64 {
        self.first_seq + u64::from(record_key as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = 100;

    fn create_thread() -> StoredThread {
        StoredThread {
            key: 3,
            first_seq: 10,
            head: Head { life: Life([1; 16]), seq: 12 },
            stored_status: ThreadStatus::Running,
            claim: Some(ClaimId([1; 16])),
            lease_until: 0,
            expires_at: None,
        }
    }

    #[test]
    fn thread_expires_after_both_ttl_and_lease() {
        for (expires_at, lease_until, expected) in
            [(None, 0, false), (Some(NOW + 1), 0, false), (Some(NOW), NOW, true), (Some(NOW), NOW + 1, false)]
        {
            let thread = StoredThread { expires_at, lease_until, ..create_thread() };
            assert_eq!(thread.is_expired(NOW), expected, "expires_at {expires_at:?}, lease_until {lease_until}");
        }
    }

    #[test]
    fn fencing_checks_life_head_and_live_claim() {
        // (commit's life, commit's `after`, commit's claim, thread's `lease_until`, accepted)
        for case @ (life, after, claim, lease_until, expected) in [
            (1, 12, 1, NOW + 1, true),
            (1, 12, 2, NOW + 1, false),
            (1, 12, 2, NOW, true),
            (1, 11, 1, NOW + 1, false),
            (2, 12, 1, NOW + 1, false),
        ] {
            let commit = Commit {
                thread: "t".into(),
                life: Life([life; 16]),
                after,
                records: Vec::new(),
                claim: ClaimId([claim; 16]),
                status: ThreadStatus::Idle,
                lease: Duration::ZERO,
                metadata: None,
                ttl: None,
            };
            assert_eq!(
                StoredThread { lease_until, ..create_thread() }.accepts_commit(&commit, NOW),
                expected,
                "{case:?}"
            );
        }
    }

    #[test]
    fn record_keys_round_trip_within_range() {
        let thread = create_thread();
        for (seq, record_key) in [(10, 3 << 32), (11, (3 << 32) + 1), (9 + (1 << 32), (4 << 32) - 1)] {
            assert_eq!(thread.encode_record_key(seq).unwrap(), record_key);
            assert_eq!(thread.decode_record_key(record_key), seq);
        }
        assert!(thread.encode_record_key(9).is_err());
        assert!(thread.encode_record_key(10 + (1 << 32)).is_err());
        assert!(StoredThread { key: 1 << 31, ..thread }.encode_record_key(10).is_err());
    }
}
