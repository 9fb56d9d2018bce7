//! The calls that one execution has made directly in one context, not in its durable tasks.

use std::{any::Any, sync::Arc};

use foldhash::HashMap;
use smol_str::SmolStr;

use super::{call_failures::CallFailures, call_key::CallKind};
use crate::JsonMap;

#[derive(Default)]
pub(super) struct CallRegistry {
    counts_by_name: HashMap<(CallKind, SmolStr), u32>,
    counts_by_identity: HashMap<(CallKind, SmolStr), u32>,
    /// For each identity of a subgraph call, the identity under which the thread stores it.
    pub(super) stored_identities: HashMap<SmolStr, SmolStr>,
    /// For each identity of a subgraph call, the graph and config that the first such call used.
    pub(super) subgraph_targets: HashMap<SmolStr, SubgraphTarget>,
    /// The identity of each subgraph call from code without a current task, such as `tokio::spawn`.
    pub(super) detached_subgraphs: Vec<SmolStr>,
    /// The number of durable tasks and retry scopes.
    pub(super) child_count: u32,
    pub(super) has_open_interrupt: bool,
    pub(super) failures: CallFailures,
    pub(super) key_reads: IdempotencyKeyReads,
}

impl CallRegistry {
    /// Counts a call, and returns its ordinal among the calls of this `kind` and `name`.
    pub(super) fn count_name(&mut self, kind: CallKind, name: &str) -> u32 {
        increment(&mut self.counts_by_name, kind, name)
    }

    /// Counts a call, and returns its ordinal among the calls of this `kind` and `identity`.
    pub(super) fn count_identity(&mut self, kind: CallKind, identity: &str) -> u32 {
        increment(&mut self.counts_by_identity, kind, identity)
    }

    /// Forgets the detached subgraph calls after the first `retained_count`, so that repeating them gives the same keys.
    pub(super) fn rewind_detached_subgraphs(&mut self, retained_count: usize) {
        for identity in self.detached_subgraphs.drain(retained_count.min(self.detached_subgraphs.len())..) {
            self.counts_by_identity.entry((CallKind::Subgraph, identity)).and_modify(|count| *count -= 1);
        }
    }
}

/// What determines the result of a subgraph call, apart from its input. It cannot be stored.
pub(crate) struct SubgraphTarget {
    /// The compiled graph.
    pub(crate) graph: Arc<dyn Any + Send + Sync>,
    /// The `configurable` values that the call sets, and those that are bound to the graph.
    pub(crate) configurable: [Arc<JsonMap>; 2],
}

impl PartialEq for SubgraphTarget {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph) && self.configurable == other.configurable
    }
}

fn increment(counts: &mut HashMap<(CallKind, SmolStr), u32>, kind: CallKind, text: &str) -> u32 {
    let count = counts.entry((kind, text.into())).or_default();
    *count += 1;
    *count
}

/// Detects that two durable tasks send the idempotency key of the context around them.
///
/// In `rt.task("a", send(rt.idempotency_key()))`, the key is read before the task exists, so it is the node's key. One
/// such task is harmless. A second one would send the same key, and the service would drop its request.
#[derive(Default)]
pub(super) struct IdempotencyKeyReads {
    /// Whether the key was read since the last durable task was created.
    is_read: bool,
    /// The reads from code without a current task, such as `tokio::spawn`, which a running durable task may have started.
    detached_count: u32,
    /// The key of the durable task that a read was attributed to.
    pub(super) owner: Option<SmolStr>,
}

impl IdempotencyKeyReads {
    pub(super) fn add_read(&mut self) {
        self.is_read = true;
    }

    pub(super) fn add_detached_read(&mut self) {
        self.is_read = true;
        self.detached_count += 1;
    }

    /// Consumes all reads, for a durable task that is being created. Returns `true` if there were any.
    pub(super) fn take_reads(&mut self) -> bool {
        self.detached_count = 0;
        std::mem::take(&mut self.is_read)
    }

    /// Consumes one detached read, for a durable task that has run. Returns `true` if there was one.
    pub(super) fn take_detached_read(&mut self) -> bool {
        if self.detached_count == 0 {
            return false;
        }
        self.detached_count -= 1;
        self.is_read = false;
        true
    }
}
