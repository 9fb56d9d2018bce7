//! Item versions, for conditional writes.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::error::{Result, StoreError};

/// An opaque identifier for one put of one item, like an HTTP entity tag.
///
/// A version is not a per-item counter, so an item that is deleted and recreated never reuses an earlier version.
/// Versions are unordered. `Display` and serde both format a version as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version(i64);

impl Version {
    /// Returns a new version. Each process increments a 64-bit counter that starts at a random value, which makes
    /// collisions between processes very unlikely.
    pub(crate) fn generate() -> Self {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(std::process::id()).into());
        Self(NEXT.fetch_add(1, Ordering::Relaxed).cast_signed())
    }

    /// Returns the integer that a backend stores for this version.
    pub fn to_bits(self) -> i64 {
        self.0
    }

    /// Reconstructs a version from the `bits` that [`to_bits`](Self::to_bits) returned.
    pub fn from_bits(bits: i64) -> Self {
        Self(bits)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl FromStr for Version {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        match u64::from_str_radix(text, 16) {
            Ok(bits) if text.len() == 16 && !text.starts_with('+') => Ok(Self(bits.cast_signed())),
            _ => Err(StoreError::invalid(
                "a version must be 16 hexadecimal digits; pass a version returned by a read or a put",
            )),
        }
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = StoreError;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
