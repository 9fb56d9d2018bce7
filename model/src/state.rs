//! Graph state that holds a conversation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superstep_core::{Keyed, KeyedList, State};

use crate::Message;

/// The messages of a conversation, keyed by id. Clones share their storage, and the cost of appending a message does
/// not depend on the length of the list.
///
/// In a state type, annotate the field with `#[reduce(by_id)]`. An update then appends each message, or replaces the
/// existing message with the same id. An [`Edit`](superstep_core::Edit) can also remove a message or clear the list.
pub type Messages = KeyedList<Message>;

impl Keyed for Message {
    fn key(&self) -> &str {
        self.id()
    }
}

/// The state of a graph that keeps only a conversation.
///
/// ```
/// use superstep_core::State;
/// use superstep_model::MessagesState;
///
/// let mut chat = MessagesState::default();
/// chat.apply(MessagesState::update().messages([("user", "hi"), ("ai", "Hello!")]), None)?;
///
/// assert_eq!(chat.messages[1].to_string(), "assistant: Hello!");
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MessagesState {
    /// The conversation so far.
    #[reduce(by_id)]
    pub messages: Messages,
}
