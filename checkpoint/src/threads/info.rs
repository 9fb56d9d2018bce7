//! The summary of a thread that listing returns.

use std::{collections::BTreeMap, time::SystemTime};

use serde_json::Value;

use crate::{
    backend::{ThreadRow, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
    log::decode_metadata,
};

/// The attributes of a thread that can be read without loading its state.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// The thread's id.
    pub id: ThreadId,
    /// The thread's status.
    pub status: ThreadStatus,
    /// The metadata of all the thread's runs, merged by key. A worker can rebuild an abandoned run's config from it.
    pub metadata: BTreeMap<String, Value>,
    /// The time of the thread's last commit, by the database's clock.
    pub updated_at: SystemTime,
}

impl ThreadInfo {
    pub(super) fn from_row(row: ThreadRow) -> Result<Self, CheckpointError> {
        let ThreadRow { id, status, metadata, updated_at, .. } = row;
        Ok(Self { metadata: decode_metadata(&id, &metadata)?, id, status, updated_at })
    }
}
