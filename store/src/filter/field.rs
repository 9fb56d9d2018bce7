//! Extracts one field from JSON text without deserializing the rest of the value.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Returns the value at the dotted `path` in `json`, or `None` if the field is missing.
pub(super) fn find_field(json: &str, path: &str) -> serde_json::Result<Option<Value>> {
    FieldSeed(path).deserialize(&mut serde_json::Deserializer::from_str(json))
}

/// The result of matching an object key against the start of a dotted path.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum KeyMatch<'a> {
    /// The key is the entire path.
    Exact,
    /// The key is a prefix of the path. Contains the rest of the path, after the dot.
    Prefix(&'a str),
    /// The path does not go through the key.
    Mismatch,
}

/// Matches the object key `key` against the start of the dotted `path`.
///
/// A key may itself contain dots, so the path `a.b` selects a field in both `{"a": {"b": 1}}` and `{"a.b": 1}`.
pub(crate) fn match_key<'a>(path: &'a str, key: &str) -> KeyMatch<'a> {
    match path.strip_prefix(key) {
        Some("") => KeyMatch::Exact,
        Some(rest) => rest.strip_prefix('.').map_or(KeyMatch::Mismatch, KeyMatch::Prefix),
        None => KeyMatch::Mismatch,
    }
}

/// Deserializes only the field at the contained dotted path, and skips everything else.
struct FieldSeed<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for FieldSeed<'_> {
    type Value = Option<Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Implements the visitor methods for scalars, which have no fields.
macro_rules! visit_scalars {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E: Error>(self $(, _: $type)?) -> Result<Self::Value, E> {
            Ok(None)
        }
    )*};
}

impl<'de> Visitor<'de> for FieldSeed<'_> {
    type Value = Option<Value>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    visit_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        // If several keys match the path, the longest key takes precedence, regardless of key order.
        let mut best_match: Option<(usize, Value)> = None;
        while let Some(ObjectKey(key)) = object.next_key()? {
            let value = match match_key(self.0, &key) {
                KeyMatch::Exact => Some(object.next_value()?),
                KeyMatch::Prefix(rest) => object.next_value_seed(FieldSeed(rest))?,
                KeyMatch::Mismatch => object.next_value::<IgnoredAny>().map(|_| None)?,
            };
            if let Some(value) = value
                && best_match.as_ref().is_none_or(|(key_length, _)| key.len() >= *key_length)
            {
                best_match = Some((key.len(), value));
            }
        }
        Ok(best_match.map(|(_, value)| value))
    }
}

/// An object key, borrowed from the JSON text unless it contains escapes.
#[derive(serde::Deserialize)]
struct ObjectKey<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_match_only_at_dot_boundaries() {
        let cases = [
            ("a.b", "a.b", KeyMatch::Exact),
            ("a.b.c", "a", KeyMatch::Prefix("b.c")),
            ("ab", "a", KeyMatch::Mismatch),
            ("a", "a.b", KeyMatch::Mismatch),
        ];
        for (path, key, expected) in cases {
            assert_eq!(match_key(path, key), expected, "path {path}, key {key}");
        }
    }

    #[test]
    fn find_field_descends_into_objects_only() {
        let cases = [
            (r#"{"a":{"b":[1]}}"#, Some(json!([1]))),
            (r#"{"a.b":2,"a":{"b":1}}"#, Some(json!(2))),
            (r#"{"a":[{"b":1}]}"#, None),
            (r#"{"a":1}"#, None),
            ("7", None),
        ];
        for (json, expected) in cases {
            assert_eq!(find_field(json, "a.b").unwrap(), expected, "{json}");
        }
    }
}
