//! Cases for deleting and expiring threads.

use std::time::Duration;

use futures_util::future::join_all;

use super::{
    support::{
        Backend, LONG_DURATION, SHORT_DURATION, assert_conflict, build_record, build_snapshot, define_cases, list_ids,
        wait_for_expiry,
    },
    test_writer::TestWriter,
};
use crate::backend::{Commit, Span, ThreadStatus::*};

define_cases![
    delete_removes_only_that_thread,
    live_claim_prevents_delete,
    thread_recreated_after_delete_has_no_old_data,
    expired_thread_does_not_exist,
    thread_recreated_after_expiry_has_no_old_data,
    live_claim_postpones_expiry,
    renewal_postpones_expiry,
    each_commit_replaces_the_ttl,
    maximum_durations_are_accepted,
    sweep_removes_only_expired_threads,
];

async fn delete_removes_only_that_thread(db: Backend) {
    let mut deleted = TestWriter::new(&db, "t").with_commit(Paused).await;
    let other = TestWriter::new(&db, "t1").with_commit(Paused).await;
    assert!(db.delete(&deleted.thread).await.unwrap());
    assert!(!db.delete(&deleted.thread).await.unwrap());

    assert_conflict(deleted.try_commit_status(Idle).await);
    assert!(!deleted.exists().await);
    assert_eq!(list_ids(&db, None, 1).await, ["t1"]);
    assert_eq!(list_ids(&db, Some(Paused), 1).await, ["t1"]);
    assert_eq!(other.read_seqs(None, None).await, [1]);
}

async fn live_claim_prevents_delete(db: Backend) {
    let holder = TestWriter::new(&db, "t").with_commit(Running).await;
    assert_conflict(db.delete(&holder.thread).await);
    assert!(holder.renew(SHORT_DURATION).await);
    wait_for_expiry().await;
    assert!(db.delete(&holder.thread).await.unwrap());
    assert!(!holder.renew(LONG_DURATION).await);
    assert!(!holder.exists().await);
}

/// Commits metadata and three records, of which the first and the last are snapshots.
async fn commit_old_data(mut writer: TestWriter) -> TestWriter {
    let records = (1..=3).map(|seq| if seq == 2 { build_record(seq) } else { build_snapshot(seq) }).collect();
    writer.send_commit(Commit { metadata: Some("old".into()), ..writer.build_commit(records, Paused) }).await.unwrap();
    writer
}

async fn assert_recreated_without_old_data(mut old: TestWriter) {
    let mut new = TestWriter::new(&old.db, &old.thread).with_commit(Idle).await;
    let log = new.read(Span { known: Some(old.head), through: None }).await.unwrap();
    assert_eq!((log.row.head, log.row.metadata.len(), log.records), (new.head, 0, vec![build_snapshot(1)]));

    new.commit_records(vec![build_record(2), build_record(3)]).await;
    assert_conflict(old.try_commit_status(Idle).await);
    old.db.compact(&old.thread, old.head.life, &build_snapshot(3)).await.unwrap();
    wait_for_expiry().await;
    assert_eq!(old.db.sweep().await.unwrap(), 0);
    assert_eq!(new.read_seqs(None, None).await, [1, 2, 3]);
    assert_eq!(list_ids(&old.db, Some(Idle), 10).await, ["t"]);
    assert_eq!(list_ids(&old.db, Some(Paused), 10).await, [""; 0]);
}

async fn thread_recreated_after_delete_has_no_old_data(db: Backend) {
    let old = commit_old_data(TestWriter::new(&db, "t")).await;
    assert!(db.delete(&old.thread).await.unwrap());
    assert_recreated_without_old_data(old).await;
}

async fn thread_recreated_after_expiry_has_no_old_data(db: Backend) {
    let old = commit_old_data(TestWriter::new(&db, "t").with_ttl(SHORT_DURATION)).await;
    wait_for_expiry().await;
    assert_recreated_without_old_data(old).await;
}

