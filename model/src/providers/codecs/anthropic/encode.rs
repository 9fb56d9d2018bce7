//! Encodes a request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    Block, MediaSource, Part, Reasoning, ReasoningLevel, ToolChoice,
    providers::{
        codecs::{body::EncodedRequest, json::set_if_present},
        prepare::{OutputFormat, PreparedRequest, Target, ToolResult, Turn},
        provider::Provider,
    },
};

/// The value of the required `max_tokens` field if the model's limit is unknown.
const DEFAULT_MAX_TOKENS: u32 = 64_000;
const THINKING_BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
/// The characters that are escaped in a Bedrock model id, which can be an ARN with slashes.
const MODEL_ID_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

pub(in crate::providers::codecs) fn encode_request(request: &PreparedRequest, target: &Target<'_>) -> EncodedRequest {
    let PreparedRequest { system, turns, toolset, options } = request;
    let max_tokens = options.max_tokens.or(target.capabilities.max_output_tokens).unwrap_or(DEFAULT_MAX_TOKENS);
    let mut body = json!({"max_tokens": max_tokens});
    body["messages"] = turns.iter().map(encode_turn).collect();
    set_if_present(&mut body, "system", system.as_ref().map(|text| json!([encode_text(text)])));
    set_if_present(&mut body, "temperature", options.temperature);
    set_if_present(&mut body, "top_p", options.top_p);
    set_if_present(&mut body, "stop_sequences", options.stop.clone());

    let tools = toolset.tools.iter().map(|tool| {
        let mut encoded = json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        set_if_present(&mut encoded, "strict", tool.is_strict.then_some(true));
        encoded
    });
    set_if_present(&mut body, "tools", tools.collect::<Value>());
    match &toolset.choice {
        ToolChoice::Auto => {}
        ToolChoice::None => body["tool_choice"] = json!({"type": "none"}),
        ToolChoice::Required => body["tool_choice"] = json!({"type": "any"}),
        ToolChoice::Tool(name) => body["tool_choice"] = json!({"type": "tool", "name": name}),
    }
    if let Some(OutputFormat::Native { schema, .. }) = &toolset.output_format {
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }

    if let Some(level) = options.reasoning_level {
        set_thinking(&mut body, level, max_tokens, target);
    }
    let mut beta = None;
    if target.capabilities.binds_reasoning_to_prefix && options.is_reasoning {
        // Without this, trimming the history or changing the tools makes each stored thinking block an error.
        body["thinking"]["type"] = "adaptive".into();
        body["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
        beta = Some(THINKING_BINDING_BETA);
    }
    if target.uses_prompt_caching {
        set_cache_breakpoints(&mut body, target);
    }
    address_request(body, beta, target)
}

fn set_thinking(body: &mut Value, level: ReasoningLevel, max_tokens: u32, target: &Target<'_>) {
    body["thinking"] = match level {
        ReasoningLevel::Off => json!({"type": "disabled"}),
        ReasoningLevel::BetweenTools => json!({"type": "between_tools"}),
        _ if target.capabilities.uses_reasoning_budget => {
            // The budget is part of `max_tokens`, so leave half for the answer.
            let budget = level.to_token_budget().min(max_tokens / 2).max(ReasoningLevel::Low.to_token_budget());
            json!({"type": "enabled", "budget_tokens": budget})
        }
        _ => {
            body["output_config"]["effort"] = level.max(ReasoningLevel::Low).as_effort().into();
            json!({"type": "adaptive", "display": "summarized"})
        }
    };
}

/// Marks the end of the system prompt, which all threads share, and the end of the conversation.
fn set_cache_breakpoints(body: &mut Value, target: &Target<'_>) {
    let breakpoint = json!({"type": "ephemeral"});
    if let Some(system) = body.pointer_mut("/system/0") {
        system["cache_control"] = breakpoint.clone();
    }
    // The clouds and compatible servers do not all have the top-level field.
    if target.provider == Provider::Anthropic && target.model.starts_with("claude") {
        body["cache_control"] = breakpoint;
    } else if let Some(message) = body["messages"].as_array_mut().and_then(|messages| messages.last_mut())
        && message["role"] == "user"
        && let Some(block) = message["content"].as_array_mut().and_then(|blocks| blocks.last_mut())
    {
        block["cache_control"] = breakpoint;
    }
}

/// Adds the model, the API version and the `beta` where the provider expects them.
fn address_request(mut body: Value, beta: Option<&'static str>, target: &Target<'_>) -> EncodedRequest {
    let mut headers = Vec::new();
    if target.provider == Provider::Bedrock {
        body["anthropic_version"] = "bedrock-2023-05-31".into();
        set_if_present(&mut body, "anthropic_beta", Vec::from_iter(beta));
        let path = format!("model/{}/invoke-with-response-stream", utf8_percent_encode(target.model, MODEL_ID_ESCAPES));
        return EncodedRequest { path, headers, body };
    }
    body["stream"] = true.into();
    headers.extend(beta.map(|beta| ("anthropic-beta", beta)));
    if target.provider == Provider::Vertex {
        body["anthropic_version"] = "vertex-2023-10-16".into();
        return EncodedRequest {
            path: format!("publishers/anthropic/models/{}:streamRawPredict", target.model),
            headers,
            body,
        };
    }
    body["model"] = target.model.into();
    headers.push(("anthropic-version", "2023-06-01"));
    EncodedRequest { path: "messages".to_owned(), headers, body }
}

fn encode_turn(turn: &Turn) -> Value {
    let (role, content) = match turn {
        Turn::System(text) => ("system", json!([encode_text(text)])),
        Turn::User(parts) => ("user", encode_parts(parts)),
        Turn::Assistant(blocks) => ("assistant", blocks.iter().map(encode_block).collect()),
        Turn::ToolResults(results) => ("user", results.iter().map(encode_result).collect()),
    };
    let mut message = json!({"role": role});
    message["content"] = content;
    message
}

fn encode_block(block: &Block) -> Value {
    match block {
        Block::Text { text, .. } => encode_text(text),
        Block::Reasoning(block) if block.format.as_deref() == Some(Reasoning::REDACTED_THINKING) => {
            json!({"type": "redacted_thinking", "data": block.signature})
        }
        Block::Reasoning(block) => json!({"type": "thinking", "thinking": block.text, "signature": block.signature}),
        Block::ToolCall(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parse::<Value>().unwrap_or_default()})
        }
        Block::Opaque { data, .. } => data.clone(),
    }
}

fn encode_result(result: &ToolResult) -> Value {
    let mut content = encode_parts(&result.parts);
    // Anthropic rejects an empty error result.
    if result.is_error && content.get(0).is_none() {
        content = json!([encode_text("Error")]);
    }
    json!({"type": "tool_result", "tool_use_id": result.call_id, "content": content, "is_error": result.is_error})
}

/// Omits blank text, which Anthropic rejects.
fn encode_parts(parts: &[Part]) -> Value {
    let encode_part = |part: &Part| match part {
        Part::Text(text) => (!text.trim().is_empty()).then(|| encode_text(text)),
        Part::Media(media) => {
            let source = match &media.source {
                MediaSource::Url(url) => json!({"type": "url", "url": url}),
                MediaSource::Base64(data) => json!({"type": "base64", "media_type": media.media_type, "data": data}),
            };
            Some(json!({"type": if media.is_image() { "image" } else { "document" }, "source": source}))
        }
    };
    parts.iter().filter_map(encode_part).collect()
}

fn encode_text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
