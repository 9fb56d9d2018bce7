//! Cases for committing, reading and compacting records.

use std::time::SystemTime;

use bytes::Bytes;

use super::{
    support::{
        Backend, LONG_DURATION, build_record, build_snapshot, define_cases, generate_random_bytes, list_ids,
        wait_for_expiry,
    },
    test_writer::TestWriter,
};
use crate::{
    backend::{Commit, Head, Life, Record, Span, ThreadStatus::*},
    ids::ThreadId,
};

define_cases![
    unknown_thread_reads_as_none,
    records_round_trip_unchanged,
    row_reflects_the_last_commit,
    span_starts_at_its_newest_snapshot,
    span_omits_known_records,
    thread_can_start_at_any_record_number,
    large_records_round_trip,
    commit_accepts_thousands_of_records,
    thread_ids_are_opaque,
    compact_replaces_the_oldest_records,
    compact_ignores_an_unknown_life_or_record,
    compact_preserves_the_claim,
];

/// Commits records 1 to 9, of which 1, 4 and 7 are snapshots.
async fn commit_nine_records(db: &Backend) -> TestWriter {
    let mut writer = TestWriter::new(db, "t");
    for seq_range in [1..=2, 3..=8, 9..=9] {
        writer
            .commit_records(seq_range.map(|seq| Record { snapshot: seq % 3 == 1, ..build_record(seq) }).collect())
            .await;
    }
    writer
}

async fn unknown_thread_reads_as_none(db: Backend) {
    TestWriter::new(&db, "other").commit_status(Idle).await;
    assert!(!TestWriter::new(&db, "t").exists().await);
}

async fn records_round_trip_unchanged(db: Backend) {
    let contents = [(0..=255).collect(), Bytes::new(), Bytes::from("a\0b"), Bytes::from("007")];
    let records: Vec<_> = (1..).zip(contents).map(|(seq, bytes)| Record { seq, snapshot: seq == 1, bytes }).collect();
    let mut writer = TestWriter::new(&db, "t");
    writer.commit_records(records[..1].to_vec()).await;
    writer.commit_records(records[1..].to_vec()).await;
    assert_eq!(writer.read_log().await.records, records);
}

async fn row_reflects_the_last_commit(db: Backend) {
    let mut writer = TestWriter::new(&db, "t").with_commit(Running).await;
    let first_row = writer.read_log().await.row;
    assert_eq!((&first_row.id, first_row.head, first_row.metadata.len()), (&writer.thread, writer.head, 0));
    assert!((SystemTime::now() - LONG_DURATION..SystemTime::now() + LONG_DURATION).contains(&first_row.updated_at));
    wait_for_expiry().await;

    let steps: [(_, Option<&[u8]>, &[u8]); 5] = [
        (Paused, Some(b"a\0\xff"), b"a\0\xff"),
        (Failed, None, b"a\0\xff"),
        (Abandoned, Some(b"new"), b"new"),
        (Running, Some(b""), b""),
        (Idle, None, b""),
    ];
    for (status, committed_metadata, expected_metadata) in steps {
        writer
            .send_commit(Commit { metadata: committed_metadata.map(Bytes::from), ..writer.build_next_commit(status) })
            .await
            .unwrap();
        let row = writer.read_log().await.row;
        assert_eq!((row.head, row.status, &*row.metadata), (writer.head, status, expected_metadata));
        assert!(row.updated_at > first_row.updated_at);
    }
}

async fn span_starts_at_its_newest_snapshot(db: Backend) {
    let writer = commit_nine_records(&db).await;
    assert_eq!(writer.read_log().await.records, [build_snapshot(7), build_record(8), build_record(9)]);
    assert_eq!(writer.read_seqs(None, Some(6)).await, [4, 5, 6]);
    assert_eq!(writer.read_seqs(None, Some(4)).await, [4]);
    assert_eq!(writer.read_seqs(None, Some(3)).await, [1, 2, 3]);
    assert_eq!(writer.read_seqs(None, Some(0)).await, [0; 0]);
    assert_eq!(writer.read_seqs(None, Some(u64::MAX)).await, [7, 8, 9]);
}

async fn span_omits_known_records(db: Backend) {
    let writer = commit_nine_records(&db).await;
    assert_eq!(writer.read_seqs(Some(9), None).await, [0; 0]);
    assert_eq!(writer.read_seqs(Some(7), None).await, [8, 9]);
    assert_eq!(writer.read_seqs(Some(2), None).await, [7, 8, 9]);
    assert_eq!(writer.read_seqs(Some(4), Some(6)).await, [5, 6]);
    assert_eq!(writer.read_seqs(Some(8), Some(6)).await, [0; 0]);
    assert_eq!(writer.read_seqs(Some(u64::MAX), None).await, [0; 0]);

    let other_life = Span { known: Some(Head { life: Life::random(), seq: 9 }), through: None };
    assert_eq!(writer.read(other_life).await.unwrap().records.len(), 3);
}

async fn thread_can_start_at_any_record_number(db: Backend) {
    const START: u64 = 1 << 50;
    let mut writer = TestWriter::new(&db, "t");
    writer.commit_records(vec![build_snapshot(START), build_record(START + 1)]).await;
    writer.commit_status(Idle).await;
    assert_eq!(writer.read_seqs(None, None).await, [START, START + 1, START + 2]);
    assert_eq!(writer.read_seqs(Some(5), Some(START + 1)).await, [START, START + 1]);
    assert_eq!(writer.read_seqs(None, Some(START - 1)).await, [0; 0]);
}

