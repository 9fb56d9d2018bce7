//! Conformance tests for prefixes, filters, pagination and namespace listings.

use serde_json::json;

use super::helpers::search_keys;
use crate::{Filter, Namespace, Namespaces, StoreHandle};

/// Checks that a prefix matches only identical labels: `u1` does not match `u10` or `U1`, `a_b` does not match `axb`,
/// and a dot in a label is not a separator.
pub async fn prefixes_match_whole_labels(store: StoreHandle) {
    let labels = ["u1", "u10", "U1", "u1 ", "a_b", "axb", "a%", "a.b", "é", "e"];
    let batch = store.batch().with_all(labels.map(|label| store.put(["users", label], label, 0)));
    batch.put(["users", "a", "b"], "nested", 0).await.unwrap();
    for label in labels {
        assert_eq!(search_keys(store.search(["users", label])).await, [label]);
    }
    assert_eq!(search_keys(store.search(["users", "a"])).await, ["nested"]);
    assert!(store.search(["user"]).await.unwrap().is_empty());
}

/// Checks filters on numbers (compared by exact value, also above 2^53), nested objects, lists, missing fields and
/// fields of a different type.
pub async fn filters_compare_exactly(store: StoreHandle) {
    const MAX_EXACT_FLOAT: u64 = 1 << 53;
    let values = [
        ("a", json!({"n": 10, "user": {"name": "Ada", "age": 36}, "tags": ["x", "y"]})),
        ("b", json!({"n": 9.0, "user": {"name": "ada"}, "tags": ["y", "x"]})),
        ("c", json!({"n": MAX_EXACT_FLOAT, "user": "Ada", "tags": "x"})),
        ("d", json!({"n": MAX_EXACT_FLOAT + 1, "user.name": "Ada", "tags": []})),
        ("e", json!({"n": "10", "other": {"n": 10}, "text": "a\0b"})),
        ("f", json!({"n": null})),
        ("g", json!(10)),
    ];
    store.batch().with_all(values.map(|(key, value)| store.put(["n"], key, value))).await.unwrap();

    let cases = [
        (json!({}), "abcdefg"),
        (json!({"n": 10}), "a"),
        (json!({"n": 9}), "b"),
        (json!({"n": 1}), ""),
        (json!({"n": {"$eq": 10.0}}), "a"),
        (json!({"n": {"$gt": 9}}), "acd"),
        (json!({"n": {"$gte": 9, "$lt": 10}}), "b"),
        (json!({"n": {"$lte": 9.5}}), "b"),
        (json!({"n": MAX_EXACT_FLOAT + 1}), "d"),
        (json!({"n": {"$gt": MAX_EXACT_FLOAT}}), "d"),
        (json!({"n": {"$gt": MAX_EXACT_FLOAT as f64}}), "d"),
        (json!({"n": {"$lt": "9"}}), "e"),
        (json!({"n": {"$in": [9, "10", null]}}), "befg"),
        (json!({"n": {"$in": []}}), ""),
        (json!({"n": null}), "fg"),
        (json!({"n": {"$ne": 10}}), "bcdefg"),
        (json!({"user": {"name": "Ada"}}), "ad"),
        (json!({"user.name": "Ada", "user.age": {"$gt": 30}}), "a"),
        (json!({"user": {"$eq": {"age": 36.0, "name": "Ada"}}}), "a"),
        (json!({"user": {"$eq": {"name": "Ada"}}}), ""),
        (json!({"tags": ["x", "y"]}), "a"),
        (json!({"tags": "x"}), "c"),
        (json!({"tags": {"$contains": "x"}}), "ab"),
        (json!({"text": "a\0b"}), "e"),
        (json!({"missing": {"$lt": 1}}), ""),
    ];
    for (filter, expected) in cases {
        assert_eq!(search_keys(store.search(["n"]).filter(&filter)).await.concat(), expected, "{filter}");
    }
}

/// Checks that a page is filled regardless of how many non-matching items precede the matches.
pub async fn a_rare_match_is_found_among_many(store: StoreHandle) {
    let put = |n: u32| store.put(["n"], format!("{n:04}"), json!({"n": n, "rare": n % 700 == 699}));
    store.batch().with_all((0..2200).map(put)).await.unwrap();
    assert_eq!(search_keys(store.search(["n"]).filter(json!({"rare": true}))).await, ["0699", "1399", "2099"]);
    assert_eq!(search_keys(store.search(["n"]).filter(Filter::new().gt("n", 2196)).limit(2)).await, ["2197", "2198"]);
}

/// Checks that pagination under concurrent writes returns no item twice, and misses no item that existed throughout,
/// even if that item is updated between pages.
pub async fn paging_while_items_are_added_repeats_none(store: StoreHandle) {
    let original_keys = Vec::from_iter((10..40).map(|n| format!("m{n}")));
    store.batch().with_all(original_keys.iter().map(|key| store.put(["n"], key, 0))).await.unwrap();

    let mut returned_keys = Vec::new();
    let mut cursor = None;
    for page_index in 0.. {
        let page = store.search(["n"]).limit(4).after(cursor).await.unwrap();
        returned_keys.extend(page.iter().map(|item| item.key.clone()));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
        let last = returned_keys.last().unwrap();
        let additions =
            store.batch().put(["n"], format!("a{page_index}"), 0).put(["n"], format!("z{page_index:02}"), 0);
        additions.put(["n"], "m10", page_index).put(["n"], "m39", page_index).delete(["n"], last).await.unwrap();
    }
    assert!(returned_keys.is_sorted_by(|earlier, later| earlier < later), "{returned_keys:?}");
    assert_eq!(returned_keys[..30], original_keys);
}

/// Checks that a listing returns each matching namespace once, in order, and only while it contains an item.
pub async fn namespaces_are_listed_by_prefix_suffix_and_depth(store: StoreHandle) {
    async fn list_names(listing: Namespaces) -> Vec<String> {
        listing.await.unwrap().iter().map(|namespace| Vec::from_iter(namespace.labels()).join("/")).collect()
    }
    let all_names = ["a", "a/b", "a/b/c", "a/b/xc", "a/d/c", "a-b/c", "z"];
    for name in all_names {
        let namespace = Namespace::from_iter(name.split('/'));
        store.batch().put(&namespace, "1", 0).put(&namespace, "2", 0).await.unwrap();
    }

    assert_eq!(list_names(store.namespaces()).await, all_names);
    assert_eq!(list_names(store.namespaces().prefix(["a", "b"])).await, ["a/b", "a/b/c", "a/b/xc"]);
    assert_eq!(list_names(store.namespaces().suffix(["c"])).await, ["a/b/c", "a/d/c", "a-b/c"]);
    assert_eq!(list_names(store.namespaces().depth(1)).await, ["a", "a-b", "z"]);
    assert_eq!(list_names(store.namespaces().prefix(["a"]).suffix(["c"]).depth(2)).await, ["a/b", "a/d"]);

    let first = store.namespaces().depth(2).limit(2).await.unwrap();
    assert_eq!(list_names(store.namespaces().depth(2).after(first.next)).await, ["a/d", "a-b/c", "z"]);

    store.batch().delete(["z"], "1").delete(["z"], "2").await.unwrap();
    assert_eq!(list_names(store.namespaces().depth(1)).await, ["a", "a-b"]);
}
