//! The state of a thread, which is the fold of its entries.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

use super::{
    graph_state::{GraphState, ITEM_OVERHEAD_BYTES, StoredValues},
    limits::deserialize_counter,
    run::{RunRecord, RunStart},
};
use crate::{
    backend::ThreadStatus,
    ids::{CheckpointId, InterruptId},
};

/// Everything that a run needs to know about its thread. Clones share the encoded values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadState {
    /// The root graph.
    pub root: GraphState,
    /// The newest run.
    pub run: Arc<RunRecord>,
    /// How the newest run started, or `None` on a new thread.
    pub run_start: Option<RunStart>,
    /// The status that the newest run ended with, or `None` if it is still running or its process died.
    pub end_status: Option<ThreadStatus>,
    /// The error message, if the newest run failed.
    pub error: Option<String>,
    pub(super) memories: BTreeMap<SmolStr, SubgraphMemory>,
    pub(super) previous_result: PreviousResult,
    /// The most recently answered interrupts, oldest first.
    pub(super) answered_interrupts: Arc<VecDeque<InterruptId>>,
    /// The most recent calls that had an idempotency key, oldest first.
    pub(super) idempotent_calls: Arc<VecDeque<IdempotentCall>>,
    /// How many runs before the newest one have crashed since the thread last stored progress.
    #[serde(default)]
    pub(super) earlier_crash_count: u32,
}

/// The state that a subgraph retains between calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubgraphMemory {
    /// The subgraph's values when it last finished.
    pub values: StoredValues,
    /// The number of the step that it finished in.
    #[serde(deserialize_with = "deserialize_counter")]
    pub step: i64,
}

/// The parts of a [`ThreadState`] that a fork restores from an older checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForkBase {
    /// The root graph's values.
    pub values: StoredValues,
    pub(super) memories: BTreeMap<SmolStr, SubgraphMemory>,
    pub(super) previous_result: PreviousResult,
}

/// The root graph's values at the end of the last finished run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum PreviousResult {
    /// No run has finished.
    #[default]
    #[serde(rename = "None")]
    None,
    /// They equal the current values. This variant keeps the snapshot of an idle thread from storing them twice.
    #[serde(rename = "Current")]
    Current,
    /// The root graph has a newer checkpoint.
    #[serde(rename = "Earlier")]
    Earlier(StoredValues),
}

/// A call that was made with an idempotency key.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IdempotentCall {
    pub(super) key: Uuid,
    /// The root graph's checkpoint when new input or a fork replaced the call's work, or `None` if nothing has.
    pub replaced_at: Option<CheckpointId>,
    /// The [`RunRecord::request_digest`] of the call.
    #[serde(default)]
    pub request_digest: Option<Uuid>,
}

impl ThreadState {
    /// Returns the root graph's values at the end of the last finished run.
    pub fn get_previous_result(&self) -> Option<&StoredValues> {
        match &self.previous_result {
            PreviousResult::None => None,
            PreviousResult::Current => Some(&self.root.values),
            PreviousResult::Earlier(values) => Some(values),
        }
    }

    /// Returns the subgraph memory called `name`.
    pub fn get_memory(&self, name: &str) -> Option<&SubgraphMemory> {
        self.memories.get(name)
    }

    /// Whether `id` is among the most recently answered interrupts.
    pub fn was_answered(&self, id: InterruptId) -> bool {
        self.answered_interrupts.contains(&id)
    }

    /// Returns the id of the interrupt that was answered last.
    pub fn get_last_answered(&self) -> Option<InterruptId> {
        self.answered_interrupts.back().copied()
    }

    /// Returns the recent call whose idempotency key has the digest `key`.
    pub fn find_idempotent_call(&self, key: Uuid) -> Option<IdempotentCall> {
        self.idempotent_calls.iter().rfind(|call| call.key == key).copied()
    }

    /// Returns how many runs have crashed since the thread last stored progress. A run has crashed if the log has its
    /// start and not its end, so the result is meaningful only while no run holds the thread.
    pub fn count_crashes(&self) -> u32 {
        let has_newest_run_crashed = self.run_start.is_some() && self.end_status.is_none();
        self.earlier_crash_count.saturating_add(has_newest_run_crashed.into())
    }

    /// Returns the values that a fork from this state starts with.
    pub fn to_fork_base(&self) -> ForkBase {
        ForkBase {
            values: self.root.values.clone(),
            memories: self.memories.clone(),
            previous_result: self.previous_result.clone(),
        }
    }

    /// Estimates the size of a snapshot in bytes, without encoding one.
    pub(in crate::log) fn estimate_size(&self) -> usize {
        let mut size = self.root.estimate_size() + self.run.metadata.len();
        if let PreviousResult::Earlier(values) = &self.previous_result {
            size += values.document.size();
        }
        size += self.memories.values().map(|memory| memory.values.document.size()).sum::<usize>();
        size + ITEM_OVERHEAD_BYTES * (self.answered_interrupts.len() + self.idempotent_calls.len())
    }
}
