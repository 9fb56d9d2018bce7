//! A chat model that follows the script in its first message.

use serde_json::json;
use superstep::{
    model::{ChatModel, ChatRequest, ChunkWriter, Message, ModelError, ToolCall},
    prebuilt::{AgentState, async_trait},
};

use super::values::Receipts;
use crate::program::{Script, ScriptedCall, ToolKind};

pub(super) const DELEGATE_TOOL: &str = "delegate";

/// Makes the calls of the script, and then answers with the receipts in their results.
pub(super) struct ScriptFollower;

#[async_trait]
impl ChatModel for ScriptFollower {
    fn name(&self) -> &str {
        "script-follower"
    }

    async fn generate(&self, request: &ChatRequest, _: &mut ChunkWriter) -> Result<Message, ModelError> {
        let messages = &request.messages;
        let script: Script = serde_json::from_str(messages[0].text()).expect("the first message is a script");
        let round = messages.iter().filter(|message| !message.tool_calls().is_empty()).count();
        let Some(calls) = script.get(round) else {
            let results = messages.iter().filter(|message| message.tool_call_id().is_some() && !message.is_error());
            let receipts: Vec<_> = results.map(Message::text).collect();
            return Ok(Message::assistant(format!("done {}", receipts.join(" "))));
        };
        let calls = calls.iter().enumerate().map(|(index, call)| create_call(call).with_id(format!("{round}-{index}")));
        Ok(Message::assistant("").with_tool_calls(calls))
    }
}

fn create_call(call: &ScriptedCall) -> ToolCall {
    match call {
        ScriptedCall::Tool { tool, body, effect } => {
            ToolCall::new(get_tool_name(*tool), json!({"body": body, "effect": effect}))
        }
        ScriptedCall::Delegate(script) => ToolCall::new(DELEGATE_TOOL, json!({"task": format_script(script)})),
    }
}

pub(super) fn get_tool_name(tool: ToolKind) -> &'static str {
    match tool {
        ToolKind::Plain => "plain",
        ToolKind::Guarded => "guarded",
        ToolKind::Retried => "retried",
    }
}

pub(super) fn format_script(script: &Script) -> String {
    serde_json::to_string(script).expect("a script contains no maps")
}

/// Returns the receipts in the answer of an agent.
pub(super) fn parse_receipts(state: &AgentState) -> Receipts {
    state.turn.partial_answer().split_whitespace().filter(|word| *word != "done").map(String::from).collect()
}
