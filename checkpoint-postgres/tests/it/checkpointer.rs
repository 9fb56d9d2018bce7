use std::{assert_matches, cell::RefCell, time::Duration};

use futures_util::future::{join_all, try_join_all};
use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadStatus,
    backend::{Commit, Life, Renewal, Span, background},
    suite::{self, commit},
};
use superstep_checkpoint_postgres::{
    Postgres, PostgresCheckpointer,
    deadpool_postgres::{Manager, Pool},
};
use tokio_postgres::{Client, NoTls};
use xtask::servers::{self, PgBouncer};

use crate::support::{build_serializable_url, connect_client, query_integer};

pub(crate) async fn count_records(checkpointer: &PostgresCheckpointer, thread: &str) -> Result<usize, CheckpointError> {
    Ok(checkpointer.read(&thread.into(), Span::default()).await?.map_or(0, |log| log.records.len()))
}

async fn connect_in_schema(url: &str, schema: &str) -> Result<PostgresCheckpointer, CheckpointError> {
    Postgres::builder().schema(schema).connect(url).await?.checkpointer().await
}

/// Returns a new server, a checkpointer on it, and a direct connection for inspecting the tables.
async fn start_server() -> (servers::Postgres, PostgresCheckpointer, Client) {
    let server = servers::Postgres::start().unwrap();
    let checkpointer = PostgresCheckpointer::connect(server.url()).await.unwrap();
    let client = connect_client(&server.url()).await;
    (server, checkpointer, client)
}

fn run_suite(url: &str) {
    let schemas = RefCell::new(Vec::new());
    let result = suite::run(async || {
        let schema = format!("suite_{:x}", u128::from_le_bytes(Life::random().0));
        schemas.borrow_mut().push(schema.clone());
        connect_in_schema(url, &schema).await.unwrap()
    });
    let drop_schemas_sql = format!("DROP SCHEMA IF EXISTS {} CASCADE", schemas.take().join(", "));
    background().unwrap().block_on(async { connect_client(url).await.batch_execute(&drop_schemas_sql).await }).unwrap();
    result.unwrap();
}

#[test]
#[ignore = "needs servers: run `cargo xtask test`"]
fn postgres_passes_suite() {
    run_suite(&servers::get_or_start_postgres().unwrap().url);
}

