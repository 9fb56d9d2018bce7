//! Encodes states and updates for storage, and decodes them.

use std::borrow::Cow;
use std::cmp::Ordering;

use bytes::Bytes;
use smallvec::SmallVec;
use superstep_checkpoint::value::fingerprint;
use uuid::Uuid;

use super::accessor::{StoredField, find_stored_field, is_key_retired};
use super::unwritten::{is_marker, is_unknown, is_unwritten, record_markers};
use crate::state::{Change, Changes, Document, FieldError, State, ValueError, decode, reducer::IsRetired};

/// The pseudo-field that holds the state version at the start of an encoded update. It is omitted for version 0.
const VERSION_FIELD: &str = "__version__";

pub(crate) fn record_all_fields<S: State>(state: &mut S, changes: &mut Changes) -> Result<(), FieldError> {
    for accessor in S::STORED {
        accessor.record_snapshot(state, changes).map_err(|error| FieldError::new(accessor.field().name, error))?;
    }
    record_markers::<S>(changes).map_err(FieldError::without_field)
}

pub(crate) fn load_state<S: State>(document: &Document, stored_version: u32) -> Result<S, FieldError> {
    let mut state = S::default();
    // An empty thread starts from `S::default()`, like a run without a checkpointer. Migrations and `#[serde(default)]`
    // do not apply to it.
    if document.is_empty() && stored_version <= S::VERSION {
        return Ok(state);
    }
    let document = migrate_document::<S>(document, stored_version)?;
    let is_migrated = stored_version != S::VERSION;
    // Reject unknown fields, whose data would otherwise be lost silently.
    for name in document.fields().filter(|name| !is_marker(name)) {
        if let Err(error) = resolve_stored_name::<S>(name)
            && (is_migrated || !is_unwritten(&document, name))
        {
            return Err(error);
        }
    }
    for &accessor in S::STORED {
        // A new version declares that the nested types have changed.
        let is_retired = |key: &str| is_migrated || is_key_retired::<S>(accessor.field(), key);
        load_field(&mut state, accessor, &document, &is_retired)?;
    }
    Ok(state)
}

fn load_field<S: State>(
    state: &mut S,
    accessor: &dyn StoredField<S>,
    document: &Document,
    is_retired: IsRetired<'_>,
) -> Result<(), FieldError> {
    let field = accessor.field();
    let mut stored_names = document.fields().filter(|name| field.has_name(name));
    let stored_name = stored_names.next();
    if let Some(first) = stored_name
        && let Some(second) = stored_names.next()
    {
        let reason = format!("the stored state contains both `{first}` and `{second}`; remove one in a migration");
        return Err(FieldError::new(field.name, reason));
    }
    let Some(bytes) = stored_name.and_then(|name| document.encoded(name)) else {
        accessor.load_default(state);
        return Ok(());
    };
    accessor.load_value(state, &bytes, is_retired).map_err(|error| {
        let hint = match &error {
            ValueError::UnknownField(key) => format!(
                "run the release that wrote it, or put `#[state(retired = \"{}.{key}\")]` on the state to discard it",
                field.name
            ),
            _ => "if the field's type has changed, convert the value with `#[state(version = N, migrate = your_fn)]`"
                .into(),
        };
        FieldError::new(field.name, format!("{error}; {hint}"))
    })
}

fn migrate_document<S: State>(document: &Document, stored_version: u32) -> Result<Cow<'_, Document>, FieldError> {
    let current_version = S::VERSION;
    match stored_version.cmp(&current_version) {
        Ordering::Equal => Ok(Cow::Borrowed(document)),
        Ordering::Less => {
            let markers = document.fields().filter(|name| is_marker(name));
            let mut document = document.clone();
            for name in markers {
                document.remove(name);
            }
            S::migrate(stored_version, &mut document).map_err(|error| {
                FieldError::without_field(format!(
                    "migrating the state from version {stored_version} to {current_version}: {error}"
                ))
            })?;
            Ok(Cow::Owned(document))
        }
        Ordering::Greater => Err(FieldError::without_field(format!(
            "the state is stored as version {stored_version}, but this program supports only versions up to \
             {current_version}; run the newer program"
        ))),
    }
}

/// Returns the field that data stored under `name` belongs to, or `None` if the field is retired or transient, in which
/// case the data is discarded. Any other name is an error.
fn resolve_stored_name<S: State>(name: &str) -> Result<Option<&'static dyn StoredField<S>>, FieldError> {
    if let Some(accessor) = find_stored_field::<S>(name) {
        return Ok(Some(accessor));
    }
    if S::RETIRED.contains(&name) || S::FIELDS.iter().any(|field| field.has_name(name)) {
        return Ok(None);
    }
    let reason = format!(
        "the field is stored, but the state type no longer has it; if it was renamed, put \
         `#[state(alias = {name:?})]` on the new field, or put `#[state(retired = {name:?})]` on the struct to discard it"
    );
    Err(FieldError::new(name, reason))
}

