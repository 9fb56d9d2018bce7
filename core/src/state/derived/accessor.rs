//! Type-erased access to the stored fields of a state, so that encoding and JSON conversion can loop over the fields.

use serde_json::Value;
use superstep_checkpoint::BoxError;
use uuid::Uuid;

use super::StoredFieldKind;
use crate::state::{Change, Changes, Field, State, ValueError, reducer::IsRetired};

/// One stored field of `S`, with its type erased. Most methods forward to the field's [`StoredFieldKind`].
pub trait StoredField<S: State> {
    fn field(&self) -> &'static Field;

    fn record_snapshot(&self, state: &mut S, changes: &mut Changes) -> Result<(), ValueError>;

    fn load_value(&self, state: &mut S, bytes: &[u8], is_retired: IsRetired<'_>) -> Result<(), ValueError>;

    /// Sets a field that is absent from the stored state to its `#[serde(default)]`, if it has that attribute.
    fn load_default(&self, state: &mut S);

    fn replay_change(&self, state: &mut S, change: Change<'_>) -> bool;

    fn encode_write(&self, update: &S::Update, changes: &mut Changes) -> Result<(), ValueError>;

    fn decode_write(&self, update: &mut S::Update, change: Change<'_>) -> Result<(), BoxError>;

    fn fingerprint_write(&self, update: &S::Update) -> Result<Option<Uuid>, ValueError>;

    fn value_to_json(&self, state: &S) -> serde_json::Result<Value>;

    fn write_to_json(&self, update: &S::Update) -> serde_json::Result<Option<Value>>;

    fn write_from_json(&self, update: &mut S::Update, json: Value) -> serde_json::Result<()>;
}

/// Accessor functions for a field of type `T` and kind `K`, in the state `S` and in its update type.
pub struct FieldAccessor<S: State, T, K: StoredFieldKind<T>> {
    /// The field's index in [`State::FIELDS`].
    pub index: usize,
    pub value: fn(&S) -> &T,
    pub value_mut: fn(&mut S) -> &mut T,
    pub write: fn(&S::Update) -> &K::Write,
    pub write_mut: fn(&mut S::Update) -> &mut K::Write,
    /// The function that the field's `#[serde(default)]` attribute selects.
    pub serde_default: Option<fn() -> T>,
}

impl<S: State, T, K: StoredFieldKind<T>> StoredField<S> for FieldAccessor<S, T, K> {
    fn field(&self) -> &'static Field {
        &S::FIELDS[self.index]
    }

    fn record_snapshot(&self, state: &mut S, changes: &mut Changes) -> Result<(), ValueError> {
        K::record_snapshot((self.value_mut)(state), self.field().name, changes)
    }

    fn load_value(&self, state: &mut S, bytes: &[u8], is_retired: IsRetired<'_>) -> Result<(), ValueError> {
        *(self.value_mut)(state) = K::decode_value(bytes, is_retired)?;
        Ok(())
    }

    fn load_default(&self, state: &mut S) {
        if let Some(create_default) = self.serde_default {
            *(self.value_mut)(state) = create_default();
        }
    }

    fn replay_change(&self, state: &mut S, change: Change<'_>) -> bool {
        match change {
            Change::Set(bytes) => self.load_value(state, bytes, &|key| is_key_retired::<S>(self.field(), key)).is_ok(),
            _ => K::replay_change((self.value_mut)(state), change),
        }
    }

    fn encode_write(&self, update: &S::Update, changes: &mut Changes) -> Result<(), ValueError> {
        K::encode_write((self.write)(update), self.field().name, changes)
    }

    fn decode_write(&self, update: &mut S::Update, change: Change<'_>) -> Result<(), BoxError> {
        K::decode_write((self.write_mut)(update), change, &|key| is_key_retired::<S>(self.field(), key))
    }

    fn fingerprint_write(&self, update: &S::Update) -> Result<Option<Uuid>, ValueError> {
        K::fingerprint_write((self.write)(update))
    }

    fn value_to_json(&self, state: &S) -> serde_json::Result<Value> {
        K::value_to_json((self.value)(state))
    }

    fn write_to_json(&self, update: &S::Update) -> serde_json::Result<Option<Value>> {
        K::write_to_json((self.write)(update))
    }

    fn write_from_json(&self, update: &mut S::Update, json: Value) -> serde_json::Result<()> {
        *(self.write_mut)(update) = K::write_from_json(json)?;
        Ok(())
    }
}

/// Looks up a stored field by its Rust name, its JSON name or an alias.
pub(super) fn find_stored_field<S: State>(name: &str) -> Option<&'static dyn StoredField<S>> {
    S::STORED.iter().copied().find(|accessor| accessor.field().has_name(name))
}

/// Whether `S` retires the nested field `key` of `field`, as `field.key` or `field.*`.
pub(super) fn is_key_retired<S: State>(field: &Field, key: &str) -> bool {
    let mut nested_names = S::RETIRED.iter().filter_map(|name| name.split_once('.'));
    nested_names.any(|(name, retired_key)| field.has_name(name) && (retired_key == key || retired_key == "*"))
}
