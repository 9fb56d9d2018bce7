//! The per-node options.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde::Serialize;

use super::collect_names;
use crate::{
    Graph, NodeError, NodeName, NodeOutput, NodeResult, Runtime, State,
    compiled::{CacheKeyFn, CachePolicy, ErrorHandlerFn, NodePolicies, ResultCache, RetryPolicy, Topology},
};

/// The options of a node. Set them with [`configure`](crate::StateGraph::configure), or set default policies for all
/// nodes with [`defaults`](crate::StateGraph::defaults).
///
/// ```
/// use std::time::Duration;
/// use superstep_core::{Command, RetryPolicy, START, State, StateGraph};
///
/// #[derive(State, Clone, Default)]
/// struct Page {
///     text: String,
/// }
///
/// let graph = StateGraph::<Page>::new()
///     .node("fetch", |_, _| async { Err::<(), _>("the site is down".into()) })
///     .node("cached_copy", |_, _| async { Ok(Page::update().text("yesterday's news")) })
///     .edge(START, "fetch")
///     .configure("fetch", |node| {
///         node.timeout(Duration::from_secs(5))
///             .retry(RetryPolicy::new(2).first_delay(Duration::from_millis(1)))
///             .on_error(|_error, _page, _rt| async { Ok(Command::new().goto("cached_copy")) })
///     })
///     .compile()?;
///
/// assert_eq!(graph.invoke_blocking(Page::update(), ())?.finished()?.text, "yesterday's news");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct NodeOptions<S: State, C = ()> {
    pub(super) policies: PolicyOptions<S>,
    pub(super) defer: bool,
    pub(super) targets: Option<Vec<NodeName>>,
    pub(super) aliases: Vec<NodeName>,
    pub(super) called_graphs: Vec<Arc<Topology>>,
    context: PhantomData<fn() -> C>,
}

/// The policies that were set on a node or as the graph's defaults.
pub(super) struct PolicyOptions<S: State> {
    retry: Option<RetryPolicy>,
    timeout: Option<Duration>,
    cache: Option<(CachePolicy, CacheKeyFn<S>)>,
    error_handler: Option<ErrorHandler<S>>,
}

#[derive(Clone)]
struct ErrorHandler<S: State> {
    function: ErrorHandlerFn<S>,
    returns_commands: bool,
}

impl<S: State> PolicyOptions<S> {
    /// Takes each policy that is not set from `defaults`.
    pub(super) fn with_defaults(self, defaults: &Self) -> Self {
        Self {
            retry: self.retry.or_else(|| defaults.retry.clone()),
            timeout: self.timeout.or(defaults.timeout),
            cache: self.cache.or_else(|| defaults.cache.clone()),
            error_handler: self.error_handler.or_else(|| defaults.error_handler.clone()),
        }
    }

    pub(super) fn handler_returns_commands(&self) -> bool {
        self.error_handler.as_ref().is_some_and(|handler| handler.returns_commands)
    }

    /// Converts the options to the engine's form. Each node gets its own cache, even if the cache policy is a default.
    pub(super) fn into_node_policies(self) -> NodePolicies<S> {
        NodePolicies {
            retry: self.retry,
            timeout: self.timeout,
            cache: self.cache.map(|(policy, key_fn)| ResultCache::new(policy, key_fn)),
            error_handler: self.error_handler.map(|handler| handler.function),
        }
    }
}

impl<S: State, C: 'static> NodeOptions<S, C> {
    pub(super) fn new() -> Self {
        let policies = PolicyOptions { retry: None, timeout: None, cache: None, error_handler: None };
        Self {
            policies,
            defer: false,
            targets: None,
            aliases: Vec::new(),
            called_graphs: Vec::new(),
            context: PhantomData,
        }
    }

    /// Returns `true` if an option is set that is valid only for a single node, and not as a default.
    pub(super) fn has_node_specific_options(&self) -> bool {
        self.defer || self.targets.is_some() || !self.aliases.is_empty() || !self.called_graphs.is_empty()
    }

    /// Retries the node according to `policy` when it fails. A pause is never retried.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.policies.retry = Some(policy);
        self
    }

    /// Fails an attempt with [`TimedOut`](crate::TimedOut) if it takes longer than `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policies.timeout = Some(timeout);
        self
    }

    /// Caches the node's results by the value that `key` returns. On a cache hit, the cached result is used and the
    /// node does not run. For a worker, the payload is also part of the key.
    pub fn cache<K: Serialize>(
        mut self,
        policy: CachePolicy,
        key: impl Fn(&S, &Runtime<C>) -> K + Send + Sync + 'static,
    ) -> Self {
        // Keys are encoded as MessagePack, which distinguishes values that JSON does not, such as NaN and null.
        let key: CacheKeyFn<S> =
            Arc::new(move |state, task| Ok(rmp_serde::to_vec_named(&key(state, &Runtime::new(task)))?));
        self.policies.cache = Some((policy, key));
        self
    }

    /// Calls `handler` with the error of the node's last attempt. The handler's result is treated as the node's result.
    ///
    /// If that result is a command with [targets](crate::Command::goto), they replace the node's edges, routes and joins;
    /// `goto(END)` ends the branch. Otherwise the run continues as if the node had succeeded.
    pub fn on_error<F, Fut, R>(mut self, handler: F) -> Self
    where
        F: FnOnce(NodeError, Arc<S>, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: NodeResult<R>> + Send + 'static,
        R: NodeOutput<S>,
    {
        let function: ErrorHandlerFn<S> = Arc::new(move |error, state, task| {
            let result = handler.clone()(error, state, Runtime::new(task));
            result.map(|result| Ok(result.into_result()?.into_command().replace_edges_with_targets())).boxed()
        });
        self.policies.error_handler = Some(ErrorHandler { function, returns_commands: R::CAN_HAVE_TARGETS });
        self
    }

    /// Delays the node until no other task is ready to run. The node then runs once, regardless of how many times it
    /// was triggered in the meantime.
    pub fn defer(mut self) -> Self {
        self.defer = true;
        self
    }

    /// Declares the possible targets of the node's commands, so that `compile` can validate them and diagrams can show
    /// them. A command with any other target, except [`END`](crate::END), fails the run.
    pub fn targets(mut self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.targets.get_or_insert_default().extend(collect_names(nodes));
        self
    }

    /// Declares a former name of the node, so that threads that have pending tasks under that name can continue.
    pub fn alias(mut self, old_name: impl Into<NodeName>) -> Self {
        self.aliases.push(old_name.into());
        self
    }

    /// Declares a graph that the node function invokes, so that its config keys are accepted and diagrams show it.
    pub fn calls<T: State, C2, I, O>(mut self, graph: &Graph<T, C2, I, O>) -> Self {
        self.called_graphs.push(graph.topology().clone());
        self
    }
}

impl<S: State, C> fmt::Debug for NodeOptions<S, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeOptions")
            .field("retry", &self.policies.retry)
            .field("timeout", &self.policies.timeout)
            .field("defer", &self.defer)
            .field("targets", &self.targets)
            .finish_non_exhaustive()
    }
}
