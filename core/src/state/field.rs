//! Metadata about the fields of a state, and sets of fields.

use std::ops::{BitAnd, BitOr, BitOrAssign};

/// Metadata about one field of a [`State`](crate::State).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// The field's name in Rust and in storage.
    pub name: &'static str,
    /// The field's name in JSON, after serde's `rename` and `rename_all`.
    pub json_name: &'static str,
    /// The field's former names.
    pub aliases: &'static [&'static str],
    /// Whether the field is stored in checkpoints. It is `false` for a transient field.
    pub stored: bool,
}

impl Field {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        json_name: &'static str,
        aliases: &'static [&'static str],
        stored: bool,
    ) -> Self {
        Self { name, json_name, aliases, stored }
    }

    /// Returns `true` if `name` is the field's Rust name, its JSON name or one of its aliases.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.name == name || self.json_name == name || self.aliases.contains(&name)
    }
}

/// A set of a state's fields, identified by their indexes in [`State::FIELDS`](crate::State::FIELDS).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSet(u128);

impl FieldSet {
    /// The empty set.
    pub const EMPTY: Self = Self(0);

    /// Returns this set with `index` added if `included` is true. Generated code chains it in constant expressions.
    #[doc(hidden)]
    #[inline]
    pub const fn with(self, index: usize, included: bool) -> Self {
        Self(self.0 | (included as u128) << index)
    }

    pub(crate) fn single(index: usize) -> Self {
        Self::EMPTY.with(index, true)
    }

    pub(crate) fn difference(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Returns `true` if the set contains no fields.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Returns `true` if the set contains the field at `index`.
    pub const fn contains(self, index: usize) -> bool {
        index < u128::BITS as usize && (self.0 >> index) & 1 == 1
    }

    /// Returns the lowest index in the set.
    pub fn first(self) -> Option<usize> {
        if self.is_empty() { None } else { Some(self.0.trailing_zeros() as usize) }
    }

    /// Returns the indexes in the set, in ascending order.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        let mut remaining = self;
        std::iter::from_fn(move || {
            let index = remaining.first()?;
            remaining = remaining.difference(Self::single(index));
            Some(index)
        })
    }
}

impl BitOr for FieldSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for FieldSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for FieldSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_set_iterates_in_ascending_order() {
        let cases: [&[usize]; 4] = [&[], &[0], &[127], &[0, 5, 64, 127]];
        for indexes in cases {
            let set = indexes.iter().rev().fold(FieldSet::EMPTY, |set, &index| set | FieldSet::single(index));
            assert_eq!(set.iter().collect::<Vec<_>>(), indexes);
            assert_eq!(set.first(), indexes.first().copied());
            assert!(indexes.iter().all(|&index| set.contains(index)));
            assert!(!set.contains(1) && !set.contains(128));
        }
    }
}
