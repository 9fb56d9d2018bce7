//! The runtime that is passed to a tool call.

use std::{any::Any, fmt, ops::Deref, sync::Arc};

use superstep_core::{Call, Error, IntoCall, Runtime, TaskContext};
use uuid::Uuid;

/// Gives one tool call access to its run. A tool receives it by declaring a parameter of this type, which is not part
/// of the tool's schema, so the model can neither see nor set it.
///
/// It dereferences to [`TaskContext`], which provides [`state`](TaskContext::state), [`config`](TaskContext::config),
/// [`store`](TaskContext::store), [`stream_writer`](TaskContext::stream_writer) and
/// [`interrupt`](TaskContext::interrupt).
///
/// ```
/// use serde_json::json;
/// use superstep_core::{Runtime, block_on};
/// use superstep_prebuilt::{ToolRuntime, tool};
///
/// struct User(&'static str);
///
/// /// Returns the id of the current user.
/// #[tool]
/// async fn whoami(rt: ToolRuntime<User>) -> &'static str {
///     rt.stream_writer().write("reading").await;
///     rt.context().0
/// }
///
/// let (runtime, mut streamed) = Runtime::builder(User("u1")).build_streaming();
/// let output = block_on(whoami().call(json!({}), ToolRuntime::new(runtime, "call-1"))).unwrap();
///
/// assert_eq!(output.text(), "u1");
/// assert_eq!(streamed.custom()[0].as_str(), Some("reading"));
/// ```
pub struct ToolRuntime<C = ()> {
    runtime: Runtime<C>,
    tool_call_id: Arc<str>,
    idempotency_keys: Option<IdempotencyKeys>,
}

/// Maps the idempotency key of one attempt to the key of the call.
///
/// Middleware can run each attempt of a call in a separate durable task, and each durable task has its own key. An
/// external service that received those keys would treat each attempt as a new call.
#[derive(Clone, Copy)]
struct IdempotencyKeys {
    /// The key of the durable task or retry scope in which the tool was started.
    attempt_key: Uuid,
    /// The key that all attempts of the call share.
    call_key: Uuid,
}

impl<C> ToolRuntime<C> {
    /// Creates the runtime for the call with `tool_call_id`. In a test, create `runtime` with [`Runtime::builder`].
    pub fn new(runtime: Runtime<C>, tool_call_id: impl Into<Arc<str>>) -> Self {
        Self { runtime, tool_call_id: tool_call_id.into(), idempotency_keys: None }
    }

    /// Returns the id that the model assigned to the call. It may not be unique: some providers reuse ids in every
    /// reply.
    pub fn tool_call_id(&self) -> &str {
        &self.tool_call_id
    }

    /// Returns a key that lets an external service deduplicate this call.
    ///
    /// The key is unique to the call, and stays the same after a retry, a resume, or recovery by another process.
    /// Inside a [durable task](TaskContext::task), this method returns the key of that task.
    pub fn idempotency_key(&self) -> Uuid {
        let current_key = self.runtime.idempotency_key();
        match self.idempotency_keys {
            Some(keys) if keys.attempt_key == current_key => keys.call_key,
            _ => current_key,
        }
    }

    /// Makes [`idempotency_key`](Self::idempotency_key) return `call_key` instead of the key of the current attempt.
    pub(crate) fn with_call_key(self, call_key: Uuid) -> Self {
        let attempt_key = self.runtime.peek_idempotency_key();
        Self { idempotency_keys: Some(IdempotencyKeys { attempt_key, call_key }), ..self }
    }

    /// Returns the same runtime with the context type `T`. Fails if the run has no context of that type.
    pub(super) fn cast_context<T: Any>(&self) -> Result<ToolRuntime<T>, Error> {
        Ok(ToolRuntime {
            runtime: self.runtime()?,
            tool_call_id: self.tool_call_id.clone(),
            idempotency_keys: self.idempotency_keys,
        })
    }
}

impl<C: 'static> ToolRuntime<C> {
    /// Returns the context that was passed to the run with
    /// [`with_context`](superstep_core::RunnableConfig::with_context).
    pub fn context(&self) -> &C {
        self.runtime.context()
    }
}

/// Creates a runtime for tests, with no context, config, state or store.
impl Default for ToolRuntime {
    fn default() -> Self {
        Self::new(Runtime::builder(()).build(), "test")
    }
}

/// Calls a graph as a subgraph of the tool call, with the run's context.
impl<C> IntoCall<C> for &ToolRuntime<C> {
    fn into_call(self) -> Call<C> {
        (&self.runtime).into_call()
    }
}

impl<C> Deref for ToolRuntime<C> {
    type Target = TaskContext;

    fn deref(&self) -> &TaskContext {
        &self.runtime
    }
}

impl<C> Clone for ToolRuntime<C> {
    fn clone(&self) -> Self {
        Self {
            runtime: self.runtime.clone(),
            tool_call_id: self.tool_call_id.clone(),
            idempotency_keys: self.idempotency_keys,
        }
    }
}

impl<C> fmt::Debug for ToolRuntime<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolRuntime").field("tool_call_id", &self.tool_call_id).finish_non_exhaustive()
    }
}
