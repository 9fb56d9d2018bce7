//! The encoding of the changes that a step makes to the state.

use rmp::Marker;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    codec::{
        self,
        scan::{self, Header, write_header},
    },
    error::ValueError,
    limits::{Limits, MAX_DEPTH},
};

/// The changes that one step made to named fields, in a form that can be read without the user's types.
///
/// The bytes are a sequence of MessagePack arrays, `[code, field, ...]`, one for each [`Change`]. Every method that
/// records a value validates it as [`encode`](crate::value::encode) does, and records nothing if that fails.
///
/// ```
/// use superstep_checkpoint::value::{Change, Changes, decode};
///
/// let mut changes = Changes::new();
/// changes.set("total", &3)?;
///
/// let Some(Ok(("total", Change::Set(value)))) = Changes::read(changes.as_bytes()).next() else { panic!() };
/// assert_eq!(decode::<u8>(value)?, 3);
/// # Ok::<(), superstep_checkpoint::value::ValueError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    buffer: Vec<u8>,
}

/// One change to one field. The values are still encoded, and [`decode`](crate::value::decode) decodes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change<'a> {
    /// The field's new value: `[0, field, value]`.
    Set(&'a [u8]),
    /// A list of items to append to a list, or a string to append to a string: `[1, field, items]`.
    Append(&'a [u8]),
    /// A map of entries to insert into a map: `[2, field, entries]`.
    Merge(&'a [u8]),
    /// An index in a list, and the new item at that index: `[3, field, index, item]`.
    Replace(usize, &'a [u8]),
    /// The index of an item to remove from a list: `[4, field, index]`.
    Remove(usize),
    /// An input for the field's reducer: `[5, field, input]`. It occurs only in a stored update that is not applied
    /// yet.
    Reduce(&'a [u8]),
}

/// Selects the method of [`Changes`] that [`Changes::write`] acts as.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum WriteKind {
    Set,
    Snapshot,
    Append,
    Push,
    Merge,
    Replace(usize),
}

// The stored code of each kind of change.
const SET: u8 = 0;
const APPEND: u8 = 1;
const MERGE: u8 = 2;
const REPLACE: u8 = 3;
const REMOVE: u8 = 4;
const REDUCE: u8 = 5;

impl Changes {
    /// Creates an empty sequence of changes.
    pub const fn new() -> Self {
        Self { buffer: Vec::new() }
    }

    /// Removes all changes, and retains the allocated buffer.
    pub fn clear(&mut self) {
        self.buffer.clear();
    }

    /// Whether no change has been recorded.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Returns the encoded changes. Concatenating the bytes of two `Changes` gives a valid encoding of both.
    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// Records that `field` was set to `value`.
    ///
    /// # Errors
    ///
    /// If `value` cannot be [encoded](crate::value::encode).
    pub fn set<T: Serialize + DeserializeOwned>(&mut self, field: &str, value: &T) -> Result<(), ValueError> {
        self.write(field, WriteKind::Set, value).map(drop)
    }

    /// Records the complete value of `field`, as [`set`](Self::set) does. `value` may exceed
    /// [`MAX_VALUE_BYTES`](crate::value::MAX_VALUE_BYTES), because a field can grow through many writes.
    ///
    /// # Errors
    ///
    /// If `value` is nested too deeply, is 4 GiB or larger, or would not decode to the value that was written.
    pub fn snapshot<T: Serialize + DeserializeOwned>(&mut self, field: &str, value: &T) -> Result<(), ValueError> {
        self.write(field, WriteKind::Snapshot, value).map(drop)
    }

    /// Records that the list `items` was appended to a list, or the string `items` to a string.
    ///
    /// # Errors
    ///
    /// If `items` cannot be [encoded](crate::value::encode), or is neither a list nor a string.
    pub fn append<T: Serialize + DeserializeOwned>(&mut self, field: &str, items: &T) -> Result<(), ValueError> {
        self.write(field, WriteKind::Append, items).map(drop)
    }

    /// Records that `item` was appended to a list.
    ///
    /// # Errors
    ///
    /// If `item` cannot be [encoded](crate::value::encode).
    pub fn push<T: Serialize + DeserializeOwned>(&mut self, field: &str, item: &T) -> Result<(), ValueError> {
        self.write(field, WriteKind::Push, item).map(drop)
    }

    /// Records that `entries` were inserted into a map, replacing the entries with equal keys.
    ///
    /// # Errors
    ///
    /// If `entries` cannot be [encoded](crate::value::encode), or is not a map.
    pub fn merge<T: Serialize + DeserializeOwned>(&mut self, field: &str, entries: &T) -> Result<(), ValueError> {
        self.write(field, WriteKind::Merge, entries).map(drop)
    }

    /// Records that the item at `index` in a list was replaced with `item`.
    ///
    /// # Errors
    ///
    /// If `item` cannot be [encoded](crate::value::encode).
    pub fn replace<T>(&mut self, field: &str, index: usize, item: &T) -> Result<(), ValueError>
    where
        T: Serialize + DeserializeOwned,
    {
        self.write(field, WriteKind::Replace(index), item).map(drop)
    }

    /// Records that the item at `index` was removed from a list.
    pub fn remove(&mut self, field: &str, index: usize) -> Result<(), ValueError> {
        self.record_change(REMOVE, field, |buffer| codec::write_value(buffer, &index, Limits::VALUE)).map(drop)
    }

    /// Records an `input` for the reducer of `field`, in an update that is stored before it is applied.
    #[doc(hidden)]
    pub fn reduce<T: Serialize + DeserializeOwned>(&mut self, field: &str, input: &T) -> Result<(), ValueError> {
        self.record_change(REDUCE, field, |buffer| codec::write_value(buffer, input, Limits::VALUE)).map(drop)
    }

    /// Records a change to `field`, and returns what `value` decodes to. A state that continues with the returned value
    /// equals the state that another process loads.
    #[doc(hidden)]
    #[inline]
    pub fn write<T>(&mut self, field: &str, kind: WriteKind, value: &T) -> Result<T, ValueError>
    where
        T: Serialize + DeserializeOwned,
    {
        let (code, limits) = match kind {
            WriteKind::Set => (SET, Limits::VALUE),
            WriteKind::Snapshot => (SET, Limits::SNAPSHOT),
            WriteKind::Append => (APPEND, Limits::VALUE),
            WriteKind::Push => (APPEND, Limits::ITEM),
            WriteKind::Merge => (MERGE, Limits::VALUE),
            WriteKind::Replace(_) => (REPLACE, Limits::ITEM),
        };
        self.record_change(code, field, |buffer| {
            match kind {
                WriteKind::Push => write_header(buffer, Header::List(1)),
                WriteKind::Replace(index) => _ = codec::write_value(buffer, &index, Limits::VALUE)?,
                _ => {}
            }
            let start = buffer.len();
            let decoded = codec::write_value(buffer, value, limits)?;
            if let WriteKind::Append | WriteKind::Merge = kind {
                check_collection(kind, &buffer[start..])?;
            }
            Ok(decoded)
        })
    }

    /// Iterates over the changes in `bytes`, each with its field's name. Damaged bytes yield one error, which ends the
    /// iteration.
    pub fn read(mut bytes: &[u8]) -> impl Iterator<Item = Result<(&str, Change<'_>), ValueError>> {
        std::iter::from_fn(move || {
            if bytes.is_empty() {
                return None;
            }
            let change = read_change(&mut bytes);
            if change.is_err() {
                bytes = &[];
            }
            Some(change)
        })
    }

    /// Writes the start of a [`Change::Set`], and returns the buffer. The caller must append exactly one encoded value.
    pub(super) fn start_set(&mut self, field: &str) -> &mut Vec<u8> {
        self.start_change(SET, field);
        &mut self.buffer
    }

    #[inline]
    fn start_change(&mut self, code: u8, field: &str) {
        self.buffer.extend_from_slice(&[get_array_marker(code), code]);
        write_header(&mut self.buffer, Header::String(field.len()));
        self.buffer.extend_from_slice(field.as_bytes());
    }

    fn record_change<T>(
        &mut self,
        code: u8,
        field: &str,
        write_operands: impl FnOnce(&mut Vec<u8>) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        let start = self.buffer.len();
        self.start_change(code, field);
        let result = write_operands(&mut self.buffer);
        if result.is_err() {
            self.buffer.truncate(start);
        }
        result
    }
}

impl From<Changes> for bytes::Bytes {
    fn from(changes: Changes) -> Self {
        changes.buffer.into()
    }
}

/// Returns the first byte of a change, which declares the length of its array.
fn get_array_marker(code: u8) -> u8 {
    Marker::FixArray(if code == REPLACE { 4 } else { 3 }).to_u8()
}

fn check_collection(kind: WriteKind, mut value: &[u8]) -> Result<(), ValueError> {
    match (kind, scan::take_header(&mut value)?) {
        (WriteKind::Append, Header::List(_) | Header::String(_)) | (WriteKind::Merge, Header::Map(_)) => Ok(()),
        (WriteKind::Append, _) => Err(ValueError::Inexact("only a list or a string can be appended".into())),
        _ => Err(ValueError::Inexact("only a map can be merged".into())),
    }
}

fn read_change<'a>(input: &mut &'a [u8]) -> Result<(&'a str, Change<'a>), ValueError> {
    let build_code_error = || ValueError::damaged("a change has an unknown code or length");
    let code = match *scan::take_bytes(input, 2)? {
        [marker, code] if marker == get_array_marker(code) => code,
        _ => return Err(build_code_error()),
    };
    let field = match scan::take_header(input)? {
        Header::String(len) => str::from_utf8(scan::take_bytes(input, len)?).ok(),
        _ => None,
    };
    let field = field.ok_or_else(|| ValueError::damaged("a change has no valid field name"))?;
    let change = match code {
        SET => Change::Set(scan::take_value(input, MAX_DEPTH)?),
        APPEND => Change::Append(scan::take_value(input, MAX_DEPTH)?),
        MERGE => Change::Merge(scan::take_value(input, MAX_DEPTH)?),
        REPLACE => Change::Replace(read_index(input)?, scan::take_value(input, MAX_DEPTH - 1)?),
        REMOVE => Change::Remove(read_index(input)?),
        REDUCE => Change::Reduce(scan::take_value(input, MAX_DEPTH)?),
        _ => return Err(build_code_error()),
    };
    Ok((field, change))
}

fn read_index(input: &mut &[u8]) -> Result<usize, ValueError> {
    rmp::decode::read_int(input).map_err(|_| ValueError::damaged("a change has no valid index"))
}
