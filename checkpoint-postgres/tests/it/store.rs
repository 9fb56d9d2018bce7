use std::{
    assert_matches,
    sync::{Arc, Mutex, Weak},
};

use futures_util::future::{join_all, try_join_all};
use superstep_checkpoint_postgres::{Postgres, PostgresStore};
use superstep_store::{
    StoreError, StoreHandle, store_suite,
    suite::{self, HashEmbedder, shared, unique_name},
};
use tokio_postgres::Client;
use xtask::servers::{self, PgBouncer, ServerHandle};

use crate::support::{build_serializable_url, connect_client, query_integer};

const EMBEDDER: HashEmbedder = HashEmbedder::new("hash", 64);

fn get_shared_server() -> Arc<ServerHandle<servers::Postgres>> {
    static SERVER: Mutex<Weak<ServerHandle<servers::Postgres>>> = Mutex::new(Weak::new());
    shared(&SERVER, || servers::get_or_start_postgres().unwrap())
}

async fn connect_store(url: &str, schema: &str) -> StoreHandle {
    Postgres::builder().schema(schema).connect(url).await.unwrap().store().await.unwrap().into()
}

/// Returns a new server, and the URL of a role that can create schemas but cannot enable pgvector.
fn start_unprivileged_server() -> (servers::Postgres, String) {
    let server = servers::Postgres::start().unwrap();
    let setup_sql =
        format!("CREATE ROLE app LOGIN PASSWORD '{}'; GRANT CREATE ON DATABASE postgres TO app", servers::PASSWORD);
    let create_role = async { connect_client(&server.url()).await.batch_execute(&setup_sql).await.unwrap() };
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(create_role));
    let url = server.url().replace("//postgres:", "//app:");
    (server, url)
}

mod direct {
    use super::*;

    store_suite!(
        #[ignore = "needs Postgres"]
        {
            let server = get_shared_server();
            (connect_store(&server.url, &unique_name()).await, server)
        }
    );
}

mod through_pgbouncer {
    use super::*;

    static SERVERS: Mutex<Weak<(PgBouncer, servers::Postgres)>> = Mutex::new(Weak::new());

    store_suite!(
        #[ignore = "needs PgBouncer"]
        {
            let add_pgbouncer = |server| (PgBouncer::start(&server).unwrap(), server);
            let servers = shared(&SERVERS, || add_pgbouncer(servers::Postgres::start().unwrap()));
            (connect_store(&servers.0.url(), &unique_name()).await, servers)
        }
    );
}

mod without_pgvector {
    use super::*;

    static SERVER: Mutex<Weak<(servers::Postgres, String)>> = Mutex::new(Weak::new());

