//! The JSON syntax of a write to one field.

use std::cell::Cell;

use serde::Deserializer;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::Value;

/// The key of a value that bypasses the field's reducer.
pub(super) const OVERWRITE_KEY: &str = "__overwrite__";

/// The key of an array of inputs that are reduced one after the other.
pub(super) const EACH_KEY: &str = "__each__";

/// Deserializes a `T`. If `T` is a list, a value that is neither an array nor null is accepted as its only item.
pub(super) fn deserialize_item_or_list<T: DeserializeOwned>(json: Value) -> serde_json::Result<T> {
    if !json.is_array() && !json.is_null() && is_list::<T>() {
        return serde_json::from_value(Value::Array(vec![json]));
    }
    serde_json::from_value(json)
}

/// Returns `true` if `T` deserializes from a sequence, or is an `Option` of such a type.
///
/// Trying to deserialize an array would not determine this, because serde also accepts an array for a struct.
fn is_list<T: DeserializeOwned>() -> bool {
    let sequence_requested = Cell::new(false);
    T::deserialize(SequenceDetector { sequence_requested: &sequence_requested }).is_err() && sequence_requested.get()
}

/// A deserializer that always fails, and records whether `deserialize_seq` was called.
struct SequenceDetector<'a> {
    sequence_requested: &'a Cell<bool>,
}

impl<'de> Deserializer<'de> for SequenceDetector<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(""))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.sequence_requested.set(true);
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map struct enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_sequence_types_are_lists() {
        assert!(is_list::<Vec<u8>>() && is_list::<Option<Vec<u8>>>() && is_list::<crate::List<u8>>());
        assert!(!is_list::<(u8, u8)>() && !is_list::<String>() && !is_list::<Value>());
    }

    #[test]
    fn single_item_is_accepted_as_a_list() {
        let cases = [(json!(1), Some(vec![1])), (json!([1, 2]), Some(vec![1, 2])), (json!(null), None)];
        for (json, expected) in cases {
            assert_eq!(deserialize_item_or_list::<Option<Vec<u8>>>(json).unwrap(), expected);
        }
    }
}
