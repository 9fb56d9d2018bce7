//! The JSON API: a graph whose inputs and outputs are JSON values, regardless of its Rust types.

mod convert;
mod erased_graph;
mod history_query;
mod run;
mod schemas;

use std::{
    any::{Any, type_name},
    fmt,
    marker::PhantomData,
    sync::Arc,
};

use erased_graph::{ErasedGraph, RunRequest};
pub use history_query::HistoryQuery;
pub use run::{JsonRun, JsonStream};
use schemars::{JsonSchema, Schema};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use superstep_checkpoint::Threads;

use crate::{
    CheckpointId, ConfigError, Graph, IntoCall, NodeName, Result, Resume, RunnableConfig, State, StreamModes,
    config::CallParts, get_context,
};

/// A [`Graph`] that accepts and returns JSON. A web service can hold all of its graphs as this one type. Cloning is
/// cheap.
///
/// `C` is the context type of its calls. Use [`map_context`](Self::map_context) to give graphs with different context
/// types a common one, such as the service's own request type. To choose a status code for an error, see
/// [`Error::kind`](crate::Error::kind).
///
/// ```
/// use schemars::JsonSchema;
/// use serde::Serialize;
/// use serde_json::json;
/// use superstep_core::{ErrorKind, JsonGraph, START, State, StateGraph, block_on};
///
/// #[derive(State, Clone, Default, Serialize, JsonSchema)]
/// struct Greeting {
///     name: String,
///     text: String,
/// }
///
/// let typed = StateGraph::<Greeting>::new()
///     .node("greet", |greeting, _| async move { Ok(Greeting::update().text(format!("Hello, {}", greeting.name))) })
///     .edge(START, "greet")
///     .compile()?;
/// let graph = JsonGraph::new(typed);
///
/// let state = block_on(graph.invoke(json!({"name": "world"}), ()))?.finished()?;
/// assert_eq!(state["text"], "Hello, world");
///
/// let error = block_on(graph.invoke(json!({"nmae": "world"}), ())).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Invalid);
/// assert!(error.to_string().contains("did you mean `name`?"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct JsonGraph<C = ()> {
    graph: Arc<dyn ErasedGraph>,
    /// Converts a call whose context is a `C` to a call with the context type that `graph` was compiled for.
    convert_context: Arc<dyn Fn(CallParts) -> Result<CallParts> + Send + Sync>,
    context: PhantomData<fn() -> C>,
}