    store_suite!(plain: #[ignore = "needs Postgres"] {
        let server = shared(&SERVER, start_unprivileged_server);
        (connect_store(&server.1, &unique_name()).await, server)
    });

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs Postgres"]
    async fn only_semantic_search_fails_until_pgvector_is_installed() {
        let (server, url) = start_unprivileged_server();
        let store = connect_store(&url, "app").await.with_index(EMBEDDER, ["$"]);
        store.put(["n"], "k", "text").await.unwrap();
        assert_eq!(store.search(["n"]).await.unwrap().len(), 1);
        let error = store.search(["n"]).query("text").await.unwrap_err();
        assert!(
            matches!(&error, StoreError::NoSemanticSearch(reason) if reason.contains("CREATE EXTENSION")),
            "{error}"
        );

        // Some hosted services install extensions in a schema that is not on the search path.
        let admin = connect_client(&server.url()).await;
        let install_sql =
            "CREATE SCHEMA extras; GRANT USAGE ON SCHEMA extras TO app; CREATE EXTENSION vector SCHEMA extras";
        admin.batch_execute(install_sql).await.unwrap();
        let store = connect_store(&url, "app").await.with_index(EMBEDDER, ["$"]);
        assert_eq!(store.search(["n"]).query("text").await.unwrap()[0].score, Some(1.0));
        assert_eq!(
            query_integer(&admin, "SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%USING hnsw%'").await,
            1
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn two_connections_share_one_store() {
    let server = get_shared_server();
    let schema = unique_name();
    let (first, second) = tokio::join!(connect_store(&server.url, &schema), connect_store(&server.url, &schema));
    suite::two_connections_share_one_store(first, second).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn concurrent_writes_succeed_under_serializable_isolation() {
    let server = servers::Postgres::start().unwrap();
    let schema = unique_name();
    let url = build_serializable_url(&server.url());
    suite::two_connections_share_one_store(connect_store(&url, &schema).await, connect_store(&url, &schema).await)
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn writes_persist_across_crash_with_synchronous_commit_off() {
    let mut server = servers::Postgres::start().unwrap();
    let admin = connect_client(&server.url()).await;
    for setting in ["synchronous_commit = off", "wal_writer_delay = '10s'"] {
        admin.batch_execute(&format!("ALTER SYSTEM SET {setting}")).await.unwrap();
    }
    server.process.restart().unwrap();
    let url = server.url();
    let mut crash_and_reconnect = async || {
        server.process.kill();
        server.process.restart().unwrap();
        connect_store(&url, "app").await
    };

    connect_store(&url, "app").await.put(["n"], "k", 1).await.unwrap();
    assert_eq!(crash_and_reconnect().await.delete_namespace(["n"]).await.unwrap(), 1);
    assert_eq!(crash_and_reconnect().await.get::<u8>(["n"], "k").await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn concurrent_migrations_and_index_builds_succeed() {
    let server = servers::Postgres::start().unwrap();
    let connect_and_put = async |index: u8| {
        let store = connect_store(&server.url(), ["tenant-a", "it's \"100%s\""][usize::from(index % 2)])
            .await
            .with_index(EMBEDDER, ["$"]);
        store.put(["n"], index.to_string(), "text").await.unwrap();
        store
    };
    for store in join_all((0..8).map(connect_and_put)).await {
        assert_eq!(store.search(["n"]).query("text").await.unwrap().len(), 4);
    }
}

/// Calls an SQL function, and returns how often it scanned the vector index and how many rows it read.
async fn measure_cost(client: &Client, schema: &str, function_call: &str) -> (i64, i64) {
    let select_counter =
        |name: &str, table: &str| format!("SELECT pg_stat_get_xact_{name}('\"{schema}\".{table}'::regclass)");
    let scan_count_sql = select_counter("numscans", "store_items_by_embedding");
    let row_count_sql = format!(
        "SELECT ({}) + ({}) + ({})",
        select_counter("tuples_returned", "store_items"),
        select_counter("tuples_returned", "store_items_pkey"),
        select_counter("tuples_returned", "store_items_by_embedding")
    );
    client.batch_execute("BEGIN").await.unwrap();
    let initial_scan_count = query_integer(client, &scan_count_sql).await;
    let initial_row_count = query_integer(client, &row_count_sql).await;
    client.batch_execute(&format!("SELECT \"{schema}\".{function_call}")).await.unwrap();
    let scan_count = query_integer(client, &scan_count_sql).await - initial_scan_count;
    let row_count = query_integer(client, &row_count_sql).await - initial_row_count;
    client.batch_execute("COMMIT").await.unwrap();
    (scan_count, row_count)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn large_range_uses_vector_index_and_small_range_reads_only_its_namespace() {
    let server = get_shared_server();
    let schema = unique_name();
    let store = connect_store(&server.url, &schema).await.with_index(EMBEDDER, ["$"]);
    store
        .batch()
        .with_all((0..2100).map(|index| store.put(("u", index % 105), index.to_string(), index)))
        .await
        .unwrap();

    let admin = connect_client(&server.url).await;
    let full_range = r"E'\x01', E'\x03'";
    let namespace_range = r"E'\x02u\x027\x01', E'\x02u\x027\x03'";
    let format_nearest_call =
        |range| format!("store_nearest({range}, '{{}}', 5, array_fill(0.125::real, '{{64}}'), NULL, NULL)");
    let (scan_count, row_count) = measure_cost(&admin, &schema, &format_nearest_call(full_range)).await;
    assert!(scan_count > 0 && row_count < 2100, "{scan_count} scans, {row_count} rows");
    assert_eq!(measure_cost(&admin, &schema, &format_nearest_call(namespace_range)).await, (0, 2 * 20));
    assert_eq!(measure_cost(&admin, &schema, &format!("store_scan({namespace_range}, '{{}}', 100)")).await, (0, 20));
    assert_eq!(measure_cost(&admin, &schema, &format!("store_scan({full_range}, '{{}}', 10)")).await, (0, 10));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn vectors_above_index_dimension_limits_are_searchable() {
    let server = get_shared_server();
    for (dimensions, expected_index_count) in [(3072, 1), (4096, 0)] {
        let schema = unique_name();
        let store = connect_store(&server.url, &schema).await.with_index(HashEmbedder::new("large", dimensions), ["$"]);
        // Items without a vector also count towards the range size above which the index is used.
        let padding_items = (0..2001).map(|index| store.put(["n"], index.to_string(), ()));
        store
            .batch()
            .with_all(padding_items)
            .with_all(["a", "b", "c"].map(|key| store.put(["n"], key, key)))
            .await
            .unwrap();
        assert_eq!(store.search(["n"]).query("b").limit(1).await.unwrap()[0].key, "b");

        let index_count_sql =
            format!("SELECT count(*) FROM pg_indexes WHERE schemaname = '{schema}' AND indexdef LIKE '%hnsw%'");
        assert_eq!(query_integer(&connect_client(&server.url).await, &index_count_sql).await, expected_index_count);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn queued_writes_share_transactions_and_rejection_is_isolated() {
    let server = get_shared_server();
    let schema = unique_name();
    let store = connect_store(&server.url, &schema).await;
    let admin = connect_client(&server.url).await;
    try_join_all((0..200).map(|index| store.put(["n"], index.to_string(), index).into_future())).await.unwrap();
    let transaction_count =
        query_integer(&admin, &format!("SELECT count(DISTINCT xmin::text) FROM \"{schema}\".store_items")).await;
    assert!(transaction_count <= 20, "{transaction_count} transactions");

    admin.batch_execute(&format!("ALTER TABLE \"{schema}\".store_items ADD CHECK (value <> '-7')")).await.unwrap();
    let results = join_all((0..20).map(|index| store.put(["n"], index.to_string(), -index).into_future())).await;
    assert!(results.iter().map(Result::is_err).eq((0..20).map(|index| index == 7)), "{results:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn setup_sql_enables_role_without_create_privilege() {
    let (server, url) = start_unprivileged_server();
    let grant_sql = "REVOKE CREATE ON DATABASE postgres FROM app;
                     CREATE EXTENSION vector;
                     GRANT USAGE ON SCHEMA superstep TO app;
                     GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA superstep TO app";
    let setup_sql = PostgresStore::setup_sql("superstep").unwrap();
    connect_client(&server.url()).await.batch_execute(&(setup_sql + grant_sql)).await.unwrap();

    let store = StoreHandle::new(PostgresStore::connect(url).await.unwrap()).with_index(EMBEDDER, ["$"]);
    store.put(["n"], "k", "text").await.unwrap();
    assert_eq!(store.search(["n"]).query("text").await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn stopped_server_is_unavailable() {
    let server = servers::Postgres::start().unwrap();
    let store = connect_store(&server.url(), "app").await;
    drop(server);
    assert_matches!(store.put(["n"], "k", 0).await, Err(StoreError::Unavailable(_)));
    assert_matches!(store.get::<u8>(["n"], "k").await, Err(StoreError::Unavailable(_)));
}
