//! The checks that a seed can fail.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    /// A side effect repeats only if it was interrupted, or if a crash lost its result.
    NoRepeatedEffect,
    /// A side effect has the same idempotency key each time, and no other side effect has that key.
    OwnIdempotencyKey,
    /// A durable task, a subgraph call and an interrupt each return their own result or answer.
    OwnResult,
    /// A side effect that needs approval runs only with the amount that was approved for it.
    OwnApproval,
    /// An interrupt whose answer was stored is not raised again.
    NoLostAnswer,
    /// After the program has acted on one of two alternatives, the other one never runs.
    ExclusiveBranches,
    /// The program finishes, and fails only with the errors that were injected.
    Finishes,
    /// The final state and the set of side effects equal those of an undisturbed run.
    FinalState,
}

/// A failed check.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) check: Check,
    pub(crate) message: String,
}

impl Violation {
    pub(crate) fn new(check: Check, message: impl Into<String>) -> Self {
        Self { check, message: message.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.check, self.message)
    }
}
