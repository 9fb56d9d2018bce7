//! The bytes of a record: a format version, a checksum, and then MessagePack entries.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, de::Visitor};

use super::{entry::Entry, thread_state::ThreadState};
use crate::{backend::Record, error::CheckpointError, ids::ThreadId, value};

/// The version of the stored format that this release writes. It is also the newest version that it reads.
pub const FORMAT_VERSION: u8 = 2;

/// One byte of format version and four bytes of checksum.
const HEADER_LEN: usize = 5;

/// The initial capacity of a record, in addition to the changes of its first entry. It fits a typical checkpoint.
const INITIAL_CAPACITY: usize = 96;

/// The maximum MessagePack nesting of an entry. A snapshot of the most deeply nested subgraphs fits within it, and it
/// keeps damaged bytes from overflowing the stack.
const MAX_ENTRY_DEPTH: usize = 256;

/// Encodes entries into one record.
#[derive(Debug, Default)]
pub(in crate::log) struct RecordBuilder {
    bytes: Vec<u8>,
    is_snapshot: bool,
    has_unique_entry: bool,
}

impl RecordBuilder {
    /// Creates the builder of a thread's first record. A reader can start at that record, so it is flagged as a
    /// snapshot although it has no snapshot entry.
    pub(in crate::log) fn for_new_thread() -> Self {
        Self { is_snapshot: true, ..Self::default() }
    }

    /// Creates a builder whose first entry is a snapshot of `state`.
    pub(in crate::log) fn with_snapshot(state: ThreadState) -> Result<Self, CheckpointError> {
        let mut builder = Self { is_snapshot: true, ..Self::default() };
        builder.push(&Entry::Snapshot(Box::new(state)))?;
        Ok(builder)
    }

    /// Returns the size of the record so far, in bytes.
    pub(in crate::log) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(in crate::log) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether any entry in the record [is unique](Entry::is_unique).
    pub(in crate::log) fn has_unique_entry(&self) -> bool {
        self.has_unique_entry
    }

    pub(in crate::log) fn push(&mut self, entry: &Entry) -> Result<(), CheckpointError> {
        if self.bytes.is_empty() {
            let changes_len = if let Entry::Checkpoint { changes, .. } = entry { changes.len() } else { 0 };
            self.bytes.reserve(INITIAL_CAPACITY + changes_len);
            self.bytes.extend([FORMAT_VERSION, 0, 0, 0, 0]);
        }
        self.has_unique_entry |= entry.is_unique();
        rmp_serde::encode::write(&mut self.bytes, entry)
            .map_err(|error| CheckpointError::backend("encode a record", error))
    }

    /// Writes the checksum, and returns the record with the number `seq`.
    pub(in crate::log) fn build(self, seq: u64) -> Record {
        let Self { mut bytes, is_snapshot, .. } = self;
        if let Some((header, body)) = bytes.split_first_chunk_mut::<HEADER_LEN>() {
            header[1..].copy_from_slice(&compute_checksum(seq, is_snapshot, body));
        }
        Record { seq, snapshot: is_snapshot, bytes: Bytes::from(bytes) }
    }
}

/// The checksum also covers `seq` and the snapshot flag, so it detects a record that was renumbered or reflagged.
fn compute_checksum(seq: u64, is_snapshot: bool, body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seq as u32);
    hasher.update(body);
    (hasher.finalize() ^ u32::from(is_snapshot)).to_le_bytes()
}

/// Verifies the header of `record`, and returns an iterator that decodes its entries and stops after the first error.
pub(in crate::log) fn decode_entries<'a>(
    thread: &'a ThreadId,
    record: &'a Record,
) -> Result<impl Iterator<Item = Result<Entry, CheckpointError>> + 'a, CheckpointError> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(verify_header(thread, record)?);
    decoder.set_max_depth(MAX_ENTRY_DEPTH);
    let mut decoder = Some(decoder);
    Ok(std::iter::from_fn(move || {
        let mut entry_started = false;
        match decoder.as_mut()?.deserialize_option(EntryVisitor { entry_started: &mut entry_started }) {
            Ok(entry) => Some(Ok(entry)),
            Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) if !entry_started => None,
            Err(error) => {
                decoder = None;
                let detail = format!("record {} cannot be decoded: {error}", record.seq);
                Some(Err(CheckpointError::damaged(thread, detail)))
            }
        }
    }))
}

