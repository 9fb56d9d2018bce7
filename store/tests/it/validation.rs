//! Rejection of invalid values, names, filters, cursors and batches.

use std::assert_matches;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use superstep_store::{Cursor, Filter, Namespace, StoreError, Version};

use crate::create_store;

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T, StoreError>, expected_text: &str) {
    match result {
        Err(StoreError::Invalid(message)) => assert!(message.contains(expected_text), "{message}"),
        other => panic!("expected an `Invalid` error containing {expected_text:?}, got {other:?}"),
    }
}

#[tokio::test]
async fn lossy_value_is_rejected_and_the_stored_value_is_unchanged() {
    #[derive(Serialize)]
    enum Reading {
        Pair { values: (u8, f32) },
    }
    let store = create_store();
    store.put(["n"], "k", "old").await.unwrap();

    assert_invalid(
        store.put(["n"], "k", f64::NAN).await,
        r#"`k` in ["n"] cannot be stored: JSON cannot represent NaN"#,
    );
    assert_invalid(store.put(["n"], "k", [Reading::Pair { values: (1, f32::INFINITY) }]).await, "cannot represent inf");
    assert_invalid(store.put(["n"], "k", Some(None::<u8>)).await, "deserialize as `None`");
    assert_invalid(store.put(["n"], "k", u128::from(u64::MAX) + 1).await, "64 bits");
    assert_invalid(store.put(["n"], "k", BTreeMap::from([((1, 2), 3)])).await, "key must be a string");
    assert_invalid(store.put(["n"], "k", (0..101).fold(json!(1), |inner, _| json!([inner]))).await, "100 levels");
    assert_invalid(store.put(["n"], "k", "x".repeat(16 << 20)).await, "16 MiB");
    assert_eq!(store.get(["n"], "k").await.unwrap(), Some(json!("old")));
}

#[tokio::test]
async fn infinitely_nested_value_is_rejected() {
    struct InfinitelyNested;
    impl Serialize for InfinitelyNested {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            [InfinitelyNested].serialize(serializer)
        }
    }
    assert_invalid(create_store().put(["n"], "k", InfinitelyNested).await, "100 levels");
}

#[tokio::test]
async fn empty_and_oversized_names_are_rejected() {
    let store = create_store();
    assert_invalid(store.put(["users", ""], "k", 0).await, r#"["users", ""] has an empty label"#);
    assert_invalid(store.search(["", "users"]).await, "empty label");
    assert_invalid(store.scoped(["tenants", ""]).get::<u8>(["n"], "k").await, "empty label");
    assert_invalid(store.scoped([""]).namespaces().await, "empty label");
    assert_invalid(store.delete(["n"], "").await, "is empty");
    assert_invalid(store.put(["n"], "k".repeat(2046), 0).await, "2049 bytes, above the limit of 2048");
    assert_invalid(store.delete_namespace(Vec::<String>::new()).await, "entire store");
}

#[tokio::test]
async fn invalid_filter_fails_the_search() {
    let search = async |filter: Filter| create_store().search(["n"]).filter(filter).await;
    assert_invalid(search(json!({"n": {"$gtee": 1}}).into()).await, "`$gtee`");
    assert_invalid(search(json!({"$or": []}).into()).await, "`$or`");
    assert_invalid(search(json!({"n": {"$in": 1}}).into()).await, "requires a list");
    assert_invalid(search(json!({"a": {"b": {"$gt": null}}}).into()).await, "`a.b`");
    assert_invalid(search(json!("n = 1").into()).await, "must be an object");
    assert_invalid(search(Filter::new().lt("n", f64::NAN).eq("m", 1)).await, "NaN");
}

#[tokio::test]
async fn cursor_from_another_request_is_rejected() {
    let store = create_store();
    store.batch().put(["a"], "1", 0).put(["a"], "2", 0).put(["b"], "1", 0).await.unwrap();
    let item_cursor = store.search(["a"]).limit(1).await.unwrap().next;
    let namespace_cursor = store.namespaces().limit(1).await.unwrap().next;

    assert_invalid(store.search(["b"]).after(item_cursor.clone()).await, "cursor");
    assert_invalid(store.search(["a"]).query("q").after(item_cursor.clone()).await, "cursor");
    assert_invalid(store.namespaces().after(item_cursor).await, "cursor");
    assert_invalid(store.search(Namespace::ROOT).after(namespace_cursor).await, "cursor");
    assert_invalid(store.search(["a"]).after(Cursor::from("page 2".to_owned())).await, "cursor");
    assert_invalid(store.search(["a"]).limit(0).await, "limit of 0");
    for text in ["7", "+123456789abcdef"] {
        assert_invalid(text.parse::<Version>(), "16 hexadecimal digits");
    }
}

#[tokio::test]
async fn batch_rejects_writes_of_other_stores_and_contradictory_preconditions() {
    let store = create_store();
    let other_store = create_store();
    let version = store.put(["n"], "k", 0).await.unwrap();
    assert_invalid(store.batch().with(other_store.put(["n"], "k", 1)).await, "another store");
    let conflicting_puts = [store.put(["n"], "k", 1).if_version(version), store.put(["n"], "k", 2).if_absent()];
    assert_invalid(store.batch().with_all(conflicting_puts).await, "two conditions");
}

#[tokio::test]
async fn wrong_type_error_identifies_the_item() {
    let store = create_store();
    store.put(["n"], "k", json!({"a": 1})).await.unwrap();
    let error = store.get::<u8>(["n"], "k").await.unwrap_err();
    assert!(error.to_string().starts_with(r#"item `k` in ["n"] is not a `u8`"#), "{error}");
    assert_matches!(store.search(["n"]).of::<u8>().await, Err(StoreError::WrongType { .. }));
    assert!(store.get::<Value>(["n"], "k").await.unwrap().is_some());
}