#[test]
#[ignore = "needs servers: run `cargo xtask test`"]
fn pgbouncer_in_transaction_mode_passes_suite() {
    let server = servers::Postgres::start().unwrap();
    run_suite(&PgBouncer::start(&server).unwrap().url());
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn concurrent_migrations_succeed() {
    let server = servers::Postgres::start().unwrap();
    let serializable_url = build_serializable_url(&server.url());
    for (url, schema) in [(server.url(), "tenant-a"), (serializable_url, "it's \"B\"; 租户 \\ %s")] {
        let checkpointers = try_join_all((0..8).map(|_| connect_in_schema(&url, schema))).await.unwrap();
        checkpointers[0].commit(&commit("t", 1, 10)).await.unwrap();
        assert_eq!(count_records(&checkpointers[7], "t").await.unwrap(), 1);
    }
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn renewal_waits_for_concurrent_write_under_serializable_isolation() {
    let (server, _, lock_holder) = start_server().await;
    let serializable_url = build_serializable_url(&server.url());
    let checkpointer = PostgresCheckpointer::connect(serializable_url).await.unwrap();
    let running_commit = Commit { status: ThreadStatus::Running, ..commit("t", 1, 10) };
    checkpointer.commit(&running_commit).await.unwrap();

    lock_holder.batch_execute("BEGIN; UPDATE superstep.checkpoint_threads SET updated_at = now()").await.unwrap();
    let release_lock = async {
        while query_integer(&lock_holder, "SELECT count(*) FROM pg_locks WHERE NOT granted").await == 0 {}
        lock_holder.batch_execute("COMMIT").await.unwrap();
    };
    let renewal = [Renewal { thread: running_commit.thread, claim: running_commit.claim, lease: running_commit.lease }];
    assert_eq!(tokio::join!(checkpointer.renew(&renewal), release_lock).0.unwrap(), [true]);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn single_commit_is_one_transaction_on_fast_path() {
    let (_server, checkpointer, client) = start_server().await;
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    let record_statements_sql = "ALTER TABLE superstep.checkpoint_records ADD statement text DEFAULT current_query()";
    client.batch_execute(record_statements_sql).await.unwrap();
    let transaction_id_sql = "SELECT txid_current()";
    let start_transaction_id = query_integer(&client, transaction_id_sql).await;
    for seq in 2..12 {
        checkpointer.commit(&commit("t", seq, 10)).await.unwrap();
    }
    assert_eq!(query_integer(&client, transaction_id_sql).await - start_transaction_id - 1, 10);
    let fast_path_count_sql =
        "SELECT count(*) FROM superstep.checkpoint_records WHERE statement LIKE '%checkpoint_append%'";
    assert_eq!(query_integer(&client, fast_path_count_sql).await, 10);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn setup_sql_enables_role_without_create_privilege() {
    let (server, _, admin) = start_server().await;
    admin.batch_execute(&format!("CREATE ROLE app LOGIN PASSWORD '{}'", servers::PASSWORD)).await.unwrap();
    let url = server.url().replace("//postgres:", "//app:");
    let error = connect_in_schema(&url, "tenant").await.unwrap_err();
    assert!(matches!(error, CheckpointError::Backend { .. }) && error.to_string().contains("permission"), "{error}");

    let grant_sql = "GRANT USAGE ON SCHEMA tenant TO app;
                     GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tenant TO app";
    let setup_sql = PostgresCheckpointer::setup_sql("tenant").unwrap();
    admin.batch_execute(&format!("{setup_sql}{setup_sql}{grant_sql}")).await.unwrap();
    connect_in_schema(&url, "tenant").await.unwrap().commit(&commit("t", 1, 10)).await.unwrap();

    admin.batch_execute("UPDATE tenant.superstep_versions SET version = 99").await.unwrap();
    assert_matches!(connect_in_schema(&url, "tenant").await, Err(CheckpointError::NewerFormat { found: 99, .. }));
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn queued_commits_share_transactions_and_rejection_is_isolated() {
    let (_server, checkpointer, client) = start_server().await;
    let create_commits =
        |prefix: &str| (0..200).map(|index| commit(&format!("{prefix}{index}"), 1, 10)).collect::<Vec<_>>();
    try_join_all(create_commits("a").iter().map(|commit| checkpointer.commit(commit))).await.unwrap();
    let transaction_count =
        query_integer(&client, "SELECT count(DISTINCT xmin::text) FROM superstep.checkpoint_records").await;
    assert!(transaction_count <= 10, "{transaction_count} transactions");

    client.batch_execute("ALTER TABLE superstep.checkpoint_threads ADD CHECK (id <> 'b7')").await.unwrap();
    let results = join_all(create_commits("b").iter().map(|commit| checkpointer.commit(commit))).await;
    assert_eq!((0..200).filter(|&index| results[index].is_err()).collect::<Vec<_>>(), [7]);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn commits_in_opposite_orders_do_not_deadlock() {
    let (server, ascending_writer, _) = start_server().await;
    let descending_writer = PostgresCheckpointer::connect(server.url()).await.unwrap();
    for seq in 1..=10 {
        let commits: Vec<_> = (0..100).map(|index| commit(&index.to_string(), seq, 10)).collect();
        let commit_futures = commits
            .iter()
            .map(|commit| ascending_writer.commit(commit))
            .chain(commits.iter().rev().map(|commit| descending_writer.commit(commit)));
        let errors: Vec<_> = join_all(commit_futures).await.into_iter().filter_map(Result::err).collect();
        assert!(
            errors.len() == 100 && errors.iter().all(|error| matches!(error, CheckpointError::Conflict { .. })),
            "{errors:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn storage_overhead_is_bounded_and_delete_removes_all_rows() {
    let (_server, checkpointer, client) = start_server().await;
    for first_seq in (1..=4000).step_by(20) {
        let records = (first_seq..first_seq + 20).flat_map(|seq| commit("t", seq, 1150).records).collect();
        checkpointer.commit(&Commit { records, ..commit("t", first_seq, 0) }).await.unwrap();
    }
    let total_bytes = query_integer(&client, "SELECT pg_total_relation_size('superstep.checkpoint_records')").await;
    assert!(total_bytes < 7_000_000, "{total_bytes} bytes");

    checkpointer.delete(&"t".into()).await.unwrap();
    for table in ["threads", "records"] {
        assert_eq!(query_integer(&client, &format!("SELECT count(*) FROM superstep.checkpoint_{table}")).await, 0);
    }
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn commit_persists_across_crash_with_synchronous_commit_off() {
    let (mut server, _, admin) = start_server().await;
    for setting in ["synchronous_commit = off", "wal_writer_delay = '10s'"] {
        admin.batch_execute(&format!("ALTER SYSTEM SET {setting}")).await.unwrap();
    }
    server.process.restart().unwrap();
    let checkpointer = PostgresCheckpointer::connect(server.url()).await.unwrap();
    for seq in 1..=5 {
        checkpointer.commit(&commit("t", seq, 10)).await.unwrap();
    }

    server.process.kill();
    assert_matches!(count_records(&checkpointer, "t").await, Err(CheckpointError::Unavailable { .. }));
    server.process.restart().unwrap();
    checkpointer.commit(&commit("t", 6, 10)).await.unwrap();
    assert_eq!(count_records(&checkpointer, "t").await.unwrap(), 6);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn claims_are_renewed_while_provided_pool_is_exhausted_and_runtime_is_blocked() {
    let server = servers::Postgres::start().unwrap();
    let pool = Pool::builder(Manager::new(server.url().parse().unwrap(), NoTls)).max_size(1).build().unwrap();
    let checkpointer = Postgres::from_pool(pool.clone()).await.unwrap().checkpointer().await.unwrap();
    let running_commit = Commit { status: ThreadStatus::Running, ..commit("t", 1, 10) };
    checkpointer.commit(&running_commit).await.unwrap();

    let _only_connection = pool.get().await.unwrap();
    let renewal = Renewal { thread: running_commit.thread, claim: running_commit.claim, lease: running_commit.lease };
    let (result_sender, result_receiver) = std::sync::mpsc::channel();
    background().unwrap().spawn(async move { result_sender.send(checkpointer.renew(&[renewal]).await.unwrap()) });
    assert_eq!(result_receiver.recv_timeout(Duration::from_secs(60)).unwrap(), [true]);
}
