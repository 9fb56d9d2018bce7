//! The decisions of the agent's loop, as synchronous functions of the state.
//!
//! Nothing in this module calls a model, a tool or a hook, or reads the runtime.

#[cfg(test)]
mod tests;

use std::{fmt::Display, ops::ControlFlow};

use serde::{Deserialize, Serialize};
use superstep_core::{END, NodeError};
use superstep_model::{FinishReason, Message, Messages, Role};

use super::{pending_writes::PendingWrites, structured_output::StructuredOutput};
use crate::{
    error::AgentError,
    history,
    middleware::Jump,
    state::{HasMessages, HasTurn},
    tool_node::ToolBatch,
    turn::{StopReason, Turn},
};

/// The steps that a jump to the model needs.
const STEPS_FOR_MODEL: u32 = 1;

/// The steps that a jump to the tools needs: one to run the calls, and one for the model to answer afterwards.
pub(super) const STEPS_FOR_TOOLS: u32 = 2;

/// The input of the `model` node.
///
/// The node cannot derive this from the state, in which a failed turn is indistinguishable from a running one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ModelStepInput {
    /// The run has received new input.
    #[serde(rename = "new_turn")]
    NewTurn,
    /// The node was reached from an earlier step of the same turn.
    #[serde(rename = "same_turn")]
    SameTurn,
}

/// The node that runs after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextNode {
    Model,
    Tools,
    End,
}

/// Why and with which text a turn ends.
#[derive(Debug, PartialEq)]
pub(super) struct TurnEnd {
    pub(super) reason: StopReason,
    /// The turn's final text, or `None` to use the text of the turn's last reply.
    pub(super) text: Option<String>,
}

/// Selects the node that runs after either of the agent's nodes.
///
/// This reads only the state, so it also routes correctly after `update_state_as` with the name of one of the nodes.
pub(super) fn select_next_node(state: &impl HasTurn) -> NextNode {
    if !history::find_open_calls(state.messages()).is_empty() {
        NextNode::Tools
    } else if state.turn().stop_reason.is_some() {
        NextNode::End
    } else {
        NextNode::Model
    }
}

/// Returns the turn that a run with new input works on.
///
/// If another agent has just handed the conversation off, `previous_turn` continues with its usage and call counts.
/// Otherwise a new turn starts at the latest user message.
pub(super) fn start_turn(previous_turn: Turn, messages: &Messages) -> Turn {
    let is_handoff =
        previous_turn.stop_reason == Some(StopReason::Handoff) && messages.last().is_some_and(history::is_result);
    if is_handoff {
        return Turn { stop_reason: None, text: String::new(), invalid_replies: None, ..previous_turn };
    }
    let user_message = messages.iter().rfind(|message| *message.role() == Role::User);
    Turn {
        user_message_id: user_message.map(|message| message.id().to_owned()),
        earlier_usage_by_model: previous_turn.thread_usage_by_model(),
        // Carried over so that `close_stale_calls` does not have to scan the earlier turns.
        last_reply_id: previous_turn.last_reply_id,
        ..Turn::default()
    }
}

/// Closes the calls that an earlier run left open, and the open calls of a conversation that was passed as input.
pub(super) fn close_stale_calls<S: HasTurn>(writes: &mut PendingWrites<S>) -> Result<(), NodeError> {
    let last_reply_id = writes.turn.last_reply_id.clone();
    let messages = writes.get_messages()?;
    let start_index = last_reply_id.and_then(|id| messages.position(&id)).unwrap_or(0);
    let edits = history::close_calls_as_unknown(messages, start_index);
    writes.edit_messages(edits);
    Ok(())
}

/// Fails if the model has sent more than `max_corrections` consecutive invalid replies.
pub(super) fn check_correction_limit(turn: &Turn, max_corrections: u32) -> Result<(), AgentError> {
    match &turn.invalid_replies {
        Some((count, error)) if *count > max_corrections => {
            Err(AgentError::InvalidReplies { replies: *count, problem: error.clone() })
        }
        _ => Ok(()),
    }
}

/// Appends `reply` to the conversation, and adds it to the turn's counts.
pub(super) fn record_reply<S: HasTurn>(writes: &mut PendingWrites<S>, reply: &Message) {
    writes.turn.model_calls = writes.turn.model_calls.saturating_add(1);
    writes.turn.last_reply_id = Some(reply.id().to_owned());
    writes.edit_messages(vec![reply.clone().into()]);
}

