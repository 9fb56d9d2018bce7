//! Assembles tool calls from streamed deltas.
//!
//! Servers disagree on how to mark the start of a new call: they may omit or reuse the index or the id, repeat the tool
//! name in every delta, or repeat a whole call after its deltas.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{Block, ToolCall, providers::reply::Reply};

/// One streamed increment of a tool call. An empty string represents a field that the server omitted.
#[derive(Clone, Copy)]
pub(super) struct CallDelta<'a> {
    pub(super) index: Option<i64>,
    pub(super) id: &'a str,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) signature: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct CallAssembler {
    calls: Vec<StartedCall>,
    /// For each index that the server has used, the position in `calls` of the latest call with that index.
    latest_by_index: HashMap<i64, usize>,
    /// For each id that the server has used, the position in `calls` of the latest call with that id.
    latest_by_id: HashMap<String, usize>,
    /// The position of the previous delta's call, if that delta had a name but no arguments. Such a delta may repeat
    /// the name or start a second call of the same tool, and only the next delta shows which.
    name_only_position: Option<usize>,
}

struct StartedCall {
    /// The id that the server sent. Unlike the id in the reply, it may be empty or shared with another call.
    server_id: String,
    block_index: usize,
}

impl StartedCall {
    fn get_call<'a>(&self, reply: &'a Reply) -> Option<&'a ToolCall> {
        if let Block::ToolCall(call) = &reply.blocks[self.block_index] { Some(call) } else { None }
    }
}

impl CallAssembler {
    /// Appends `delta` to the call that it continues, or starts a new call.
    pub(super) fn add_delta(&mut self, mut delta: CallDelta<'_>, reply: &mut Reply) {
        let position = if let Some(position) = self.find_repeated_call(&delta, reply) {
            delta.arguments = "";
            position
        } else if let Some(position) = self.find_continued_call(&delta, reply) {
            position
        } else if delta.id.is_empty() && delta.name.is_empty() && delta.arguments.is_empty() {
            return;
        } else {
            self.start_call(&delta, reply)
        };
        self.name_only_position = (!delta.name.is_empty() && delta.arguments.is_empty()).then_some(position);
        if let Some(index) = delta.index {
            self.latest_by_index.insert(index, position);
        }

        let block_index = self.calls[position].block_index;
        if let Block::ToolCall(call) = &mut reply.blocks[block_index] {
            if call.name.is_empty() {
                delta.name.clone_into(&mut call.name);
            }
            if call.signature.is_none() {
                call.signature = delta.signature.map(str::to_owned);
            }
        }
        reply.append(block_index, delta.arguments);
    }

    pub(super) fn is_last_call_incomplete(&self, reply: &Reply) -> bool {
        self.calls
            .last()
            .and_then(|started| started.get_call(reply))
            .is_some_and(|call| !is_complete_json(&call.arguments))
    }

    /// Truncates arguments that were sent twice in fragments, which is recognizable only when they are complete.
    pub(super) fn remove_repeated_arguments(self, reply: &mut Reply) {
        for started in &self.calls {
            if let Block::ToolCall(call) = &mut reply.blocks[started.block_index]
                && let Some((first, second)) = call.arguments.split_at_checked(call.arguments.len() / 2)
                && first == second
                && is_complete_json(first)
            {
                call.arguments.truncate(first.len());
            }
        }
    }

    /// Adds an empty call and returns its position.
    fn start_call(&mut self, delta: &CallDelta<'_>, reply: &mut Reply) -> usize {
        let (mut server_id, mut name) = (delta.id.to_owned(), delta.name.to_owned());
        // The previous delta turns out to have been the start of this call.
        if let Some(previous) = self.name_only_position.map(|position| &self.calls[position])
            && let Some(previous_call) = previous.get_call(reply)
            && name.is_empty()
            && (server_id.is_empty() || server_id == previous.server_id)
        {
            server_id.clone_from(&previous.server_id);
            name.clone_from(&previous_call.name);
        }
        let position = self.calls.len();
        if !server_id.is_empty() {
            self.latest_by_id.insert(server_id.clone(), position);
        }
        let block_index = reply.start_call(&server_id, &name);
        self.calls.push(StartedCall { server_id, block_index });
        position
    }

    /// Returns the position of the call that `delta` refers to by its index and id, or else of the latest call.
    fn find_addressed_call(&self, delta: &CallDelta<'_>) -> Option<usize> {
        let latest = match delta.index {
            Some(index) if let Some(position) = self.latest_by_index.get(&index) => *position,
            Some(_) if !delta.id.is_empty() || !delta.name.is_empty() => return None,
            _ => self.calls.len().checked_sub(1)?,
        };
        match self.latest_by_id.get(delta.id) {
            Some(position) if self.calls[latest].server_id != delta.id => Some(*position),
            _ => Some(latest),
        }
    }

    /// Returns the position of the complete call that `delta` repeats as a whole.
    fn find_repeated_call(&self, delta: &CallDelta<'_>, reply: &Reply) -> Option<usize> {
        let position = self.find_addressed_call(delta)?;
        let started = &self.calls[position];
        let call = started.get_call(reply)?;
        // From a server that sends no ids, the same name and arguments are a second call.
        let has_same_id = !started.server_id.is_empty() && (delta.id.is_empty() || delta.id == started.server_id);
        let has_same_name = delta.name.is_empty() || delta.name == call.name;
        (has_same_id && has_same_name && is_same_json(delta.arguments, &call.arguments)).then_some(position)
    }

    /// Returns the position of the call that `delta` continues, or `None` if it starts a new call.
    fn find_continued_call(&self, delta: &CallDelta<'_>, reply: &Reply) -> Option<usize> {
        let position = self.find_addressed_call(delta)?;
        let started = &self.calls[position];
        let call = started.get_call(reply)?;

        let both_have_names = !delta.name.is_empty() && !call.name.is_empty();
        let has_different_id = !delta.id.is_empty() && delta.id != started.server_id;
        if both_have_names && (delta.name != call.name || has_different_id) {
            return None;
        }
        // A server may repeat the name in every delta. A second call of the same tool is then recognizable only by a
        // new JSON object that starts after the previous arguments are complete.
        let starts_new_object = delta.arguments.trim_start().starts_with('{') && is_complete_json(&call.arguments);
        if starts_new_object && (both_have_names || self.name_only_position == Some(position)) {
            return None;
        }
        Some(position)
    }
}

/// Returns `true` if `text` is a complete JSON object.
fn is_complete_json(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Returns `true` if both texts are the same JSON object. A gateway may serialize a repetition differently.
fn is_same_json(left: &str, right: &str) -> bool {
    let parse = |text| serde_json::from_str::<Value>(text).ok();
    is_complete_json(left)
        && is_complete_json(right)
        && (left == right || parse(left).is_some_and(|value| Some(value) == parse(right)))
}
