//! The limits on tags and metadata, which every run stores and traces.

use serde_json::Value;

use super::{ConfigError, JsonMap};

pub(super) const MAX_TAG_COUNT: usize = 1024;
const MAX_TAG_BYTES: usize = 1024;

/// The maximum size of the metadata of one call, and of the merged metadata of a thread.
pub(crate) const MAX_METADATA_BYTES: usize = 1 << 20;

pub(super) fn validate_tags(tags: &[String]) -> Result<(), ConfigError> {
    if tags.len() > MAX_TAG_COUNT {
        return Err(ConfigError::invalid("tags", format_args!("there are more than {MAX_TAG_COUNT} tags")));
    }
    if let Some(tag) = tags.iter().find(|tag| tag.len() > MAX_TAG_BYTES) {
        let problem = format!("a tag has {} bytes, and the limit is {MAX_TAG_BYTES}", tag.len());
        return Err(ConfigError::invalid("tags", problem));
    }
    Ok(())
}

pub(super) fn validate_metadata(metadata: &JsonMap) -> Result<(), ConfigError> {
    let size = estimate_entries_size(metadata);
    if size > MAX_METADATA_BYTES {
        let problem = format!("it has at least {size} bytes, and the limit is {MAX_METADATA_BYTES}");
        return Err(ConfigError::invalid("metadata", problem));
    }
    Ok(())
}

fn estimate_entries_size<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Value)>) -> usize {
    entries.into_iter().map(|(key, value)| 1 + key.len() + estimate_size(value)).sum()
}

/// Returns a lower bound on the encoded size of `value`.
fn estimate_size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(estimate_size).sum(),
        Value::Object(entries) => estimate_entries_size(entries),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}
