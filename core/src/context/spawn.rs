//! Background work that stays inside the current task.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::FutureExt;
use tracing::{Instrument, Span};

use super::current::find_current_task;
use crate::{Error, NodeError};

/// Runs `future` on a Tokio task of its own, with the caller's current task and tracing span.
///
/// The future is dropped if the run is cancelled, is dropped or reaches its deadline.
///
/// # Panics
///
/// Outside a Tokio runtime, as [`tokio::spawn`] does.
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let future = future.in_current_span();
    let handle = match find_current_task() {
        Some(context) => {
            let stop_token = context.run_scope().stop_token.clone();
            tokio::spawn(stop_token.run_until_cancelled_owned(context.scope(future)))
        }
        None => tokio::spawn(future.map(Some)),
    };
    JoinHandle(Some(handle))
}

/// Runs `function` on Tokio's blocking thread pool, with the caller's current task and tracing span.
///
/// The function cannot be cancelled after it has started.
///
/// # Panics
///
/// Outside a Tokio runtime, as [`tokio::task::spawn_blocking`] does.
pub fn spawn_blocking<T: Send + 'static>(function: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let context = find_current_task();
    let span = Span::current();
    let handle = tokio::task::spawn_blocking(move || {
        let _entered = span.enter();
        match context {
            Some(context) => Some(context.sync_scope(function)),
            None => Some(function()),
        }
    });
    JoinHandle(Some(handle))
}

/// The result of [`spawn`] or [`spawn_blocking`]. It resolves to an error if the work panicked or was cancelled.
///
/// Dropping the handle cancels the work, so that the work does not outlive a node that timed out or was cancelled.
#[must_use = "dropping the handle cancels the work; await it, or call `detach`"]
pub struct JoinHandle<T>(
    /// The Tokio task returns `None` if the run was stopped.
    Option<tokio::task::JoinHandle<Option<T>>>,
);

impl<T> JoinHandle<T> {
    /// Drops the handle without cancelling the work.
    pub fn detach(mut self) {
        self.0 = None;
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, NodeError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(handle) = &mut self.0 else { return Poll::Pending };
        Poll::Ready(match ready!(handle.poll_unpin(cx)) {
            Ok(Some(value)) => Ok(value),
            Err(error) if error.is_panic() => Err(NodeError::from_panic(error.into_panic())),
            Ok(None) | Err(_) => Err(Error::Cancelled.into()),
        })
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        if let Some(handle) = &self.0 {
            handle.abort();
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
