//! The state of one graph on a thread: its checkpoint, its values, and the progress of its pending step.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

use super::{
    checkpoint::{Checkpoint, get_format_1_flag},
    task::{PathSegment, StoredInterrupt, TaskAddress},
};
use crate::value::{Changes, Document};

/// The estimated bytes that a snapshot spends on the key and framing of one small item.
pub(super) const ITEM_OVERHEAD_BYTES: usize = 32;

/// The state of the root graph, or of one call of a subgraph.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GraphState {
    /// The graph's newest checkpoint, or `None` on a new thread.
    pub checkpoint: Option<Checkpoint>,
    /// The graph's values at that checkpoint.
    pub values: StoredValues,
    /// Whether the checkpoint is a breakpoint that no run has passed yet.
    pub at_breakpoint: bool,
    /// The name of the subgraph memory that receives `values` when this call finishes, if the subgraph has one.
    pub memory_name: Option<SmolStr>,
    /// The encoded writes that this subgraph passes to its parent when it finishes.
    pub exports: Vec<Bytes>,
    /// The tasks of the pending step that have recorded progress, by their index in [`Checkpoint::next_tasks`].
    pub tasks: BTreeMap<u32, TaskProgress>,
    /// Whether format 1 code planned the pending step, so that the call keys of its tasks depend on the call order.
    #[serde(default = "get_format_1_flag")]
    pub has_positional_calls: bool,
    /// The number of subgraph calls that the calling task had when this one started. It is 0 for the root graph, and
    /// for every call that format 1 code started.
    #[serde(default)]
    pub call_index: u32,
}

/// A graph's values, in a form that is readable without the user's state type.
#[derive(Clone, Debug, Default)]
pub struct StoredValues {
    /// The encoded fields.
    pub document: Document,
    /// The version of the state type that wrote the fields.
    pub state_version: u32,
}

/// What a task has recorded in a step that has no checkpoint yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskProgress {
    /// The encoded command that the task returned, if it finished.
    pub writes: Option<Bytes>,
    /// The error message, if the task's last execution failed.
    pub error: Option<String>,
    /// Whether the task paused, and no answer or `proceed` has unblocked it since.
    pub paused: bool,
    /// The task's open and answered interrupts, by call key.
    pub interrupts: BTreeMap<SmolStr, StoredInterrupt>,
    /// The task's recorded results, such as those of its durable tasks, by key.
    pub results: BTreeMap<SmolStr, Bytes>,
    /// The task's subgraph calls, by call key.
    pub subgraphs: BTreeMap<SmolStr, GraphState>,
}

/// An unanswered interrupt and its location, relative to the graph that was searched.
#[derive(Clone, Debug)]
pub struct OpenInterrupt {
    /// The task that raised the interrupt.
    pub task: TaskAddress,
    /// The interrupt's call key within that task.
    pub key: SmolStr,
    /// The node of each calling task, outermost first, and then the node that raised the interrupt.
    pub node_path: Vec<SmolStr>,
    /// The interrupt.
    pub interrupt: StoredInterrupt,
}

impl GraphState {
    /// Returns the subgraph call at `path` below this graph. An empty `path` returns this graph.
    pub fn get_subgraph(&self, path: &[PathSegment]) -> Option<&GraphState> {
        let mut graph = self;
        for segment in path {
            graph = graph.tasks.get(&segment.task_index)?.subgraphs.get(&segment.call_key)?;
        }
        Some(graph)
    }

    pub(super) fn get_or_insert_subgraph(&mut self, path: &[PathSegment]) -> &mut GraphState {
        let mut graph = self;
        for segment in path {
            let caller = graph.tasks.entry(segment.task_index).or_default();
            graph = caller.get_or_insert_call(&segment.call_key);
        }
        graph
    }

    /// Returns the progress of the task at `address`, if it has recorded any.
    pub fn get_task(&self, address: &TaskAddress) -> Option<&TaskProgress> {
        self.get_subgraph(&address.subgraph_path)?.tasks.get(&address.task_index)
    }

    pub(super) fn get_or_insert_task(&mut self, address: &TaskAddress) -> &mut TaskProgress {
        self.get_or_insert_subgraph(&address.subgraph_path).tasks.entry(address.task_index).or_default()
    }

