//! The stored description of a run.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

/// The stored part of a run's config. It never contains a `configurable` value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunRecord {
    /// The run's id.
    pub id: Uuid,
    /// The run's name.
    pub name: Option<SmolStr>,
    /// The run's tags.
    pub tags: Vec<String>,
    /// The run's encoded metadata, or no bytes if it has none.
    pub metadata: Bytes,
    /// The `configurable` keys of the call that started the work. A call that continues the work must supply them.
    pub config_keys: Vec<String>,
    /// The `configurable` keys that were bound to the graph. The continuing call or its graph must supply them.
    pub bound_keys: Vec<String>,
    /// The recursion limit that the call set. A run that recovers this one reuses the limit and the breakpoints.
    pub recursion_limit: Option<u32>,
    /// The nodes that the call set a breakpoint before.
    pub interrupt_before: Option<Vec<SmolStr>>,
    /// The nodes that the call set a breakpoint after.
    pub interrupt_after: Option<Vec<SmolStr>>,
    /// A digest of the caller's idempotency key.
    pub idempotency_key: Option<Uuid>,
    /// A digest of the request that had the idempotency key. Format 1 has none.
    #[serde(default)]
    pub request_digest: Option<Uuid>,
    /// The name of the graph that owns the work that this run leaves pending. Format 1 has none.
    #[serde(default)]
    pub owner: Option<SmolStr>,
}

/// What a run does with the work that was pending on its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunStart {
    /// The run replaces the pending work, with new input or a fork.
    #[serde(rename = "Afresh")]
    New,
    /// The run continues the pending work, and passes every breakpoint that the thread is paused at.
    #[serde(rename = "Proceeding")]
    Proceed,
    /// The run answers interrupts, and continues the pending work.
    #[serde(rename = "Answering")]
    Resume,
    /// The run leaves interrupts and breakpoints unchanged, as a recovery or a state update does.
    #[serde(rename = "Keeping")]
    Continue,
}
