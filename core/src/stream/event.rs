//! The events that a stream yields.

use std::sync::Arc;

use serde::Serialize;
use superstep_checkpoint::{CheckpointId, log::CheckpointSource};
use uuid::Uuid;

use super::{Payload, StreamMode};
use crate::{GraphPath, NodeName, Outcome, State};

/// An event of a run or of one of its subgraphs. It serializes as a JSON object with a `type` key.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", bound = "O: Serialize + 'static")]
#[non_exhaustive]
pub enum Event<S: State, O = S> {
    /// The state after a step, or after the input was applied.
    Values {
        /// The step number.
        step: i64,
        /// The state. While this reference is alive, the next step must clone the state, which copies every field that
        /// is not a persistent collection.
        #[serde(serialize_with = "super::payload::serialize_output::<S, _, _>")]
        state: Arc<O>,
    },
    /// An update that a task returned.
    Updates {
        /// The task that produced the event.
        origin: Origin,
        /// The update.
        #[serde(serialize_with = "super::payload::serialize_update")]
        update: S::Update,
    },
    /// The state of a subgraph after one of its steps.
    SubgraphValues {
        /// The subgraph's path.
        path: GraphPath,
        /// The step number within the subgraph.
        step: i64,
        /// The subgraph's state, which has the subgraph's own state type.
        state: Payload,
    },
    /// An update that a subgraph's task returned.
    SubgraphUpdates {
        /// The task that produced the event.
        origin: Origin,
        /// The update, which has the subgraph's own update type.
        update: Payload,
    },
    /// A chunk of a model's reply, or the result of a tool call.
    Messages {
        /// The task that called the model or the tool.
        origin: Origin,
        /// The chunk.
        chunk: Payload,
    },
    /// A value that a node wrote to its [`StreamWriter`](crate::StreamWriter).
    Custom {
        /// The task that produced the event.
        origin: Origin,
        /// The value.
        data: Payload,
    },
    /// An attempt of a task started. If it is a retry, discard what the earlier attempts streamed.
    TaskStarted {
        /// The task that produced the event.
        origin: Origin,
    },
    /// A task ended.
    TaskEnded {
        /// The task that produced the event.
        origin: Origin,
        /// Whether the task finished, paused or failed.
        status: TaskStatus,
    },
    /// A checkpoint was created. Only a graph with a checkpointer emits this event.
    Checkpoint {
        /// The path of the graph that created the checkpoint.
        path: GraphPath,
        /// The checkpoint's id.
        id: CheckpointId,
        /// The checkpoint's step number.
        step: i64,
        /// The operation that created the checkpoint.
        source: CheckpointSource,
        /// The nodes of the next step.
        next: Vec<NodeName>,
    },
    /// The run finished or paused. This is always the last event, regardless of the stream modes.
    Done(Outcome<O>),
}

impl<S: State, O> Event<S, O> {
    /// Returns the path of the subgraph that produced the event. It is empty for the root graph.
    pub fn path(&self) -> &[NodeName] {
        match self {
            Self::Values { .. } | Self::Done(_) => &[],
            Self::SubgraphValues { path, .. } | Self::Checkpoint { path, .. } => path,
            Self::Updates { origin, .. }
            | Self::SubgraphUpdates { origin, .. }
            | Self::Messages { origin, .. }
            | Self::Custom { origin, .. }
            | Self::TaskStarted { origin }
            | Self::TaskEnded { origin, .. } => &origin.path,
        }
    }
}

/// Identifies the task that produced an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The path of the subgraph that contains the task.
    pub path: GraphPath,
    /// The name of the graph or agent that contains the task, unless its call set another
    /// [run name](crate::RunnableConfig::with_run_name).
    pub run_name: NodeName,
    /// The name of the task's node.
    pub node: NodeName,
    /// The step number within that subgraph.
    pub step: i64,
    /// The task's id, which is the same for every attempt.
    pub task_id: Uuid,
    /// The attempt number, starting at 1.
    pub attempt: u32,
}

/// The execution status of a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// The task has not started, or is still running.
    Pending,
    /// The task returned successfully.
    Finished,
    /// The task is waiting for the answer to an interrupt, or for a paused subgraph.
    Paused,
    /// The task failed with this error message.
    Failed(String),
}

/// An event with type-erased contents, so that it can pass through graphs with different state types.
#[derive(Clone, Debug)]
pub(crate) enum RawEvent {
    Task(Origin, RawTaskEvent),
    Values { path: GraphPath, step: i64, state: Payload },
    Checkpoint { path: GraphPath, id: CheckpointId, step: i64, source: CheckpointSource, next: Vec<NodeName> },
}

/// The contents of a [`RawEvent::Task`].
#[derive(Clone, Debug)]
pub(crate) enum RawTaskEvent {
    Started,
    Update(Payload),
    Message(Payload),
    Custom(Payload),
    Ended(TaskStatus),
}

impl RawEvent {
    pub(super) fn is_task_failure(&self) -> bool {
        matches!(self, Self::Task(_, RawTaskEvent::Ended(TaskStatus::Failed(_))))
    }

    pub(crate) fn mode(&self) -> StreamMode {
        match self {
            Self::Values { .. } => StreamMode::Values,
            Self::Checkpoint { .. } => StreamMode::Checkpoints,
            Self::Task(_, RawTaskEvent::Started | RawTaskEvent::Ended(_)) => StreamMode::Tasks,
            Self::Task(_, RawTaskEvent::Update(_)) => StreamMode::Updates,
            Self::Task(_, RawTaskEvent::Message(_)) => StreamMode::Messages,
            Self::Task(_, RawTaskEvent::Custom(_)) => StreamMode::Custom,
        }
    }

    /// Converts the event for a stream of the graph whose path has `depth` segments.
    ///
    /// A state or an update is downcast only if it comes from that graph. A subgraph's stays a [`Payload`], even if it
    /// has the same type.
    pub(super) fn into_typed<S: State, O>(self, depth: usize, to_output: fn(Arc<S>) -> Arc<O>) -> Event<S, O> {
        match self {
            Self::Values { path, step, state } => match downcast_at_depth(state, &path, depth) {
                Ok(state) => Event::Values { step, state: to_output(state) },
                Err(state) => Event::SubgraphValues { path, step, state },
            },
            Self::Checkpoint { path, id, step, source, next } => Event::Checkpoint { path, id, step, source, next },
            Self::Task(origin, RawTaskEvent::Update(update)) => match downcast_at_depth(update, &origin.path, depth) {
                Ok(update) => Event::Updates { origin, update: Arc::unwrap_or_clone(update) },
                Err(update) => Event::SubgraphUpdates { origin, update },
            },
            Self::Task(origin, RawTaskEvent::Message(chunk)) => Event::Messages { origin, chunk },
            Self::Task(origin, RawTaskEvent::Custom(data)) => Event::Custom { origin, data },
            Self::Task(origin, RawTaskEvent::Started) => Event::TaskStarted { origin },
            Self::Task(origin, RawTaskEvent::Ended(status)) => Event::TaskEnded { origin, status },
        }
    }
}

fn downcast_at_depth<T: Send + Sync + 'static>(
    payload: Payload,
    path: &GraphPath,
    depth: usize,
) -> Result<Arc<T>, Payload> {
    if path.len() == depth { payload.downcast() } else { Err(payload) }
}
