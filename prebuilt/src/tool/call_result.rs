//! The serializable form of a tool's output.

use serde::{Deserialize, Serialize};
use superstep_core::{Command, State};
use superstep_model::{Message, ToolCall};

use super::output::ToolOutput;
use crate::{error::Fatal, stored_names::ENDS_TURN_KEY};

/// A [`ToolOutput`] converted for a graph with the state `S`. A durable task records a finished call in this form.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct ToolCallResult<S: State> {
    /// The result message to add to the conversation.
    #[serde(rename = "message")]
    pub(crate) message: Message,
    #[serde(rename = "command", with = "stored_command")]
    pub(crate) command: Command<S>,
    /// The node of the parent graph that the tool hands off to.
    #[serde(rename = "handoff")]
    pub(crate) handoff_target: Option<String>,
    /// Whether the call failed with an `InvalidCall` error, which counts towards `max_corrections`.
    #[serde(rename = "invalid")]
    pub(crate) is_invalid_call: bool,
}

impl<S: State> ToolCallResult<S> {
    /// Converts the `output` of `call`. Fails if the output updates a state type other than `S`.
    pub(crate) fn from_output(output: ToolOutput, call: &ToolCall) -> Result<Self, Fatal> {
        let command = output.to_command().map_err(|error| Fatal::new(format!("tool `{}`: {error}", call.name)))?;
        let mut message = if output.is_error {
            Message::tool_error(&call.id, output.content)
        } else {
            Message::tool(&call.id, output.content)
        };
        message = message.with_name(&call.name).with_artifact(output.artifact);
        if let Some(usage) = output.usage {
            message = message.with_usage(usage);
        }
        if output.ends_turn {
            message = message.with_metadata(ENDS_TURN_KEY, true);
        }
        Ok(Self { message, command, handoff_target: output.handoff_target, is_invalid_call: false })
    }

    pub(crate) fn into_output(self) -> ToolOutput {
        let output = ToolOutput {
            content: self.message.content().clone(),
            is_error: self.message.is_error(),
            artifact: self.message.artifact().cloned(),
            usage: self.message.usage(),
            ends_turn: self.message.metadata(ENDS_TURN_KEY).is_some(),
            handoff_target: self.handoff_target,
            commands: Vec::new(),
        };
        output.command(self.command)
    }
}

/// Serializes a command as the byte string that `Command::encode` returns.
mod stored_command {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use superstep_core::{Command, State};

    pub(super) fn serialize<S: State, Ser: Serializer>(
        command: &Command<S>,
        serializer: Ser,
    ) -> Result<Ser::Ok, Ser::Error> {
        serializer.serialize_bytes(&command.encode().map_err(ser::Error::custom)?)
    }

    pub(super) fn deserialize<'de, S: State, D: Deserializer<'de>>(deserializer: D) -> Result<Command<S>, D::Error> {
        Command::decode(&Bytes::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
