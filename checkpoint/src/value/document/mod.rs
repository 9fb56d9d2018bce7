//! The stored form of a state: the result of applying changes, without the user's types.

mod field_value;

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use field_value::FieldValue;
use serde::{Serialize, de::DeserializeOwned};
use smol_str::SmolStr;

use super::{
    changes::{Change, Changes},
    codec,
    error::ValueError,
    limits::Limits,
};

/// The encoded fields of a state, by name. A migration edits a `Document`.
///
/// Clones share the fields' contents. The cost of a change depends on the size of the change and not of the field, even
/// after a clone.
///
/// ```
/// use superstep_checkpoint::value::{Changes, Document};
///
/// let mut changes = Changes::new();
/// changes.set("scores", &vec![1, 2])?;
/// changes.append("scores", &vec![3])?;
///
/// let mut document = Document::default();
/// document.apply(&changes.into())?;
/// document.rename("scores", "marks");
/// assert_eq!(document.get::<Vec<u8>>("marks")?, Some(vec![1, 2, 3]));
/// # Ok::<(), superstep_checkpoint::value::ValueError>(())
/// ```
#[derive(Clone, Default)]
pub struct Document {
    fields: BTreeMap<SmolStr, FieldValue>,
}

impl Document {
    /// Applies the encoded [`Changes`] in `changes`. The document retains slices of `changes` instead of copying large
    /// values.
    ///
    /// # Errors
    ///
    /// If `changes` are damaged, or edit a field that is not set or has a different type. The document may then contain
    /// some of the changes.
    pub fn apply(&mut self, changes: &Bytes) -> Result<(), ValueError> {
        for change in Changes::read(changes) {
            let (field, change) = change?;
            match (self.fields.get_mut(field), change) {
                (Some(value), _) => value.apply(change, changes).map_err(|error| match error {
                    ValueError::Damaged(detail) => ValueError::Damaged(format!("in field `{field}`, {detail}")),
                    other => other,
                })?,
                (None, Change::Set(value)) => {
                    self.fields.insert(field.into(), FieldValue::new(value, changes));
                }
                (None, _) => return Err(ValueError::damaged(format!("field `{field}` is changed before it is set"))),
            }
        }
        Ok(())
    }

    /// Returns the total size of the fields' names and encoded values, in bytes.
    pub fn size(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.size()).sum()
    }

    /// Appends to `changes` the changes that rebuild this document from an empty one.
    pub fn write_all(&self, changes: &mut Changes) {
        for (name, value) in &self.fields {
            value.write_to(changes.start_set(name));
        }
    }

    /// Returns the field names, in sorted order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &str> {
        self.fields.keys().map(SmolStr::as_str)
    }

    /// Whether the document has a field called `field`.
    pub fn contains(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    /// Whether the document has no fields.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Returns the value of `field` as MessagePack, or `None` if there is no such field.
    pub fn encoded(&self, field: &str) -> Option<Bytes> {
        self.fields.get(field).map(FieldValue::to_bytes)
    }

    /// Decodes the value of `field`. Returns `None` if there is no such field.
    ///
    /// # Errors
    ///
    /// If the value is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, ValueError> {
        self.encoded(field).map(|bytes| codec::decode_scanned(&bytes)).transpose()
    }

    /// Sets `field` to `value`, and adds the field if it does not exist.
    ///
    /// # Errors
    ///
    /// If `value` is nested too deeply, or would not decode to the value that was written.
    pub fn set<T: Serialize + DeserializeOwned>(&mut self, field: &str, value: &T) -> Result<(), ValueError> {
        let mut buffer = Vec::new();
        codec::write_value(&mut buffer, value, Limits::SNAPSHOT)?;
        let value = Bytes::from(buffer);
        self.fields.insert(field.into(), FieldValue::new(&value, &value));
        Ok(())
    }

    /// Sets `field` to its value in `source`, if it has one.
    pub(crate) fn copy_field(&mut self, source: &Self, field: &str) {
        if let Some(value) = source.fields.get(field) {
            self.fields.insert(field.into(), value.clone());
        }
    }

    /// Removes `field`, and returns whether it existed.
    pub fn remove(&mut self, field: &str) -> bool {
        self.fields.remove(field).is_some()
    }

    /// Renames the field `from` to `to`, replacing any existing field `to`. Returns whether `from` existed.
    pub fn rename(&mut self, from: &str, to: &str) -> bool {
        let Some(value) = self.fields.remove(from) else { return false };
        self.fields.insert(to.into(), value);
        true
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").field("fields", &self.fields.keys()).field("size", &self.size()).finish()
    }
}
