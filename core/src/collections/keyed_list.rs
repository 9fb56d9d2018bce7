//! A persistent list whose items can be looked up by id.

use std::fmt;
use std::ops::Index;

use rpds::HashTrieMapSync;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

use super::{List, ListIter, delegate_json_schema};

/// A persistent list of items with unique ids, for `#[reduce(by_id)]` fields.
///
/// Cloning takes constant time, and looking up or editing an item takes logarithmic time, even after a clone. It
/// serializes as a plain sequence.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use superstep_core::{Edit, Keyed, KeyedList, State};
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Job {
///     id: String,
///     done: bool,
/// }
///
/// impl Keyed for Job {
///     fn key(&self) -> &str {
///         &self.id
///     }
/// }
///
/// #[derive(State, Clone, Default)]
/// struct Plan {
///     #[reduce(by_id)]
///     jobs: KeyedList<Job>,
/// }
///
/// let job = |id: &str, done| Job { id: id.into(), done };
/// let mut plan = Plan::default();
/// plan.apply(Plan::update().jobs([job("wash", false), job("dry", false)]), None)?;
/// plan.apply(Plan::update().jobs([job("wash", true)]).jobs([Edit::remove("dry")]), None)?;
///
/// assert_eq!(plan.jobs.len(), 1);
/// assert!(plan.jobs[0].done);
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
pub struct KeyedList<T> {
    /// Each item is paired with a sequence number. Sequence numbers increase along the list and, unlike positions, do
    /// not change when other items are removed.
    items: List<(u64, T)>,
    /// The sequence number of each item, by id.
    sequence_numbers: HashTrieMapSync<SmolStr, u64>,
}

/// An item that has an id.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not implement `Keyed`, which `#[reduce(by_id)]` needs to look up items by id",
    note = "write `impl Keyed for {Self} {{ fn key(&self) -> &str {{ &self.id }} }}`"
)]
pub trait Keyed {
    /// Returns the item's id. The id must not change when the item is stored and loaded.
    fn key(&self) -> &str;
}

impl<T> KeyedList<T> {
    /// Creates an empty list.
    pub fn new() -> Self {
        Self { items: List::new(), sequence_numbers: HashTrieMapSync::new_sync() }
    }

    /// Returns the number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Returns `true` if the list has no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Returns the item with this id.
    pub fn get(&self, id: &str) -> Option<&T> {
        self.position(id).map(|position| &self[position])
    }

    /// Returns the index of the item with this id.
    pub fn position(&self, id: &str) -> Option<usize> {
        let sequence_number = *self.sequence_numbers.get(id)?;
        // Sequence numbers increase by at least 1 per item, so the distance to each end of the list bounds the index.
        // If no item was removed from the middle, the bounds are equal and the binary search is skipped.
        let last_index = self.len() - 1;
        let distance = |from: u64, to: u64| usize::try_from(to - from).unwrap_or(usize::MAX);
        let mut low = last_index.saturating_sub(distance(sequence_number, self.items[last_index].0));
        let mut high = last_index.min(distance(self.items[0].0, sequence_number));
        while low < high {
            let middle = low.midpoint(high);
            if self.items[middle].0 < sequence_number {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(low)
    }

    /// Returns the first item.
    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    /// Returns the last item.
    pub fn last(&self) -> Option<&T> {
        self.iter().next_back()
    }

    /// Returns an iterator over the items, in order.
    pub fn iter(&self) -> KeyedIter<'_, T> {
        KeyedIter(self.items.iter())
    }

    /// Copies the items into a `Vec`.
    pub fn to_vec(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.iter().cloned().collect()
    }

    /// Removes every item.
    pub fn clear(&mut self) {
        *self = Self::new();
    }
}

impl<T: Keyed> KeyedList<T> {
    /// Replaces the item that has the same id as `item`, at its current position. Appends `item` if its id is new.
    pub fn put(&mut self, item: T) {
        self.put_at(self.position(item.key()), item);
    }

    /// Removes and returns the item with this id.
    pub fn remove(&mut self, id: &str) -> Option<T>
    where
        T: Clone,
    {
        self.remove_at(self.position(id)?)
    }

    /// Like [`put`](Self::put), for a caller that has already looked up the `position` of the item's id.
    pub(crate) fn put_at(&mut self, position: Option<usize>, item: T) {
        if let Some(position) = position {
            let sequence_number = self.items[position].0;
            self.items.set(position, (sequence_number, item));
            return;
        }
        let sequence_number = self.items.last().map_or(0, |(sequence_number, _)| sequence_number + 1);
        self.sequence_numbers.insert_mut(item.key().into(), sequence_number);
        self.items.push((sequence_number, item));
    }

    pub(crate) fn remove_at(&mut self, position: usize) -> Option<T>
    where
        T: Clone,
    {
        if position >= self.len() {
            return None;
        }
        let (_, item) = self.items.remove(position);
        self.sequence_numbers.remove_mut(item.key());
        Some(item)
    }
}

impl<T> Index<usize> for KeyedList<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: usize) -> &T {
        &self.items[index].1
    }
}

impl<T> Clone for KeyedList<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), sequence_numbers: self.sequence_numbers.clone() }
    }
}

impl<T> Default for KeyedList<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for KeyedList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<T: PartialEq> PartialEq for KeyedList<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl<T: Eq> Eq for KeyedList<T> {}

impl<T: Keyed> Extend<T> for KeyedList<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.put(item);
        }
    }
}

impl<T: Keyed> FromIterator<T> for KeyedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        list.extend(items);
        list
    }
}

impl<T: Keyed> From<Vec<T>> for KeyedList<T> {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Keyed, const N: usize> From<[T; N]> for KeyedList<T> {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<'a, T> IntoIterator for &'a KeyedList<T> {
    type Item = &'a T;
    type IntoIter = KeyedIter<'a, T>;

    fn into_iter(self) -> KeyedIter<'a, T> {
        self.iter()
    }
}

impl<T: Clone> IntoIterator for KeyedList<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.to_vec().into_iter()
    }
}

impl<T: Serialize> Serialize for KeyedList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Keyed + Deserialize<'de>> Deserialize<'de> for KeyedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut list = Self::new();
        for item in Vec::<T>::deserialize(deserializer)? {
            list.put_at(None, item);
            // A duplicate id is an error: dropping one of the items would lose data, and would shift the positions that
            // stored changes refer to.
            if list.sequence_numbers.size() < list.len() {
                return Err(D::Error::custom(format_args!("two items have the id {:?}", list[list.len() - 1].key())));
            }
        }
        Ok(list)
    }
}

delegate_json_schema!(KeyedList<T>, Vec);

/// An iterator over references to the items of a [`KeyedList`].
#[derive(Debug)]
pub struct KeyedIter<'a, T>(ListIter<'a, (u64, T)>);

impl<'a, T> Iterator for KeyedIter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.0.next().map(|(_, item)| item)
    }

    fn nth(&mut self, n: usize) -> Option<&'a T> {
        self.0.nth(n).map(|(_, item)| item)
    }

    fn last(mut self) -> Option<&'a T> {
        self.next_back()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<'a, T> DoubleEndedIterator for KeyedIter<'a, T> {
    fn next_back(&mut self) -> Option<&'a T> {
        self.0.next_back().map(|(_, item)| item)
    }
}

impl<T> ExactSizeIterator for KeyedIter<'_, T> {}

impl<T> Clone for KeyedIter<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
