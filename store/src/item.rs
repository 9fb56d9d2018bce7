//! Items: deserialized records, as returned to the application.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::Record;
use crate::error::{Result, StoreError};
use crate::{Namespace, Version, read_back};

/// A stored value with its namespace, key, version and timestamps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item<T = Value> {
    /// The item's namespace, relative to the scope of the handle that read it.
    #[serde(rename = "namespace")]
    pub namespace: Namespace,
    /// The item's key.
    #[serde(rename = "key")]
    pub key: String,
    /// The item's value.
    #[serde(rename = "value")]
    pub value: T,
    /// The item's version, which changes with every put. Pass it to [`Put::if_version`](crate::Put::if_version) for a
    /// conditional write.
    #[serde(rename = "version")]
    pub version: Version,
    /// The time of the put that created the item. Later puts do not change it.
    #[serde(rename = "created_at")]
    pub created_at: SystemTime,
    /// The time of the last put.
    #[serde(rename = "updated_at")]
    pub updated_at: SystemTime,
    /// The time at which the item expires, or `None` if it has no TTL. For a [sliding](crate::Ttl::sliding) TTL, this
    /// is the expiry time before the current read renewed it.
    #[serde(rename = "expires_at")]
    pub expires_at: Option<SystemTime>,
    /// The cosine similarity between the item and the search query, from -1 to 1. Higher is more similar. `None` unless
    /// the item comes from a search with a query.
    #[serde(rename = "score")]
    pub score: Option<f32>,
}

impl<T: DeserializeOwned> Item<T> {
    pub(crate) fn decode(path: &str, record: &Record, scope: &Namespace) -> Result<Self> {
        let (namespace, key) = Namespace::parse_path(path, scope)?;
        let to_system_time = |micros: i64| UNIX_EPOCH + Duration::from_micros(micros.try_into().unwrap_or_default());
        Ok(Self {
            namespace,
            key,
            value: decode_value(path, record, scope)?,
            version: record.version,
            created_at: to_system_time(record.created_at),
            updated_at: to_system_time(record.updated_at),
            expires_at: record.expires_at.map(to_system_time),
            score: None,
        })
    }
}

/// Deserializes the value of `record`. `path` and `scope` identify the item in an error.
pub(crate) fn decode_value<T: DeserializeOwned>(path: &str, record: &Record, scope: &Namespace) -> Result<T> {
    read_back::decode(&record.json).or_else(|source| {
        let (namespace, key) = Namespace::parse_path(path, scope)?;
        Err(match serde_json::from_str::<serde::de::IgnoredAny>(&record.json) {
            Ok(_) => StoreError::WrongType { namespace, key, expected: std::any::type_name::<T>(), source },
            Err(error) => StoreError::damaged(format_args!("item `{key}` in {namespace} is not JSON: {error}")),
        })
    })
}
