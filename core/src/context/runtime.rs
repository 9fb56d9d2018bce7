//! A task context that also knows the type of the caller's context value.

use std::{
    any::{Any, type_name},
    fmt,
    marker::PhantomData,
    ops::Deref,
};

use super::{current::find_current_task, task_context::TaskContext};
use crate::{Call, ConfigError, IntoCall, Result, RunnableConfig, config::CallParts};

/// The second argument of every node and route. It provides the call's typed [context](Self::context), and
/// dereferences to [`TaskContext`] for everything else.
///
/// To test a node without a graph, create one with [`Runtime::builder`].
///
/// ```
/// use superstep_core::{RunnableConfig, START, State, StateGraph};
/// # #[derive(State, Clone, Default)]
/// # struct Reply { text: String }
///
/// struct User(&'static str);
///
/// let graph = StateGraph::<Reply, User>::new()
///     .node("greet", |_, rt| async move {
///         let greeting: String = rt.config().get("greeting")?;
///         Ok(Reply::update().text(format!("{greeting}, {}", rt.context().0)))
///     })
///     .edge(START, "greet")
///     .compile()?;
///
/// let call = RunnableConfig::new().with_value("greeting", "Hei").with_context(User("u1"));
/// assert_eq!(graph.invoke_blocking(Reply::update(), call)?.finished()?.text, "Hei, u1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Runtime<C = ()> {
    task: TaskContext,
    context: PhantomData<fn() -> C>,
}

impl<C> Runtime<C> {
    /// The caller guarantees that the run's context is a `C`.
    pub(crate) fn new(task: TaskContext) -> Self {
        Self { task, context: PhantomData }
    }
}

impl<C: 'static> Runtime<C> {
    /// The value that the caller passed to [`with_context`](crate::RunnableConfig::with_context).
    pub fn context(&self) -> &C {
        self.task.run_scope().downcast_context().expect("the context's type is validated before the run starts")
    }
}

impl TaskContext {
    /// Returns a [`Runtime`] for this task, with the context type `C`. It always succeeds for `()`.
    ///
    /// # Errors
    ///
    /// If the call's context is not a `C`.
    pub fn runtime<C: Any>(&self) -> Result<Runtime<C>> {
        if self.run_scope().downcast_context::<C>().is_none() {
            return Err(ConfigError::MissingContext(type_name::<C>()).into());
        }
        Ok(Runtime::new(self.clone()))
    }

    /// Returns the config of a subgraph call from this task. The call fails unless the task's context is a `C`.
    #[doc(hidden)]
    pub fn to_call<C>(&self) -> Call<C> {
        let mut call = Call::new(RunnableConfig::new(), self.run_scope().context.clone());
        call.parts.caller = Some(self.0.clone());
        call
    }

    /// Returns the task that makes the call `parts`: the current task, or else the one whose runtime was passed.
    pub(crate) fn find_caller(parts: &CallParts) -> Option<Self> {
        find_current_task().or_else(|| parts.caller.clone()?.downcast().ok().map(Self))
    }
}

/// Calls a graph as a subgraph of this task, with the task's context. It also works inside `tokio::spawn`.
impl<C> IntoCall<C> for &Runtime<C> {
    fn into_call(self) -> Call<C> {
        self.to_call()
    }
}

impl<C> Deref for Runtime<C> {
    type Target = TaskContext;

    fn deref(&self) -> &TaskContext {
        &self.task
    }
}

impl<C> Clone for Runtime<C> {
    fn clone(&self) -> Self {
        Self::new(self.task.clone())
    }
}

impl<C> fmt::Debug for Runtime<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.task).finish()
    }
}
