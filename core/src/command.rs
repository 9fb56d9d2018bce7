//! `Command`, the general form of a node's result.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use superstep_checkpoint::{BoxError, value};

use crate::{IntoTargets, State, Target, Update, erased_value::ErasedValue};

/// State updates, together with targets for the next step. The targets are added to those of the node's edges and
/// routes, except that the targets of an [error handler](crate::NodeOptions::on_error) replace them.
///
/// ```
/// use superstep_core::{Command, START, State, StateGraph};
///
/// #[derive(State, Clone, Default)]
/// struct Order {
///     total: u32,
///     reviewed: bool,
/// }
///
/// let graph = StateGraph::<Order>::new()
///     .node("price", |_, _| async { Ok(Command::new().update(Order::update().total(900)).goto("review")) })
///     .node("review", |_, _| async { Ok(Order::update().reviewed(true)) })
///     .edge(START, "price")
///     .compile()?;
///
/// assert!(graph.invoke_blocking(Order::update(), ())?.finished()?.reviewed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a command does nothing until a node returns it"]
pub struct Command<S: State> {
    pub(crate) updates: SmallVec<S::Update, 1>,
    /// Boxed to keep the struct small: most commands have no routing, and every command is moved several times.
    pub(crate) routing: Option<Box<Routing>>,
}

/// The part of a command that affects control flow.
#[derive(Clone, Debug, Default)]
pub(crate) struct Routing {
    /// The targets in the node's own graph.
    pub(crate) targets: SmallVec<Target, 1>,
    /// The updates and targets for the parent graph. If there are any, the subgraph ends after the current step.
    pub(crate) exports: Vec<Export>,
    /// Whether the edges, routes and joins that leave the node are skipped.
    pub(crate) replaces_edges: bool,
}

/// An update or a target that a subgraph passes to the parent task that called it.
#[derive(Clone, Debug)]
pub(crate) enum Export {
    Update(ErasedValue),
    Goto(Target),
}

impl<S: State> Command<S> {
    /// Creates a command without updates or targets.
    pub fn new() -> Self {
        Self { updates: SmallVec::new(), routing: None }
    }

    /// Adds an update, which is applied after the updates already in the command.
    pub fn update(mut self, update: S::Update) -> Self {
        self.updates.push(update);
        self
    }

    /// Adds nodes or [sends](crate::send) to the next step.
    pub fn goto(mut self, targets: impl IntoTargets) -> Self {
        self.routing_mut().targets.extend(targets.into_targets());
        self
    }

    /// Ends this subgraph after the current step, and applies `update` to the state of the parent graph.
    pub fn update_parent(mut self, update: impl Update) -> Self {
        self.routing_mut().exports.push(Export::Update(ErasedValue::from_update(update)));
        self
    }

    /// Ends this subgraph after the current step, and adds `targets` to the next step of the parent graph.
    pub fn goto_parent(mut self, targets: impl IntoTargets) -> Self {
        self.routing_mut().exports.extend(targets.into_targets().map(Export::Goto));
        self
    }

    /// Appends the updates and targets of `other` to those of this command.
    pub fn and(mut self, other: Self) -> Self {
        self.updates.extend(other.updates);
        if let Some(other_routing) = other.routing {
            let routing = self.routing_mut();
            routing.targets.extend(other_routing.targets);
            routing.exports.extend(other_routing.exports);
            routing.replaces_edges |= other_routing.replaces_edges;
        }
        self
    }

    /// Returns the updates, in the order in which they are applied.
    pub fn updates(&self) -> &[S::Update] {
        &self.updates
    }

