//! Helpers shared by the provider tests.

use std::{env, process::Command};

use serde_json::{Value, json};
use superstep_model::{ChatRequest, Media, Message, Model, Protocol, ToolSpec};

use super::mock::MockServer;
use crate::support::round_trip_checkpoint;

/// A PNG image of one pixel, in Base64.
pub(super) const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// A model name, and the protocol in which to call the model.
pub(super) type Target = (&'static str, Protocol);

/// A current model for each protocol.
pub(super) const PROTOCOL_TARGETS: [Target; 4] = [
    ("openai:gpt-6-astra", Protocol::Responses),
    ("deepseek:deepseek-flash", Protocol::ChatCompletions),
    ("anthropic:claude-opus-5-5", Protocol::AnthropicMessages),
    ("gemini:gemini-4-argon", Protocol::Gemini),
];

/// A model for each distinct set of rules.
pub(super) const ALL_TARGETS: [Target; 20] = [
    ("openai:gpt-6-astra", Protocol::Responses),
    ("openai:gpt-6-sol", Protocol::Responses),
    ("openai:gpt-5.4", Protocol::Responses),
    ("openai:gpt-4.1", Protocol::Responses),
    ("openai:gpt-4.1", Protocol::ChatCompletions),
    ("openai:gpt-5", Protocol::ChatCompletions),
    ("openai:gemini-4-argon", Protocol::ChatCompletions),
    ("ollama:llama3.2", Protocol::ChatCompletions),
    ("deepseek:deepseek-flash", Protocol::ChatCompletions),
    ("deepseek:deepseek-v4-pro", Protocol::ChatCompletions),
    ("anthropic:claude-haiku-4-5", Protocol::AnthropicMessages),
    ("anthropic:claude-sonnet-4-6", Protocol::AnthropicMessages),
    ("anthropic:claude-opus-4-7", Protocol::AnthropicMessages),
    ("anthropic:claude-sonnet-5-5", Protocol::AnthropicMessages),
    ("anthropic:claude-opus-5-5", Protocol::AnthropicMessages),
    ("anthropic:claude-fable-5-1", Protocol::AnthropicMessages),
    ("gemini:gemini-2.5-flash", Protocol::Gemini),
    ("gemini:gemini-2.5-pro", Protocol::Gemini),
    ("gemini:gemini-3-pro-preview", Protocol::Gemini),
    ("gemini:gemini-4-argon", Protocol::Gemini),
];

pub(super) fn create_model(server: &MockServer, (name, protocol): Target) -> Model {
    server.model(name).protocol(protocol)
}

pub(super) fn build_png() -> Media {
    Media::base64("image/png", PNG)
}

/// Returns the list of messages in a request `body` of any protocol.
pub(super) fn get_conversation(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].into_iter().find_map(|field| body[field].as_array()).unwrap()
}

pub(super) fn build_add_tool() -> ToolSpec {
    ToolSpec::new("add", "Adds", json!({"type": "object", "properties": {"x": {"type": "integer"}}}))
}

/// Builds the request that follows `reply`, with a result for each of its tool calls. `reply` is first encoded and
/// decoded, as if it had been loaded from a checkpoint.
pub(super) fn build_follow_up_request(reply: &Message) -> ChatRequest {
    let results = reply.tool_calls().iter().map(|call| Message::tool(&call.id, "3"));
    ChatRequest::new([Message::user("go"), round_trip_checkpoint(reply)].into_iter().chain(results).collect::<Vec<_>>())
}

/// Runs the test named `test` in a subprocess with the environment `variables`, because a test cannot safely modify its
/// own environment.
pub(super) async fn run_test_in_subprocess(test: &str, variables: &[(&str, &str)]) {
    let mut child = Command::new(env::current_exe().unwrap());
    child.arg(test).envs(variables.iter().copied());
    let output = tokio::task::spawn_blocking(move || child.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
