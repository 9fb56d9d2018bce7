//! The errors of calls on a graph.

mod kind;
mod recursion_limit;
mod resume;
mod stored_message;

use std::{error::Error as StdError, fmt, time::Duration};

pub use kind::ErrorKind;
pub use recursion_limit::RecursionLimit;
pub use resume::ResumeError;
use superstep_checkpoint::{BoxError, CheckpointError, CheckpointId, ThreadId};

use crate::{
    CompileError, ConfigError, FieldError, GraphPath, MAX_NESTING, NodeName, RecordedError, suggest::format_names,
};

/// The result of a call on a graph.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a call on a graph. A pause is not an error: it is an [`Outcome`](crate::Outcome).
///
/// The message includes the message of the direct cause. [`source`](StdError::source) therefore skips that cause, so
/// that a report of the full error chain contains each message once. To get a cause by its type, use
/// [`find`](Self::find).
///
/// ```
/// use std::num::ParseIntError;
/// use superstep_core::{ErrorKind, START, State, StateGraph};
/// # #[derive(State, Clone, Debug, Default)]
/// # struct Counter { count: u32 }
///
/// let graph = StateGraph::<Counter>::new()
///     .node("parse", |_, _| async { Ok(Counter::update().count("many".parse::<u32>()?)) })
///     .edge(START, "parse")
///     .compile()?;
///
/// let error = graph.invoke_blocking(Counter::update(), ()).unwrap_err();
/// assert_eq!(error.to_string(), "node `parse` failed in step 1: invalid digit found in string");
/// assert_eq!(error.kind(), ErrorKind::Internal);
/// assert!(error.find::<ParseIntError>().is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A graph or an agent failed to compile. No call on a graph returns this variant; it lets one function use `?` on
    /// both `compile` and a call.
    Compile(BoxError),
    /// The call's config was rejected. Nothing ran, and nothing was stored.
    Config(ConfigError),
    /// The input, or the update passed to `update_state`, could not be applied to the state. Nothing was stored.
    Input(BoxError),
    /// A node, or one of its routes, returned an error, panicked or timed out.
    #[non_exhaustive]
    Node {
        /// The path of the subgraph that contains the node.
        path: GraphPath,
        /// The node's name.
        node: NodeName,
        /// The step number.
        step: i64,
        /// The error that the node returned. Downcast it to get your own error type.
        source: BoxError,
    },
    /// Two tasks of one step wrote a field that accepts only one write per step. Their writes were discarded.
    #[non_exhaustive]
    Conflict {
        /// The path of the subgraph that contains the nodes.
        path: GraphPath,
        /// The field's name.
        field: &'static str,
        /// The first two nodes that wrote the field.
        nodes: [NodeName; 2],
        /// The step number.
        step: i64,
        /// `true` if the field has a reducer and both nodes overwrote it, `false` if the field has no reducer.
        overwrite: bool,
    },
    /// A node's result could not be reduced or stored, or has an invalid target. The node's writes were discarded.
    #[non_exhaustive]
    Write {
        /// The path of the subgraph that contains the node.
        path: GraphPath,
        /// The node's name.
        node: NodeName,
        /// The step number.
        step: i64,
        /// The reason why the writes were rejected.
        source: BoxError,
    },
    /// The run reached its maximum number of steps while tasks were still pending.
    RecursionLimit(RecursionLimit),
    /// Subgraphs were nested deeper than [`MAX_NESTING`].
    TooDeep,
    /// An answer to an interrupt was rejected.
    Resume(ResumeError),
    /// [`Outcome::finished`](crate::Outcome::finished) was called on a run that paused.
    Paused {
        /// The nodes that have not run yet.
        next: Vec<NodeName>,
    },
    /// The run's cancellation token was cancelled.
    Cancelled,
    /// The run exceeded the deadline in its config.
    Deadline(Duration),
    /// The thread could not be read, claimed or written.
    Checkpoint(CheckpointError),
    /// The thread's stored data does not match the state type.
    StoredState {
        /// The thread's id.
        thread: ThreadId,
        /// The decoding error, which names the affected field.
        source: BoxError,
    },
    /// The thread has a pending task for a node that the graph no longer has.
    StoredNode {
        /// The thread's id.
        thread: ThreadId,
        /// The node's stored name.
        node: NodeName,
    },
    /// The thread has no checkpoint with the requested id.
    UnknownCheckpoint {
        /// The thread's id.
        thread: ThreadId,
        /// The requested checkpoint id.
        checkpoint: CheckpointId,
    },
    /// The earlier run that the call refers to ended without finishing, and was not run again.
    Unfinished {
        /// The thread's id.
        thread: ThreadId,
        /// The reason why the run ended.
        reason: String,
    },
    /// The call would run, change or discard work that another graph has on the thread. Nothing was stored.
    #[non_exhaustive]
    OtherGraph {
        /// The thread's id.
        thread: ThreadId,
        /// The name of the graph that the work belongs to.
        owner: NodeName,
        /// The name of the graph that was called.
        graph: NodeName,
    },
    /// The call's idempotency key was first used for a different request. Nothing was stored.
    #[non_exhaustive]
    KeyReused {
        /// The thread's id.
        thread: ThreadId,
    },
    /// The thread's process crashed more often than [`max_recoveries`](crate::StateGraph::max_recoveries) allows, so the
    /// thread was marked as failed instead of being recovered.
    #[non_exhaustive]
    RecoveryLimit {
        /// The thread's id.
        thread: ThreadId,
        /// How many runs have crashed since the thread last saved progress.
        crash_count: u32,
    },
    /// The named method or setting requires a checkpointer, and the graph has none.
    NoCheckpointer(&'static str),
    /// A node requested the store, and the graph has none.
    NoStore,
    /// The named function requires a running task, and was called outside of one.
    OutsideRun(&'static str),
    /// The call is not valid in this context or with these arguments.
    Misuse(String),
    /// The replayed error of a subgraph call that the calling node continued after.
    Recorded(RecordedError),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compile(error) => error.fmt(f),
            Self::Config(error) => error.fmt(f),
            Self::Input(source) => write!(f, "the input was rejected: {source}"),
            Self::Node { path, node, step, source } => {
                write!(f, "node `{}` failed in step {step}: {source}", path.with(node))
            }
            Self::Conflict { path, field, nodes, step, overwrite } => {
                let nodes = format_names(&nodes.each_ref().map(|node| NodeName::new(path.with(node).to_string())));
                let hint = if *overwrite {
                    "only one task of a step may overwrite a field"
                } else {
                    "give it a reducer, such as `#[reduce(append)]` or `#[reduce(sum)]`"
                };
                write!(f, "nodes {nodes} both wrote `{field}` in step {step}; {hint}")
            }
            Self::Write { path, node, step, source } => {
                write!(f, "the writes of node `{}` in step {step} were discarded: {source}", path.with(node))
            }
            Self::RecursionLimit(error) => error.fmt(f),
            Self::TooDeep => {
                write!(
                    f,
                    "graphs are nested more than {MAX_NESTING} deep; check for a graph that invokes itself recursively"
                )
            }
            Self::Resume(error) => error.fmt(f),
            Self::Paused { next } => {
                write!(
                    f,
                    "the run paused at {}, and has not finished; match on its `Outcome` to handle the pause",
                    format_names(next)
                )
            }
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::Deadline(deadline) => write!(f, "the run did not finish within its deadline of {deadline:?}"),
            Self::Checkpoint(error) => error.fmt(f),
            Self::StoredState { thread, source } => {
                write!(f, "thread `{thread}` does not match this graph's state type: {source}")
            }
            Self::StoredNode { thread, node } => write!(
                f,
                "thread `{thread}` has a pending task for `{node}`, which this graph does not have; if the node was \
                 renamed, declare its old name with `.configure(new_name, |node| node.alias({node:?}))`"
            ),
            Self::UnknownCheckpoint { thread, checkpoint } => {
                write!(f, "thread `{thread}` has no checkpoint {checkpoint}; it may have been pruned")
            }
            Self::Unfinished { thread, reason } => write!(f, "the run on thread `{thread}` did not finish: {reason}"),
            Self::OtherGraph { thread, owner, graph } => write!(
                f,
                "the work on thread `{thread}` belongs to graph `{owner}`, not to `{graph}`; use that graph or another \
                 thread or, if the graph was renamed, declare its old name with `.alias({owner:?})`"
            ),
            Self::KeyReused { thread } => write!(
                f,
                "the idempotency key was first used on thread `{thread}` for a request with another method, input, \
                 answer or update; use a new key for each request"
            ),
            Self::RecoveryLimit { thread, crash_count } => write!(
                f,
                "thread `{thread}` was not recovered, because its process crashed {crash_count} time(s) without saving \
                 progress, which exceeds `max_recoveries`; fix the cause, and call `proceed` to retry"
            ),
            Self::NoCheckpointer(call) => {
                write!(f, "`{call}` needs a checkpointer; add `.checkpointer(…)` before `.compile()`")
            }
            Self::NoStore => f.write_str("this graph has no store; add `.store(…)` before `.compile()`"),
            Self::OutsideRun(function) => write!(
                f,
                "`{function}` was called outside a run; call it from a node, route or tool, and start background work \
                 with Superstep's `spawn` or `spawn_blocking`, which propagate the task context"
            ),
            Self::Misuse(message) => f.write_str(message),
            Self::Recorded(error) => error.fmt(f),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        // Skip every cause whose text is already part of this error's message. That can be more than the direct cause,
        // whose message may include that of its own cause.
        let cause = self.direct_cause()?;
        let message = self.to_string();
        iter_causes(cause).skip(1).find(|cause| !message.ends_with(&cause.to_string()))
    }
}

