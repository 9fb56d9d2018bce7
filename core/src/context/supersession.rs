//! Finds the earlier interrupt that a new one replaces.

use foldhash::HashSet;
use serde_json::Value;
use smol_str::SmolStr;
use superstep_checkpoint::{
    log::{SupersededPayload, TaskProgress},
    value,
};

use super::{
    call_key::{CallKind, parse_direct_call},
    signals::RaisedInterrupt,
};
use crate::SupersededInterrupt;

/// Sets `supersedes` on each of the `raised` interrupts that replaces a stored interrupt of `task`.
///
/// A stored interrupt is replaced if it belongs to the same context, and this execution did not reach it.
pub(super) fn link_superseded(raised: &mut [RaisedInterrupt], reached_keys: &[SmolStr], task: &TaskProgress) {
    let reached_keys: HashSet<_> = reached_keys.iter().collect();
    let superseded_ids: HashSet<_> =
        task.interrupts.values().filter_map(|stored| Some(stored.supersedes.as_ref()?.id)).collect();
    for RaisedInterrupt { call_key, parent_key, interrupt } in raised {
        let superseded = match task.interrupts.get(call_key) {
            Some(stored) => stored.supersedes.clone(),
            None => {
                let mut candidates = task.interrupts.iter().filter(|(key, stored)| {
                    parse_direct_call(key, parent_key, CallKind::Interrupt).is_some()
                        && !reached_keys.contains(key)
                        && !superseded_ids.contains(&stored.id)
                });
                candidates
                    .next()
                    .map(|(_, stored)| SupersededPayload { id: stored.id, payload: stored.payload.clone() })
            }
        };
        if let Some(SupersededPayload { id, payload }) = superseded
            && let Ok(earlier_value) = value::decode::<Value>(&payload)
        {
            interrupt.supersedes = Some(SupersededInterrupt::new(id, earlier_value, &interrupt.value));
        }
    }
}
