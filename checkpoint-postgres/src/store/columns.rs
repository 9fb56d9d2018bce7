//! Conversions between the `Store` contract's types and column values.

use superstep_store::{
    Ttl, Version,
    backend::{Hit, Record, Scan, VectorSpace},
};
use tokio_postgres::{Error, Row};

/// Builds a `LIKE` pattern for each text fragment that a matching item's JSON must contain.
pub(super) fn build_like_patterns(scan: &Scan) -> Vec<String> {
    scan.filter.fragments().iter().map(|fragment| build_contains_pattern(fragment)).collect()
}

fn build_contains_pattern(text: &str) -> String {
    format!("%{}%", text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

pub(super) fn clamp_to_integer(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// Decodes the SQL type `store_record` as a path and its record.
pub(super) fn decode_item(row: &Row) -> Result<(String, Record), Error> {
    let is_sliding = row.try_get(6)?;
    let record = Record {
        version: Version::from_bits(row.try_get(1)?),
        created_at: row.try_get(2)?,
        updated_at: row.try_get(3)?,
        expires_at: row.try_get(4)?,
        ttl: row.try_get::<_, Option<i64>>(5)?.map(|micros| Ttl::from_micros(micros, is_sliding)),
        json: row.try_get::<_, &str>(7)?.into(),
    };
    Ok((row.try_get(0)?, record))
}

/// Decodes the SQL type `store_record`, including its `score`.
pub(super) fn decode_hit(row: &Row) -> Result<Hit, Error> {
    let (path, record) = decode_item(row)?;
    Ok(Hit { score: row.try_get(8)?, path, record })
}

pub(super) fn decode_count(row: &Row) -> Result<usize, Error> {
    Ok(row.try_get::<_, i64>(0)?.unsigned_abs() as usize)
}

pub(super) fn decode_vector_space(row: &Row) -> Result<VectorSpace, Error> {
    Ok(VectorSpace { model: row.try_get(0)?, dimensions: row.try_get::<_, i32>(1)?.unsigned_abs() as usize })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_wildcards_are_escaped() {
        for (text, expected) in [("tea", "%tea%"), ("5%", r"%5\%%"), ("a_b", r"%a\_b%"), (r"\%", r"%\\\%%")] {
            assert_eq!(build_contains_pattern(text), expected);
        }
    }
}
