//! The checks that all protocols share.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// The reason that a request is invalid, and the HTTP status that the service responds with.
#[derive(Debug)]
pub(super) struct Rejection {
    pub(super) status: u16,
    pub(super) message: String,
}

pub(super) type Validation = Result<(), Rejection>;

/// Returns a [`Rejection`] with status 400 from the enclosing function.
macro_rules! reject {
    ($($message:tt)+) => {
        return Err(super::validation::Rejection { status: 400, message: format!($($message)+) })
    };
}

/// Rejects the request unless `$condition` is true.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            super::validation::reject!($($message)+);
        }
    };
}

pub(super) use {reject, require};

/// Checks that `value` is an object with all `required` fields, and no others except `optional`. Both lists are
/// separated by spaces.
pub(super) fn check_fields(value: &Value, required: &str, optional: &str) -> Validation {
    let Some(object) = value.as_object() else { reject!("expected an object, found {value}") };
    for name in required.split_whitespace() {
        require!(!value[name].is_null(), "missing required field `{name}` in {value}");
    }
    for name in object.keys() {
        require!(contains_word(required, name) || contains_word(optional, name), "unknown field `{name}`");
    }
    Ok(())
}

/// Like [`check_fields`], but accepts a missing `value`.
pub(super) fn check_optional_object(value: &Value, required: &str, optional: &str) -> Validation {
    if value.is_null() { Ok(()) } else { check_fields(value, required, optional) }
}

/// Checks that the number `object[field]`, if present, is between `minimum` and `maximum`.
pub(super) fn check_range(object: &Value, field: &str, minimum: f64, maximum: f64) -> Validation {
    let is_in_range = |value: &Value| value.as_f64().is_some_and(|number| (minimum..=maximum).contains(&number));
    require!(object.get(field).is_none_or(is_in_range), "`{field}` must be between {minimum} and {maximum}");
    Ok(())
}

pub(super) fn contains_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|candidate| candidate == word)
}

/// Returns `true` if `name` starts with one of `prefixes`, which are separated by spaces.
pub(super) fn has_prefix(name: &str, prefixes: &str) -> bool {
    prefixes.split_whitespace().any(|prefix| name.starts_with(prefix))
}

/// Returns the elements of an array, or no elements for any other value.
pub(super) fn get_elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text of a string, or empty text for any other value.
pub(super) fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn check_identifier(value: &Value) -> Validation {
    let text = get_text(value);
    let has_valid_characters = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    require!(has_valid_characters && (1..=64).contains(&text.len()), "{value} must match ^[a-zA-Z0-9_-]{{1,64}}$");
    Ok(())
}

/// Checks that Base64 `data` has the signature of `media_type`, and that the type is an image format or PDF.
pub(super) fn check_media(media_type: &str, data: &str) -> Validation {
    let Ok(bytes) = STANDARD.decode(data) else { reject!("the {media_type} data is not valid Base64") };
    let signature: &[u8] = match media_type {
        "image/png" => b"\x89PNG",
        "image/jpeg" => b"\xff\xd8\xff",
        "image/gif" => b"GIF8",
        "image/webp" => b"RIFF",
        "application/pdf" => b"%PDF",
        _ => reject!("unsupported media type `{media_type}`"),
    };
    require!(bytes.starts_with(signature), "the data does not match the media type {media_type}");
    Ok(())
}

/// Checks that each tool call has a unique id, and gets exactly one result before the conversation continues.
#[derive(Default)]
pub(super) struct CallTracker<'a> {
    used_ids: HashSet<&'a str>,
    pending_ids: Vec<&'a str>,
}

impl<'a> CallTracker<'a> {
    pub(super) fn add_call(&mut self, id: &'a str) -> Validation {
        require!(!id.is_empty() && self.used_ids.insert(id), "tool call ids must be unique, found `{id}`");
        self.pending_ids.push(id);
        Ok(())
    }

    pub(super) fn add_result(&mut self, id: &str) -> Validation {
        require!(self.pending_ids.contains(&id), "the tool result `{id}` has no preceding tool call");
        self.pending_ids.retain(|pending_id| *pending_id != id);
        Ok(())
    }

    pub(super) fn check_all_answered(&self) -> Validation {
        require!(self.pending_ids.is_empty(), "the tool calls {:?} have no result", self.pending_ids);
        Ok(())
    }
}

/// Returns a hash of `value` that does not depend on the order of object keys.
pub(super) fn hash_json(mut value: Value) -> String {
    value.sort_all_objects();
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
