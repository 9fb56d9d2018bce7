//! The result of a run that did not fail.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned, ser::SerializeStruct};
use serde_json::Value;
use superstep_checkpoint::{CheckpointId, InterruptId, log::JoinProgress};

use crate::{Error, GraphPath, NodeName, Result, state::OutputSerializer};

/// How a run ended: it finished, or it paused and can be continued by a later call.
///
/// ```
/// use superstep_core::{MemoryCheckpointer, Outcome, Resume, START, State, StateGraph};
/// # #[derive(State, Clone, Default)]
/// # struct Counter { #[reduce(sum)] count: u32 }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let graph = StateGraph::<Counter>::new()
///     .node("ask", |_, rt| async move { Ok(Counter::update().count(rt.interrupt::<u32>("How many?")?)) })
///     .edge(START, "ask")
///     .checkpointer(MemoryCheckpointer::new())
///     .compile()?;
///
/// let mut outcome = graph.invoke(Counter::update(), "a").await?;
/// while let Outcome::Paused(paused) = &outcome {
///     outcome = graph.resume(Resume::answer(paused.interrupts[0].id, 3), "a").await?;
/// }
/// assert_eq!(outcome.finished()?.count, 3);
/// # Ok(()) }
/// ```
#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case", bound = "S: Serialize + 'static")]
#[must_use = "the run may have paused; match on the outcome, or call `.finished()?`"]
pub enum Outcome<S> {
    /// The graph has no pending task.
    Finished(Finished<S>),
    /// The graph has pending tasks. It waits for an answer, at a breakpoint, or for another process.
    Paused(Paused<S>),
}

/// The result of a run that finished.
#[derive(Debug)]
pub struct Finished<S> {
    /// The final state.
    pub state: Arc<S>,
    /// The joins that never triggered their target, because only some of their sources ran.
    pub waiting_joins: Vec<JoinProgress>,
    /// The checkpoint at which the run ended, if the graph has a checkpointer.
    pub checkpoint_id: Option<CheckpointId>,
    pub(crate) serializer: OutputSerializer,
}

impl<S: Serialize + 'static> Serialize for Finished<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let mut object = serializer.serialize_struct("Finished", 3)?;
        object.serialize_field("state", &self.serializer.wrap(&*self.state))?;
        object.serialize_field("waiting_joins", &self.waiting_joins)?;
        object.serialize_field("checkpoint_id", &self.checkpoint_id)?;
        object.end()
    }
}

/// The result of a run that stopped while tasks were pending.
#[derive(Debug)]
pub struct Paused<S> {
    /// The current state, including the updates of the tasks that finished in the paused step.
    pub state: Arc<S>,
    /// What the run waits for.
    pub reason: PauseReason,
    /// The open interrupts, in task order.
    pub interrupts: Vec<Interrupt>,
    /// The node of each pending task.
    pub next: Vec<NodeName>,
    /// The latest checkpoint, if the graph has a checkpointer.
    pub checkpoint_id: Option<CheckpointId>,
    pub(crate) serializer: OutputSerializer,
}

impl<S: Serialize + 'static> Serialize for Paused<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let mut object = serializer.serialize_struct("Paused", 5)?;
        object.serialize_field("state", &self.serializer.wrap(&*self.state))?;
        object.serialize_field("reason", &self.reason)?;
        object.serialize_field("interrupts", &self.interrupts)?;
        object.serialize_field("next", &self.next)?;
        object.serialize_field("checkpoint_id", &self.checkpoint_id)?;
        object.end()
    }
}

/// What a paused run waits for. If several reasons apply, the first variant among them is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PauseReason {
    /// An interrupt needs an answer: call [`resume`](crate::Graph::resume).
    Interrupt,
    /// The run reached a breakpoint: call [`proceed`](crate::Graph::proceed).
    Breakpoint,
    /// The run's drain token was cancelled: call [`recover`](crate::Graph::recover) in another process.
    Drained,
}

