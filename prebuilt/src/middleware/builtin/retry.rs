//! Retries of failed model calls and tool calls.

use async_trait::async_trait;
use superstep_core::{NodeError, RetryPolicy, Runtime};
use superstep_model::{Message, ModelError};

use crate::{
    error::{InvalidCall, ToolError, is_fatal},
    middleware::{
        chain::{Middleware, NextModel, NextTool},
        requests::{ModelRequest, ToolRequest},
    },
    state::HasMessages,
    stored_names::RETRY_SCOPE,
    tool::ToolOutput,
};

/// Retries a model call after a [transient](ModelError::is_transient) error.
///
/// The delay is at least the one that the server requested. Unlike a provider's own retries, this middleware also
/// restarts a reply whose stream failed partway.
///
/// ```
/// use std::time::Duration;
/// use superstep_core::RetryPolicy;
/// use superstep_model::{ModelError, ModelErrorKind, ScriptedModel};
/// use superstep_prebuilt::{create_react_agent, middleware::ModelRetry};
///
/// let model = ScriptedModel::new([ModelError::new(ModelErrorKind::Unavailable, "busy")]).then("Hello!");
/// let retry = ModelRetry::new(RetryPolicy::new(3).first_delay(Duration::from_millis(1)));
/// let agent = create_react_agent(model, []).middleware(retry).compile()?;
///
/// assert_eq!(agent.invoke_blocking("hi", ())?.finished()?.turn.answer()?, "Hello!");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ModelRetry {
    policy: RetryPolicy,
}

impl ModelRetry {
    /// Creates a middleware that retries an error if the error is transient and `policy` also allows the retry.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy }
    }
}

#[async_trait]
impl<S: HasMessages, C: 'static> Middleware<S, C> for ModelRetry {
    async fn wrap_model(&self, request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        let is_retryable = |error: &NodeError| error.find().is_some_and(ModelError::is_transient);
        call_with_retry(&self.policy, &request.runtime, is_retryable, || next.run(request.clone())).await
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

/// Retries a tool call that fails or times out. The model receives only the result of the last attempt.
///
/// Each attempt runs the tool from its start with the same [idempotency key](crate::ToolRuntime::idempotency_key). The
/// tool's [durable tasks](superstep_core::TaskContext::task) that finished in an earlier attempt are not repeated.
///
/// An invalid call, a rejected call and a [`Fatal`](crate::Fatal) error are never retried.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ToolRetry {
    policy: RetryPolicy,
    /// The tools to retry, or `None` for all tools.
    tool_names: Option<Vec<String>>,
}

impl ToolRetry {
    /// Creates a middleware that retries every tool according to `policy`.
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy, tool_names: None }
    }

    /// Restricts retries to the tools in `tool_names`.
    pub fn only(self, tool_names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { tool_names: Some(tool_names.into_iter().map(Into::into).collect()), ..self }
    }
}

#[async_trait]
impl<S: HasMessages, C: 'static> Middleware<S, C> for ToolRetry {
    async fn wrap_tool(&self, request: ToolRequest<S, C>, next: NextTool<S, C>) -> Result<ToolOutput, ToolError> {
        let is_selected_tool = self.tool_names.as_ref().is_none_or(|names| names.contains(&request.call.name));
        // Every tool runs in the retry scope, selected or not, because the scope is part of format 1's call keys.
        let is_retryable =
            |error: &ToolError| is_selected_tool && !is_fatal(error) && error.find::<InvalidCall>().is_none();
        call_with_retry(&self.policy, &request.runtime, is_retryable, || next.run(request.clone())).await
    }

    fn tool_names(&self) -> Vec<&str> {
        self.tool_names.iter().flatten().map(String::as_str).collect()
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

/// Runs `start_attempt` until it succeeds, interrupts, fails with an error that is not retryable, or
/// has used all the attempts of `policy`.
async fn call_with_retry<T, C, Fut: Future<Output = Result<T, NodeError>>>(
    policy: &RetryPolicy,
    runtime: &Runtime<C>,
    is_retryable: impl Fn(&NodeError) -> bool,
    start_attempt: impl Fn() -> Fut,
) -> Result<T, NodeError> {
    // `next.run` treats a call after an error as a retry, except in a step that was stored in format 1.
    let mut retry_scope = runtime.has_positional_calls().then(|| runtime.retry_scope(RETRY_SCOPE));
    runtime.retain_results();
    let mut delays = policy.delays();
    loop {
        let result = match &mut retry_scope {
            Some(retry_scope) => retry_scope.attempt(start_attempt()).await,
            None => start_attempt().await,
        };
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if runtime.is_paused() || !is_retryable(&error) || !policy.retries(&error) {
            return Err(error);
        }
        let Some(policy_delay) = delays.next() else { return Err(error) };
        let server_delay = error.find().and_then(ModelError::retry_after).unwrap_or_default();
        let delay = policy_delay.max(server_delay);
        tracing::debug!(?delay, "retrying");
        tokio::time::sleep(delay).await;
    }
}
