//! Iteration over a list.

use std::{fmt, iter::FusedIterator, ops::Range, sync::Arc};

use super::List;

/// An iterator over references to the items of a [`List`].
pub struct ListIter<'a, T> {
    list: &'a List<T>,
    remaining: Range<usize>,
    /// The unvisited items of the current leaf at each end. Caching them avoids a tree traversal for each item.
    front: &'a [Arc<T>],
    back: &'a [Arc<T>],
}

impl<'a, T> ListIter<'a, T> {
    pub(super) fn new(list: &'a List<T>) -> Self {
        Self { list, remaining: 0..list.len(), front: &[], back: &[] }
    }

    pub(super) fn next_shared(&mut self) -> Option<&'a Arc<T>> {
        let index = self.remaining.next()?;
        if self.front.is_empty() {
            let (leaf, leaf_index) = self.list.find_leaf(index)?;
            self.front = &leaf[leaf_index..];
        }
        self.front.split_off_first()
    }
}

impl<'a, T> Iterator for ListIter<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.next_shared().map(Arc::as_ref)
    }

    fn nth(&mut self, skip_count: usize) -> Option<&'a T> {
        self.remaining.start += skip_count.min(self.remaining.len());
        self.front = self.front.get(skip_count..).unwrap_or_default();
        self.next()
    }

    fn last(mut self) -> Option<&'a T> {
        self.next_back()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl<'a, T> DoubleEndedIterator for ListIter<'a, T> {
    fn next_back(&mut self) -> Option<&'a T> {
        let index = self.remaining.next_back()?;
        if self.back.is_empty() {
            let (leaf, leaf_index) = self.list.find_leaf(index)?;
            self.back = &leaf[..=leaf_index];
        }
        self.back.split_off_last().map(Arc::as_ref)
    }
}

impl<T> ExactSizeIterator for ListIter<'_, T> {}

impl<T> FusedIterator for ListIter<'_, T> {}

impl<T> Clone for ListIter<'_, T> {
    fn clone(&self) -> Self {
        Self { remaining: self.remaining.clone(), ..*self }
    }
}

impl<T> fmt::Debug for ListIter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListIter").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}
