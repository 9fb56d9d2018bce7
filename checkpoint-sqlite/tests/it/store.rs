use std::path::Path;

use superstep_checkpoint_sqlite::SqliteStore;
use superstep_store::{StoreError, StoreHandle, store_suite, suite};

async fn open_store(directory: impl AsRef<Path>) -> StoreHandle {
    SqliteStore::open(directory.as_ref().join("agent.db")).await.unwrap().into()
}

store_suite!({
    let directory = tempfile::tempdir().unwrap();
    (open_store(&directory).await, directory)
});

#[tokio::test(flavor = "multi_thread")]
async fn two_connections_share_one_store() {
    let directory = tempfile::tempdir().unwrap();
    let (first, second) = tokio::join!(open_store(&directory), open_store(&directory));
    suite::two_connections_share_one_store(first, second).await;
}

#[tokio::test]
async fn items_and_vectors_persist_across_connections() {
    let directory = tempfile::tempdir().unwrap();
    let open_indexed_store =
        async || open_store(&directory).await.with_index(suite::HashEmbedder::new("hash", 16), ["$"]);
    let version = open_indexed_store().await.put(["n"], "k", "text").await.unwrap();
    let hits = open_indexed_store().await.search(["n"]).query("text").await.unwrap();
    assert_eq!((hits[0].version, hits[0].score), (version, Some(1.0)));
}

#[tokio::test]
async fn corrupt_value_is_backend_error() {
    let directory = tempfile::tempdir().unwrap();
    let store = open_store(&directory).await;
    store.put(["n"], "k", [1, 2]).await.unwrap();
    let connection = rusqlite::Connection::open(directory.path().join("agent.db")).unwrap();
    connection.execute("UPDATE superstep_items SET value = '[1,'", []).unwrap();

    let error = store.get::<Vec<u8>>(["n"], "k").await.unwrap_err();
    assert!(matches!(error, StoreError::Backend(_)) && error.to_string().contains("damaged"), "{error}");
}
