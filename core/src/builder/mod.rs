//! `StateGraph`, the builder that defines a graph and compiles it.

mod compile;
mod fault;
mod nodes;
mod options;
mod reachability;
mod topology_builder;

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

pub use fault::{CompileError, Fault};
use foldhash::HashMap;
use nodes::NodeSpec;
pub use options::NodeOptions;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use superstep_checkpoint::{Checkpointer, log::Retention};
use superstep_store::StoreHandle;

use crate::{EntryPolicy, NodeName, RouteOutput, Runtime, State, compiled::RouteFn, config::ConfigSchema};

const DEFAULT_MAX_RECOVERIES: u32 = 10;

/// A builder for a [`Graph`](crate::Graph) with the state type `S` and the context type `C`.
///
/// The builder methods can be called in any order, and none of them can fail: [`compile`](Self::compile) reports all
/// faults together.
///
/// ```
/// use superstep_core::{END, START, State, StateGraph};
///
/// #[derive(State, Clone, Default)]
/// struct Counter {
///     #[reduce(sum)]
///     count: u32,
/// }
///
/// let graph = StateGraph::<Counter>::new()
///     .node("add", |_, _| async { Ok(Counter::update().count(1)) })
///     .edge(START, "add")
///     .route("add", |counter, _| if counter.count < 3 { "add" } else { END })
///     .compile()?;
///
/// assert_eq!(graph.invoke_blocking(Counter::update(), ())?.finished()?.count, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "call `compile` to get a graph that runs"]
pub struct StateGraph<S: State, C = ()> {
    name: NodeName,
    pub(crate) aliases: Vec<NodeName>,
    nodes: Vec<NodeSpec<S>>,
    edges: Vec<(NodeName, NodeName)>,
    joins: Vec<(Vec<NodeName>, NodeName)>,
    routes: Vec<RouteSpec<S>>,
    options: HashMap<NodeName, NodeOptions<S, C>>,
    defaults: NodeOptions<S, C>,
    interrupt_before: Vec<NodeName>,
    interrupt_after: Vec<NodeName>,
    checkpointer: Option<Arc<dyn Checkpointer>>,
    retention: Retention,
    max_recoveries: u32,
    store: Option<StoreHandle>,
    config_schema: Option<fn() -> Result<ConfigSchema, String>>,
    entry_policy: EntryPolicy,
    memory_name: Option<NodeName>,
    context: PhantomData<fn() -> C>,
}

/// A route as it was added to the builder, before validation.
struct RouteSpec<S> {
    from: NodeName,
    targets: Option<Vec<NodeName>>,
    select_targets: RouteFn<S>,
}

fn collect_names(names: impl IntoIterator<Item: Into<NodeName>>) -> Vec<NodeName> {
    names.into_iter().map(Into::into).collect()
}