/// Returns an iterator over `error` and all of its causes, including those that [`Error::source`] skips.
pub(crate) fn iter_causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| {
        cause.downcast_ref().map_or_else(|| cause.source(), Error::direct_cause)
    })
}

impl Error {
    /// Returns the first error of type `E` among the causes, such as the error that a node returned, at any subgraph
    /// depth.
    pub fn find<E: StdError + 'static>(&self) -> Option<&E> {
        iter_causes(self).find_map(|error| error.downcast_ref())
    }

    /// Returns the wrapped error, whose text is part of this error's message.
    fn direct_cause(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Compile(source)
            | Self::Input(source)
            | Self::Node { source, .. }
            | Self::Write { source, .. }
            | Self::StoredState { source, .. } => Some(&**source),
            Self::Config(error) => Some(error),
            Self::RecursionLimit(error) => Some(error),
            Self::Resume(error) => Some(error),
            Self::Recorded(error) => Some(error),
            Self::Checkpoint(error) => Some(error),
            _ => None,
        }
    }

    /// Marks `span` as failed. Only the variant name is recorded, because the message may contain user data.
    pub(crate) fn record_on_span(&self, span: &tracing::Span) {
        let kind = match self {
            Self::Config(_) => "Config",
            Self::Input(_) => "Input",
            Self::Node { .. } => "Node",
            Self::Conflict { .. } => "Conflict",
            Self::Write { .. } => "Write",
            Self::RecursionLimit(_) => "RecursionLimit",
            Self::Resume(_) => "Resume",
            Self::Cancelled => "Cancelled",
            Self::Deadline(_) => "Deadline",
            Self::Checkpoint(_) => "Checkpoint",
            Self::StoredState { .. } => "StoredState",
            Self::StoredNode { .. } => "StoredNode",
            // OpenTelemetry's fallback value for `error.type`.
            _ => "_OTHER",
        };
        span.record("otel.status_code", "ERROR").record("error.type", kind);
    }
}

impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        Self::Compile(error.into())
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<RecursionLimit> for Error {
    fn from(error: RecursionLimit) -> Self {
        Self::RecursionLimit(error)
    }
}

impl From<ResumeError> for Error {
    fn from(error: ResumeError) -> Self {
        Self::Resume(error)
    }
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        Self::Checkpoint(error)
    }
}

impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        Self::Input(error.into())
    }
}
