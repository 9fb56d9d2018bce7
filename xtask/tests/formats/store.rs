//! The same items in each store: names with control characters, extreme numbers, a time to live, and embeddings.

use std::{assert_matches, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use superstep::{
    postgres::PostgresStore,
    redis::RedisStore,
    sqlite::SqliteStore,
    store::{BoxError, Embedder, Namespace, StoreError, StoreHandle, Ttl, async_trait},
};
use xtask::servers::{Postgres, Redis};

use crate::{fixture::list_fixtures, postgres, redis, sqlite::TemporaryDatabase};

const STORE_TABLES: postgres::Tables = postgres::Tables {
    migrations: &[concat!(
        include_str!("../../../checkpoint-postgres/src/store/v1.sql"),
        include_str!("../../../checkpoint-postgres/src/store/v1_vectors.sql")
    )],
    names: &["superstep_versions", "store_items", "store_vector_space"],
};

const SPECIAL_CHARACTERS: &str = "a\0\u{1}\u{2}\u{3}'记忆";
const TTL: Duration = Duration::from_hours(99 * 365 * 24);

/// Embeds texts that contain `pizza` as one vector, and all others as another. The field is the model's name.
struct KeywordEmbedder(&'static str);

#[async_trait]
impl Embedder for KeywordEmbedder {
    fn model(&self) -> &str {
        self.0
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        Ok(texts.iter().map(|text| if text.contains("pizza") { vec![1.0, 0.0] } else { vec![3.0, 4.0] }).collect())
    }
}

fn build_extreme_value() -> Value {
    json!({"large": u64::MAX, "small": i64::MIN, "sum": 0.1 + 0.2, "odd": SPECIAL_CHARACTERS})
}

async fn write_items(store: impl Into<StoreHandle>) -> Result<()> {
    let store = store.into().with_index(KeywordEmbedder("topics"), ["text"]);
    store.put(["users", "u1"], "food", json!({"text": "loves pizza"})).await?;
    store.put(["users", "u1"], "city", json!({"text": "lives in Oslo"})).ttl(Ttl::sliding(TTL)).await?;
    store.put(["users", "u1"], "expired", json!({"text": "had pizza"})).ttl(Duration::ZERO).await?;
    store.put([SPECIAL_CHARACTERS], SPECIAL_CHARACTERS, build_extreme_value()).await?;
    Ok(())
}

async fn assert_items(store: impl Into<StoreHandle>) -> Result<()> {
    let store = store.into().with_index(KeywordEmbedder("topics"), ["text"]);
    assert_eq!(store.namespaces().await?.items, [Namespace::from(SPECIAL_CHARACTERS), ["users", "u1"].into()]);
    assert_eq!(store.get([SPECIAL_CHARACTERS], SPECIAL_CHARACTERS).await?, Some(build_extreme_value()));
    assert_eq!(
        store.search([SPECIAL_CHARACTERS]).filter(json!({"odd": SPECIAL_CHARACTERS})).await?[0].key,
        SPECIAL_CHARACTERS
    );
    assert_eq!(store.sweep().await?, 1);

    let hits = store.search(["users"]).query("pizza").await?;
    let scores = Vec::from_iter(hits.iter().map(|hit| (hit.key.as_str(), hit.score)));
    assert_eq!(scores, [("food", Some(1.0)), ("city", Some(0.6))]);
    assert_eq!(hits[1].expires_at, Some(hits[1].updated_at + TTL));
    let renewed = store.get_item::<Value>(["users", "u1"], "city").await?.context("the item is missing")?;
    assert!(renewed.expires_at > hits[1].expires_at);

    let other_model = store.with_index(KeywordEmbedder("other"), ["text"]).search(["users"]).query("pizza").await;
    assert_matches!(other_model, Err(StoreError::WrongModel { .. }));

    store.put(["users", "u1"], "food", json!({"text": "loves soup"})).if_version(hits[0].version).await?;
    let updated = store.get_item::<Value>(["users", "u1"], "food").await?.context("the item is missing")?;
    assert_eq!(updated.created_at, hits[0].created_at);
    Ok(())
}

#[tokio::test]
async fn sqlite_reads_items_of_every_format() -> Result<()> {
    let generate = async || {
        let database = TemporaryDatabase::new()?;
        write_items(SqliteStore::open(database.path()).await?).await?;
        database.dump_file()
    };
    for fixture in list_fixtures("store.sqlite", generate).await? {
        let database = TemporaryDatabase::restore_fixture(&fixture)?;
        assert_items(SqliteStore::open(database.path()).await?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
async fn postgres_reads_items_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Postgres::start()?;
        write_items(PostgresStore::connect(server.url()).await?).await?;
        Ok(postgres::dump_tables(&server, &STORE_TABLES).await?.into())
    };
    for fixture in list_fixtures("store-postgres.sql", generate).await? {
        let server = postgres::restore_fixture(&fixture, &STORE_TABLES).await?;
        assert_items(PostgresStore::connect(server.url()).await?).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis; run `cargo xtask test`"]
async fn redis_reads_items_of_every_format() -> Result<()> {
    let generate = async || {
        let server = Redis::start()?;
        write_items(RedisStore::connect(server.url()).await?).await?;
        redis::dump_keys(&server).await
    };
    for fixture in list_fixtures("store-redis.txt", generate).await? {
        let server = redis::restore_fixture(&fixture)?;
        assert_items(RedisStore::connect(server.url()).await?).await?;
    }
    Ok(())
}
