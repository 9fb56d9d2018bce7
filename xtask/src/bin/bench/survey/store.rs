//! Survey cases for the store's operations, on SQLite. Each case reads or writes every item or namespace once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use superstep::store::Filter;
use xtask::test_database::{Backend, Database};

use crate::support::measure_time;

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Batch,
    Get,
    GetItems,
    Update,
    Delete,
    Search,
    Namespaces,
    DeleteNamespace,
}

pub(super) async fn time_operation(item_count: usize, operation: Operation) -> Result<Duration> {
    let database = Database::create_empty(Backend::Sqlite).await?;
    let store = database.connect().await?.store().await?.context("the backend has no store")?;
    let list_addresses = || (0..item_count).map(|index| (("users", index), "profile"));
    let profile = json!({"stars": 3});
    let mut batch = store.batch();
    for (namespace, key) in list_addresses() {
        batch = batch.put(namespace, key, &profile);
    }
    let batch_time = measure_time(async { Ok(batch.await?) }).await?;
    if let Operation::Batch = operation {
        return Ok(batch_time);
    }

    measure_time(async {
        let mut processed_count = 0;
        match operation {
            Operation::Batch => {}
            Operation::GetItems => {
                processed_count = store.get_items::<Value>(list_addresses()).await?.iter().flatten().count();
            }
            Operation::Search => {
                processed_count = store.search("users").filter(Filter::new().gt("stars", 2)).all().await?.len();
            }
            Operation::Namespaces => processed_count = store.namespaces().all().await?.len(),
            Operation::DeleteNamespace => processed_count = store.delete_namespace("users").await?,
            Operation::Get | Operation::Update | Operation::Delete => {
                for (namespace, key) in list_addresses() {
                    match operation {
                        Operation::Get => {
                            drop(store.get::<Value>(namespace, key).await?.context("an item is missing")?)
                        }
                        Operation::Update => drop(store.update(namespace, key, |_| profile.clone()).await?),
                        _ => store.delete(namespace, key).await?,
                    }
                    processed_count += 1;
                }
            }
        }
        ensure!(processed_count == item_count, "the operation processed {processed_count} of {item_count} items");
        Ok(())
    })
    .await
}
