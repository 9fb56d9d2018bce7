//! Conformance tests for storing, reading and deleting items.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::helpers::{advance_clock, read_item, search_keys};
use crate::{Filter, Namespace, StoreHandle};

/// Checks that values round-trip exactly, including extreme numbers, NUL, bytes, integer map keys and enums.
pub async fn values_come_back_exactly(store: StoreHandle) {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    #[serde(tag = "kind")]
    enum Tagged {
        Only { at: std::net::IpAddr },
    }
    type Sample = ((u64, i64, f64, f64, f32), String, Vec<u8>, BTreeMap<i32, Option<u8>>, Tagged);
    let sample: Sample = (
        (u64::MAX, i64::MIN, 0.1 + 0.2, f64::MIN_POSITIVE, 0.1),
        "a\0b \\u0000 '\"\\ 记忆 🦀".into(),
        vec![0, 255],
        [(-1, None), (2, Some(3))].into(),
        Tagged::Only { at: [127, 0, 0, 1].into() },
    );
    store.put(["n"], "sample", &sample).await.unwrap();
    assert_eq!(store.get::<Sample>(["n"], "sample").await.unwrap().as_ref(), Some(&sample));
    assert_eq!(store.search(["n"]).of::<Sample>().await.unwrap()[0].value, sample);

    let max_depth_value = (0..100).fold(json!(1), |inner, _| json!([inner]));
    for value in [json!(null), json!(""), json!(false), json!(7), json!(1.0), json!({}), json!([]), max_depth_value] {
        store.put(["n"], "value", &value).await.unwrap();
        assert_eq!(store.get::<Value>(["n"], "value").await.unwrap(), Some(value));
    }
    store.put(["n"], "zero", -0.0).await.unwrap();
    assert!(store.get::<f64>(["n"], "zero").await.unwrap().unwrap().is_sign_negative());
}

/// Checks that the backend accepts an incompressible path of the maximum 2,048 bytes, and a value of 2 MiB.
pub async fn the_largest_path_and_a_large_value_fit(store: StoreHandle) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut generate_text = |length| String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(length));
    let label = generate_text(1023);
    let key = generate_text(1023);
    let value = generate_text(2 << 20);
    store.put([&label], &key, &value).await.unwrap();
    assert_eq!(store.get([&label], &key).await.unwrap(), Some(value));
    assert_eq!(search_keys(store.search([&label])).await, [key]);
}

/// Checks that a put changes the version and `updated_at`, and that only a delete resets `created_at`.
pub async fn an_update_keeps_the_creation_time(store: StoreHandle) {
    let version = store.put(["n"], "k", 1).await.unwrap();
    let first = read_item(&store, "k").await;
    assert_eq!((first.version, first.updated_at, first.expires_at), (version, first.created_at, None));

    advance_clock().await;
    store.put(["n"], "k", 2).await.unwrap();
    let second = read_item(&store, "k").await;
    assert_eq!(second.created_at, first.created_at);
    assert!(second.updated_at > first.updated_at && second.version != first.version);
    assert_eq!(store.search(["n"]).await.unwrap().items, [second]);

    store.delete(["n"], "k").await.unwrap();
    assert_eq!(store.get::<u8>(["n"], "k").await.unwrap(), None);
    store.put(["n"], "k", 3).await.unwrap();
    assert!(read_item(&store, "k").await.created_at > first.created_at);
}

