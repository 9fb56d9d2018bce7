//! Conversions between the `Checkpointer` contract's types and column values.

use std::time::{Duration, UNIX_EPOCH};

use rusqlite::{Error, Result, types::ValueRef};
use superstep_checkpoint::{Bytes, ThreadStatus};

/// Microseconds since the Unix epoch.
pub(super) type Timestamp = i64;

/// The database's clock is the host's, because every process that has the file open runs on one host.
pub(super) fn get_current_time() -> Timestamp {
    add_duration(0, UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Saturates, because a lease or a time to live may be any `Duration`.
pub(super) fn add_duration(timestamp: Timestamp, duration: Duration) -> Timestamp {
    timestamp.saturating_add(duration.as_micros().try_into().unwrap_or(Timestamp::MAX))
}

/// The status that the `status` column holds for `status`: an abandoned thread is stored as running, with no lease.
pub(super) fn to_stored_status(status: ThreadStatus) -> ThreadStatus {
    if status == ThreadStatus::Abandoned { ThreadStatus::Running } else { status }
}

pub(super) fn encode_status(status: ThreadStatus) -> Result<String> {
    serde_plain::to_string(&status).map_err(|error| Error::ToSqlConversionFailure(error.into()))
}

pub(super) fn decode_bytes(value: ValueRef<'_>) -> Result<Bytes> {
    Ok(Bytes::copy_from_slice(value.as_blob()?))
}
