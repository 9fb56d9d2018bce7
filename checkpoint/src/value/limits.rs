//! The limits on the size and nesting of a stored value.

/// The maximum encoded size of one written value: 64 MiB. A field can grow beyond this through appends and merges.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// The maximum number of lists, maps and structs that a value may nest inside one another.
pub const MAX_DEPTH: usize = 128;

/// Options and newtypes recurse without nesting in the output, so this limit is higher than [`MAX_DEPTH`].
pub(super) const MAX_RECURSION_DEPTH: usize = 4 * MAX_DEPTH;

/// The limits that apply to one write.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_bytes: usize,
    pub(super) max_depth: usize,
}

impl Limits {
    pub(super) const VALUE: Self = Self { max_bytes: MAX_VALUE_BYTES, max_depth: MAX_DEPTH };
    /// For an item of a list. The list itself takes one level of nesting.
    pub(super) const ITEM: Self = Self { max_depth: MAX_DEPTH - 1, ..Self::VALUE };
    /// For the complete value of a field, which may have grown through many writes.
    pub(super) const SNAPSHOT: Self = Self { max_bytes: u32::MAX as usize, ..Self::VALUE };
}
