//! Finds the boundaries of MessagePack values without decoding them, and writes their headers.
//!
//! Every stored value passes through these functions, partly from generic code in the user's crate, so the small ones
//! are `#[inline]`.

use rmp::Marker;

use crate::value::{error::ValueError, limits::MAX_DEPTH};

/// The kind and length of a value, as its first bytes declare them.
#[derive(Clone, Copy)]
pub(in crate::value) enum Header {
    /// A string of this many bytes.
    String(usize),
    /// A list of this many items.
    List(usize),
    /// A map of this many entries.
    Map(usize),
    /// Any other value, with this many bytes after the header.
    Other(usize),
}

/// Checks that `bytes` are exactly one value that is nested at most `max_depth` levels deep.
#[inline]
pub(in crate::value) fn check_single_value(mut bytes: &[u8], max_depth: usize) -> Result<(), ValueError> {
    take_value(&mut bytes, max_depth)?;
    if bytes.is_empty() { Ok(()) } else { Err(ValueError::damaged("there are bytes after the end of a value")) }
}

/// Removes one value from the front of `input` and returns its bytes. It may be nested at most `max_depth` levels deep.
pub(in crate::value) fn take_value<'a>(input: &mut &'a [u8], max_depth: usize) -> Result<&'a [u8], ValueError> {
    let start = *input;
    let child_count = match take_header(input)? {
        Header::String(len) | Header::Other(len) => {
            take_bytes(input, len)?;
            0
        }
        Header::List(_) | Header::Map(_) if max_depth == 0 => return Err(ValueError::TooDeep),
        Header::List(item_count) => item_count,
        Header::Map(entry_count) => entry_count.saturating_mul(2),
    };
    for _ in 0..child_count {
        take_value(input, max_depth - 1)?;
    }
    Ok(&start[..start.len() - input.len()])
}

/// Removes a value's header from the front of `input`.
#[inline]
pub(in crate::value) fn take_header(input: &mut &[u8]) -> Result<Header, ValueError> {
    Ok(match Marker::from_u8(take_bytes(input, 1)?[0]) {
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => Header::Other(0),
        Marker::U8 | Marker::I8 => Header::Other(1),
        Marker::U16 | Marker::I16 => Header::Other(2),
        Marker::U32 | Marker::I32 | Marker::F32 => Header::Other(4),
        Marker::U64 | Marker::I64 | Marker::F64 => Header::Other(8),
        Marker::Bin8 => Header::Other(take_length(input, 1)?),
        Marker::Bin16 => Header::Other(take_length(input, 2)?),
        Marker::Bin32 => Header::Other(take_length(input, 4)?),
        Marker::FixStr(len) => Header::String(len.into()),
        Marker::Str8 => Header::String(take_length(input, 1)?),
        Marker::Str16 => Header::String(take_length(input, 2)?),
        Marker::Str32 => Header::String(take_length(input, 4)?),
        Marker::FixArray(len) => Header::List(len.into()),
        Marker::Array16 => Header::List(take_length(input, 2)?),
        Marker::Array32 => Header::List(take_length(input, 4)?),
        Marker::FixMap(len) => Header::Map(len.into()),
        Marker::Map16 => Header::Map(take_length(input, 2)?),
        Marker::Map32 => Header::Map(take_length(input, 4)?),
        _ => return Err(ValueError::damaged("a value has an unsupported MessagePack marker")),
    })
}

#[inline]
fn take_length(input: &mut &[u8], width: usize) -> Result<usize, ValueError> {
    Ok(take_bytes(input, width)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)))
}

#[inline]
pub(in crate::value) fn take_bytes<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], ValueError> {
    input.split_off(..len).ok_or_else(|| ValueError::damaged("a value is truncated"))
}

/// Appends the header of a string, list or map to `buffer`. [`Header::Other`] is written as the header of binary data.
#[inline]
pub(in crate::value) fn write_header(buffer: &mut Vec<u8>, header: Header) {
    // Writing to a `Vec` cannot fail, and a document rejects a change that would make a length exceed 32 bits.
    let _ = match header {
        Header::String(len) => rmp::encode::write_str_len(buffer, len as u32),
        Header::List(len) => rmp::encode::write_array_len(buffer, len as u32),
        Header::Map(len) => rmp::encode::write_map_len(buffer, len as u32),
        Header::Other(len) => rmp::encode::write_bin_len(buffer, len as u32),
    };
}

/// Whether `value` is nil, or an empty string, list or map.
pub(in crate::value) fn is_null_or_empty(value: &[u8]) -> bool {
    value == [Marker::Null.to_u8()]
        || matches!(take_header(&mut &*value), Ok(Header::String(0) | Header::List(0) | Header::Map(0)))
}

/// Whether `value`, from a [`Document`](crate::value::Document) or a [`Change`](crate::value::Change), is what a derived
/// `Default` typically encodes to: nil, `false`, zero, an empty string or list, or a map of such values.
#[doc(hidden)]
pub fn is_blank(value: &[u8]) -> bool {
    let mut content = value;
    match take_header(&mut content) {
        Ok(Header::Map(entry_count)) => (0..entry_count).all(|_| {
            take_value(&mut content, MAX_DEPTH).is_ok() && take_value(&mut content, MAX_DEPTH).is_ok_and(is_blank)
        }),
        Ok(Header::Other(_)) => match Marker::from_u8(value[0]) {
            Marker::Null | Marker::False | Marker::FixPos(0) => true,
            Marker::F32 | Marker::F64 => content.iter().all(|byte| *byte == 0),
            _ => false,
        },
        _ => is_null_or_empty(value),
    }
}
