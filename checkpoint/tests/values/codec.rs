use std::{
    assert_matches,
    collections::{BTreeMap, HashMap},
    fmt::Debug,
    net::IpAddr,
};

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use superstep_checkpoint::value::{MAX_DEPTH, MAX_VALUE_BYTES, ValueError, decode, encode};

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(decode::<T>(&encode(&value).unwrap()).unwrap(), value);
}

#[track_caller]
fn assert_inexact<T: Serialize + DeserializeOwned>(value: T) {
    assert_matches!(encode(&value), Err(ValueError::Inexact(_)));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Host { address: IpAddr },
    Counts { by_day: BTreeMap<u32, u64> },
    Wide { value: u128 },
    Nothing,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Short { a: u8 },
    Long { a: u8, b: u8 },
    Text(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    inner: Tagged,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Chain {
    End,
    Link(Box<Chain>),
}

#[test]
fn values_round_trip_exactly() {
    assert_round_trip((u64::MAX, i64::MIN, u128::MAX, i128::MIN, f64::INFINITY, 0.1f32));
    assert_round_trip(("a\0b".to_owned(), '\0', ByteBuf::from([0, 255]), (), None::<u8>, Some(Some(1))));
    assert_round_trip((0..100).map(|key| (key, key.to_string())).collect::<HashMap<i32, _>>());
    assert_round_trip(Tagged::Host { address: "::1".parse().unwrap() });
    assert_round_trip(Flattened { inner: Tagged::Counts { by_day: [(1, u64::MAX)].into() }, note: None });
    assert_round_trip((Tagged::Nothing, Untagged::Short { a: 1 }, Untagged::Text("a".into())));
    assert_round_trip(Some(json!({"a": null, "b": [1.0, -1, u64::MAX]})));
    for float in [f64::NAN, -0.0] {
        assert_eq!(decode::<f64>(&encode(&float).unwrap()).unwrap().to_bits(), float.to_bits());
    }
}

#[test]
fn encode_rejects_values_that_do_not_round_trip() {
    #[derive(Serialize, Deserialize)]
    struct Wrapper(Option<u8>);
    #[derive(Serialize, Deserialize)]
    struct Asymmetric {
        #[serde(rename(serialize = "a"))]
        b: u8,
    }

    assert_inexact(Some(None::<u8>));
    assert_inexact(vec![Some(())]);
    assert_inexact(Some(Value::Null));
    assert_inexact(Some(Wrapper(None)));
    assert_inexact(Tagged::Wide { value: 1 });
    assert_inexact(Untagged::Long { a: 1, b: 2 });
    assert_inexact(Asymmetric { b: 1 });
}

#[test]
fn encode_rejects_oversized_values() {
    assert_eq!(encode(&ByteBuf::from(vec![0; MAX_VALUE_BYTES])), Err(ValueError::TooLarge));
}

#[test]
fn deep_nesting_is_rejected_without_a_stack_overflow() {
    let build_chain = |depth| (0..depth).fold(Chain::End, |chain, _| Chain::Link(Box::new(chain)));
    assert_round_trip(build_chain(MAX_DEPTH));
    assert_round_trip((0..MAX_DEPTH).fold(json!(1), |inner, _| Value::Array(vec![inner])));
    assert_eq!(encode(&build_chain(MAX_DEPTH + 1)), Err(ValueError::TooDeep));

    let mut deep_chain = build_chain(100_000);
    assert_eq!(encode(&deep_chain), Err(ValueError::TooDeep));
    // Dropping the complete chain would recurse once per link, and overflow the stack.
    while let Chain::Link(rest) = deep_chain {
        deep_chain = *rest;
    }
    assert_eq!(decode::<Chain>(&b"\x81\xa4Link".repeat(100_000)), Err(ValueError::TooDeep));
}

#[test]
fn truncated_and_trailing_bytes_are_reported_as_damage() {
    let bytes = encode(&json!({"a": ["b", 1000]})).unwrap();
    let truncated = (0..bytes.len()).map(|len| bytes[..len].to_vec());
    for damaged in truncated.chain([[&bytes[..], &[0]].concat(), b"\xdd\xff\xff\xff\xff".to_vec()]) {
        assert_matches!(decode::<Value>(&damaged), Err(ValueError::Damaged(_)), "{damaged:?}");
    }
}

proptest! {
    #![proptest_config(crate::build_seeded_config(512))]

    #[test]
    fn corrupted_byte_yields_an_error_or_a_valid_value(index: usize, byte: u8) {
        let value = Flattened { inner: Tagged::Counts { by_day: [(1, 300), (2, 3)].into() }, note: Some("a".into()) };
        let mut bytes = encode(&value).unwrap().to_vec();
        let index = index % bytes.len();
        bytes[index] = byte;
        if let Ok(value) = decode::<Flattened>(&bytes) {
            assert_round_trip(value);
        }
    }
}