async fn large_records_round_trip(db: Backend) {
    let block: Vec<_> = generate_random_bytes(100_003).collect();
    let build_large_record =
        |seq, block_count| Record { seq, snapshot: seq == 1, bytes: block.repeat(block_count).into() };
    let records = vec![build_large_record(1, 80), build_large_record(2, 30)];
    let metadata = Bytes::from(block.clone());
    let mut writer = TestWriter::new(&db, "t");
    writer
        .send_commit(Commit { metadata: Some(metadata.clone()), ..writer.build_commit(records.clone(), Idle) })
        .await
        .unwrap();
    let log = writer.read_log().await;
    assert!(log.records == records && log.row.metadata == metadata);
}

async fn commit_accepts_thousands_of_records(db: Backend) {
    let records: Vec<_> = (1..=10_000).map(|seq| Record { snapshot: seq == 1, ..build_record(seq) }).collect();
    let mut writer = TestWriter::new(&db, "t");
    writer.commit_records(records.clone()).await;
    assert!(writer.read_log().await.records == records);

    db.compact(&writer.thread, writer.head.life, &build_snapshot(9_999)).await.unwrap();
    assert_eq!(writer.read_seqs(None, None).await, [9_999, 10_000]);
    assert_eq!(writer.read_seqs(None, Some(9_998)).await, [0; 0]);
}

async fn thread_ids_are_opaque(db: Backend) {
    // The prefix is random, so that a database cannot compress it to fit the size limit of an index.
    let long_prefix: String =
        generate_random_bytes(ThreadId::MAX_LEN - 1).map(|byte| char::from(byte % 94 + 33)).collect();
    let long_a = format!("{long_prefix}a");
    let long_b = format!("{long_prefix}b");
    let mut thread_ids = vec![&*long_a, &*long_b, "a\0b", "a\0c", "a\0", "a ", "'; DROP TABLE t; --", "线程", "🧵"];
    thread_ids.extend(r"a A a:b a: : {} {a} {a}b }x { * a* % a% %7D } _ \ \x61 1 01 1.0 é".split(' '));

    let mut writers = Vec::new();
    for id in &thread_ids {
        let mut writer = TestWriter::new(&db, *id);
        let records = vec![Record { seq: 1, snapshot: true, bytes: id.to_string().into() }];
        writer.send_commit(writer.build_commit(records, Running)).await.unwrap();
        writers.push(writer);
    }
    thread_ids.sort_unstable();
    assert_eq!(list_ids(&db, None, 1).await, thread_ids);
    assert_eq!(list_ids(&db, Some(Running), 4).await, thread_ids);

    for mut writer in writers {
        let log = writer.read_log().await;
        assert_eq!((&log.row.id, &*log.records[0].bytes), (&writer.thread, writer.thread.as_str().as_bytes()));
        assert!(writer.renew(LONG_DURATION).await);
        writer.commit_status(Idle).await;
        assert!(db.delete(&writer.thread).await.unwrap());
    }
    assert_eq!(list_ids(&db, None, 10).await, [""; 0]);
}

async fn compact_replaces_the_oldest_records(db: Backend) {
    let mut writer = commit_nine_records(&db).await;
    let row = writer.read_log().await.row;
    let snapshot = Record { seq: 5, snapshot: true, bytes: "the first five".into() };
    db.compact(&writer.thread, writer.head.life, &snapshot).await.unwrap();

    let log = writer.read(Span { known: None, through: Some(6) }).await.unwrap();
    assert_eq!((log.row, log.records), (row, vec![snapshot, build_record(6)]));
    assert_eq!(writer.read_seqs(None, Some(4)).await, [0; 0]);
    assert_eq!(writer.read_seqs(Some(2), Some(6)).await, [5, 6]);
    assert_eq!(writer.read_seqs(None, None).await, [7, 8, 9]);

    db.compact(&writer.thread, writer.head.life, &build_snapshot(9)).await.unwrap();
    writer.commit_status(Idle).await;
    assert_eq!(writer.read_log().await.records, [build_snapshot(9), build_record(10)]);
    assert_eq!(writer.read_seqs(None, Some(8)).await, [0; 0]);
}

async fn compact_ignores_an_unknown_life_or_record(db: Backend) {
    let writer = commit_nine_records(&db).await;
    let (thread, life) = (&writer.thread, writer.head.life);
    db.compact(thread, life, &build_snapshot(4)).await.unwrap();

    db.compact(thread, Life::random(), &build_snapshot(8)).await.unwrap();
    db.compact(thread, life, &build_snapshot(10)).await.unwrap();
    db.compact(thread, life, &build_snapshot(2)).await.unwrap();
    db.compact(&"unknown".into(), life, &build_snapshot(1)).await.unwrap();
    assert_eq!(writer.read_seqs(None, None).await, [7, 8, 9]);
    assert_eq!(writer.read_seqs(None, Some(6)).await, [4, 5, 6]);
    assert_eq!(writer.read_seqs(None, Some(3)).await, [0; 0]);
    assert_eq!(list_ids(&db, None, 10).await, ["t"]);
}

async fn compact_preserves_the_claim(db: Backend) {
    let mut writer = commit_nine_records(&db).await.with_commit(Running).await;
    db.compact(&writer.thread, writer.head.life, &build_snapshot(10)).await.unwrap();
    assert_eq!(writer.read_status().await, Running);
    writer.commit_status(Idle).await;
    assert_eq!(writer.read_seqs(None, None).await, [10, 11]);
}
