//! Helpers shared by the conformance tests.

use std::time::Duration;

use crate::{Item, Search, StoreError, StoreHandle};

/// A TTL that has always expired after [`advance_clock`].
pub(super) const SHORT_TTL: Duration = Duration::from_millis(1);

/// Runs `search`, and returns the keys on its first page.
pub(super) async fn search_keys(search: Search) -> Vec<String> {
    search.await.unwrap().into_iter().map(|item| item.key).collect()
}

/// Returns the item `key` in the namespace `["n"]`. Panics if it is absent.
pub(super) async fn read_item(store: &StoreHandle, key: &str) -> Item {
    store.get_item(["n"], key).await.unwrap().unwrap()
}

pub(super) fn is_conflict<T>(result: &Result<T, StoreError>) -> bool {
    matches!(result, Err(StoreError::Conflict { .. }))
}

/// Sleeps until any backend's clock has advanced and a [`SHORT_TTL`] has expired.
pub(super) async fn advance_clock() {
    tokio::time::sleep(20 * SHORT_TTL).await;
}
