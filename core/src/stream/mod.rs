//! Streams the events of a run while it executes.

mod channel;
mod event;
mod mode;
mod payload;
mod sink;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

pub(crate) use channel::{EventReceiver, EventSender, create_event_channel};
pub use event::{Event, Origin, TaskStatus};
pub(crate) use event::{RawEvent, RawTaskEvent};
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
pub use mode::{StreamMode, StreamModes};
pub use payload::Payload;
pub(crate) use sink::{EventSink, EventSinks};

use crate::{Outcome, Result, State, block_on};

/// A stream of the events of a run. The last item is [`Event::Done`] or an error.
///
/// The run starts when the stream is first polled. It waits while 64 events are unread, so a slow consumer applies
/// backpressure. Its deadline, cancellation token, drain token and node timeouts apply even if nothing reads the stream.
/// A draining run does not wait: it buffers the remaining events of its step.
///
/// ```
/// use superstep_core::{Event, START, State, StateGraph, StreamMode};
/// # #[derive(State, Clone, Default)]
/// # struct Counter { #[reduce(sum)] count: u32 }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let graph = StateGraph::<Counter>::new().node("add", |_, _| async { Ok(Counter::update().count(1)) });
/// let mut events = graph.edge(START, "add").compile()?.stream(Counter::update(), (), StreamMode::Values);
///
/// let mut counts = Vec::new();
/// while let Some(event) = events.next().await {
///     if let Event::Values { state, .. } = event? {
///         counts.push(state.count);
///     }
/// }
/// assert_eq!(counts, [0, 1]);
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Dropping the stream cancels the run's tasks, saves the results of those that finished, and releases the thread,
/// unless the run is [`detached`](crate::Run::detached).
#[must_use = "a run does nothing until its stream is polled"]
pub struct EventStream<S: State, O = S> {
    /// `None` after the run has completed.
    run: Option<BoxFuture<'static, Result<Outcome<S>>>>,
    /// The result of the run, held until the buffered events have been delivered.
    result: Option<Box<Result<Outcome<S>>>>,
    events: EventReceiver,
    /// The path length of the streamed graph, which distinguishes its own events from those of its subgraphs.
    depth: usize,
    to_output: fn(Arc<S>) -> Arc<O>,
}

impl<S: State, O> EventStream<S, O> {
    pub(crate) const CAPACITY: usize = 64;

    pub(crate) fn new(
        run: Option<BoxFuture<'static, Result<Outcome<S>>>>,
        events: EventReceiver,
        depth: usize,
        to_output: fn(Arc<S>) -> Arc<O>,
    ) -> Self {
        Self { run, result: None, events, depth, to_output }
    }

    /// Returns the next event, or `None` after the last one. This is [`StreamExt::next`], without the need to import
    /// the trait.
    pub async fn next(&mut self) -> Option<Result<Event<S, O>>> {
        StreamExt::next(self).await
    }

    /// Converts the stream to a blocking iterator, for code without an async runtime.
    pub fn blocking(mut self) -> impl Iterator<Item = Result<Event<S, O>>> {
        std::iter::from_fn(move || block_on(self.next()))
    }

    fn deliver_event(&self, event: RawEvent) -> Poll<Option<Result<Event<S, O>>>> {
        Poll::Ready(Some(Ok(event.into_typed(self.depth, self.to_output))))
    }
}

impl<S: State, O> Stream for EventStream<S, O> {
    type Item = Result<Event<S, O>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(event) = self.events.try_receive() {
            return self.deliver_event(event);
        }
        if let Some(run) = &mut self.run {
            let Poll::Ready(result) = run.poll_unpin(cx) else {
                return match self.events.poll_receive(cx) {
                    Poll::Ready(event) => self.deliver_event(event),
                    Poll::Pending => Poll::Pending,
                };
            };
            self.run = None;
            self.result = Some(Box::new(result));
            self.events.close();
            return self.poll_next(cx);
        }
        let to_output = self.to_output;
        let Some(result) = self.result.take() else { return Poll::Ready(None) };
        Poll::Ready(Some(result.map(|outcome| Event::Done(outcome.map(to_output)))))
    }
}

impl<S: State, O> fmt::Debug for EventStream<S, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").field("running", &self.run.is_some()).finish_non_exhaustive()
    }
}
