//! Decodes the events of a response.

use serde_json::Value;

use crate::{
    Block, Protocol, Reasoning, Usage,
    providers::{
        codecs::json::{get_count, get_list, get_text, to_arguments_text, update_text},
        protocol::THOUGHT_SIGNATURE,
        reply::Reply,
    },
};

pub(in crate::providers::codecs) fn decode_event(event: &Value, reply: &mut Reply) {
    update_text(&mut reply.response_id, &event["responseId"]);
    update_text(&mut reply.response_model, &event["modelVersion"]);
    let counts = &event["usageMetadata"];
    if let Some(prompt_tokens) = counts["promptTokenCount"].as_u64() {
        let reasoning_tokens = get_count(&counts["thoughtsTokenCount"]);
        reply.usage = Some(Usage {
            input_tokens: prompt_tokens.saturating_add(get_count(&counts["toolUsePromptTokenCount"])),
            output_tokens: get_count(&counts["candidatesTokenCount"]).saturating_add(reasoning_tokens),
            cached_tokens: get_count(&counts["cachedContentTokenCount"]),
            reasoning_tokens,
            ..Usage::default()
        });
    }
    if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
        reply.append_refusal(&format!("the prompt was blocked ({reason})"));
    }
    let Some(candidate) = get_list(&event["candidates"]).iter().find(|candidate| get_count(&candidate["index"]) == 0)
    else {
        return;
    };
    update_text(&mut reply.finish_reason, &candidate["finishReason"]);
    update_text(&mut reply.continuation_token, &candidate["continuationToken"]);
    for part in get_list(&candidate["content"]["parts"]) {
        decode_part(part, reply);
    }
}

fn decode_part(part: &Value, reply: &mut Reply) {
    let signature = part["thoughtSignature"].as_str().map(str::to_owned);
    if let Some(call) = part.get("functionCall").filter(|call| call.is_object()) {
        let (id, name, arguments) = (get_text(&call["id"]), get_text(&call["name"]), to_arguments_text(&call["args"]));
        // A gateway can repeat a call.
        let is_repeated = |block: &Block| matches!(block, Block::ToolCall(known) if known.id == id && known.name == name && known.arguments == arguments);
        if reply.blocks.iter().any(is_repeated) {
            return;
        }
        let index = reply.start_call(id, name);
        reply.append(index, &arguments);
        if let Block::ToolCall(call) = &mut reply.blocks[index] {
            call.signature = signature;
        }
        return;
    }
    let is_known_field = |key: &String| matches!(key.as_str(), "text" | "thought" | "thoughtSignature");
    if !part["text"].is_string() && part.as_object().is_some_and(|fields| !fields.keys().all(is_known_field)) {
        reply.start_block(Block::Opaque { format: Protocol::Gemini.opaque_format().to_owned(), data: part.clone() });
        return;
    }
    if signature.is_some() {
        reply.start_block(Block::Reasoning(Reasoning::default().with_format(THOUGHT_SIGNATURE, signature)));
    }
    if part["thought"] == true {
        reply.append_reasoning(get_text(&part["text"]), None);
    } else {
        reply.append_text(get_text(&part["text"]));
    }
}
