//! The `AgentBuilder` methods that add a closure as a single hook.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use superstep_core::{NodeError, Runtime};
use superstep_model::Message;

use super::builder::AgentBuilder;
use crate::{
    error::ToolError,
    middleware::{ClosureHook, HookStage, IntoFlow, ModelRequest, NextModel, NextTool, ToolRequest},
    state::HasTurn,
    tool::ToolOutput,
};

/// Defines one builder method for each hook that receives the state.
macro_rules! define_state_hooks {
    ($($(#[$doc:meta])* $method:ident: $stage:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// Like a node, `hook` takes the state and the runtime. It returns `()`, a state update or a
        /// [`Flow`](crate::Flow) in `Ok`.
        pub fn $method<F, Fut, R, Kind>(self, hook: F) -> Self
        where
            F: FnOnce(Arc<S>, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future<Output = Result<R, NodeError>> + Send + 'static,
            R: IntoFlow<S, Kind>,
        {
            self.middleware(ClosureHook::State(
                HookStage::$stage,
                Box::new(move |state, runtime| hook.clone()(state, runtime).map_ok(|flow| flow.into_flow()).boxed()),
            ))
        }
    )*};
}

impl<S: HasTurn, C: Send + Sync + 'static> AgentBuilder<S, C> {
    define_state_hooks! {
        /// Adds a hook that runs when a turn starts.
        before_agent: BeforeAgent,
        /// Adds a hook that runs before each model call.
        before_model: BeforeModel,
        /// Adds a hook that runs after each model call. The reply is the last message in the state.
        after_model: AfterModel,
        /// Adds a hook that runs when a turn ends.
        after_agent: AfterAgent,
    }

    /// Adds a hook that wraps each model call, such as `|request, next| async move { next.run(request).await }`.
    pub fn wrap_model<F, Fut>(self, hook: F) -> Self
    where
        F: FnOnce(ModelRequest<S, C>, NextModel<S, C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Message, NodeError>> + Send + 'static,
    {
        self.middleware(ClosureHook::WrapModel(Box::new(move |request, next| hook.clone()(request, next).boxed())))
    }

    /// Adds a hook that wraps each tool call, such as `|request, next| async move { next.run(request).await }`.
    pub fn wrap_tool<F, Fut>(self, hook: F) -> Self
    where
        F: FnOnce(ToolRequest<S, C>, NextTool<S, C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<ToolOutput, ToolError>> + Send + 'static,
    {
        self.middleware(ClosureHook::WrapTool(Box::new(move |request, next| hook.clone()(request, next).boxed())))
    }

    /// Computes the system prompt of each model call with `build_prompt`, which can read the state, the context, the
    /// config and the store.
    pub fn dynamic_prompt<F, Fut, P>(self, build_prompt: F) -> Self
    where
        F: FnOnce(Arc<S>, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<P, NodeError>> + Send + 'static,
        P: Into<Arc<str>>,
    {
        self.middleware(ClosureHook::PrepareRequest(Box::new(move |mut request: ModelRequest<S, C>, next| {
            let prompt_future = build_prompt.clone()(request.state.clone(), request.runtime.clone());
            async move {
                request.chat.system = Some(prompt_future.await?.into());
                next.run_as_same_call(request).await
            }
            .boxed()
        })))
    }

    /// Edits the request of each model call with `prepare`, for example to select the model, the temperature or the
    /// tools.
    ///
    /// ```
    /// use superstep_core::RunnableConfig;
    /// use superstep_model::ScriptedModel;
    /// use superstep_prebuilt::create_react_agent;
    ///
    /// let large_model = ScriptedModel::new(["From the large model."]);
    /// let agent = create_react_agent(ScriptedModel::new(["From the small model."]), [])
    ///     .prepare_request(move |request| {
    ///         request.chat.temperature = request.runtime.config().get_or("temperature", None)?;
    ///         if request.runtime.config().get_or("premium", false)? {
    ///             request.set_model(large_model.clone());
    ///         }
    ///         Ok(())
    ///     })
    ///     .compile()?;
    ///
    /// let state = agent.invoke_blocking("hi", RunnableConfig::new().with_value("premium", true))?.finished()?;
    /// assert_eq!(state.turn.answer()?, "From the large model.");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prepare_request(
        self,
        prepare: impl Fn(&mut ModelRequest<S, C>) -> Result<(), NodeError> + Send + Sync + 'static,
    ) -> Self {
        self.middleware(ClosureHook::PrepareRequest(Box::new(move |mut request, next| {
            let prepare_result = prepare(&mut request);
            async move {
                prepare_result?;
                next.run_as_same_call(request).await
            }
            .boxed()
        })))
    }
}
