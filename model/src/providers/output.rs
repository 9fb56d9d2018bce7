//! Streams and assembles a reply in the caller's terms: with the original tool names, arguments and response schema.

use serde_json::Value;

use super::{
    prepare::{OutputFormat, Toolset},
    schema::unwrap_value,
};
use crate::{Block, ChunkWriter, Delta, FinishReason, Message, ModelError, ModelErrorKind, ResponseSchema, ToolCall};

const MAX_REPORTED_VIOLATIONS: usize = 5;

/// Streams `delta`, unless it must be converted as a whole. [`stream_deferred_output`] streams those parts.
pub(super) async fn stream_delta(delta: Delta, toolset: &Toolset, chunks: &mut ChunkWriter) {
    match delta {
        Delta::Text(text) if !is_text_deferred(toolset) => chunks.text(&text).await,
        Delta::Reasoning(text) => chunks.reasoning(&text).await,
        Delta::ToolCall { id, name, arguments } if !is_output_tool(&name, toolset) => match toolset.find_tool(&name) {
            Some(tool) if tool.is_wrapped => {}
            Some(tool) => chunks.tool_call(&id, &tool.original_name, &arguments).await,
            None => chunks.tool_call(&id, &name, &arguments).await,
        },
        _ => {}
    }
}

pub(super) async fn stream_deferred_output(message: &Message, toolset: &Toolset, chunks: &mut ChunkWriter) {
    if is_text_deferred(toolset) {
        chunks.text(message.text()).await;
    }
    for call in message.tool_calls() {
        if toolset.tools.iter().any(|tool| tool.is_wrapped && tool.original_name == call.name) {
            chunks.tool_call(&call.id, &call.name, &call.arguments).await;
        }
    }
}

/// Builds the message from the `blocks` that the provider sent.
pub(super) fn build_message(blocks: Vec<Block>, toolset: &Toolset) -> Message {
    let mut output = None;
    let mut converted = Vec::new();
    for block in blocks {
        match block {
            Block::ToolCall(call) => {
                let mut call = ToolCall {
                    signature: call.signature,
                    ..ToolCall::from_parts(Some(call.id), call.name, call.arguments)
                };
                if is_output_tool(&call.name, toolset) {
                    output.get_or_insert(call.arguments);
                } else {
                    toolset.decode_call(&mut call);
                    converted.push(Block::ToolCall(call));
                }
            }
            Block::Reasoning(reasoning) if reasoning.text.is_empty() && reasoning.signature.is_none() => {}
            block => converted.push(block),
        }
    }
    let is_structured_answer =
        toolset.output_format.is_some() && !converted.iter().any(|block| matches!(block, Block::ToolCall(_)));
    if is_structured_answer {
        // Commentary is prose, which would make the JSON invalid.
        converted.retain(|block| !matches!(block, Block::Text { phase: Some(phase), .. } if phase != "final_answer"));
    }
    let mut message = Message::assistant("").with_blocks(converted);
    // An answer beside other calls was written without their results, so it is discarded.
    if !is_structured_answer {
        return message;
    }
    let mut text = output.unwrap_or_else(|| strip_code_fence(message.text()).to_owned());
    if toolset.is_output_wrapped {
        text = unwrap_value(&text).unwrap_or(text);
    }
    if text != message.text() {
        message = message.with_content(text);
    }
    message
}

/// Fails if `message` is a complete answer that `validator` rejects.
pub(super) fn validate_output(message: &Message, validator: &jsonschema::Validator) -> Result<(), ModelError> {
    if message.finish_reason() != Some(&FinishReason::Stop) {
        return Ok(());
    }
    let violations = match serde_json::from_str::<Value>(message.text()) {
        Ok(value) => {
            let errors = validator.iter_errors(&value).take(MAX_REPORTED_VIOLATIONS);
            errors.map(|error| format!("at `{}`: {}", error.instance_path(), error.masked())).collect()
        }
        Err(error) => vec![format!("it is not JSON: {error}")],
    };
    if violations.is_empty() {
        return Ok(());
    }
    Err(ModelError::new(ModelErrorKind::InvalidOutput, violations.join("; ")).with_partial(message.clone()))
}

pub(super) fn compile_validator(response_schema: &ResponseSchema) -> Result<jsonschema::Validator, ModelError> {
    jsonschema::validator_for(&response_schema.schema).map_err(|error| {
        ModelError::invalid_request(format!(
            "the response schema `{}` is not a valid JSON Schema: {error}",
            response_schema.name
        ))
    })
}

fn is_text_deferred(toolset: &Toolset) -> bool {
    toolset.is_output_wrapped || matches!(toolset.output_format, Some(OutputFormat::Tool(_)))
}

fn is_output_tool(name: &str, toolset: &Toolset) -> bool {
    matches!(&toolset.output_format, Some(OutputFormat::Tool(output_tool)) if output_tool == name)
}

/// Removes a Markdown code fence, which a model may add when the provider does not enforce the schema.
fn strip_code_fence(text: &str) -> &str {
    let code = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    code.map_or(text, |code| code.trim_start_matches("json").trim())
}
