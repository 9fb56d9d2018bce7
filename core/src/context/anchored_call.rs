//! Calls whose keys do not depend on the durable tasks and retry scopes that surround them.

use serde::{Serialize, de::DeserializeOwned};
use smol_str::SmolStr;

use super::{
    call_key::{CallKind, format_identity_key},
    durable_call::DurableCall,
    durable_task::{decode_result, end_call, run_and_store},
    result_memo::ResultMemo,
    task_context::{ParentLink, TaskContext},
};
use crate::{Interrupted, NodeError, command::Export};

/// One execution of a call that [`TaskContext::anchor_call`] created.
///
/// It is for a library that runs a call inside layers of user code, such as middleware. Adding or removing a layer does
/// not change the keys of the durable tasks, interrupts and subgraphs in the call.
#[derive(Debug)]
#[must_use = "the call does nothing until it runs a future"]
pub struct AnchoredCall {
    link: ParentLink,
    /// `Some` if an error of the call is recorded.
    attempt_number: Option<u32>,
    saves_result: bool,
}

impl TaskContext {
    /// Creates a call that is identified by this context and `name`, even if the caller is in a nested durable task.
    ///
    /// Unlike with [`task`](Self::task), a repeated `name` is not an error. It is another attempt of the same call, as
    /// in a [retry scope](Self::retry_scope). `name` must not contain `#`, which is reserved for keyed tasks.
    ///
    /// ```
    /// # use superstep_core::{Runtime, block_on};
    /// let rt = Runtime::builder(()).build();
    /// let read_key = || async { rt.anchor_call("send").enter(async { Ok(rt.idempotency_key()) }).await };
    /// assert_eq!(block_on(read_key()).unwrap(), block_on(rt.task("layer", read_key())).unwrap());
    /// ```
    pub fn anchor_call(&self, name: &str) -> AnchoredCall {
        self.link_anchored_call(format_identity_key(self.call_key(), CallKind::DurableTask, 1, name))
    }

    /// Creates another attempt of the call that the caller is in. Use it with [`AnchoredCall::enter`], to repeat code
    /// whose durable tasks must keep their keys.
    pub fn reenter_call(&self) -> AnchoredCall {
        self.link_anchored_call(self.find_innermost().call_key().into())
    }

    /// Makes a run without a checkpointer retain the results of the durable tasks in the caller's context, so that a
    /// later attempt of an [anchored call](Self::anchor_call) does not repeat them.
    pub fn retain_results(&self) {
        let context = self.find_innermost();
        if !context.can_replay() {
            context.set_result_memo(&ResultMemo::default());
        }
    }

    /// The parent is the innermost context and not `self`, so that a pause reaches every layer around the call.
    fn link_anchored_call(&self, call_key: SmolStr) -> AnchoredCall {
        let link = self.find_innermost().link_call(CallKind::DurableTask, call_key.clone(), call_key);
        AnchoredCall { link, attempt_number: None, saves_result: false }
    }
}

impl AnchoredCall {
    /// Makes [`run`](Self::run) save the result, as a durable task does.
    pub fn save_result(self) -> Self {
        Self { saves_result: true, ..self }
    }

    /// Makes [`run`](Self::run) record an error or a cancellation that the caller continues after, as a durable task
    /// does. `attempt_number` counts the attempts of the call in this execution, from 1.
    pub fn record_failure(self, attempt_number: u32) -> Self {
        Self { attempt_number: Some(attempt_number), ..self }
    }

    /// Returns the result that an earlier execution saved, or else runs `future` in the call's context.
    ///
    /// # Errors
    ///
    /// The error of `future`, [`Interrupted`] if it paused, or an error if the result cannot be read or saved.
    pub async fn run<T>(self, future: impl Future<Output = Result<T, NodeError>>) -> Result<T, NodeError>
    where
        T: Serialize + DeserializeOwned,
    {
        let (mut call, context) = self.start_call().await?;
        let stored = context.find_record(context.call_key()).inspect_err(|_| call.end())?;
        let has_result = stored.is_some() || self.saves_result;
        let result = match stored {
            Some(stored) => decode_result(&stored),
            None if self.saves_result => run_and_store(&call, &context, future).await,
            None => run_unsaved(&self.link, &context, future).await,
        };
        if has_result && result.is_ok() {
            self.link.mark_effect();
        }
        end_call(call, &context, result)
    }

    /// Runs `future` in the call's context, without reading or saving a result.
    ///
    /// # Errors
    ///
    /// The error of `future`, or [`Interrupted`] if it paused.
    pub async fn enter<T>(self, future: impl Future<Output = Result<T, NodeError>>) -> Result<T, NodeError> {
        let (call, context) = self.start_call().await?;
        let result = run_unsaved(&self.link, &context, future).await;
        end_call(call, &context, result)
    }

    async fn start_call(&self) -> Result<(DurableCall, TaskContext), NodeError> {
        // No recorded failure covers the attempt `u32::MAX`, so a call that records none also replays none.
        let mut call = DurableCall::for_attempt(self.link.clone(), self.attempt_number.unwrap_or(u32::MAX));
        call.start().await?;
        if self.attempt_number.is_none() {
            call.end();
        }
        Ok((call, self.link.create_child_context()))
    }
}

async fn run_unsaved<T>(
    link: &ParentLink,
    context: &TaskContext,
    future: impl Future<Output = Result<T, NodeError>>,
) -> Result<(T, Vec<Export>), NodeError> {
    let result = context.scope(future).await;
    let exports = context.take_signals().map_err(|_| Interrupted)?;
    let value = result?;
    context.pass_failures_to(link);
    Ok((value, exports))
}
