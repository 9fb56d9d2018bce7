//! Deserializes a token count.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, Unexpected, Visitor},
};

/// A token count. Also accepts `12.0`, as data frames write it, and `"12"`, as the JSON mapping of Protocol Buffers
/// writes it.
pub(super) struct TokenCount(pub(super) u64);

impl<'de> Deserialize<'de> for TokenCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TokenCountVisitor).map(Self)
    }
}

struct TokenCountVisitor;

impl Visitor<'_> for TokenCountVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a non-negative integer token count in `usage`")
    }

    fn visit_u64<E: Error>(self, count: u64) -> Result<u64, E> {
        Ok(count)
    }

    fn visit_i64<E: Error>(self, count: i64) -> Result<u64, E> {
        count.try_into().map_err(|_| E::invalid_value(Unexpected::Signed(count), &self))
    }

    fn visit_f64<E: Error>(self, count: f64) -> Result<u64, E> {
        count.to_string().parse().map_err(|_| E::invalid_value(Unexpected::Float(count), &self))
    }

    fn visit_str<E: Error>(self, count: &str) -> Result<u64, E> {
        count.trim().parse().map_err(|_| E::invalid_value(Unexpected::Str(count), &self))
    }
}
