//! Configures and compiles an agent.

use std::{fmt, sync::Arc};

use superstep_checkpoint::Checkpointer;
use superstep_core::{RunnableConfig, StateGraph};
use superstep_model::{ChatModel, ChatRequest};
use superstep_store::StoreHandle;

use super::{
    definition::AgentDefinition,
    graph::{Agent, add_agent_nodes},
    structured_output::StructuredOutput,
};
use crate::{
    error::SetupError,
    middleware::{Middleware, MiddlewareChain},
    state::{AgentState, HasTurn},
    tool::Tool,
};

pub(super) const DEFAULT_AGENT_NAME: &str = "agent";
const DEFAULT_MAX_CORRECTIONS: u32 = 3;

/// Returns a builder for an agent that calls `model`, runs the `tools` that the model requests, and repeats until the
/// model answers without calling a tool.
///
/// Each round of a model call and its tool calls takes two steps. When the recursion limit leaves too few steps for
/// another round, the model must answer without tools, and the turn ends with
/// [`StopReason::StepLimit`](crate::StopReason::StepLimit).
///
/// ```
/// use superstep_core::MemoryCheckpointer;
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::create_react_agent;
///
/// let model = ScriptedModel::from_fn(|request| format!("I see {} messages.", request.messages.len()));
/// let agent = create_react_agent(model, [])
///     .system_prompt("Be brief.")
///     .checkpointer(MemoryCheckpointer::new())
///     .compile()?;
///
/// agent.invoke_blocking("hi", "thread-1")?.finished()?;
/// let state = agent.invoke_blocking("and now?", "thread-1")?.finished()?;
/// assert_eq!(state.turn.answer()?, "I see 3 messages.");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn create_react_agent(model: impl ChatModel + 'static, tools: impl IntoIterator<Item = Tool>) -> AgentBuilder {
    AgentBuilder::from_options(AgentOptions {
        model: Arc::new(model),
        tools: tools.into_iter().collect(),
        base_request: ChatRequest::default(),
        structured_output: None,
        max_corrections: DEFAULT_MAX_CORRECTIONS,
        name: None,
        config: RunnableConfig::new(),
        checkpointer: None,
        store: None,
        setup_errors: Vec::new(),
    })
}

/// Builds an [`Agent`] with the state type `S` and the context type `C`. Create one with [`create_react_agent`].
#[must_use = "call `compile` to get an agent that runs"]
pub struct AgentBuilder<S: HasTurn = AgentState, C: 'static = ()> {
    options: AgentOptions,
    middleware: Vec<Box<dyn Middleware<S, C>>>,
    graph_edits: Vec<GraphEdit<S, C>>,
}

type GraphEdit<S, C> = Box<dyn FnOnce(StateGraph<S, C>) -> StateGraph<S, C> + Send>;

/// The options that do not depend on the state type or the context type, and so survive a change of either.
struct AgentOptions {
    model: Arc<dyn ChatModel>,
    tools: Vec<Tool>,
    base_request: ChatRequest,
    structured_output: Option<StructuredOutput>,
    max_corrections: u32,
    name: Option<String>,
    config: RunnableConfig,
    checkpointer: Option<Arc<dyn Checkpointer>>,
    store: Option<StoreHandle>,
    /// The errors of builder methods, which `compile` reports.
    setup_errors: Vec<String>,
}

