//! The chunks of a streamed reply.

use serde::Serialize;
use smol_str::SmolStr;

use crate::Message;

/// One increment of a streamed reply. It serializes as `{"message_id": …, "type": "text", "data": …}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MessageChunk {
    #[serde(rename = "message_id")]
    pub(super) message_id: SmolStr,
    #[serde(flatten)]
    pub(super) delta: Delta,
}

impl MessageChunk {
    /// Creates the chunk that streams the tool message `result`.
    pub fn from_tool_result(result: Message) -> Self {
        Self { message_id: result.id().into(), delta: Delta::ToolResult(result) }
    }

    /// Returns the id of the finished message. Use it to separate the chunks of concurrent replies.
    pub fn message_id(&self) -> &str {
        &self.message_id
    }

    /// Returns the content of this chunk.
    pub fn delta(&self) -> &Delta {
        &self.delta
    }

    /// Returns the text of a [`Delta::Text`] chunk, or `None` for any other kind of chunk.
    pub fn text(&self) -> Option<&str> {
        match &self.delta {
            Delta::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// The content of a [`MessageChunk`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Delta {
    /// Text to append to the reply.
    #[serde(rename = "text")]
    Text(String),
    /// Text to append to the model's reasoning.
    #[serde(rename = "reasoning")]
    Reasoning(String),
    /// The start or the continuation of a tool call.
    #[serde(rename = "tool_call")]
    ToolCall {
        /// The call's id.
        #[serde(rename = "id")]
        id: String,
        /// The tool's name.
        #[serde(rename = "name")]
        name: String,
        /// Text to append to the call's arguments.
        #[serde(rename = "arguments")]
        arguments: String,
    },
    /// The complete reply, including its usage and finish reason. This is the last chunk, and is sent only if the call
    /// succeeds.
    #[serde(rename = "done")]
    Done(Message),
    /// The complete result of a tool call. Only a run's `messages` stream has these chunks.
    #[serde(rename = "tool_result")]
    ToolResult(Message),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Clients parse this JSON, so never edit the expected values.
    #[test]
    fn chunks_match_golden_json() {
        let call = Delta::ToolCall { id: "c".into(), name: "add".into(), arguments: "{".into() };
        let done = Delta::Done(Message::assistant("a").with_id("m"));
        let result = Delta::ToolResult(Message::tool("c", "3").with_id("m"));
        for delta in [Delta::Text("a".into()), Delta::Reasoning("b".into()), call, done, result] {
            let (tag, data) = match delta {
                Delta::Text(_) => ("text", json!("a")),
                Delta::Reasoning(_) => ("reasoning", json!("b")),
                Delta::ToolCall { .. } => ("tool_call", json!({"id": "c", "name": "add", "arguments": "{"})),
                Delta::Done(_) => ("done", json!({"id": "m", "role": "assistant", "content": "a"})),
                Delta::ToolResult(_) => {
                    ("tool_result", json!({"id": "m", "role": "tool", "content": "3", "tool_call_id": "c"}))
                }
            };
            let chunk = MessageChunk { message_id: "m".into(), delta };
            assert_eq!(json!(chunk), json!({"message_id": "m", "type": tag, "data": data}));
        }
    }
}
