//! The entry point of the engine. It decides whether a call is a root run or a subgraph, and reports it to callbacks.

use std::{any::Any, sync::Arc};

use super::{
    request::Request,
    root::run_root,
    subgraph::{SubgraphCaller, run_subgraph},
    validate::{CallConfigs, ValidatedCall},
};
use crate::{
    Activity, Error, MAX_NESTING, Observation, Outcome, Result, RunnableConfig, State, TaskContext,
    compiled::CompiledGraph,
    config::{CallParts, GraphLevel},
    context::RunScope,
    stream::EventSink,
};

/// A call that was made, and has not been polled yet.
pub(crate) struct Launch<S: State> {
    graph: Arc<CompiledGraph<S>>,
    configs: CallConfigs,
    context: Option<Arc<dyn Any + Send + Sync>>,
    request: Request<S>,
    /// `None` for a root run. An error fails the call when it is polled.
    caller: Option<Result<SubgraphCaller<S>>>,
    /// The number of runs that this call is nested in.
    depth: usize,
    /// The context in which the call was made. Unlike `caller`, it is also set for a run with its own thread.
    calling_context: Option<TaskContext>,
    sink: Option<EventSink>,
}

impl<S: State> Launch<S> {
    /// Prepares a call from user code. Inside a running task, the call is a subgraph of that task, unless it has its own
    /// thread.
    pub(crate) fn new(
        graph: Arc<CompiledGraph<S>>,
        bound: RunnableConfig,
        call: CallParts,
        request: Request<S>,
    ) -> Self {
        let calling_task = TaskContext::find_caller(&call);
        let configs = CallConfigs { bound, explicit: call.config };
        let mut launch = Self {
            graph,
            configs,
            context: call.context,
            request,
            caller: None,
            depth: 0,
            calling_context: None,
            sink: None,
        };
        if let Some(task) = calling_task {
            launch.inherit_from(&task);
            if !launch.has_own_thread(&task) {
                launch.caller =
                    Some(SubgraphCaller::for_request(task, &launch.graph, &launch.configs, &launch.request));
            }
        }
        launch
    }

    /// Prepares the call of a graph that was added as the node of `task`.
    pub(crate) fn for_node(
        graph: Arc<CompiledGraph<S>>,
        bound: RunnableConfig,
        input: S::Update,
        task: &TaskContext,
        shared_state: Option<Arc<S>>,
    ) -> Self {
        let caller = Some(Ok(SubgraphCaller::for_node(task.clone(), &graph.topology, shared_state)));
        let configs = CallConfigs { bound, explicit: RunnableConfig::new() };
        let request = Request::Invoke(input);
        let mut launch =
            Self { graph, configs, context: None, request, caller, depth: 0, calling_context: None, sink: None };
        launch.inherit_from(task);
        launch
    }

    fn inherit_from(&mut self, task: &TaskContext) {
        let scope = task.run_scope();
        self.depth = scope.depth + 1;
        self.calling_context = Some(task.clone());
        if self.context.is_none() {
            self.context.clone_from(&scope.context);
        }
    }

    /// Returns `true` if the graph has a checkpointer, and `task` has either no thread or another one than this call.
    fn has_own_thread(&self, task: &TaskContext) -> bool {
        if self.graph.journal.is_none() {
            return false;
        }
        let Some(caller_recorder) = &task.run_scope().recorder else { return true };
        let thread = self.configs.explicit.thread_id().or(self.configs.bound.thread_id());
        thread.is_some_and(|thread| thread != caller_recorder.thread())
    }

    fn find_calling_task(&self) -> Option<&TaskContext> {
        Some(self.caller.as_ref()?.as_ref().ok()?.task())
    }

    /// Makes the run send its events to `sink`.
    pub(crate) fn set_sink(&mut self, sink: EventSink) {
        self.sink = Some(sink);
    }

    /// The length of the path in the events of this graph's own nodes.
    pub(crate) fn path_length(&self) -> usize {
        self.find_calling_task().map_or(0, |task| task.path().len() + 1)
    }

    pub(crate) fn max_concurrency(&self) -> Option<usize> {
        let get_inherited = || self.find_calling_task()?.run_scope().config.max_concurrency();
        self.configs.explicit.max_concurrency().or(self.configs.bound.max_concurrency()).or_else(get_inherited)
    }

    /// Validates the call, and runs it to its outcome.
    pub(crate) async fn run(self: Box<Self>) -> Result<Outcome<S>> {
        let Self { graph, configs, context, request, caller, depth, calling_context, sink } = *self;
        let caller = caller.transpose()?;
        if depth > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let (mut scope, level) = match &caller {
            Some(caller) => (caller.derive_scope(), GraphLevel::Subgraph),
            None => (RunScope::new(), GraphLevel::Root),
        };
        scope.depth = depth;
        scope.caller = calling_context.map(TaskContext::into_run_caller);
        scope.context = context;
        if graph.store.is_some() {
            scope.store.clone_from(&graph.store);
        }
        if let Some(sink) = sink {
            scope.sinks.add(sink);
        }
        let call = ValidatedCall::new(graph, scope, configs, level)?;

        let span = call.scope.span.clone();
        let config = &call.scope.config;
        let get_origin = || caller.as_ref().map(|caller| caller.task().origin());
        let observation = Observation::start(config, Activity::Run, config.run_name().unwrap_or_default(), get_origin);
        let result = match caller {
            Some(caller) => Box::pin(run_subgraph(call, request, caller)).await,
            None => run_root(call, request).await,
        };
        match &result {
            Ok(Outcome::Finished(_)) => observation.end(),
            Ok(Outcome::Paused(_)) => observation.pause(),
            Err(error) => {
                error.record_on_span(&span);
                observation.fail(error);
            }
        }
        result
    }
}
