//! The error types of tools and agents.

use std::{error::Error as StdError, fmt, time::Duration};

use superstep_checkpoint::BoxError;
use superstep_core::{CompileError, ConfigError, Error, NodeError};

use crate::turn::StopReason;

/// The error type of a tool. The `?` operator converts any error or string into it.
///
/// The agent sends the error's message to the model as the call's result, and the run continues. The run fails instead
/// if the error is [`Fatal`], or if it shows that the run is misconfigured, such as a missing store or config key.
pub type ToolError = NodeError;

/// The reason why an agent has no result. When it fails a run, it is the source of the run's [`Error::Node`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// The model sent invalid tool calls or invalid structured output in more consecutive replies than
    /// [`max_corrections`](crate::AgentBuilder::max_corrections) allows.
    #[error(
        "the model sent {replies} consecutive invalid replies, which exceeds `max_corrections`; last error: {problem}"
    )]
    InvalidReplies {
        /// The number of consecutive invalid replies.
        replies: u32,
        /// The error message that the model received for the last of them.
        problem: String,
    },
    /// The turn stopped early, so its answer or output is only partial.
    #[error("the agent stopped before it had finished: {0}")]
    Incomplete(StopReason),
    /// The turn has no answer or output yet, because it is paused, has failed or has not started.
    #[error("the agent's turn has not ended")]
    NotEnded,
    /// The turn has no structured output, or the output cannot be deserialized as the requested type.
    #[error("the turn has no structured output of the requested type: {0}")]
    NoOutput(String),
}

/// The reason why a tool, a tool node or an agent could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The tools or the middleware are invalid. Holds one message for each error that was found.
    #[error("{}", .0.join("; "))]
    Invalid(Vec<String>),
    /// The agent's graph failed to compile.
    #[error(transparent)]
    Graph(#[from] CompileError),
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::Compile(error.into())
    }
}

/// Wraps a tool's error so that it fails the run instead of being sent to the model.
///
/// ```
/// use superstep_model::{ScriptedModel, ToolCall};
/// use superstep_prebuilt::{Fatal, create_react_agent, tool};
///
/// /// Returns the account balance.
/// #[tool]
/// async fn get_balance() -> Result<String, Fatal> {
///     Err(Fatal::new("the database is unavailable"))
/// }
///
/// let model = ScriptedModel::new([ToolCall::raw("get_balance", "")]);
/// let agent = create_react_agent(model, [get_balance()]).compile()?;
/// let error = agent.invoke_blocking("What do I owe?", ()).unwrap_err();
/// assert!(error.to_string().ends_with("the database is unavailable"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(#[source] FatalMarker);

/// The type that `is_fatal` searches for in a source chain.
///
/// It cannot search for `Fatal` itself: boxing an `anyhow::Error` hides the type of the outermost error, though not
/// the types of that error's sources.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct FatalMarker(#[source] BoxError);

impl Fatal {
    /// Wraps an error or a message.
    pub fn new(error: impl Into<NodeError>) -> Self {
        Self(FatalMarker(error.into().into_inner()))
    }
}

/// Returns whether `error` must fail the run, because neither the model nor a retry can correct it.
pub(crate) fn is_fatal(error: &ToolError) -> bool {
    use Error::{Cancelled, Checkpoint, Config, Misuse, NoStore, OutsideRun, TooDeep};

    error.chain().any(|cause| {
        cause.is::<FatalMarker>()
            || cause.is::<ConfigError>()
            || matches!(
                cause.downcast_ref(),
                Some(Cancelled | Checkpoint(_) | Config(_) | Misuse(_) | NoStore | OutsideRun(_) | TooDeep)
            )
    })
}

/// The error of a call that names an unknown tool or has invalid arguments. The tool did not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidCall(pub(crate) String);

impl InvalidCall {
    pub(crate) fn for_unknown_tool<'a>(tool_name: &str, available_names: impl Iterator<Item = &'a str>) -> Self {
        let available_names = available_names.collect::<Vec<_>>().join(", ");
        Self(format!("there is no tool `{tool_name}`; the tools are: [{available_names}]"))
    }

    pub(crate) fn for_invalid_arguments(tool_name: &str, reason: &str) -> Self {
        Self(format!("invalid arguments for `{tool_name}`: {reason}"))
    }
}

/// The error of a call that exceeded its tool's [timeout](crate::Tool::timeout).
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the tool timed out after {0:?}, and may have done part of its work")]
pub struct ToolTimedOut(pub(crate) Duration);

/// An error that displays `prefix` before the message of `error`, and has `error` as its source.
#[derive(Debug)]
pub(crate) struct PrefixedError {
    pub(crate) prefix: String,
    pub(crate) error: ToolError,
}

impl fmt::Display for PrefixedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix, self.error)
    }
}

impl StdError for PrefixedError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.error.as_error())
    }
}
