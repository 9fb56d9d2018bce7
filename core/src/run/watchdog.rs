//! Polls a streamed run while its consumer does not, so that deadlines, cancellation, draining and timeouts still apply.
//!
//! Spawning the run would achieve that too, but every event would then cross tasks, and dropping the stream could not
//! stop the run before the drop returns. So the consumer polls the run, and a watchdog task takes over only when the
//! consumer ignores a wakeup.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{JoinHandle, spawn};

/// How long the consumer may ignore a wakeup before the watchdog polls the run.
const TAKEOVER_DELAY: Duration = Duration::from_millis(50);

/// A run that makes progress after its first poll, whether or not it is polled again. Dropping it drops the run.
pub(super) struct WatchedRun<T> {
    shared: Arc<SharedRun<T>>,
    /// Spawned when the run is first pending. Dropping the handle aborts it.
    watchdog: Option<JoinHandle<()>>,
}

struct SharedRun<T> {
    future: Mutex<MaybeDone<BoxFuture<'static, T>>>,
    signal: Arc<WakeSignal>,
    /// The waker of `signal`. The run gets the same waker from the consumer and from the watchdog.
    waker: Waker,
}

/// Forwards the run's wakeups to the consumer and to the watchdog.
#[derive(Default)]
struct WakeSignal(Mutex<WakeState>);

#[derive(Default)]
struct WakeState {
    /// Whether the run was woken after its last poll started.
    is_woken: bool,
    consumer_poll_count: u64,
    consumer: Option<Waker>,
    watchdog: Option<Waker>,
}

impl Wake for WakeSignal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.0.lock();
        state.is_woken = true;
        let wakers = [state.consumer.take(), state.watchdog.take()];
        drop(state);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl WakeSignal {
    /// Waits until the run needs a poll, and returns how often the consumer has polled it.
    async fn wait_until_woken(&self) -> u64 {
        poll_fn(|cx| {
            let mut state = self.0.lock();
            if state.is_woken {
                return Poll::Ready(state.consumer_poll_count);
            }
            state.watchdog = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

impl<T> WatchedRun<T> {
    pub(super) fn new(run: BoxFuture<'static, T>) -> Self {
        let signal = Arc::new(WakeSignal::default());
        let shared = SharedRun { future: Mutex::new(maybe_done(run)), waker: signal.clone().into(), signal };
        Self { shared: Arc::new(shared), watchdog: None }
    }
}

impl<T: Send + 'static> Future for WatchedRun<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let Self { shared, watchdog } = &mut *self;
        let mut future = shared.future.lock();
        let mut state = shared.signal.0.lock();
        state.is_woken = false;
        state.consumer_poll_count += 1;
        drop(state);

        if Pin::new(&mut *future).poll(&mut Context::from_waker(&shared.waker)).is_ready() {
            return Pin::new(&mut *future).take_output().map_or(Poll::Pending, Poll::Ready);
        }
        let mut state = shared.signal.0.lock();
        if state.is_woken {
            drop(state);
            cx.waker().wake_by_ref();
        } else {
            state.consumer = Some(cx.waker().clone());
            drop(state);
        }
        drop(future);
        if watchdog.is_none() && Handle::try_current().is_ok() {
            *watchdog = Some(spawn(run_watchdog(shared.clone())));
        }
        Poll::Pending
    }
}

impl<T> Drop for WatchedRun<T> {
    fn drop(&mut self) {
        // The watchdog's reference would otherwise keep the run alive until the abort takes effect.
        *self.shared.future.lock() = MaybeDone::Gone;
    }
}

async fn run_watchdog<T>(shared: Arc<SharedRun<T>>) {
    // The consumer's poll count when the watchdog last took over.
    let mut takeover_poll_count = None;
    loop {
        let poll_count = shared.signal.wait_until_woken().await;
        if takeover_poll_count != Some(poll_count) {
            tokio::time::sleep(TAKEOVER_DELAY).await;
            if shared.signal.0.lock().consumer_poll_count != poll_count {
                continue;
            }
            takeover_poll_count = Some(poll_count);
        }
        match shared.poll_from_watchdog() {
            Some(Poll::Ready(())) => return shared.waker.wake_by_ref(),
            Some(Poll::Pending) => tokio::task::yield_now().await,
            None => takeover_poll_count = None,
        }
    }
}

impl<T> SharedRun<T> {
    /// Polls the run, and leaves its output for the consumer. Returns `None` if the consumer is polling it.
    fn poll_from_watchdog(&self) -> Option<Poll<()>> {
        let mut future = self.future.try_lock()?;
        if let MaybeDone::Gone = *future {
            return Some(Poll::Ready(()));
        }
        self.signal.0.lock().is_woken = false;
        Some(Pin::new(&mut *future).poll(&mut Context::from_waker(&self.waker)))
    }
}
