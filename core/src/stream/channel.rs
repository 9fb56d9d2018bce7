//! The event buffer of one stream.
//!
//! Tokio's bounded channel cannot exceed its capacity. This one can, so that a run which is stopping neither waits for
//! its consumer nor loses an event.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tokio::sync::{Semaphore, TryAcquireError, mpsc};
use tokio_util::sync::CancellationToken;

use super::RawEvent;

#[derive(Debug)]
struct BufferedEvent {
    event: RawEvent,
    /// Whether the event counts towards the capacity.
    has_permit: bool,
}

#[derive(Clone)]
pub(crate) struct EventSender {
    events: mpsc::UnboundedSender<BufferedEvent>,
    permits: Arc<Semaphore>,
}

#[derive(Debug)]
pub(crate) struct EventReceiver {
    events: mpsc::UnboundedReceiver<BufferedEvent>,
    permits: Arc<Semaphore>,
}

/// Creates a buffer that applies backpressure once it has `capacity` events.
pub(crate) fn create_event_channel(capacity: usize) -> (EventSender, EventReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let permits = Arc::new(Semaphore::new(capacity));
    (EventSender { events: sender, permits: permits.clone() }, EventReceiver { events: receiver, permits })
}

impl EventSender {
    /// Buffers `event`. While the buffer is full, this waits, unless `drain_token` is cancelled or the event reports a
    /// failed task. If the receiver is closed, the event is dropped.
    pub(super) async fn send(&self, event: RawEvent, drain_token: Option<&CancellationToken>) {
        let permit = match self.permits.try_acquire() {
            Ok(permit) => Some(permit),
            Err(TryAcquireError::Closed) => return,
            // A task that timed out must be able to fail its run, and so release the thread.
            Err(TryAcquireError::NoPermits) if event.is_task_failure() => None,
            Err(TryAcquireError::NoPermits) => {
                // Boxed, to keep the future of every send small.
                let acquire = Box::pin(async {
                    match drain_token {
                        Some(token) => token.run_until_cancelled(self.permits.acquire()).await?.ok(),
                        None => self.permits.acquire().await.ok(),
                    }
                });
                acquire.await
            }
        };
        let has_permit = permit.map(|permit| permit.forget()).is_some();
        let _ = self.events.send(BufferedEvent { event, has_permit });
    }
}

impl EventReceiver {
    /// Removes the oldest event, if there is one.
    pub(crate) fn try_receive(&mut self) -> Option<RawEvent> {
        let buffered = self.events.try_recv().ok()?;
        Some(self.release_permit(buffered))
    }

    /// Removes the oldest event, or registers the waker of `cx` for the next one.
    pub(super) fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<RawEvent> {
        match self.events.poll_recv(cx) {
            Poll::Ready(Some(buffered)) => Poll::Ready(self.release_permit(buffered)),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }

    /// Rejects further events, and unblocks the senders. The buffered events can still be received.
    pub(super) fn close(&mut self) {
        self.events.close();
        self.permits.close();
    }

    fn release_permit(&self, buffered: BufferedEvent) -> RawEvent {
        if buffered.has_permit {
            self.permits.add_permits(1);
        }
        buffered.event
    }
}

impl Drop for EventReceiver {
    fn drop(&mut self) {
        self.close();
    }
}
