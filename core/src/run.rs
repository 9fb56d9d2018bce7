//! A call on a graph, as a future or as a stream.

mod watchdog;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::oneshot;
use watchdog::WatchedRun;

use crate::{
    Error, EventStream, Outcome, Result, State, StreamModes,
    engine::Launch,
    spawn,
    stream::{EventSink, create_event_channel},
};

/// A run of a graph. Await it to get its [`Outcome`], or call [`stream`](Self::stream) to get its events. It borrows
/// nothing, so it can be spawned.
///
/// # Cancel safety
///
/// Dropping a `Run` cancels its tasks, saves the results of those that finished, and releases the thread. That does not
/// apply to a [`detached`](Self::detached) run. The thread is then failed or, if the run is dropped because its Tokio
/// runtime shuts down, abandoned.
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct Run<S: State, O = S> {
    /// `Some` until the run is first polled or streamed.
    launch: Option<Box<Launch<S>>>,
    future: Option<BoxFuture<'static, Result<Outcome<S>>>>,
    is_detached: bool,
    output: fn(Arc<S>) -> Arc<O>,
}

impl<S: State, O> Run<S, O> {
    pub(crate) fn new(launch: Box<Launch<S>>, output: fn(Arc<S>) -> Arc<O>) -> Self {
        Self { launch: Some(launch), future: None, is_detached: false, output }
    }

    /// Lets the run outlive its caller: after its next poll, dropping the run or its stream no longer cancels it. A web
    /// service uses this for a run that must continue when the client disconnects.
    ///
    /// The run's deadline, cancellation token and drain token still apply. If the run fails after its caller is gone, the
    /// thread's status and error record the failure.
    ///
    /// Inside a node, a detached run behaves like work from [`spawn`]. It stops when the node's run is cancelled, is
    /// dropped or reaches its deadline, but not when that run finishes or pauses. A subgraph on the node's thread cannot
    /// outlive the step that called it: its next write fails with [`Error::Cancelled`]. To let a graph continue, give it
    /// its own checkpointer and thread id.
    ///
    /// # Panics
    ///
    /// When it is polled outside a Tokio runtime.
    pub fn detached(mut self) -> Self {
        self.future = self.future.map(detach);
        self.is_detached = true;
        self
    }

    /// Returns a stream of the run's events in these `modes`, followed by its outcome. If the run was already polled, the
    /// stream yields only the outcome.
    pub fn stream(mut self, modes: impl Into<StreamModes>) -> EventStream<S, O> {
        let (sender, receiver) = create_event_channel(EventStream::<S, O>::CAPACITY);
        let mut path_length = 0;
        if let Some(launch) = &mut self.launch {
            launch.set_sink(EventSink { modes: modes.into(), sender });
            path_length = launch.path_length();
        }
        self.start();
        // A detached run has its own task, which polls it.
        let future = if self.is_detached { self.future } else { self.future.map(|run| WatchedRun::new(run).boxed()) };
        EventStream::new(future, receiver, path_length, self.output)
    }

    pub(crate) fn max_concurrency(&self) -> Option<usize> {
        self.launch.as_ref()?.max_concurrency()
    }

    fn start(&mut self) {
        if let Some(launch) = self.launch.take() {
            let future = launch.run().boxed();
            self.future = Some(if self.is_detached { detach(future) } else { future });
        }
    }
}

/// Wraps `run` in a future that spawns it on its first poll, and then waits for its result.
pub(crate) fn detach<T: Send + 'static>(run: BoxFuture<'static, Result<T>>) -> BoxFuture<'static, Result<T>> {
    Box::pin(async move {
        let (sender, receiver) = oneshot::channel();
        spawn(async move { drop(sender.send(run.await)) }).detach();
        receiver.await.unwrap_or(Err(Error::Cancelled))
    })
}

impl<S: State, O> Future for Run<S, O> {
    type Output = Result<Outcome<O>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.start();
        let Some(future) = &mut self.future else { return Poll::Pending };
        let result = std::task::ready!(future.poll_unpin(cx));
        self.future = None;
        Poll::Ready(result.map(|outcome| outcome.map(self.output)))
    }
}

impl<S: State, O> fmt::Debug for Run<S, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("started", &self.launch.is_none()).finish_non_exhaustive()
    }
}
