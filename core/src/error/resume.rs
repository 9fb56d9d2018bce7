//! The errors of calls on a paused thread.

use superstep_checkpoint::{InterruptId, ThreadId};

/// The reason why an answer to an interrupt, or an update of a paused thread, was rejected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResumeError {
    /// The thread has no open interrupt.
    #[error(
        "thread `{0}` has no open interrupt; use `invoke` for new input, or `proceed` to continue past a breakpoint"
    )]
    NothingAsked(ThreadId),
    /// The thread has no interrupt with this id.
    #[error("there is no open interrupt {0}; `get_state` lists the open interrupts")]
    UnknownInterrupt(InterruptId),
    /// The interrupt already has an answer. The new answer was not used.
    #[error("interrupt {0} was already answered")]
    AlreadyAnswered(InterruptId),
    /// The answer has no interrupt id, and this many interrupts are open.
    #[error("{0} interrupts are open, so each answer needs an interrupt id; use `Resume::answer(id, …)`")]
    Ambiguous(usize),
    /// The answer does not have the type that the node expects. The interrupt is still open.
    #[error("the answer to interrupt {id} does not have the expected type: {detail}; the interrupt is still open")]
    InvalidAnswer {
        /// The interrupt's id.
        id: InterruptId,
        /// The deserialization error.
        detail: String,
    },
    /// [`update_state_as`](crate::Graph::update_state_as) was called while this many interrupts are open.
    #[error("`update_state_as` would discard {0} open interrupt(s); answer them first, or use `update_state`")]
    QuestionsOpen(usize),
}
