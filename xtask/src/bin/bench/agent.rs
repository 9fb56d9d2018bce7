//! The agent workload.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use superstep::{
    model::{ChatModel, ChatRequest, ChunkWriter, Message, ModelError, ToolCall, async_trait},
    prebuilt::{create_react_agent, tool},
};
use xtask::test_database::Database;

use crate::graphs::create_config;

/// Adds two numbers.
#[tool]
async fn add(a: usize, b: usize) -> usize {
    a + b
}

/// Requests `tool_call_count` calls of `add`, one in each reply, and then answers. `ScriptedModel` is not used because
/// it records every request, which the LangGraph peer's model does not.
struct AddingModel {
    tool_call_count: usize,
}

#[async_trait]
impl ChatModel for AddingModel {
    fn name(&self) -> &str {
        "adder"
    }

    async fn generate(&self, request: &ChatRequest, _: &mut ChunkWriter) -> Result<Message, ModelError> {
        // Each completed call has added two messages: the model's reply and the tool's result.
        let completed_calls = request.messages.len() / 2;
        if completed_calls >= self.tool_call_count {
            return Ok(Message::assistant("done"));
        }
        Ok(Message::assistant("").with_tool_calls([ToolCall::new("add", json!({"a": completed_calls, "b": 1}))]))
    }
}

pub(crate) async fn time_tool_calls(database: &Database, size: usize) -> Result<Duration> {
    let mut builder = create_react_agent(AddingModel { tool_call_count: size }, [add()]);
    if let Some(checkpointer) = database.connect().await?.checkpointer().await? {
        builder = builder.checkpointer(checkpointer);
    }
    let agent = builder.compile()?;

    let start_time = Instant::now();
    let state = agent.invoke("count", create_config("t", 2 * size)).await?.finished()?;
    let elapsed = start_time.elapsed();

    ensure!(state.messages.len() == 2 * size + 2, "the agent did not make {size} tool calls");
    ensure!(size == 0 || state.messages[2 * size].text() == size.to_string(), "the last tool result is not {size}");
    Ok(elapsed)
}
