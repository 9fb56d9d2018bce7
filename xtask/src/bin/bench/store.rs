//! The store workloads. Each function checks its results, and returns the time of the measured calls only.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use superstep::store::{BoxError, Embedder, Filter, StoreHandle, async_trait};
use xtask::test_database::Database;

use crate::support::generate_text;

const ITEMS_PER_USER: usize = 100;
const GET_COUNT: usize = 1000;
const SEARCH_COUNT: usize = 200;
const DIMENSIONS: usize = 384;

#[derive(Serialize, Deserialize)]
struct Memory {
    /// Starts with two digits: the item's index among its user's items.
    text: String,
    stars: usize,
}

/// Returns a precomputed vector, selected by the two digits that the text starts with, so that embedding takes no time.
struct LookupEmbedder(Vec<Vec<f32>>);

#[async_trait]
impl Embedder for LookupEmbedder {
    fn model(&self) -> &str {
        "table"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        texts.iter().map(|text| Ok(self.0[text[..2].parse::<usize>()?].clone())).collect()
    }
}

/// Returns the namespace, key and value of the item at `index`.
fn generate_item(index: usize) -> ([String; 2], String, Memory) {
    let user_index = index / ITEMS_PER_USER;
    let item_index = index % ITEMS_PER_USER;
    let memory = Memory { text: format!("{item_index:02} {}", generate_text(200)), stars: item_index % 5 };
    (["users".into(), format!("u{user_index:06}")], format!("k{item_index}"), memory)
}

async fn open_store(database: &Database) -> Result<StoreHandle> {
    database.connect().await?.store().await?.context("this workload needs a backend other than `none`")
}

/// Writes `size` items, and returns the namespace of a user in the middle of the key order.
async fn populate_store(store: &StoreHandle, size: usize) -> Result<[String; 2]> {
    ensure!(size >= ITEMS_PER_USER, "SIZE must be at least {ITEMS_PER_USER}");
    for first_index in (0..size).step_by(ITEMS_PER_USER) {
        let mut batch = store.batch();
        for (namespace, key, memory) in (first_index..size.min(first_index + ITEMS_PER_USER)).map(generate_item) {
            batch = batch.put(namespace, key, &memory);
        }
        batch.await?;
    }
    Ok(generate_item((size - ITEMS_PER_USER) / 2).0)
}

pub(crate) async fn time_puts(database: &Database, size: usize) -> Result<Duration> {
    let store = open_store(database).await?;
    let items: Vec<_> = (0..size).map(generate_item).collect();
    let start_time = Instant::now();
    for (namespace, key, memory) in &items {
        store.put(namespace, key, memory).await?;
    }
    let elapsed = start_time.elapsed();
    ensure!(store.search(["users"]).all().await?.len() == size, "the store does not contain {size} items");
    Ok(elapsed)
}

pub(crate) async fn time_gets(database: &Database, size: usize) -> Result<Duration> {
    let store = open_store(database).await?;
    let namespace = populate_store(&store, size).await?;
    let keys: Vec<_> = (0..ITEMS_PER_USER).map(|index| format!("k{index}")).collect();
    let start_time = Instant::now();
    for index in 0..GET_COUNT {
        let memory = store.get::<Memory>(&namespace, &keys[index % ITEMS_PER_USER]).await?;
        ensure!(memory.is_some_and(|memory| memory.stars == index % 5), "get {index} returned a wrong item");
    }
    Ok(start_time.elapsed())
}

pub(crate) async fn time_filtered_searches(database: &Database, size: usize) -> Result<Duration> {
    let store = open_store(database).await?;
    let namespace = populate_store(&store, size).await?;
    let start_time = Instant::now();
    for index in 0..SEARCH_COUNT {
        let page = store.search(&namespace).filter(Filter::new().eq("stars", index % 5)).of::<Memory>().await?;
        ensure!(
            page.len() == 10 && page.iter().all(|hit| hit.value.stars == index % 5),
            "search {index} returned a wrong page"
        );
    }
    Ok(start_time.elapsed())
}

pub(crate) async fn time_semantic_searches(database: &Database, size: usize) -> Result<Duration> {
    let generate_vector = |_| (0..DIMENSIONS).map(|_| fastrand::f32() - 0.5).collect();
    let embedder = LookupEmbedder((0..ITEMS_PER_USER).map(generate_vector).collect());
    let store = open_store(database).await?.with_index(embedder, ["text"]);
    let namespace = populate_store(&store, size).await?;
    let start_time = Instant::now();
    for index in (0..SEARCH_COUNT).map(|index| index % ITEMS_PER_USER) {
        let page = store.search(&namespace).query(format!("{index:02}")).of::<Memory>().await?;
        ensure!(page.len() == 10 && page[0].key == format!("k{index}"), "the best of 10 hits is not k{index}");
    }
    Ok(start_time.elapsed())
}
