//! Decides which errors and cancellations of durable calls are replayed. It does no I/O.
//!
//! Code that continues after a failed call, for example with a fallback, must see the same failure on replay. Otherwise
//! both the call and its fallback would take effect. But a failure that fails the node must run again, or no retry could
//! succeed. So a failure is recorded when a later call starts, and its record is cleared if the enclosing code fails
//! because of it, or fails with another error before any later call has had an effect.

#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::call_key::strip_payload_fingerprint;
use crate::node_error::ErrorTracker;

/// The stored form of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FailureRecord {
    #[serde(rename = "failure")]
    pub(super) failure: Failure,
    /// The key of the call that started after the failure.
    #[serde(rename = "successor")]
    pub(super) successor: SmolStr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Failure {
    /// The call returned an error.
    #[serde(rename = "Error")]
    Error {
        /// The message of the error, followed by the messages of its causes.
        #[serde(rename = "messages")]
        messages: Vec<String>,
        /// The number of attempts that failed. It is 1, except in a retry scope.
        #[serde(rename = "attempts")]
        attempt_count: u32,
    },
    /// The call's future was dropped, for example by `select!` or a timeout.
    #[serde(rename = "Cancelled")]
    Cancelled {
        /// An upper bound of the time that the caller had waited for the call.
        #[serde(rename = "elapsed_ms")]
        elapsed_ms: u64,
    },
}

/// The calls of one context are numbered from 0, in the order of their creation.
pub(super) type CallNumber = u32;

/// The failed calls of one context in one execution.
#[derive(Default)]
pub(super) struct CallFailures {
    /// By call key.
    failures: HashMap<SmolStr, TrackedFailure>,
    /// The failures that no later call has followed yet, oldest first: the number of the next call at the time of the
    /// failure, and the key of the failed call.
    unrecorded: Vec<(CallNumber, SmolStr)>,
    /// The key of each call, indexed by its number.
    call_keys: Vec<SmolStr>,
    /// The highest number of a call that may have had an effect: it stored a result, received an answer, started a
    /// subgraph, failed or was dropped.
    last_effect: Option<CallNumber>,
    /// Whether the code has asked to run all failed calls again.
    retries_all: bool,
}

struct TrackedFailure {
    call_number: CallNumber,
    failure: Failure,
    status: RecordStatus,
    /// `None` for a cancellation, and for the error of a subgraph call, which cannot be tracked.
    error_tracker: Option<ErrorTracker>,
}

pub(super) enum RecordStatus {
    /// No later call has started.
    Unrecorded,
    /// This execution recorded the failure, before it started the call with this number.
    Recorded { successor: CallNumber },
    /// An earlier execution recorded the failure, before it started the call with this key.
    Replayed { successor: SmolStr },
}

/// What to do with the records of a context whose code has failed.
#[derive(Debug, PartialEq)]
pub(super) enum FailureResolution {
    /// Clear the records of the calls with these keys, so that they run again.
    Clear(Vec<SmolStr>),
    /// Clear nothing: the code propagated a replayed error that an earlier execution had handled.
    Diverged,
}

impl CallFailures {
    pub(super) fn add_call(&mut self, call_key: SmolStr) -> CallNumber {
        let number = self.next_number();
        self.call_keys.push(call_key);
        number
    }

    pub(super) fn add_failure(
        &mut self,
        call_number: CallNumber,
        failure: Failure,
        status: RecordStatus,
        error_tracker: Option<ErrorTracker>,
    ) {
        let call_key = self.call_keys[call_number as usize].clone();
        self.insert_failure(call_key, TrackedFailure { call_number, failure, status, error_tracker });
    }

    fn insert_failure(&mut self, call_key: SmolStr, tracked: TrackedFailure) {
        self.mark_effect(tracked.call_number);
        if matches!(tracked.status, RecordStatus::Unrecorded) {
            self.unrecorded.push((self.next_number(), call_key.clone()));
        }
        self.failures.insert(call_key, tracked);
    }

    /// Stops tracking the failure of `call_key`.
    pub(super) fn remove_failure(&mut self, call_key: &str) {
        self.failures.remove(call_key);
    }

    /// Returns the records to store before the call with `number` starts, by call key.
    pub(super) fn start_call(&mut self, number: CallNumber) -> Vec<(SmolStr, FailureRecord)> {
        // A call that was created before a failure is usually concurrent with it, as in a `join`, which holds the error
        // until all its futures end. But if the latest error is already dropped, the code has handled it.
        let mut preceding_count = self.unrecorded.partition_point(|&(next_number, _)| next_number <= number);
        if self.find_latest_tracker().is_some_and(|tracker| !tracker.is_alive()) {
            preceding_count = self.unrecorded.len();
        }
        let mut records = Vec::new();
        for (_, call_key) in self.unrecorded.drain(..preceding_count) {
            if let Some(tracked) = self.failures.get_mut(&call_key)
                && matches!(tracked.status, RecordStatus::Unrecorded)
            {
                tracked.status = RecordStatus::Recorded { successor: number };
                let successor = self.call_keys[number as usize].clone();
                records.push((call_key, FailureRecord { failure: tracked.failure.clone(), successor }));
            }
        }
        records
    }

