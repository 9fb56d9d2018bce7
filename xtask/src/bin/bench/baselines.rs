//! Workloads that bypass the engine. They measure the database's own cost, a lower bound for `loop` and `load`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use superstep::{
    ThreadStatus,
    checkpoint::{
        backend::{ClaimId, Commit, Life, Record, Span},
        value,
    },
    model::{Message, Messages, MessagesState},
};
use xtask::test_database::{Database, Location, connect_postgres, connect_redis};

use crate::graphs::{LOAD_COUNT, check_chat, generate_message_texts};

/// About as many bytes as one step of `loop` stores.
const ROW_BYTES: [u8; 64] = [7; 64];

/// Times `size` durable single-row writes through the database driver.
pub(crate) async fn time_driver_writes(database: &Database, size: usize) -> Result<Duration> {
    match database.location() {
        Location::Sqlite(path) => {
            let connection = rusqlite::Connection::open(path)?;
            // The write-ahead log is kept as short as Superstep keeps it, because syncing a growing file takes longer.
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 256",
            )?;
            connection.execute_batch("CREATE TABLE bare (n INTEGER PRIMARY KEY, bytes BLOB)")?;
            let mut insert = connection.prepare("INSERT INTO bare (bytes) VALUES (?1)")?;
            let start_time = Instant::now();
            for _ in 0..size {
                insert.execute([ROW_BYTES])?;
            }
            Ok(start_time.elapsed())
        }
        Location::Postgres { url, schema } => {
            let client = connect_postgres(url).await?;
            let create_table = format!(
                "CREATE SCHEMA IF NOT EXISTS {schema}; CREATE TABLE {schema}.bare (n bigint PRIMARY KEY, bytes bytea)"
            );
            client.batch_execute(&create_table).await?;
            let insert = client.prepare(&format!("INSERT INTO {schema}.bare VALUES ($1, $2)")).await?;
            let start_time = Instant::now();
            for row_id in 0..i64::try_from(size)? {
                client.execute(&insert, &[&row_id, &&ROW_BYTES[..]]).await?;
            }
            Ok(start_time.elapsed())
        }
        Location::Redis { url, prefix } => {
            let mut connection = connect_redis(url).await?;
            let script = redis::Script::new("return redis.call('RPUSH', KEYS[1], ARGV[1])");
            let key = format!("{prefix}bare");
            let start_time = Instant::now();
            for _ in 0..size {
                script.key(&key).arg(&ROW_BYTES[..]).invoke_async::<()>(&mut connection).await?;
            }
            Ok(start_time.elapsed())
        }
        _ => bail!("`bare` needs the backend sqlite, postgres or redis"),
    }
}

/// Times reading and decoding a chat of `size` turns that is stored as a single record.
pub(crate) async fn time_blob_load(database: &Database, size: usize) -> Result<Duration> {
    let connection = database.connect().await?;
    let backend = connection.checkpointer().await?.context("`load-blob` needs a checkpointer")?;
    let texts = generate_message_texts(size);
    let messages: Messages = texts.iter().map(|text| Message::user(text.as_str())).collect();
    let commit = Commit {
        thread: "blob".into(),
        life: Life::random(),
        after: 0,
        records: vec![Record { seq: 1, snapshot: true, bytes: value::encode(&messages)? }],
        claim: ClaimId::random(),
        status: ThreadStatus::Idle,
        lease: Duration::ZERO,
        metadata: None,
        ttl: None,
    };
    backend.commit(&commit).await?;
    let mut elapsed = Duration::ZERO;
    for _ in 0..LOAD_COUNT {
        let start_time = Instant::now();
        let log = backend.read(&commit.thread, Span::default()).await?.context("nothing was saved")?;
        let messages = value::decode(&log.records.first().context("the thread has no record")?.bytes)?;
        elapsed += start_time.elapsed();
        check_chat(&MessagesState { messages }, &texts)?;
    }
    Ok(elapsed)
}
