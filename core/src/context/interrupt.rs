//! Pausing a task until the caller of the run provides an answer.

use std::borrow::Cow;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use smol_str::{SmolStr, format_smolstr};
use superstep_checkpoint::value;
use uuid::Uuid;

use super::{
    call_key::{CallKind, format_identity_key},
    current::require_current_task,
    signals::{Pause, RaisedInterrupt},
    task_context::TaskContext,
};
use crate::{Error, Interrupt, Interrupted, NodeError, PauseReason, ResumeError};

impl TaskContext {
    /// Pauses the run with `payload`, and returns the answer after the run is [resumed](crate::Graph::resume).
    ///
    /// While there is no answer, this returns an error. Propagate it with `?`; the run pauses even if you do not. After
    /// the resume, the node runs again from its start, so put each side effect that precedes an interrupt in a
    /// [durable task](Self::task).
    ///
    /// An answer belongs to the payload that it was given for. If the node passes another payload on replay, the run
    /// pauses again, at an interrupt that [supersedes](Interrupt::supersedes) the earlier one. Calls with equal payloads
    /// receive their answers in call order. If part of the payload may change, use
    /// [`interrupt_ignoring`](Self::interrupt_ignoring).
    ///
    /// ```
    /// use superstep_checkpoint::MemoryCheckpointer;
    /// use superstep_core::{Resume, START, State, StateGraph, block_on};
    ///
    /// #[derive(State, Clone, Default)]
    /// struct Refund {
    ///     approved: bool,
    /// }
    ///
    /// let graph = StateGraph::<Refund>::new()
    ///     .node("approve", |_, rt| async move {
    ///         let approved: bool = rt.interrupt("Refund 40 EUR?")?;
    ///         Ok(Refund::update().approved(approved))
    ///     })
    ///     .edge(START, "approve")
    ///     .checkpointer(MemoryCheckpointer::new())
    ///     .compile()?;
    ///
    /// let paused = block_on(graph.invoke(Refund::update(), "order-7"))?;
    /// let interrupt = &paused.interrupts()[0];
    /// assert_eq!(interrupt.value, "Refund 40 EUR?");
    /// assert!(block_on(graph.resume(Resume::answer(interrupt.id, true), "order-7"))?.finished()?.approved);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Interrupted`] while there is no answer. Any other error means that `payload` cannot be serialized as JSON, or
    /// that the caller's step has already ended.
    pub fn interrupt<A: DeserializeOwned>(&self, payload: impl Serialize) -> Result<A, NodeError> {
        self.interrupt_ignoring(payload, [])
    }

