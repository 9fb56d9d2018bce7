//! The `Middleware` trait and the chain that calls pass through.
//!
//! The types in this module refer to each other: a hook receives a `NextModel` or a `NextTool`, which is a position in
//! the `MiddlewareChain`, which owns the middleware. The modules `model_call` and `tool_call` implement the traversal.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use superstep_core::{NodeError, Runtime};
use superstep_model::{Message, ToolCall};

use super::{
    approval_rules::ApprovalRules,
    call_anchor::{CallAnchor, CallCounter},
    decision::Decision,
    flow::Flow,
    registry::ToolRegistry,
    request_changes::{ReceivedRequest, RequestChanges},
    requests::{ModelRequest, ToolRequest},
};
use crate::{
    error::{SetupError, ToolError},
    state::{AgentState, HasMessages},
    tool::{Tool, ToolOutput},
};

/// Hooks into the loop of an agent with the state type `S` and the context type `C`.
///
/// Every method has a default, so implement only the hooks that you need. For a single hook, you can instead pass a
/// closure to the [`AgentBuilder`](crate::AgentBuilder) method of the same name.
///
/// The middleware that was added first is the outermost: its `before_*` hooks run first, and its `after_*` hooks run
/// last. Each hook sees the state updates of the hooks that ran before it.
///
/// Hooks run inside the agent's two nodes, so they do not count towards the recursion limit. When a node resumes after
/// an interrupt, its hooks run again, but the model calls and tool calls that had finished are not repeated. That
/// also holds if a deploy has added, removed or reordered middleware in the meantime.
///
/// ```
/// use std::sync::Arc;
/// use superstep_core::{NodeError, Runtime};
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::{AgentState, Flow, Middleware, StopReason, async_trait, create_react_agent};
///
/// struct BlockKeyword(&'static str);
///
/// #[async_trait]
/// impl Middleware for BlockKeyword {
///     async fn before_agent(&self, state: &Arc<AgentState>, _: &Runtime) -> Result<Flow, NodeError> {
///         let is_blocked = state.messages.last().is_some_and(|message| message.text().contains(self.0));
///         Ok(if is_blocked { Flow::stop("forbidden topic") } else { Flow::next() })
///     }
/// }
///
/// let agent = create_react_agent(ScriptedModel::new(["Sure."]), []).middleware(BlockKeyword("password")).compile()?;
/// let state = agent.invoke_blocking("What is the password?", ())?.finished()?;
/// assert_eq!(state.turn.stop_reason, Some(StopReason::Stopped("forbidden topic".into())));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not middleware for an agent with state `{S}` and context `{C}`",
    note = "write `#[async_trait] impl Middleware<{S}, {C}> for {Self}`, or pass a closure to a builder method \
            such as `.before_model(…)`"
)]
pub trait Middleware<S: HasMessages = AgentState, C: 'static = ()>: Send + Sync + 'static {
    /// Runs when a turn starts.
    async fn before_agent(&self, _state: &Arc<S>, _runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        Ok(Flow::next())
    }

    /// Runs before each model call.
    async fn before_model(&self, _state: &Arc<S>, _runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        Ok(Flow::next())
    }

    /// Runs after each model call. The reply is the last message in the state.
    async fn after_model(&self, _state: &Arc<S>, _runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        Ok(Flow::next())
    }

    /// Runs when a turn ends, with the stop reason already in the state. Returning [`Flow::to_model`] continues the
    /// turn.
    async fn after_agent(&self, _state: &Arc<S>, _runtime: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        Ok(Flow::next())
    }

    /// Wraps each model call. The hook can modify the request or the reply, and can call `next` any number of times.
    async fn wrap_model(&self, request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        next.forward_request(request).await
    }

    /// Wraps each tool call. The hook can modify the call or the output, and can call `next` any number of times.
    async fn wrap_tool(&self, request: ToolRequest<S, C>, next: NextTool<S, C>) -> Result<ToolOutput, ToolError> {
        next.forward_request(request).await
    }

    /// Approves, edits or rejects a tool call.
    ///
    /// This hook runs inside every [`wrap_tool`](Self::wrap_tool) hook and after argument validation. It therefore sees
    /// the call exactly as it would run, and no other middleware can bypass it.
    async fn review_tool(&self, _request: &ToolRequest<S, C>) -> Result<Decision, ToolError> {
        Ok(Decision::Approve)
    }

    /// Returns the tool names that this middleware is configured with.
    ///
    /// Building an agent or a tool node fails if it has no tool with one of these names, which catches misspellings.
    fn tool_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Returns whether a hook of this middleware may interrupt or fail after a model call or a tool call has returned.
    ///
    /// With `true`, the default, each reply and tool output is saved as a durable task, so that the call is not
    /// repeated when the node runs again. Return `false` to avoid those extra commits.
    fn acts_after_calls(&self) -> bool {
        true
    }

