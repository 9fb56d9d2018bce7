//! The builder of a tool node for a user-defined graph.

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use superstep_core::{Command, NodeError, Runtime};
use superstep_model::UsageMeter;

use super::batch::ToolBatch;
use crate::{
    error::SetupError,
    middleware::{Middleware, MiddlewareChain},
    state::HasMessages,
    tool::Tool,
};

/// Builds a node that runs the open calls of the latest reply in parallel, and appends their results in call order.
///
/// ```
/// use serde_json::json;
/// use superstep_core::{START, State, StateGraph};
/// use superstep_model::{ChatModel, ChatRequest, MessagesState, ScriptedModel, ToolCall};
/// use superstep_prebuilt::{ToolNode, tool, tools_condition};
///
/// /// Doubles a number.
/// #[tool]
/// async fn double(n: i64) -> i64 {
///     n * 2
/// }
///
/// let model = ScriptedModel::new([ToolCall::new("double", json!({"n": 21}))]).then("42");
/// let specs = [double().spec().clone()];
/// let graph = StateGraph::<MessagesState>::new()
///     .node("model", |chat, _| async move {
///         let reply = model.invoke(ChatRequest::new(&chat.messages).tools(specs)).await?;
///         Ok(MessagesState::update().messages([reply]))
///     })
///     .node("tools", ToolNode::new([double()]).build()?)
///     .edge(START, "model")
///     .route("model", tools_condition)
///     .edge("tools", "model")
///     .compile()?;
///
/// let chat = graph.invoke_blocking(MessagesState::update().messages([("user", "21*2")]), ())?.finished()?;
/// assert_eq!(chat.messages[2].to_string(), "tool: 42");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `build` to get the node"]
pub struct ToolNode<S: HasMessages, C: 'static = ()> {
    tools: Vec<Tool>,
    middleware: Vec<Box<dyn Middleware<S, C>>>,
}

type NodeFuture<S> = BoxFuture<'static, Result<Command<S>, NodeError>>;

impl<S: HasMessages, C: 'static> ToolNode<S, C> {
    /// Creates a builder for a node that can run `tools`.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: tools.into_iter().collect(), middleware: Vec::new() }
    }

    /// Adds `middleware` inside the middleware that was added earlier.
    ///
    /// A tool node calls only the hooks [`wrap_tool`](Middleware::wrap_tool) and
    /// [`review_tool`](Middleware::review_tool).
    pub fn middleware(mut self, middleware: impl Middleware<S, C>) -> Self {
        self.middleware.push(Box::new(middleware));
        self
    }

    /// Returns the node function, to pass to [`StateGraph::node`](superstep_core::StateGraph::node).
    ///
    /// # Errors
    ///
    /// Returns [`SetupError::Invalid`] if two tools have the same name, a tool's name or schema is invalid, a tool
    /// requires a context type other than `C`, or a middleware refers to an unknown tool.
    pub fn build(self) -> Result<impl FnOnce(Arc<S>, Runtime<C>) -> NodeFuture<S> + Clone + Send + Sync, SetupError> {
        let chain = Arc::new(MiddlewareChain::new(self.tools, self.middleware, Vec::new())?);
        Ok(move |state: Arc<S>, runtime: Runtime<C>| {
            async move {
                let meter = UsageMeter::start(&runtime)?;
                chain.attach_approval_rules(&runtime);
                let batch = ToolBatch::run_open_calls(&chain, &state, &runtime, &meter, &[]).await?;
                Ok(batch.into_command(state.messages()))
            }
            .boxed()
        })
    }
}

impl<S: HasMessages, C> fmt::Debug for ToolNode<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolNode").field("tools", &self.tools).finish_non_exhaustive()
    }
}
