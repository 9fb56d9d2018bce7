//! Encodes a request.

use serde_json::{Value, json};

use crate::{
    Block, MediaSource, Part, ToolChoice,
    providers::{
        codecs::{
            body::EncodedRequest,
            json::{set_if_present, to_file_name, to_media_url},
        },
        prepare::{OutputFormat, PreparedRequest, Target, Turn},
        protocol::MIN_RESPONSES_OUTPUT_TOKENS,
    },
};

pub(in crate::providers::codecs) fn encode_request(request: &PreparedRequest, target: &Target<'_>) -> EncodedRequest {
    let PreparedRequest { system, turns, toolset, options } = request;
    // The thread is the only copy of the conversation, so the provider need not store one.
    let mut body = json!({"model": target.model, "stream": true, "store": false});
    body["input"] = turns.iter().flat_map(encode_turn).collect();
    set_if_present(&mut body, "instructions", system.clone());
    set_if_present(&mut body, "temperature", options.temperature);
    set_if_present(&mut body, "top_p", options.top_p);
    set_if_present(
        &mut body,
        "max_output_tokens",
        options.max_tokens.map(|limit| limit.max(MIN_RESPONSES_OUTPUT_TOKENS)),
    );
    if let Some(level) = options.reasoning_level {
        body["reasoning"] = json!({"effort": level.as_effort()});
    }
    if target.capabilities.is_openai_reasoning_model {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }

    let tools = toolset.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": tool.is_strict})
    });
    set_if_present(&mut body, "tools", tools.collect::<Value>());
    match &toolset.choice {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = "none".into(),
        ToolChoice::Required => body["tool_choice"] = "required".into(),
        ToolChoice::Tool(name) => body["tool_choice"] = json!({"type": "function", "name": name}),
    }
    match &toolset.output_format {
        Some(OutputFormat::Native { name, schema, is_strict }) => {
            body["text"]["format"] =
                json!({"type": "json_schema", "name": name, "schema": schema, "strict": is_strict});
        }
        Some(OutputFormat::JsonMode(_)) => body["text"]["format"] = json!({"type": "json_object"}),
        Some(OutputFormat::Tool(_)) | None => {}
    }
    EncodedRequest { path: "responses".to_owned(), headers: Vec::new(), body }
}

fn encode_turn(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::System(text) => vec![json!({"type": "message", "role": "system", "content": text})],
        Turn::User(parts) => {
            vec![json!({"type": "message", "role": "user", "content": parts.iter().map(encode_part).collect::<Value>()})]
        }
        Turn::Assistant(blocks) => blocks.iter().map(encode_block).collect(),
        Turn::ToolResults(results) => results
            .iter()
            .map(|result| json!({"type": "function_call_output", "call_id": result.call_id, "output": result.format_with_status()}))
            .collect(),
    }
}

/// Omits the item ids of messages and calls, because an id refers to an item that the provider has stored.
fn encode_block(block: &Block) -> Value {
    match block {
        Block::Text { text, phase } => {
            let mut item = json!({"type": "message", "role": "assistant", "content": text});
            set_if_present(&mut item, "phase", phase.clone());
            item
        }
        Block::Reasoning(block) => {
            let summary = (!block.text.is_empty()).then(|| json!({"type": "summary_text", "text": block.text}));
            json!({"type": "reasoning", "id": block.id, "summary": summary.as_slice(), "encrypted_content": block.signature})
        }
        Block::ToolCall(call) => {
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
        }
        Block::Opaque { data, .. } => data.clone(),
    }
}

fn encode_part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Media(media) if media.is_image() => {
            json!({"type": "input_image", "image_url": to_media_url(media), "detail": "auto"})
        }
        Part::Media(media) => match &media.source {
            MediaSource::Url(url) => json!({"type": "input_file", "file_url": url}),
            MediaSource::Base64(_) => {
                json!({"type": "input_file", "filename": to_file_name(media), "file_data": to_media_url(media)})
            }
        },
    }
}
