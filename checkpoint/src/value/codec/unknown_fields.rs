//! Detects stored fields that a type ignores, and that writing the decoded value again would erase.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    ByteSum, decode_scanned,
    scan::{self, Header, write_header},
    serialize_into,
};
use crate::value::{error::ValueError, limits::MAX_DEPTH};

/// The maximum number of field names that are probed. Each probe decodes the complete value.
const MAX_PROBES: usize = 64;

/// Decodes a value from a [`Document`](crate::value::Document) or a [`Change`](crate::value::Change), and rejects it if
/// it contains a field that `T` ignores. A field may be ignored if it is null or empty, or `is_retired` accepts its name.
#[doc(hidden)]
pub fn decode_complete<T>(stored: &[u8], is_retired: &dyn Fn(&str) -> bool) -> Result<T, ValueError>
where
    T: Serialize + DeserializeOwned,
{
    let value = decode_scanned(stored)?;
    if ByteSum::from_value(&value).is_ok_and(|sum| sum == ByteSum::from_bytes(stored)) {
        return Ok(value);
    }
    let mut rewritten = Vec::new();
    serialize_into(&mut rewritten, &value)?;
    let measure_rewritten = |bytes: &[u8]| Some(ByteSum::from_value(&decode_scanned::<T>(bytes).ok()?).ok()?.len);
    check_lost_fields(stored, &rewritten, is_retired, &measure_rewritten)?;
    Ok(value)
}

/// A field that is missing from `rewritten` may have been read through an alias. So its value is replaced with a longer
/// one: the type ignores the field only if that has no effect.
#[cold]
fn check_lost_fields(
    stored: &[u8],
    rewritten: &[u8],
    is_retired: &dyn Fn(&str) -> bool,
    measure_rewritten: &dyn Fn(&[u8]) -> Option<usize>,
) -> Result<(), ValueError> {
    let mut lost_fields = BTreeMap::new();
    collect_lost_fields(stored, rewritten, &mut lost_fields)?;
    for (name, value) in lost_fields.into_iter().filter(|(name, _)| !is_retired(name)).take(MAX_PROBES) {
        let offset = value.as_ptr().addr() - stored.as_ptr().addr();
        let mut probe = stored[..offset].to_vec();
        write_header(&mut probe, Header::String(value.len()));
        probe.resize(probe.len() + value.len(), b'?');
        probe.extend_from_slice(&stored[offset + value.len()..]);
        if measure_rewritten(&probe) == Some(rewritten.len()) {
            return Err(ValueError::UnknownField(name.to_owned()));
        }
    }
    Ok(())
}

/// Adds each field of `stored` that `rewritten` lacks to `lost_fields`, with its first value that is not empty.
fn collect_lost_fields<'a>(
    mut stored: &'a [u8],
    mut rewritten: &[u8],
    lost_fields: &mut BTreeMap<&'a str, &'a [u8]>,
) -> Result<(), ValueError> {
    match (scan::take_header(&mut stored)?, scan::take_header(&mut rewritten)?) {
        (Header::List(stored_count), Header::List(rewritten_count)) => {
            for _ in 0..stored_count.min(rewritten_count) {
                collect_lost_fields(take_value(&mut stored)?, take_value(&mut rewritten)?, lost_fields)?;
            }
        }
        (Header::Map(stored_count), Header::Map(rewritten_count)) => {
            let mut rewritten_entries = HashMap::new();
            for _ in 0..rewritten_count {
                rewritten_entries.insert(take_value(&mut rewritten)?, take_value(&mut rewritten)?);
            }
            for _ in 0..stored_count {
                let (key, value) = (take_value(&mut stored)?, take_value(&mut stored)?);
                if let Some(rewritten_value) = rewritten_entries.get(key) {
                    collect_lost_fields(value, rewritten_value, lost_fields)?;
                } else if !scan::is_null_or_empty(value)
                    && let Ok((name, _)) = rmp::decode::read_str_from_slice(key)
                {
                    lost_fields.entry(name).or_insert(value);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn take_value<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], ValueError> {
    scan::take_value(input, MAX_DEPTH)
}