async fn expired_thread_does_not_exist(db: Backend) {
    let mut expired =
        TestWriter::new(&db, "a").with_lease(SHORT_DURATION).with_ttl(SHORT_DURATION).with_commit(Running).await;
    TestWriter::new(&db, "b").with_ttl(LONG_DURATION).commit_status(Abandoned).await;
    wait_for_expiry().await;

    assert!(!expired.renew(LONG_DURATION).await);
    assert_conflict(expired.try_commit_status(Running).await);
    db.compact(&expired.thread, expired.head.life, &build_snapshot(1)).await.unwrap();
    assert!(!expired.exists().await);
    assert_eq!(list_ids(&db, None, 1).await, ["b"]);
    assert_eq!(list_ids(&db, Some(Abandoned), 1).await, ["b"]);
    assert!(!db.delete(&expired.thread).await.unwrap());
}

async fn live_claim_postpones_expiry(db: Backend) {
    let holder = TestWriter::new(&db, "t").with_ttl(SHORT_DURATION).with_commit(Running).await;
    wait_for_expiry().await;
    assert_eq!(db.sweep().await.unwrap(), 0);
    assert_eq!(holder.read_seqs(None, None).await, [1]);
    assert_eq!(list_ids(&db, Some(Running), 10).await, ["t"]);

    assert!(holder.renew(SHORT_DURATION).await);
    wait_for_expiry().await;
    assert!(!holder.exists().await);
}

async fn renewal_postpones_expiry(db: Backend) {
    // The renewal must arrive before the first lease expires, so double the lease until this machine is fast enough.
    let mut lease = SHORT_DURATION;
    let holder = loop {
        let holder = TestWriter::new(&db, format!("{lease:?}"))
            .with_lease(lease)
            .with_ttl(SHORT_DURATION)
            .with_commit(Running)
            .await;
        if holder.renew(LONG_DURATION).await {
            break holder;
        }
        lease *= 2;
        assert!(lease < LONG_DURATION, "`renew` must succeed for a live claim");
    };
    tokio::time::sleep(lease).await;
    wait_for_expiry().await;
    db.sweep().await.unwrap();
    assert_eq!(holder.read_seqs(None, None).await, [1]);
    assert_eq!(list_ids(&db, None, 10).await, [holder.thread.as_str()]);
}

async fn each_commit_replaces_the_ttl(db: Backend) {
    for (id, ttl, expected_to_exist) in
        [("cleared", None, true), ("extended", Some(LONG_DURATION), true), ("unchanged", Some(SHORT_DURATION), false)]
    {
        let mut writer = TestWriter::new(&db, id).with_ttl(SHORT_DURATION).with_commit(Running).await;
        writer.ttl = ttl;
        writer.commit_status(Idle).await;
        wait_for_expiry().await;
        db.sweep().await.unwrap();
        assert_eq!(writer.exists().await, expected_to_exist, "{id}");
    }
    assert_eq!(list_ids(&db, None, 10).await, ["cleared", "extended"]);
}

async fn maximum_durations_are_accepted(db: Backend) {
    let mut writer =
        TestWriter::new(&db, "t").with_lease(Duration::MAX).with_ttl(Duration::MAX).with_commit(Running).await;
    assert!(writer.renew(Duration::MAX).await);
    assert_eq!(writer.read_status().await, Running);
    writer.commit_status(Idle).await;
    assert!(writer.exists().await);
}

async fn sweep_removes_only_expired_threads(db: Backend) {
    join_all(
        (0..600).map(|index| TestWriter::new(&db, format!("t{index}")).with_ttl(SHORT_DURATION).with_commit(Idle)),
    )
    .await;
    let unexpired = [
        TestWriter::new(&db, "a").with_commit(Idle).await,
        TestWriter::new(&db, "z").with_ttl(LONG_DURATION).with_commit(Idle).await,
    ];
    wait_for_expiry().await;
    assert_eq!(db.sweep().await.unwrap(), 600);
    assert_eq!(db.sweep().await.unwrap(), 0);
    assert_eq!(list_ids(&db, None, 10).await, ["a", "z"]);
    for writer in unexpired {
        assert_eq!(writer.read_seqs(None, None).await, [1]);
    }
}
