//! The `by_id` reducer.

use serde::{Deserialize, Serialize};
use superstep_checkpoint::BoxError;
use superstep_checkpoint::value::{WriteKind, decode_complete};

use crate::collections::{Edit, Keyed, KeyedList};
use crate::state::reducer::{IsRetired, decode_replayed};
use crate::state::{Change, Changes, Reducer, Storable, ValueError};

/// The reducer of `#[reduce(by_id)]`. It applies [`Edit`]s to a [`KeyedList`], and stores only the edits.
///
/// It also supports a `Vec`, but each edit then takes a linear search, so use a `Vec` only for short lists.
#[derive(Clone, Copy, Debug)]
pub struct ById;

/// A list whose items can be looked up by id.
trait KeyedItems<T: Keyed>: Default {
    fn position(&self, id: &str) -> Option<usize>;

    /// Replaces the item at `position`, which has the same id as `item`. Appends `item` if `position` is `None`.
    fn put_at(&mut self, position: Option<usize>, item: T);

    /// Removes the item at `position`. Returns `false` if `position` is out of bounds.
    fn remove_at(&mut self, position: usize) -> bool;
}

impl<T: Keyed + Clone> KeyedItems<T> for KeyedList<T> {
    fn position(&self, id: &str) -> Option<usize> {
        self.position(id)
    }

    fn put_at(&mut self, position: Option<usize>, item: T) {
        self.put_at(position, item);
    }

    fn remove_at(&mut self, position: usize) -> bool {
        self.remove_at(position).is_some()
    }
}

impl<T: Keyed> KeyedItems<T> for Vec<T> {
    fn position(&self, id: &str) -> Option<usize> {
        self.iter().rposition(|item| item.key() == id)
    }

    fn put_at(&mut self, position: Option<usize>, item: T) {
        match position {
            Some(position) => self[position] = item,
            None => self.push(item),
        }
    }

    fn remove_at(&mut self, position: usize) -> bool {
        if position >= self.len() {
            return false;
        }
        self.remove(position);
        true
    }
}

/// Applies `edits` to `list`, and records them if `recording` has a field name and a change list.
///
/// Edits are recorded by position, so that the log can be read without knowing how to get an item's id.
fn apply_edits<T: Keyed + Storable, L: KeyedItems<T>>(
    list: &mut L,
    edits: Vec<Edit<T>>,
    mut recording: Option<(&str, &mut Changes)>,
) -> Result<(), BoxError> {
    for edit in edits {
        match edit {
            Edit::Put(mut item) => {
                let position = list.position(item.key());
                if let Some((field, changes)) = &mut recording {
                    let decoded = changes.write(field, position.map_or(WriteKind::Push, WriteKind::Replace), &item)?;
                    if decoded.key() != item.key() {
                        return Err(format!("the id {:?} would be loaded as {:?}", item.key(), decoded.key()).into());
                    }
                    item = decoded;
                }
                list.put_at(position, item);
            }
            Edit::Remove(id) => {
                let Some(position) = list.position(&id) else {
                    return Err(format!("there is no item with the id {id:?} to remove").into());
                };
                if let Some((field, changes)) = &mut recording {
                    changes.remove(field, position)?;
                }
                list.remove_at(position);
            }
            Edit::Clear => {
                if let Some((field, changes)) = &mut recording {
                    changes.set(field, &Vec::<T>::new())?;
                }
                *list = L::default();
            }
        }
    }
    Ok(())
}

/// Applies a recorded change to `list`. Returns `false` if the change is inconsistent with the ids in the list.
fn replay_change<T: Keyed + Storable>(list: &mut impl KeyedItems<T>, change: Change<'_>) -> bool {
    let mut put_item = |expected_position: Option<usize>, item: T| {
        if list.position(item.key()) != expected_position {
            return false;
        }
        list.put_at(expected_position, item);
        true
    };
    match change {
        Change::Append(bytes) if let Some(items) = decode_replayed::<Vec<T>>(bytes) => {
            items.into_iter().all(|item| put_item(None, item))
        }
        Change::Replace(position, bytes) if let Some(item) = decode_replayed(bytes) => put_item(Some(position), item),
        Change::Remove(position) => list.remove_at(position),
        _ => false,
    }
}

/// The stored form of an [`Edit`]. It is tagged, because the untagged JSON form of an item can be identical to that of
/// a removal.
#[derive(Serialize, Deserialize)]
enum StoredEdit<T> {
    #[serde(rename = "put")]
    Put(T),
    #[serde(rename = "remove")]
    Remove(String),
    #[serde(rename = "clear")]
    Clear,
}

impl<T> From<Edit<T>> for StoredEdit<T> {
    fn from(edit: Edit<T>) -> Self {
        match edit {
            Edit::Put(item) => Self::Put(item),
            Edit::Remove(id) => Self::Remove(id),
            Edit::Clear => Self::Clear,
        }
    }
}

impl<T> From<StoredEdit<T>> for Edit<T> {
    fn from(edit: StoredEdit<T>) -> Self {
        match edit {
            StoredEdit::Put(item) => Self::Put(item),
            StoredEdit::Remove(id) => Self::Remove(id),
            StoredEdit::Clear => Self::Clear,
        }
    }
}

macro_rules! impl_by_id {
    ($($list:ty),*) => {$(
        impl<T: Keyed + Storable + Clone + Send + Sync + 'static> Reducer<$list> for ById {
            type Input = Vec<Edit<T>>;

            const IS_REPLAY_SAFE: bool = true;

            fn reduce(value: &mut $list, input: Self::Input) -> Result<(), BoxError> {
                apply_edits(value, input, None)
            }

            fn reduce_and_record(value: &mut $list, input: Self::Input, field: &str, changes: &mut Changes) -> Result<(), BoxError> {
                apply_edits(value, input, Some((field, changes)))
            }

            fn replay(value: &mut $list, change: Change<'_>) -> bool {
                replay_change(value, change)
            }

            fn combine(first: &mut Self::Input, next: Self::Input) -> Option<Self::Input> {
                first.extend(next);
                None
            }

            fn save_input(input: &Self::Input, field: &str, changes: &mut Changes) -> Result<(), ValueError> {
                changes.reduce(field, &input.iter().cloned().map(StoredEdit::from).collect::<Vec<_>>())
            }

            fn load_input(bytes: &[u8], is_retired: IsRetired<'_>) -> Result<Self::Input, ValueError> {
                Ok(decode_complete::<Vec<StoredEdit<T>>>(bytes, is_retired)?.into_iter().map(Edit::from).collect())
            }
        }
    )*};
}

impl_by_id!(KeyedList<T>, Vec<T>);

/// These bytes are in stored threads. If a test fails, fix the code; never change the expected bytes.
#[cfg(test)]
mod tests {
    use superstep_checkpoint::value::{decode, encode};

    use super::*;

    #[test]
    fn edit_variants_match_golden_bytes() {
        for edit in [Edit::Put(7u8), Edit::remove("id"), Edit::Clear] {
            let stored = StoredEdit::from(edit.clone());
            let expected: &[u8] = match stored {
                StoredEdit::Put(_) => b"\x81\xa3put\x07",
                StoredEdit::Remove(_) => b"\x81\xa6remove\xa2id",
                StoredEdit::Clear => b"\xa5clear",
            };
            assert_eq!(encode(&stored).unwrap(), expected);
            assert_eq!(Edit::from(decode::<StoredEdit<u8>>(expected).unwrap()), edit);
        }
    }
}
