//! A compiled graph, and the calls that run it.

use std::{fmt, marker::PhantomData, sync::Arc};

use futures_util::{StreamExt, stream};
use superstep_checkpoint::{CheckpointId, Threads};

use crate::{
    Error, EventStream, IntoCall, NodeName, Outcome, Result, Resume, Run, RunnableConfig, State, StreamModes,
    TaskContext, block_on,
    compiled::{CompiledGraph, Topology},
    engine::{Launch, Request},
    spawn,
};

/// A graph that is ready to run, created by [`StateGraph::compile`](crate::StateGraph::compile).
///
/// Clones are cheap and share all data, so one graph can serve every request of a process. `S` is the state type, and `C`
/// is the context type of its calls. `I` is the input type, by default an update of `S`, and `O` is the output type, by
/// default `S`. [`with_input`](Self::with_input) and [`with_output`](Self::with_output) change them.
///
/// A graph that is called inside a node or a tool runs as a subgraph: it inherits the config, context, store, streams and
/// thread of the calling run. The exception is a graph that has a checkpointer and is called with another thread id, which
/// starts an independent run.
///
/// ```
/// use superstep_core::{MemoryCheckpointer, START, State, StateGraph};
///
/// #[derive(State, Clone, Default)]
/// struct Counter {
///     #[reduce(sum)]
///     count: u32,
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let graph = StateGraph::<Counter>::new()
///     .node("add", |_, _| async { Ok(Counter::update().count(1)) })
///     .edge(START, "add")
///     .checkpointer(MemoryCheckpointer::new())
///     .compile()?;
///
/// // A thread keeps its state from one call to the next.
/// assert_eq!(graph.invoke(Counter::update(), "a").await?.finished()?.count, 1);
/// assert_eq!(graph.invoke(Counter::update(), "a").await?.finished()?.count, 2);
/// assert_eq!(graph.invoke(Counter::update(), "b").await?.finished()?.count, 1);
/// # Ok(()) }
/// ```
pub struct Graph<S: State, C = (), I = <S as State>::Update, O = S> {
    pub(crate) compiled: Arc<CompiledGraph<S>>,
    /// The defaults from [`with_config`](Self::with_config).
    pub(crate) bound: RunnableConfig,
    input: fn(I) -> S::Update,
    pub(crate) output: fn(Arc<S>) -> Arc<O>,
    context: PhantomData<fn() -> C>,
}

impl<S: State, C> Graph<S, C> {
    pub(crate) fn new(compiled: CompiledGraph<S>) -> Self {
        Self {
            compiled: Arc::new(compiled),
            bound: RunnableConfig::new(),
            input: |update| update,
            output: |state| state,
            context: PhantomData,
        }
    }
}

impl<S: State, C, I, O> Graph<S, C, I, O> {
    /// Runs the graph on new input. On an existing thread, `input` is reduced into the stored state.
    ///
    /// If the thread has a pending step, that step is discarded. Its partial writes are applied first: the updates of
    /// finished tasks, the updates of a paused or failed subgraph that shares the state, and the
    /// [fallback updates](TaskContext::keep) of unfinished tasks.
    pub fn invoke(&self, input: impl Into<I>, config: impl IntoCall<C>) -> Run<S, O> {
        self.create_run(Request::Invoke(self.update_from(input.into())), config)
    }

    /// Like [`invoke`](Self::invoke), but returns a stream of the run's events. To stream any other call, use
    /// [`Run::stream`].
    pub fn stream(
        &self,
        input: impl Into<I>,
        config: impl IntoCall<C>,
        modes: impl Into<StreamModes>,
    ) -> EventStream<S, O> {
        self.invoke(input, config).stream(modes)
    }