    /// Returns the names of the command's targets in its own graph.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.routing.iter().flat_map(|routing| &routing.targets).map(|target| &*target.node)
    }

    /// Returns `true` if the command ends this subgraph, because it has an update or a target for the parent graph.
    pub fn leaves_graph(&self) -> bool {
        self.routing.as_ref().is_some_and(|routing| !routing.exports.is_empty())
    }

    /// Encodes the command losslessly. Use this to return a command from a [durable task](crate::task).
    ///
    /// # Errors
    ///
    /// Returns an error if an update or the payload of a send cannot be serialized.
    pub fn encode(&self) -> Result<Bytes, BoxError> {
        let updates = self.updates.iter().map(Update::encode).collect::<Result<_, _>>()?;
        let mut targets = Vec::new();
        let mut exports = Vec::new();
        if let Some(routing) = &self.routing {
            targets = routing.targets.iter().map(StoredTarget::from_target).collect::<Result<_, _>>()?;
            exports = routing.exports.iter().map(Export::encode).collect::<Result<_, _>>()?;
        }
        let replaces_edges = self.routing.as_ref().is_some_and(|routing| routing.replaces_edges);
        Ok(value::encode(&StoredCommand(updates, targets, exports, replaces_edges))?)
    }

    /// Decodes the output of [`encode`](Self::encode).
    ///
    /// # Errors
    ///
    /// Returns an error if `bytes` is not an encoded command for the state `S`.
    pub fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
        let StoredCommand(updates, targets, exports, replaces_edges) = value::decode(bytes)?;
        let updates = updates.iter().map(|bytes| S::Update::decode(bytes)).collect::<Result<_, _>>()?;
        let exports = exports.iter().map(|bytes| Export::decode(bytes)).collect::<Result<_, _>>()?;
        let routing =
            Routing { targets: targets.into_iter().map(StoredTarget::into_target).collect(), exports, replaces_edges };
        Ok(Self { updates, routing: Some(Box::new(routing)) })
    }

    /// Makes the command's targets, if it has any, the only successors of its task.
    pub(crate) fn replace_edges_with_targets(mut self) -> Self {
        if let Some(routing) = &mut self.routing {
            routing.replaces_edges = !routing.targets.is_empty();
        }
        self
    }

    fn routing_mut(&mut self) -> &mut Routing {
        self.routing.get_or_insert_default()
    }

    /// Converts the exports of a subgraph to a command of the parent graph.
    pub(crate) fn from_exports(exports: Vec<Export>) -> Result<Self, BoxError> {
        let mut command = Self::new();
        for export in exports {
            match export {
                Export::Goto(target) => command.routing_mut().targets.push(target),
                Export::Update(update) => {
                    let update = update.to_update().map_err(|error| {
                        format!("the update passed to `update_parent` does not match the parent's state: {error}")
                    })?;
                    command.updates.push(update);
                }
            }
        }
        Ok(command)
    }
}

/// The stored form of a command: its encoded updates, its targets, its encoded exports, and [`Routing::replaces_edges`],
/// which is omitted if it is false. The field order is part of the stored format.
#[derive(Serialize, Deserialize)]
struct StoredCommand(
    Vec<Bytes>,
    Vec<StoredTarget>,
    Vec<Bytes>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")] bool,
);

/// The stored form of a target: its node name and its encoded payload. The field order is part of the stored format.
#[derive(Serialize, Deserialize)]
struct StoredTarget(String, Option<Bytes>);

#[derive(Serialize, Deserialize)]
enum StoredExport {
    #[serde(rename = "Update")]
    Update(Bytes),
    #[serde(rename = "Goto")]
    Goto(StoredTarget),
}

impl StoredTarget {
    fn from_target(target: &Target) -> Result<Self, BoxError> {
        let payload = target.payload.as_ref().map(ErasedValue::encode).transpose()?;
        Ok(Self(target.node.to_string(), payload))
    }

    fn into_target(self) -> Target {
        let Self(node, payload) = self;
        Target { node: node.into(), payload: payload.map(ErasedValue::Stored) }
    }
}

