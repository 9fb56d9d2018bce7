//! The policies that the engine applies around the calls of a node function.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{ResultCache, RetryPolicy};
use crate::{Command, NodeError, State, TaskContext};

/// A running call of a node function or an error handler.
pub(crate) type NodeFuture<S> = BoxFuture<'static, Result<Command<S>, NodeError>>;

/// Starts an `on_error` handler with the error of the node's last attempt.
pub(crate) type ErrorHandlerFn<S> = Arc<dyn Fn(NodeError, Arc<S>, TaskContext) -> NodeFuture<S> + Send + Sync>;

/// The policies of one node, with the graph's defaults already filled in.
pub(crate) struct NodePolicies<S: State> {
    pub(crate) retry: Option<RetryPolicy>,
    /// The time limit of each attempt.
    pub(crate) timeout: Option<Duration>,
    pub(crate) cache: Option<ResultCache<S>>,
    /// Called with the error of the last attempt.
    pub(crate) error_handler: Option<ErrorHandlerFn<S>>,
}

impl<S: State> NodePolicies<S> {
    /// Returns `true` if at least one policy is set.
    pub(crate) fn is_configured(&self) -> bool {
        self.retry.is_some() || self.timeout.is_some() || self.cache.is_some() || self.error_handler.is_some()
    }
}

impl<S: State> Default for NodePolicies<S> {
    fn default() -> Self {
        Self { retry: None, timeout: None, cache: None, error_handler: None }
    }
}