    /// Like [`interrupt`](Self::interrupt), but an answer stays valid when the parts of `payload` at `ignored_paths` change.
    ///
    /// Each path is a [JSON Pointer](https://www.rfc-editor.org/rfc/rfc6901). A path that the payload lacks has no effect.
    ///
    /// ```
    /// # use std::time::SystemTime;
    /// # use serde_json::json;
    /// # use superstep_core::{NodeError, Runtime};
    /// fn approve_refund(euros: u32, rt: &Runtime) -> Result<bool, NodeError> {
    ///     rt.interrupt_ignoring(json!({"euros": euros, "requested_at": SystemTime::now()}), ["/requested_at"])
    /// }
    /// # assert!(approve_refund(40, &Runtime::builder(()).answer(true).build()).unwrap());
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of `interrupt`, and [`Error::Misuse`] if a path does not start with `/`.
    pub fn interrupt_ignoring<'a, A: DeserializeOwned>(
        &self,
        payload: impl Serialize,
        ignored_paths: impl IntoIterator<Item = &'a str>,
    ) -> Result<A, NodeError> {
        let context = self.find_innermost();
        let ignored_paths: Vec<&str> = ignored_paths.into_iter().collect();
        let value = value::to_json(&payload)?;
        // The typed payload is preferred: its fingerprint also ignores the order of sets, and generated message ids.
        let identity = if ignored_paths.is_empty() {
            value::fingerprint(&payload)?
        } else {
            fingerprint_json(&value, &ignored_paths)?
        };
        let call_key = context.assign_interrupt_key(identity, &value, &ignored_paths)?;
        context.root().lazy_data().signals.lock().reached_interrupts.push(call_key.clone());
        let link = context.clone().link_call(CallKind::Interrupt, call_key.clone(), call_key.clone());
        link.record_preceding_failures()?;
        // Code that ignores the `Interrupted` error and calls again must not open a second interrupt.
        if context.lazy_data().calls.lock().has_open_interrupt {
            return Err(Interrupted.into());
        }

        let id = context.derive_id(&call_key).into();
        let mut pause = Pause::new(PauseReason::Interrupt);
        if let Some(answer) = context.find_answer(&call_key)? {
            match serde_json::from_value(answer) {
                Ok(answer) => {
                    link.mark_effect();
                    return Ok(answer);
                }
                Err(error) => pause.invalid_answer = Some(ResumeError::InvalidAnswer { id, detail: error.to_string() }),
            }
        }
        let interrupt = Interrupt { id, value, node: self.0.node.clone(), path: self.path().clone(), supersedes: None };
        pause.interrupts.push(RaisedInterrupt { call_key, parent_key: context.call_key().into(), interrupt });
        context.lazy_data().calls.lock().has_open_interrupt = true;
        context.signal_pause(pause);
        Err(Interrupted.into())
    }

    /// Returns the key of the next interrupt with this `payload`.
    fn assign_interrupt_key(
        &self,
        identity: Uuid,
        payload: &Value,
        ignored_paths: &[&str],
    ) -> Result<SmolStr, NodeError> {
        let identity = format_smolstr!("{}", identity.simple());
        let ordinal = self.lazy_data().calls.lock().count_identity(CallKind::Interrupt, &identity);
        // Format 1 stored interrupts under their position. Such an interrupt keeps its key while its payload is unchanged.
        let positional_key = self.next_positional_key(CallKind::Interrupt, "");
        if let Some(recorder) = &self.run_scope().recorder
            && let Some(stored) =
                recorder.read_task(self.position(), |task| task.interrupts.get(&positional_key).cloned())?
            && fingerprint_json(&value::decode(&stored.payload)?, ignored_paths)?
                == fingerprint_json(payload, ignored_paths)?
        {
            return Ok(positional_key);
        }
        Ok(format_identity_key(self.call_key(), CallKind::Interrupt, ordinal, &identity))
    }

    fn find_answer(&self, key: &str) -> Result<Option<Value>, NodeError> {
        let scope = self.run_scope();
        let Some(recorder) = &scope.recorder else {
            return Ok(scope.scripted_thread.as_ref().and_then(|thread| thread.pop_answer()));
        };
        let stored = recorder.find_answer(self.position(), key)?;
        Ok(stored.map(|answer| value::decode(&answer)).transpose()?)
    }
}

/// Returns the fingerprint of `payload`, with the values at `ignored_paths` replaced by null.
fn fingerprint_json(payload: &Value, ignored_paths: &[&str]) -> Result<Uuid, NodeError> {
    let mut payload = Cow::Borrowed(payload);
    for path in ignored_paths {
        if !path.starts_with('/') {
            return Err(
                Error::Misuse(format!("the ignored path {path:?} is not a JSON Pointer; write \"/{path}\"")).into()
            );
        }
        if let Some(ignored) = payload.to_mut().pointer_mut(path) {
            *ignored = Value::Null;
        }
    }
    Ok(value::fingerprint(&*payload)?)
}

/// Calls [`TaskContext::interrupt`] on the current task, for code that has no [`Runtime`](crate::Runtime) argument.
///
/// # Errors
///
/// The errors of that method, and [`Error::OutsideRun`] if the caller is not in a run.
pub fn interrupt<A: DeserializeOwned>(payload: impl Serialize) -> Result<A, NodeError> {
    require_current_task("interrupt")?.interrupt(payload)
}

/// Calls [`TaskContext::interrupt_ignoring`] on the current task, for code that has no [`Runtime`](crate::Runtime) argument.
///
/// # Errors
///
/// The errors of that method, and [`Error::OutsideRun`] if the caller is not in a run.
pub fn interrupt_ignoring<'a, A: DeserializeOwned>(
    payload: impl Serialize,
    ignored_paths: impl IntoIterator<Item = &'a str>,
) -> Result<A, NodeError> {
    require_current_task("interrupt_ignoring")?.interrupt_ignoring(payload, ignored_paths)
}
