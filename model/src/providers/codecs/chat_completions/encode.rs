//! Encodes a request.

use serde_json::{Value, json};

use crate::{
    Block, Media, MediaSource, Part, ToolChoice,
    providers::{
        codecs::{
            body::EncodedRequest,
            json::{set_if_present, to_file_name, to_media_url},
        },
        prepare::{OutputFormat, PreparedRequest, Target, Turn},
        provider::Provider,
    },
};

pub(in crate::providers::codecs) fn encode_request(request: &PreparedRequest, target: &Target<'_>) -> EncodedRequest {
    let PreparedRequest { system, turns, toolset, options } = request;
    let mut body = json!({"model": target.model, "stream": true, "stream_options": {"include_usage": true}});
    let system = system.iter().map(|text| json!({"role": "system", "content": text}));
    body["messages"] = system.chain(turns.iter().flat_map(|turn| encode_turn(turn, target))).collect();
    set_if_present(&mut body, "temperature", options.temperature);
    set_if_present(&mut body, "top_p", options.top_p);
    set_if_present(&mut body, "stop", options.stop.clone());
    let limit_field =
        if target.capabilities.is_openai_reasoning_model { "max_completion_tokens" } else { "max_tokens" };
    set_if_present(&mut body, limit_field, options.max_tokens);
    if let Some(level) = options.reasoning_level {
        if target.provider == Provider::DeepSeek {
            body["thinking"] = json!({"type": if level.is_on() { "enabled" } else { "disabled" }});
        }
        if level.is_on() || target.provider != Provider::DeepSeek {
            body["reasoning_effort"] = level.as_effort().into();
        }
    }

    let tools = toolset.tools.iter().map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": tool.is_strict});
        json!({"type": "function", "function": function})
    });
    set_if_present(&mut body, "tools", tools.collect::<Value>());
    match &toolset.choice {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = "none".into(),
        ToolChoice::Required => body["tool_choice"] = "required".into(),
        ToolChoice::Tool(name) => body["tool_choice"] = json!({"type": "function", "function": {"name": name}}),
    }
    match &toolset.output_format {
        Some(OutputFormat::Native { name, schema, is_strict }) => {
            let format = json!({"name": name, "schema": schema, "strict": is_strict});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        Some(OutputFormat::JsonMode(_)) => body["response_format"] = json!({"type": "json_object"}),
        Some(OutputFormat::Tool(_)) | None => {}
    }
    EncodedRequest { path: "chat/completions".to_owned(), headers: Vec::new(), body }
}

fn encode_turn(turn: &Turn, target: &Target<'_>) -> Vec<Value> {
    match turn {
        Turn::System(text) => vec![json!({"role": "system", "content": text})],
        Turn::User(parts) => vec![json!({"role": "user", "content": encode_parts(parts)})],
        Turn::Assistant(blocks) => vec![encode_reply(blocks, target)],
        Turn::ToolResults(results) => results
            .iter()
            .map(|result| json!({"role": "tool", "tool_call_id": result.call_id, "content": result.format_with_status()}))
            .collect(),
    }
}

fn encode_reply(blocks: &[Block], target: &Target<'_>) -> Value {
    let mut content = String::new();
    // In thinking mode with tools, DeepSeek rejects any assistant message without `reasoning_content`, even one that
    // another model generated.
    let mut reasoning_content = (target.provider == Provider::DeepSeek).then(String::new);
    let mut reasoning_details = Vec::new();
    let mut calls = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text, .. } => content.push_str(text),
            Block::Reasoning(reasoning) => reasoning_content.get_or_insert_default().push_str(&reasoning.text),
            Block::Opaque { data, .. } => reasoning_details.push(data.clone()),
            Block::ToolCall(call) => {
                let mut encoded = json!({"type": "function", "id": call.id, "function": {"name": call.name, "arguments": call.arguments}});
                if let Some(signature) = &call.signature {
                    encoded["extra_content"] = json!({"google": {"thought_signature": signature}});
                }
                calls.push(encoded);
            }
        }
    }
    let mut message = json!({"role": "assistant", "content": content});
    set_if_present(&mut message, "reasoning_content", reasoning_content);
    set_if_present(&mut message, "reasoning_details", reasoning_details);
    set_if_present(&mut message, "tool_calls", calls);
    message
}

/// Returns a string if `parts` has no media, because text-only servers reject a list.
fn encode_parts(parts: &[Part]) -> Value {
    let texts: Option<Vec<&str>> =
        parts.iter().map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None }).collect();
    if let Some(texts) = texts {
        return texts.join("\n\n").into();
    }
    let encode_part = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Media(media) => encode_media(media),
    };
    parts.iter().map(encode_part).collect()
}

fn encode_media(media: &Media) -> Value {
    match (media.media_type.split_once('/').unwrap_or_default(), &media.source) {
        (("image", _), _) => json!({"type": "image_url", "image_url": {"url": to_media_url(media)}}),
        (("video", _), _) => json!({"type": "video_url", "video_url": {"url": to_media_url(media)}}),
        (("audio", subtype), MediaSource::Base64(data)) => {
            json!({"type": "input_audio", "input_audio": {"data": data, "format": if subtype == "mpeg" { "mp3" } else { subtype }}})
        }
        _ => json!({"type": "file", "file": {"filename": to_file_name(media), "file_data": to_media_url(media)}}),
    }
}