impl<C: Send + Sync + 'static> JsonGraph<C> {
    /// Wraps `graph`. Its output type, which is the state unless it was set with [`with_output`](Graph::with_output),
    /// must implement `Serialize` and `JsonSchema`. Transient fields are omitted from the JSON.
    pub fn new<S, I, O>(graph: Graph<S, C, I, O>) -> Self
    where
        S: State,
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + Send + Sync + 'static,
    {
        Self { graph: Arc::new(graph), convert_context: Arc::new(Ok), context: PhantomData }
    }

    /// Changes the context type of calls to `D`. For each call, `build_context` builds the graph's own context from the
    /// `D`.
    ///
    /// For a graph without a context, pass `|_| ()`.
    pub fn map_context<D: 'static>(self, build_context: impl Fn(&D) -> C + Send + Sync + 'static) -> JsonGraph<D> {
        let convert_context = move |call: CallParts| {
            let outer_context = call.context.or_else(|| get_context().ok()?.run_scope().context.clone());
            // If `D` is `()`, the call does not have to provide a context.
            let outer_context = outer_context
                .as_deref()
                .and_then(|context| context.downcast_ref())
                .or((&() as &dyn Any).downcast_ref());
            let context = build_context(outer_context.ok_or(ConfigError::MissingContext(type_name::<D>()))?);
            (self.convert_context)(CallParts { caller: call.caller, ..call.config.with_context(context).parts })
        };
        JsonGraph { graph: self.graph, convert_context: Arc::new(convert_context), context: PhantomData }
    }

    /// Like [`Graph::invoke`]. An unknown key in `input` is an error that suggests the most similar field.
    pub fn invoke(&self, input: Value, config: impl IntoCall<C>) -> JsonRun {
        self.create_run(RunRequest::Input(input), config)
    }

    /// Like [`Graph::stream`]. Any other call can be [streamed](JsonRun::stream) too.
    pub fn stream(&self, input: Value, config: impl IntoCall<C>, modes: impl Into<StreamModes>) -> JsonStream {
        self.invoke(input, config).stream(modes)
    }

    /// Like [`Graph::resume`]. To build `answers`, collect pairs of an interrupt id and a JSON value into a [`Resume`].
    pub fn resume(&self, answers: Resume, config: impl IntoCall<C>) -> JsonRun {
        self.create_run(RunRequest::Resume(answers), config)
    }

    /// Like [`Graph::proceed`].
    pub fn proceed(&self, config: impl IntoCall<C>) -> JsonRun {
        self.create_run(RunRequest::Proceed, config)
    }

    /// Like [`Graph::recover`].
    pub fn recover(&self, config: impl IntoCall<C>) -> JsonRun {
        self.create_run(RunRequest::Recover, config)
    }

    /// Like [`Graph::fork`].
    pub fn fork(&self, checkpoint: CheckpointId, config: impl IntoCall<C>) -> JsonRun {
        self.create_run(RunRequest::Fork(checkpoint), config)
    }

    /// Like [`Graph::update_state`]. `update` can write any stored field, regardless of the graph's input type.
    ///
    /// # Errors
    ///
    /// Returns the errors of that method, and an error if `update` is not a valid update of the state.
    pub async fn update_state(&self, update: Value, config: impl IntoCall<C>) -> Result<CheckpointId> {
        self.graph.update_state(None, update, self.prepare_call(config)?).await
    }

    /// Like [`Graph::update_state_as`].
    ///
    /// # Errors
    ///
    /// Returns the errors of that method, and an error if `update` is not a valid update of the state.
    pub async fn update_state_as(
        &self,
        node: impl Into<NodeName>,
        update: Value,
        config: impl IntoCall<C>,
    ) -> Result<CheckpointId> {
        self.graph.update_state(Some(node.into()), update, self.prepare_call(config)?).await
    }

    fn create_run(&self, request: RunRequest, config: impl IntoCall<C>) -> JsonRun {
        JsonRun::new(self.prepare_call(config).and_then(|call| self.graph.create_run(request, call)))
    }

    fn prepare_call(&self, config: impl IntoCall<C>) -> Result<CallParts> {
        (self.convert_context)(config.into_call().parts)
    }
}

impl<C> JsonGraph<C> {
    /// Like [`Graph::get_state`]. The `values` key holds the complete state, regardless of the graph's output type.
    ///
    /// # Errors
    ///
    /// Returns the errors of that method, and an error if the state cannot be serialized as JSON.
    pub async fn get_state(&self, config: impl Into<RunnableConfig>) -> Result<Option<Value>> {
        self.graph.get_state(config.into()).await
    }

    /// Like [`Graph::get_state_history`].
    pub fn get_state_history(&self, config: impl Into<RunnableConfig>, query: HistoryQuery) -> JsonStream {
        self.graph.get_state_history(config.into(), query)
    }

    /// Like [`Graph::threads`].
    ///
    /// # Errors
    ///
    /// Returns an error if the graph has no checkpointer.
    pub fn threads(&self) -> Result<Threads> {
        self.graph.threads()
    }

    /// Like [`Graph::name`].
    pub fn name(&self) -> &str {
        self.graph.name()
    }

    /// Like [`Graph::input_schema`].
    pub fn input_schema(&self) -> Schema {
        self.graph.input_schema()
    }

    /// Like [`Graph::output_schema`].
    pub fn output_schema(&self) -> Schema {
        self.graph.output_schema()
    }

    /// Like [`Graph::config_schema`].
    pub fn config_schema(&self) -> Schema {
        self.graph.config_schema()
    }

    /// Like [`Graph::to_mermaid`].
    pub fn to_mermaid(&self) -> String {
        self.graph.to_mermaid()
    }
}

impl<C> Clone for JsonGraph<C> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), convert_context: self.convert_context.clone(), context: PhantomData }
    }
}

impl<C> fmt::Debug for JsonGraph<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonGraph").field("name", &self.name()).finish_non_exhaustive()
    }
}
