//! The subsets of JSON Schema that the providers accept.

use serde_json::Value;

use super::validation::{Validation, check_fields, contains_word, get_elements, get_text, reject, require};

const STRING_FORMATS: &str = "date-time time date duration email hostname ipv4 ipv6 uuid";

/// Checks the rules that OpenAI and Anthropic apply to the root of every tool schema.
pub(super) fn check_tool_root(root: &Value) -> Validation {
    require!(root["type"] == "object", "a tool schema must have the type `object`: {root}");
    for keyword in ["oneOf", "anyOf", "allOf"] {
        require!(root.get(keyword).is_none(), "a tool schema does not support `{keyword}` at the top level");
    }
    check_references(root)
}

pub(super) fn check_openai_tool(root: &Value) -> Validation {
    check_tool_root(root)?;
    for schema in list_subschemas(root) {
        require!(!has_type(schema, "array") || schema.get("items").is_some(), "array schema missing items: {schema}");
    }
    Ok(())
}

pub(super) fn check_openai_strict(root: &Value) -> Validation {
    check_openai_tool(root)?;
    let keywords = "type title description $defs definitions $ref $schema anyOf enum const properties required \
        additionalProperties items minItems maxItems pattern format minimum maximum exclusiveMinimum exclusiveMaximum \
        multipleOf";
    for schema in list_subschemas(root) {
        check_constrained_schema(schema, keywords, STRING_FORMATS)?;
        require!(schema.get("$ref").is_none() || schema.as_object().unwrap().len() == 1, "$ref cannot have keywords");
        for name in schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys()) {
            let is_required = get_elements(&schema["required"]).iter().any(|required| required == name);
            require!(is_required, "`required` must include every property, missing `{name}`");
        }
    }
    Ok(())
}

pub(super) fn check_anthropic_strict(root: &Value) -> Validation {
    check_references(root)?;
    require!(!is_recursive(root, root, &mut Vec::new()), "recursive schemas are not supported");
    let keywords = "type title description $defs definitions $ref anyOf allOf enum const default properties required \
        additionalProperties items minItems pattern format";
    for schema in list_subschemas(root) {
        check_constrained_schema(schema, keywords, &format!("{STRING_FORMATS} uri"))?;
        require!(schema["minItems"].as_u64() <= Some(1), "`minItems` must be 0 or 1");
    }
    Ok(())
}

pub(super) fn check_gemini_output(root: &Value) -> Validation {
    check_references(root)?;
    for schema in list_subschemas(root).into_iter().filter_map(Value::as_object) {
        require!(!schema.contains_key("const"), "`const` is not supported");
        let has_siblings = schema.keys().any(|keyword| !keyword.starts_with('$'));
        require!(!(schema.contains_key("$ref") && has_siblings), "$ref cannot have keywords");
    }
    Ok(())
}

/// Checks the rules that constrained decoding imposes on one subschema.
fn check_constrained_schema(schema: &Value, keywords: &str, string_formats: &str) -> Validation {
    check_fields(schema, "", keywords)?;
    let is_typed = ["type", "$ref", "anyOf", "allOf", "enum", "const"].iter().any(|key| schema.get(key).is_some());
    require!(is_typed, "a schema must have a `type`: {schema}");
    require!(
        !has_type(schema, "object") || schema["additionalProperties"] == false,
        "`additionalProperties` must be false: {schema}"
    );
    if has_type(schema, "string")
        && let Some(format) = schema["format"].as_str()
    {
        require!(contains_word(string_formats, format), "unsupported string format `{format}`");
    }
    Ok(())
}

pub(super) fn check_references(root: &Value) -> Validation {
    for schema in list_subschemas(root) {
        if schema.get("$ref").is_some() && resolve_reference(root, schema).is_none() {
            reject!("the reference {} has no target", schema["$ref"]);
        }
    }
    Ok(())
}

fn resolve_reference<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// Returns `true` if a reference in `schema` leads to a cycle. `path` has the references that led to `schema`.
fn is_recursive<'a>(root: &'a Value, schema: &'a Value, path: &mut Vec<&'a str>) -> bool {
    list_subschemas(schema).into_iter().any(|subschema| {
        let Some(target) = resolve_reference(root, subschema) else { return false };
        let reference = get_text(&subschema["$ref"]);
        if path.contains(&reference) {
            return true;
        }
        path.push(reference);
        let has_cycle = is_recursive(root, target, path);
        path.pop();
        has_cycle
    })
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || get_elements(&schema["type"]).iter().any(|element| element == name)
}

/// Returns `schema` and all schemas that are nested in it.
fn list_subschemas(schema: &Value) -> Vec<&Value> {
    let mut children = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(map)) => {
                children.extend(map.values());
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => children.extend(list),
            ("items", _) | ("additionalProperties" | "not", Value::Object(_)) => children.push(value),
            _ => {}
        }
    }
    [schema].into_iter().chain(children.into_iter().flat_map(list_subschemas)).collect()
}
