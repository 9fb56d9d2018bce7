//! Builds the calls of `store.lua`, and decodes its replies.

use std::{num::ParseIntError, sync::LazyLock, time::Duration};

use redis::{Script, ScriptInvocation};
use superstep_checkpoint::backend::ClaimId;
use superstep_store::{
    StoreError, Ttl, Version,
    backend::{Change, Expect, Record, VectorSpace, Write, vector_bytes},
};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("store.lua")));

/// Must equal `MAX_SCAN_COUNT` in the script.
pub(super) const MAX_SCAN_COUNT: usize = 1000;

pub(super) type ScriptCall = ScriptInvocation<'static>;

/// The Redis keys of one store.
#[derive(Debug)]
pub(super) struct StoreKeys {
    /// Its hash tag contains the user's prefix, so that stores with different prefixes are distributed over a cluster.
    key_prefix: String,
    data_keys: [String; 3],
}

impl StoreKeys {
    pub(super) fn new(prefix: &str) -> Self {
        let key_prefix = format!("{prefix}:{{store:{prefix}}}");
        Self { data_keys: ["items", "paths", "expiries"].map(|name| format!("{key_prefix}:{name}")), key_prefix }
    }

    pub(super) fn build_call(&self, operation: &str) -> ScriptCall {
        let mut call = SCRIPT.key(&self.data_keys[..]);
        call.arg(operation);
        call
    }

    /// `resend_window` is how long the driver may resend the call, if it does so at all.
    pub(super) fn build_write_call(&self, writes: &[Write], resend_window: Option<Duration>) -> ScriptCall {
        let mut call = self.build_call("write");
        // A resent put or delete would conflict with its first application, or undo what other clients have written
        // since. A receipt key lets the script recognize the resent call.
        if let Some(resend_window) = resend_window
            && writes.iter().any(|write| matches!(write.change, Change::Put { .. } | Change::Delete))
        {
            // The receipt outlasts the window, because a call that was resent within it may arrive late.
            call.arg(resend_window.as_secs().saturating_mul(2).clamp(10, 86_400));
            call.key(format!("{}:receipt:{:x}", self.key_prefix, u128::from_le_bytes(ClaimId::random().0)));
        } else {
            call.arg(0);
        }
        for write in writes {
            append_write_arguments(&mut call, write);
        }
        call
    }
}

fn append_write_arguments(call: &mut ScriptCall, Write { path, expect, change }: &Write) {
    let (change_name, version, ttl, json, vector) = match change {
        Change::Put { json, version, ttl, vector } => ("put", Some(version), *ttl, &**json, vector.as_deref()),
        Change::Delete => ("delete", None, None, "", None),
        Change::Renew(version) => ("renew", Some(version), None, "", None),
        Change::Embed(version, vector) => ("embed", Some(version), None, "", vector.as_deref()),
    };
    call.arg(change_name).arg(path);
    match expect {
        Expect::Any => call.arg("any"),
        Expect::Absent => call.arg("absent"),
        Expect::Version(version) => call.arg(version.to_bits()),
    };
    call.arg(version.map_or(0, |version| version.to_bits()));
    match ttl {
        Some(ttl) => call.arg(ttl.micros()).arg(ttl.is_sliding()),
        None => call.arg("-").arg(false),
    };
    call.arg(json).arg(vector_bytes(vector.unwrap_or_default()));
}

pub(super) fn decode_record(text: &str) -> Result<Record, StoreError> {
    parse_record(text).ok_or_else(|| StoreError::damaged("an item's header cannot be parsed"))
}

/// Parses `version created_at updated_at expires_at ttl sliding json`.
fn parse_record(text: &str) -> Option<Record> {
    let mut fields = text.splitn(7, ' ');
    let version = Version::from_bits(fields.next()?.parse().ok()?);
    let created_at = fields.next()?.parse().ok()?;
    let updated_at = fields.next()?.parse().ok()?;
    let expires_at = parse_optional_integer(fields.next()?).ok()?;
    let ttl_micros = parse_optional_integer(fields.next()?).ok()?;
    let is_sliding = fields.next()?.parse::<i64>().ok()? == 1;
    let ttl = ttl_micros.map(|micros| Ttl::from_micros(micros, is_sliding));
    Some(Record { json: fields.next()?.into(), version, created_at, updated_at, expires_at, ttl })
}

fn parse_optional_integer(field: &str) -> Result<Option<i64>, ParseIntError> {
    if field == "-" { Ok(None) } else { field.parse().map(Some) }
}

pub(super) fn encode_vector_space(space: &VectorSpace) -> String {
    format!("{} {}", space.dimensions, space.model)
}

pub(super) fn decode_vector_space(text: &str) -> Result<VectorSpace, StoreError> {
    if let Some((dimensions, model)) = text.split_once(' ')
        && let Ok(dimensions) = dimensions.parse()
    {
        return Ok(VectorSpace { model: model.into(), dimensions });
    }
    Err(StoreError::damaged("the embedding model's name and dimensions cannot be parsed"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_header_is_parsed() {
        for (text, expires_at, ttl) in [
            (r#"-7 1 2 - - 0 "a b""#, None, None),
            (r#"-7 1 2 9 5 0 "a b""#, Some(9), Some(Ttl::from_micros(5, false))),
            (r#"-7 1 2 9 5 1 "a b""#, Some(9), Some(Ttl::from_micros(5, true))),
        ] {
            let record = decode_record(text).unwrap();
            assert_eq!((record.version.to_bits(), record.created_at, record.updated_at), (-7, 1, 2));
            assert_eq!((record.expires_at, record.ttl, &*record.json), (expires_at, ttl, r#""a b""#));
        }
    }

    #[test]
    fn malformed_record_is_rejected() {
        for text in ["", "7 1 2 - - 0", "- 1 2 - - 0 null", "7 1 2 x - 0 null", "7 1 2 - - - null"] {
            assert!(decode_record(text).is_err(), "{text}");
        }
    }

    #[test]
    fn vector_space_round_trips() {
        let space = VectorSpace { model: "a model".into(), dimensions: 3 };
        assert_eq!(encode_vector_space(&space), "3 a model");
        assert_eq!(decode_vector_space("3 a model").unwrap(), space);
        assert!(decode_vector_space("a model").is_err());
    }
}
