//! Rejects deeply nested JSON before it reaches code that is recursive, such as deserialization.

use serde_json::Value;
use superstep_checkpoint::value::{MAX_DEPTH, ValueError};

/// A field's value may be wrapped in the update's object, an object with the key `__each__`, and that key's array.
const MAX_INPUT_DEPTH: usize = MAX_DEPTH + 3;

/// Returns `input` if it is within the depth limit.
pub(crate) fn limit_json_depth(input: Value) -> Result<Value, ValueError> {
    if !exceeds_depth(&input, MAX_INPUT_DEPTH) {
        return Ok(input);
    }
    // Dropping a `Value` is recursive too.
    let mut pending = vec![input];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(entries) => pending.extend(entries.into_values()),
            _ => {}
        }
    }
    Err(ValueError::TooDeep)
}

fn exceeds_depth(value: &Value, max_depth: usize) -> bool {
    match value {
        Value::Array(items) => max_depth == 0 || items.iter().any(|item| exceeds_depth(item, max_depth - 1)),
        Value::Object(entries) => max_depth == 0 || entries.values().any(|item| exceeds_depth(item, max_depth - 1)),
        _ => false,
    }
}
