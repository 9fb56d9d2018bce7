//! Maintains the invariant that each tool call in a conversation is directly followed by its result.
//!
//! These functions read only the end of the conversation, so their cost does not grow with its length.

use std::collections::{HashMap, HashSet};

use superstep_core::Edit;
use superstep_model::{Message, Messages, Role, ToolCall};

use crate::stored_names::LEFT_OVER_KEY;

const OUTCOME_UNKNOWN: &str =
    "Outcome unknown: the run ended before this call had a result. It may or may not have taken effect.";

/// Returns the edits that add an "outcome unknown" result for each open call of the latest assistant message.
///
/// A run that is cancelled or fails while a tool is running leaves calls without results, and providers reject a
/// conversation that contains such calls. An agent applies these edits itself. In a graph of your own, apply them
/// before calling the model.
///
/// ```
/// use superstep_core::State;
/// use superstep_model::{Message, MessagesState, ToolCall};
/// use superstep_prebuilt::close_open_calls;
///
/// let mut chat = MessagesState { messages: [ToolCall::raw("pay", "").into(), Message::user("Well?")].into() };
/// chat.apply(MessagesState::update().messages(close_open_calls(&chat.messages)), None)?;
///
/// assert!(chat.messages[1].text().starts_with("Outcome unknown"));
/// assert_eq!(chat.messages[2].text(), "Well?");
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
pub fn close_open_calls(messages: &Messages) -> Vec<Edit<Message>> {
    close_calls_as_unknown(messages, find_last_reply_index(messages).unwrap_or(0))
}

/// Returns the edits that add an "outcome unknown" result for each open call at `start_index` or later.
pub(crate) fn close_calls_as_unknown(messages: &Messages, start_index: usize) -> Vec<Edit<Message>> {
    close_calls(messages, start_index, OUTCOME_UNKNOWN)
}

/// Returns the edits that restore the invariant for the messages at `start_index` or later.
///
/// Each result is moved directly after its reply, and each open call gets an error result with `error_text`.
pub(crate) fn close_calls(messages: &Messages, start_index: usize, error_text: &str) -> Vec<Edit<Message>> {
    let tail: Vec<&Message> = messages.iter().skip(start_index).collect();
    let mut repaired_tail = Vec::with_capacity(tail.len());
    // Each chunk is a reply and the messages up to the next reply. Only the first chunk can start with another role.
    for chunk in tail.chunk_by(|_, next| !is_reply(next)) {
        let (first_message, following_messages) = (chunk[0], &chunk[1..]);
        if !is_left_over(first_message) {
            repaired_tail.push(first_message.clone());
        }
        repaired_tail.extend(collect_results(first_message, following_messages, error_text));
        for &message in following_messages {
            if !is_result(message) {
                repaired_tail.push(message.clone());
            }
        }
    }

    // `Edit` cannot insert, so every message from the first difference on is removed and then appended in order.
    let unchanged_count = tail.iter().zip(&repaired_tail).take_while(|(old, new)| old.id() == new.id()).count();
    let removals = tail[unchanged_count..].iter().rev().map(|message| Edit::remove(message.id()));
    let appends = repaired_tail.drain(unchanged_count..).map(Edit::Put);
    removals.chain(appends).collect()
}

/// Returns the results in `following_messages`, completed so that each call of `reply` has one.
///
/// A left-over result is dropped if a state edit has since removed its call or added another result for it.
fn collect_results(reply: &Message, following_messages: &[&Message], error_text: &str) -> Vec<Message> {
    let mut results = Vec::new();
    let mut left_over_results = Vec::new();
    for &message in following_messages {
        if is_left_over(message) {
            left_over_results.push(message);
        } else if is_result(message) {
            results.push(message.clone());
        }
    }

    let has_left_over_results = !left_over_results.is_empty();
    for call in find_calls_without_result(reply, results.iter()) {
        let result = match left_over_results.iter().position(|result| is_result_of(result, call)) {
            Some(index) => left_over_results.remove(index).clone(),
            None => create_error_result(call, error_text),
        };
        results.push(result);
    }
    if has_left_over_results {
        results.sort_by_key(|result| reply.tool_calls().iter().position(|call| is_result_of(result, call)));
    }
    results
}

/// Returns the index of the latest assistant message.
pub(crate) fn find_last_reply_index(messages: &Messages) -> Option<usize> {
    messages.iter().rposition(is_reply)
}

/// Returns the calls of the latest assistant message that have no result.
pub(crate) fn find_open_calls(messages: &Messages) -> Vec<&ToolCall> {
    let Some(reply_index) = find_last_reply_index(messages) else { return Vec::new() };
    find_calls_without_result(&messages[reply_index], messages.iter().skip(reply_index + 1))
}

