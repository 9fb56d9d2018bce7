//! What a task reports to the engine in addition to its return value.
//!
//! A pause is a signal, not an error value, so that node code cannot catch or retry it.

use smol_str::SmolStr;

use crate::{Interrupt, PauseReason, ResumeError, command::Export};

/// The signals of one task, durable task or retry attempt.
#[derive(Default)]
pub(super) struct TaskSignals {
    pub(super) pause: Option<Pause>,
    /// The writes that subgraphs exported to the task's graph, by the sort key of the subgraph or of the durable task
    /// that contains it.
    pub(super) exports: Vec<(SmolStr, Vec<Export>)>,
    /// The key of every interrupt that this execution has called, in any context. Only the task's own context has them.
    pub(super) reached_interrupts: Vec<SmolStr>,
}

/// Why a task cannot finish in this run.
#[derive(Debug)]
pub(crate) struct Pause {
    pub(crate) reason: PauseReason,
    /// The task's own open interrupts.
    pub(crate) interrupts: Vec<RaisedInterrupt>,
    /// The open interrupts of the task's subgraphs, by the sort key of the subgraph.
    pub(crate) subgraph_interrupts: Vec<(SmolStr, Interrupt)>,
    /// Set if an answer had the wrong type. The run returns this error to its caller.
    pub(crate) invalid_answer: Option<ResumeError>,
}

/// An open interrupt of the task itself.
#[derive(Debug)]
pub(crate) struct RaisedInterrupt {
    pub(crate) call_key: SmolStr,
    /// The key of the durable task or retry scope that contains the interrupt, or empty.
    pub(super) parent_key: SmolStr,
    pub(crate) interrupt: Interrupt,
}

impl TaskSignals {
    /// Removes and returns the pause if there is one, and otherwise the exports.
    ///
    /// Both are sorted by key, so that the result does not depend on the timing of concurrent calls.
    pub(super) fn take(&mut self) -> Result<Vec<Export>, Box<Pause>> {
        if let Some(mut pause) = self.pause.take() {
            pause.interrupts.sort_by(|left, right| left.call_key.cmp(&right.call_key));
            sort_by_first(&mut pause.subgraph_interrupts);
            return Err(Box::new(pause));
        }
        sort_by_first(&mut self.exports);
        Ok(self.exports.drain(..).flat_map(|(_, exports)| exports).collect())
    }

    pub(super) fn add_pause(&mut self, pause: Pause) {
        match &mut self.pause {
            Some(existing) => existing.merge(pause),
            None => self.pause = Some(pause),
        }
    }
}

impl Pause {
    pub(crate) fn new(reason: PauseReason) -> Self {
        Self { reason, interrupts: Vec::new(), subgraph_interrupts: Vec::new(), invalid_answer: None }
    }

    fn merge(&mut self, other: Pause) {
        self.reason = self.reason.min(other.reason);
        self.interrupts.extend(other.interrupts);
        self.subgraph_interrupts.extend(other.subgraph_interrupts);
        self.invalid_answer = self.invalid_answer.take().or(other.invalid_answer);
    }
}

fn sort_by_first<T>(items: &mut [(SmolStr, T)]) {
    items.sort_by(|(left_key, _), (right_key, _)| left_key.cmp(right_key));
}
