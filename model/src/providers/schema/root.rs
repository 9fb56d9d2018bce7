//! Turns the root of a schema into a plain object, which providers require.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::walk::{get_reference, move_to_description, remove_keyword};

/// The only property of the object that [`wrap_root`] creates.
pub(in crate::providers) const WRAPPER_PROPERTY: &str = "value";

const COMBINATORS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
const FORBIDDEN_ROOT_KEYWORDS: [&str; 7] = ["oneOf", "anyOf", "allOf", "not", "enum", "const", "$ref"];
/// Limits the search for variants, because references can form a cycle.
const MAX_VARIANT_VISITS: usize = 1000;

pub(in crate::providers) fn is_plain_object(root: &Value) -> bool {
    root["type"] == "object" && FORBIDDEN_ROOT_KEYWORDS.iter().all(|keyword| root.get(keyword).is_none())
}

/// Returns the schema of an object whose only property has the schema `root`.
pub(in crate::providers) fn wrap_root(mut root: Value) -> Value {
    let definitions = remove_keyword(&mut root, "$defs");
    let mut wrapper = json!({"type": "object", "properties": {WRAPPER_PROPERTY: root}, "required": [WRAPPER_PROPERTY]});
    if let Some(definitions) = definitions {
        wrapper["$defs"] = definitions;
    }
    wrapper
}

/// Returns the JSON text of the wrapped value, or `None` if `text` is not a wrapper object.
pub(in crate::providers) fn unwrap_value(text: &str) -> Option<String> {
    // A raw value keeps the digits of numbers that do not fit in 64 bits.
    let object: BTreeMap<String, &serde_json::value::RawValue> = serde_json::from_str(text).ok()?;
    object.get(WRAPPER_PROPERTY).filter(|_| object.len() == 1).map(|value| value.get().to_owned())
}

/// Returns a plain object with the properties of all variants of `root`, and the variants in its description. Returns
/// `None` if `root` accepts a value other than an object.
pub(in crate::providers) fn merge_root_variants(root: &Value) -> Option<Value> {
    if is_plain_object(root) {
        return Some(root.clone());
    }
    let mut schemas_by_property: BTreeMap<&String, Vec<&Value>> = BTreeMap::new();
    let mut pending = vec![root];
    for _ in 0..MAX_VARIANT_VISITS {
        let Some(variant) = pending.pop() else { break };
        let is_other_type = variant.get("type").is_some_and(|name| name != "object");
        let is_literal = variant.get("enum").or(variant.get("const")).is_some();
        if root["type"] != "object" && (is_other_type || is_literal) {
            return None;
        }
        for (name, schema) in variant["properties"].as_object().into_iter().flatten() {
            let schemas = schemas_by_property.entry(name).or_default();
            if !schemas.contains(&schema) {
                schemas.push(schema);
            }
        }
        pending.extend(get_reference(variant).map(|name| &root["$defs"][name]));
        pending.extend(COMBINATORS.iter().filter_map(|keyword| variant[keyword].as_array()).flatten().rev());
    }

    let mut merged = root.clone();
    move_to_description(&mut merged, |keyword, _| !FORBIDDEN_ROOT_KEYWORDS.contains(&keyword));
    merged["type"] = "object".into();
    merged["properties"] = json!({});
    for (name, schemas) in schemas_by_property {
        merged["properties"][name] =
            if let [schema] = schemas[..] { schema.clone() } else { json!({"anyOf": schemas}) };
    }
    Some(merged)
}
