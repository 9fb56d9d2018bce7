//! Deleted data is in neither the database file nor its write-ahead log, while the database is still open.

use std::{fs, path::Path, time::Duration};

use superstep_checkpoint::{
    Checkpointer, ThreadStatus,
    backend::{ClaimId, Commit, Life, Record},
};
use superstep_checkpoint_sqlite::{SqliteCheckpointer, SqliteStore};
use superstep_store::StoreHandle;

const LIFE: Life = Life([1; 16]);

fn is_on_disk(directory: &Path, text: &str) -> bool {
    let mut contents = fs::read_dir(directory).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

fn build_record(seq: u64, text: &str) -> Record {
    Record { seq, snapshot: true, bytes: text.to_owned().into() }
}

/// Creates the thread `text`, whose id, metadata and first record contain `text`.
async fn create_thread(checkpointer: &SqliteCheckpointer, text: &str, repeat_count: usize, ttl: Option<Duration>) {
    let commit = Commit {
        thread: text.into(),
        life: LIFE,
        after: 0,
        records: vec![build_record(1, &format!("record-{text}").repeat(repeat_count)), build_record(2, "latest")],
        claim: ClaimId::random(),
        status: ThreadStatus::Idle,
        lease: Duration::ZERO,
        metadata: Some(text.to_owned().into()),
        ttl,
    };
    checkpointer.commit(&commit).await.unwrap();
}

#[tokio::test]
async fn pruned_deleted_and_expired_threads_are_erased() {
    let directory = tempfile::tempdir().unwrap();
    let checkpointer = SqliteCheckpointer::open(directory.path().join("agent.db")).await.unwrap();
    // The larger records take overflow pages.
    for repeat_count in [1, 2000] {
        create_thread(&checkpointer, "alice", repeat_count, None).await;
        assert!(is_on_disk(directory.path(), "record-alice"));
        checkpointer.compact(&"alice".into(), LIFE, &build_record(2, "latest")).await.unwrap();
        assert!(!is_on_disk(directory.path(), "record-alice"));
        checkpointer.delete(&"alice".into()).await.unwrap();
        assert!(!is_on_disk(directory.path(), "alice"));

        create_thread(&checkpointer, "alice", repeat_count, Some(Duration::ZERO)).await;
        assert_eq!(checkpointer.sweep().await.unwrap(), 1);
        assert!(!is_on_disk(directory.path(), "alice"));
    }
}

#[tokio::test]
async fn deleted_and_expired_items_are_erased() {
    let directory = tempfile::tempdir().unwrap();
    let store = StoreHandle::new(SqliteStore::open(directory.path().join("agent.db")).await.unwrap());
    let put_secret = || store.put(["users"], "card", "secret ".repeat(2000));

    put_secret().await.unwrap();
    assert!(is_on_disk(directory.path(), "secret"));
    store.delete(["users"], "card").await.unwrap();
    assert!(!is_on_disk(directory.path(), "secret"));

    put_secret().await.unwrap();
    store.delete_namespace(["users"]).await.unwrap();
    assert!(!is_on_disk(directory.path(), "secret"));

    put_secret().ttl(Duration::ZERO).await.unwrap();
    assert_eq!(store.sweep().await.unwrap(), 1);
    assert!(!is_on_disk(directory.path(), "secret"));
}

#[tokio::test]
async fn rows_that_moved_between_pages_are_erased() {
    let directory = tempfile::tempdir().unwrap();
    let store = StoreHandle::new(SqliteStore::open(directory.path().join("agent.db")).await.unwrap());
    let mut batch = store.batch();
    for index in 0..2000 {
        let owner = ["alice", "bob", "carol"][index % 3];
        batch = batch.put([owner], format!("k{}", index * 7919 % 2000), owner.repeat(1 + index * 31 % 60));
    }
    batch.await.unwrap();
    for owner in ["alice", "bob", "carol"] {
        store.delete_namespace([owner]).await.unwrap();
        assert!(!is_on_disk(directory.path(), owner), "{owner}");
    }
}

#[tokio::test]
async fn erasure_follows_the_end_of_another_connections_read() {
    let directory = tempfile::tempdir().unwrap();
    let store = StoreHandle::new(SqliteStore::open(directory.path().join("agent.db")).await.unwrap());
    store.put(["users"], "card", "secret").await.unwrap();
    let reader = rusqlite::Connection::open(directory.path().join("agent.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM superstep_items;").unwrap();

    store.delete(["users"], "card").await.unwrap();
    reader.execute_batch("COMMIT").unwrap();
    store.put(["users"], "name", "alice").await.unwrap();
    assert!(!is_on_disk(directory.path(), "secret"));
}
