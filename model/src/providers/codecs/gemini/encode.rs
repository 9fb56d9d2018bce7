//! Encodes a request.

use serde_json::{Value, json};

use crate::{
    Block, MediaSource, Part, ToolCall, ToolChoice,
    providers::{
        codecs::{body::EncodedRequest, json::set_if_present},
        prepare::{OutputFormat, PreparedRequest, Target, ToolResult, Turn},
        provider::Provider,
    },
};

const SIGNATURE_FIELD: &str = "thoughtSignature";

pub(in crate::providers::codecs) fn encode_request(request: &PreparedRequest, target: &Target<'_>) -> EncodedRequest {
    let PreparedRequest { system, turns, toolset, options } = request;
    let mut body = json!({});
    body["contents"] = turns.iter().map(|turn| encode_turn(turn, target)).collect();
    set_if_present(&mut body, "systemInstruction", system.as_ref().map(|text| json!({"parts": [{"text": text}]})));

    if !toolset.tools.is_empty() {
        let declarations = toolset.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
        );
        body["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
    }
    let calling_config = match &toolset.choice {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(json!({"mode": "NONE"})),
        ToolChoice::Required => Some(json!({"mode": "ANY"})),
        ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
    };
    set_if_present(&mut body, "toolConfig", calling_config.map(|config| json!({"functionCallingConfig": config})));

    let mut config = json!({});
    set_if_present(&mut config, "temperature", options.temperature);
    set_if_present(&mut config, "topP", options.top_p);
    set_if_present(&mut config, "maxOutputTokens", options.max_tokens);
    set_if_present(&mut config, "stopSequences", options.stop.clone());
    if let Some(OutputFormat::Native { schema, .. }) = &toolset.output_format {
        config["responseMimeType"] = "application/json".into();
        config["responseJsonSchema"] = schema.clone();
    }
    if let Some(level) = options.reasoning_level {
        let thinking = &mut config["thinkingConfig"];
        if target.capabilities.uses_reasoning_budget || !level.is_on() {
            thinking["thinkingBudget"] = level.to_token_budget().into();
        } else {
            thinking["thinkingLevel"] = level.as_effort().to_ascii_uppercase().into();
        }
        set_if_present(thinking, "includeThoughts", level.is_on().then_some(true));
    }
    set_if_present(&mut body, "generationConfig", config);

    let publisher = if target.provider == Provider::Vertex { "publishers/google/" } else { "" };
    EncodedRequest {
        path: format!("{publisher}models/{}:streamGenerateContent?alt=sse", target.model),
        headers: Vec::new(),
        body,
    }
}

fn encode_turn(turn: &Turn, target: &Target<'_>) -> Value {
    let (role, parts) = match turn {
        Turn::System(text) => ("user", vec![json!({"text": text})]),
        Turn::User(parts) => ("user", parts.iter().map(encode_part).collect()),
        Turn::Assistant(blocks) => ("model", encode_blocks(blocks, target)),
        Turn::ToolResults(results) => ("user", results.iter().map(|result| encode_result(result, target)).collect()),
    };
    let mut content = json!({"role": role});
    content["parts"] = parts.into();
    content
}

fn encode_blocks(blocks: &[Block], target: &Target<'_>) -> Vec<Value> {
    let mut parts = Vec::new();
    let mut pending_signature = None;
    for block in blocks {
        let mut part = match block {
            Block::Reasoning(reasoning) => {
                pending_signature = reasoning.signature.clone();
                continue;
            }
            Block::Text { text, .. } => json!({"text": text}),
            Block::ToolCall(call) => encode_call(call, target),
            Block::Opaque { data, .. } => data.clone(),
        };
        if part.get(SIGNATURE_FIELD).is_none() {
            set_if_present(&mut part, SIGNATURE_FIELD, pending_signature.take());
        }
        parts.push(part);
    }
    // The signature of a streamed text arrives after the text, in an empty part.
    if let Some(last) = parts.last_mut().filter(|last| last.get(SIGNATURE_FIELD).is_none()) {
        set_if_present(last, SIGNATURE_FIELD, pending_signature);
    }
    parts
}

fn encode_call(call: &ToolCall, target: &Target<'_>) -> Value {
    let mut part = json!({"functionCall": {"name": call.name, "args": call.parse::<Value>().unwrap_or_default()}});
    set_call_id(&mut part["functionCall"], &call.id, target);
    set_if_present(&mut part, SIGNATURE_FIELD, call.signature.clone());
    part
}

fn encode_result(result: &ToolResult, target: &Target<'_>) -> Value {
    let field = if result.is_error { "error" } else { "output" };
    let mut part = json!({"functionResponse": {"name": result.tool_name, "response": {field: result.join_text()}}});
    set_call_id(&mut part["functionResponse"], &result.call_id, target);
    part
}

/// Vertex matches results to calls by their order.
fn set_call_id(object: &mut Value, id: &str, target: &Target<'_>) {
    set_if_present(object, "id", (target.provider != Provider::Vertex).then_some(id));
}

fn encode_part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"text": text}),
        Part::Media(media) => match &media.source {
            MediaSource::Url(url) => json!({"fileData": {"mimeType": media.media_type, "fileUri": url}}),
            MediaSource::Base64(data) => json!({"inlineData": {"mimeType": media.media_type, "data": data}}),
        },
    }
}
