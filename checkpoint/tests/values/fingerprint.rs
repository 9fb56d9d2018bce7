use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_bytes::Bytes;
use serde_json::{Value, json};
use superstep_checkpoint::value::{MAX_DEPTH, ValueError, Volatile, fingerprint};
use uuid::Uuid;

fn compute_digest(value: impl Serialize) -> Uuid {
    fingerprint(&value).unwrap()
}

#[derive(Serialize)]
enum Shape {
    Unit,
    Newtype(u8),
    Tuple(u8, u8),
    Struct { b: u8, a: u8 },
}

/// Stored threads contain these digests. If this test fails, fix the code; never change the expected bytes.
#[test]
fn fingerprint_is_the_uuid_of_the_golden_canonical_form() {
    let cases: [(Uuid, &[u8]); 8] = [
        (compute_digest(((), None::<u8>, Some(true), false)), b"[nnb\x01\x01b\x00."),
        (compute_digest((0u8, 256i64, -1i8)), b"[+\x00+\x02\x01\x00-\x01\x01."),
        (
            compute_digest((1.5f32, -0.0, f64::NAN)),
            b"[f\x08\x3f\xf8\0\0\0\0\0\0f\x00f\x08\xff\xff\xff\xff\xff\xff\xff\xff.",
        ),
        (compute_digest(("ab", 'c', Bytes::new(b"d"))), b"[s\x01\x02abs\x01\x01cx\x01\x01d."),
        (compute_digest((HashSet::from([2, 1]), Volatile(7))), b"[<+\x01\x01+\x01\x02.?."),
        (compute_digest([Shape::Unit, Shape::Newtype(0)]), b"[s\x01\x04Unit{s\x01\x07Newtype+\x00.."),
        (compute_digest(Shape::Tuple(0, 0)), b"{s\x01\x05Tuple[+\x00+\x00.."),
        (compute_digest(Shape::Struct { b: 0, a: 1 }), b"{s\x01\x06Struct{s\x01\x01a+\x01\x01s\x01\x01b+\x00.."),
    ];
    for (digest, canonical_form) in cases {
        assert_eq!(digest, Uuid::new_v5(&Uuid::nil(), canonical_form), "{}", canonical_form.escape_ascii());
    }
}

#[test]
fn hash_collections_have_one_fingerprint_in_any_iteration_order() {
    let build_map = || (0..50).map(|key| (key, (0..key).collect())).collect::<HashMap<u8, HashSet<u8>>>();
    assert_eq!(compute_digest(build_map()), compute_digest(build_map()));
}

#[test]
fn different_values_have_different_fingerprints() {
    let values = json!([
        null, false, 0, 0.0, "", "0", [], {}, [null], [[]], [1, 2], [2, 1], [[1], 2], [[1, 2]], ["a", "b"], ["ab"],
        {"a": "b"}, {"b": "a"}, {"a": 1, "b": 2}, {"a": 2, "b": 1}, 1, -1
    ]);
    let values = values.as_array().unwrap();
    assert_eq!(values.iter().map(compute_digest).collect::<HashSet<_>>().len(), values.len());
    let (first, second) = (HashSet::from([1]), HashSet::from([2]));
    assert_ne!(compute_digest(vec![&first, &second]), compute_digest(vec![&second, &first]));
}

#[test]
fn volatile_value_is_serialized_but_not_fingerprinted() {
    assert_eq!(compute_digest(Volatile("a")), compute_digest(Volatile("b")));
    assert_eq!(json!(Volatile("a")), "a");
}

#[test]
fn fingerprint_rejects_deep_nesting() {
    let build_nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    assert!(fingerprint(&build_nested(MAX_DEPTH)).is_ok());
    assert_eq!(fingerprint(&build_nested(2000)), Err(ValueError::TooDeep));
}
