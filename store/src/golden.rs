//! Golden tests of the text and bytes that backends store and that clients receive.
//!
//! Existing databases and clients hold these values, so never regenerate or edit them.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::backend::{all_paths, next_namespace, vector_bytes};
use crate::page::CursorKind;
use crate::{Cursor, Item, Namespace, Page, Version};

#[test]
fn paths_match_golden_text() {
    let cases: [(&[&str], &str, &str); 4] = [
        (&[], "k", "\x01k"),
        (&["users", "é"], "记", "\x02users\x02é\x01记"),
        (&["\0\x01\x02\x03\x04"], "k", "\x02\x030\x031\x032\x033\x04\x01k"),
        (&["n"], "\0\x01\x02\x030", "\x02n\x01\x030\x031\x032\x0330"),
    ];
    for (labels, key, expected) in cases {
        let namespace = Namespace::from(labels);
        assert_eq!(namespace.clone().into_path(key).unwrap(), expected);
        let (decoded_namespace, decoded_key) = Namespace::parse_path(expected, &Namespace::ROOT).unwrap();
        assert_eq!(Vec::from_iter(decoded_namespace.labels()), labels);
        assert_eq!((decoded_namespace, decoded_key.as_str()), (namespace, key));
    }
}

#[test]
fn path_ranges_match_golden_text() {
    assert_eq!(Namespace::from("n").subtree_range().unwrap(), "\x02n\x01".to_owned().."\x02n\x03".to_owned());
    assert_eq!(all_paths(), "\x01".to_owned().."\x03".to_owned());
    assert_eq!(next_namespace("\x02n\x01k"), "\x02n\x02");
}

#[test]
fn versions_match_golden_text() {
    for (bits, expected) in [(0xab, "00000000000000ab"), (-1, "ffffffffffffffff"), (i64::MIN, "8000000000000000")] {
        let version = Version::from_bits(bits);
        assert_eq!(version.to_string(), expected);
        assert_eq!(json!(version), expected);
        assert_eq!(expected.parse::<Version>().unwrap().to_bits(), bits);
        assert_eq!(serde_json::from_value::<Version>(json!(expected)).unwrap(), version);
    }
}

/// The `match` is exhaustive, so a new variant does not compile until it has a case here.
#[test]
fn cursors_match_golden_text() {
    let scope = Namespace::from("scope");
    let path = "\x02scope\x02n\x01k";
    for kind in [CursorKind::Item, CursorKind::Hit(0.5_f32.to_bits()), CursorKind::Namespace] {
        let expected = match kind {
            CursorKind::Item => "WyJJdGVtIiwiXHUwMDAyblx1MDAwMWsiXQ",
            CursorKind::Hit(_) => "W3siSGl0IjoxMDU2OTY0NjA4fSwiXHUwMDAyblx1MDAwMWsiXQ",
            CursorKind::Namespace => "WyJOYW1lc3BhY2UiLCJcdTAwMDJuXHUwMDAxayJd",
        };
        let (decoded_kind, decoded_path) = Cursor::from(expected.to_owned()).decode(&scope, &all_paths()).unwrap();
        assert_eq!((format!("{decoded_kind:?}"), decoded_path.as_str()), (format!("{kind:?}"), path));
        assert_eq!(Cursor::new(kind, path, &scope).to_string(), expected);
    }
}

#[test]
fn vectors_match_golden_bytes() {
    assert_eq!(vector_bytes(&[1.0, -0.5]), b"\x00\x00\x80\x3f\x00\x00\x00\xbf");
}

#[test]
fn page_of_items_matches_golden_json() {
    let item = Item {
        namespace: ["a", "b"].into(),
        key: "k".to_owned(),
        value: 7_u8,
        version: Version::from_bits(1),
        created_at: UNIX_EPOCH + Duration::from_secs(1),
        updated_at: UNIX_EPOCH + Duration::from_millis(2500),
        expires_at: None,
        score: Some(0.5),
    };
    let page = Page { items: vec![item], next: Some(Cursor::from("abc".to_owned())) };
    let expected = concat!(
        r#"{"items":[{"namespace":["a","b"],"key":"k","value":7,"version":"0000000000000001","#,
        r#""created_at":{"secs_since_epoch":1,"nanos_since_epoch":0},"#,
        r#""updated_at":{"secs_since_epoch":2,"nanos_since_epoch":500000000},"#,
        r#""expires_at":null,"score":0.5}],"next":"abc"}"#,
    );
    assert_eq!(serde_json::to_string(&page).unwrap(), expected);
    assert_eq!(serde_json::from_str::<Page<Item<u8>>>(expected).unwrap(), page);
}

#[test]
fn omission_marker_matches_golden_text() {
    #[derive(serde::Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        a: Option<u8>,
    }
    let expected = "{} 11100100000011000010100100101100 ".replace('0', "\t").replace('1', "\r");
    assert_eq!(crate::json::encode(&Sparse { a: None }).unwrap(), expected);
}
