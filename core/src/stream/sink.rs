//! The sending side of a run's event streams.

use std::{future::poll_fn, task::Poll};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{EventSender, RawEvent, StreamMode, StreamModes};

/// The channel to one stream, and the modes that the stream subscribes to.
#[derive(Clone)]
pub(crate) struct EventSink {
    pub(crate) modes: StreamModes,
    pub(crate) sender: EventSender,
}

/// The streams that receive a graph's events: its own stream, and those of its ancestor graphs.
#[derive(Clone, Default)]
pub(crate) struct EventSinks {
    /// The union of the modes of `sinks`.
    modes: StreamModes,
    sinks: Vec<EventSink>,
    /// Ends backpressure when it is cancelled, so that an unread stream cannot delay a shutdown.
    drain_token: Option<CancellationToken>,
}

impl EventSinks {
    pub(crate) fn add(&mut self, sink: EventSink) {
        self.modes = self.modes | sink.modes;
        self.sinks.push(sink);
    }

    /// Makes sends stop waiting for their consumers once `drain_token` is cancelled.
    pub(crate) fn set_drain_token(&mut self, drain_token: Option<&CancellationToken>) {
        if !self.sinks.is_empty() {
            self.drain_token = drain_token.cloned();
        }
    }

    /// Returns `true` if any stream subscribes to `mode`. Callers check this to avoid building unused events.
    #[inline]
    pub(crate) fn is_subscribed(&self, mode: StreamMode) -> bool {
        self.modes.contains(mode)
    }

    fn find_subscribers(&self, event: &RawEvent) -> impl Iterator<Item = &EventSender> + use<'_> {
        let mode = event.mode();
        self.sinks.iter().filter(move |sink| sink.modes.contains(mode)).map(|sink| &sink.sender)
    }

    /// Sends `event` to each subscribed stream, and waits while a stream's channel is full.
    ///
    /// A closed channel is ignored: it means that the run is being dropped, or that the consumer has stopped reading.
    pub(crate) async fn send(&self, event: RawEvent) {
        let mut subscribers = self.find_subscribers(&event);
        let Some(first) = subscribers.next() else { return };
        for subscriber in subscribers {
            subscriber.send(event.clone(), self.drain_token.as_ref()).await;
        }
        // The first subscriber is served last, so that it can take the event without a clone.
        first.send(event, self.drain_token.as_ref()).await;
        yield_to_consumer().await;
    }

    /// Like [`send`](Self::send), but blocks the thread. It panics if it has to send from an async context.
    pub(crate) fn send_blocking(&self, event: &RawEvent) {
        for subscriber in self.find_subscribers(event) {
            let send = subscriber.send(event.clone(), self.drain_token.as_ref());
            // Tokio's `block_on` panics in async code, where blocking could deadlock with the consumer.
            match Handle::try_current() {
                Ok(runtime) => runtime.block_on(send),
                Err(_) => pollster::block_on(send),
            }
        }
    }
}

/// Returns `Pending` once. A stream polls its run, so it can deliver an event only after the run yields.
///
/// Tokio's `yield_now` would also yield to the scheduler, which is slower and not required.
async fn yield_to_consumer() {
    let mut yielded = false;
    poll_fn(|cx| {
        if yielded {
            return Poll::Ready(());
        }
        yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
