//! Keeps typed values readable, and keeps `update` from erasing fields that its type does not have.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Error, Map, Value, json};
use serde_path_to_error::Segment;

use crate::json::format_omission_marker;

/// Restoring or probing a field decodes the complete value again. This limits the number of such passes.
const MAX_PASS_COUNT: usize = 64;
/// A small value may take more passes to restore, up to this total size.
const MAX_PASS_BYTES: usize = 16 << 20;

/// Deserializes the JSON of an item.
///
/// A field with `skip_serializing_if = "is_empty"` and without `default` is omitted when written, but is required when
/// read. If `json` has the omission marker of such a list, map or string, it is restored as empty.
pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).or_else(|error| {
        if get_omission_markers(json).is_empty() { Err(error) } else { restore_omitted_fields(json).ok_or(error) }
    })
}

/// Returns the trailing whitespace of `json`, which holds one marker for each omitted field name.
fn get_omission_markers(json: &str) -> &str {
    &json[json.trim_ascii_end().len()..]
}

#[cold]
fn restore_omitted_fields<T: DeserializeOwned>(json: &str) -> Option<T> {
    let mut value: Value = serde_json::from_str(json).ok()?;
    for _ in 0..MAX_PASS_COUNT.max(MAX_PASS_BYTES / json.len()) {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(decoded) => return Some(decoded),
            Err(error) => error,
        };
        let field = parse_missing_field(error.inner())
            .filter(|field| get_omission_markers(json).contains(&format_omission_marker(field)))?;
        let path: Vec<_> = error.path().iter().collect();
        let object = path.iter().try_fold(&value, |parent, segment| match segment {
            Segment::Seq { index } => parent.get(index),
            Segment::Map { key } | Segment::Enum { variant: key } => parent.get(key),
            Segment::Unknown => None,
        })?;
        let object = object.as_object().filter(|object| !object.contains_key(&field))?;
        value = [json!([]), json!({}), json!("")].into_iter().find_map(|empty_value| {
            let mut candidate = value.clone();
            insert_entry(&mut candidate, &path, object, (&field, &empty_value));
            let has_wrong_type = T::deserialize(&candidate).is_err_and(|error| parse_missing_field(&error).is_none());
            (!has_wrong_type).then_some(candidate)
        })?;
    }
    None
}

fn parse_missing_field(error: &Error) -> Option<String> {
    Some(error.to_string().strip_prefix("missing field `")?.strip_suffix('`')?.to_owned())
}

/// Inserts an entry into the object at `path`, whose keys are those of `template`.
///
/// The other items of the lists on that path get the entry too if they have the same keys, so that one pass handles a
/// complete list. An empty object says nothing about its type, so it is only changed at `path` itself.
fn insert_entry(value: &mut Value, path: &[&Segment], template: &Map<String, Value>, entry: (&str, &Value)) {
    match (value, path) {
        (Value::Object(object), []) if object.keys().eq(template.keys()) => {
            object.insert(entry.0.to_owned(), entry.1.clone());
        }
        (Value::Object(object), [Segment::Map { key } | Segment::Enum { variant: key }, rest @ ..]) => {
            if let Some(child) = object.get_mut(key) {
                insert_entry(child, rest, template, entry);
            }
        }
        (Value::Array(items), [Segment::Seq { index }, rest @ ..]) => {
            for (item_index, item) in items.iter_mut().enumerate() {
                if item_index == *index || !template.is_empty() {
                    insert_entry(item, rest, template, entry);
                }
            }
        }
        _ => {}
    }
}

/// Fails if `json` has a field that `T` ignores, unless it is null or empty. `decoded` was deserialized from `json`.
pub(crate) fn check_unknown_fields<T: Serialize + DeserializeOwned>(json: &str, decoded: &T) -> Result<(), Error> {
    if !json.contains('{') || serde_json::to_string(decoded)? == json.trim_end() {
        return Ok(());
    }
    let mut stored: Value = serde_json::from_str(json)?;
    let rewritten = serde_json::to_value(decoded)?;
    let rewritten_len = rewritten.to_string().len();
    let mut lost_fields = BTreeMap::new();
    collect_lost_fields(&stored, &rewritten, "", &mut lost_fields);
    // A lost field may have been read through an alias. `T` ignores it only if a longer value has no effect.
    for (name, pointer) in lost_fields.into_iter().take(MAX_PASS_COUNT) {
        let Some(field) = stored.pointer_mut(&pointer) else { continue };
        let original = std::mem::replace(field, "?".repeat(field.to_string().len()).into());
        let probe = decode::<T>(&format!("{stored}{}", get_omission_markers(json))).and_then(serde_json::to_value);
        if probe.is_ok_and(|probe| probe.to_string().len() == rewritten_len) {
            return Err(Error::custom(format_args!(
                "the type has no field `{name}`, so `update` would erase it; to discard it, use `get_item` and `put`"
            )));
        }
        if let Some(field) = stored.pointer_mut(&pointer) {
            *field = original;
        }
    }
    Ok(())
}

/// Adds the name and the JSON pointer of each field of `stored` that `rewritten` lacks to `lost_fields`.
fn collect_lost_fields(stored: &Value, rewritten: &Value, pointer: &str, lost_fields: &mut BTreeMap<String, String>) {
    match (stored, rewritten) {
        (Value::Array(stored), Value::Array(rewritten)) => {
            for (index, (stored, rewritten)) in stored.iter().zip(rewritten).enumerate() {
                collect_lost_fields(stored, rewritten, &format!("{pointer}/{index}"), lost_fields);
            }
        }
        (Value::Object(stored), Value::Object(rewritten)) => {
            for (key, value) in stored {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                if let Some(rewritten) = rewritten.get(key) {
                    collect_lost_fields(value, rewritten, &pointer, lost_fields);
                } else if ![Value::Null, json!(""), json!([]), json!({})].contains(value) {
                    lost_fields.entry(key.clone()).or_insert(pointer);
                }
            }
        }
        _ => {}
    }
}
