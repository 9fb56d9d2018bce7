//! The JSON Schema of a message.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Message, Origin, Reasoning, Usage};

/// Describes the serialized form of a message, and the two shorthand forms that also deserialize: a `[role, content]`
/// pair and a string.
impl JsonSchema for Message {
    fn schema_name() -> Cow<'static, str> {
        "Message".into()
    }

    fn schema_id() -> Cow<'static, str> {
        concat!(module_path!(), "::Message").into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let text = json_schema!({"type": "string"});
        let part = json_schema!({
            "type": "object",
            "properties": {"type": text, "text": text, "mime_type": text, "url": text, "base64": text, "filename": text},
            "required": ["type"],
        });
        let tool_call = json_schema!({
            "type": "object",
            "properties": {"id": text, "name": text, "arguments": text, "signature": text},
        });
        let message = json_schema!({
            "type": "object",
            "properties": {
                "id": {"type": "string", "description": "Generated when absent"},
                "role": {"type": "string", "examples": ["system", "user", "assistant", "tool"]},
                "content": {"type": ["string", "array", "null"], "items": part},
                "name": text,
                "reasoning": generator.subschema_for::<Vec<Reasoning>>(),
                "tool_calls": {"type": "array", "items": tool_call},
                "tool_call_id": text,
                "is_error": {"type": "boolean"},
                "artifact": true,
                "usage": generator.subschema_for::<Usage>(),
                "finish_reason": text,
                "metadata": {"type": "object"},
                "layout": {"type": "array", "items": {"type": "object"}, "description": "The order of a reply's blocks"},
                "origin": generator.subschema_for::<Origin>(),
            },
            "required": ["role"],
        });
        json_schema!({
            "description": "One turn of a conversation",
            "anyOf": [
                message,
                {"description": "A role and its content", "type": "array", "minItems": 2, "maxItems": 2},
                {"description": "What the user said", "type": "string"},
            ],
        })
    }
}
