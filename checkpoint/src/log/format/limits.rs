//! Bounds that are checked during decoding, so that a damaged record cannot cause an overflow later.

use serde::{Deserialize, Deserializer, de};

/// The maximum magnitude of a stored step, plan generation or record number. No real thread reaches it, and
/// incrementing a counter within it cannot overflow.
pub(in crate::log) const MAX_COUNT: u64 = 1 << 60;

/// The maximum length of a subgraph path. It exceeds the nesting that the engine allows, and is low enough that
/// traversing or dropping nested graph states cannot overflow the stack.
const MAX_SUBGRAPH_DEPTH: usize = 48;

/// Deserializes a counter, and rejects one whose magnitude exceeds [`MAX_COUNT`].
pub(super) fn deserialize_counter<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Copy + Into<i128>,
{
    let counter = T::deserialize(deserializer)?;
    let value: i128 = counter.into();
    if value.unsigned_abs() > MAX_COUNT.into() {
        return Err(de::Error::custom(format_args!("stored counter {value} exceeds the maximum, {MAX_COUNT}")));
    }
    Ok(counter)
}

/// Deserializes a subgraph path, and rejects one that is longer than [`MAX_SUBGRAPH_DEPTH`].
pub(super) fn deserialize_subgraph_path<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let path = Vec::deserialize(deserializer)?;
    let depth = path.len();
    if depth > MAX_SUBGRAPH_DEPTH {
        return Err(de::Error::custom(format_args!(
            "subgraph depth {depth} exceeds the maximum, {MAX_SUBGRAPH_DEPTH}"
        )));
    }
    Ok(path)
}
