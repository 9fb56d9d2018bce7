//! The events that a thread's log stores.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    checkpoint::{ChangeBase, Checkpoint},
    limits::deserialize_subgraph_path,
    run::{RunRecord, RunStart},
    task::{PathSegment, StoredInterrupt, TaskAddress},
    thread_state::{ForkBase, ThreadState},
};
use crate::backend::ThreadStatus;

/// One event in a thread's log. A record contains one or more entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The fold of all earlier entries, so that a reader can start here.
    #[serde(rename = "Snapshot")]
    Snapshot(Box<ThreadState>),
    /// A run claimed the thread.
    #[serde(rename = "Started")]
    RunStarted {
        /// The stored part of the run's config.
        run: Arc<RunRecord>,
        /// What the run does with the pending work.
        start: RunStart,
    },
    /// A fork restored the thread's values to those of an older checkpoint.
    #[serde(rename = "Rewound")]
    Forked(Box<ForkBase>),
    /// The root graph or a subgraph created a checkpoint.
    #[serde(rename = "Checkpoint")]
    Checkpoint {
        /// The path to the graph. It is empty for the root graph.
        #[serde(deserialize_with = "deserialize_subgraph_path")]
        subgraph_path: Vec<PathSegment>,
        /// The new checkpoint.
        checkpoint: Checkpoint,
        /// The values that `changes` apply to.
        base: ChangeBase,
        /// The encoded [`Changes`](crate::value::Changes) to the graph's state.
        changes: Bytes,
        /// The encoded writes that the step added to [`GraphState::exports`](super::GraphState::exports).
        exports: Vec<Bytes>,
    },
    /// A task finished in a step that has no checkpoint yet.
    #[serde(rename = "Finished")]
    TaskFinished {
        /// The task that finished.
        task: TaskAddress,
        /// The encoded command that the task returned.
        writes: Bytes,
    },
    /// A task failed, or its writes were rejected.
    #[serde(rename = "Failed")]
    TaskFailed {
        /// The task that failed.
        task: TaskAddress,
        /// The error message.
        error: String,
        /// Whether the task returned successfully and its writes were then rejected.
        writes_rejected: bool,
    },
    /// A task paused.
    #[serde(rename = "Paused")]
    TaskPaused {
        /// The task that paused.
        task: TaskAddress,
        /// The task's open interrupts, each with its call key. It is empty if only a subgraph of the task paused.
        interrupts: Vec<(SmolStr, StoredInterrupt)>,
    },
    /// An interrupt was answered.
    #[serde(rename = "Answered")]
    InterruptAnswered {
        /// The task that raised the interrupt.
        task: TaskAddress,
        /// The interrupt's call key within that task.
        key: SmolStr,
        /// The answer, as an encoded JSON value.
        answer: Bytes,
    },
    /// A result was stored for an unfinished task, such as the return value of a durable task inside it.
    #[serde(rename = "Recorded")]
    ResultRecorded {
        /// The task that the result belongs to.
        task: TaskAddress,
        /// The result's key within that task.
        key: SmolStr,
        /// The encoded result.
        result: Bytes,
    },
    /// The run ended, and released the thread.
    #[serde(rename = "Ended")]
    RunEnded {
        /// The thread's status after the run.
        status: ThreadStatus,
        /// The error message, if the run failed.
        error: Option<String>,
    },
}

impl Entry {
    /// Returns the checkpoint, if this entry is a checkpoint of the root graph.
    pub(in crate::log) fn as_root_checkpoint(&self) -> Option<&Checkpoint> {
        match self {
            Self::Checkpoint { subgraph_path, checkpoint, .. } if subgraph_path.is_empty() => Some(checkpoint),
            _ => None,
        }
    }

    /// Whether the entry contains a run id or a timestamp, so that another writer would not produce the same bytes.
    pub(in crate::log) fn is_unique(&self) -> bool {
        matches!(self, Self::Snapshot(_) | Self::RunStarted { .. } | Self::Checkpoint { .. })
    }
}