impl<S: State, C: Send + Sync + 'static> StateGraph<S, C> {
    /// Creates a builder with no nodes.
    pub fn new() -> Self {
        Self {
            name: crate::compiled::Topology::DEFAULT_NAME.into(),
            aliases: Vec::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
            joins: Vec::new(),
            routes: Vec::new(),
            options: HashMap::default(),
            defaults: NodeOptions::new(),
            interrupt_before: Vec::new(),
            interrupt_after: Vec::new(),
            checkpointer: None,
            retention: Retention::default(),
            max_recoveries: DEFAULT_MAX_RECOVERIES,
            store: None,
            config_schema: None,
            entry_policy: EntryPolicy::new(),
            memory_name: None,
            context: PhantomData,
        }
    }

    /// Sets the graph's name, which appears in traces and callbacks. The default is `graph`.
    ///
    /// A thread's pending work belongs to the graph with this name, and calls of any other graph on that thread fail with
    /// [`Error::OtherGraph`](crate::Error::OtherGraph). To rename a graph, declare an [`alias`](Self::alias).
    ///
    /// When a node runs again after a pause or a crash, its subgraph calls are matched to their stored progress by this
    /// name and their input.
    pub fn name(mut self, name: impl Into<NodeName>) -> Self {
        self.name = name.into();
        self
    }

    /// Declares a former [name](Self::name) of the graph, so that it can continue the work that threads have pending
    /// under that name.
    pub fn alias(mut self, old_name: impl Into<NodeName>) -> Self {
        self.aliases.push(old_name.into());
        self
    }

    /// Adds an edge: `to` runs in the step after `from`. Several edges from one node are parallel branches.
    pub fn edge(mut self, from: impl Into<NodeName>, to: impl Into<NodeName>) -> Self {
        self.edges.push((from.into(), to.into()));
        self
    }

    /// Adds an edge from each of `nodes` to the next.
    pub fn sequence(mut self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.edges.extend(collect_names(nodes).array_windows().map(|[from, to]| (from.clone(), to.clone())));
        self
    }

    /// Adds a join: `to` runs after all of `sources` have run, even if they ran in different steps.
    pub fn join(mut self, sources: impl IntoIterator<Item: Into<NodeName>>, to: impl Into<NodeName>) -> Self {
        self.joins.push((collect_names(sources), to.into()));
        self
    }

    /// Adds conditional edges: after `from` has run, `select_targets` returns the targets for the next step.
    ///
    /// The function receives the state with the updates of that `from` task applied, but without those of the other
    /// tasks of the step.
    pub fn route<R: RouteOutput>(
        mut self,
        from: impl Into<NodeName>,
        select_targets: impl Fn(&S, &Runtime<C>) -> R + Send + Sync + 'static,
    ) -> Self {
        let select_targets: RouteFn<S> =
            Box::new(move |state, task, visit| select_targets(state, &Runtime::new(task)).visit_targets(visit));
        self.routes.push(RouteSpec { from: from.into(), targets: None, select_targets });
        self
    }

    /// Adds a [`route`](Self::route) that declares its possible targets, so that `compile` can validate them and
    /// diagrams can show them. Selecting any other target, except [`END`](crate::END), fails the run.
    pub fn route_among<R: RouteOutput>(
        self,
        from: impl Into<NodeName>,
        targets: impl IntoIterator<Item: Into<NodeName>>,
        select_targets: impl Fn(&S, &Runtime<C>) -> R + Send + Sync + 'static,
    ) -> Self {
        let mut graph = self.route(from, select_targets);
        if let Some(route) = graph.routes.last_mut() {
            route.targets = Some(collect_names(targets));
        }
        graph
    }

    /// Sets a node's policies and other options, as in `.configure("fetch", |node| node.timeout(limit))`.
    pub fn configure(
        mut self,
        node: impl Into<NodeName>,
        configure: impl FnOnce(NodeOptions<S, C>) -> NodeOptions<S, C>,
    ) -> Self {
        let node = node.into();
        let options = self.options.remove(&node).unwrap_or_else(NodeOptions::new);
        self.options.insert(node, configure(options));
        self
    }

    /// Sets the default retry policy, timeout, cache and error handler. Each applies to the nodes that do not set their
    /// own.
    pub fn defaults(mut self, configure: impl FnOnce(NodeOptions<S, C>) -> NodeOptions<S, C>) -> Self {
        self.defaults = configure(self.defaults);
        self
    }

    /// Pauses each run before any of these nodes. Call [`proceed`](crate::Graph::proceed) to continue.
    pub fn interrupt_before(mut self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.interrupt_before.extend(collect_names(nodes));
        self
    }

    /// Pauses each run after any of these nodes, unless the run has no more tasks.
    pub fn interrupt_after(mut self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.interrupt_after.extend(collect_names(nodes));
        self
    }

    /// Sets the checkpointer, which saves every step of every thread. A subgraph does not need one, because it is saved
    /// with the graph that calls it.
    pub fn checkpointer(mut self, checkpointer: impl Checkpointer) -> Self {
        self.checkpointer = Some(Arc::new(checkpointer));
        self
    }

    /// Deletes a thread when `ttl` has elapsed since its last commit.
    pub fn thread_ttl(mut self, ttl: Duration) -> Self {
        self.retention.ttl = Some(ttl);
        self
    }

    /// Sets the lease duration of a thread claim, which is how long a crashed process blocks other runs on its thread.
    /// The default is 10 seconds.
    ///
    /// A running process renews its claims four times per lease, regardless of how long its nodes take.
    pub fn claim_lease(mut self, lease: Duration) -> Self {
        self.retention.lease = lease;
        self
    }

    /// Sets how many times in a row a thread is recovered after a crash, while it saves no progress. The default is 10.
    ///
    /// After one more crash, [`recover`](crate::Graph::recover) marks the thread as failed, and returns
    /// [`Error::RecoveryLimit`](crate::Error::RecoveryLimit). [`proceed`](crate::Graph::proceed) retries it. A drain and a
    /// shutdown of the Tokio runtime are not crashes.
    pub fn max_recoveries(mut self, max_recoveries: u32) -> Self {
        self.max_recoveries = max_recoveries;
        self
    }

    /// Sets the store for long-term memory. Subgraphs without a store of their own inherit it.
    pub fn store(mut self, store: impl Into<StoreHandle>) -> Self {
        self.store = Some(store.into());
        self
    }

    /// Declares the `configurable` values that the graph accepts. Nodes read them with
    /// [`settings`](crate::TaskContext::settings).
    ///
    /// Before any node runs, each call is validated against the JSON Schema of `T`, and defaults are filled in. The
    /// root graph rejects a key that neither it nor a subgraph declares. A subgraph receives only the keys that it
    /// declares.
    pub fn config_schema<T: JsonSchema + DeserializeOwned + Send + Sync + 'static>(mut self) -> Self {
        self.config_schema = Some(ConfigSchema::of::<T>);
        self
    }

    /// Sets the requirements that every call must meet.
    pub fn entry_policy(mut self, policy: EntryPolicy) -> Self {
        self.entry_policy = policy;
        self
    }

    /// Makes the graph stateful when it runs as a subgraph: each call starts from the final state of its previous call
    /// on the same thread. That state is stored under `name`.
    ///
    /// Without this setting, each call starts from the default state. Two tasks of one step cannot both call a stateful
    /// subgraph.
    pub fn keep_memory(mut self, name: impl Into<NodeName>) -> Self {
        self.memory_name = Some(name.into());
        self
    }
}

impl<S: State, C: Send + Sync + 'static> Default for StateGraph<S, C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: State, C> fmt::Debug for StateGraph<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes: Vec<_> = self.nodes.iter().map(|node| &node.name).collect();
        f.debug_struct("StateGraph").field("name", &self.name).field("nodes", &nodes).finish_non_exhaustive()
    }
}