/// An open interrupt: a request for an answer that a run is paused at.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Interrupt {
    /// The id to pass to [`Resume::answer`](crate::Resume::answer).
    pub id: InterruptId,
    /// The payload that the node passed to `interrupt`.
    pub value: Value,
    /// The node that called `interrupt`.
    pub node: NodeName,
    /// The path of the subgraph that contains the node.
    pub path: GraphPath,
    /// The earlier interrupt that this one replaces, if the node was replayed with a different payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<SupersededInterrupt>,
}

/// An interrupt whose answer was not used, because its node raised a different payload on replay.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SupersededInterrupt {
    /// The id of the earlier interrupt.
    pub id: InterruptId,
    /// The payload of the earlier interrupt.
    pub value: Value,
    /// Says where the new payload differs, for example "the payload changed at `/euros`".
    pub reason: String,
}

impl SupersededInterrupt {
    pub(crate) fn new(id: InterruptId, value: Value, new_value: &Value) -> Self {
        let reason = match find_first_difference(&value, new_value).as_str() {
            "" => "the payload changed".to_owned(),
            pointer => format!("the payload changed at `{pointer}`"),
        };
        Self { id, value, reason }
    }
}

/// Returns the JSON Pointer of the first innermost value in which `old` and `new` differ.
fn find_first_difference(old: &Value, new: &Value) -> String {
    let difference = match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let key = old.keys().chain(new.keys()).filter(|&key| old.get(key) != new.get(key)).min();
            key.map(|key| (key.replace('~', "~0").replace('/', "~1"), old.get(key), new.get(key)))
        }
        (Value::Array(old), Value::Array(new)) => {
            let index = (0..old.len().max(new.len())).find(|&index| old.get(index) != new.get(index));
            index.map(|index| (index.to_string(), old.get(index), new.get(index)))
        }
        _ => None,
    };
    match difference {
        Some((segment, Some(old), Some(new))) => format!("/{segment}{}", find_first_difference(old, new)),
        Some((segment, ..)) => format!("/{segment}"),
        None => String::new(),
    }
}

impl Interrupt {
    /// Deserializes the [payload](Self::value) as a `Q`.
    ///
    /// # Errors
    ///
    /// If the payload does not have the structure of a `Q`.
    pub fn question<Q: DeserializeOwned>(&self) -> serde_json::Result<Q> {
        Q::deserialize(&self.value)
    }
}

impl<S> Outcome<S> {
    /// Returns the final state.
    ///
    /// # Errors
    ///
    /// [`Error::Paused`] if the run paused. If a node propagates this error from a subgraph with `?`, the node
    /// pauses too.
    pub fn finished(self) -> Result<Arc<S>> {
        match self {
            Self::Finished(finished) => Ok(finished.state),
            Self::Paused(paused) => Err(Error::Paused { next: paused.next }),
        }
    }

    /// Returns the details of the pause, or `None` if the run finished.
    pub fn paused(self) -> Option<Paused<S>> {
        if let Self::Paused(paused) = self { Some(paused) } else { None }
    }

    /// The open interrupts. The slice is empty if the run finished.
    pub fn interrupts(&self) -> &[Interrupt] {
        if let Self::Paused(paused) = self { &paused.interrupts } else { &[] }
    }

    /// The checkpoint at which the run ended, if the graph has a checkpointer.
    pub fn checkpoint_id(&self) -> Option<CheckpointId> {
        match self {
            Self::Finished(Finished { checkpoint_id, .. }) | Self::Paused(Paused { checkpoint_id, .. }) => {
                *checkpoint_id
            }
        }
    }

    pub(crate) fn map<T>(self, convert: impl FnOnce(Arc<S>) -> Arc<T>) -> Outcome<T> {
        match self {
            Self::Finished(Finished { state, waiting_joins, checkpoint_id, serializer }) => {
                Outcome::Finished(Finished { state: convert(state), waiting_joins, checkpoint_id, serializer })
            }
            Self::Paused(Paused { state, reason, interrupts, next, checkpoint_id, serializer }) => {
                Outcome::Paused(Paused { state: convert(state), reason, interrupts, next, checkpoint_id, serializer })
            }
        }
    }
}