/// Returns `true` if `document` contains every stored field of `S` under its current name, and no field that `S` has
/// renamed or discards. Changes leave unknown fields as they are.
pub(crate) fn has_same_fields<S: State>(document: &Document) -> bool {
    let count_known_fields = || document.fields().filter(|name| !is_marker(name) && !is_unknown::<S>(name)).count();
    S::STORED.iter().all(|accessor| document.contains(accessor.field().name))
        && (document.fields().len() == S::STORED.len() || count_known_fields() == S::STORED.len())
}

pub(crate) fn replay_changes<S: State>(state: &mut S, changes: &[u8]) -> bool {
    for change in Changes::read(changes) {
        let Ok((name, change)) = change else { return false };
        let Some(accessor) = S::STORED.iter().find(|accessor| accessor.field().name == name) else { return false };
        if !accessor.replay_change(state, change) {
            return false;
        }
    }
    true
}

pub(crate) fn encode_update<S: State>(update: &S::Update) -> Result<Bytes, FieldError> {
    let mut changes = Changes::new();
    if S::VERSION != 0 {
        changes.set(VERSION_FIELD, &S::VERSION).map_err(FieldError::without_field)?;
    }
    for accessor in S::STORED {
        accessor.encode_write(update, &mut changes).map_err(|error| FieldError::new(accessor.field().name, error))?;
    }
    Ok(changes.into())
}

pub(crate) fn fingerprint_update<S: State>(update: &S::Update) -> Result<Uuid, FieldError> {
    let mut writes = SmallVec::<_, 4>::new();
    for accessor in S::STORED {
        let name = accessor.field().name;
        if let Some(digest) = accessor.fingerprint_write(update).map_err(|error| FieldError::new(name, error))? {
            writes.push((name, digest.as_u128()));
        }
    }
    // Sorted by name, so that reordering the fields of the state does not change the result.
    writes.sort_unstable();
    fingerprint(&writes[..]).map_err(FieldError::without_field)
}

pub(crate) fn decode_update<S: State>(bytes: &[u8]) -> Result<S::Update, FieldError> {
    let mut update = S::update();
    let mut stored_version = 0;
    for change in Changes::read(bytes) {
        let (name, change) = change.map_err(FieldError::without_field)?;
        if let (VERSION_FIELD, Change::Set(bytes)) = (name, change) {
            stored_version = decode(bytes).map_err(FieldError::without_field)?;
            continue;
        }
        // A migration function expects a complete state, so it cannot be run on a few fields or on a reducer input.
        if stored_version != S::VERSION && !S::RETIRED.contains(&name) {
            return Err(build_version_mismatch_error(name, stored_version, S::VERSION));
        }
        if let Some(accessor) = resolve_stored_name::<S>(name)? {
            accessor
                .decode_write(&mut update, change)
                .map_err(|error| FieldError::new(accessor.field().name, error))?;
        }
    }
    Ok(update)
}

fn build_version_mismatch_error(field: &str, stored_version: u32, current_version: u32) -> FieldError {
    let reason = format!(
        "an incomplete step has a pending write for version {stored_version} of the state, but this program has \
         version {current_version}, and pending writes cannot be migrated; finish the step with the program that \
         started it, or run the step again by calling `fork` with the first checkpoint that `get_state_history` lists"
    );
    FieldError::new(field, reason)
}

/// These bytes are in stored threads. If a test fails, fix the code; never change the expected bytes.
#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{State, Update};

    #[derive(State, Clone, Default)]
    #[state(version = 2)]
    struct Versioned {
        last: u8,
        #[reduce(sum)]
        total: u8,
    }

    #[test]
    fn update_fingerprint_matches_golden_structure() {
        let compute_digest = |json| super::fingerprint(&json).unwrap().as_u128();
        let writes = [("last", compute_digest(json!(1))), ("total", compute_digest(json!([[3], [4]])))];
        let update = Versioned::update().last(1).overwrite_total(3).total(4);
        assert_eq!(update.fingerprint().unwrap(), super::fingerprint(&writes).unwrap());
        assert_eq!(Versioned::update().last(1).fingerprint().unwrap(), super::fingerprint(&writes[..1]).unwrap());
    }

    #[test]
    fn versioned_update_matches_golden_bytes() {
        let update = Versioned::update().last(1).overwrite_total(3).total(4);
        let expected: &[u8] =
            b"\x93\x00\xab__version__\x02\x93\x00\xa4last\x01\x93\x00\xa5total\x03\x93\x05\xa5total\x04";
        assert_eq!(update.encode().unwrap(), expected);
        assert_eq!(VersionedUpdate::decode(expected).unwrap().encode().unwrap(), expected);
    }
}
