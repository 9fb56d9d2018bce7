//! The two kinds of state field: [`LastValue`], which a write replaces, and [`WithReducer`].

use std::borrow::Cow;
use std::marker::PhantomData;

use serde_json::Value;
use superstep_checkpoint::BoxError;
use superstep_checkpoint::value::{WriteKind, decode_complete, fingerprint, round_trip};
use uuid::Uuid;

use super::json_input::{EACH_KEY, OVERWRITE_KEY, deserialize_item_or_list};
use crate::state::reducer::IsRetired;
use crate::state::{Change, Changes, FieldError, Reduced, Reducer, Storable, ValueError};

/// Defines how writes are applied to a field of type `T`.
pub trait FieldKind<T> {
    /// The type of the field's member in the update struct.
    type Write: 'static;

    fn apply(value: &mut T, write: Self::Write) -> Result<(), BoxError>;

    /// Restores `value` to `base` after `write` was fully or partly applied.
    fn undo(value: &mut T, base: &T, write: &Self::Write);
}

/// Defines how a field of type `T`, and writes to it, are encoded for storage and converted to and from JSON.
pub trait StoredFieldKind<T>: FieldKind<T> {
    /// Applies `write`, and records its effect on the value in `changes`.
    fn apply_and_record(value: &mut T, write: Self::Write, field: &str, changes: &mut Changes) -> Result<(), BoxError>;

    /// Records the complete value in `changes`, and replaces it with the value that it decodes to.
    fn record_snapshot(value: &mut T, field: &str, changes: &mut Changes) -> Result<(), ValueError>;

    fn decode_value(bytes: &[u8], is_retired: IsRetired<'_>) -> Result<T, ValueError>;

    /// Applies a recorded change other than [`Change::Set`]. Returns `false` if the change is not supported.
    fn replay_change(value: &mut T, change: Change<'_>) -> bool;

    /// Encodes a write that has not been applied yet.
    fn encode_write(write: &Self::Write, field: &str, changes: &mut Changes) -> Result<(), ValueError>;

    /// Adds one change from the output of [`encode_write`](Self::encode_write) to `write`.
    fn decode_write(write: &mut Self::Write, change: Change<'_>, is_retired: IsRetired<'_>) -> Result<(), BoxError>;

    /// Returns `None` if `write` is empty.
    fn fingerprint_write(write: &Self::Write) -> Result<Option<Uuid>, ValueError>;

    fn value_to_json(value: &T) -> serde_json::Result<Value>;

    /// Returns `None` if `write` is empty.
    fn write_to_json(write: &Self::Write) -> serde_json::Result<Option<Value>>;

    fn write_from_json(json: Value) -> serde_json::Result<Self::Write>;
}

/// Applies a write to a stored field, and records it if `changes` is `Some`.
pub fn apply_stored<T, K: StoredFieldKind<T>>(
    value: &mut T,
    write: K::Write,
    field: &str,
    changes: &mut Option<&mut Changes>,
) -> Result<(), FieldError> {
    match changes {
        Some(changes) => {
            K::apply_and_record(value, write, field, changes).map_err(|error| FieldError::new(field, error))
        }
        None => apply_transient::<T, K>(value, write, field),
    }
}

/// Applies a write without recording it.
pub fn apply_transient<T, K: FieldKind<T>>(value: &mut T, write: K::Write, field: &str) -> Result<(), FieldError> {
    K::apply(value, write).map_err(|error| FieldError::new(field, error))
}

/// Selects the representation in which a `T` is serialized: `T` itself, or a generated wrapper that has the field's
/// `#[serde(with)]` attribute.
pub trait Codec<T> {
    type Repr: Storable + Clone;

    fn to_repr(value: &T) -> Cow<'_, Self::Repr>;

    fn from_repr(repr: Self::Repr) -> T;
}

/// Serializes a value with its own `Serialize` implementation.
pub struct IdentityCodec;

impl<T: Storable + Clone> Codec<T> for IdentityCodec {
    type Repr = T;

    fn to_repr(value: &T) -> Cow<'_, T> {
        Cow::Borrowed(value)
    }

    fn from_repr(repr: T) -> T {
        repr
    }
}

/// A field without a reducer: each write replaces the value.
pub struct LastValue<C = IdentityCodec>(PhantomData<C>);

impl<T: Clone + 'static, C> FieldKind<T> for LastValue<C> {
    type Write = Option<T>;

    fn apply(value: &mut T, write: Option<T>) -> Result<(), BoxError> {
        if let Some(new_value) = write {
            *value = new_value;
        }
        Ok(())
    }

    fn undo(value: &mut T, base: &T, write: &Option<T>) {
        if write.is_some() {
            value.clone_from(base);
        }
    }
}

