//! Conformance tests for TTLs and sweeps.

use std::time::Duration;

use super::helpers::{SHORT_TTL, advance_clock, is_conflict, read_item, search_keys};
use crate::backend::{Change, Expect, Write};
use crate::{Namespace, StoreHandle, Ttl};

const HOUR: Duration = Duration::from_hours(1);

/// Checks that an expired item is treated as absent before it is swept: no read returns or renews it, and no
/// precondition matches it.
pub async fn an_expired_item_is_gone_before_any_sweep(store: StoreHandle) {
    store.put(["live"], "k", 0).ttl(HOUR).await.unwrap();
    store.put(["n"], "fixed", 0).ttl(SHORT_TTL).await.unwrap();
    let version = store.put(["n"], "sliding", 0).ttl(Ttl::sliding(SHORT_TTL)).await.unwrap();
    advance_clock().await;

    // Simulate the late renewal from a reader that saw the item just before it expired.
    let path = store.build_path(["n"], "sliding").unwrap();
    store.backend().write(&[Write { path, expect: Expect::Any, change: Change::Renew(version) }]).await.unwrap();

    assert_eq!(store.get_items::<u8>([(["n"], "sliding"), (["n"], "fixed")]).await.unwrap(), [None, None]);
    assert_eq!(search_keys(store.search(Namespace::ROOT)).await, ["k"]);
    assert_eq!(store.namespaces().await.unwrap().items, [["live"]]);
    assert!(is_conflict(&store.put(["n"], "sliding", 1).if_version(version).await));
    assert!(is_conflict(&store.delete(["n"], "sliding").if_version(version).await));
    assert_eq!(store.delete_namespace(["n"]).await.unwrap(), 0);
}

/// Checks that a put treats an expired item as absent, and inherits neither its creation time nor its TTL.
pub async fn a_put_over_an_expired_item_starts_afresh(store: StoreHandle) {
    store.with_ttl(SHORT_TTL).batch().put(["n"], "plain", 0).put(["n"], "conditional", 0).await.unwrap();
    advance_clock().await;
    store.put(["n"], "plain", 1).await.unwrap();
    store.put(["n"], "conditional", 1).if_absent().await.unwrap();

    assert_eq!(store.sweep().await.unwrap(), 0);
    for key in ["plain", "conditional"] {
        let item = read_item(&store, key).await;
        assert_eq!((item.created_at, item.expires_at), (item.updated_at, None));
    }
}

/// Checks that a get or a search restarts the sliding TTL of each item that it returns, and changes nothing else.
pub async fn reads_renew_only_sliding_lifetimes(store: StoreHandle) {
    store.put(["n"], "fixed", 0).ttl(HOUR).await.unwrap();
    store.put(["n"], "longest", 0).ttl(Duration::MAX).await.unwrap();
    store.put(["n"], "sliding", 0).ttl(Ttl::sliding(HOUR)).await.unwrap();
    advance_clock().await;

    assert_eq!(search_keys(store.search(["n"]).limit(2)).await, ["fixed", "longest"]);
    let before_renewal = read_item(&store, "sliding").await;
    assert_eq!(before_renewal.expires_at, Some(before_renewal.updated_at + HOUR));
    advance_clock().await;
    let after_get = store.search(["n"]).await.unwrap().items.remove(2);
    let after_search = read_item(&store, "sliding").await;
    assert!(before_renewal.expires_at < after_get.expires_at && after_get.expires_at < after_search.expires_at);
    assert_eq!((after_search.version, after_search.updated_at), (before_renewal.version, before_renewal.updated_at));

    for (key, ttl) in [("fixed", HOUR), ("longest", 100 * 365 * 24 * HOUR)] {
        let item = read_item(&store, key).await;
        assert_eq!(item.expires_at, Some(item.updated_at + ttl));
    }
}

/// Checks that a sweep removes expired items, but not items whose TTL was later replaced or removed.
pub async fn a_sweep_removes_only_expired_items(store: StoreHandle) {
    let keys_to_put = ["deleted", "expired", "extended", "kept", "other"];
    store.batch().with_all(keys_to_put.map(|key| store.put(["n"], key, 0).ttl(SHORT_TTL))).await.unwrap();
    store.batch().put(["n"], "kept", 1).with(store.put(["n"], "extended", 1).ttl(HOUR)).await.unwrap();
    store.delete(["n"], "deleted").await.unwrap();
    advance_clock().await;

    assert_eq!(store.backend().sweep(1).await.unwrap(), 1);
    assert_eq!(store.sweep().await.unwrap(), 1);
    assert_eq!(store.sweep().await.unwrap(), 0);
    assert_eq!(search_keys(store.search(["n"])).await, ["extended", "kept"]);
}
