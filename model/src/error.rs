//! The error type of model calls.

use std::{error::Error, fmt, time::Duration};

use crate::Message;

/// The error returned when a model call produces no usable reply.
///
/// ```
/// use std::time::Duration;
/// use superstep_model::{ModelError, ModelErrorKind};
///
/// let error = ModelError::new(ModelErrorKind::RateLimit, "slow down").with_retry_after(Duration::from_secs(2));
/// assert!(error.is_transient());
/// assert_eq!(error.retry_after(), Some(Duration::from_secs(2)));
/// ```
#[derive(Debug)]
pub struct ModelError(Box<ErrorDetails>);

#[derive(Debug)]
struct ErrorDetails {
    kind: ModelErrorKind,
    message: String,
    model: Option<String>,
    status: Option<u16>,
    retry_after: Option<Duration>,
    partial: Option<Message>,
    source: Option<Box<dyn Error + Send + Sync>>,
}

/// The category of a [`ModelError`], for callers that handle categories differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The API key is missing or invalid, or lacks permission for the request.
    #[error("authentication failed")]
    Auth,
    /// The provider's rate limit was exceeded. Transient.
    #[error("rate limited")]
    RateLimit,
    /// The account has no credit left, or has reached its spending limit. Retrying does not help.
    #[error("out of credit")]
    Quota,
    /// The request exceeds the model's context window.
    #[error("the request is too long for the context window (trim or summarize the history)")]
    ContextOverflow,
    /// The model declined the request, or the provider's content filter blocked the request or the reply.
    #[error("model refusal")]
    Refusal,
    /// The connect timeout or the idle timeout elapsed. Transient.
    #[error("timed out")]
    Timeout,
    /// The server is unreachable or overloaded, or had an internal error. Transient.
    #[error("unavailable")]
    Unavailable,
    /// The response stream ended before the reply was complete. Transient.
    #[error("the reply is incomplete")]
    BrokenOff,
    /// The model reached the token limit in a reply with tool calls, so none of those calls may be executed.
    #[error("the reply was truncated in a tool call")]
    Truncated,
    /// The reply does not conform to the request's `response_schema`. [`ModelError::partial`] returns the reply.
    #[error("the reply does not conform to the response schema")]
    InvalidOutput,
    /// The request, the model name or the base URL is invalid.
    #[error("invalid request")]
    InvalidRequest,
    /// Any other failure.
    #[error("failed")]
    Other,
}

impl ModelError {
    /// Creates an error of `kind`. `message` is the provider's error text, or a description of how to fix the problem.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(ErrorDetails {
            kind,
            message,
            model: None,
            status: None,
            retry_after: None,
            partial: None,
            source: None,
        }))
    }

    /// Wraps `source` in an error of kind [`ModelErrorKind::Other`].
    pub fn other(source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        let source = source.into();
        Self::new(ModelErrorKind::Other, source.to_string()).with_source(source)
    }

    /// Returns the error's category.
    pub fn kind(&self) -> ModelErrorKind {
        self.0.kind
    }

    /// Returns `true` if retrying the same request may succeed.
    pub fn is_transient(&self) -> bool {
        use ModelErrorKind::{BrokenOff, RateLimit, Timeout, Unavailable};
        matches!(self.0.kind, RateLimit | Timeout | Unavailable | BrokenOff)
    }

    /// Returns the HTTP status code, if the server responded with an error status.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// Returns the retry delay that the server requested, if any.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Returns the part of a declined, truncated or incomplete reply that was received. Do not execute its tool calls.
    pub fn partial(&self) -> Option<&Message> {
        self.0.partial.as_ref()
    }

    /// Sets the HTTP status code.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Sets the delay to wait before a retry.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Sets the underlying error, which [`Error::source`] returns.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    #[cfg(feature = "providers")]
    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::InvalidRequest, message)
    }

    /// Returns the text that the provider or this crate gave as the cause.
    #[cfg(feature = "providers")]
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// Prepends `context` to the message.
    #[cfg(feature = "providers")]
    pub(crate) fn with_context(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn with_partial(mut self, partial: Message) -> Self {
        self.0.partial = Some(partial);
        self
    }

    /// Sets the model name, unless the error already has the name of an inner, wrapped model.
    pub(crate) fn with_model_name(mut self, name: &str) -> Self {
        self.0.model.get_or_insert_with(|| name.to_owned());
        self
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(model) = &self.0.model {
            write!(f, "model `{model}`: ")?;
        }
        write!(f, "{}", self.0.kind)?;
        if let Some(status) = self.0.status {
            write!(f, " (HTTP {status})")?;
        }
        write!(f, ": {}", self.0.message)
    }
}

impl Error for ModelError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
