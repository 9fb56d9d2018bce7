//! One call of a node function or an error handler.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use crate::{
    Command, NodeError, State, TaskContext,
    compiled::NodeFuture,
    context::{ContextCache, Pause},
};

/// The result of one call.
pub(super) enum AttemptResult<S: State> {
    Completed(Command<S>),
    Paused(Box<Pause>),
    Failed(NodeError),
}

/// Calls a function and awaits its future, with the latest context of a cache as the current task. A panic in either
/// becomes a failure.
///
/// An `async fn` with the same logic is measurably slower, because each nested future moves the command once more.
pub(super) struct Attempt<'a, S: State, F> {
    contexts: &'a mut ContextCache,
    /// `Some` until the first poll.
    start: Option<F>,
    future: Option<NodeFuture<S>>,
    is_last: bool,
}

impl<'a, S: State, F> Attempt<'a, S, F> {
    /// Creates a call whose failure a retry policy or an error handler may still handle.
    pub(super) fn new(contexts: &'a mut ContextCache, start: F) -> Self {
        Self { contexts, start: Some(start), future: None, is_last: false }
    }

    /// Creates a call whose failure fails the task. The durable calls that caused the failure can then run again.
    pub(super) fn last(contexts: &'a mut ContextCache, start: F) -> Self {
        Self { is_last: true, ..Self::new(contexts, start) }
    }
}

impl<S: State, F: FnOnce() -> NodeFuture<S> + Unpin> Future for Attempt<'_, S, F> {
    type Output = AttemptResult<S>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<AttemptResult<S>> {
        let Self { contexts, start, future, is_last } = self.get_mut();
        let poll_user_code = || {
            if let Some(start) = start.take() {
                *future = Some(start());
            }
            let poll = future.as_mut().map_or(Poll::Pending, |future| future.as_mut().poll(cx));
            // The future's destructor is user code too, so it runs inside `catch_unwind`.
            if poll.is_ready() {
                *future = None;
            }
            poll
        };
        let result = match contexts.enter(|| catch_unwind(AssertUnwindSafe(poll_user_code))) {
            Ok(poll) => ready!(poll),
            Err(panic) => Err(NodeError::from_panic(panic)),
        };
        Poll::Ready(match contexts.find_used_context() {
            Some(context) => match apply_signals(context, result) {
                AttemptResult::Failed(error) if *is_last => AttemptResult::Failed(context.finish_with_error(error)),
                result => result,
            },
            None => result.map_or_else(AttemptResult::Failed, AttemptResult::Completed),
        })
    }
}

/// Combines the return value of a call with the signals of its `context`.
#[inline(never)]
fn apply_signals<S: State>(context: &TaskContext, result: Result<Command<S>, NodeError>) -> AttemptResult<S> {
    match context.take_signals() {
        // A pause takes precedence over the return value, so that node code cannot suppress it.
        Err(pause) => AttemptResult::Paused(pause),
        Ok(exports) => result
            .and_then(|command| Ok(Command::from_exports(exports)?.and(command)))
            .map_or_else(AttemptResult::Failed, AttemptResult::Completed),
    }
}
