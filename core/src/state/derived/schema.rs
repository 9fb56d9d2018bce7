//! The JSON Schema of an update.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::json_input::{EACH_KEY, OVERWRITE_KEY};
use super::{LastValue, WithReducer};
use crate::state::Reducer;

/// A field kind that can generate the JSON Schema of a write to a field of type `T`.
pub trait WriteSchema<T> {
    fn build_schema(generator: &mut SchemaGenerator) -> Schema;
}

impl<T: JsonSchema> WriteSchema<T> for LastValue {
    fn build_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T: JsonSchema + Clone, R: Reducer<T, Input: JsonSchema>> WriteSchema<T> for WithReducer<R> {
    fn build_schema(generator: &mut SchemaGenerator) -> Schema {
        let input = generator.subschema_for::<R::Input>();
        json_schema!({
            "anyOf": [input, {
                "type": "object",
                "properties": { OVERWRITE_KEY: generator.subschema_for::<T>(), EACH_KEY: { "type": "array", "items": input } },
                "minProperties": 1,
                "additionalProperties": false,
            }]
        })
    }
}

/// A field's JSON name, doc comment and schema.
pub type Property = (&'static str, &'static str, Schema);

/// `fields` has `None` for each read-only field.
pub fn build_update_schema(fields: Vec<Option<Property>>) -> Schema {
    let mut properties = serde_json::Map::new();
    for (name, description, mut schema) in fields.into_iter().flatten() {
        if !description.is_empty() {
            schema.insert("description".into(), description.into());
        }
        properties.insert(name.into(), schema.into());
    }
    json_schema!({ "type": "object", "properties": properties, "additionalProperties": false })
}
