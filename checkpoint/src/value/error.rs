//! The errors of encoding and decoding values.

use std::fmt::Display;

use rmp::Marker;
use rmp_serde::{decode, encode};

use super::limits::{MAX_DEPTH, MAX_VALUE_BYTES};

/// A failure to encode or decode a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ValueError {
    /// The encoded value is larger than [`MAX_VALUE_BYTES`].
    #[error("the value is larger than the limit of {} MiB; store it elsewhere, and put a reference to it in the state", MAX_VALUE_BYTES >> 20)]
    TooLarge,
    /// The value is nested more deeply than [`MAX_DEPTH`].
    #[error("the value is nested more than {MAX_DEPTH} levels deep; flatten it")]
    TooDeep,
    /// The value failed to serialize, or would not decode to the value that was written.
    #[error("the value cannot be stored exactly: {0}")]
    Inexact(String),
    /// The stored value cannot be decoded as the requested type.
    #[error("the stored value does not match the requested type: {0}")]
    WrongType(String),
    /// The stored value contains a field with this name, which the requested type would discard.
    #[error("the stored value contains a field `{0}`, which the requested type does not have")]
    UnknownField(String),
    /// The bytes are not a valid encoding.
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
}

impl ValueError {
    #[cold]
    pub(super) fn damaged(detail: impl Into<String>) -> Self {
        Self::Damaged(detail.into())
    }

    #[cold]
    pub(super) fn inexact<T>(cause: &dyn Display) -> Self {
        Self::Inexact(format!(
            "`{}` does not deserialize to the value that it serializes ({cause}); check its serde attributes",
            std::any::type_name::<T>()
        ))
    }

    #[cold]
    pub(super) fn from_encode_error(error: encode::Error) -> Self {
        match error {
            // The only `io::Write` that can fail is the one that enforces the size limit.
            encode::Error::InvalidValueWrite(_) => Self::TooLarge,
            other => Self::from_message(other.to_string()),
        }
    }

    /// Converts the error of a serializer. The validating wrapper can only return serde's custom errors, as strings.
    #[cold]
    pub(super) fn from_message(message: String) -> Self {
        if message == Self::TooDeep.to_string() { Self::TooDeep } else { Self::Inexact(message) }
    }

    #[cold]
    pub(super) fn from_decode_error(error: decode::Error) -> Self {
        use Marker::{Array16, Array32, FixArray, FixMap, FixStr, Map16, Map32, Str8, Str16, Str32};
        Self::WrongType(match error {
            decode::Error::TypeMismatch(FixStr(_) | Str8 | Str16 | Str32) => "it is a string".into(),
            decode::Error::TypeMismatch(FixArray(_) | Array16 | Array32) => "it is a list".into(),
            decode::Error::TypeMismatch(FixMap(_) | Map16 | Map32) => "it is a map".into(),
            other => other.to_string(),
        })
    }
}