impl<T: Clone + 'static, C: Codec<T>> StoredFieldKind<T> for LastValue<C> {
    fn apply_and_record(value: &mut T, write: Option<T>, field: &str, changes: &mut Changes) -> Result<(), BoxError> {
        if let Some(new_value) = write {
            *value = C::from_repr(changes.write(field, WriteKind::Set, &*C::to_repr(&new_value))?);
        }
        Ok(())
    }

    fn record_snapshot(value: &mut T, field: &str, changes: &mut Changes) -> Result<(), ValueError> {
        let decoded = changes.write(field, WriteKind::Snapshot, &*C::to_repr(value))?;
        *value = C::from_repr(decoded);
        Ok(())
    }

    fn decode_value(bytes: &[u8], is_retired: IsRetired<'_>) -> Result<T, ValueError> {
        decode_complete(bytes, is_retired).map(C::from_repr)
    }

    fn replay_change(_value: &mut T, _change: Change<'_>) -> bool {
        false
    }

    fn encode_write(write: &Option<T>, field: &str, changes: &mut Changes) -> Result<(), ValueError> {
        match write {
            Some(value) => changes.set(field, &*C::to_repr(value)),
            None => Ok(()),
        }
    }

    fn decode_write(write: &mut Option<T>, change: Change<'_>, is_retired: IsRetired<'_>) -> Result<(), BoxError> {
        let Change::Set(bytes) = change else {
            return Err("the stored write is a reducer input, but the field has no reducer".into());
        };
        *write = Some(Self::decode_value(bytes, is_retired)?);
        Ok(())
    }

    fn fingerprint_write(write: &Option<T>) -> Result<Option<Uuid>, ValueError> {
        write.as_ref().map(|value| fingerprint(&C::to_repr(value))).transpose()
    }

    fn value_to_json(value: &T) -> serde_json::Result<Value> {
        serde_json::to_value(C::to_repr(value))
    }

    fn write_to_json(write: &Option<T>) -> serde_json::Result<Option<Value>> {
        write.as_ref().map(Self::value_to_json).transpose()
    }

    fn write_from_json(mut json: Value) -> serde_json::Result<Option<T>> {
        // Every write to this kind of field is an overwrite, so the explicit syntax is accepted too.
        if let Some(object) = json.as_object_mut()
            && object.len() == 1
            && let Some(value) = object.remove(OVERWRITE_KEY)
        {
            json = value;
        }
        deserialize_item_or_list(json).map(C::from_repr).map(Some)
    }
}

/// A field with the reducer `R`.
pub struct WithReducer<R>(PhantomData<R>);

impl<T: Clone + 'static, R: Reducer<T>> FieldKind<T> for WithReducer<R> {
    type Write = Reduced<T, R::Input>;

    fn apply(value: &mut T, write: Self::Write) -> Result<(), BoxError> {
        <LastValue>::apply(value, write.overwrite)?;
        write.inputs.into_iter().try_for_each(|input| R::reduce(value, input))
    }

    fn undo(value: &mut T, base: &T, write: &Self::Write) {
        if write.overwrite.is_some() {
            value.clone_from(base);
        } else if !write.inputs.is_empty() {
            R::undo(value, base, &write.inputs);
        }
    }
}

impl<T: Storable + Clone + 'static, R: Reducer<T, Input: Storable>> StoredFieldKind<T> for WithReducer<R> {
    fn apply_and_record(value: &mut T, write: Self::Write, field: &str, changes: &mut Changes) -> Result<(), BoxError> {
        <LastValue>::apply_and_record(value, write.overwrite, field, changes)?;
        for input in write.inputs {
            let input = if R::IS_REPLAY_SAFE { input } else { round_trip(&input)?.1 };
            R::reduce_and_record(value, input, field, changes)?;
        }
        Ok(())
    }

    fn record_snapshot(value: &mut T, field: &str, changes: &mut Changes) -> Result<(), ValueError> {
        <LastValue>::record_snapshot(value, field, changes)
    }

    fn decode_value(bytes: &[u8], is_retired: IsRetired<'_>) -> Result<T, ValueError> {
        decode_complete(bytes, is_retired)
    }

    fn replay_change(value: &mut T, change: Change<'_>) -> bool {
        R::replay(value, change)
    }

    fn encode_write(write: &Self::Write, field: &str, changes: &mut Changes) -> Result<(), ValueError> {
        <LastValue>::encode_write(&write.overwrite, field, changes)?;
        write.inputs.iter().try_for_each(|input| R::save_input(input, field, changes))
    }

    fn decode_write(write: &mut Self::Write, change: Change<'_>, is_retired: IsRetired<'_>) -> Result<(), BoxError> {
        match change {
            Change::Set(bytes) => *write = Reduced::replacing(decode_complete(bytes, is_retired)?),
            Change::Reduce(bytes) => write.inputs.push(R::load_input(bytes, is_retired)?),
            _ => return Err("the stored write is corrupt: expected an overwrite or a reducer input".into()),
        }
        Ok(())
    }

    fn fingerprint_write(write: &Self::Write) -> Result<Option<Uuid>, ValueError> {
        if write.is_empty() {
            return Ok(None);
        }
        fingerprint(&(write.overwrite.as_slice(), write.inputs())).map(Some)
    }

    fn value_to_json(value: &T) -> serde_json::Result<Value> {
        serde_json::to_value(value)
    }

    fn write_to_json(write: &Self::Write) -> serde_json::Result<Option<Value>> {
        if let (None, [input]) = (write.overwrite(), write.inputs()) {
            return serde_json::to_value(input).map(Some);
        }
        let mut object = serde_json::Map::new();
        if let Some(value) = write.overwrite() {
            object.insert(OVERWRITE_KEY.into(), serde_json::to_value(value)?);
        }
        if !write.inputs.is_empty() {
            object.insert(EACH_KEY.into(), serde_json::to_value(write.inputs())?);
        }
        Ok(if object.is_empty() { None } else { Some(Value::Object(object)) })
    }

    fn write_from_json(json: Value) -> serde_json::Result<Self::Write> {
        let mut write = Reduced::default();
        match json {
            Value::Object(mut object) if object.contains_key(OVERWRITE_KEY) || object.contains_key(EACH_KEY) => {
                write.overwrite = object.remove(OVERWRITE_KEY).map(deserialize_item_or_list).transpose()?;
                if let Some(inputs) = object.remove(EACH_KEY) {
                    write.inputs = serde_json::from_value::<Vec<_>>(inputs)?.into();
                }
                if let Some(key) = object.keys().next() {
                    return Err(serde::de::Error::unknown_field(key, &[OVERWRITE_KEY, EACH_KEY]));
                }
            }
            input => write.inputs.push(deserialize_item_or_list(input)?),
        }
        Ok(write)
    }
}
