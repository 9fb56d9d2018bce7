//! Recognizes a stored field that has never been written, so that a release without that field can continue the thread.
//!
//! Most defaults are blank, and need no marker. Any other default is accompanied by a pseudo-field with its digest.

use superstep_checkpoint::value::is_blank;
use uuid::Uuid;

use crate::state::{Change, Changes, Document, State, ValueError};

/// The prefix of the pseudo-field that holds the digest of a field's default. It is part of the stored format.
const MARKER_PREFIX: &str = "__default__:";

pub(super) fn is_marker(name: &str) -> bool {
    name.starts_with(MARKER_PREFIX)
}

/// Adds a marker to `changes`, a snapshot of a state, for each field whose default is not blank.
///
/// The current value is irrelevant: without the marker, a field that was set to a blank value would count as unwritten.
pub(super) fn record_markers<S: State>(changes: &mut Changes) -> Result<(), ValueError> {
    let mut default_state = S::default();
    let mut default_value = Changes::new();
    for accessor in S::STORED {
        default_value.clear();
        if accessor.record_snapshot(&mut default_state, &mut default_value).is_ok()
            && let Some(Ok((name, Change::Set(value)))) = Changes::read(default_value.as_bytes()).next()
            && !is_blank(value)
        {
            changes.set(&format!("{MARKER_PREFIX}{name}"), &compute_digest(value))?;
        }
    }
    Ok(())
}

/// Whether the stored field `name` has the default value of the release that added it.
pub(super) fn is_unwritten(document: &Document, name: &str) -> bool {
    let Some(value) = document.encoded(name) else { return false };
    match document.get::<u64>(&format!("{MARKER_PREFIX}{name}")) {
        Ok(Some(digest)) => digest == compute_digest(&value),
        Ok(None) => is_blank(&value),
        Err(_) => false,
    }
}

/// Whether `name` is a stored field, or the marker of one, that `S` neither has nor has retired.
pub(super) fn is_unknown<S: State>(name: &str) -> bool {
    let name = name.strip_prefix(MARKER_PREFIX).unwrap_or(name);
    !S::RETIRED.contains(&name) && !S::FIELDS.iter().any(|field| field.has_name(name))
}

/// Returns the fields of `document` that only another release knows. A write of the complete state must retain them.
pub(crate) fn extract_unknown_fields<S: State>(document: &Document) -> Document {
    let mut unknown_fields = document.clone();
    for name in document.fields().filter(|name| !is_unknown::<S>(name)) {
        unknown_fields.remove(name);
    }
    unknown_fields
}

fn compute_digest(value: &[u8]) -> u64 {
    Uuid::new_v5(&Uuid::nil(), value).as_u64_pair().0
}

/// These bytes are in stored threads. If a test fails, fix the code; never change the expected bytes.
#[cfg(test)]
mod tests {
    use super::*;

    #[derive(crate::State, Clone)]
    struct Retries {
        limit: u8,
    }

    impl Default for Retries {
        fn default() -> Self {
            Self { limit: 3 }
        }
    }

    #[test]
    fn field_with_a_blank_value_retains_its_marker() {
        let mut changes = Changes::new();
        Retries { limit: 0 }.write_all(&mut changes).unwrap();
        assert!(Changes::read(changes.as_bytes()).flatten().any(|(name, _)| name == "__default__:limit"));
    }

    #[test]
    fn marker_matches_golden_bytes() {
        let mut changes = Changes::new();
        Retries::default().write_all(&mut changes).unwrap();
        assert_eq!(
            changes.as_bytes(),
            b"\x93\x00\xa5limit\x03\x93\x00\xb1__default__:limit\xcf\x35\x65\xfe\x5d\xc2\xf4\x59\x7a"
        );
    }
}
