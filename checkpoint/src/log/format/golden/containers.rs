//! The golden bytes of values, changes, records and archives.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{assert_golden, get_golden_bytes, samples::build_run_record};
use crate::{
    Checkpointer, MemoryCheckpointer, ThreadId, ThreadStatus, Threads,
    backend::{ClaimId, Commit, Life, Record, Span},
    log::{
        Entry, RunStart, ThreadState,
        format::record::{RecordBuilder, decode_entries},
    },
    value::{self, Change, Changes},
};

#[test]
fn values_use_field_names_and_human_readable_forms() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        id: Uuid,
        status: ThreadStatus,
    }
    let order = Order { id: Uuid::from_u128(1), status: ThreadStatus::Paused };
    assert_golden("value/struct", &value::encode(&order).unwrap());
    assert_eq!(value::decode::<Order>(&get_golden_bytes("value/struct")).unwrap(), order);
}

#[test]
fn change_codes_match_golden_bytes() {
    let expected_changes = [
        Change::Set(&[7]),
        Change::Append(&[0x91, 7]),
        Change::Merge(&[0x81, 6, 7]),
        Change::Replace(6, &[7]),
        Change::Remove(6),
        Change::Reduce(&[7]),
    ];
    for (code, expected) in (0..).zip(expected_changes) {
        let mut changes = Changes::new();
        let result = match expected {
            Change::Set(_) => changes.set("field", &7),
            Change::Append(_) => changes.append("field", &vec![7]),
            Change::Merge(_) => changes.merge("field", &BTreeMap::from([(6, 7)])),
            Change::Replace(..) => changes.replace("field", 6, &7),
            Change::Remove(_) => changes.remove("field", 6),
            Change::Reduce(_) => changes.reduce("field", &7),
        };
        result.unwrap();

        let case = format!("change/{code}");
        assert_golden(&case, changes.as_bytes());
        let golden = get_golden_bytes(&case);
        assert_eq!(golden[1], code);
        assert_eq!(Changes::read(&golden).collect::<Vec<_>>(), [Ok(("field", expected))]);
    }
}

#[test]
fn records_match_golden_bytes() {
    let entries = [
        Entry::RunStarted { run: Arc::new(build_run_record()), start: RunStart::New },
        Entry::RunEnded { status: ThreadStatus::Paused, error: None },
    ];
    let snapshot_builder = RecordBuilder::with_snapshot(ThreadState::default()).unwrap();
    assert_golden("record/snapshot", &snapshot_builder.build(258).bytes);
    let mut builder = RecordBuilder::default();
    for entry in &entries {
        builder.push(entry).unwrap();
    }
    assert_golden("record/entries", &builder.build(259).bytes);

    let thread = ThreadId::from("thread");
    let expected_entries = [&[Entry::Snapshot(Box::default())][..], &entries];
    for (stored, expected) in get_golden_records().iter().zip(expected_entries) {
        let decoded: Vec<_> = decode_entries(&thread, stored).unwrap().map(Result::unwrap).collect();
        assert_eq!(format!("{decoded:?}"), format!("{expected:?}"));
    }
}

#[tokio::test]
async fn archive_matches_golden_bytes() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("archive");
    let metadata = value::encode(&BTreeMap::from([("tenant".to_owned(), "acme".to_owned())])).unwrap();
    let commit = build_commit(get_golden_records(), metadata.clone());

    let source = MemoryCheckpointer::new();
    source.commit(&commit).await.unwrap();
    Threads::new(source).export(&commit.thread, &path).await.unwrap();
    assert_golden("archive", &fs::read(&path).unwrap());

    fs::write(&path, get_golden_bytes("archive")).unwrap();
    let target = Arc::new(MemoryCheckpointer::new());
    assert_eq!(Threads::new(target.clone()).import(&path).await.unwrap(), commit.thread);
    let log = target.read(&commit.thread, Span::default()).await.unwrap().unwrap();
    assert_eq!((log.records, log.row.metadata, log.row.status), (commit.records, metadata, ThreadStatus::Paused));
}

fn get_golden_records() -> Vec<Record> {
    vec![
        Record { seq: 258, snapshot: true, bytes: get_golden_bytes("record/snapshot") },
        Record { seq: 259, snapshot: false, bytes: get_golden_bytes("record/entries") },
    ]
}

/// Returns the commit that creates the thread `thread`, with a fixed life.
pub(super) fn build_commit(records: Vec<Record>, metadata: Bytes) -> Commit {
    Commit {
        thread: "thread".into(),
        life: Life(*b"0123456789abcdef"),
        after: 0,
        records,
        claim: ClaimId::random(),
        status: ThreadStatus::Paused,
        lease: Duration::ZERO,
        metadata: Some(metadata),
        ttl: None,
    }
}
