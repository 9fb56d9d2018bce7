//! Encodes values as MessagePack, and rejects a value that would not decode to what was written.

pub(super) mod scan;
mod unknown_fields;
mod validating;

use std::io;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
pub use unknown_fields::decode_complete;
use validating::Validating;

use super::{
    error::ValueError,
    limits::{Limits, MAX_DEPTH},
};

/// Encodes `value` as MessagePack. A struct is encoded as a map from field names to values.
///
/// ```
/// use superstep_checkpoint::value::{decode, encode};
///
/// let bytes = encode(&(u64::MAX, "a\0b".to_owned()))?;
/// assert_eq!(decode::<(u64, String)>(&bytes)?, (u64::MAX, "a\0b".to_owned()));
/// assert!(encode(&Some(None::<u8>)).is_err());
/// # Ok::<(), superstep_checkpoint::value::ValueError>(())
/// ```
///
/// # Errors
///
/// If `value` exceeds [`MAX_VALUE_BYTES`](super::MAX_VALUE_BYTES) or [`MAX_DEPTH`], or would not decode to the value
/// that was written.
pub fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Bytes, ValueError> {
    round_trip(value).map(|(bytes, _)| bytes)
}

/// [Encodes](encode) `value`, and also returns the value that those bytes decode to. This takes no more time.
///
/// The two values differ if serde omits a field, or if two variants of an untagged enum have the same content. Use the
/// decoded value from then on, because that is the one that every other process sees.
///
/// # Errors
///
/// The errors of [`encode`].
pub fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<(Bytes, T), ValueError> {
    let mut buffer = Vec::with_capacity(64);
    let decoded = write_value(&mut buffer, value, Limits::VALUE)?;
    Ok((buffer.into(), decoded))
}

/// Converts `value` to JSON as `serde_json::to_value` does, but cannot overflow the stack.
///
/// # Errors
///
/// If `value` exceeds [`MAX_DEPTH`], or cannot be represented as JSON.
pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Result<serde_json::Value, ValueError> {
    serde_json::to_value(Validating::depth_only(value)).map_err(|error| ValueError::from_message(error.to_string()))
}

/// Decodes a value that [`encode`] wrote.
///
/// # Errors
///
/// If `bytes` are not exactly one MessagePack value, or that value is not a `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ValueError> {
    scan::check_single_value(bytes, MAX_DEPTH)?;
    decode_scanned(bytes)
}

/// Decodes `bytes` whose lengths and nesting [`scan`] has checked. Without that check, `rmp_serde` recurses into nested
/// enums until the stack overflows.
pub(super) fn decode_scanned<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ValueError> {
    T::deserialize(&mut rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable())
        .map_err(ValueError::from_decode_error)
}

/// Appends `value` to `buffer`, verifies that it round-trips, and returns the decoded value. After an error, `buffer` may
/// end in a partial value.
pub(super) fn write_value<T>(buffer: &mut Vec<u8>, value: &T, limits: Limits) -> Result<T, ValueError>
where
    T: Serialize + DeserializeOwned,
{
    let start = buffer.len();
    serialize_into(BoundedWriter { buffer, remaining_bytes: limits.max_bytes }, &Validating::new(value))?;
    let encoded = &buffer[start..];
    scan::check_single_value(encoded, limits.max_depth)?;

    // `T` need not implement `PartialEq`, so the decoded value is compared through its encoding.
    let decoded: T = decode_scanned(encoded).map_err(|error| ValueError::inexact::<T>(&error))?;
    if ByteSum::from_value(&decoded)? != ByteSum::from_bytes(encoded) {
        return Err(ValueError::inexact::<T>(&"the decoded value encodes differently"));
    }
    Ok(decoded)
}

fn serialize_into(writer: impl io::Write, value: &impl Serialize) -> Result<(), ValueError> {
    value
        .serialize(&mut rmp_serde::Serializer::new(writer).with_struct_map().with_human_readable())
        .map_err(ValueError::from_encode_error)
}

/// A writer that fails at the size limit, so that an oversized value is never encoded in full.
struct BoundedWriter<'a> {
    buffer: &'a mut Vec<u8>,
    remaining_bytes: usize,
}

impl io::Write for BoundedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes)?;
        Ok(bytes.len())
    }

    // The serializer is instantiated in the user's crate, and calls this for every marker and scalar.
    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.remaining_bytes = self.remaining_bytes.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The length and the wrapping sum of a byte sequence. This checksum ignores the order of the bytes, because a decoded
/// hash map iterates in a different order from the original.
#[derive(Default, PartialEq)]
struct ByteSum {
    len: usize,
    sum: u8,
}

impl ByteSum {
    fn from_value(value: &impl Serialize) -> Result<Self, ValueError> {
        let mut sum = Self::default();
        serialize_into(&mut sum, value)?;
        Ok(sum)
    }

    #[inline]
    fn from_bytes(bytes: &[u8]) -> Self {
        let mut sum = Self::default();
        sum.add_bytes(bytes);
        sum
    }

    #[inline]
    fn add_bytes(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.sum = bytes.iter().fold(self.sum, |sum, byte| sum.wrapping_add(*byte));
    }
}

impl io::Write for ByteSum {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add_bytes(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
