use std::{assert_matches, net::TcpListener, time::Duration};

use superstep_checkpoint::{CheckpointError, Checkpointer, suite::commit};
use superstep_checkpoint_postgres::{Postgres, PostgresCheckpointer};
use xtask::servers::{self, Certificates, PASSWORD};

use crate::{checkpointer::count_records, support::connect_client};

#[tokio::test]
async fn settings_errors_name_setting_and_omit_password() {
    for (url, expected_text) in [
        ("mysql://app:hunter2@db.invalid/app", "expected a URL"),
        ("postgres://app:hun@ter2@db.invalid/app", "%40"),
        ("postgres://app:hunter2@db.invalid:port/app", "port"),
        ("postgres://app:hunter2@db.invalid/app?sslmod=require", "sslmod"),
        ("postgres://app:hunter2@db.invalid/app?sslmode=yes", "verify-full"),
        ("postgres://app:hunter2@db.invalid/app?sslmode=verify-ca", "sslrootcert"),
        ("password=hunter2 host=db.invalid sslmode = require sslrootcert='no such.crt'", "no such.crt"),
    ] {
        let error = Postgres::connect(url).await.unwrap_err();
        assert!(
            matches!(error, CheckpointError::Backend { .. }) && error.to_string().contains(expected_text),
            "{error}"
        );
        assert!(!format!("{error} {error:?}").contains("ter2"), "{error:?}");
    }
    for schema in ["", "a$body$", &"long".repeat(16)] {
        assert!(PostgresCheckpointer::setup_sql(schema).unwrap_err().to_string().contains("schema name"));
    }
}

#[tokio::test]
async fn unresponsive_server_is_unavailable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let error = Postgres::connect(format!("postgres://app:hunter2@{address}?connect_timeout=1")).await.unwrap_err();
    assert_matches!(error, CheckpointError::Unavailable { .. });
    assert_eq!(error.to_string(), format!("could not connect to Postgres at {address}: no response within 1s"));
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn password_is_verified_and_never_displayed() {
    let server = servers::Postgres::start().unwrap();
    let checkpointer = PostgresCheckpointer::connect(server.url()).await.unwrap();
    assert!(!format!("{checkpointer:?}").contains(PASSWORD));

    let error = Postgres::connect(server.url().replace(PASSWORD, "hunter2")).await.unwrap_err();
    assert!(matches!(error, CheckpointError::Backend { .. }) && error.to_string().contains("password"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"));
    let error = Postgres::connect(format!("{}?sslmode=require", server.url())).await.unwrap_err();
    assert!(error.to_string().contains("does not support TLS"), "{error}");
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn suspended_server_times_out_and_works_after_resuming() {
    let server = servers::Postgres::start().unwrap();
    let postgres = Postgres::builder().timeout(Duration::from_secs(4)).connect(server.url()).await.unwrap();
    let checkpointer = postgres.checkpointer().await.unwrap();

    server.process.suspend();
    let first_commit = commit("t", 1, 10);
    let (commit_result, read_result, renew_result) =
        tokio::join!(checkpointer.commit(&first_commit), count_records(&checkpointer, "t"), checkpointer.renew(&[]));
    for error in [commit_result.unwrap_err(), read_result.unwrap_err(), renew_result.unwrap_err()] {
        assert_matches!(error, CheckpointError::Unavailable { .. });
    }
    server.process.resume();
    checkpointer.commit(&commit("other", 1, 10)).await.unwrap();
    assert_eq!(checkpointer.renew(&[]).await.unwrap(), [false; 0]);
}

#[tokio::test]
#[ignore = "needs servers: run `cargo xtask test`"]
async fn every_sslmode_is_enforced() {
    let server_certificates = Certificates::generate().unwrap();
    let unrelated_certificates = Certificates::generate().unwrap();
    let server = servers::Postgres::start_tls(&server_certificates).unwrap();
    let admin = connect_client(&server.url()).await;
    let trusted = Some(server_certificates.root_certificate_path.as_path());
    let untrusted = Some(unrelated_certificates.root_certificate_path.as_path());
    // The certificate is for `localhost`. The last column is whether the connection is encrypted, or `None` if it
    // must be rejected.
    let cases = [
        ("127.0.0.1", "disable", None, Some(false)),
        ("127.0.0.1", "allow", None, Some(true)),
        ("127.0.0.1", "prefer", None, Some(true)),
        ("127.0.0.1", "require", None, Some(true)),
        ("127.0.0.1", "require", untrusted, None),
        ("127.0.0.1", "verify-ca", trusted, Some(true)),
        ("127.0.0.1", "verify-ca", untrusted, None),
        ("127.0.0.1", "verify-full", trusted, None),
        ("localhost", "verify-full", trusted, Some(true)),
        ("localhost", "verify-full", untrusted, None),
        ("localhost", "verify-full", None, None),
    ];
    for (index, (host, mode, root, encrypted)) in cases.into_iter().enumerate() {
        let root = root.map_or(String::new(), |root| format!("&sslrootcert={}", root.display()));
        let url =
            format!("{}?sslmode={mode}&application_name=case{index}{root}", server.url().replace("127.0.0.1", host));
        match (PostgresCheckpointer::connect(&url).await, encrypted) {
            (Ok(checkpointer), Some(encrypted)) => {
                checkpointer.commit(&commit(&url, 1, 10)).await.unwrap();
                let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                           WHERE application_name = $1";
                assert_eq!(
                    admin.query_one(sql, &[&format!("case{index}")]).await.unwrap().get::<_, bool>(0),
                    encrypted,
                    "{url}"
                );
            }
            (Err(error @ CheckpointError::Backend { .. }), None) => {
                assert!(error.to_string().contains("certificate"), "{error}")
            }
            (result, _) => panic!("{url}: {result:?}"),
        }
    }
}
