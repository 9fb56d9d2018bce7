//! Fallback to other models after a failed model call.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use superstep_core::NodeError;
use superstep_model::{ChatModel, Message, ModelError};

use crate::{
    middleware::{
        chain::{Middleware, NextModel},
        requests::ModelRequest,
    },
    state::HasMessages,
};

/// Calls fallback models in order when the agent's model fails with a [`ModelError`].
///
/// If every model fails, the error of the last one is returned.
///
/// ```
/// use superstep_model::{ModelError, ModelErrorKind, ScriptedModel};
/// use superstep_prebuilt::{create_react_agent, middleware::ModelFallback};
///
/// let primary_model = ScriptedModel::new([ModelError::new(ModelErrorKind::Quota, "no credit")]);
/// let fallback = ModelFallback::to(ScriptedModel::new(["Hello!"]));
/// let agent = create_react_agent(primary_model, []).middleware(fallback).compile()?;
///
/// assert_eq!(agent.invoke_blocking("hi", ())?.finished()?.turn.answer()?, "Hello!");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ModelFallback {
    models: Vec<Arc<dyn ChatModel>>,
}

impl ModelFallback {
    /// Creates a middleware that falls back to `model`.
    pub fn to(model: impl ChatModel + 'static) -> Self {
        Self { models: vec![Arc::new(model)] }
    }

    /// Adds `model`, which is called if all the earlier models have failed.
    pub fn then(mut self, model: impl ChatModel + 'static) -> Self {
        self.models.push(Arc::new(model));
        self
    }
}

#[async_trait]
impl<S: HasMessages, C: 'static> Middleware<S, C> for ModelFallback {
    async fn wrap_model(&self, request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        let mut result = next.run_as_same_call(request.clone()).await;
        for model in &self.models {
            let Err(error) = &result else { break };
            let Some(error) = error.find::<ModelError>() else { break };
            tracing::warn!(kind = ?error.kind(), fallback = model.name(), "a model call failed; trying another model");
            result = next.run_as_same_call(ModelRequest { model: model.clone(), ..request.clone() }).await;
        }
        result
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

impl fmt::Debug for ModelFallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model_names: Vec<_> = self.models.iter().map(ChatModel::name).collect();
        f.debug_tuple("ModelFallback").field(&model_names).finish()
    }
}
