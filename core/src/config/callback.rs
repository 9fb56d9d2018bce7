//! The events that callbacks receive.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Origin, RunnableConfig};

pub(crate) type Callback = Arc<dyn Fn(&CallbackEvent<'_>) + Send + Sync>;

/// An event of a run, as passed to a [callback](RunnableConfig::with_callback).
#[non_exhaustive]
pub struct CallbackEvent<'a> {
    /// The kind of operation that the event describes.
    pub activity: Activity,
    /// The point in the operation's lifecycle.
    pub phase: Phase,
    /// The name of the run, node, model or tool.
    pub name: &'a str,
    /// The task in which the event occurred, or `None` for an event of the root run itself.
    pub origin: Option<&'a Origin>,
    /// The run's config, which includes its run id, thread id, tags and metadata.
    pub config: &'a RunnableConfig,
    /// The error, if `phase` is [`Phase::Error`] or [`Phase::Retry`].
    pub error: Option<&'a dyn fmt::Display>,
    /// The time since the operation started.
    pub elapsed: Duration,
}

/// A kind of operation that is reported to callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// A run of a graph or subgraph.
    Run,
    /// A task of a node.
    Node,
    /// A call of a model.
    Model,
    /// A call of a tool.
    Tool,
}

/// A point in the lifecycle of an operation. Each `Start` is followed by exactly one `End`, `Error` or `Pause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// The operation started.
    Start,
    /// An attempt failed, and the operation will be retried.
    Retry,
    /// The operation finished successfully.
    End,
    /// The operation failed or was cancelled.
    Error,
    /// The operation paused.
    Pause,
}

impl fmt::Debug for CallbackEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallbackEvent")
            .field("activity", &self.activity)
            .field("phase", &self.phase)
            .field("name", &self.name)
            .field("origin", &self.origin)
            .field("error", &self.error.map(ToString::to_string))
            .finish_non_exhaustive()
    }
}
