use std::{assert_matches, net::TcpListener, time::Duration};

use superstep_checkpoint::{CheckpointError, Checkpointer, suite::commit};
use superstep_checkpoint_redis::{Redis, RedisCheckpointer};
use xtask::servers::{self, Certificates, PASSWORD, RedisCluster};

use crate::checkpointer::count_records;

#[track_caller]
fn assert_backend_error(result: Result<Redis, CheckpointError>, expected_text: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, CheckpointError::Backend { .. }) && error.to_string().contains(expected_text), "{error:?}");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[tokio::test]
async fn settings_errors_name_setting_and_omit_password() {
    assert_backend_error(Redis::connect("http://:hunter2@cache.invalid").await, "expected a URL");
    assert_backend_error(Redis::builder().prefix("a{}").connect("redis://:hunter2@cache.invalid").await, "brace");
    let builder = Redis::builder().root_certificate("missing.crt");
    assert_backend_error(builder.connect("rediss://:hunter2@cache.invalid").await, "missing.crt");
}

#[tokio::test]
async fn unresponsive_server_is_unavailable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let builder = Redis::builder().timeout(Duration::from_secs(1));
    let error = builder.connect(format!("redis://:hunter2@{address}")).await.unwrap_err();
    assert_matches!(error, CheckpointError::Unavailable { .. });
    assert_eq!(error.to_string(), format!("could not connect to Redis at {address}: no response within 1s"));
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn password_is_verified_and_never_displayed() {
    let server = servers::Redis::start().unwrap();
    assert!(!format!("{:?}", RedisCheckpointer::connect(server.url()).await.unwrap()).contains(PASSWORD));
    assert_backend_error(Redis::connect(server.url().replace(PASSWORD, "hunter2")).await, "password");
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn volatile_server_is_rejected_unless_accepted() {
    for (setting, required_setting) in
        [("appendonly no", "appendonly yes"), ("maxmemory-policy allkeys-lru", "noeviction")]
    {
        let server = servers::Redis::start_with_settings(setting).unwrap();
        assert_backend_error(Redis::connect(server.url()).await, required_setting);
        Redis::builder().accept_volatile_storage().connect(server.url()).await.unwrap();
    }
    let cluster = RedisCluster::start().unwrap();
    cluster.nodes[2].run_command("CONFIG SET appendonly no").unwrap();
    assert_backend_error(Redis::connect(cluster.url()).await, "appendonly yes");
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn suspended_server_times_out_and_works_after_resuming() {
    let server = servers::Redis::start().unwrap();
    let redis = Redis::builder().timeout(Duration::from_secs(3)).connect(server.url()).await.unwrap();
    let checkpointer = redis.checkpointer().await.unwrap();
    server.process.suspend();
    assert_matches!(checkpointer.commit(&commit("t", 1, 10)).await, Err(CheckpointError::Unavailable { .. }));
    server.process.resume();
    checkpointer.commit(&commit("other", 1, 10)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn tls_verifies_authority_and_host_name() {
    let certificates = Certificates::generate().unwrap();
    let server = servers::Redis::start_tls(&certificates).unwrap();
    let builder_with_root = Redis::builder().root_certificate(&certificates.root_certificate_path);
    let checkpointer = builder_with_root.clone().connect(server.url()).await.unwrap().checkpointer().await.unwrap();
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    assert_eq!(count_records(&checkpointer, "t").await.unwrap(), 1);

    assert_backend_error(Redis::connect(server.url()).await, "certificate");
    assert_backend_error(
        builder_with_root.connect(server.url().replace("localhost", "127.0.0.1")).await,
        "certificate",
    );
}