    /// Whether the graph has a checkpoint that plans no more tasks.
    pub fn is_finished(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.next_tasks.is_empty())
    }

    /// Returns the node name of the planned task at `task_index`.
    pub fn get_node_name(&self, task_index: u32) -> Option<&SmolStr> {
        Some(&self.checkpoint.as_ref()?.next_tasks.get(task_index as usize)?.node)
    }

    /// Returns the open interrupts of this graph and its subgraphs, in task order.
    pub fn collect_open_interrupts(&self) -> Vec<OpenInterrupt> {
        let mut open_interrupts = Vec::new();
        self.push_open_interrupts(&mut Vec::new(), &mut Vec::new(), &mut open_interrupts);
        open_interrupts
    }

    fn push_open_interrupts(
        &self,
        subgraph_path: &mut Vec<PathSegment>,
        node_path: &mut Vec<SmolStr>,
        output: &mut Vec<OpenInterrupt>,
    ) {
        for (&task_index, task) in self.iter_unfinished_tasks() {
            node_path.push(self.get_node_name(task_index).cloned().unwrap_or_default());
            for (key, interrupt) in &task.interrupts {
                if interrupt.answer.is_none() {
                    output.push(OpenInterrupt {
                        task: TaskAddress { subgraph_path: subgraph_path.clone(), task_index },
                        key: key.clone(),
                        node_path: node_path.clone(),
                        interrupt: interrupt.clone(),
                    });
                }
            }
            for (call_key, subgraph) in task.list_subgraph_calls() {
                subgraph_path.push(PathSegment { task_index, call_key: call_key.clone() });
                subgraph.push_open_interrupts(subgraph_path, node_path, output);
                subgraph_path.pop();
            }
            node_path.pop();
        }
    }

    fn iter_unfinished_tasks(&self) -> impl Iterator<Item = (&u32, &TaskProgress)> {
        self.tasks.iter().filter(|(_, task)| task.writes.is_none())
    }

    /// Whether this graph, or a subgraph of an unfinished task, is at a breakpoint or has an open interrupt.
    fn is_waiting(&self) -> bool {
        self.at_breakpoint || self.iter_unfinished_tasks().any(|(_, task)| task.is_waiting())
    }

    /// Clears `at_breakpoint` on this graph and all its subgraphs, and unpauses the tasks that called those subgraphs.
    /// Returns whether any graph was at a breakpoint.
    pub(super) fn clear_breakpoints(&mut self) -> bool {
        let mut any_cleared = std::mem::take(&mut self.at_breakpoint);
        for task in self.tasks.values_mut() {
            for subgraph in task.subgraphs.values_mut() {
                if subgraph.clear_breakpoints() {
                    task.paused = false;
                    any_cleared = true;
                }
            }
        }
        any_cleared
    }

    /// Clears `paused` on the task at `address`, and on each task that calls a subgraph on the path to it.
    pub(super) fn unpause_task(&mut self, address: &TaskAddress) {
        let mut graph = self;
        for segment in &address.subgraph_path {
            let caller = graph.tasks.entry(segment.task_index).or_default();
            caller.paused = false;
            graph = caller.get_or_insert_call(&segment.call_key);
        }
        graph.tasks.entry(address.task_index).or_default().paused = false;
    }

    /// Estimates the bytes that this graph takes in a snapshot.
    pub(super) fn estimate_size(&self) -> usize {
        let mut size = self.values.document.size();
        if let Some(checkpoint) = &self.checkpoint {
            for task in &checkpoint.next_tasks {
                size += task.node.len() + task.payload.as_ref().map_or(0, Bytes::len);
            }
        }
        size += self.exports.iter().map(Bytes::len).sum::<usize>();
        size + self.tasks.values().map(TaskProgress::estimate_size).sum::<usize>()
    }
}

impl TaskProgress {
    /// Whether the task is paused and still waits for an answer or at a breakpoint, so that running it would only
    /// pause it again.
    pub fn is_blocked(&self) -> bool {
        self.paused && self.is_waiting()
    }

    /// Returns the task's subgraph calls and their call keys, ordered by [`GraphState::call_index`] and then by key.
    pub fn list_subgraph_calls(&self) -> Vec<(&SmolStr, &GraphState)> {
        let mut calls: Vec<_> = self.subgraphs.iter().collect();
        calls.sort_by_key(|(_, subgraph)| subgraph.call_index);
        calls
    }

    fn get_or_insert_call(&mut self, call_key: &SmolStr) -> &mut GraphState {
        let call_index = u32::try_from(self.subgraphs.len()).unwrap_or(u32::MAX);
        self.subgraphs.entry(call_key.clone()).or_insert_with(|| GraphState { call_index, ..GraphState::default() })
    }

    fn is_waiting(&self) -> bool {
        self.interrupts.values().any(|interrupt| interrupt.answer.is_none())
            || self.subgraphs.values().any(GraphState::is_waiting)
    }

    fn estimate_size(&self) -> usize {
        let estimate_item_size = |item: &Bytes| ITEM_OVERHEAD_BYTES + item.len();
        let mut size = self.writes.as_ref().map_or(0, estimate_item_size);
        size += self.results.values().map(estimate_item_size).sum::<usize>();
        for interrupt in self.interrupts.values() {
            size += estimate_item_size(&interrupt.payload) + interrupt.answer.as_ref().map_or(0, estimate_item_size);
            size += interrupt.supersedes.as_ref().map_or(0, |superseded| estimate_item_size(&superseded.payload));
        }
        size + self.subgraphs.values().map(GraphState::estimate_size).sum::<usize>()
    }
}

/// The stored form is the state version, and then the changes that rebuild the document from an empty one.
impl Serialize for StoredValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut changes = Changes::new();
        self.document.write_all(&mut changes);
        (self.state_version, Bytes::copy_from_slice(changes.as_bytes())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (state_version, changes) = <(u32, Bytes)>::deserialize(deserializer)?;
        let mut document = Document::default();
        document.apply(&changes).map_err(de::Error::custom)?;
        Ok(Self { document, state_version })
    }
}
