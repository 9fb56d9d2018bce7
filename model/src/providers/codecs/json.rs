//! JSON helpers that the codecs share.

use serde_json::Value;

use crate::{Media, MediaSource};

/// Sets `object[key]`, unless `value` converts to `null` or to an empty list or object.
pub(super) fn set_if_present(object: &mut Value, key: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Null => {}
        Value::Array(list) if list.is_empty() => {}
        Value::Object(map) if map.is_empty() => {}
        value => object[key] = value,
    }
}

/// Returns the string in `value`, or an empty string.
pub(super) fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the elements of `value`, or none if it is not a list.
pub(super) fn get_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn get_count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Stores `value` in `field` if it is a string that is not empty.
pub(super) fn update_text(field: &mut Option<String>, value: &Value) {
    let text = get_text(value);
    if !text.is_empty() && field.as_deref() != Some(text) {
        *field = Some(text.to_owned());
    }
}

/// Returns the JSON text of tool call arguments, which a server sends as text or as a parsed value.
pub(super) fn to_arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    }
}

/// Returns the URL of `media`, which is a `data:` URL for inline data.
pub(super) fn to_media_url(media: &Media) -> String {
    match &media.source {
        MediaSource::Url(url) => url.to_string(),
        MediaSource::Base64(data) => format!("data:{};base64,{data}", media.media_type),
    }
}

/// Returns a file name for `media`, because OpenAI requires one.
pub(super) fn to_file_name(media: &Media) -> String {
    let extension = mime_guess::get_mime_extensions_str(&media.media_type).and_then(<[_]>::first).unwrap_or(&"bin");
    media.name.clone().unwrap_or_else(|| format!("file.{extension}"))
}
