//! The stored form of a checkpoint.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::limits::deserialize_counter;
use crate::ids::CheckpointId;

/// The position of a graph between two steps. The state is stored separately, as changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The id, which the [`Writer`](crate::log::Writer) assigns.
    pub id: CheckpointId,
    /// The checkpoint that this one follows. A fork sets it; otherwise the writer sets it to the graph's last one.
    pub parent: Option<CheckpointId>,
    /// The number of the step that created the checkpoint. A thread's first checkpoint has step -1.
    #[serde(deserialize_with = "deserialize_counter")]
    pub step: i64,
    /// The kind of operation that created the checkpoint.
    pub source: CheckpointSource,
    /// Milliseconds since the Unix epoch, by the writer's clock. It is for display, and never used for ordering.
    pub created_at_ms: u64,
    /// How many times the graph has planned tasks. A checkpoint with the same generation as the one before it, such as
    /// a state update, preserves the progress of the planned tasks.
    #[serde(deserialize_with = "deserialize_counter")]
    pub plan_generation: u64,
    /// The version of the state type that wrote the checkpoint.
    pub state_version: u32,
    /// The tasks of the next step, in the order in which their updates apply.
    pub next_tasks: SmallVec<PlannedTask, 1>,
    /// The joins for which at least one source has run.
    pub joins: Vec<JoinProgress>,
    /// The deferred nodes, which run once no other task is left.
    pub deferred_nodes: Vec<SmolStr>,
    /// Whether the graph pauses at this checkpoint.
    pub is_breakpoint: bool,
    /// Whether format 1 code created the checkpoint. It is stored, because pruning encodes such a checkpoint again.
    #[serde(default = "get_format_1_flag")]
    pub is_format_1: bool,
}

/// Returns the value of a flag that marks format 1 data, for a struct that was stored without that flag.
pub(super) fn get_format_1_flag() -> bool {
    true
}

/// The kind of operation that created a checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CheckpointSource {
    /// New input arrived, and is not applied yet.
    #[default]
    #[serde(rename = "input")]
    Input,
    /// A step ran, or the input was applied.
    #[serde(rename = "loop")]
    Loop,
    /// The state was updated from outside the graph.
    #[serde(rename = "update")]
    Update,
    /// An older checkpoint was copied, in order to run from it again.
    #[serde(rename = "fork")]
    Fork,
}

/// A task of the step that follows a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedTask {
    /// The node to run.
    pub node: SmolStr,
    /// The encoded value that was sent to the node, if it is a worker.
    pub payload: Option<Bytes>,
}

/// A join that is waiting for more of its source nodes to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JoinProgress {
    /// The node that runs once every source has run.
    pub target: SmolStr,
    /// The source nodes that have run.
    pub arrived: Vec<SmolStr>,
    /// The source nodes that have not run yet.
    pub missing: Vec<SmolStr>,
}

impl JoinProgress {
    /// Creates the progress of a join into `target`, whose sources are divided into `arrived` and `missing`.
    pub fn new(target: SmolStr, arrived: Vec<SmolStr>, missing: Vec<SmolStr>) -> Self {
        Self { target, arrived, missing }
    }
}

/// The values that a checkpoint's changes apply to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeBase {
    /// The values at the same graph's last checkpoint.
    #[default]
    #[serde(rename = "Last")]
    LastCheckpoint,
    /// An empty document. The changes set every field.
    #[serde(rename = "Empty")]
    Empty,
    /// The current values of the parent graph.
    #[serde(rename = "Parent")]
    ParentGraph,
    /// The subgraph memory with this name, or an empty document if the thread has none.
    #[serde(rename = "Memory")]
    Memory(SmolStr),
}