    /// [Invokes](Self::invoke) the graph on each input with its own config, in parallel.
    ///
    /// The results are in the order of the inputs, and one failure does not affect the others. The lowest
    /// `max_concurrency` among the configs limits the number of concurrent runs.
    pub fn batch<T, K, B>(
        &self,
        calls: B,
    ) -> impl Future<Output = Vec<Result<Outcome<O>>>> + Send + use<S, C, I, O, T, K, B>
    where
        B: IntoIterator<Item = (T, K)>,
        T: Into<I>,
        K: IntoCall<C>,
        O: Send + Sync + 'static,
    {
        let runs: Vec<_> = calls.into_iter().map(|(input, config)| self.invoke(input, config)).collect();
        // A limit of 0 is invalid, and fails only the run that sets it.
        let limits = runs.iter().filter_map(Run::max_concurrency).filter(|&limit| limit > 0);
        let max_concurrency = limits.min().unwrap_or(usize::MAX);
        async move {
            let indexed_results = stream::iter(runs.into_iter().enumerate()).map(|(index, run)| async move {
                match spawn(run).await {
                    Ok(result) => (index, result),
                    Err(error) => (index, Err(Error::Misuse(format!("run {index} of the batch was aborted: {error}")))),
                }
            });
            let mut results: Vec<_> = indexed_results.buffer_unordered(max_concurrency).collect().await;
            results.sort_unstable_by_key(|(index, _)| *index);
            results.into_iter().map(|(_, result)| result).collect()
        }
    }

    /// Answers open interrupts of the thread, and runs the tasks that raised them again.
    pub fn resume(&self, answers: Resume, config: impl IntoCall<C>) -> Run<S, O> {
        self.create_run(Request::Resume(answers), config)
    }

    /// Continues the thread's pending step without new input: past a breakpoint, or after a failure, a cancellation or
    /// the recursion limit. Finished tasks do not run again, and open interrupts stay open.
    pub fn proceed(&self, config: impl IntoCall<C>) -> Run<S, O> {
        self.create_run(Request::Proceed, config)
    }

    /// Continues an [abandoned](superstep_checkpoint::ThreadStatus::Abandoned) run. It never passes a breakpoint.
    ///
    /// Any number of processes may call this for the same thread. If the thread has finished or paused in the meantime,
    /// the call returns that outcome and runs nothing. If it has failed, the call returns [`Error::Unfinished`]. If it
    /// keeps crashing its process, the call fails it with [`Error::RecoveryLimit`].
    pub fn recover(&self, config: impl IntoCall<C>) -> Run<S, O> {
        self.create_run(Request::Recover, config)
    }

    /// Runs the thread again from `checkpoint`, on a new branch. The later checkpoints stay in the history.
    ///
    /// To fork with a change, call [`invoke`](Self::invoke) or [`update_state`](Self::update_state) with a config
    /// [that has the checkpoint's id](RunnableConfig::with_checkpoint_id).
    pub fn fork(&self, checkpoint: CheckpointId, config: impl IntoCall<C>) -> Run<S, O> {
        self.create_run(Request::Fork(checkpoint), config)
    }

    /// Reduces `update` into the thread's state, and returns the id of the new checkpoint. Pending tasks and open
    /// interrupts are unchanged.
    ///
    /// # Errors
    ///
    /// If another run holds the thread for longer than the call waits, or if `update` cannot be applied.
    pub async fn update_state(&self, update: S::Update, config: impl IntoCall<C>) -> Result<CheckpointId> {
        run_state_update(self.create_launch(Request::UpdateState { update, as_node: None }, config)).await
    }

    /// Writes a checkpoint as if `node` had run alone and returned `update`. The successors of `node` replace the pending
    /// tasks, and run at the next [`proceed`](Self::proceed). If `node` is [`END`](crate::END), no task is left.
    ///
    /// # Errors
    ///
    /// The errors of [`update_state`](Self::update_state), and an error if the thread has an open interrupt.
    pub async fn update_state_as(
        &self,
        node: impl Into<NodeName>,
        update: S::Update,
        config: impl IntoCall<C>,
    ) -> Result<CheckpointId> {
        let request = Request::UpdateState { update, as_node: Some(node.into()) };
        run_state_update(self.create_launch(request, config)).await
    }

    /// Like [`invoke`](Self::invoke), for synchronous code. For other calls, use [`block_on`].
    ///
    /// # Errors
    ///
    /// The same as for `invoke`.
    pub fn invoke_blocking(&self, input: impl Into<I>, config: impl IntoCall<C>) -> Result<Outcome<O>> {
        block_on(self.invoke(input, config))
    }

