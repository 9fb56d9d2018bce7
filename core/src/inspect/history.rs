//! A thread's checkpoints, newest first.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::Value;
use superstep_checkpoint::{
    CheckpointId, ThreadId,
    log::{CheckpointSource, Journal},
};

use super::{
    snapshot::StateSnapshot,
    snapshot_reader::{HistoryFilter, SnapshotReader},
};
use crate::{Result, State};

/// A stream of a thread's checkpoints, newest first. Set its filters before you read from it.
///
/// ```
/// # use superstep_core::{START, State, StateGraph, block_on};
/// # #[derive(State, Clone, Default)]
/// # struct Counter { #[reduce(sum)] count: u32 }
/// # let graph = StateGraph::<Counter>::new()
/// #     .node("add", |_, _| async { Ok(Counter::update().count(1)) })
/// #     .edge(START, "add")
/// #     .checkpointer(superstep_checkpoint::MemoryCheckpointer::new())
/// #     .compile()?;
/// # block_on(async {
/// graph.invoke(Counter::update(), "t").await?.finished()?;
///
/// let page = graph.get_state_history("t").limit(2).to_vec().await?;
/// let rest = graph.get_state_history("t").before(page[1].checkpoint_id).to_vec().await?;
/// assert_eq!([page[0].step, page[1].step, rest[0].step], [1, 0, -1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a history reads nothing until it is polled"]
pub struct History<S> {
    /// `Some` until the first poll.
    location: Option<Result<(Arc<Journal>, ThreadId)>>,
    filter: HistoryFilter,
    snapshots: Option<BoxStream<'static, Result<StateSnapshot<S>>>>,
}

impl<S: State> History<S> {
    pub(super) fn new(location: Result<(Arc<Journal>, ThreadId)>, through: Option<CheckpointId>) -> Self {
        Self {
            location: Some(location),
            filter: HistoryFilter { through, ..HistoryFilter::default() },
            snapshots: None,
        }
    }

    /// Selects only the checkpoints that are older than `checkpoint`. To get the next page, pass the last checkpoint of
    /// the current page.
    pub fn before(mut self, checkpoint: CheckpointId) -> Self {
        self.filter.before = Some(checkpoint);
        self
    }

    /// Returns at most `max_count` checkpoints.
    pub fn limit(mut self, max_count: usize) -> Self {
        self.filter.limit = Some(max_count);
        self
    }

    /// Selects only the checkpoints with this `source`.
    pub fn source(mut self, source: CheckpointSource) -> Self {
        self.filter.source = Some(source);
        self
    }

    /// Selects only the checkpoints of runs whose metadata has `value` under `key`.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.filter.metadata.insert(key.into(), value.into());
        self
    }

    /// Returns the next older checkpoint. It equals [`StreamExt::next`], but needs no import.
    pub async fn next(&mut self) -> Option<Result<StateSnapshot<S>>> {
        StreamExt::next(self).await
    }

    /// Collects all selected checkpoints.
    ///
    /// # Errors
    ///
    /// If the thread cannot be read, or its state cannot be decoded as an `S`.
    pub async fn to_vec(self) -> Result<Vec<StateSnapshot<S>>> {
        self.try_collect().await
    }
}

impl<S: State> Stream for History<S> {
    type Item = Result<StateSnapshot<S>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(location) = self.location.take() {
            let (journal, thread) = location?;
            let reader = SnapshotReader::new(&journal, thread, std::mem::take(&mut self.filter));
            self.snapshots = Some(futures_util::stream::try_unfold(reader, SnapshotReader::read_next).fuse().boxed());
        }
        self.snapshots.as_mut().map_or(Poll::Ready(None), |snapshots| snapshots.poll_next_unpin(cx))
    }
}

impl<S> fmt::Debug for History<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("History").field("filter", &self.filter).finish_non_exhaustive()
    }
}
