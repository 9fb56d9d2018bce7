//! The `Result` that a node function returns, and adapters for functions that have another error type.

use futures_util::{TryFutureExt, future::ErrInto};

use crate::NodeError;

/// The return type of a node, a worker, an error handler or an entrypoint: `Result<T, NodeError>`.
///
/// It is the only implementation, which lets the compiler infer the error type of a closure that ends in `Ok(…)`. For a
/// function with another error type, use [`convert_error`].
#[diagnostic::on_unimplemented(
    message = "this function returns `{Self}`, and must return `Result<_, NodeError>`",
    label = "expected a function that returns `Result<_, NodeError>`",
    note = "for another error type, such as `anyhow::Error`, pass `convert_error(function)`, or \
            `convert_handler_error(function)` to `on_error`"
)]
pub trait NodeResult<T> {
    /// Returns `self`.
    #[doc(hidden)]
    fn into_result(self) -> Result<T, NodeError>;
}

#[diagnostic::do_not_recommend]
impl<T> NodeResult<T> for Result<T, NodeError> {
    fn into_result(self) -> Self {
        self
    }
}

/// Adapts an async function with any error type, such as `anyhow::Error`, for use as a [node](crate::StateGraph::node),
/// a [worker](crate::StateGraph::worker) or an [entrypoint](crate::StateGraph::entrypoint).
///
/// ```
/// use std::sync::Arc;
///
/// use anyhow::Context;
/// use superstep_core::{Runtime, START, State, StateGraph, convert_error};
///
/// #[derive(State, Clone, Default)]
/// struct Order {
///     text: String,
///     quantity: u32,
/// }
///
/// async fn parse_order(order: Arc<Order>, _: Runtime) -> anyhow::Result<OrderUpdate> {
///     Ok(Order::update().quantity(order.text.parse::<u32>().context("the quantity is invalid")?))
/// }
///
/// let graph = StateGraph::new().node("parse", convert_error(parse_order)).edge(START, "parse").compile()?;
/// assert_eq!(graph.invoke_blocking(Order::update().text("3"), ())?.finished()?.quantity, 3);
/// # anyhow::Ok(())
/// ```
pub fn convert_error<Input, Rt, Fut, T, E>(
    function: impl FnOnce(Input, Rt) -> Fut + Clone,
) -> impl FnOnce(Input, Rt) -> ErrInto<Fut, NodeError> + Clone
where
    Fut: Future<Output = Result<T, E>>,
    E: Into<NodeError>,
{
    move |input, runtime| function(input, runtime).err_into()
}

/// Like [`convert_error`], for an [error handler](crate::NodeOptions::on_error).
pub fn convert_handler_error<Input, Rt, Fut, T, E>(
    handler: impl FnOnce(NodeError, Input, Rt) -> Fut + Clone,
) -> impl FnOnce(NodeError, Input, Rt) -> ErrInto<Fut, NodeError> + Clone
where
    Fut: Future<Output = Result<T, E>>,
    E: Into<NodeError>,
{
    move |error, input, runtime| handler(error, input, runtime).err_into()
}
