//! Prevents two concurrent subgraph calls from using the same memory.

use smol_str::SmolStr;
use superstep_checkpoint::log::{GraphState, TaskAddress, ThreadState};

use crate::{Error, Result};

/// The condition for a subgraph call to start from the memory `name`.
///
/// It is evaluated atomically with the append of the call's first checkpoint, so two concurrent calls cannot both pass.
pub(crate) struct MemoryCheck {
    pub(crate) name: SmolStr,
    /// The step of the memory that the call loaded, or `None` if the thread had no such memory.
    pub(crate) loaded_step: Option<i64>,
    pub(crate) caller: TaskAddress,
}

impl MemoryCheck {
    /// Fails if the memory changed after it was loaded, or if another call uses it.
    pub(super) fn validate(&self, thread_state: &ThreadState) -> Result<()> {
        let name = &self.name;
        let current_step = thread_state.get_memory(name).map(|memory| memory.step);
        if current_step == self.loaded_step && !self.has_conflicting_call(thread_state) {
            return Ok(());
        }
        Err(Error::Misuse(format!(
            "the subgraph with the memory `{name}` is called twice at once, or by two tasks of one step; make its \
             calls one after another from a single task, or remove its `keep_memory`"
        )))
    }

    /// In the pending steps, the only calls that may have used the memory are finished calls of the same task.
    fn has_conflicting_call(&self, thread_state: &ThreadState) -> bool {
        let mut allowed_count = 0;
        if let Some(caller) = thread_state.root.get_task(&self.caller) {
            for call in caller.subgraphs.values().filter(|call| call.is_finished()) {
                allowed_count += self.count_calls(call);
            }
        }
        self.count_calls(&thread_state.root) != allowed_count
    }

    /// Counts the calls that use the memory, among `graph` and the subgraphs below it.
    fn count_calls(&self, graph: &GraphState) -> usize {
        let subgraphs = graph.tasks.values().flat_map(|task| task.subgraphs.values());
        let nested_count: usize = subgraphs.map(|subgraph| self.count_calls(subgraph)).sum();
        usize::from(graph.memory_name.as_ref() == Some(&self.name)) + nested_count
    }
}