/// Checks the format version and the checksum, and returns the bytes after the header.
fn verify_header<'a>(thread: &ThreadId, record: &'a Record) -> Result<&'a [u8], CheckpointError> {
    let Record { seq, snapshot, bytes } = record;
    let Some(([version, checksum @ ..], body)) = bytes.split_first_chunk::<HEADER_LEN>() else {
        return Err(CheckpointError::damaged(thread, format_args!("record {seq} is shorter than its header")));
    };
    if *version > FORMAT_VERSION {
        return Err(CheckpointError::NewerFormat { found: (*version).into(), supported: FORMAT_VERSION.into() });
    }
    if *version == 0 || *checksum != compute_checksum(*seq, *snapshot, body) {
        return Err(CheckpointError::damaged(
            thread,
            format_args!("record {seq} does not match its checksum (if it is encrypted, read it through `Encrypted`)"),
        ));
    }
    Ok(body)
}

/// Distinguishes the end of a record from a truncated entry, which fail with the same error.
///
/// A borrowing `rmp_serde` decoder does not expose its position. Its `deserialize_option` reads one marker byte before
/// it calls `visit_some`, so that call shows that the record had at least one more byte.
struct EntryVisitor<'a> {
    entry_started: &'a mut bool,
}

impl<'de> Visitor<'de> for EntryVisitor<'_> {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an entry")
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Entry, D::Error> {
        *self.entry_started = true;
        Entry::deserialize(deserializer)
    }
}

/// Decodes the metadata of a run or a thread. Empty `bytes` decode to an empty map.
///
/// # Errors
///
/// [`CheckpointError::Damaged`], which names `thread`, if `bytes` are not an encoded map.
pub fn decode_metadata(
    thread: &ThreadId,
    bytes: &[u8],
) -> Result<BTreeMap<String, serde_json::Value>, CheckpointError> {
    if bytes.is_empty() {
        return Ok(BTreeMap::new());
    }
    value::decode(bytes)
        .map_err(|error| CheckpointError::damaged(thread, format_args!("the metadata cannot be decoded: {error}")))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::log::format::{limits::MAX_COUNT, test_entries::CheckpointEntry};

    /// Decodes `body` as a record with a valid checksum.
    fn decode_body(body: &[u8]) -> Result<Vec<Entry>, CheckpointError> {
        let bytes = [&[FORMAT_VERSION][..], &compute_checksum(1, false, body), body].concat().into();
        decode_entries(&"t".into(), &Record { seq: 1, snapshot: false, bytes })?.collect()
    }

    fn encode_entry(entry: CheckpointEntry) -> Vec<u8> {
        rmp_serde::to_vec(&entry.build()).unwrap()
    }

    #[test]
    fn truncated_entry_is_damage_and_not_the_end_of_the_record() {
        let body = encode_entry(CheckpointEntry::new());
        assert_eq!(decode_body(&body).unwrap().len(), 1);
        for len in 1..body.len() {
            assert_matches!(decode_body(&body[..len]), Err(CheckpointError::Damaged { .. }), "{len} bytes");
        }
    }

    #[test]
    fn oversized_task_count_is_damage() {
        let body = encode_entry(CheckpointEntry::new());
        let task_list = b"\x91\x92\xa4node";
        let offset = body.windows(task_list.len()).position(|window| window == task_list).unwrap();
        let list_of_u32_max_items = b"\xdd\xff\xff\xff\xff";
        let damaged = [&body[..offset], list_of_u32_max_items, &body[offset + 1..]].concat();
        assert_matches!(decode_body(&damaged), Err(CheckpointError::Damaged { .. }));
    }

    #[test]
    fn counters_and_paths_beyond_their_limits_are_damage() {
        let cases = [
            (CheckpointEntry::new().configure(|checkpoint| checkpoint.step = i64::MIN), "stored counter"),
            (
                CheckpointEntry::new().configure(|checkpoint| checkpoint.plan_generation = MAX_COUNT + 1),
                "stored counter",
            ),
            (CheckpointEntry::new().depth(49), "subgraph depth 49"),
        ];
        for (entry, expected) in cases {
            let message = decode_body(&encode_entry(entry)).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