    /// Like [`stream`](Self::stream), for synchronous code.
    pub fn stream_blocking(
        &self,
        input: impl Into<I>,
        config: impl IntoCall<C>,
        modes: impl Into<StreamModes>,
    ) -> impl Iterator<Item = Result<crate::Event<S, O>>> {
        self.stream(input, config, modes).blocking()
    }

    /// Like [`batch`](Self::batch), for synchronous code.
    pub fn batch_blocking(
        &self,
        calls: impl IntoIterator<Item = (impl Into<I>, impl IntoCall<C>)>,
    ) -> Vec<Result<Outcome<O>>>
    where
        O: Send + Sync + 'static,
    {
        block_on(self.batch(calls))
    }

    /// Returns the graph with `defaults` for the config of its calls.
    ///
    /// Maps are merged by key, tags and callbacks are concatenated, and a value of the call overrides the default. In a
    /// subgraph, the defaults override the inherited config.
    pub fn with_config(&self, defaults: RunnableConfig) -> Self {
        Self { bound: self.bound.clone().merge(defaults), ..self.clone() }
    }

    /// Returns the graph with the input type `T`, so that callers can write only the fields that `T` sets.
    pub fn with_input<T: Into<S::Update>>(self) -> Graph<S, C, T, O> {
        Graph { compiled: self.compiled, bound: self.bound, input: T::into, output: self.output, context: PhantomData }
    }

    /// Returns the graph with the output type `T`. Its outcomes and `values` events then contain a `T` instead of the
    /// state.
    pub fn with_output<T: for<'a> From<&'a S>>(self) -> Graph<S, C, I, T> {
        let output = |state: Arc<S>| Arc::new(T::from(&state));
        Graph { compiled: self.compiled, bound: self.bound, input: self.input, output, context: PhantomData }
    }

    /// The graph's [name](crate::StateGraph::name).
    pub fn name(&self) -> &str {
        &self.topology().name
    }

    /// Returns a handle that lists, copies, prunes and deletes the threads of the graph's checkpointer.
    ///
    /// # Errors
    ///
    /// If the graph has no checkpointer.
    pub fn threads(&self) -> Result<Threads> {
        let journal = self.compiled.journal.as_ref().ok_or(Error::NoCheckpointer("threads"))?;
        Ok(journal.threads())
    }

    pub(crate) fn topology(&self) -> &Arc<Topology> {
        &self.compiled.topology
    }

    pub(crate) fn update_from(&self, input: I) -> S::Update {
        (self.input)(input)
    }

    /// Runs the graph as the node of `task`. `shared_state` is the parent's state, if the graph shares it.
    pub(crate) fn call_from(&self, task: &TaskContext, input: S::Update, shared_state: Option<Arc<S>>) -> Run<S, O> {
        let launch = Launch::for_node(self.compiled.clone(), self.bound.clone(), input, task, shared_state);
        Run::new(Box::new(launch), self.output)
    }

    pub(crate) fn create_run(&self, request: Request<S>, config: impl IntoCall<C>) -> Run<S, O> {
        Run::new(self.create_launch(request, config), self.output)
    }

    fn create_launch(&self, request: Request<S>, config: impl IntoCall<C>) -> Box<Launch<S>> {
        Box::new(Launch::new(self.compiled.clone(), self.bound.clone(), config.into_call().parts, request))
    }
}

async fn run_state_update<S: State>(launch: Box<Launch<S>>) -> Result<CheckpointId> {
    launch.run().await?.checkpoint_id().ok_or(Error::NoCheckpointer("update_state"))
}

impl<S: State, C, I, O> Clone for Graph<S, C, I, O> {
    fn clone(&self) -> Self {
        Self { compiled: self.compiled.clone(), bound: self.bound.clone(), ..*self }
    }
}

impl<S: State, C, I, O> fmt::Debug for Graph<S, C, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("name", &self.name()).field("config", &self.bound).finish_non_exhaustive()
    }
}
