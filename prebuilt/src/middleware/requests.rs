//! The model calls and tool calls that middleware can inspect and modify.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use superstep_core::Runtime;
use superstep_model::{ChatModel, ChatRequest, ToolCall};
use uuid::Uuid;

use super::{call_anchor::CallAnchor, decision::Decision};
use crate::state::{AgentState, HasTurn};

/// One model call, which middleware can modify. Changes apply to this call only and are not stored in the state.
#[non_exhaustive]
pub struct ModelRequest<S = AgentState, C = ()> {
    /// The model to call.
    pub model: Arc<dyn ChatModel>,
    /// The request to send: the system prompt, the messages, the tools, the temperature and other options.
    pub chat: ChatRequest,
    /// The agent's state.
    pub state: Arc<S>,
    /// The run's context, config, store and stream writer.
    pub runtime: Runtime<C>,
}

impl<S, C> ModelRequest<S, C> {
    /// Sends this request to `model` instead of the agent's model.
    pub fn set_model(&mut self, model: impl ChatModel + 'static) {
        self.model = Arc::new(model);
    }
}

impl<S: HasTurn, C> ModelRequest<S, C> {
    /// Removes each tool from the request for whose name `predicate` returns `false`. The tool for structured output is
    /// never removed.
    ///
    /// If the model calls a removed tool anyway, the call is invalid and the tool does not run.
    pub fn retain_tools(&mut self, mut predicate: impl FnMut(&str) -> bool) {
        let output_tool = self.state.turn().output_tool.as_deref();
        let retained_tools =
            self.chat.tools.iter().filter(|tool| output_tool == Some(&tool.name) || predicate(&tool.name));
        self.chat.tools = retained_tools.cloned().collect();
    }
}

impl<S, C> Clone for ModelRequest<S, C> {
    fn clone(&self) -> Self {
        let Self { model, chat, state, runtime } = self;
        Self { model: model.clone(), chat: chat.clone(), state: state.clone(), runtime: runtime.clone() }
    }
}

impl<S, C> fmt::Debug for ModelRequest<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest").field("model", &self.model.name()).finish_non_exhaustive()
    }
}

/// One tool call, which middleware can modify. The conversation retains the call as the model sent it.
#[non_exhaustive]
pub struct ToolRequest<S = AgentState, C = ()> {
    /// The tool name and the arguments. A `wrap_tool` hook receives them before they have been validated.
    pub call: ToolCall,
    /// The agent's state.
    pub state: Arc<S>,
    /// The run's context, config, store and stream writer.
    pub runtime: Runtime<C>,
    /// Clones share the reviews, so that a middleware that retries the call does not cause a second one.
    pub(super) reviews: Arc<Mutex<Reviews>>,
    /// `None` unless the chain uses anchored calls.
    pub(super) anchor: Option<Arc<CallAnchor>>,
    /// Whether an outer hook may interrupt or fail after the tool has returned.
    pub(super) saves_output: bool,
    /// The idempotency key of the task in which the middleware chain starts, if there is middleware but no `anchor`.
    ///
    /// The call's own key is derived from it, because middleware may run the tool in nested tasks with other keys.
    pub(super) task_key: Option<Uuid>,
}

/// The finished reviews of the variants of one call.
#[derive(Default)]
pub(super) struct Reviews {
    /// The reviewers' decisions, each with the exact call that it applies to.
    pub(super) decisions: Vec<(ToolCall, Decision)>,
    /// The calls whose arguments a person has approved or written.
    pub(super) approved_calls: Vec<ToolCall>,
}

impl<S, C> ToolRequest<S, C> {
    pub(crate) fn new(call: &ToolCall, state: &Arc<S>, runtime: &Runtime<C>) -> Self {
        Self {
            call: call.clone(),
            state: state.clone(),
            runtime: runtime.clone(),
            reviews: Arc::default(),
            anchor: None,
            saves_output: false,
            task_key: None,
        }
    }
}

impl<S, C> Clone for ToolRequest<S, C> {
    fn clone(&self) -> Self {
        Self {
            call: self.call.clone(),
            state: self.state.clone(),
            runtime: self.runtime.clone(),
            reviews: self.reviews.clone(),
            anchor: self.anchor.clone(),
            saves_output: self.saves_output,
            task_key: self.task_key,
        }
    }
}

impl<S, C> fmt::Debug for ToolRequest<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolRequest").field("call", &self.call).finish_non_exhaustive()
    }
}
