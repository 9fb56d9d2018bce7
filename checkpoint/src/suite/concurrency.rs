//! Cases for concurrent and cancelled calls.

use std::{sync::Barrier, thread};

use futures_util::{FutureExt, future::join_all};

use super::{
    support::{Backend, assert_conflict, build_record, build_snapshot, create_runtime, define_cases},
    test_writer::TestWriter,
};
use crate::{
    backend::{Record, ThreadStatus::*},
    error::CheckpointError,
};

define_cases![
    exactly_one_concurrent_commit_succeeds,
    exactly_one_commit_succeeds_across_runtimes,
    failed_commit_does_not_affect_concurrent_commits,
    read_is_consistent_during_writes,
    cancelled_commit_is_atomic,
    backend_survives_runtime_shutdown,
];

/// Commits a record whose content is the writer's claim id.
async fn commit_claim_id(mut writer: TestWriter) -> Result<TestWriter, CheckpointError> {
    let record = Record { seq: writer.head.seq + 1, snapshot: true, bytes: writer.claim.0.to_vec().into() };
    writer.send_commit(writer.build_commit(vec![record], Idle)).await.map(|()| writer)
}

async fn assert_single_winner(results: Vec<Result<TestWriter, CheckpointError>>) -> TestWriter {
    let (mut successes, failures): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    for result in failures {
        assert_conflict(result.map(drop));
    }
    assert_eq!(successes.len(), 1, "exactly one commit must succeed");
    let winner = successes.remove(0).unwrap();
    let log = winner.read_log().await;
    assert_eq!((log.row.head, &*log.records[0].bytes), (winner.head, &winner.claim.0[..]));
    winner
}

async fn exactly_one_concurrent_commit_succeeds(db: Backend) {
    let mut winner =
        assert_single_winner(join_all((0..16).map(|_| commit_claim_id(TestWriter::new(&db, "t")))).await).await;
    for _ in 0..5 {
        winner =
            assert_single_winner(join_all((0..16).map(|_| commit_claim_id(winner.create_competitor()))).await).await;
    }
}

async fn exactly_one_commit_succeeds_across_runtimes(db: Backend) {
    let race_writers = |writers: [TestWriter; 4]| {
        let barrier = &Barrier::new(writers.len());
        let run_writer = |writer: TestWriter| {
            let runtime = create_runtime();
            // Connecting before the barrier makes the commits start at nearly the same time.
            let connected = runtime.block_on(db.read(&writer.thread, Default::default()));
            barrier.wait();
            connected.and_then(|_| runtime.block_on(commit_claim_id(writer)))
        };
        thread::scope(|scope| {
            writers.map(|writer| scope.spawn(|| run_writer(writer))).map(|handle| handle.join().unwrap())
        })
    };
    for id in ["a", "b", "c"] {
        let winner = assert_single_winner(race_writers([(); 4].map(|()| TestWriter::new(&db, id))).into()).await;
        assert_single_winner(race_writers([(); 4].map(|()| winner.create_competitor())).into()).await;
    }
}

async fn failed_commit_does_not_affect_concurrent_commits(db: Backend) {
    join_all((0..100).map(async |index| {
        let mut writer = TestWriter::new(&db, format!("t{index}"));
        if index % 10 == 3 {
            writer.head.seq = 5;
            assert_conflict(writer.try_commit_status(Idle).await);
        } else if index % 10 == 7 {
            // Most databases cannot store this record number, so this commit may fail with a backend error.
            let result = writer.send_commit(writer.build_commit(vec![build_snapshot(u64::MAX)], Idle)).await;
            assert_eq!(writer.exists().await, result.is_ok());
        } else {
            let writer = writer.with_commit(Running).await.with_commit(Running).await.with_commit(Idle).await;
            assert_eq!(writer.read_seqs(None, None).await, [1, 2, 3]);
        }
    }))
    .await;
}

async fn read_is_consistent_during_writes(db: Backend) {
    let mut writer = TestWriter::new(&db, "t").with_commit(Idle).await;
    let reader = writer.clone();
    let writer_task = tokio::task::spawn_blocking(move || {
        create_runtime().block_on(async {
            for seq in (2..100).step_by(2) {
                writer.commit_records(vec![build_record(seq), build_record(seq + 1)]).await;
                db.compact(&writer.thread, writer.head.life, &build_snapshot(seq - 1)).await.unwrap();
            }
        });
    });
    while !writer_task.is_finished() {
        let log = reader.read_log().await;
        assert!(log.row.head.seq % 2 == 1 && log.records[0].snapshot, "a partial write is visible: {log:?}");
        assert!(log.records.iter().map(|record| record.seq).eq(log.records[0].seq..=log.row.head.seq), "{log:?}");
        tokio::task::yield_now().await;
    }
    writer_task.await.unwrap();
}

async fn cancelled_commit_is_atomic(db: Backend) {
    for poll_count in 1..=20 {
        let writer = TestWriter::new(&db, format!("t{poll_count}")).with_commit(Running).await;
        let commit = writer.build_commit((2..=4).map(build_record).collect(), Running);
        {
            let mut calls = std::pin::pin!(async { tokio::join!(db.commit(&commit), writer.exists()) }.fuse());
            for _ in 0..poll_count {
                (&mut calls).now_or_never();
                tokio::task::yield_now().await;
            }
        }
        // Whether the cancelled commit or this one is applied first, the records must be stored exactly once.
        if let Err(error) = db.commit(&commit).await {
            assert_conflict(Err::<(), _>(error));
        }
        let log = writer.read_log().await;
        assert_eq!((&log.row.id, &log.records[1..]), (&writer.thread, &commit.records[..]));
    }
}

async fn backend_survives_runtime_shutdown(db: Backend) {
    let mut writer = TestWriter::new(&db, "t");
    for _ in 0..3 {
        writer = thread::spawn(|| create_runtime().block_on(writer.with_commit(Running))).join().unwrap();
    }
    assert_eq!(writer.with_commit(Idle).await.read_seqs(None, None).await, [1, 2, 3, 4]);
}
