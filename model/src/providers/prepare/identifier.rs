//! Tool names, schema names and tool call ids.

use std::collections::HashSet;

pub(super) const MAX_NAME_BYTES: usize = 64;

/// Replaces each character that some provider rejects in an id or a name with `_`, and truncates the result.
pub(super) fn sanitize_identifier(text: &str) -> String {
    let mut identifier = text.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    identifier.truncate(MAX_NAME_BYTES);
    if identifier.is_empty() { "_".to_owned() } else { identifier }
}

/// Returns `identifier`, truncated to `max_bytes` and with a numeric suffix if it is already in `used`. Adds the result
/// to `used`.
pub(super) fn make_unique(identifier: &str, max_bytes: usize, used: &mut HashSet<String>) -> String {
    let truncate = |byte_count| &identifier[..identifier.floor_char_boundary(byte_count)];
    let mut candidate = truncate(max_bytes).to_owned();
    // Starting at the set's size avoids a quadratic search when a server gives every call the same id.
    let mut number = used.len();
    while !used.insert(candidate.clone()) {
        number += 1;
        let suffix = format!("_{number}");
        candidate = format!("{}{suffix}", truncate(max_bytes - suffix.len()));
    }
    candidate
}
