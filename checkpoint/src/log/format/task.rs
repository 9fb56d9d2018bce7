//! The address of a task within its thread, and its interrupts.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::limits::deserialize_subgraph_path;
use crate::ids::InterruptId;

/// One segment of the path from the root graph to a subgraph call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathSegment {
    /// The calling task's index in [`Checkpoint::next_tasks`](super::Checkpoint::next_tasks).
    pub task_index: u32,
    /// Identifies the subgraph call among the calls that the task makes.
    pub call_key: SmolStr,
}

/// Identifies a task in the pending step of a thread's root graph or of one of its subgraphs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskAddress {
    /// The path to the task's graph. It is empty for the root graph.
    #[serde(deserialize_with = "deserialize_subgraph_path")]
    pub subgraph_path: Vec<PathSegment>,
    /// The task's index in that graph's [`Checkpoint::next_tasks`](super::Checkpoint::next_tasks).
    pub task_index: u32,
}

/// An interrupt that a task raised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredInterrupt {
    /// The interrupt's id.
    pub id: InterruptId,
    /// The payload, as an encoded JSON value.
    pub payload: Bytes,
    /// The answer, as an encoded JSON value, or `None` while the interrupt is open.
    pub answer: Option<Bytes>,
    /// The interrupt that this one replaces, because the task raised another payload when it ran again.
    #[serde(default)]
    pub supersedes: Option<SupersededPayload>,
}

/// An interrupt that a later one has replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SupersededPayload {
    /// The id of the replaced interrupt.
    pub id: InterruptId,
    /// Its payload, as an encoded JSON value.
    pub payload: Bytes,
}

impl StoredInterrupt {
    /// Creates an open interrupt that supersedes no other.
    pub fn new(id: InterruptId, payload: Bytes) -> Self {
        Self { id, payload, answer: None, supersedes: None }
    }
}
