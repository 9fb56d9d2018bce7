//! Runs the open calls of one reply in parallel, and merges their results.

use std::{collections::HashSet, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream};
use superstep_core::{Command, Edit, NodeError, Runtime, spawn};
use superstep_model::{Message, Messages, UsageMeter};

use super::call::{run_call, run_call_with_fallback};
use crate::{
    history::{find_open_calls, is_result},
    middleware::{MiddlewareChain, ToolRequest},
    state::HasMessages,
    stored_names::{ENDS_TURN_KEY, format_call_task_name},
    tool::{ToolCallResult, limit_batch_size},
};

/// The merged results of the open calls of one reply.
pub(crate) struct ToolBatch<S: HasMessages> {
    /// The result messages, in the order of the calls.
    pub(crate) results: Vec<Message>,
    /// The state updates and the routing that the tools returned.
    pub(crate) command: Command<S>,
    /// The error message of the first invalid call.
    pub(crate) validation_error: Option<String>,
}

impl<S: HasMessages> ToolBatch<S> {
    /// Runs the open calls of the latest reply in `state`, each as a durable task.
    ///
    /// `original_call_ids` are the ids of the calls as the model sent them, or empty if they are unknown. They keep the
    /// task name of a call the same when a state edit removes another call or adds a result for it.
    pub(crate) async fn run_open_calls<C: 'static>(
        chain: &Arc<MiddlewareChain<S, C>>,
        state: &Arc<S>,
        runtime: &Runtime<C>,
        step_meter: &UsageMeter,
        original_call_ids: &[String],
    ) -> Result<Self, NodeError> {
        let calls = find_open_calls(state.messages());
        // If nothing can interrupt or fail after the only call, the step's commit records it without a durable task.
        if let [call] = calls[..]
            && original_call_ids.len() == 1
            && !chain.acts_after_calls
        {
            let call_future = run_call(chain.clone(), ToolRequest::new(call, state, runtime), step_meter);
            let result = if chain.uses_anchored_calls(runtime) {
                runtime.anchor_call(&format_call_task_name(0, call)).run(Box::pin(call_future)).await?
            } else {
                call_future.await?
            };
            return Ok(Self::merge_results([result]));
        }

        let mut futures = Vec::with_capacity(calls.len());
        let mut task_names = HashSet::new();
        for (index, call) in calls.into_iter().enumerate() {
            let original_index = original_call_ids.iter().position(|id| *id == call.id).unwrap_or(index);
            let mut task_name = format_call_task_name(original_index, call);
            // A state edit can add a call that has the index and the arguments of another one.
            while !runtime.has_positional_calls() && !task_names.insert(task_name.clone()) {
                task_name.push('+');
            }
            let request = ToolRequest::new(call, state, runtime);
            let call_future = Box::pin(run_call_with_fallback(chain.clone(), request));
            let durable_task = if runtime.has_positional_calls() {
                runtime.task(&task_name, call_future).left_future()
            } else {
                runtime.anchor_call(&task_name).save_result().run(call_future).right_future()
            };
            futures.push(async move { (index, spawn(durable_task).await) });
        }
        // Wait for every call before returning an error, so that the results of the other calls are recorded.
        let max_concurrency = runtime.config().max_concurrency().unwrap_or(usize::MAX).max(1);
        let mut join_results: Vec<_> = stream::iter(futures).buffer_unordered(max_concurrency).collect().await;
        join_results.sort_unstable_by_key(|(index, _)| *index);

        let mut results = Vec::with_capacity(join_results.len());
        for (_, join_result) in join_results {
            results.push(join_result??);
        }
        if runtime.has_checkpointer() {
            limit_batch_size(&mut results);
        }
        Ok(Self::merge_results(results))
    }

    /// Merges `call_results`, which are in the order of the calls. Only the first handoff takes effect.
    pub(crate) fn merge_results(call_results: impl IntoIterator<Item = ToolCallResult<S>>) -> Self {
        let mut batch = Self { results: Vec::new(), command: Command::new(), validation_error: None };
        let mut first_target = None;
        for ToolCallResult { mut message, command, handoff_target, is_invalid_call } in call_results {
            if let Some(target) = handoff_target {
                match &first_target {
                    None => first_target = Some(target),
                    Some(first_target) if *first_target == target => {}
                    Some(first_target) => {
                        message =
                            message.with_content(format!("Not handed to {target}: the work went to {first_target}."));
                    }
                }
            }
            if is_invalid_call && batch.validation_error.is_none() {
                batch.validation_error = Some(message.text().to_owned());
            }
            batch.command = batch.command.and(command);
            batch.results.push(message);
        }
        batch.command = batch.command.goto_parent(first_target);
        batch
    }

    /// Returns the first result that ends the turn.
    pub(crate) fn find_final_result(&self) -> Option<&Message> {
        self.results.iter().find(|result| result.metadata(ENDS_TURN_KEY).is_some())
    }

    /// Returns a command that appends the results to `messages` and then applies the tools' commands.
    ///
    /// A state edit may have appended other messages while the calls were waiting. Those are moved after the results,
    /// because results must directly follow their reply.
    pub(crate) fn into_command(self, messages: &Messages) -> Command<S> {
        // The messages to move, newest first.
        let mut trailing_messages = Vec::new();
        if !self.results.is_empty() {
            let is_trailing = |message: &&Message| !is_result(message) && message.tool_calls().is_empty();
            trailing_messages.extend(messages.iter().rev().take_while(is_trailing));
        }
        let mut edits = Vec::with_capacity(self.results.len() + 2 * trailing_messages.len());
        edits.extend(trailing_messages.iter().map(|message| Edit::remove(message.id())));
        edits.extend(self.results.into_iter().map(Edit::Put));
        edits.extend(trailing_messages.into_iter().rev().cloned().map(Edit::Put));
        Command::new().update(S::edit_messages(edits)).and(self.command)
    }
}
