//! The monetary cost of model calls.

use std::{fmt, ops::Add};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NANO_USD_PER_USD: f64 = 1e9;

/// An amount of US dollars, stored as an integer number of billionths so that sums are exact.
///
/// ```
/// use superstep_model::Cost;
///
/// let total = Cost::from_usd(0.1) + Cost::from_usd(0.2);
/// assert_eq!(total, Cost::from_usd(0.3));
/// assert_eq!(format!("{total} {total:.2}"), "$0.3 $0.30");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "Billionths of a US dollar")]
pub struct Cost(u64);

impl Cost {
    /// The cost of a free call.
    pub const ZERO: Self = Self(0);

    /// Rounds `usd` to the nearest billionth of a dollar. A negative amount or NaN becomes zero.
    pub fn from_usd(usd: f64) -> Self {
        Self((usd * NANO_USD_PER_USD).round() as u64)
    }

    /// Creates a cost from billionths of a dollar.
    pub const fn from_nano_usd(nano_usd: u64) -> Self {
        Self(nano_usd)
    }

    /// Returns the amount in dollars.
    pub fn as_usd(self) -> f64 {
        self.0 as f64 / NANO_USD_PER_USD
    }

    /// Returns the amount in billionths of a dollar.
    pub const fn as_nano_usd(self) -> u64 {
        self.0
    }
}

/// Saturates on overflow.
impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("$")?;
        self.as_usd().fmt(f)
    }
}
