//! Determines which keys a JSON Schema declares.
//!
//! Both serde and schema validation ignore unknown keys by default, so the field of a misspelled key would silently get
//! its default value.

use serde_json::Value;

use crate::{
    Violation,
    suggest::{find_closest, format_suggestion},
};

/// Returns the schemas that may describe one value: `schema` itself, the schemas it references, and its alternatives.
pub(super) fn collect_subschemas<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    collect_reachable(root, schema, &["allOf", "anyOf", "oneOf"])
}

/// Returns the subschemas of `root` that apply regardless of which variants of its flattened enums are selected.
pub(super) fn collect_unconditional_subschemas(root: &Value) -> Vec<&Value> {
    collect_reachable(root, root, &["allOf"])
}

/// Returns `schema` and every schema that is reachable from it through `$ref` or one of `keywords`.
fn collect_reachable<'a>(root: &'a Value, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let mut visited: Vec<&Value> = Vec::new();
    let mut to_visit = vec![schema];
    while let Some(subschema) = to_visit.pop() {
        if visited.iter().any(|&other| std::ptr::eq(other, subschema)) {
            continue;
        }
        visited.push(subschema);
        if let Some(reference) = subschema["$ref"].as_str()
            && let Some(pointer) = reference.strip_prefix('#')
            && let Some(target) = root.pointer(pointer)
        {
            to_visit.push(target);
        }
        to_visit.extend(keywords.iter().filter_map(|&keyword| subschema[keyword].as_array()).flatten());
    }
    visited
}

/// Returns the name and the schema of each property that `schemas` declare.
pub(super) fn iter_properties<'a>(schemas: &[&'a Value]) -> impl Iterator<Item = (&'a String, &'a Value)> {
    schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten()
}

/// Returns the schemas for the values of undeclared keys, such as the value schema of a map.
pub(super) fn iter_additional_schemas<'a>(schemas: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    let get_additional_schemas = |&schema: &&'a Value| {
        let keywords = ["additionalProperties", "unevaluatedProperties"];
        let by_keyword = keywords.into_iter().filter_map(|keyword| schema.get(keyword));
        let by_pattern = schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.values());
        by_keyword.chain(by_pattern)
    };
    schemas.iter().flat_map(get_additional_schemas).filter(|schema| **schema != false)
}

/// Returns the schemas that describe the value of `key`. The result is empty if `object_schemas` do not accept the key.
pub(super) fn find_field_schemas<'a>(root: &'a Value, object_schemas: &[&'a Value], key: &str) -> Vec<&'a Value> {
    let mut schemas: Vec<_> = object_schemas.iter().filter_map(|schema| schema["properties"].get(key)).collect();
    if schemas.is_empty() {
        schemas.extend(iter_additional_schemas(object_schemas));
    }
    schemas.into_iter().flat_map(|schema| collect_subschemas(root, schema)).collect()
}

/// Appends a violation for each key nested in `value` that `schemas` do not declare. `path` is the location of `value`.
pub(super) fn collect_unknown_keys(
    root: &Value,
    schemas: &[&Value],
    value: &Value,
    path: &str,
    violations: &mut Vec<Violation>,
) {
    // Every key is valid inside an unconstrained value, such as a `serde_json::Value`.
    if schemas.is_empty() || !schemas.iter().all(|schema| constrains_type(schema)) {
        return;
    }
    match value {
        Value::Array(items) => {
            let item_schemas: Vec<_> = schemas
                .iter()
                .filter_map(|schema| schema.get("items"))
                .flat_map(|schema| collect_subschemas(root, schema))
                .collect();
            for (index, item) in items.iter().enumerate() {
                collect_unknown_keys(root, &item_schemas, item, &format!("{path}/{index}"), violations);
            }
        }
        Value::Object(entries) => {
            let has_properties = iter_properties(schemas).next().is_some();
            for (key, value) in entries {
                let field_schemas = find_field_schemas(root, schemas, key);
                let path = format!("{path}/{key}");
                if field_schemas.is_empty() && has_properties {
                    let closest_key = find_closest(key, iter_properties(schemas).map(|(name, _)| name.as_str()));
                    let problem = format!("there is no such field{}", format_suggestion(closest_key));
                    violations.push(Violation { path, problem });
                } else {
                    collect_unknown_keys(root, &field_schemas, value, &path, violations);
                }
            }
        }
        _ => {}
    }
}

fn constrains_type(schema: &Value) -> bool {
    ["type", "$ref", "allOf", "anyOf", "oneOf", "const", "enum"].iter().any(|&keyword| schema.get(keyword).is_some())
}
