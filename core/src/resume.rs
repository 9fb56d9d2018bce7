//! Answers to the open interrupts of a thread.

use std::fmt;

use bytes::Bytes;
use serde::Serialize;
use superstep_checkpoint::{InterruptId, value};
use uuid::Uuid;

/// Answers for [`Graph::resume`](crate::Graph::resume).
///
/// An answer with an id is safe to send twice. The second call fails with
/// [`AlreadyAnswered`](crate::ResumeError::AlreadyAnswered), so it cannot answer a later interrupt by mistake.
#[derive(Clone)]
#[must_use = "pass it to `Graph::resume`"]
pub struct Resume {
    pub(crate) answers: Vec<ProvidedAnswer>,
}

#[derive(Clone)]
pub(crate) struct ProvidedAnswer {
    /// `None` stands for the thread's only open interrupt.
    pub(crate) interrupt_id: Option<InterruptId>,
    /// The encoded answer, or the encoding error, which `resume` reports.
    pub(crate) encoded: Result<Bytes, String>,
    /// The fingerprint of the answer, or `None` if it cannot be serialized.
    pub(crate) fingerprint: Option<Uuid>,
}

impl ProvidedAnswer {
    fn new(interrupt_id: Option<InterruptId>, answer: impl Serialize) -> Self {
        // The encoded form depends on the order of a set's items and on generated ids, so it cannot be used instead.
        Self { interrupt_id, fingerprint: value::fingerprint(&answer).ok(), encoded: encode_answer(answer) }
    }
}

impl Resume {
    /// Answers the interrupt with this `id`.
    pub fn answer(id: InterruptId, answer: impl Serialize) -> Self {
        Self { answers: Vec::new() }.and(id, answer)
    }

    /// Adds the answer to another interrupt. Interrupts that get no answer stay open.
    pub fn and(mut self, id: InterruptId, answer: impl Serialize) -> Self {
        self.answers.push(ProvidedAnswer::new(Some(id), answer));
        self
    }

    /// Answers the interrupt that is open when `resume` is called. That call fails unless exactly one is open.
    pub fn value(answer: impl Serialize) -> Self {
        Self { answers: vec![ProvidedAnswer::new(None, answer)] }
    }
}

impl<A: Serialize> FromIterator<(InterruptId, A)> for Resume {
    fn from_iter<I: IntoIterator<Item = (InterruptId, A)>>(answers: I) -> Self {
        answers.into_iter().fold(Self { answers: Vec::new() }, |resume, (id, answer)| resume.and(id, answer))
    }
}

/// Answers are converted to JSON first, so that an answer from a web client is stored like one from Rust code.
fn encode_answer(answer: impl Serialize) -> Result<Bytes, String> {
    value::to_json(&answer).and_then(|json| value::encode(&json)).map_err(|error| error.to_string())
}

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resume")
            .field(&self.answers.iter().map(|answer| answer.interrupt_id).collect::<Vec<_>>())
            .finish()
    }
}