    /// Returns `true` if the error of the latest failed call may still be propagating.
    pub(super) fn has_unhandled_error(&self) -> bool {
        self.find_latest_tracker().is_some_and(ErrorTracker::is_alive)
    }

    fn find_latest_tracker(&self) -> Option<&ErrorTracker> {
        self.failures.get(&self.unrecorded.last()?.1)?.error_tracker.as_ref()
    }

    pub(super) fn mark_effect(&mut self, number: CallNumber) {
        self.last_effect = self.last_effect.max(Some(number));
    }

    pub(super) fn retry_all(&mut self) {
        self.retries_all = true;
    }

    /// Removes the unrecorded failures, for [`adopt_failures`](Self::adopt_failures).
    pub(super) fn take_unrecorded(&mut self) -> Self {
        let is_unrecorded =
            |_: &SmolStr, tracked: &mut TrackedFailure| matches!(tracked.status, RecordStatus::Unrecorded);
        Self { failures: self.failures.extract_if(is_unrecorded).collect(), ..Self::default() }
    }

    /// Adopts the failures of a successful `attempt` in the retry scope with `scope_number`. The attempt has no record
    /// of its own, so replay enters it again.
    pub(super) fn adopt_failures(&mut self, scope_number: CallNumber, attempt: Self) {
        let mut failures: Vec<_> = attempt.failures.into_iter().collect();
        failures.sort_by_key(|(_, tracked)| tracked.call_number);
        for (call_key, tracked) in failures {
            self.insert_failure(call_key, TrackedFailure { call_number: scope_number, ..tracked });
        }
    }

    /// Resolves the records after the context's code has failed. `error_text` is its error's message with all causes.
    pub(super) fn resolve(&self, error_text: &str) -> FailureResolution {
        let cause_key = self.find_cause(error_text);
        let mut cleared_keys = Vec::new();
        for (call_key, tracked) in &self.failures {
            let is_cause = Some(call_key) == cause_key;
            let has_dependents = match &tracked.status {
                RecordStatus::Unrecorded => continue,
                RecordStatus::Recorded { successor } => self.last_effect >= Some(*successor),
                RecordStatus::Replayed { successor }
                    if is_cause && !self.retries_all && !self.has_reached(successor) =>
                {
                    // Another failure may have ended the concurrent branch that makes the successor call.
                    if self.failures.len() == 1 {
                        return FailureResolution::Diverged;
                    }
                    continue;
                }
                RecordStatus::Replayed { .. } => true,
            };
            if self.retries_all || is_cause || !has_dependents {
                cleared_keys.push(call_key.clone());
            }
        }
        cleared_keys.sort_unstable();
        FailureResolution::Clear(cleared_keys)
    }

    /// Returns `true` if this execution has made the call with `call_key`, or an interrupt that supersedes it.
    fn has_reached(&self, call_key: &str) -> bool {
        let prefix = strip_payload_fingerprint(call_key).unwrap_or(call_key);
        self.call_keys.iter().any(|key| key == call_key || strip_payload_fingerprint(key) == Some(prefix))
    }

    /// Returns the key of the call whose error the code propagated: the latest one whose error value is still alive, or
    /// else the latest one whose message was copied into `error_text`.
    fn find_cause(&self, error_text: &str) -> Option<&SmolStr> {
        let candidates = self.failures.iter().filter_map(|(call_key, tracked)| {
            let is_alive = tracked.error_tracker.as_ref().is_some_and(ErrorTracker::is_alive);
            (is_alive || tracked.is_message_copied_to(error_text)).then_some((is_alive, tracked.call_number, call_key))
        });
        candidates.max().map(|(_, _, call_key)| call_key)
    }

    fn next_number(&self) -> CallNumber {
        CallNumber::try_from(self.call_keys.len()).unwrap_or(CallNumber::MAX)
    }
}

impl TrackedFailure {
    fn is_message_copied_to(&self, error_text: &str) -> bool {
        let Failure::Error { messages, .. } = &self.failure else { return false };
        // If the code never read the error, a matching text comes from another error with the same message.
        self.error_tracker.as_ref().is_none_or(ErrorTracker::was_read)
            && messages.first().is_some_and(|message| !message.is_empty() && error_text.contains(message))
    }
}
