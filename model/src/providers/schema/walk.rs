//! Traversal and editing of schemas.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

pub(super) const DEFINITION_PREFIX: &str = "#/$defs/";

/// Returns the direct subschemas of `schema`.
pub(super) fn list_subschemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut subschemas = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "dependentSchemas" | "$defs", Value::Object(map)) => {
                subschemas.extend(map.values_mut());
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => subschemas.extend(list),
            ("items", value) => subschemas.push(value),
            // A boolean is left out, because `"additionalProperties": true` must not be rewritten as a schema.
            (
                "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else",
                value @ Value::Object(_),
            ) => subschemas.push(value),
            _ => {}
        }
    }
    subschemas
}

/// Calls `visit` for `schema`, and then for each schema nested in it.
pub(super) fn visit_schemas(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(schema);
    for subschema in list_subschemas(schema) {
        visit_schemas(subschema, visit);
    }
}

pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|entry| entry == name),
        single => single == name,
    }
}

pub(super) fn is_required(schema: &Value, property: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|name| name == property))
}

/// Returns the name of the definition that `schema` refers to.
pub(super) fn get_reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix(DEFINITION_PREFIX)
}

/// Returns the names of the definitions in `root` that refer to themselves, directly or indirectly.
pub(super) fn find_recursive_definitions(root: &Value) -> BTreeSet<String> {
    let mut recursive_names = BTreeSet::new();
    for name in root["$defs"].as_object().into_iter().flat_map(Map::keys) {
        let mut reachable = BTreeSet::new();
        let mut pending = vec![name.clone()];
        while let Some(current) = pending.pop() {
            visit_schemas(&mut root["$defs"][&current].clone(), &mut |schema| {
                if let Some(target) = get_reference(schema)
                    && reachable.insert(target.to_owned())
                {
                    pending.push(target.to_owned());
                }
            });
        }
        if reachable.contains(name) {
            recursive_names.insert(name.clone());
        }
    }
    recursive_names
}

/// Removes each keyword that `is_supported` rejects, and appends those that constrain the value to the description.
pub(super) fn move_to_description(schema: &mut Value, is_supported: impl Fn(&str, &Value) -> bool) {
    // `format` on a number names a Rust type, such as `uint32`.
    let is_number = has_type(schema, "integer") || has_type(schema, "number");
    let Value::Object(keywords) = schema else { return };
    let mut removed = Map::new();
    keywords.retain(|keyword, value| {
        if keyword == "description" || is_supported(keyword, value) {
            return true;
        }
        let is_noise = keyword.starts_with('$') || keyword == "format" && is_number || value.is_null();
        if !is_noise {
            removed.insert(keyword.clone(), value.clone());
        }
        false
    });
    if !removed.is_empty() {
        let description = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{description}\n\n{}", Value::Object(removed));
        keywords.insert("description".to_owned(), description.trim_start().into());
    }
}

pub(super) fn remove_keyword(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.remove(keyword)
}
