//! The typed view of a thread, or of a subgraph in it, at one checkpoint.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::{Serialize, Serializer, ser::Error as _};
use superstep_checkpoint::{
    CheckpointId, ThreadId, ThreadStatus,
    log::{Checkpoint, CheckpointSource, GraphState, JoinProgress, RunRecord, ThreadState, decode_metadata},
};
use uuid::Uuid;

use crate::{
    GraphPath, Interrupt, JsonMap, NodeName, Result, RunnableConfig, State, TaskStatus,
    engine::{decode_interrupts, list_pending_nodes, preview_stored_step},
    stored_state::decode_state,
};

/// Bounds a damaged timestamp, so that adding it to the Unix epoch cannot overflow.
const MAX_TIMESTAMP_MS: u64 = u64::MAX >> 16;

/// A graph's state and pending work at a checkpoint.
///
/// A snapshot of the latest checkpoint includes the progress of the pending step: the updates of its finished tasks are in
/// `values`, and those tasks are not in `next`. A snapshot from the history contains only the checkpoint itself.
///
/// ```
/// use superstep_core::{MemoryCheckpointer, RunnableConfig, START, State, StateGraph};
/// # #[derive(State, Clone, Default)]
/// # struct Counter { #[reduce(sum)] count: u32 }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let graph = StateGraph::<Counter>::new()
///     .node("add", |_, _| async { Ok(Counter::update().count(1)) })
///     .edge(START, "add")
///     .checkpointer(MemoryCheckpointer::new())
///     .compile()?;
/// graph.invoke(Counter::update().count(5), RunnableConfig::thread("a").with_interrupt_before(["add"])).await?.paused();
///
/// let snapshot = graph.get_state("a").await?.expect("the thread exists");
/// assert_eq!(snapshot.values.count, 5);
/// assert_eq!(snapshot.next, ["add"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize)]
#[serde(bound = "S: State")]
#[non_exhaustive]
pub struct StateSnapshot<S> {
    /// The state.
    #[serde(serialize_with = "serialize_state")]
    pub values: Arc<S>,
    /// The node of each pending task. Empty if the graph has finished.
    pub next: Vec<NodeName>,
    /// The open interrupts, including those of subgraphs.
    pub interrupts: Vec<Interrupt>,
    /// The tasks of the next step.
    pub tasks: Vec<TaskSnapshot>,
    /// The joins that wait because only some of their sources have run.
    pub waiting_joins: Vec<JoinProgress>,
    /// The id of the thread.
    pub thread_id: ThreadId,
    /// The id of the checkpoint.
    pub checkpoint_id: CheckpointId,
    /// The id of the preceding checkpoint on the same branch. `None` for the thread's first checkpoint.
    pub parent_id: Option<CheckpointId>,
    /// The number of the step that produced the checkpoint.
    pub step: i64,
    /// The kind of operation that produced the checkpoint.
    pub source: CheckpointSource,
    /// The creation time, by the clock of the writing process. In JSON, it is in milliseconds since the Unix epoch.
    #[serde(serialize_with = "serialize_time")]
    pub created_at: SystemTime,
    /// The run that wrote the checkpoint. For the latest checkpoint, it is the thread's latest run.
    pub run: Arc<RunInfo>,
    /// The status of the thread. It is set only for the latest checkpoint.
    pub status: Option<ThreadStatus>,
    /// The error message of the latest run, if that run failed.
    pub error: Option<String>,
    #[serde(skip)]
    stored: Option<StoredGraph>,
}

/// The stored data from which a snapshot decodes its subgraphs and memories on demand.
#[derive(Clone)]
struct StoredGraph {
    thread_state: Arc<ThreadState>,
    graph: Arc<GraphState>,
    path: GraphPath,
}

/// A task of a checkpoint's next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskSnapshot {
    /// The node that the task runs.
    pub node: NodeName,
    /// Whether the task is pending, finished, paused or failed.
    pub status: TaskStatus,
}

/// The part of a run's config that the thread stores.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// The run id.
    pub id: Uuid,
    /// The run name.
    pub name: NodeName,
    /// The tags of the run.
    pub tags: Vec<String>,
    /// The metadata of the run.
    pub metadata: JsonMap,
}

impl RunInfo {
    pub(super) fn decode(thread: &ThreadId, run: &RunRecord) -> Result<Arc<Self>> {
        let metadata = decode_metadata(thread, &run.metadata)?;
        Ok(Arc::new(Self { id: run.id, name: run.name.clone().unwrap_or_default(), tags: run.tags.clone(), metadata }))
    }
}

impl<S: State> StateSnapshot<S> {
    /// Returns a config that names this thread and checkpoint, to read the checkpoint again or to fork from it.
    pub fn config(&self) -> RunnableConfig {
        RunnableConfig::thread(&self.thread_id).with_checkpoint_id(self.checkpoint_id)
    }

    /// Returns a snapshot of the subgraph that the nodes in `path` lead to. A subgraph is available only until the step
    /// that called it completes.
    ///
    /// # Errors
    ///
    /// If the subgraph's state cannot be decoded as a `T`.
    pub fn subgraph<T: State>(&self, path: &[&str]) -> Result<Option<StateSnapshot<T>>> {
        self.subgraphs(path).next().transpose()
    }

