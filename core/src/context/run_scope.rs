//! The data that all tasks of one run of one graph share.

use std::{any::Any, sync::Arc};

use superstep_store::StoreHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;
use uuid::Uuid;

use super::{result_memo::ResultMemo, scripted_thread::ScriptedThread};
use crate::{GraphPath, JsonMap, NodeName, RunnableConfig, StreamMode, recorder::Recorder, stream::EventSinks};

/// The config, storage and event sinks of a run. A subgraph's scope is derived from the scope of the calling task.
#[derive(Clone)]
pub(crate) struct RunScope {
    pub(crate) config: RunnableConfig,
    /// The `configurable` map that subgraphs inherit, if a config schema makes it differ from the map in `config`.
    pub(crate) inherited_configurable: Option<Arc<JsonMap>>,
    /// The `configurable` values, parsed as the graph's config schema.
    pub(crate) settings: Option<Arc<dyn Any + Send + Sync>>,
    /// The value that the caller passed to `with_context`.
    pub(crate) context: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) store: Option<StoreHandle>,
    pub(crate) sinks: EventSinks,
    pub(crate) span: Span,
    /// Cancelled when the root run is cancelled, is dropped, reaches its deadline or loses its claim.
    pub(crate) stop_token: CancellationToken,
    /// Whether the caller passed a cancellation token. Reading `stop_token` takes a lock, so the driver reads it before
    /// each step only in that case.
    pub(crate) is_cancellable: bool,
    /// Whether this run, or a run that contains it, has a deadline.
    pub(crate) has_deadline: bool,
    /// When the root run started.
    pub(crate) start_time: Instant,
    pub(crate) path: GraphPath,
    /// The number of runs that this run is nested in, including those on other threads.
    pub(crate) depth: usize,
    /// The context in which this run was called, even if the run has its own thread. Its type is erased, because a
    /// context also refers to its scope.
    pub(crate) caller: Option<Arc<dyn Any + Send + Sync>>,
    /// The namespace of the run's task ids.
    pub(crate) task_id_seed: Uuid,
    /// `None` if the run has no checkpointer.
    pub(crate) recorder: Option<Recorder>,
    /// The memo of the calling task, if this is a subgraph under a retry policy or a retry scope.
    pub(crate) result_memo: Option<ResultMemo>,
    /// Set only by a [`RuntimeBuilder`](crate::RuntimeBuilder).
    pub(crate) scripted_thread: Option<Arc<ScriptedThread>>,
}

impl RunScope {
    /// Creates the scope of a root run, with the default config and no thread.
    pub(crate) fn new() -> Self {
        Self {
            config: RunnableConfig::new(),
            inherited_configurable: None,
            settings: None,
            context: None,
            store: None,
            sinks: EventSinks::default(),
            span: Span::none(),
            stop_token: CancellationToken::new(),
            is_cancellable: false,
            has_deadline: false,
            start_time: Instant::now(),
            path: GraphPath::default(),
            depth: 0,
            caller: None,
            task_id_seed: Uuid::new_v4(),
            recorder: None,
            result_memo: None,
            scripted_thread: None,
        }
    }

    pub(crate) fn get_run_name(&self) -> NodeName {
        self.config.settings().run_name.clone().unwrap_or_default()
    }

    /// Returns `true` if a stream is subscribed to the events that report the end of a task.
    #[inline]
    pub(crate) fn streams_task_events(&self) -> bool {
        self.sinks.is_subscribed(StreamMode::Updates) || self.sinks.is_subscribed(StreamMode::Tasks)
    }

    /// Returns `true` if a stream, a tracing subscriber or a callback observes the run's tasks.
    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.streams_task_events() || !self.span.is_disabled() || !self.config.callbacks().is_empty()
    }

    /// Returns the caller's context if it is a `C`. Every run has the context `()`, so that a subgraph which needs no
    /// context can run under any parent.
    pub(crate) fn downcast_context<C: Any>(&self) -> Option<&C> {
        let unit: &dyn Any = &();
        self.context.as_deref().and_then(|context| context.downcast_ref()).or(unit.downcast_ref())
    }
}