impl Export {
    pub(crate) fn encode(&self) -> Result<Bytes, BoxError> {
        Ok(value::encode(&match self {
            Self::Update(update) => StoredExport::Update(update.encode()?),
            Self::Goto(target) => StoredExport::Goto(StoredTarget::from_target(target)?),
        })?)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, BoxError> {
        Ok(match value::decode(bytes)? {
            StoredExport::Update(update) => Self::Update(ErasedValue::Stored(update)),
            StoredExport::Goto(target) => Self::Goto(target.into_target()),
        })
    }
}

impl<S: State> Default for Command<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: State> Clone for Command<S> {
    fn clone(&self) -> Self {
        Self { updates: self.updates.clone(), routing: self.routing.clone() }
    }
}

impl<S: State> fmt::Debug for Command<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("updates", &self.updates).field("routing", &self.routing).finish()
    }
}

/// A type that a node can return inside `Ok`: an update of its state, a [`Command`], or `()` to change nothing.
#[diagnostic::on_unimplemented(
    message = "a node of a graph over `{S}` cannot return `{Self}`",
    label = "this node returns `Ok` of `{Self}`",
    note = "return `Ok({S}::update().some_field(value))`, `Ok(Command::new().goto(…))` or `Ok(())`"
)]
pub trait NodeOutput<S: State> {
    /// Whether a value of this type can select the next nodes. [`compile`](crate::StateGraph::compile) uses it to
    /// determine which nodes are reachable.
    #[doc(hidden)]
    const CAN_HAVE_TARGETS: bool = false;

    /// Converts the value to the equivalent command.
    fn into_command(self) -> Command<S>;
}

impl<S: State> NodeOutput<S> for Command<S> {
    const CAN_HAVE_TARGETS: bool = true;

    fn into_command(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<U: Update> NodeOutput<U::State> for U {
    fn into_command(self) -> Command<U::State> {
        Command { updates: SmallVec::inline([self]), routing: None }
    }
}

impl<S: State> NodeOutput<S> for () {
    fn into_command(self) -> Command<S> {
        Command::new()
    }
}

/// These bytes are in stored threads. If a test fails, fix the code; never change the expected bytes.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::send;

    #[derive(crate::State, Clone, Default)]
    struct Counter {
        count: u8,
    }

    #[test]
    fn export_variants_match_golden_bytes() {
        let target = StoredTarget("node".into(), Some(Bytes::from_static(b"\x07")));
        for export in [StoredExport::Update(Bytes::from_static(b"\x01\x02")), StoredExport::Goto(target)] {
            let expected: &[u8] = match export {
                StoredExport::Update(_) => b"\x81\xa6Update\xc4\x02\x01\x02",
                StoredExport::Goto(_) => b"\x81\xa4Goto\x92\xa4node\xc4\x01\x07",
            };
            assert_eq!(value::encode(&export).unwrap(), expected);
            assert_eq!(Export::decode(expected).unwrap().encode().unwrap(), expected);
        }
    }

    #[test]
    fn command_that_replaces_edges_matches_golden_bytes() {
        let command = Command::<Counter>::new().goto("next").replace_edges_with_targets();
        let expected: &[u8] = b"\x94\x90\x91\x92\xa4next\xc0\x90\xc3";
        assert_eq!(command.encode().unwrap(), expected);
        assert_eq!(Command::<Counter>::decode(expected).unwrap().encode().unwrap(), expected);
    }

    #[test]
    fn command_matches_golden_bytes() {
        let command = Command::<Counter>::new()
            .update(Counter::update().count(3))
            .goto("next")
            .goto(send("worker", 7u8))
            .goto_parent("outer");
        let expected: &[u8] = b"\x93\x91\xc4\x09\x93\x00\xa5count\x03\x92\x92\xa4next\xc0\x92\xa6worker\xc4\x01\x07\
            \x91\xc4\x0e\x81\xa4Goto\x92\xa5outer\xc0";
        assert_eq!(command.encode().unwrap(), expected);
        assert_eq!(Command::<Counter>::decode(expected).unwrap().encode().unwrap(), expected);
    }
}
