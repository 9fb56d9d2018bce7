//! Cases for listing threads.

use futures_util::future::join_all;

use super::{
    support::{Backend, SHORT_DURATION, define_cases, list_ids, list_rows, wait_for_expiry},
    test_writer::TestWriter,
};
use crate::backend::{Commit, ThreadQuery, ThreadStatus::*};

define_cases![
    list_and_read_return_the_same_row,
    page_starts_after_the_requested_id,
    list_by_status_returns_full_pages,
    list_reflects_status_changes,
];

async fn list_and_read_return_the_same_row(db: Backend) {
    assert_eq!(list_rows(&db, None, 10).await, []);
    let mut writer = TestWriter::new(&db, "t").with_commit(Running).await;
    writer.send_commit(Commit { metadata: Some("a\0b".into()), ..writer.build_next_commit(Paused) }).await.unwrap();
    assert_eq!(list_rows(&db, None, 10).await, [writer.read_log().await.row]);
}

async fn page_starts_after_the_requested_id(db: Backend) {
    for id in ["b", "d", "a", "B", "c"] {
        TestWriter::new(&db, id).commit_status(Idle).await;
    }
    let list_page = async |after: Option<&str>, limit| {
        let rows = db.list(&ThreadQuery { status: None, after: after.map(Into::into), limit }).await.unwrap();
        rows.iter().map(|row| row.id.as_str()).collect::<String>()
    };
    assert_eq!(list_page(None, usize::MAX).await, "Babcd");
    assert_eq!(list_page(None, 0).await, "");
    assert_eq!(list_page(Some("a"), 2).await, "bc");
    assert_eq!(list_page(Some("bb"), 5).await, "cd");
    assert_eq!(list_page(Some("d"), 5).await, "");
}

async fn list_by_status_returns_full_pages(db: Backend) {
    // The committed status, whether the lease expires, and the status that `list` must report.
    let kinds = [
        (Idle, false, Idle),
        (Running, false, Running),
        (Paused, false, Paused),
        (Failed, false, Failed),
        (Abandoned, false, Abandoned),
        (Running, true, Abandoned),
    ];
    let threads: Vec<_> =
        (0..300).map(|index| (format!("t{index:03}"), kinds[index * index % 31 % kinds.len()])).collect();
    join_all(threads.iter().map(|(id, (status, lease_expires, _))| {
        let writer = TestWriter::new(&db, id);
        let writer = if *lease_expires { writer.with_lease(SHORT_DURATION) } else { writer };
        writer.with_commit(*status)
    }))
    .await;
    wait_for_expiry().await;

    for status in [None, Some(Idle), Some(Running), Some(Paused), Some(Failed), Some(Abandoned)] {
        let all_threads = threads.iter().map(|(id, (.., listed))| (id.as_str(), *listed));
        let expected: Vec<_> =
            all_threads.filter(|(_, listed)| status.is_none_or(|status| status == *listed)).collect();
        assert!(!expected.is_empty());
        for limit in [7, 1000] {
            let rows = list_rows(&db, status, limit).await;
            assert_eq!(rows.iter().map(|row| (row.id.as_str(), row.status)).collect::<Vec<_>>(), expected);
        }
    }
}

async fn list_reflects_status_changes(db: Backend) {
    let mut writer = TestWriter::new(&db, "t");
    for current_status in [Running, Paused, Running, Failed, Abandoned, Running, Idle] {
        writer.commit_status(current_status).await;
        for status in [Idle, Running, Paused, Failed, Abandoned] {
            assert_eq!(
                list_ids(&db, Some(status), 10).await.len(),
                usize::from(status == current_status),
                "listing {status:?} threads while the thread is {current_status:?}"
            );
        }
    }
}
