//! Builds the calls of `threads.lua`, and decodes its replies.

use std::{
    fmt::Display,
    sync::LazyLock,
    time::{Duration, UNIX_EPOCH},
};

use redis::{Script, ScriptInvocation};
use superstep_checkpoint::{
    Bytes, ThreadId, ThreadStatus,
    backend::{Head, Life, Record, ThreadRow},
};

use crate::{database::Redis, error::Error};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("threads.lua")));

/// The number of shards that threads are distributed over. It is part of the stored format.
///
/// A shard's keys are in one Redis Cluster slot, so one script call can update both a thread and the shard's index, a
/// sorted set that lists its threads.
///
/// A listing reads every shard, which is why there are far fewer shards than slots.
pub(super) const SHARD_COUNT: u32 = 64;

/// The largest sequence number that Lua's floating-point numbers represent exactly.
pub(super) const MAX_SEQ: u64 = (1 << 53) - 1;

/// Longer leases and times to live are clamped to 1,000 years, so that Lua represents their end exactly.
const MAX_DURATION: Duration = Duration::from_hours(1000 * 365 * 24);

pub(super) type ScriptCall = ScriptInvocation<'static>;

/// Starts a call of `operation` on one thread.
pub(super) fn build_thread_call(redis: &Redis, operation: &str, thread: &ThreadId) -> ScriptCall {
    let id = thread.as_str();
    let mut call = build_call(redis, operation, compute_shard(id), id);
    call.arg(id);
    call
}

/// Starts a call of `operation` on all the threads of `shard`.
pub(super) fn build_shard_call(redis: &Redis, operation: &str, shard: u32) -> ScriptCall {
    build_call(redis, operation, shard, "")
}

fn compute_shard(thread_id: &str) -> u32 {
    crc32fast::hash(thread_id.as_bytes()) % SHARD_COUNT
}

fn build_call(redis: &Redis, operation: &str, shard: u32, thread_id: &str) -> ScriptCall {
    let shard_prefix = format!("{}:{{{shard}}}", redis.prefix());
    let mut call = SCRIPT.key(format!("{shard_prefix}:index"));
    call.key(format!("{shard_prefix}:expiries")).key(format!("{shard_prefix}:thread:{thread_id}")).arg(operation);
    call
}

/// Rounds up, so that a lease or a time to live is never shortened.
pub(super) fn encode_millis(duration: Duration) -> u64 {
    duration.min(MAX_DURATION).as_micros().div_ceil(1000) as u64
}

pub(super) fn encode_status(status: ThreadStatus) -> Result<String, Error> {
    serde_plain::to_string(&status).map_err(create_decode_error)
}

/// A stored record is a flag byte, which is `1` for a snapshot, followed by the record's bytes.
pub(super) fn encode_record(record: &Record) -> Vec<u8> {
    [if record.snapshot { b"1" } else { b"0" }, &*record.bytes].concat()
}

pub(super) fn decode_record(seq: u64, encoded: Vec<u8>) -> Result<Record, Error> {
    let Some(&flag) = encoded.first() else { return Err(create_decode_error(format_args!("record {seq} is empty"))) };
    Ok(Record { seq, snapshot: flag == b'1', bytes: Bytes::from(encoded).slice(1..) })
}

/// A thread's id, life, head, status, metadata, and the time of its last commit.
pub(super) type RowReply = (String, Vec<u8>, u64, String, Vec<u8>, u64);

pub(super) fn decode_row((id, life, seq, status, metadata, updated_at): RowReply) -> Result<ThreadRow, Error> {
    Ok(ThreadRow {
        id: id.into(),
        head: Head { life: Life(life[..].try_into().map_err(create_decode_error)?), seq },
        status: serde_plain::from_str(&status).map_err(create_decode_error)?,
        metadata: metadata.into(),
        updated_at: UNIX_EPOCH + Duration::from_millis(updated_at),
    })
}

fn create_decode_error(reason: impl Display) -> Error {
    Error::Invalid(format!("cannot decode a field of a thread's key: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shard_of_thread_id_is_stable() {
        assert_eq!(["order-7", "order-8"].map(compute_shard), [26, 11]);
    }

    #[test]
    fn durations_round_up_and_are_clamped() {
        for (duration, expected) in [
            (Duration::ZERO, 0),
            (Duration::from_micros(1), 1),
            (Duration::from_millis(2), 2),
            (Duration::MAX, 31_536_000_000_000),
        ] {
            assert_eq!(encode_millis(duration), expected, "{duration:?}");
        }
    }

    #[test]
    fn records_round_trip_with_flag_byte() {
        for (snapshot, encoded) in [(true, b"1abc"), (false, b"0abc")] {
            let record = Record { seq: 7, snapshot, bytes: Bytes::from_static(b"abc") };
            assert_eq!(encode_record(&record), encoded);
            assert_eq!(decode_record(7, encoded.to_vec()).unwrap(), record);
        }
        assert!(decode_record(7, Vec::new()).is_err());
    }
}
