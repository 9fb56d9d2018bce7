//! The handle to a running task, and its accessors.

use std::{
    any::{Any, type_name},
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use smallvec::SmallVec;
use smol_str::SmolStr;
use superstep_store::StoreHandle;
use uuid::Uuid;

use super::{
    call_failures::CallNumber, call_registry::CallRegistry, result_memo::ResultMemo, run_scope::RunScope,
    signals::TaskSignals,
};
use crate::{
    Activity, Error, GraphPath, NodeName, Observation, Origin, Result, RunnableConfig, State,
    stored_state::decode_state, task_position::TaskPosition,
};

/// A handle to the running task: its config, store, position, interrupts and durable tasks.
///
/// A [`Runtime`](crate::Runtime) dereferences to it, and [`get_context`](crate::get_context) returns it. Clones are cheap
/// and refer to the same task.
#[derive(Clone)]
pub struct TaskContext(pub(super) Arc<TaskData>);

pub(super) struct TaskData {
    pub(super) scope: Arc<RunScope>,
    pub(super) node: NodeName,
    pub(super) position: TaskPosition,
    pub(super) attempt: u32,
    /// The state at the start of the step. `None` in a route.
    pub(super) state: Option<Arc<dyn Any + Send + Sync>>,
    pub(super) lazy: OnceLock<Box<LazyData>>,
}

/// The part of a context that most tasks never use, allocated on first use.
#[derive(Default)]
pub(super) struct LazyData {
    config: OnceLock<RunnableConfig>,
    task_id: OnceLock<Uuid>,
    pub(super) result_memo: OnceLock<ResultMemo>,
    /// Set in the context of a durable task or of an attempt in a retry scope.
    pub(super) parent: Option<ParentLink>,
    pub(super) calls: Mutex<CallRegistry>,
    pub(super) signals: Mutex<TaskSignals>,
    pub(super) attachments: Mutex<SmallVec<Arc<dyn Any + Send + Sync>, 2>>,
}

/// Connects a call to the context that made it.
#[derive(Clone, Debug)]
pub(crate) struct ParentLink {
    pub(crate) context: TaskContext,
    /// Identifies the call in the thread.
    pub(crate) call_key: SmolStr,
    /// Orders the call's exports and interrupts among those of the other calls: by kind, call order and name.
    pub(crate) sort_key: SmolStr,
    pub(super) call_number: CallNumber,
    /// The number of durable tasks and retry scopes that `context` created before this call.
    pub(super) child_index: u32,
}

impl LazyData {
    pub(super) fn with_parent(parent: ParentLink) -> Self {
        Self { parent: Some(parent), ..Self::default() }
    }
}

impl TaskContext {
    /// The config of the call, with the metadata keys `langgraph_step` and `langgraph_node` added.
    pub fn config(&self) -> &RunnableConfig {
        self.lazy_data().config.get_or_init(|| {
            let config = self.run_scope().config.clone();
            config.with_metadata("langgraph_step", self.step()).with_metadata("langgraph_node", self.node())
        })
    }

    /// The call's `configurable` values, parsed as the type that was passed to
    /// [`config_schema`](crate::StateGraph::config_schema).
    ///
    /// # Errors
    ///
    /// If the graph has no config schema, or its schema is not `T`.
    pub fn settings<T: 'static>(&self) -> Result<&T> {
        self.run_scope().settings.as_ref().and_then(|settings| settings.downcast_ref()).ok_or_else(|| {
            let name = type_name::<T>();
            Error::Misuse(format!("this graph's config schema is not `{name}`; add `.config_schema::<{name}>()`"))
        })
    }

    /// The graph's store. A subgraph without a store uses the store of its closest ancestor that has one.
    ///
    /// # Errors
    ///
    /// [`Error::NoStore`] if none of those graphs has a store.
    pub fn store(&self) -> Result<&StoreHandle> {
        self.run_scope().store.as_ref().ok_or(Error::NoStore)
    }

    /// The state at the start of the current step.
    ///
    /// # Errors
    ///
    /// If the graph's state type is not `S`, or if the caller is a route. A route receives the state as an argument.
    pub fn state<S: State>(&self) -> Result<Arc<S>> {
        self.0.state.clone().and_then(|state| state.downcast().ok()).ok_or_else(|| {
            Error::Misuse(format!("the task of node `{}` has no state of type `{}`", self.node(), type_name::<S>()))
        })
    }

    /// The final state of the thread's last finished run, or `None` if no run has finished.
    ///
    /// In a subgraph with [`keep_memory`](crate::StateGraph::keep_memory), this is the final state of the subgraph's
    /// previous call. Each call of this method decodes the state.
    ///
    /// # Errors
    ///
    /// If the stored state cannot be decoded as an `S`.
    pub fn previous<S: State>(&self) -> Result<Option<Arc<S>>> {
        let scope = self.run_scope();
        let Some(recorder) = &scope.recorder else {
            return Ok(scope.scripted_thread.as_ref().and_then(|thread| thread.get_previous_state()));
        };
        recorder.find_previous_values().map(|values| decode_state(recorder.thread(), &values)).transpose()
    }

    /// The name of the running node.
    pub fn node(&self) -> &str {
        &self.0.node
    }

    /// The nodes that lead from the root graph to this subgraph, which LangGraph calls the checkpoint namespace. It is
    /// empty in the root graph.
    pub fn path(&self) -> &GraphPath {
        &self.run_scope().path
    }

    /// The number of the current step, counted over all runs of the thread. A thread's first node runs in step 1.
    pub fn step(&self) -> i64 {
        self.0.position.step
    }

    /// The number of steps that the recursion limit allows after the current one.
    pub fn remaining_steps(&self) -> u32 {
        self.0.position.remaining_steps
    }

    /// Returns `true` if the recursion limit allows no step after the current one.
    pub fn is_last_step(&self) -> bool {
        self.remaining_steps() == 0
    }

    /// The number of the current attempt under the node's retry policy, starting at 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The id of the task. It is the same in every attempt, after a resume, and after recovery by another process.
    pub fn task_id(&self) -> Uuid {
        *self.lazy_data().task_id.get_or_init(|| self.0.position.derive_task_id(self.run_scope().task_id_seed))
    }

    /// Reports the start of a model call or a tool call to the run's callbacks. The built-in models and tools call this
    /// themselves.
    pub fn observe(&self, activity: Activity, name: &str) -> Observation {
        Observation::start(&self.run_scope().config, activity, name, || Some(self.origin()))
    }

    #[inline]
    pub(crate) fn run_scope(&self) -> &Arc<RunScope> {
        &self.0.scope
    }

    pub(crate) fn position(&self) -> TaskPosition {
        self.0.position
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin {
            path: self.path().clone(),
            run_name: self.run_scope().get_run_name(),
            node: self.0.node.clone(),
            step: self.step(),
            task_id: self.task_id(),
            attempt: self.attempt(),
        }
    }

    pub(super) fn lazy_data(&self) -> &LazyData {
        self.0.lazy.get_or_init(Box::default)
    }
}

impl fmt::Debug for TaskContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskContext")
            .field("path", self.path())
            .field("node", &self.node())
            .field("step", &self.step())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
