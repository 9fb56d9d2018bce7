//! The runs and streams of the JSON API.

use std::{
    fmt,
    future::ready,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use serde_json::Value;

use super::convert::build_done_event;
use crate::{Outcome, Result, StreamModes, run::detach};

/// A [`Run`](crate::Run) of a [`JsonGraph`](crate::JsonGraph). Await it to get its [`Outcome`], or call
/// [`stream`](Self::stream) to get its events.
///
/// # Cancel safety
///
/// Dropping the run cancels its tasks, saves the results of those that finished, and releases the thread, unless the
/// run is [`detached`](Self::detached).
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct JsonRun {
    /// The run until its first poll, or the error that occurred while creating it.
    unstarted: Option<Result<Box<dyn ErasedRun>>>,
    running: Option<BoxFuture<'static, Result<Outcome<Value>>>>,
}

/// A [`Run`](crate::Run) without its type parameters.
pub(super) trait ErasedRun: Send {
    fn detached(self: Box<Self>) -> Box<dyn ErasedRun>;
    fn into_outcome(self: Box<Self>) -> BoxFuture<'static, Result<Outcome<Value>>>;
    fn into_stream(self: Box<Self>, modes: StreamModes) -> JsonStream;
}

impl JsonRun {
    pub(super) fn new(run: Result<Box<dyn ErasedRun>>) -> Self {
        Self { unstarted: Some(run), running: None }
    }

    /// Like [`Run::detached`](crate::Run::detached): the run continues after it is dropped, such as when a client
    /// disconnects.
    pub fn detached(self) -> Self {
        match self.unstarted {
            Some(run) => Self::new(run.map(ErasedRun::detached)),
            None => Self { unstarted: None, running: self.running.map(detach) },
        }
    }

    /// Streams the run's [events](crate::Event) for `modes`, each as a JSON object with a `type` key.
    ///
    /// The last item is the `done` event or an error. If the run has already been polled, the stream yields only that
    /// item.
    pub fn stream(self, modes: impl Into<StreamModes>) -> JsonStream {
        match self.unstarted {
            Some(Ok(run)) => run.into_stream(modes.into()),
            Some(Err(error)) => JsonStream::new(stream::once(ready(Err(error)))),
            None => {
                JsonStream::new(stream::iter(self.running).then(|running| async { build_done_event(running.await?) }))
            }
        }
    }
}

impl Future for JsonRun {
    type Output = Result<Outcome<Value>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(run) = self.unstarted.take() {
            self.running = Some(run?.into_outcome());
        }
        let Some(running) = &mut self.running else { return Poll::Pending };
        let result = std::task::ready!(running.poll_unpin(cx));
        self.running = None;
        Poll::Ready(result)
    }
}

impl fmt::Debug for JsonRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonRun").field("started", &self.unstarted.is_none()).finish_non_exhaustive()
    }
}

/// A stream of the events of a [`JsonRun`], or of the snapshots in a thread's history. It ends after the first error.
///
/// # Cancel safety
///
/// Dropping the stream of a run cancels its tasks, saves the results of those that finished, and releases the thread,
/// unless the run is [`detached`](JsonRun::detached).
#[must_use = "a stream does nothing until it is polled"]
pub struct JsonStream(BoxStream<'static, Result<Value>>);

impl JsonStream {
    pub(super) fn new(items: impl Stream<Item = Result<Value>> + Send + 'static) -> Self {
        // `try_unfold` drops the inner stream at the first error, which stops a run whose event could not be
        // serialized.
        let items = stream::try_unfold(Box::pin(items), |mut items| async {
            Ok(items.try_next().await?.map(|item| (item, items)))
        });
        Self(items.fuse().boxed())
    }

    /// Returns the next item, or `None` after the last one. This is [`StreamExt::next`], without the need to import the
    /// trait.
    pub async fn next(&mut self) -> Option<Result<Value>> {
        StreamExt::next(self).await
    }

    /// Collects all items.
    ///
    /// # Errors
    ///
    /// Returns the error that ended the stream, if there is one.
    pub async fn to_vec(self) -> Result<Vec<Value>> {
        self.try_collect().await
    }
}

impl Stream for JsonStream {
    type Item = Result<Value>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for JsonStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonStream").finish_non_exhaustive()
    }
}
