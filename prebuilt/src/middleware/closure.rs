//! Adapts a closure into a middleware with a single hook.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use superstep_core::{NodeError, Runtime};
use superstep_model::Message;

use super::{
    chain::{Middleware, NextModel, NextTool},
    flow::Flow,
    requests::{ModelRequest, ToolRequest},
};
use crate::{state::HasMessages, tool::ToolOutput};

/// Identifies one of the four hooks that receive the state and return a [`Flow`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookStage {
    BeforeAgent,
    BeforeModel,
    AfterModel,
    AfterAgent,
}

impl HookStage {
    pub(crate) fn is_after_call(self) -> bool {
        matches!(self, Self::AfterModel | Self::AfterAgent)
    }
}

/// A boxed async closure that takes an `A` and a `B`, and returns a `T`.
type BoxedHook<A, B, T> = Box<dyn Fn(A, B) -> BoxFuture<'static, Result<T, NodeError>> + Send + Sync>;

pub(crate) enum ClosureHook<S: HasMessages, C: 'static> {
    State(HookStage, BoxedHook<Arc<S>, Runtime<C>, Flow<S>>),
    WrapModel(BoxedHook<ModelRequest<S, C>, NextModel<S, C>, Message>),
    /// A `wrap_model` hook that only modifies the request, so the reply does not have to be recorded for it.
    PrepareRequest(BoxedHook<ModelRequest<S, C>, NextModel<S, C>, Message>),
    WrapTool(BoxedHook<ToolRequest<S, C>, NextTool<S, C>, ToolOutput>),
}

impl<S: HasMessages, C> ClosureHook<S, C> {
    /// Calls the closure if it was registered for `stage`.
    async fn run_stage(&self, stage: HookStage, state: &Arc<S>, runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        match self {
            Self::State(hook_stage, hook) if *hook_stage == stage => hook(state.clone(), runtime.clone()).await,
            _ => Ok(Flow::next()),
        }
    }
}

#[async_trait]
impl<S: HasMessages, C> Middleware<S, C> for ClosureHook<S, C> {
    async fn before_agent(&self, state: &Arc<S>, runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        self.run_stage(HookStage::BeforeAgent, state, runtime).await
    }

    async fn before_model(&self, state: &Arc<S>, runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        self.run_stage(HookStage::BeforeModel, state, runtime).await
    }

    async fn after_model(&self, state: &Arc<S>, runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        self.run_stage(HookStage::AfterModel, state, runtime).await
    }

    async fn after_agent(&self, state: &Arc<S>, runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        self.run_stage(HookStage::AfterAgent, state, runtime).await
    }

    async fn wrap_model(&self, request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        match self {
            Self::WrapModel(hook) | Self::PrepareRequest(hook) => hook(request, next).await,
            _ => next.forward_request(request).await,
        }
    }

    async fn wrap_tool(&self, request: ToolRequest<S, C>, next: NextTool<S, C>) -> Result<ToolOutput, NodeError> {
        match self {
            Self::WrapTool(hook) => hook(request, next).await,
            _ => next.forward_request(request).await,
        }
    }

    fn acts_after_calls(&self) -> bool {
        match self {
            Self::State(stage, _) => stage.is_after_call(),
            Self::PrepareRequest(_) => false,
            Self::WrapModel(_) | Self::WrapTool(_) => true,
        }
    }
}
