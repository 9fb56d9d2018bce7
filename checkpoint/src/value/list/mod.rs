//! A persistent vector, whose clones share their items.

mod iter;
mod tree;

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Index, sync::Arc};

pub use iter::ListIter;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{SeqAccess, Visitor},
};
use tree::Tree;

/// A list for state that grows large. Cloning takes constant time. An edit takes logarithmic time and copies no other
/// item, even after a clone. A `List` serializes as a plain sequence, so it can replace a `Vec` in stored state.
///
/// ```
/// # use superstep_checkpoint::value::List;
/// let before = List::from(["a", "b"]);
/// let mut after = before.clone();
/// after.push("c");
///
/// assert_eq!(before, ["a", "b"]);
/// assert_eq!(after.last(), Some(&"c"));
/// ```
pub struct List<T> {
    root: Option<Tree<T>>,
}

impl<T> List<T> {
    /// Creates an empty list.
    pub const fn new() -> Self {
        Self { root: None }
    }

    /// Returns the number of items.
    pub fn len(&self) -> usize {
        self.root.as_ref().map_or(0, |root| root.len)
    }

    /// Whether the list has no items.
    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    /// Returns the item at `index`, or `None` if `index` is out of bounds.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.find_leaf(index).map(|(leaf, leaf_index)| &*leaf[leaf_index])
    }

    /// Returns the first item, or `None` if the list is empty.
    pub fn first(&self) -> Option<&T> {
        self.get(0)
    }

    /// Returns the last item, or `None` if the list is empty.
    pub fn last(&self) -> Option<&T> {
        self.get(self.len().checked_sub(1)?)
    }

    /// Returns an iterator over the items, in order.
    pub fn iter(&self) -> ListIter<'_, T> {
        ListIter::new(self)
    }

    /// Appends `item`.
    pub fn push(&mut self, item: T) {
        self.push_shared(Arc::new(item));
    }

    /// Appends the items of `other`. Both lists then share those items.
    pub fn append(&mut self, other: &Self) {
        let mut items = other.iter();
        while let Some(item) = items.next_shared() {
            self.push_shared(Arc::clone(item));
        }
    }

    /// Replaces the item at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is out of bounds.
    #[track_caller]
    pub fn set(&mut self, index: usize, item: T) {
        *self.get_root_for_index(index).get_item_mut(index) = Arc::new(item);
    }

    /// Removes and returns the item at `index`, and shifts the later items towards the front.
    ///
    /// # Panics
    ///
    /// If `index` is out of bounds.
    #[track_caller]
    pub fn remove(&mut self, index: usize) -> T
    where
        T: Clone,
    {
        let item = self.get_root_for_index(index).remove(index);
        self.root = self.root.take().and_then(Tree::collapse_root);
        Arc::unwrap_or_clone(item)
    }

    /// Removes every item.
    pub fn clear(&mut self) {
        self.root = None;
    }

    /// Copies the items into a `Vec`.
    pub fn to_vec(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.iter().cloned().collect()
    }

    fn push_shared(&mut self, item: Arc<T>) {
        self.root = Some(match self.root.take() {
            None => Tree::new_leaf(item),
            Some(mut root) => match root.push(item) {
                None => root,
                Some(sibling) => Tree::new_branch(vec![root, sibling]),
            },
        });
    }

    /// Returns the leaf that contains the item at `index`, and the item's index in that leaf.
    fn find_leaf(&self, index: usize) -> Option<(&[Arc<T>], usize)> {
        match &self.root {
            Some(root) if index < root.len => Some(root.find_leaf(index)),
            _ => None,
        }
    }

    /// Returns the root, and panics if `index` is out of bounds.
    #[track_caller]
    fn get_root_for_index(&mut self, index: usize) -> &mut Tree<T> {
        let len = self.len();
        match &mut self.root {
            Some(root) if index < len => root,
            _ => panic_out_of_bounds(index, len),
        }
    }
}

#[track_caller]
fn panic_out_of_bounds(index: usize, len: usize) -> ! {
    panic!("index {index} is out of bounds for a list of {len} items")
}

impl<T> Index<usize> for List<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: usize) -> &T {
        let Some(item) = self.get(index) else { panic_out_of_bounds(index, self.len()) };
        item
    }
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        Self { root: self.root.clone() }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<T: PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl<T: Eq> Eq for List<T> {}

impl<T: PartialEq<U>, U> PartialEq<Vec<U>> for List<T> {
    fn eq(&self, other: &Vec<U>) -> bool {
        self.iter().eq(other)
    }
}

impl<T: PartialEq<U>, U, const N: usize> PartialEq<[U; N]> for List<T> {
    fn eq(&self, other: &[U; N]) -> bool {
        self.iter().eq(other)
    }
}

impl<T> Extend<T> for List<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        for item in items {
            self.push(item);
        }
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        list.extend(items);
        list
    }
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T, const N: usize> From<[T; N]> for List<T> {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = ListIter<'a, T>;

    fn into_iter(self) -> ListIter<'a, T> {
        self.iter()
    }
}

impl<T: Clone> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.to_vec().into_iter()
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect()
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Vec::<T>::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        Vec::<T>::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<T>::json_schema(generator)
    }
}
