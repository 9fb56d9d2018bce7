//! Restores the thread fixtures into each database, and resumes them.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::Value;
use superstep::{
    MemoryCheckpointer, checkpoint::Threads, postgres::PostgresCheckpointer, redis::RedisCheckpointer,
    sqlite::SqliteCheckpointer,
};
use tempfile::TempDir;
use xtask::{
    servers::{Postgres, Redis},
    test_database::{Backend, Database},
};

use crate::{
    fixture::{list_fixture_sets, list_fixtures},
    order,
    postgres::{self, CHECKPOINTER_TABLES},
    redis,
    scenarios::{self, Snapshots},
    sqlite::TemporaryDatabase,
};

#[tokio::test]
async fn sqlite_resumes_orders_of_every_format() -> Result<()> {
    let generate = async || {
        let database = TemporaryDatabase::new()?;
        order::write_threads(SqliteCheckpointer::open(database.path()).await?).await?;
        database.dump_file()
    };
    for fixture in list_fixtures("threads.sqlite", generate).await? {
        let database = TemporaryDatabase::restore_fixture(&fixture)?;
        order::resume_threads(SqliteCheckpointer::open(database.path()).await?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
async fn postgres_resumes_orders_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Postgres::start()?;
        order::write_threads(PostgresCheckpointer::connect(server.url()).await?).await?;
        postgres::dump_threads(&server).await
    };
    for fixture in list_fixtures("postgres.sql", generate).await? {
        let server = postgres::restore_fixture(&fixture, &CHECKPOINTER_TABLES).await?;
        order::resume_threads(PostgresCheckpointer::connect(server.url()).await?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis; run `cargo xtask test`"]
async fn redis_resumes_orders_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Redis::start()?;
        order::write_threads(RedisCheckpointer::connect(server.url()).await?).await?;
        redis::dump_keys(&server).await
    };
    for fixture in list_fixtures("redis.txt", generate).await? {
        let server = redis::restore_fixture(&fixture)?;
        order::resume_threads(RedisCheckpointer::connect(server.url()).await?).await?;
    }
    Ok(())
}

/// Encodes each snapshot as a line `[thread id, snapshot]`.
fn encode_snapshots(snapshots: &Snapshots) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for (thread, thread_snapshots) in snapshots {
        for snapshot in thread_snapshots {
            serde_json::to_writer(&mut lines, &(thread, snapshot))?;
            lines.push(b'\n');
        }
    }
    Ok(lines)
}

fn read_snapshots(path: &Path) -> Result<Snapshots> {
    let mut snapshots = Snapshots::new();
    for line in fs::read_to_string(path)?.lines() {
        let (thread, snapshot): (String, Value) = serde_json::from_str(line)?;
        snapshots.entry(thread).or_default().push(snapshot);
    }
    Ok(snapshots)
}

/// If this fails together with the fixture tests, the cause is a change of behaviour rather than of the format.
#[tokio::test]
async fn current_release_resumes_its_own_scenarios() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let snapshots = scenarios::write_all(checkpointer.clone()).await?;
    scenarios::resume_all(checkpointer, snapshots).await
}

#[tokio::test]
async fn sqlite_resumes_scenarios_of_every_format() -> Result<()> {
    let generate = async || {
        let database = TemporaryDatabase::new()?;
        let snapshots = scenarios::write_all(SqliteCheckpointer::open(database.path()).await?).await?;
        Ok([database.dump_file()?, encode_snapshots(&snapshots)?])
    };
    for [fixture, snapshots] in list_fixture_sets(["scenarios.sqlite", "scenarios-sqlite.jsonl"], generate).await? {
        let database = TemporaryDatabase::restore_fixture(&fixture)?;
        scenarios::resume_all(SqliteCheckpointer::open(database.path()).await?, read_snapshots(&snapshots)?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
async fn postgres_resumes_scenarios_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Postgres::start()?;
        let snapshots = scenarios::write_all(PostgresCheckpointer::connect(server.url()).await?).await?;
        Ok([postgres::dump_threads(&server).await?, encode_snapshots(&snapshots)?])
    };
    let file_names = ["scenarios-postgres.sql", "scenarios-postgres.jsonl"];
    for [fixture, snapshots] in list_fixture_sets(file_names, generate).await? {
        let server = postgres::restore_fixture(&fixture, &CHECKPOINTER_TABLES).await?;
        scenarios::resume_all(PostgresCheckpointer::connect(server.url()).await?, read_snapshots(&snapshots)?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis; run `cargo xtask test`"]
async fn redis_resumes_scenarios_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Redis::start()?;
        let snapshots = scenarios::write_all(RedisCheckpointer::connect(server.url()).await?).await?;
        Ok([redis::dump_keys(&server).await?, encode_snapshots(&snapshots)?])
    };
    for [fixture, snapshots] in list_fixture_sets(["scenarios-redis.txt", "scenarios-redis.jsonl"], generate).await? {
        let server = redis::restore_fixture(&fixture)?;
        scenarios::resume_all(RedisCheckpointer::connect(server.url()).await?, read_snapshots(&snapshots)?).await?;
    }
    Ok(())
}

/// Imports each format's exported thread into `backend`, exports it again into memory, and resumes both copies.
async fn assert_export_round_trip(backend: Backend) -> Result<()> {
    let directory = TempDir::new()?;
    let export_path = directory.path().join("order.thread");
    let generate = async || {
        let memory = MemoryCheckpointer::new();
        order::write_thread(memory.clone(), order::PLAINTEXT_THREAD).await?;
        Threads::new(memory).export(order::PLAINTEXT_THREAD, &export_path).await?;
        Ok(fs::read(&export_path)?)
    };
    for fixture in list_fixtures("order.thread", generate).await? {
        let database = Database::create_empty(backend).await?;
        let checkpointer =
            database.connect().await?.checkpointer().await?.context("the backend has no checkpointer")?;
        let threads = Threads::new(checkpointer.clone());
        let thread = threads.import(fixture).await?;
        threads.export(&thread, &export_path).await?;
        let memory = MemoryCheckpointer::new();
        Threads::new(memory.clone()).import(&export_path).await?;

        order::resume_thread(checkpointer, order::PLAINTEXT_THREAD).await?;
        order::resume_thread(memory, order::PLAINTEXT_THREAD).await?;
        database.remove().await?;
    }
    Ok(())
}

#[tokio::test]
async fn exported_thread_round_trips_through_sqlite() -> Result<()> {
    assert_export_round_trip(Backend::Sqlite).await
}

#[tokio::test]
#[ignore = "needs Postgres and Redis; run `cargo xtask test`"]
async fn exported_thread_round_trips_through_postgres_and_redis() -> Result<()> {
    assert_export_round_trip(Backend::Postgres).await?;
    assert_export_round_trip(Backend::Redis).await
}
