//! Detects that a stored log no longer contains the records that this process cached.
//!
//! A database can lose commits in a restore, a failover or a power failure. Another process may then write different
//! records with the same numbers, which the head alone does not reveal. A reader with a cached thread therefore reads
//! the newest cached records again, and compares their digest.

use crate::backend::Record;

/// A digest of a log's newest records, starting at the last one with a [unique](super::Entry::is_unique) entry.
///
/// No other history contains that record, so if the digest matches, the records before it match as well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TailDigest {
    record_count: u64,
    hash: u64,
}

impl TailDigest {
    /// Returns how many of the newest records the digest covers.
    pub(super) fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Discards the records added so far. Call it before adding a record that has a unique entry.
    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }

    pub(super) fn add_record(&mut self, record: &Record) {
        // The first eight bytes include the checksum, which covers the record's number and content.
        let prefix = record.bytes.first_chunk().map_or(0, |prefix| u64::from_le_bytes(*prefix));
        self.record_count += 1;
        self.hash = self.hash.rotate_left(1) ^ prefix;
    }

    /// Whether `records` are the records that the digest covers.
    pub(super) fn matches(&self, records: &[Record]) -> bool {
        let mut actual = Self::default();
        for record in records {
            actual.add_record(record);
        }
        actual == *self
    }
}
