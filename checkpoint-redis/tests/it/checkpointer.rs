use std::{assert_matches, time::Duration};

use futures_util::future::try_join_all;
use superstep_checkpoint::{
    CheckpointError, Checkpointer,
    backend::{Commit, Life, Span, ThreadQuery},
    suite::{self, commit},
};
use superstep_checkpoint_redis::{Redis, RedisCheckpointer};
use xtask::servers::{self, RedisCluster};

pub(crate) async fn count_records(checkpointer: &RedisCheckpointer, thread: &str) -> Result<usize, CheckpointError> {
    Ok(checkpointer.read(&thread.into(), Span::default()).await?.map_or(0, |log| log.records.len()))
}

async fn start_server() -> (servers::Redis, RedisCheckpointer) {
    let server = servers::Redis::start().unwrap();
    let checkpointer = RedisCheckpointer::connect(server.url()).await.unwrap();
    (server, checkpointer)
}

fn find_key(server: &servers::Redis, pattern: &str) -> String {
    server.run_command(&format!("KEYS {pattern}")).unwrap().lines().last().unwrap().to_owned()
}

fn run_suite(url: &str) {
    suite::run(async || {
        let prefix = format!("suite:{:x}", u128::from_le_bytes(Life::random().0));
        let redis = Redis::builder().prefix(prefix).accept_volatile_storage().connect(url).await.unwrap();
        redis.checkpointer().await.unwrap()
    })
    .unwrap();
}

#[test]
#[ignore = "needs servers: run `cargo xtask test`"]
fn redis_passes_suite() {
    run_suite(&servers::get_or_start_redis().unwrap().url);
}

#[test]
#[ignore = "needs servers: run `cargo xtask test`"]
fn valkey_passes_suite() {
    run_suite(&servers::Redis::start_valkey().unwrap().url());
}

#[test]
#[ignore = "needs servers: run `cargo xtask test`"]
fn cluster_passes_suite() {
    run_suite(&RedisCluster::start().unwrap().url());
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn cluster_distributes_threads_and_recovers_from_script_flush_and_restart() {
    let mut cluster = RedisCluster::start().unwrap();
    let checkpointer = RedisCheckpointer::connect(cluster.url()).await.unwrap();
    let create_commits = |seq| (0..50).map(|index| commit(&index.to_string(), seq, 10)).collect::<Vec<_>>();
    try_join_all(create_commits(1).iter().map(|commit| checkpointer.commit(commit))).await.unwrap();
    for node in &cluster.nodes {
        assert_ne!(node.run_command("DBSIZE").unwrap(), ":0");
        node.run_command("SCRIPT FLUSH").unwrap();
    }
    try_join_all(create_commits(2).iter().map(|commit| checkpointer.commit(commit))).await.unwrap();

    cluster.nodes[0].process.restart().unwrap();
    let mut retries = 0..60;
    let rows = loop {
        match checkpointer.list(&ThreadQuery { status: None, after: None, limit: 100 }).await {
            Err(CheckpointError::Unavailable { .. }) if retries.next().is_some() => {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            rows => break rows.unwrap(),
        }
    };
    assert_eq!(rows.iter().map(|row| row.head.seq).collect::<Vec<_>>(), [2; 50]);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn threads_persist_across_script_flush_and_crash() {
    let (mut server, checkpointer) = start_server().await;
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    server.run_command("SCRIPT FLUSH").unwrap();
    checkpointer.commit(&commit("t", 2, 10)).await.unwrap();

    server.process.kill();
    assert_matches!(count_records(&checkpointer, "t").await, Err(CheckpointError::Unavailable { .. }));
    server.process.restart().unwrap();
    assert_eq!(count_records(&checkpointer, "t").await.unwrap(), 2);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn commit_is_one_script_call_and_page_cost_is_independent_of_offset() {
    let (server, checkpointer) = start_server().await;
    // Returns how often the server has run `command` since the previous reset.
    let take_call_count = |command: &str| -> usize {
        let stats = server.run_command("INFO commandstats").unwrap();
        server.run_command("CONFIG RESETSTAT").unwrap();
        stats.split_once(&format!("cmdstat_{command}:calls=")).unwrap().1.split(',').next().unwrap().parse().unwrap()
    };
    take_call_count("evalsha");
    let commits: Vec<_> = (0..5000).map(|index| commit(&format!("{index:04}"), 1, 10)).collect();
    for batch in commits.chunks(250) {
        try_join_all(batch.iter().map(|commit| checkpointer.commit(commit))).await.unwrap();
    }
    assert_eq!(take_call_count("evalsha"), 5000);

    for after in ["0000", "4000"] {
        assert_eq!(
            checkpointer
                .list(&ThreadQuery { status: None, after: Some(after.into()), limit: 500 })
                .await
                .unwrap()
                .len(),
            500
        );
        let scanned_thread_count = take_call_count("zscore");
        assert!(scanned_thread_count < 1500, "{scanned_thread_count}");
    }
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn delete_and_sweep_remove_all_keys() {
    let (server, checkpointer) = start_server().await;
    checkpointer.commit(&Commit { ttl: Some(Duration::from_secs(3600)), ..commit("deleted", 1, 10) }).await.unwrap();
    checkpointer.commit(&Commit { ttl: Some(Duration::ZERO), ..commit("expired", 1, 10) }).await.unwrap();
    assert!(checkpointer.delete(&"deleted".into()).await.unwrap());
    assert_eq!(checkpointer.sweep().await.unwrap(), 1);
    assert_eq!(server.run_command("DBSIZE").unwrap(), ":0");
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn missing_key_or_field_is_reported_as_damage() {
    let (server, checkpointer) = start_server().await;
    for (delete_command, pattern, field) in
        [("DEL", "*:thread:t", ""), ("DEL", "*:index", ""), ("HDEL", "*:thread:t", "1")]
    {
        checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
        checkpointer.commit(&commit("t", 2, 10)).await.unwrap();
        assert_eq!(
            server.run_command(&format!("{delete_command} {} {field}", find_key(&server, pattern))).unwrap(),
            ":1"
        );

        let error = count_records(&checkpointer, "t").await.unwrap_err();
        assert_matches!(error, CheckpointError::Damaged { .. });
        assert!(checkpointer.commit(&commit("t", 1, 10)).await.is_err(), "a commit must not recreate a damaged thread");
        assert!(checkpointer.delete(&"t".into()).await.unwrap());
    }
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn newer_key_format_is_rejected() {
    let (server, checkpointer) = start_server().await;
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    server.run_command(&format!("HSET {} format 99", find_key(&server, "*:thread:t"))).unwrap();
    assert_matches!(count_records(&checkpointer, "t").await, Err(CheckpointError::NewerFormat { found: 99, .. }));
    assert_matches!(checkpointer.delete(&"t".into()).await, Err(CheckpointError::NewerFormat { .. }));
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn server_at_maxmemory_rejects_commit_atomically() {
    let (server, checkpointer) = start_server().await;
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    server.run_command("CONFIG SET maxmemory 1").unwrap();
    for rejected_commit in [commit("t", 2, 10), commit("new", 1, 10)] {
        assert!(checkpointer.commit(&rejected_commit).await.unwrap_err().to_string().contains("maxmemory"));
    }
    assert_eq!(count_records(&checkpointer, "t").await.unwrap(), 1);
    assert_eq!(count_records(&checkpointer, "new").await.unwrap(), 0);
}
