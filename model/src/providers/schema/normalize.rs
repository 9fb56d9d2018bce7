//! Brings a schema into the form that all dialects start from.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::walk::{DEFINITION_PREFIX, get_reference, has_type, remove_keyword, visit_schemas};

/// Returns an equivalent schema whose root is a JSON object without `$ref`, whose references all have the form
/// `#/$defs/name`, and whose arrays all have `items`. The root can then be moved without breaking a reference.
pub(in crate::providers) fn normalize(original: &Value) -> Value {
    let mut root = if original.is_object() { original.clone() } else { json!({}) };
    strip_document_keywords(&mut root);
    let definitions = collect_definitions(&mut root, original);
    if let Some(Value::Object(target)) = get_reference(&root).and_then(|name| definitions.get(name))
        && !target.contains_key("$ref")
        && root.get("properties").is_none()
        && let Value::Object(keywords) = &mut root
    {
        keywords.remove("$ref");
        for (keyword, value) in target {
            keywords.entry(keyword).or_insert_with(|| value.clone());
        }
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    visit_schemas(&mut root, &mut normalize_node);
    root
}

fn strip_document_keywords(schema: &mut Value) {
    for keyword in ["$schema", "$id", "$defs", "definitions"] {
        remove_keyword(schema, keyword);
    }
}

/// Copies each part of `original` that `root` refers to, directly or indirectly, and points the references to the
/// copies. A reference that cannot be resolved is removed.
fn collect_definitions(root: &mut Value, original: &Value) -> Map<String, Value> {
    let mut names_by_reference = BTreeMap::new();
    let mut pending = Vec::new();
    let mut definitions = Map::new();
    redirect_references(root, original, &mut names_by_reference, &mut pending);
    while let Some((name, mut definition)) = pending.pop() {
        strip_document_keywords(&mut definition);
        redirect_references(&mut definition, original, &mut names_by_reference, &mut pending);
        definitions.insert(name, definition);
    }
    definitions
}

/// Rewrites the references in `schema`, and adds the name and a copy of each new target to `pending`.
fn redirect_references(
    schema: &mut Value,
    original: &Value,
    names_by_reference: &mut BTreeMap<String, String>,
    pending: &mut Vec<(String, Value)>,
) {
    visit_schemas(schema, &mut |node| {
        let Some(reference) = node["$ref"].as_str().map(str::to_owned) else { return };
        let pointer = percent_encoding::percent_decode_str(&reference).decode_utf8_lossy();
        let Some(target) = pointer.strip_prefix('#').and_then(|pointer| original.pointer(pointer)) else {
            remove_keyword(node, "$ref");
            return;
        };
        if !names_by_reference.contains_key(&reference) {
            let last_segment = pointer.rsplit_once('/').map_or("Root", |(_, segment)| segment);
            let mut name = last_segment.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
            while names_by_reference.values().any(|used| *used == name) {
                name.push('_');
            }
            pending.push((name.clone(), target.clone()));
            names_by_reference.insert(reference.clone(), name);
        }
        node["$ref"] = format!("{DEFINITION_PREFIX}{}", names_by_reference[&reference]).into();
    });
}

fn normalize_node(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    if !has_type(schema, "array") {
        return;
    }
    // Drafts before 2020-12 write a tuple as a list in `items`.
    if schema["items"].is_array() {
        schema["prefixItems"] = schema["items"].take();
        schema["items"] = remove_keyword(schema, "additionalItems").unwrap_or_default();
    }
    if schema["items"].is_object() {
        return;
    }
    let mut members = schema["prefixItems"].as_array().cloned().unwrap_or_default();
    if schema["items"] == false {
        schema["maxItems"] = members.len().into();
    }
    let is_fixed_length = schema["maxItems"].as_u64().is_some_and(|limit| limit <= members.len() as u64);
    members.dedup();
    schema["items"] = match &members[..] {
        [member] if is_fixed_length => member.clone(),
        [_, _, ..] if is_fixed_length => json!({"anyOf": members}),
        _ => json!({}),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_move_to_definitions() {
        let original = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "properties": {"a": {"$ref": "#/definitions/A%20B"}, "b": {"$ref": "#/properties/a"}, "c": {"$ref": "#/none"}},
            "definitions": {"A B": true, "Unused": {}},
        });
        let expected = json!({
            "properties": {"a": {"$ref": "#/$defs/A_B"}, "b": {"$ref": "#/$defs/a"}, "c": {}},
            "$defs": {"A_B": {}, "a": {"$ref": "#/$defs/A_B"}},
        });
        assert_eq!(normalize(&original), expected);
    }

    #[test]
    fn tuple_gets_items() {
        let members = json!([{"type": "string"}, {"type": "integer"}]);
        let expected = json!({"type": "array", "prefixItems": members, "maxItems": 2, "items": {"anyOf": members}});
        assert_eq!(normalize(&json!({"type": "array", "prefixItems": members, "maxItems": 2})), expected);
        assert_eq!(normalize(&json!({"type": "array", "items": members, "additionalItems": false})), expected);
    }
}
