//! Helpers for the JSON of saved messages.

use serde_json::Value;

/// Moves the first string that one of the JSON `pointers` refers to out of `value`.
pub(super) fn take_string(value: &mut Value, pointers: &[&str]) -> Option<String> {
    pointers.iter().find_map(|pointer| match value.pointer_mut(pointer)? {
        Value::String(text) => Some(std::mem::take(text)),
        _ => None,
    })
}

/// Removes the wrapper that LangChain's serializer puts around an application's object that has the key `lc`.
pub(super) fn remove_langchain_escapes(value: &mut Value) {
    match value {
        Value::Object(fields) => match fields.remove("__lc_escaped__") {
            Some(escaped) => *value = escaped,
            None => fields.values_mut().for_each(remove_langchain_escapes),
        },
        Value::Array(elements) => elements.iter_mut().for_each(remove_langchain_escapes),
        _ => {}
    }
}
