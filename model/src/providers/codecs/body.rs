//! The body of a request.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::json::get_list;

#[derive(Clone, PartialEq)]
pub(in crate::providers) struct EncodedRequest {
    /// The path under the base URL, which may end with a query string.
    pub(in crate::providers) path: String,
    pub(in crate::providers) headers: Vec<(&'static str, &'static str)>,
    pub(in crate::providers) body: Value,
}

/// Applies `patch` to `target` as a JSON Merge Patch (RFC 7396), except that an object with a different `type` replaces
/// the existing one. The fields of one type are invalid in another.
pub(in crate::providers) fn apply_merge_patch(target: &mut Value, patch: &Map<String, Value>) {
    let Value::Object(fields) = target else { return };
    for (key, value) in patch {
        match (fields.get_mut(key), value) {
            (_, Value::Null) => drop(fields.remove(key)),
            (Some(existing @ Value::Object(_)), Value::Object(nested))
                if nested.get("type").is_none_or(|name| *name == existing["type"]) =>
            {
                apply_merge_patch(existing, nested);
            }
            _ => drop(fields.insert(key.clone(), value.clone())),
        }
    }
}

pub(in crate::providers) fn serialize_body(body: &Value) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&OrderedValue { value: body, key_order: &[] })
}

/// Serializes the `properties` of each schema in the order of its `required` list.
///
/// Models generate properties in the order of the schema, so that order matters: an explanation should precede its
/// conclusion. `serde_json` sorts keys by default, but `schemars` lists `required` in the order of declaration.
struct OrderedValue<'a> {
    value: &'a Value,
    /// The keys that come first, if `value` is an object with sorted keys.
    key_order: &'a [Value],
}

impl Serialize for OrderedValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Array(list) => serializer.collect_seq(list.iter().map(|value| Self { value, key_order: &[] })),
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                if !self.key_order.is_empty() && map.keys().is_sorted() {
                    entries.sort_by_cached_key(|(key, _)| {
                        self.key_order.iter().position(|name| name == *key).unwrap_or(usize::MAX)
                    });
                }
                serializer.collect_map(entries.into_iter().map(|(key, value)| {
                    let key_order = if key == "properties" { get_list(&self.value["required"]) } else { &[] };
                    (key, Self { value, key_order })
                }))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merge_patch_merges_removes_and_replaces() {
        let mut body = json!({"config": {"a": 1, "b": 2}, "thinking": {"type": "adaptive", "display": "x"}, "c": 3});
        let patch = json!({"config": {"b": null, "d": 4}, "thinking": {"type": "disabled"}, "c": null});
        apply_merge_patch(&mut body, patch.as_object().unwrap());
        assert_eq!(body, json!({"config": {"a": 1, "d": 4}, "thinking": {"type": "disabled"}}));
    }

    #[test]
    fn properties_are_serialized_in_the_order_of_required() {
        let schema = json!({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["c", "a"]});
        let expected = r#"{"properties":{"c":{},"a":{},"b":{}},"required":["c","a"]}"#;
        assert_eq!(String::from_utf8(serialize_body(&schema).unwrap()).unwrap(), expected);
    }
}
