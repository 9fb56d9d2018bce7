//! Conformance tests for semantic search.

use std::assert_matches;

use serde_json::json;

use super::embedders::{HashEmbedder, JsonVectorEmbedder};
use super::helpers::{SHORT_TTL, advance_clock, read_item, search_keys};
use crate::{Embedder, Filter, StoreError, StoreHandle};

/// Checks that, with a real embedding model, a query about food ranks "loves pizza" first among unrelated items.
///
/// [`store_suite!`](crate::store_suite) does not include this test, because it needs a real `embedder`.
pub async fn a_question_finds_the_memory_that_answers_it(store: StoreHandle, embedder: impl Embedder) {
    let store = store.with_index(embedder, ["text"]);
    let memories = [
        "works as a nurse on night shifts",
        "has a dog called Rex",
        "loves pizza",
        "lives in Lisbon",
        "is learning to play the violin",
        "drives an old blue van",
    ];
    let puts = memories.iter().enumerate().map(|(n, text)| store.put(["u1"], n.to_string(), json!({"text": text})));
    store.batch().with_all(puts).put(["u2"], "0", json!({"text": "likes to eat sushi"})).await.unwrap();

    let hits = store.search(["u1"]).query("what does the user like to eat?").await.unwrap();
    assert_eq!(hits.len(), memories.len());
    assert_eq!(hits[0].value["text"], "loves pizza", "{hits:#?}");
    assert!(hits[0].score > hits[1].score);
}

/// Checks that hits are ranked by cosine similarity regardless of vector magnitude, and that ties are ordered by key,
/// also with filters and pagination.
pub async fn hits_are_ranked_and_scored(store: StoreHandle) {
    let store = store.with_index(JsonVectorEmbedder, ["text"]);
    let search = || store.search(["n"]).query("[2, 0]");
    assert!(search().await.unwrap().is_empty());

    let texts = [("a", "[-1, 0]"), ("b", "[0, 5]"), ("c", "[30, 40]"), ("d", "[0.1, 0]"), ("e", "[0, -1]")];
    let puts = texts.map(|(key, text)| store.put(["n"], key, json!({"text": text, "key": key})));
    store.batch().with_all(puts).put(["other"], "x", json!({"text": "[1, 0]"})).await.unwrap();

    let hits = Vec::from_iter(search().await.unwrap().into_iter().map(|hit| (hit.key, hit.score.unwrap())));
    assert_eq!(hits, [("d", 1.0), ("c", 0.6), ("b", 0.0), ("e", 0.0), ("a", -1.0)].map(|(key, n)| (key.into(), n)));
    assert_eq!(search_keys(search().filter(Filter::new().lt("key", "d")).limit(2)).await, ["c", "b"]);
    assert_eq!(search_keys(search().after(search().limit(3).await.unwrap().next)).await, ["e", "a"]);
}

/// Checks that an item's vector is replaced or removed by a put, and is removed when the item is deleted or expires.
pub async fn a_vector_follows_its_item(unindexed_store: StoreHandle) {
    let store = unindexed_store.with_index(JsonVectorEmbedder, ["text"]);
    let all_keys = ["deleted", "emptied", "expired", "moved", "same", "unindexed"];
    store.batch().with_all(all_keys.map(|key| store.put(["n"], key, json!({"text": "[1, 1]"})))).await.unwrap();

    store.delete(["n"], "deleted").await.unwrap();
    store.put(["n"], "emptied", json!({"other": "[1, 1]"})).await.unwrap();
    store.put(["n"], "expired", json!({"text": "[1, 1]"})).ttl(SHORT_TTL).await.unwrap();
    store.put(["n"], "moved", json!({"text": "[1, -1]"})).await.unwrap();
    unindexed_store.put(["n"], "unindexed", json!({"text": "changed"})).await.unwrap();
    advance_clock().await;
    assert_eq!(search_keys(store.search(["n"]).query("[1, 1]")).await, ["same", "moved"]);

    store.delete_namespace(["n"]).await.unwrap();
    unindexed_store.put(["n"], "same", 0).await.unwrap();
    assert!(store.search(["n"]).query("[1, 1]").await.unwrap().is_empty());
}

/// Checks that a search with a selective filter or namespace returns the requested number of hits, in a store that is
/// large enough for a backend to use an approximate index.
pub async fn a_narrow_semantic_search_returns_its_full_count(store: StoreHandle) {
    let store = store.with_index(HashEmbedder::new("hash", 64), ["text"]);
    let put = |n: u32| {
        let value = json!({"text": format!("text {n}"), "n": n, "rare": n.is_multiple_of(200)});
        store.put(("n", n % 100), n.to_string(), value)
    };
    store.batch().with_all((0..2400).map(put)).await.unwrap();

    let search = || store.search(["n"]).query("text 1234");
    assert_eq!(search_keys(search().limit(1)).await, ["1234"]);
    assert_eq!(search().limit(300).await.unwrap().len(), 300);
    assert_eq!(search().all().await.unwrap().len(), 2400);
    assert_eq!(search().filter(json!({"rare": true})).await.unwrap().len(), 10);
    assert_eq!(search().filter(json!({"rare": true})).limit(50).await.unwrap().len(), 12);
    assert_eq!(search().filter(Filter::new().lt("n", 7)).await.unwrap().len(), 7);
    assert_eq!(store.search(("n", 7)).query("text 1234").limit(20).await.unwrap().len(), 20);
}

