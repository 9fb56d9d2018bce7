//! Updates that apply only if their task is discarded before it finishes.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};
use superstep_checkpoint::{BoxError, log::TaskProgress, value};

use super::{call_key::CallKind, task_context::TaskContext};
use crate::{NodeError, State, Update};

/// Distinguishes these records from the results of durable tasks, whose keys start with the letter of a call.
const KEY_PREFIX: char = 'k';

/// The stored form of one call of `keep` or `keep_instead`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct FallbackUpdates {
    /// Sorts the records of a task in the order of the calls in its code.
    #[serde(rename = "position")]
    call_order: Vec<u32>,
    #[serde(rename = "terms")]
    condition: ApplyCondition,
    #[serde(rename = "updates")]
    updates: Vec<Bytes>,
}

/// When a record applies.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum ApplyCondition {
    #[serde(rename = "Always")]
    Always,
    /// Always, and it replaces the records of nested durable tasks, whose keys start with its own key.
    #[serde(rename = "Instead")]
    ReplaceNested,
    /// Only while the interrupts with these keys are all open.
    #[serde(rename = "WhileOpen")]
    WhileOpen(Vec<SmolStr>),
}

impl TaskContext {
    /// Records fallback updates, which apply only if this task is discarded before it finishes.
    ///
    /// A task is discarded when its paused, failed or cancelled thread receives new input. Use fallback updates to
    /// make a side effect visible in the state in that case. If the task finishes, only its return value applies.
    ///
    /// The node, and each [durable task](Self::task) in it, has one set of fallback updates, and a later call replaces
    /// that set. A set is saved with the result of its durable task, or else with the run's next commit. The sets apply
    /// in the order of the calls of `task`, not in the order in which the durable tasks finish.
    ///
    /// A call after [`interrupt`](Self::interrupt) has paused the caller is different: it replaces no earlier set, and
    /// its updates apply only while that interrupt is unanswered. Without a checkpointer, this method does nothing.
    ///
    /// # Errors
    ///
    /// If the updates are for a state type other than this graph's, or cannot be encoded.
    pub fn keep<U: Update>(&self, updates: impl IntoIterator<Item = U>) -> Result<(), NodeError> {
        let context = self.find_innermost();
        if context.is_paused() {
            let condition = ApplyCondition::WhileOpen(context.collect_open_interrupt_keys());
            let key = context.next_positional_key(CallKind::PausedFallback, "");
            context.record_fallback_updates(&key, condition, updates)
        } else {
            context.record_fallback_updates(context.call_key(), ApplyCondition::Always, updates)
        }
    }

    /// Like [`keep`](Self::keep), but also replaces the fallback updates of the durable tasks nested in the caller.
    ///
    /// Use it when a unit of work has finished, and `updates` describe everything that its parts did.
    ///
    /// # Errors
    ///
    /// The same as for `keep`.
    pub fn keep_instead<U: Update>(&self, updates: impl IntoIterator<Item = U>) -> Result<(), NodeError> {
        let context = self.find_innermost();
        context.record_fallback_updates(context.call_key(), ApplyCondition::ReplaceNested, updates)
    }

    fn record_fallback_updates<U: Update>(
        &self,
        call_key: &str,
        condition: ApplyCondition,
        updates: impl IntoIterator<Item = U>,
    ) -> Result<(), NodeError> {
        let Some(recorder) = &self.run_scope().recorder else { return Ok(()) };
        // Fails if `U` updates another state type.
        self.state::<U::State>()?;
        let updates = updates.into_iter().map(|update| update.encode()).collect::<Result<_, _>>()?;
        let record = value::encode(&FallbackUpdates { call_order: self.get_call_order(), condition, updates })?;
        Ok(recorder.record_result(self.position(), format_smolstr!("{KEY_PREFIX}{call_key}"), record)?)
    }
}

/// Returns the fallback updates of `task` that apply now, in the order of the calls in its code.
pub(crate) fn decode_fallback_updates<S: State>(task: &TaskProgress) -> Result<Vec<S::Update>, BoxError> {
    let is_open = |key: &SmolStr| task.interrupts.get(key).is_some_and(|interrupt| interrupt.answer.is_none());
    let mut update_sets = Vec::new();
    let mut replaced_prefix: Option<&str> = None;
    for (key, record) in task.results.iter().filter(|(key, _)| key.starts_with(KEY_PREFIX)) {
        // The keys are sorted, so the records that a `ReplaceNested` record replaces come directly after it.
        if replaced_prefix.is_some_and(|prefix| key.starts_with(prefix)) {
            continue;
        }
        let FallbackUpdates { call_order, condition, updates } = value::decode(record)?;
        replaced_prefix = (condition == ApplyCondition::ReplaceNested).then_some(key.as_str());
        let decoded = updates.iter().map(|bytes| S::Update::decode(bytes)).collect::<Result<Vec<_>, _>>();
        let updates = match condition {
            ApplyCondition::Always | ApplyCondition::ReplaceNested => decoded?,
            // These updates describe work that did not happen. If a deploy has made them undecodable, they are dropped,
            // so that the thread can still take new input.
            ApplyCondition::WhileOpen(keys) if !keys.is_empty() && keys.iter().all(is_open) => {
                decoded.unwrap_or_default()
            }
            ApplyCondition::WhileOpen(_) => continue,
        };
        update_sets.push((call_order, updates));
    }
    update_sets.sort_by(|(left_order, _), (right_order, _)| left_order.cmp(right_order));
    Ok(update_sets.into_iter().flat_map(|(_, updates)| updates).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes that format 1 stores. They are never regenerated.
    fn get_golden_bytes(condition: &ApplyCondition) -> &'static [u8] {
        match condition {
            ApplyCondition::Always => b"\x83\xa8position\x92\x01\x02\xa5terms\xa6Always\xa7updates\x91\xc4\x01u",
            ApplyCondition::ReplaceNested => {
                b"\x83\xa8position\x92\x01\x02\xa5terms\xa7Instead\xa7updates\x91\xc4\x01u"
            }
            ApplyCondition::WhileOpen(_) => {
                b"\x83\xa8position\x92\x01\x02\xa5terms\x81\xa9WhileOpen\x91\xa1q\xa7updates\x91\xc4\x01u"
            }
        }
    }

    #[test]
    fn records_match_their_golden_bytes() {
        for condition in
            [ApplyCondition::Always, ApplyCondition::ReplaceNested, ApplyCondition::WhileOpen(vec!["q".into()])]
        {
            let expected = get_golden_bytes(&condition);
            let record = FallbackUpdates { call_order: vec![1, 2], condition, updates: vec![Bytes::from_static(b"u")] };
            assert_eq!(value::encode(&record).unwrap(), expected);
            assert_eq!(value::decode::<FallbackUpdates>(expected).unwrap(), record);
        }
    }
}
