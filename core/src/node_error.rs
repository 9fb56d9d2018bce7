//! The error types of nodes, routes and durable tasks.

use std::{
    any::Any,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use superstep_checkpoint::BoxError;

/// The error type of nodes, routes and durable tasks. The `?` operator converts any error or string to it.
///
/// ```
/// use superstep_core::NodeError;
///
/// fn parse(text: &str) -> Result<u32, NodeError> {
///     if text.is_empty() {
///         return Err("nothing to parse".into());
///     }
///     Ok(text.parse()?)
/// }
///
/// assert!(parse("x").unwrap_err().is::<std::num::ParseIntError>());
/// ```
pub struct NodeError {
    error: BoxError,
    /// Set on the error of a durable call, and shared with its [`ErrorTracker`].
    was_read: Option<Arc<AtomicBool>>,
}

impl NodeError {
    /// Returns `true` if the wrapped error is an `E`.
    pub fn is<E: std::error::Error + 'static>(&self) -> bool {
        self.error.is::<E>()
    }

    /// Returns the first error of type `E` in the [`chain`](Self::chain).
    pub fn find<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }

    /// Returns an iterator over the wrapped error and its causes, including causes from inside subgraphs.
    pub fn chain(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        crate::error::iter_causes(self.as_error())
    }

    /// Returns a reference to the wrapped error.
    pub fn as_error(&self) -> &(dyn std::error::Error + 'static) {
        self.mark_read();
        &*self.error
    }

    /// Returns the wrapped error.
    pub fn into_inner(self) -> BoxError {
        self.mark_read();
        self.error
    }

    /// Creates a [`Panicked`] error from the payload of a caught panic.
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Panicked(message.unwrap_or("no message").to_owned()).into()
    }

    /// Starts to track what the node does with this error.
    pub(crate) fn attach_tracker(&mut self) -> ErrorTracker {
        ErrorTracker(self.was_read.insert(Arc::default()).clone())
    }

    fn mark_read(&self) {
        if let Some(was_read) = &self.was_read {
            was_read.store(true, Ordering::Relaxed);
        }
    }
}

/// Tells the engine whether the error of a durable call can be the reason why its node failed.
pub(crate) struct ErrorTracker(Arc<AtomicBool>);

impl ErrorTracker {
    /// Returns `true` until the error is dropped or unwrapped.
    pub(crate) fn is_alive(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Returns `true` if the error was formatted, inspected or unwrapped, so that its message may have been copied.
    pub(crate) fn was_read(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Lets `?` propagate the error of a durable task or an interrupt from a function that returns `anyhow::Result`.
impl From<NodeError> for anyhow::Error {
    fn from(error: NodeError) -> Self {
        Self::new(ErrorAdapter(error))
    }
}

/// Implements the standard error trait for a [`NodeError`], which cannot: it would conflict with its `From` conversion.
struct ErrorAdapter(NodeError);

impl std::error::Error for ErrorAdapter {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.error.source()
    }
}

impl fmt::Display for ErrorAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ErrorAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: Into<BoxError>> From<E> for NodeError {
    fn from(error: E) -> Self {
        Self { error: error.into(), was_read: None }
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_error(), f)
    }
}

impl fmt::Debug for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_error(), f)
    }
}

/// The error for a panic in user code. It contains the panic message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("panicked: {0}")]
pub struct Panicked(String);

/// The error for an attempt that exceeded its node's timeout.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("timed out after {0:?}")]
pub struct TimedOut(pub(crate) Duration);

/// The error that [`interrupt`](crate::interrupt) returns while it has no answer. Propagate it with `?`. The run pauses
/// even if the node ignores the error.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the task is paused, waiting for an answer")]
#[non_exhaustive]
pub struct Interrupted;