/// Checks that pagination returns items with equal scores in key order and misses none, in a store that is large enough
/// for a backend to use an approximate index.
pub async fn paging_through_equal_scores_misses_none(store: StoreHandle) {
    let store = store.with_index(HashEmbedder::new("hash", 64), ["$"]);
    let duplicate_keys = Vec::from_iter((10..35).map(|n| format!("same {n}")));
    let without_vector = (0..2000).map(|n| store.put(["n"], format!("empty {n}"), ()));
    let others = (0..50).map(|n| store.put(["n"], format!("other {n}"), n));
    let duplicates = duplicate_keys.iter().map(|key| store.put(["n"], key, "same"));
    store.batch().with_all(without_vector).with_all(others).with_all(duplicates).await.unwrap();

    let mut cursor = None;
    for expected in duplicate_keys.chunks(5) {
        let page = store.search(["n"]).query("same").limit(5).after(cursor).await.unwrap();
        assert_eq!(Vec::from_iter(page.iter().map(|hit| hit.key.as_str())), expected);
        cursor = page.next;
    }
}

/// Checks that puts and queries reject an embedder with a different model or dimension count, and that the error
/// reports both vector spaces.
pub async fn another_model_or_size_is_refused(store: StoreHandle) {
    let first = store.with_index(HashEmbedder::new("first", 16), ["$"]);
    first.put(["n"], "k", "old").await.unwrap();

    for (model, dimensions) in [("second", 16), ("first", 8)] {
        let other_store = store.with_index(HashEmbedder::new(model, dimensions), ["$"]);
        for error in [
            other_store.put(["n"], "k", "new").await.unwrap_err(),
            other_store.search(["n"]).query("q").await.unwrap_err(),
        ] {
            let StoreError::WrongModel { stored, given: actual } = error else { panic!("unexpected: {error}") };
            assert_eq!((&*stored.model, stored.dimensions), ("first", 16));
            assert_eq!((&*actual.model, actual.dimensions), (model, dimensions));
        }
    }
    assert_eq!(first.search(["n"]).query("old").await.unwrap()[0].value, "old");
}

/// Checks that a put whose embedding fails leaves the existing item's value, version and vector unchanged.
pub async fn a_failed_embedding_leaves_the_old_item(store: StoreHandle) {
    let store = store.with_index(JsonVectorEmbedder, ["$"]);
    store.put(["n"], "k", "[1, 0]").await.unwrap();
    let before = store.search(["n"]).query("[1, 0]").await.unwrap();
    assert_eq!(before.len(), 1);

    for invalid_text in ["not a vector", "[]", "[0, 0]", "[1, 0, 0]"] {
        let result = store.batch().put(["n"], "a", "[0, 1]").put(["n"], "k", invalid_text).await;
        assert_matches!(result, Err(StoreError::Embedding { .. }), "{invalid_text}: {result:?}");
    }
    assert_eq!(store.search(["n"]).query("[1, 0]").await.unwrap(), before);
}

/// Checks that `reindex` adds vectors and switches models without modifying items, and that handles with the previous
/// model are rejected afterwards.
pub async fn reindexing_adds_vectors_and_switches_models(store: StoreHandle) {
    let puts = (0..200).map(|n| store.put(["n"], n.to_string(), json!({"text": format!("text {n}")})));
    store.batch().with_all(puts).put(["other"], "no text", 0).await.unwrap();
    let before = read_item(&store, "42").await;

    let old_store = store.with_index(HashEmbedder::new("old", 64), ["text"]);
    assert!(old_store.search(["n"]).query("text 42").await.unwrap().is_empty());
    assert_eq!(old_store.reindex().await.unwrap(), 200);
    assert_eq!(search_keys(old_store.search(["n"]).query("text 42").limit(1)).await, ["42"]);

    let new_store = store.with_index(HashEmbedder::new("new", 100), ["text"]);
    assert_matches!(new_store.scoped(["n"]).reindex().await, Err(StoreError::WrongModel { .. }));
    assert_eq!(new_store.reindex().await.unwrap(), 200);
    assert_eq!(search_keys(new_store.search(["n"]).query("text 42").limit(1)).await, ["42"]);
    assert_matches!(old_store.search(["n"]).query("text 42").await, Err(StoreError::WrongModel { .. }));
    assert_eq!(read_item(&store, "42").await, before);
}
