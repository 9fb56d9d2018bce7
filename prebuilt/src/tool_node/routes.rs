//! Routing conditions for a graph that contains a tool node.

use superstep_core::{END, Runtime};

use crate::{
    history::{find_last_reply_index, find_open_calls},
    state::HasMessages,
    stored_names::{ENDS_TURN_KEY, TOOLS},
};

/// A route to add after a model node. Returns [`TOOLS`] if the latest reply has open calls, and [`END`] otherwise.
pub fn tools_condition<S: HasMessages, C>(state: &S, _: &Runtime<C>) -> &'static str {
    if find_open_calls(state.messages()).is_empty() { END } else { TOOLS }
}

/// Returns whether a result of the latest reply [ends the turn](crate::ToolOutput::end_turn).
///
/// Use it in the route after a [`ToolNode`](crate::ToolNode).
pub fn ended_by_tool(state: &impl HasMessages) -> bool {
    let messages = state.messages();
    let Some(reply_index) = find_last_reply_index(messages) else { return false };
    messages.iter().skip(reply_index).any(|message| message.metadata(ENDS_TURN_KEY).is_some())
}
