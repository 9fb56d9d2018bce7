//! The time to live of an item.

use std::time::Duration;

/// An item's time to live. A `Duration` converts to a [fixed](Self::fixed) TTL.
///
/// A TTL longer than 100 years is clamped to 100 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ttl {
    micros: i64,
    sliding: bool,
}

impl Ttl {
    /// 100 years. This keeps expiry timestamps below 2^53, the limit of exact integers in Redis Lua scripts.
    const MAX_MICROS: i64 = 100 * 365 * 24 * 3600 * 1_000_000;

    /// Creates a TTL that expires an item `lifetime` after its last put.
    pub fn fixed(lifetime: Duration) -> Self {
        Self::from_micros(lifetime.as_micros().try_into().unwrap_or(i64::MAX), false)
    }

    /// Creates a TTL that expires an item `lifetime` after it was last put, or last returned by a get or a search.
    pub fn sliding(lifetime: Duration) -> Self {
        Self { sliding: true, ..Self::fixed(lifetime) }
    }

    /// Reconstructs a TTL from the values of [`micros`](Self::micros) and [`is_sliding`](Self::is_sliding), which a
    /// backend stores.
    pub fn from_micros(micros: i64, sliding: bool) -> Self {
        Self { micros: micros.clamp(0, Self::MAX_MICROS), sliding }
    }

    /// Returns the duration in microseconds.
    pub fn micros(self) -> i64 {
        self.micros
    }

    /// Returns `true` if reading the item restarts the TTL.
    pub fn is_sliding(self) -> bool {
        self.sliding
    }
}

impl From<Duration> for Ttl {
    fn from(lifetime: Duration) -> Self {
        Self::fixed(lifetime)
    }
}
