//! Conversions between the `Checkpointer` contract's types and column values.

use std::{fmt::Display, time::Duration};

use superstep_checkpoint::{
    Bytes, ThreadId, ThreadStatus,
    backend::{Head, Life, Record, ThreadRow},
};
use tokio_postgres::{Row, types::FromSqlOwned};

use crate::error::Error;

/// Longer leases and times to live are clamped to 1,000 years, so that their end fits in a `timestamptz`.
const MAX_DURATION: Duration = Duration::from_hours(1000 * 365 * 24);

pub(super) fn encode_seconds(duration: Duration) -> f64 {
    duration.min(MAX_DURATION).as_secs_f64()
}

pub(super) fn encode_id(thread: &ThreadId) -> &[u8] {
    thread.as_str().as_bytes()
}

/// Converts a sequence number that will be stored, and so must be exact.
pub(super) fn encode_seq(seq: u64) -> Result<i64, Error> {
    seq.try_into().map_err(|_| Error::Invalid(format!("record number {seq} exceeds the maximum, 2^63 - 1")))
}

/// Converts a number that is only compared with stored ones, and so may saturate.
pub(super) fn clamp_to_bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn encode_status(status: ThreadStatus) -> Result<String, Error> {
    serde_plain::to_string(&status).map_err(create_decode_error)
}

/// Decodes a row that starts with the columns `head`, `metadata`, `life`, `status` and `updated_at`.
pub(super) fn decode_thread_row(id: ThreadId, row: &Row) -> Result<ThreadRow, Error> {
    let life = Life(row.try_get::<_, &[u8]>(2)?.try_into().map_err(create_decode_error)?);
    Ok(ThreadRow {
        id,
        head: Head { life, seq: row.try_get(0).map(i64::cast_unsigned)? },
        metadata: Bytes::copy_from_slice(row.try_get(1)?),
        status: serde_plain::from_str(row.try_get(3)?).map_err(create_decode_error)?,
        updated_at: row.try_get(4)?,
    })
}

/// Decodes a row with the columns of [`decode_thread_row`], followed by `id`.
pub(super) fn decode_listed_row(row: &Row) -> Result<ThreadRow, Error> {
    let id = str::from_utf8(row.try_get(5)?).map_err(create_decode_error)?;
    decode_thread_row(id.into(), row)
}

/// Decodes a record row of the SQL function `checkpoint_read`.
pub(super) fn decode_record(row: &Row) -> Result<Record, Error> {
    Ok(Record {
        seq: row.try_get(0).map(i64::cast_unsigned)?,
        bytes: Bytes::copy_from_slice(row.try_get(1)?),
        snapshot: row.try_get(5)?,
    })
}

/// Decodes the result of an SQL function that returns a single value.
pub(super) fn decode_scalar<T: FromSqlOwned>(rows: Vec<Row>) -> Result<T, Error> {
    let row = rows.first().ok_or_else(|| create_decode_error("the function returned no row"))?;
    Ok(row.try_get(0)?)
}

fn create_decode_error(reason: impl Display) -> Error {
    Error::Invalid(format!("cannot decode a value from the checkpoint tables: {reason}"))
}
