//! Cases for fencing: the head check, claims and lease renewal.

use std::sync::mpsc;

use super::{
    support::{
        Backend, CALL_TIMEOUT, LONG_DURATION, SHORT_DURATION, assert_conflict, build_snapshot, define_cases,
        wait_for_expiry,
    },
    test_writer::TestWriter,
};
use crate::backend::{Commit, Life, ThreadStatus::*, background};

define_cases![
    commit_requires_the_current_head,
    live_claim_rejects_other_writers,
    status_other_than_running_releases_the_claim,
    expired_claim_can_be_taken_over,
    expired_claim_can_commit_without_a_takeover,
    renewal_replaces_the_lease,
    renew_returns_one_result_per_claim_in_order,
    renew_completes_while_the_callers_runtime_is_blocked,
];

async fn commit_requires_the_current_head(db: Backend) {
    let writer = TestWriter::new(&db, "t").with_commit(Idle).await.with_commit(Idle).await;
    let log_before = writer.read_log().await;
    let commit =
        Commit { metadata: Some("rejected".into()), ttl: Some(SHORT_DURATION), ..writer.build_next_commit(Running) };
    for (life, after) in [(writer.head.life, 1), (writer.head.life, 3), (writer.head.life, 0), (Life::random(), 2)] {
        let records = vec![build_snapshot(after + 1)];
        assert_conflict(db.commit(&Commit { life, after, records, ..commit.clone() }).await);
    }
    assert_conflict(TestWriter::new(&db, "t").try_commit_status(Idle).await);
    assert_conflict(db.commit(&Commit { thread: "unknown".into(), ..commit }).await);

    wait_for_expiry().await;
    assert_eq!(writer.read_log().await, log_before, "a rejected commit must write nothing");
    assert!(!TestWriter::new(&db, "unknown").exists().await);
}

async fn live_claim_rejects_other_writers(db: Backend) {
    let mut holder = TestWriter::new(&db, "t").with_commit(Running).await;
    assert_conflict(holder.create_competitor().try_commit_status(Running).await);
    assert_conflict(holder.create_competitor().try_commit_status(Idle).await);
    holder.commit_status(Running).await;
    assert_eq!(holder.read_seqs(None, None).await, [1, 2]);
}

async fn status_other_than_running_releases_the_claim(db: Backend) {
    let mut holder = TestWriter::new(&db, "t").with_commit(Running).await;
    for status in [Idle, Paused, Failed, Abandoned] {
        holder.commit_status(status).await;
        assert!(!holder.renew(LONG_DURATION).await, "a released claim must not be renewed");
        assert_eq!(holder.read_status().await, status);
        holder = holder.create_competitor().with_commit(Running).await;
    }
}

async fn expired_claim_can_be_taken_over(db: Backend) {
    let mut stale_writer = TestWriter::new(&db, "t").with_lease(SHORT_DURATION).with_commit(Running).await;
    wait_for_expiry().await;
    assert_eq!(stale_writer.read_status().await, Abandoned);

    let mut new_writer = stale_writer.create_competitor().with_commit(Running).await;
    assert!(!stale_writer.renew(LONG_DURATION).await);
    assert_conflict(stale_writer.try_commit_status(Running).await);
    new_writer.commit_status(Idle).await;
    assert_conflict(stale_writer.try_commit_status(Running).await);
    assert_eq!(new_writer.read_seqs(None, None).await, [1, 2, 3]);
}

async fn expired_claim_can_commit_without_a_takeover(db: Backend) {
    let writer = TestWriter::new(&db, "t").with_lease(SHORT_DURATION).with_commit(Running).await;
    wait_for_expiry().await;
    let writer = writer.with_lease(LONG_DURATION).with_commit(Running).await;
    assert_eq!(writer.read_status().await, Running);
}

async fn renewal_replaces_the_lease(db: Backend) {
    let holder = TestWriter::new(&db, "t").with_lease(SHORT_DURATION).with_commit(Running).await;
    wait_for_expiry().await;
    let updated_at = holder.read_log().await.row.updated_at;
    assert!(holder.renew(LONG_DURATION).await, "an expired claim must be renewed if no other writer has committed");

    wait_for_expiry().await;
    let row = holder.read_log().await.row;
    assert_eq!((row.status, row.head, row.updated_at), (Running, holder.head, updated_at));
    assert_conflict(holder.create_competitor().try_commit_status(Running).await);

    assert!(holder.renew(SHORT_DURATION).await);
    wait_for_expiry().await;
    assert_eq!(holder.read_status().await, Abandoned);
}

async fn renew_returns_one_result_per_claim_in_order(db: Backend) {
    let mut renewals = Vec::new();
    let mut expected_results = Vec::new();
    for index in (0..30).rev() {
        let writer = TestWriter::new(&db, format!("t{index}"));
        let writer = match index % 4 {
            0 => writer.with_commit(Running).await,
            1 => writer.with_commit(Running).await.create_competitor(),
            2 => writer.with_commit(Running).await.with_commit(Idle).await,
            _ => writer,
        };
        renewals.extend([writer.build_renewal(LONG_DURATION), writer.create_competitor().build_renewal(LONG_DURATION)]);
        expected_results.extend([index % 4 == 0, false]);
    }
    assert_eq!(db.renew(&renewals).await.unwrap(), expected_results);
    assert_eq!(db.renew(&[]).await.unwrap(), [false; 0]);
}

async fn renew_completes_while_the_callers_runtime_is_blocked(db: Backend) {
    let renewal = TestWriter::new(&db, "t").with_commit(Running).await.build_renewal(LONG_DURATION);
    let (sender, receiver) = mpsc::channel();
    background().unwrap().spawn(async move { sender.send(db.renew(&[renewal]).await) });
    assert_eq!(
        receiver.recv_timeout(CALL_TIMEOUT).expect("`renew` must not depend on the blocked runtime").unwrap(),
        [true]
    );
}
