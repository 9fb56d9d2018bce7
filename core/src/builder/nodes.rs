//! The builder methods that add each kind of node.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use super::StateGraph;
use crate::{
    Command, Graph, NodeError, NodeName, NodeOutput, NodeResult, Runtime, State,
    compiled::{NodeFn, PayloadCheck, Topology},
    erased_value::ErasedValue,
    spawn_blocking,
};

/// A node as it was added to the builder, before validation.
pub(super) struct NodeSpec<S: State> {
    pub(super) name: NodeName,
    pub(super) run: NodeFn<S>,
    pub(super) returns_commands: bool,
    /// `Some` if the node is a worker.
    pub(super) payload_check: Option<PayloadCheck>,
    pub(super) subgraph: Option<Subgraph>,
}

pub(super) struct Subgraph {
    pub(super) topology: Arc<Topology>,
    pub(super) shares_state: bool,
}

impl<S: State, C: Send + Sync + 'static> StateGraph<S, C> {
    /// Adds a node: an async function or closure that takes the state and the [`Runtime`], and returns an update or a
    /// [`Command`].
    ///
    /// A closure is cloned for each call, so it can capture a client and move it into its future. A named function has
    /// the signature `async fn name(state: Arc<S>, runtime: Runtime<C>) -> Result<SUpdate, NodeError>`. The `?`
    /// operator converts any error, including `anyhow::Error`, to a [`NodeError`]. To return another error type, such
    /// as that of `anyhow::Result`, pass [`convert_error(function)`](crate::convert_error).
    pub fn node<F, Fut, R>(self, name: impl Into<NodeName>, node: F) -> Self
    where
        F: FnOnce(Arc<S>, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: NodeResult<R>> + Send + 'static,
        R: NodeOutput<S>,
    {
        let run: NodeFn<S> = Box::new(move |state, _, task| {
            node.clone()(state.clone(), Runtime::new(task))
                .map(|result| result.into_result().map(R::into_command))
                .boxed()
        });
        self.add_node(NodeSpec {
            name: name.into(),
            run,
            returns_commands: R::CAN_HAVE_TARGETS,
            payload_check: None,
            subgraph: None,
        })
    }

    /// Adds a node that is a synchronous function. It runs on a thread where blocking is allowed, and cannot be
    /// cancelled after it has started.
    pub fn blocking_node<F, R>(self, name: impl Into<NodeName>, node: F) -> Self
    where
        F: FnOnce(Arc<S>, Runtime<C>) -> Result<R, NodeError> + Clone + Send + Sync + 'static,
        R: NodeOutput<S> + Send + 'static,
    {
        self.node(name, |state, runtime| async { spawn_blocking(move || node(state, runtime)).await? })
    }

    /// Adds a worker: a node that runs once for each [`send`](crate::send) to it, and receives the payload of the send
    /// instead of the state.
    ///
    /// ```
    /// use superstep_core::{START, State, StateGraph, send};
    ///
    /// #[derive(State, Clone, Default)]
    /// struct Squares {
    ///     #[reduce(append)]
    ///     values: Vec<u32>,
    /// }
    ///
    /// let graph = StateGraph::<Squares>::new()
    ///     .worker("square", |n: u32, _| async move { Ok(Squares::update().values([n * n])) })
    ///     .route(START, |_, _| (1..=3u32).map(|n| send("square", n)).collect::<Vec<_>>())
    ///     .compile()?;
    ///
    /// assert_eq!(graph.invoke_blocking(Squares::update(), ())?.finished()?.values, [1, 4, 9]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn worker<P, F, Fut, R>(self, name: impl Into<NodeName>, worker: F) -> Self
    where
        P: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        F: FnOnce(P, Runtime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: NodeResult<R>> + Send + 'static,
        R: NodeOutput<S>,
    {
        let run: NodeFn<S> = Box::new(move |_, payload, task| {
            let payload =
                payload.ok_or_else(|| "the worker's task has no payload".into()).and_then(ErasedValue::to_value);
            let running = payload.map(|payload| worker.clone()(payload, Runtime::new(task)));
            async move { Ok(running?.await.into_result()?.into_command()) }.boxed()
        });
        let payload_check = Some(ErasedValue::check_value::<P> as PayloadCheck);
        self.add_node(NodeSpec {
            name: name.into(),
            run,
            returns_commands: R::CAN_HAVE_TARGETS,
            payload_check,
            subgraph: None,
        })
    }

    /// Adds a graph with the same state type as a node. The subgraph starts from this graph's state, and only the
    /// updates that its nodes return are applied to this graph. Its context type must be this graph's, or `()`.
    pub fn subgraph<C2, I, O>(self, name: impl Into<NodeName>, graph: Graph<S, C2, I, O>) -> Self
    where
        C2: 'static,
        I: 'static,
        O: 'static,
    {
        let subgraph = Subgraph { topology: graph.topology().clone(), shares_state: true };
        let run: NodeFn<S> = Box::new(move |state, _, task| {
            let run = graph.call_from(&task, S::Update::default(), Some(state.clone()));
            async move { Ok(run.await?.finished().map(|_| Command::new())?) }.boxed()
        });
        self.add_subgraph::<()>(name.into(), run, subgraph)
    }

    /// Adds a graph with a different state type as a node. `input` builds the subgraph's input from this graph's state,
    /// and `output` converts its output to an update or a [`Command`]. Its context type must be this graph's, or `()`.
    pub fn subgraph_with<T, C2, I, O, J, R>(
        self,
        name: impl Into<NodeName>,
        graph: Graph<T, C2, I, O>,
        input: impl Fn(&S) -> J + Send + Sync + 'static,
        output: impl Fn(&O) -> R + Send + Sync + 'static,
    ) -> Self
    where
        T: State,
        C2: 'static,
        I: 'static,
        O: 'static,
        J: Into<I>,
        R: NodeOutput<S>,
    {
        let subgraph = Subgraph { topology: graph.topology().clone(), shares_state: false };
        let output = Arc::new(output);
        let run: NodeFn<S> = Box::new(move |state, _, task| {
            let input = graph.update_from(input(state).into());
            let run = graph.call_from(&task, input, None);
            let output = output.clone();
            async move { Ok(output(&*run.await?.finished()?).into_command()) }.boxed()
        });
        self.add_subgraph::<R>(name.into(), run, subgraph)
    }

    /// `R` is the type that the subgraph's result is converted to.
    fn add_subgraph<R: NodeOutput<S>>(self, name: NodeName, run: NodeFn<S>, subgraph: Subgraph) -> Self {
        let returns_commands = R::CAN_HAVE_TARGETS;
        self.add_node(NodeSpec { name, run, returns_commands, payload_check: None, subgraph: Some(subgraph) })
    }

    fn add_node(mut self, node: NodeSpec<S>) -> Self {
        self.nodes.push(node);
        self
    }
}
