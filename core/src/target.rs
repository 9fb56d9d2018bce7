//! The targets that a route or a command selects for the next step.

use std::borrow::Cow;

use serde::{Serialize, de::DeserializeOwned};

use crate::{NodeError, NodeName, erased_value::ErasedValue};

/// A node to run in the next step: a node name, [`END`](crate::END), or a [`send`].
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) node: TargetName,
    pub(crate) payload: Option<ErasedValue>,
}

/// The node name in a target. Most routes return string literals, which are borrowed instead of copied.
pub(crate) type TargetName = Cow<'static, str>;

/// Creates a target that runs a [worker](crate::StateGraph::worker) as a separate task. The worker receives `payload`
/// instead of the state.
///
/// Each send creates one task. The updates of these tasks are applied in the order in which the sends were returned.
pub fn send<P>(worker: impl Into<Cow<'static, str>>, payload: P) -> Target
where
    P: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    Target { node: worker.into(), payload: Some(ErasedValue::from_value(payload)) }
}

impl From<&'static str> for Target {
    fn from(node: &'static str) -> Self {
        Self { node: node.into(), payload: None }
    }
}

impl From<String> for Target {
    fn from(node: String) -> Self {
        Self { node: node.into(), payload: None }
    }
}

impl From<NodeName> for Target {
    fn from(node: NodeName) -> Self {
        String::from(node).into()
    }
}

/// A value that converts to zero or more [`Target`]s: a single target, or an `Option`, an array or a `Vec` of targets.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a target for the next step",
    note = "pass a node's name (`&'static str` or `String`), `END`, `send(worker, payload)`, or a `Vec` of those"
)]
pub trait IntoTargets {
    /// Returns the targets, in order.
    fn into_targets(self) -> impl Iterator<Item = Target>;
}

macro_rules! impl_into_single_target {
    ($($type:ty),*) => {$(
        impl IntoTargets for $type {
            fn into_targets(self) -> impl Iterator<Item = Target> {
                std::iter::once(self.into())
            }
        }
    )*};
}

impl_into_single_target!(Target, &'static str, String, NodeName);

impl<T: IntoTargets> IntoTargets for Option<T> {
    fn into_targets(self) -> impl Iterator<Item = Target> {
        self.into_iter().flat_map(T::into_targets)
    }
}

impl<T: Into<Target>> IntoTargets for Vec<T> {
    fn into_targets(self) -> impl Iterator<Item = Target> {
        self.into_iter().map(T::into)
    }
}

impl<T: Into<Target>, const N: usize> IntoTargets for [T; N] {
    fn into_targets(self) -> impl Iterator<Item = Target> {
        self.into_iter().map(T::into)
    }
}

/// The return type of a route: [targets](IntoTargets), or a `Result` of targets.
#[diagnostic::on_unimplemented(
    message = "a route cannot return `{Self}`",
    note = "return a node's name (`&'static str` or `String`), `END`, `send(worker, payload)`, a `Vec` of those, or \
            a `Result<_, NodeError>` of any of them; routes are not `async`"
)]
pub trait RouteOutput {
    /// Calls `visit` with each target, or returns the route's error.
    #[doc(hidden)]
    fn visit_targets(self, visit: &mut dyn FnMut(Target)) -> Result<(), NodeError>;
}

impl<T: IntoTargets> RouteOutput for T {
    fn visit_targets(self, visit: &mut dyn FnMut(Target)) -> Result<(), NodeError> {
        self.into_targets().for_each(visit);
        Ok(())
    }
}

impl<T: IntoTargets> RouteOutput for Result<T, NodeError> {
    fn visit_targets(self, visit: &mut dyn FnMut(Target)) -> Result<(), NodeError> {
        self?.visit_targets(visit)
    }
}
