use superstep::{
    model::EmbeddingModel,
    postgres::Postgres,
    redis::Redis,
    sqlite::Sqlite,
    store::{MemoryStore, StoreHandle},
};
use superstep_store::suite::{a_question_finds_the_memory_that_answers_it, unique_name};

use super::get_required_env;

async fn assert_semantic_search(store: impl Into<StoreHandle>) {
    let embedder = EmbeddingModel::named("minilm").base_url(get_required_env("SUPERSTEP_TEST_EMBED_URL"));
    a_question_finds_the_memory_that_answers_it(store.into(), embedder).await;
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn memory_semantic_search_finds_relevant_item() {
    assert_semantic_search(MemoryStore::new()).await;
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn sqlite_semantic_search_finds_relevant_item() -> anyhow::Result<()> {
    let directory = tempfile::tempdir()?;
    assert_semantic_search(Sqlite::open(directory.path().join("store.db")).await?.store().await?).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn postgres_semantic_search_finds_relevant_item() -> anyhow::Result<()> {
    let postgres = Postgres::builder().schema(unique_name()).connect(&get_required_env("POSTGRES_URL")).await?;
    assert_semantic_search(postgres.store().await?).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn redis_semantic_search_finds_relevant_item() -> anyhow::Result<()> {
    let redis = Redis::builder().prefix(unique_name()).connect(&get_required_env("REDIS_URL")).await?;
    assert_semantic_search(redis.store().await?).await;
    Ok(())
}