/// Returns the calls of `reply` that have no result in `following_messages`.
///
/// Each result counts for one call only, even if several calls share an id.
fn find_calls_without_result<'a, 'b>(
    reply: &'a Message,
    following_messages: impl Iterator<Item = &'b Message>,
) -> Vec<&'a ToolCall> {
    let mut result_counts = HashMap::<&str, usize>::new();
    for call_id in following_messages.filter_map(Message::tool_call_id) {
        *result_counts.entry(call_id).or_default() += 1;
    }
    let mut open_calls = Vec::new();
    for call in reply.tool_calls() {
        match result_counts.get_mut(call.id.as_str()) {
            Some(count) if *count > 0 => *count -= 1,
            _ => open_calls.push(call),
        }
    }
    open_calls
}

pub(crate) fn is_reply(message: &Message) -> bool {
    *message.role() == Role::Assistant
}

pub(crate) fn is_result(message: &Message) -> bool {
    *message.role() == Role::Tool
}

fn is_result_of(result: &Message, call: &ToolCall) -> bool {
    result.tool_call_id() == Some(&call.id)
}

fn is_left_over(message: &Message) -> bool {
    is_result(message) && message.metadata(LEFT_OVER_KEY).is_some()
}

pub(crate) fn create_error_result(call: &ToolCall, error_text: &str) -> Message {
    Message::tool_error(&call.id, error_text).with_name(&call.name)
}

/// Gives `reply` a new id if `messages` already contains its id, as happens when a middleware returns a cached reply.
///
/// With the same id, the reply would replace the earlier message instead of being appended.
pub(crate) fn ensure_unique_message_id(reply: Message, messages: &Messages) -> Message {
    match messages.position(reply.id()) {
        Some(_) => reply.with_id(Message::assistant("").id()),
        None => reply,
    }
}

/// Adds a suffix to each call id that is repeated within `reply`.
///
/// Some model servers generate duplicate ids, but none accepts them in a later request.
pub(crate) fn ensure_unique_call_ids(reply: Message) -> Message {
    if !has_duplicate_ids(reply.tool_calls()) {
        return reply;
    }
    let mut used_ids = HashSet::new();
    let mut calls = reply.tool_calls().to_vec();
    for (index, call) in calls.iter_mut().enumerate() {
        while !used_ids.insert(call.id.clone()) {
            call.id = format!("{}_{index}", call.id);
        }
    }
    reply.with_tool_calls(calls)
}

fn has_duplicate_ids(calls: &[ToolCall]) -> bool {
    // The length check saves an allocation for the common reply with one call.
    calls.len() > 1 && calls.iter().map(|call| &call.id).collect::<HashSet<_>>().len() < calls.len()
}

#[cfg(test)]
mod tests {
    use superstep_core::State;
    use superstep_model::MessagesState;

    use super::*;

    fn create_reply(call_ids: &[&str]) -> Message {
        Message::assistant("reply").with_tool_calls(call_ids.iter().map(|id| ToolCall::raw("pay", "").with_id(*id)))
    }

    fn create_result(call_id: &str) -> Message {
        Message::tool(call_id, call_id)
    }

    fn create_left_over_result(call_id: &str) -> Message {
        Message::tool(call_id, format!("left over {call_id}")).with_metadata(LEFT_OVER_KEY, true)
    }

    #[test]
    fn close_calls_puts_one_result_after_each_call() {
        for (messages, expected) in [
            (vec![], &[][..]),
            (vec![create_reply(&["a"]), create_result("a")], &["reply", "a"]),
            (vec![create_reply(&["a", "b"]), create_result("a")], &["reply", "a", "closed"]),
            (vec![create_reply(&["a"]), Message::user("user"), create_result("a")], &["reply", "a", "user"]),
            (vec![create_reply(&["a"]), create_reply(&["b"])], &["reply", "closed", "reply", "closed"]),
            (vec![create_reply(&["a", "a"]), create_result("a")], &["reply", "a", "closed"]),
            (vec![create_reply(&["a", "b"]), create_left_over_result("b")], &["reply", "closed", "left over b"]),
            (vec![create_reply(&["a"]), create_result("a"), create_left_over_result("a")], &["reply", "a"]),
            (vec![create_reply(&[]), create_left_over_result("a")], &["reply"]),
            (vec![create_left_over_result("a"), Message::user("user")], &["user"]),
        ] {
            let mut state = MessagesState { messages: messages.into_iter().collect() };
            state.apply(MessagesState::update().messages(close_calls(&state.messages, 0, "closed")), None).unwrap();

            assert_eq!(state.messages.iter().map(Message::text).collect::<Vec<_>>(), expected);
            assert!(close_calls(&state.messages, 0, "closed").is_empty(), "a valid conversation needs no edit");
        }
    }

    #[test]
    fn ensure_unique_call_ids_renames_only_duplicates() {
        for (call_ids, expected) in [
            (&["a", "b"][..], &["a", "b"][..]),
            (&["a", "a"], &["a", "a_1"]),
            (&["a", "a_2", "a"], &["a", "a_2", "a_2_2"]),
        ] {
            let reply = ensure_unique_call_ids(create_reply(call_ids));
            assert_eq!(reply.tool_calls().iter().map(|call| call.id.as_str()).collect::<Vec<_>>(), expected);
        }
    }
}