impl<S: HasTurn, C: Send + Sync + 'static> AgentBuilder<S, C> {
    fn from_options(options: AgentOptions) -> Self {
        Self { options, middleware: Vec::new(), graph_edits: Vec::new() }
    }

    /// Sets the type of the context that each run receives, and that tools and hooks can read.
    ///
    /// Call this before adding any middleware, hook or [graph edit](Self::graph); otherwise `compile` fails.
    pub fn context<T: Send + Sync + 'static>(self) -> AgentBuilder<S, T> {
        self.change_types("context")
    }

    /// Sets the state type to one that was declared with [`agent_state!`](crate::agent_state).
    ///
    /// Call this before adding any middleware, hook or [graph edit](Self::graph); otherwise `compile` fails.
    pub fn state<T: HasTurn>(self) -> AgentBuilder<T, C> {
        self.change_types("state")
    }

    /// Middleware and graph edits are tied to the old types and cannot be carried over, so having any is an error.
    fn change_types<NewState: HasTurn, NewContext: Send + Sync + 'static>(
        mut self,
        method_name: &str,
    ) -> AgentBuilder<NewState, NewContext> {
        if !self.middleware.is_empty() || !self.graph_edits.is_empty() {
            let error = format!("call `.{method_name}::<…>()` before adding middleware, hooks or `.graph(…)`");
            self.options.setup_errors.push(error);
        }
        AgentBuilder::from_options(self.options)
    }

    /// Adds `tools` to the agent's tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.options.tools.extend(tools);
        self
    }

    /// Sets the system prompt of each model request. The prompt is not stored in the conversation.
    pub fn system_prompt(self, prompt: impl Into<Arc<str>>) -> Self {
        self.request(|request| request.system(prompt))
    }

    /// Edits the request that each model call starts from, as in `.request(|request| request.temperature(0.2))`.
    ///
    /// The agent overwrites the request's messages and tools.
    pub fn request(mut self, edit: impl FnOnce(ChatRequest) -> ChatRequest) -> Self {
        self.options.base_request = edit(self.options.base_request);
        self
    }

    /// Requires each turn to end with a typed value, which [`Turn::output`](crate::Turn::output) returns.
    pub fn structured_output(mut self, output: StructuredOutput) -> Self {
        self.options.structured_output = Some(output);
        self
    }

    /// Sets how many consecutive times the model may retry after an invalid tool call or invalid structured output.
    ///
    /// The default is 3. One more invalid reply fails the run with
    /// [`AgentError::InvalidReplies`](crate::AgentError::InvalidReplies).
    pub fn max_corrections(mut self, max_corrections: u32) -> Self {
        self.options.max_corrections = max_corrections;
        self
    }

    /// Sets the maximum number of steps in a run. The config of a run can override it.
    ///
    /// With `max_steps` of `2n + 1`, the model must answer after `n` rounds of tool calls.
    pub fn recursion_limit(mut self, max_steps: u32) -> Self {
        self.options.config = self.options.config.with_recursion_limit(max_steps);
        self
    }

    /// Sets the agent's name, which appears on its replies, in [`Turn::agent`](crate::Turn::agent), and in stream
    /// events, traces and callbacks.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Adds `middleware` inside the middleware that was added earlier.
    pub fn middleware(mut self, middleware: impl Middleware<S, C>) -> Self {
        self.middleware.push(Box::new(middleware));
        self
    }

    /// Saves each step of each thread with `checkpointer`. An agent that runs inside another graph does not need one.
    pub fn checkpointer(mut self, checkpointer: impl Checkpointer) -> Self {
        self.options.checkpointer = Some(Arc::new(checkpointer));
        self
    }

    /// Sets the store that tools and hooks use for long-term memory.
    pub fn store(mut self, store: impl Into<StoreHandle>) -> Self {
        self.options.store = Some(store.into());
        self
    }

    /// Edits the agent's graph before it is compiled, to set any other graph option, as in
    /// `.graph(|graph| graph.interrupt_before([TOOLS]))`.
    pub fn graph(mut self, edit: impl FnOnce(StateGraph<S, C>) -> StateGraph<S, C> + Send + 'static) -> Self {
        self.graph_edits.push(Box::new(edit));
        self
    }

    /// Validates the configuration and compiles the agent.
    ///
    /// # Errors
    ///
    /// Returns [`SetupError::Invalid`] with a message for each of these errors:
    ///
    /// - two tools have the same name;
    /// - a tool's name or schema, or the schema of the structured output, is invalid;
    /// - a tool requires a context type other than `C`;
    /// - a middleware refers to an unknown tool;
    /// - [`state`](Self::state) or [`context`](Self::context) was called after middleware or a graph edit was added.
    ///
    /// Returns [`SetupError::Graph`] if the graph fails to compile.
    pub fn compile(self) -> Result<Agent<S, C>, SetupError> {
        let Self { mut options, middleware, graph_edits } = self;
        let has_tools = !options.tools.is_empty();
        if let Some(structured_output) = &options.structured_output
            && let Err(error) = structured_output.configure_request(&mut options.base_request, &mut options.tools)
        {
            options.setup_errors.push(error);
        }
        let chain = MiddlewareChain::new(options.tools, middleware, options.setup_errors)?;

        let mut graph = StateGraph::new().name(options.name.as_deref().unwrap_or(DEFAULT_AGENT_NAME));
        if let Some(checkpointer) = options.checkpointer {
            graph = graph.checkpointer(checkpointer);
        }
        if let Some(store) = options.store {
            graph = graph.store(store);
        }
        let agent = AgentDefinition {
            name: options.name,
            model: options.model,
            base_request: options.base_request.tools(chain.tools.specs().clone()),
            chain: Arc::new(chain),
            structured_output: options.structured_output,
            max_corrections: options.max_corrections,
            has_tools,
        };
        graph = add_agent_nodes(graph, agent);
        for edit in graph_edits {
            graph = edit(graph);
        }
        Ok(graph.compile()?.with_config(options.config))
    }
}

impl<S: HasTurn, C> fmt::Debug for AgentBuilder<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AgentOptions { model, tools, .. } = &self.options;
        f.debug_struct("AgentBuilder").field("model", &model.name()).field("tools", tools).finish_non_exhaustive()
    }
}
