//! Lists threads, filtered by status and metadata.

use std::{
    collections::BTreeMap,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{
    Stream, StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};
use serde_json::Value;

use super::info::ThreadInfo;
use crate::{
    backend::{Checkpointer, ThreadQuery, ThreadStatus},
    error::CheckpointError,
    ids::ThreadId,
    log::retry::call_with_retry,
};

/// The maximum number of rows that one backend call fetches.
const MAX_PAGE_SIZE: usize = 256;

type ThreadResult = Result<ThreadInfo, CheckpointError>;

/// A stream of threads in the order of their ids, created by [`Threads::list`](super::Threads::list). Set its filters
/// before the first read; later changes have no effect.
#[must_use = "a list reads nothing until it is polled"]
pub struct ThreadList {
    backend: Arc<dyn Checkpointer>,
    status: Option<ThreadStatus>,
    after: Option<ThreadId>,
    limit: usize,
    /// Shared with the stream, because cloning a deeply nested value could overflow the stack.
    metadata: Arc<BTreeMap<String, Value>>,
    /// Built from the other fields by the first poll.
    stream: Option<BoxStream<'static, ThreadResult>>,
}

impl ThreadList {
    pub(super) fn new(backend: Arc<dyn Checkpointer>) -> Self {
        Self { backend, status: None, after: None, limit: usize::MAX, metadata: Arc::default(), stream: None }
    }

    /// Selects only the threads with this `status`.
    pub fn status(mut self, status: ThreadStatus) -> Self {
        self.status = Some(status);
        self
    }

    /// Selects only the threads whose metadata maps `key` to `value`. The database does not index metadata, so this
    /// reads the row of every thread that matches the other filters.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        Arc::make_mut(&mut self.metadata).insert(key.into(), value.into());
        self
    }

    /// Selects only the threads whose id sorts after `thread`. Pass the last id of a page to get the next page.
    pub fn after(mut self, thread: impl Into<ThreadId>) -> Self {
        self.after = Some(thread.into());
        self
    }

    /// Ends the stream after `max_count` threads.
    pub fn limit(mut self, max_count: usize) -> Self {
        self.limit = max_count;
        self
    }

    /// Returns the next thread. This is [`StreamExt::next`], without the need to import that trait.
    pub async fn next(&mut self) -> Option<Result<ThreadInfo, CheckpointError>> {
        StreamExt::next(self).await
    }

    /// Collects all matching threads.
    ///
    /// # Errors
    ///
    /// If the backend fails, or a thread's metadata is damaged.
    pub async fn to_vec(self) -> Result<Vec<ThreadInfo>, CheckpointError> {
        self.try_collect().await
    }

    fn build_stream(&self) -> BoxStream<'static, ThreadResult> {
        // With a metadata filter, the number of rows that `self.limit` matches take is unknown.
        let page_size = if self.metadata.is_empty() { self.limit.min(MAX_PAGE_SIZE) } else { MAX_PAGE_SIZE };
        let first_query = ThreadQuery { status: self.status, after: self.after.clone(), limit: page_size };
        let pages = stream::try_unfold((self.backend.clone(), Some(first_query)), |(backend, query)| async move {
            let Some(query) = query else { return Ok::<_, CheckpointError>(None) };
            let rows = call_with_retry(|| backend.list(&query)).await?;
            let next_query = match rows.last() {
                Some(last) if rows.len() >= query.limit => Some(ThreadQuery { after: Some(last.id.clone()), ..query }),
                _ => None,
            };
            Ok(Some((stream::iter(rows).map(ThreadInfo::from_row), (backend, next_query))))
        });
        let required_metadata = self.metadata.clone();
        let matching_threads = pages.try_flatten().try_filter(move |thread| {
            future::ready(required_metadata.iter().all(|(key, value)| thread.metadata.get(key) == Some(value)))
        });
        matching_threads.take(self.limit).fuse().boxed()
    }
}

impl Stream for ThreadList {
    type Item = Result<ThreadInfo, CheckpointError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let stream = self.stream.take().unwrap_or_else(|| self.build_stream());
        self.stream.insert(stream).poll_next_unpin(cx)
    }
}

impl fmt::Debug for ThreadList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadList")
            .field("status", &self.status)
            .field("metadata", &self.metadata)
            .field("after", &self.after)
            .finish_non_exhaustive()
    }
}
