//! Gemini's dialect.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::walk::{
    find_recursive_definitions, get_reference, is_required, list_subschemas, move_to_description, remove_keyword,
    visit_schemas,
};

const SUPPORTED_KEYWORDS: [&str; 15] = [
    "$defs",
    "$ref",
    "type",
    "format",
    "title",
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
    "anyOf",
    "properties",
    "additionalProperties",
    "required",
];

/// Converts the normalized schema `root`.
pub(in crate::providers) fn convert_for_gemini(mut root: Value) -> Value {
    let recursive_names = find_recursive_definitions(&root);
    for name in &recursive_names {
        remove_required_cycles(&mut root["$defs"][name], &recursive_names);
    }
    visit_schemas(&mut root, &mut convert_node);
    root
}

/// Replaces references to `recursive_names` with a description, except in optional properties, because Gemini supports
/// a cycle only there.
fn remove_required_cycles(schema: &mut Value, recursive_names: &BTreeSet<String>) {
    if let Some(name) = get_reference(schema).filter(|name| recursive_names.contains(*name)).map(str::to_owned) {
        remove_keyword(schema, "$ref");
        let description = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{description}\n\nConforms to the definition `{name}`.").trim_start().into();
    }
    let mut properties = remove_keyword(schema, "properties");
    for subschema in list_subschemas(schema) {
        remove_required_cycles(subschema, recursive_names);
    }
    for (name, property) in properties.as_mut().and_then(Value::as_object_mut).into_iter().flatten() {
        if is_required(schema, name) {
            remove_required_cycles(property, recursive_names);
        }
    }
    if let Some(properties) = properties {
        schema["properties"] = properties;
    }
}

fn convert_node(schema: &mut Value) {
    if let Some(value) = remove_keyword(schema, "const") {
        schema["enum"] = json!([value]);
    }
    if schema.get("anyOf").is_none()
        && let Some(variants) = remove_keyword(schema, "oneOf")
    {
        schema["anyOf"] = variants;
    }
    // Gemini allows no keyword beside `$ref`.
    if schema.as_object().is_some_and(|keywords| keywords.len() > 1)
        && let Some(reference) = remove_keyword(schema, "$ref")
    {
        let keyword = if schema.get("anyOf").is_none() { "anyOf" } else { "allOf" };
        schema[keyword] = json!([{"$ref": reference}]);
    }
    move_to_description(schema, |keyword, value| match (keyword, value) {
        ("enum", Value::Array(values)) => values.iter().all(|value| value.is_string() || value.is_number()),
        _ => SUPPORTED_KEYWORDS.contains(&keyword),
    });
}
