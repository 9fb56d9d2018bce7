//! Namespaces, filters, batches and TTLs.

use std::assert_matches;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use superstep_store::{Cursor, Filter, Item, MemoryStore, Namespace, Page, StoreError, StoreHandle, Version};

use crate::create_store;

const HOUR: Duration = Duration::from_hours(1);

#[test]
fn namespace_conversions_are_equivalent() {
    let id = String::from("7");
    let namespaces: [Namespace; 5] = [
        ["users", &id].into(),
        ("users", 7).into(),
        vec!["users".to_owned(), id.clone()].into(),
        "users/7".split('/').collect(),
        serde_json::from_value(json!(["users", "7"])).unwrap(),
    ];
    assert_eq!(namespaces, [["users", "7"]; 5]);
    assert_eq!(json!(namespaces[0]), json!(["users", "7"]));
    assert_eq!([Namespace::from("7"), (&id).into(), id.into()], [["7"]; 3]);
}

#[tokio::test]
async fn filter_operands_serialize_like_item_values() {
    #[derive(Serialize, Clone, Copy)]
    enum Kind {
        Food,
        Drink,
    }
    #[derive(Serialize)]
    struct Memory {
        kind: Kind,
        weight: f32,
        tags: [&'static str; 1],
    }
    let store = create_store();
    store.put(["n"], "a", Memory { kind: Kind::Food, weight: 0.1, tags: ["x"] }).await.unwrap();
    store.put(["n"], "b", Memory { kind: Kind::Drink, weight: 4e9, tags: ["y"] }).await.unwrap();

    let cases = [
        (Filter::new().eq("kind", Kind::Food), "a"),
        (Filter::new().ne("kind", Kind::Food), "b"),
        (Filter::new().one_of("kind", [Kind::Food, Kind::Drink]), "ab"),
        (Filter::new().eq("weight", 0.1_f32), "a"),
        (Filter::new().eq("weight", 4_000_000_000_u64), "b"),
        (Filter::new().gt("weight", 0.1), "b"),
        (Filter::new().gte("weight", 0.1).lt("weight", 4e9), "a"),
        (Filter::new().lte("weight", 4e9).contains("tags", "y"), "b"),
    ];
    for (filter, expected) in cases {
        let page = store.search(["n"]).filter(filter.clone()).await.unwrap();
        assert_eq!(String::from_iter(page.into_iter().map(|item| item.key)), expected, "{filter:?}");
    }
}

#[tokio::test]
async fn raw_json_is_normalized_for_filters() {
    let store = create_store();
    store.put(["n"], "k", RawValue::from_string(r#"{ "a" : "\u0078" }"#.into()).unwrap()).await.unwrap();
    assert_eq!(store.search(["n"]).filter(json!({"a": "x"})).await.unwrap().len(), 1);
}

#[tokio::test]
async fn ambiguous_dotted_path_selects_the_longer_key() {
    #[derive(Serialize)]
    struct DottedFirst {
        #[serde(rename = "a.b")]
        dotted: u8,
        a: Value,
    }
    let store = create_store();
    store.put(["n"], "1", json!({"a": {"b": 1}, "a.b": 2})).await.unwrap();
    store.put(["n"], "2", DottedFirst { dotted: 2, a: json!({"b": 1}) }).await.unwrap();
    assert_eq!(store.search(["n"]).filter(json!({"a.b": 2})).await.unwrap().len(), 2);
}

#[tokio::test]
async fn batch_applies_the_last_write_and_every_precondition() {
    let store = create_store();
    store.batch().put(["n"], "a", 1).put(["n"], "b", 1).put(["n"], "a", 2).delete(["n"], "b").await.unwrap();
    assert_eq!(Vec::from_iter(store.search(["n"]).await.unwrap().into_iter().map(|item| item.value)), [2]);

    let result = store.batch().with(store.put(["n"], "a", 3).if_absent()).put(["n"], "a", 4).await;
    assert_matches!(result, Err(StoreError::Conflict { .. }));
}

#[tokio::test]
async fn versions_and_cursors_round_trip_through_json() {
    let store = create_store();
    store.put(["n"], "b", 0).await.unwrap();
    let version = store.put(["n"], "a", 0).await.unwrap();
    assert_eq!(serde_json::from_value::<Version>(json!(version.to_string())).unwrap(), version);

    let serialized = json!(store.search(["n"]).limit(1).await.unwrap());
    assert_eq!(Page::<Item>::deserialize(&serialized).unwrap(), store.search(["n"]).limit(1).await.unwrap());
    let cursor = Cursor::from(serialized["next"].as_str().unwrap().to_owned());
    assert_eq!(store.search(["n"]).after(cursor).await.unwrap()[0].key, "b");
}

#[tokio::test]
async fn put_overrides_the_default_ttl_and_update_preserves_the_item_ttl() {
    let store = create_store().with_ttl(HOUR);
    store.put(["n"], "default", 0).await.unwrap();
    store.put(["n"], "forever", 0).no_ttl().await.unwrap();
    store.put(["n"], "own", 0).ttl(2 * HOUR).await.unwrap();
    for key in ["forever", "own"] {
        store.update(["n"], key, |count| count.unwrap_or(0) + 1).await.unwrap();
    }
    let items = store.search(["n"]).await.unwrap().into_iter();
    let ttls = items.map(|item| item.expires_at?.duration_since(item.updated_at).ok());
    assert_eq!(Vec::from_iter(ttls), [Some(HOUR), None, Some(2 * HOUR)]);
}

#[tokio::test]
async fn puts_sweep_expired_items_automatically() {
    let store = create_store().with_ttl(Duration::ZERO);
    for n in 0..5000 {
        store.put(["n"], n.to_string(), 0).await.unwrap();
    }
    assert!(store.sweep().await.unwrap() <= 257);
}

#[tokio::test]
async fn new_handle_sweeps_on_its_first_put_with_a_ttl() {
    let backend = MemoryStore::new();
    for n in 0..100 {
        StoreHandle::new(backend.clone()).put(["n"], n.to_string(), 0).ttl(Duration::ZERO).await.unwrap();
    }
    assert_eq!(StoreHandle::new(backend).sweep().await.unwrap(), 1);
}

#[tokio::test]
async fn sweep_for_a_large_batch_is_not_deferred_to_the_next_put() {
    let store = create_store().with_ttl(Duration::ZERO);
    store.batch().with_all((0..5000).map(|n| store.put(["large"], n.to_string(), 0))).await.unwrap();
    store.put(["small"], "k", 0).await.unwrap();
    assert_eq!(store.sweep().await.unwrap(), 5001);
}