/// Checks that quotes, wildcards, separators and control characters in labels, keys and filters cause neither
/// collisions nor query injection.
pub async fn labels_and_keys_are_plain_data(store: StoreHandle) {
    let mut texts = [
        "'",
        "\"",
        "'; DROP TABLE x; --",
        ":",
        "a:b",
        "{}",
        "{a}",
        "*",
        "%",
        "_",
        "?",
        "[",
        "(",
        "+",
        "-",
        "\\",
        "/",
        "a.b",
        "$1",
        " ",
        "记忆",
        "\0",
        "a\0b",
        "\u{1}",
        "\u{2}",
        "\u{3}",
        "\u{3}0",
        "\u{10FFFF}",
        "NULL",
    ];
    texts.sort_unstable();
    store.batch().with_all(texts.map(|text| store.put([text], text, json!({text: text})))).await.unwrap();

    assert_eq!(search_keys(store.search(Namespace::ROOT).all()).await, texts);
    assert_eq!(store.namespaces().await.unwrap().items, texts.map(|text| [text]));
    for text in texts {
        assert_eq!(store.get([text], text).await.unwrap(), Some(json!({text: text})));
        assert_eq!(search_keys(store.search([text])).await, [text]);
        assert_eq!(search_keys(store.search(Namespace::ROOT).filter(Filter::new().eq(text, text))).await, [text]);
    }
    for text in texts {
        assert_eq!(store.delete_namespace([text]).await.unwrap(), 1);
    }
}

/// Checks that `get_items` returns results in request order, including for missing and repeated addresses.
pub async fn many_items_are_read_in_the_order_asked(store: StoreHandle) {
    store.batch().put(["a"], "k", 1).put(["b"], "k", 2).await.unwrap();
    let items = store.get_items::<u8>(["b", "none", "a", "b"].map(|label| ([label], "k"))).await.unwrap();
    assert_eq!(Vec::from_iter(items.into_iter().map(|item| Some(item?.value))), [Some(2), None, Some(1), Some(2)]);
    assert_eq!(store.get_items::<u8>([(["a"], "k"); 0]).await.unwrap(), []);
}

/// Checks that `delete_namespace` removes the descendants of a namespace, but neither its parent nor a sibling whose
/// label starts with the same text.
pub async fn deleting_a_namespace_spares_its_neighbours(store: StoreHandle) {
    let batch = store.batch().put(["u"], "1", 0).put(["u", "1"], "a", 0).put(["u", "1", "x"], "b", 0);
    batch.put(["u", "10"], "c", 0).await.unwrap();
    assert_eq!(store.delete_namespace(["u", "1"]).await.unwrap(), 2);
    assert_eq!(store.delete_namespace(["u", "1"]).await.unwrap(), 0);
    assert_eq!(store.namespaces().await.unwrap().items, [Namespace::from(["u"]), ["u", "10"].into()]);
}

/// Checks that a scoped handle cannot access items outside its scope, and that its results omit the scope prefix.
pub async fn a_scoped_handle_stays_in_its_scope(store: StoreHandle) {
    let tenant_a = store.scoped(["tenants", "a"]);
    let tenant_ab = store.scoped(["tenants"]).scoped(["ab"]);
    store.put(["tenants"], "above", 0).await.unwrap();
    tenant_ab.batch().put(["n"], "k", "theirs").put(["n"], "secret", "theirs").await.unwrap();
    tenant_a.batch().put(["n"], "k", "ours").put(Namespace::ROOT, "top", "ours").await.unwrap();

    assert_eq!(store.get(["tenants", "a", "n"], "k").await.unwrap(), Some(json!("ours")));
    assert_eq!(read_item(&tenant_a, "k").await.namespace, ["n"]);
    assert_eq!(tenant_a.get::<Value>(["..", "ab", "n"], "k").await.unwrap(), None);
    assert_eq!(search_keys(tenant_a.search(Namespace::ROOT)).await, ["top", "k"]);
    assert_eq!(tenant_a.namespaces().await.unwrap().items, [Namespace::ROOT, ["n"].into()]);
    assert!(tenant_a.namespaces().suffix(["a", "n"]).await.unwrap().is_empty());

    let other_tenant_cursor = tenant_ab.search(["n"]).limit(1).await.unwrap().next;
    assert!(tenant_a.search(["n"]).after(other_tenant_cursor).await.unwrap().is_empty());
    assert!(tenant_a.batch().with(tenant_ab.delete(["n"], "k")).await.is_err());
    assert!(tenant_a.sweep().await.is_err());

    assert_eq!(tenant_a.delete_namespace(Namespace::ROOT).await.unwrap(), 2);
    assert_eq!(search_keys(store.search(Namespace::ROOT)).await, ["above", "k", "secret"]);
}
