//! The encoded value of one field of a document.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rpds::HashTrieMapSync;
use smallvec::SmallVec;

use crate::value::{
    changes::Change,
    codec::scan::{self, Header, write_header},
    error::ValueError,
    limits::MAX_DEPTH,
    list::List,
};

/// The maximum size of the header of a string, list or map.
const MAX_HEADER_BYTES: usize = 5;

/// A value up to this size is copied. That is cheaper than sharing it, and does not keep its record in memory.
const MAX_INLINE_BYTES: usize = 40;

/// An encoded value. It is contiguous as long as it has only been set, and is split into parts by its first edit.
#[derive(Clone)]
pub(super) enum FieldValue {
    Inline(SmallVec<u8, MAX_INLINE_BYTES>),
    Shared(Arc<SharedValue>),
    Split(Parts),
}

pub(super) struct SharedValue {
    bytes: Bytes,
    /// The result of splitting `bytes`. Clones share it, so only the first clone that edits the value has to split it.
    parts: OnceLock<Result<Box<Parts>, ValueError>>,
}

/// The items of a list, the entries of a map or the chunks of a string, in order.
#[derive(Clone)]
pub(super) struct Parts {
    kind: CollectionKind,
    parts: List<Bytes>,
    /// The total size of `parts`, in bytes.
    size: usize,
}

#[derive(Clone)]
enum CollectionKind {
    String,
    List,
    /// Holds the index in `parts` of each encoded key.
    Map(HashTrieMapSync<Bytes, usize>),
}

impl FieldValue {
    /// Creates a field value from `value`, which must be a subslice of `source`.
    pub(super) fn new(value: &[u8], source: &Bytes) -> Self {
        if value.len() <= MAX_INLINE_BYTES {
            Self::Inline(SmallVec::from(value))
        } else {
            Self::Shared(Arc::new(SharedValue { bytes: source.slice_ref(value), parts: OnceLock::new() }))
        }
    }

    /// Applies `change`, which must have been read from `source`.
    pub(super) fn apply(&mut self, change: Change<'_>, source: &Bytes) -> Result<(), ValueError> {
        let mut parts = match (&mut *self, change) {
            (_, Change::Set(value)) => {
                *self = Self::new(value, source);
                return Ok(());
            }
            (Self::Split(parts), _) => return parts.apply(change, source),
            (Self::Inline(bytes), _) => Parts::split(&Bytes::copy_from_slice(bytes))?,
            (Self::Shared(shared), _) => {
                let parts = shared.parts.get_or_init(|| Parts::split(&shared.bytes).map(Box::new));
                *parts.clone()?
            }
        };
        parts.apply(change, source)?;
        *self = Self::Split(parts);
        Ok(())
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Shared(shared) => shared.bytes.len(),
            Self::Split(parts) => MAX_HEADER_BYTES + parts.size,
        }
    }

    pub(super) fn to_bytes(&self) -> Bytes {
        if let Self::Shared(shared) = self {
            return shared.bytes.clone();
        }
        let mut buffer = Vec::new();
        self.write_to(&mut buffer);
        buffer.into()
    }

    pub(super) fn write_to(&self, buffer: &mut Vec<u8>) {
        buffer.reserve(self.size());
        match self {
            Self::Inline(bytes) => buffer.extend_from_slice(bytes),
            Self::Shared(shared) => buffer.extend_from_slice(&shared.bytes),
            Self::Split(Parts { kind, parts, size }) => {
                let header = match kind {
                    CollectionKind::String => Header::String(*size),
                    CollectionKind::List => Header::List(parts.len()),
                    CollectionKind::Map(_) => Header::Map(parts.len()),
                };
                write_header(buffer, header);
                for part in parts {
                    buffer.extend_from_slice(part);
                }
            }
        }
    }
}

impl Parts {
    fn split(value: &Bytes) -> Result<Self, ValueError> {
        let kind = match scan::take_header(&mut &value[..])? {
            Header::String(_) => CollectionKind::String,
            Header::List(_) => CollectionKind::List,
            Header::Map(_) => CollectionKind::Map(HashTrieMapSync::new_sync()),
            Header::Other(_) => return Err(build_mismatch_error()),
        };
        let mut parts = Self { kind, parts: List::new(), size: 0 };
        parts.add_contents(value, value)?;
        Ok(parts)
    }

    fn apply(&mut self, change: Change<'_>, source: &Bytes) -> Result<(), ValueError> {
        match (&self.kind, change) {
            (CollectionKind::String | CollectionKind::List, Change::Append(collection))
            | (CollectionKind::Map(_), Change::Merge(collection)) => {
                self.add_contents(collection, source)?;
            }
            (CollectionKind::List, Change::Replace(index, item)) if index < self.parts.len() => {
                self.replace_part(index, source.slice_ref(item));
            }
            (CollectionKind::List, Change::Remove(index)) if index < self.parts.len() => {
                self.size -= self.parts.remove(index).len();
            }
            _ => return Err(build_mismatch_error()),
        }
        // MessagePack cannot encode a length of more than 32 bits.
        if u32::try_from(self.size).is_err() {
            return Err(ValueError::TooLarge);
        }
        Ok(())
    }

    /// Adds the contents of `collection`, an encoded string, list or map that must be a subslice of `source`.
    fn add_contents(&mut self, mut collection: &[u8], source: &Bytes) -> Result<(), ValueError> {
        match (&self.kind, scan::take_header(&mut collection)?) {
            (CollectionKind::String, Header::String(_)) => self.push_part(source.slice_ref(collection)),
            (CollectionKind::List, Header::List(1)) => self.push_part(source.slice_ref(collection)),
            (CollectionKind::List, Header::List(item_count)) => {
                for _ in 0..item_count {
                    self.push_part(source.slice_ref(scan::take_value(&mut collection, MAX_DEPTH)?));
                }
            }
            (CollectionKind::Map(_), Header::Map(entry_count)) => {
                for _ in 0..entry_count {
                    let start = collection;
                    let key_len = scan::take_value(&mut collection, MAX_DEPTH)?.len();
                    let value_len = scan::take_value(&mut collection, MAX_DEPTH)?.len();
                    self.insert_entry(source.slice_ref(&start[..key_len + value_len]), key_len);
                }
            }
            _ => return Err(build_mismatch_error()),
        }
        Ok(())
    }

    fn insert_entry(&mut self, entry: Bytes, key_len: usize) {
        if let CollectionKind::Map(key_indices) = &mut self.kind {
            let key = &entry[..key_len];
            if let Some(&index) = key_indices.get(key) {
                self.replace_part(index, entry);
                return;
            }
            // The key is copied, so that it does not keep its record in memory after the entry is replaced.
            key_indices.insert_mut(Bytes::copy_from_slice(key), self.parts.len());
        }
        self.push_part(entry);
    }

    fn push_part(&mut self, part: Bytes) {
        self.size += part.len();
        self.parts.push(part);
    }

    fn replace_part(&mut self, index: usize, part: Bytes) {
        self.size = self.size - self.parts[index].len() + part.len();
        self.parts.set(index, part);
    }
}

fn build_mismatch_error() -> ValueError {
    ValueError::damaged("a change does not match the value's type, or its index is out of bounds")
}