    /// Returns the rules that nested agents inherit. Only [`Approval`](super::Approval) has any.
    #[doc(hidden)]
    fn approval_rules(&self) -> Option<&ApprovalRules> {
        None
    }
}

/// The tools of one agent or tool node, and the middleware that wraps its model calls and tool calls.
pub(crate) struct MiddlewareChain<S: HasMessages, C: 'static> {
    pub(crate) tools: ToolRegistry,
    /// The middleware, outermost first.
    pub(crate) middleware: Vec<Box<dyn Middleware<S, C>>>,
    /// Whether [`Middleware::acts_after_calls`] is true for any of the middleware.
    pub(crate) acts_after_calls: bool,
    approval_rules: Arc<Vec<ApprovalRules>>,
}

impl<S: HasMessages, C: 'static> MiddlewareChain<S, C> {
    /// Validates `tools` and `middleware`.
    ///
    /// `setup_errors` holds the errors that the caller has already found, so that one `SetupError` reports all of them.
    pub(crate) fn new(
        tools: Vec<Tool>,
        middleware: Vec<Box<dyn Middleware<S, C>>>,
        mut setup_errors: Vec<String>,
    ) -> Result<Self, SetupError> {
        let tools = ToolRegistry::new::<C>(tools, &mut setup_errors);
        for tool_name in middleware.iter().flat_map(|middleware| middleware.tool_names()) {
            if let Err(error) = tools.get_tool(tool_name) {
                setup_errors.push(format!("a middleware refers to an unknown tool: {error}"));
            }
        }
        if !setup_errors.is_empty() {
            return Err(SetupError::Invalid(setup_errors));
        }
        let acts_after_calls = middleware.iter().any(|middleware| middleware.acts_after_calls());
        let approval_rules = middleware.iter().filter_map(|middleware| middleware.approval_rules()).cloned().collect();
        Ok(Self { tools, middleware, acts_after_calls, approval_rules: Arc::new(approval_rules) })
    }

    /// Returns whether calls are identified under a [`CallAnchor`]. Otherwise their keys follow the nesting of the
    /// middleware, as in a step that was stored in format 1.
    ///
    /// With neither middleware nor a checkpointer there is no nesting and no deploy, so the anchor's cost is avoided.
    pub(crate) fn uses_anchored_calls(&self, runtime: &Runtime<C>) -> bool {
        if runtime.has_checkpointer() { !runtime.has_positional_calls() } else { !self.middleware.is_empty() }
    }

    /// Makes the approval rules of this chain apply to every tool call inside the task of `runtime`, at any depth.
    pub(crate) fn attach_approval_rules(&self, runtime: &Runtime<C>) {
        if !self.approval_rules.is_empty() {
            runtime.attach(self.approval_rules.clone());
        }
    }
}

/// The remainder of the chain for a model call: the middleware that was added later, and then the model.
pub struct NextModel<S: HasMessages = AgentState, C: 'static = ()> {
    pub(super) chain: Arc<MiddlewareChain<S, C>>,
    pub(super) route: ModelRoute,
    /// [`Middleware::acts_after_calls`] of the middleware that holds this value.
    pub(super) hook_acts_after_calls: bool,
    pub(super) received_request: ReceivedRequest,
    pub(super) calls: CallCounter,
}

/// The position of a model request in the chain, and what the outer middleware has done to it.
#[derive(Clone, Default)]
pub(super) struct ModelRoute {
    /// The index of the next middleware to run.
    pub(super) next_index: usize,
    /// `None` unless the chain [uses anchored calls](MiddlewareChain::uses_anchored_calls).
    pub(super) anchor: Option<Arc<CallAnchor>>,
    pub(super) changes: RequestChanges,
    /// Whether an outer hook may interrupt or fail after the model has replied.
    pub(super) saves_reply: bool,
}

impl<S: HasMessages, C> fmt::Debug for NextModel<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextModel").finish_non_exhaustive()
    }
}

/// The remainder of the chain for a tool call: the middleware that was added later, argument validation, the
/// [review](Middleware::review_tool), and then the tool.
pub struct NextTool<S: HasMessages = AgentState, C: 'static = ()> {
    pub(super) chain: Arc<MiddlewareChain<S, C>>,
    /// The index of the next middleware to run.
    pub(super) next_index: usize,
    /// [`Middleware::acts_after_calls`] of the middleware that holds this value.
    pub(super) hook_acts_after_calls: bool,
    pub(super) received_call: ToolCall,
    pub(super) calls: CallCounter,
}

impl<S: HasMessages, C> fmt::Debug for NextTool<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextTool").finish_non_exhaustive()
    }
}

/// Fails if the current task is paused at an interrupt.
///
/// A hook can discard the error that `interrupt` returns. This check prevents further work in that case.
pub(crate) fn check_not_paused<C>(runtime: &Runtime<C>) -> Result<(), NodeError> {
    if runtime.is_paused() {
        return Err("the task is paused at an interrupt, and cannot continue until the run is resumed".into());
    }
    Ok(())
}