/// Decides where the agent continues after `reply`, and records the reply's call ids or structured output.
///
/// The result does not take the recursion limit into account.
pub(super) fn classify_reply<S: HasTurn>(
    writes: &mut PendingWrites<S>,
    reply: &Message,
    structured_output: Option<&StructuredOutput>,
) -> Jump {
    if reply.finish_reason() == Some(&FinishReason::Length) && reply.tool_calls().is_empty() {
        return Jump::End(StopReason::MaxTokens);
    }
    if let Some(structured_output) = structured_output
        && let Some(attempt) = structured_output.parse_reply(reply)
    {
        if let Some(feedback) = attempt.feedback {
            writes.edit_messages(vec![feedback.into()]);
        }
        return match attempt.output {
            Ok(output) => {
                writes.turn.update_invalid_replies(None);
                writes.turn.output = Some(output);
                Jump::End(StopReason::Answered)
            }
            Err(error) => {
                writes.turn.update_invalid_replies(Some(error));
                writes.turn.output = None;
                Jump::Model
            }
        };
    }
    if reply.tool_calls().is_empty() {
        return Jump::End(StopReason::Answered);
    }
    writes.turn.original_call_ids = reply.tool_calls().iter().map(|call| call.id.clone()).collect();
    Jump::Tools
}

/// Adds the results in `batch` to the counts of `turn`.
pub(super) fn record_tool_results<S: HasMessages>(turn: &mut Turn, batch: &ToolBatch<S>) {
    turn.original_call_ids.clear();
    turn.stop_reason = None;
    turn.update_invalid_replies(batch.validation_error.clone());
    for result in &batch.results {
        let call_count = turn.tool_calls.entry(result.name().unwrap_or_default().to_owned()).or_default();
        *call_count = call_count.saturating_add(1);
    }
}

/// Returns how the turn ends, if a tool in `batch` ended it, routed to `END` or handed off.
pub(super) fn find_turn_end<S: HasMessages>(batch: &ToolBatch<S>) -> Option<TurnEnd> {
    let final_result = batch.find_final_result();
    let reason = if batch.command.leaves_graph() {
        StopReason::Handoff
    } else if final_result.is_some() || batch.command.targets().any(|target| target == END) {
        StopReason::EndedByTool
    } else {
        return None;
    };
    let text = final_result.or(batch.results.last()).map(|result| result.text().to_owned());
    Some(TurnEnd { reason, text })
}

/// Prepares the state so that [`select_next_node`] follows `jump`.
///
/// Returns `Break` with a stop reason, and writes nothing, if `jump` ends the turn or needs more than
/// `remaining_steps`.
pub(super) fn prepare_next_step<S: HasTurn>(
    writes: &mut PendingWrites<S>,
    jump: Jump,
    remaining_steps: u32,
) -> Result<ControlFlow<StopReason>, NodeError> {
    let required_steps = match jump {
        Jump::End(reason) => return Ok(ControlFlow::Break(reason)),
        Jump::Model => STEPS_FOR_MODEL,
        Jump::Tools => STEPS_FOR_TOOLS,
    };
    if remaining_steps < required_steps {
        return Ok(ControlFlow::Break(StopReason::StepLimit));
    }
    if jump == Jump::Model {
        skip_open_calls(writes, "the model was asked again")?;
    }
    // These are already set if an `after_agent` hook is continuing a turn that had ended.
    writes.turn.stop_reason = None;
    writes.turn.text = String::new();
    writes.turn.output = None;
    Ok(ControlFlow::Continue(()))
}

/// Closes the open calls, and sets the turn's stop reason and final text.
pub(super) fn stop_turn<S: HasTurn>(writes: &mut PendingWrites<S>, turn_end: &TurnEnd) -> Result<(), NodeError> {
    skip_open_calls(writes, &turn_end.reason)?;
    let user_message_id = writes.turn.user_message_id.clone();
    let messages = writes.get_messages()?;
    let text = match &turn_end.text {
        Some(text) => text,
        None => find_last_reply_of_turn(messages, user_message_id.as_deref()).map_or("", Message::text),
    };
    writes.turn.text = text.to_owned();
    writes.turn.stop_reason = Some(turn_end.reason.clone());
    writes.turn.original_call_ids.clear();
    Ok(())
}

/// Returns the latest assistant message after the message with `user_message_id`, which started the turn.
fn find_last_reply_of_turn<'a>(messages: &'a Messages, user_message_id: Option<&str>) -> Option<&'a Message> {
    let mut turn_messages = messages.iter().rev().take_while(|message| Some(message.id()) != user_message_id);
    turn_messages.find(|message| history::is_reply(message))
}

/// Gives each open call of the latest reply an error result which states that it did not run, because of `reason`.
fn skip_open_calls<S: HasTurn>(writes: &mut PendingWrites<S>, reason: impl Display) -> Result<(), NodeError> {
    let messages = writes.get_messages()?;
    if let Some(reply_index) = history::find_last_reply_index(messages) {
        let edits = history::close_calls(messages, reply_index, &format!("This call did not run: {reason}."));
        writes.edit_messages(edits);
    }
    Ok(())
}
