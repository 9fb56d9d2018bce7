//! The dialects that OpenAI and Anthropic enforce while they generate.

use serde_json::{Value, json};

use super::walk::{
    find_recursive_definitions, has_type, is_required, list_subschemas, move_to_description, remove_keyword,
};
use crate::Protocol;

const STRUCTURAL_KEYWORDS: [&str; 11] = [
    "type",
    "title",
    "enum",
    "const",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "$ref",
    "$defs",
];
const OPENAI_BOUNDS: [&str; 7] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"];
const STRING_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

const OPENAI_MAX_DEPTH: usize = 10;
const OPENAI_MAX_PROPERTIES: usize = 5000;
const OPENAI_MAX_ENUM_VALUES: usize = 1000;
const ANTHROPIC_MAX_SCHEMAS: usize = 20;
const ANTHROPIC_MAX_OPTIONAL_PROPERTIES: usize = 24;
const ANTHROPIC_MAX_UNIONS: usize = 16;

/// Converts the strict schemas of one request, and counts them against the provider's limits.
#[derive(Clone, Default)]
pub(in crate::providers) struct StrictConverter {
    is_anthropic: bool,
    schema_count: usize,
    property_count: usize,
    optional_property_count: usize,
    union_count: usize,
    enum_value_count: usize,
}

impl StrictConverter {
    pub(in crate::providers) fn new(protocol: Protocol) -> Self {
        Self { is_anthropic: protocol == Protocol::AnthropicMessages, ..Self::default() }
    }

    /// Returns the strict form of the normalized schema `root`. Returns `None` if the dialect cannot express it, as with
    /// a map or a tuple, or if it would exceed a limit.
    pub(in crate::providers) fn convert(&mut self, root: &Value) -> Option<Value> {
        if self.is_anthropic && !find_recursive_definitions(root).is_empty() {
            return None;
        }
        // Anthropic's limits apply to the whole request, and OpenAI's to each schema.
        let mut updated = if self.is_anthropic { self.clone() } else { Self::default() };
        let mut schema = root.clone();
        updated.schema_count += 1;
        updated.convert_node(&mut schema, 0)?;
        if !updated.is_within_limits() {
            return None;
        }
        *self = updated;
        Some(schema)
    }

    fn is_within_limits(&self) -> bool {
        if self.is_anthropic {
            self.schema_count <= ANTHROPIC_MAX_SCHEMAS
                && self.optional_property_count <= ANTHROPIC_MAX_OPTIONAL_PROPERTIES
                && self.union_count <= ANTHROPIC_MAX_UNIONS
        } else {
            self.property_count <= OPENAI_MAX_PROPERTIES && self.enum_value_count <= OPENAI_MAX_ENUM_VALUES
        }
    }

    /// Converts `schema`, which is nested in `depth` objects.
    fn convert_node(&mut self, schema: &mut Value, depth: usize) -> Option<()> {
        convert_combinators(schema)?;
        if schema.get("prefixItems").is_some() {
            return None;
        }
        let literals = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
        if literals.clone().any(|value| value.is_object() || value.is_array()) {
            return None;
        }
        self.enum_value_count += literals.count();
        self.union_count += usize::from(schema.get("anyOf").is_some() || schema["type"].is_array());
        if self.is_anthropic && schema["type"].is_array() && schema.get("enum").is_some() {
            remove_keyword(schema, "type");
        }

        let depth = depth + usize::from(has_type(schema, "object"));
        if !self.is_anthropic && depth > OPENAI_MAX_DEPTH {
            return None;
        }
        if has_type(schema, "object") {
            self.close_object(schema)?;
        }
        let is_reference = schema.get("$ref").is_some();
        move_to_description(
            schema,
            |keyword, value| if is_reference { keyword == "$ref" } else { self.is_supported(keyword, value) },
        );
        for subschema in list_subschemas(schema) {
            self.convert_node(subschema, depth)?;
        }
        // OpenAI allows no keyword beside `$ref`.
        if is_reference && !self.is_anthropic && schema.get("description").is_some() {
            schema["anyOf"] = json!([{"$ref": remove_keyword(schema, "$ref")}]);
        }
        Some(())
    }

    /// Forbids additional properties and, for OpenAI, makes all properties required.
    fn close_object(&mut self, schema: &mut Value) -> Option<()> {
        let is_open = match schema.get("additionalProperties") {
            Some(additional) => *additional != false,
            None => schema.get("properties").is_none(),
        };
        if is_open || schema.get("patternProperties").is_some() {
            return None;
        }
        let properties = schema["properties"].as_object().cloned().unwrap_or_default();
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        if !required.iter().all(|name| name.as_str().is_some_and(|name| properties.contains_key(name))) {
            return None;
        }
        self.property_count += properties.len();
        for (name, property) in properties.iter().filter(|(name, _)| !is_required(schema, name)) {
            if self.is_anthropic {
                self.optional_property_count += 1;
            } else if is_nullable(property) || property.get("default").is_some() {
                required.push(name.as_str().into());
            } else {
                // If this property were required, the model would have to invent a value for it.
                return None;
            }
        }
        remove_keyword(schema, "unevaluatedProperties");
        schema["properties"] = properties.into();
        schema["required"] = required.into();
        schema["additionalProperties"] = false.into();
        Some(())
    }

    fn is_supported(&self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "format" => value.as_str().is_some_and(|format| STRING_FORMATS.contains(&format)),
            _ => STRUCTURAL_KEYWORDS.contains(&keyword) || !self.is_anthropic && OPENAI_BOUNDS.contains(&keyword),
        }
    }
}

/// Replaces `oneOf`, and an `allOf` with one member, with `anyOf`. Returns `None` unless `schema` is exactly one of a
/// union, a reference, and a typed or literal value.
fn convert_combinators(schema: &mut Value) -> Option<()> {
    let has_any = |keywords: &[&str]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    let combinator_count = ["anyOf", "oneOf", "allOf", "$ref"].iter().filter(|keyword| has_any(&[keyword])).count();
    if combinator_count + usize::from(has_any(&["type", "enum", "const"])) != 1 {
        return None;
    }
    if has_any(&["properties"]) && !has_type(schema, "object") || schema["allOf"].get(1).is_some() {
        return None;
    }
    if let Some(variants) = remove_keyword(schema, "oneOf").or_else(|| remove_keyword(schema, "allOf")) {
        schema["anyOf"] = variants;
    }
    Some(())
}

fn is_nullable(schema: &Value) -> bool {
    let mut variants = ["anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    has_type(schema, "null") || variants.any(is_nullable)
}
