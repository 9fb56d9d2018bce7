//! The default state of an agent, and the traits and macros for user-defined states.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superstep_core::{Edit, State, state::Reduced};
use superstep_model::{Message, Messages, MessagesState, Usage};

use crate::{stored_names::INTERNAL_METADATA_KEYS, turn::Turn};

/// The default state of an agent. To add fields, define your own state with [`agent_state!`](crate::agent_state).
///
/// Its update type converts from a string (as a user message), from a message and from a list of messages, so each of
/// those can be passed as an agent's input.
#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentState {
    /// The conversation so far.
    #[reduce(by_id)]
    pub messages: Messages,
    /// The latest turn. If several agents run in parallel on this state, the last one in task order sets it.
    #[reduce(custom = ReplaceTurn)]
    pub turn: Turn,
}

/// Unlike the default reducer, this accepts writes from several tasks in one step.
#[derive(Debug)]
pub struct ReplaceTurn;

impl superstep_core::Reducer<Turn> for ReplaceTurn {
    type Input = Turn;

    const IS_REPLAY_SAFE: bool = true;

    fn reduce(turn: &mut Turn, new_turn: Turn) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        *turn = new_turn;
        Ok(())
    }
}

/// A state that contains a conversation. A [`ToolNode`](crate::ToolNode) requires one.
///
/// Implement it with [`messages_state!`](crate::messages_state).
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not implement `HasMessages`",
    note = "add the field `#[reduce(by_id)] messages: Messages`, and write `messages_state!({Self});` after the struct"
)]
pub trait HasMessages: State {
    /// Returns the conversation.
    fn messages(&self) -> &Messages;

    /// Returns an update that applies `edits` to the conversation.
    fn edit_messages(edits: Vec<Edit<Message>>) -> Self::Update;

    /// Returns the sum of the token usage of every message in the conversation. [`Turn::usage`] also counts the replies
    /// that did not become messages.
    fn total_usage(&self) -> Usage {
        self.messages().iter().filter_map(Message::usage).sum()
    }
}

/// A state that an agent can run on. Implement it with [`agent_state!`](crate::agent_state).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent's state",
    note = "add the fields `#[reduce(by_id)] messages: Messages` and `turn: Turn`, \
            and write `agent_state!({Self});` after the struct"
)]
pub trait HasTurn: HasMessages {
    /// Returns the latest turn.
    fn turn(&self) -> &Turn;

    /// Returns `update`, extended to replace the state's turn with `turn`.
    fn set_turn(update: Self::Update, turn: Turn) -> Self::Update;
}

/// Removes the metadata that controls the agent from each message in `write`.
///
/// It is not an error, because a client may send back the messages that it has received.
pub fn remove_internal_metadata(write: &mut Reduced<Messages, Vec<Edit<Message>>>) {
    let sanitize_message =
        |message: &Message| INTERNAL_METADATA_KEYS.into_iter().fold(message.clone(), Message::without_metadata);
    let (overwrite, inputs) = write.parts_mut();
    if let Some(messages) = overwrite {
        *messages = messages.iter().map(sanitize_message).collect();
    }
    for edit in inputs.iter_mut().flatten() {
        if let Edit::Put(message) = edit {
            *message = sanitize_message(message);
        }
    }
}

/// Implements [`HasMessages`] and [`HasTurn`] for a state that has the fields `messages` and `turn`.
///
/// It also implements `From` for the state's update type, so that a string, a message or a list of messages can be
/// passed as the agent's input, and [`RestrictJsonInput`](superstep_core::state::RestrictJsonInput), so that the clients
/// of a JSON API cannot write `turn` or the agent's message metadata.
///
/// ```
/// use superstep_core::State;
/// use superstep_model::{Messages, ScriptedModel};
/// use superstep_prebuilt::{Turn, agent_state, create_react_agent};
///
/// #[derive(State, Clone, Default)]
/// struct Shop {
///     #[reduce(by_id)]
///     messages: Messages,
///     turn: Turn,
///     #[reduce(sum)]
///     visits: u32,
/// }
/// agent_state!(Shop);
///
/// let agent = create_react_agent(ScriptedModel::new(["Welcome!"]), [])
///     .state::<Shop>()
///     .before_agent(|_, _| async { Ok(Shop::update().visits(1)) })
///     .compile()?;
///
/// assert_eq!(agent.invoke_blocking("hi", ())?.finished()?.visits, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[macro_export]
macro_rules! agent_state {
    ($state:ident) => {
        $crate::messages_state!($state);

        const _: () = {
            use ::std::{convert::{From, Into}, string::String, vec::Vec};

            // The update type is named directly, because a `From` impl for the projection `<S as State>::Update` would
            // conflict with the `From` impls of every dependent crate.
            $crate::__private::paste! { type __Update = [<$state Update>]; }
            type __Message = $crate::__private::Message;

            impl $crate::HasTurn for $state {
                fn turn(&self) -> &$crate::Turn {
                    &self.turn
                }

                fn set_turn(update: __Update, turn: $crate::Turn) -> __Update {
                    update.turn(turn)
                }
            }

            impl $crate::__private::RestrictJsonInput for $state {
                const READ_ONLY_FIELDS: &'static [&'static str] = &["turn"];

                fn sanitize_update(update: &mut __Update) {
                    $crate::__private::remove_internal_metadata(&mut update.messages);
                }
            }

            $crate::agent_state!(@input [] &str, |text| [text]);
            $crate::agent_state!(@input [] String, |text| [text]);
            $crate::agent_state!(@input [] __Message, |message| [message]);
            $crate::agent_state!(@input [M: Into<__Message>] Vec<M>, |messages| messages);
            $crate::agent_state!(@input [M: Into<__Message>, const N: usize] [M; N], |messages| messages);
        };
    };
    (@input [$($generics:tt)*] $input:ty, |$value:ident| $messages:expr) => {
        impl<$($generics)*> From<$input> for __Update {
            fn from($value: $input) -> Self {
                Self::default().messages($messages.into_iter().map(Into::<__Message>::into))
            }
        }
    };
}

/// Implements [`HasMessages`] for a state that has the field `#[reduce(by_id)] messages: Messages`.
#[macro_export]
macro_rules! messages_state {
    ($state:ty) => {
        impl $crate::HasMessages for $state {
            fn messages(&self) -> &$crate::__private::Messages {
                &self.messages
            }

            fn edit_messages(
                edits: ::std::vec::Vec<$crate::__private::Edit<$crate::__private::Message>>,
            ) -> <Self as $crate::__private::State>::Update {
                <Self as $crate::__private::State>::update().messages(edits)
            }
        }
    };
}

agent_state!(AgentState);
messages_state!(MessagesState);