    /// Returns a snapshot of each subgraph call at `path`, in task order. There are several if the node is a worker with
    /// several sends, or if it makes several calls.
    pub fn subgraphs<T: State>(&self, path: &[&str]) -> impl Iterator<Item = Result<StateSnapshot<T>>> {
        let mut graphs: Vec<&GraphState> = self.stored.iter().map(|stored| &*stored.graph).collect();
        for name in path {
            graphs = graphs.into_iter().flat_map(|graph| find_subgraph_calls(graph, name)).collect();
        }
        let path: Vec<NodeName> = path.iter().map(NodeName::new).collect();
        graphs.into_iter().filter_map(move |graph| self.decode_subgraph(graph, &path).transpose())
    }

    fn decode_subgraph<T: State>(&self, graph: &GraphState, path: &[NodeName]) -> Result<Option<StateSnapshot<T>>> {
        let Some(parent) = &self.stored else { return Ok(None) };
        let stored = StoredGraph {
            thread_state: parent.thread_state.clone(),
            graph: Arc::new(graph.clone()),
            path: parent.path.iter().chain(path).cloned().collect(),
        };
        let state = decode_state(&self.thread_id, &graph.values)?;
        StateSnapshot::from_graph(&self.thread_id, stored, &state, self.run.clone())
    }

    /// Returns the state that a subgraph with [`keep_memory`](crate::StateGraph::keep_memory) stored under `name`. Only
    /// snapshots from [`get_state`](crate::Graph::get_state) contain memories; those from the history do not.
    ///
    /// # Errors
    ///
    /// If the subgraph's state cannot be decoded as a `T`.
    pub fn memory<T: State>(&self, name: &str) -> Result<Option<Arc<T>>> {
        let memory = self.stored.as_ref().and_then(|stored| stored.thread_state.get_memory(name));
        memory.map(|memory| decode_state(&self.thread_id, &memory.values)).transpose()
    }

    pub(super) fn from_checkpoint(
        thread: &ThreadId,
        checkpoint: &Checkpoint,
        values: Arc<S>,
        run: Arc<RunInfo>,
    ) -> Self {
        let list_nodes = || checkpoint.next_tasks.iter().map(|task| task.node.clone());
        Self {
            values,
            next: list_nodes().collect(),
            interrupts: Vec::new(),
            tasks: list_nodes().map(|node| TaskSnapshot { node, status: TaskStatus::Pending }).collect(),
            waiting_joins: checkpoint.joins.iter().filter(|join| !join.missing.is_empty()).cloned().collect(),
            thread_id: thread.clone(),
            checkpoint_id: checkpoint.id,
            parent_id: checkpoint.parent,
            step: checkpoint.step,
            source: checkpoint.source,
            created_at: SystemTime::UNIX_EPOCH + Duration::from_millis(checkpoint.created_at_ms.min(MAX_TIMESTAMP_MS)),
            run,
            status: None,
            error: None,
            stored: None,
        }
    }

    pub(super) fn from_thread(
        thread: &ThreadId,
        thread_state: ThreadState,
        state: &Arc<S>,
        status: Option<ThreadStatus>,
    ) -> Result<Option<Self>> {
        let run = RunInfo::decode(thread, &thread_state.run)?;
        let error = thread_state.error.clone();
        let graph = Arc::new(thread_state.root.clone());
        let stored = StoredGraph { thread_state: Arc::new(thread_state), graph, path: GraphPath::default() };
        Ok(Self::from_graph(thread, stored, state, run)?.map(|snapshot| Self { status, error, ..snapshot }))
    }

    fn from_graph(thread: &ThreadId, stored: StoredGraph, state: &Arc<S>, run: Arc<RunInfo>) -> Result<Option<Self>> {
        let graph = &*stored.graph;
        let Some(checkpoint) = &graph.checkpoint else { return Ok(None) };
        let mut snapshot = Self::from_checkpoint(thread, checkpoint, preview_stored_step(thread, graph, state)?, run);
        snapshot.next = list_pending_nodes(graph);
        snapshot.interrupts = decode_interrupts(thread, &stored.path, graph.collect_open_interrupts())?;
        for (&index, progress) in &graph.tasks {
            let Some(task) = snapshot.tasks.get_mut(index as usize) else { continue };
            task.status = match &progress.error {
                _ if progress.writes.is_some() => TaskStatus::Finished,
                Some(error) => TaskStatus::Failed(error.clone()),
                None if progress.paused => TaskStatus::Paused,
                None => TaskStatus::Pending,
            };
        }
        Ok(Some(Self { stored: Some(stored), ..snapshot }))
    }
}

/// Returns the subgraphs that the pending tasks of `node` have called.
fn find_subgraph_calls<'a>(graph: &'a GraphState, node: &str) -> impl Iterator<Item = &'a GraphState> {
    let tasks =
        graph.tasks.iter().filter(move |&(&index, _)| graph.get_node_name(index).is_some_and(|name| name == node));
    tasks.flat_map(|(_, task)| task.list_subgraph_calls()).map(|(_, subgraph)| subgraph)
}

fn serialize_state<S: State, Z: Serializer>(state: &Arc<S>, serializer: Z) -> Result<Z::Ok, Z::Error> {
    state.to_json().map_err(Z::Error::custom)?.serialize(serializer)
}

fn serialize_time<Z: Serializer>(time: &SystemTime, serializer: Z) -> Result<Z::Ok, Z::Error> {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    serializer.serialize_u64(u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX))
}

impl std::fmt::Debug for StoredGraph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StoredGraph").field("path", &self.path).finish_non_exhaustive()
    }
}
