//! Decodes the events of a response.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use crate::{
    Block, Protocol, Reasoning, Usage,
    providers::{
        codecs::json::{get_count, get_text, update_text},
        reply::Reply,
    },
};

#[derive(Default)]
pub(in crate::providers) struct Decoder {
    /// Maps the `index` of an event to an index in `Reply::blocks`.
    block_indexes: HashMap<Option<u64>, usize>,
    /// The JSON text of the `input` of each opaque block that streams one, such as a hosted tool's call.
    opaque_inputs: BTreeMap<usize, String>,
    /// The latest value of each usage field.
    counts: Map<String, Value>,
}

impl Decoder {
    pub(in crate::providers::codecs) fn decode_event(&mut self, event: &Value, reply: &mut Reply) {
        match get_text(&event["type"]) {
            "message_start" => {
                update_text(&mut reply.response_id, &event["message"]["id"]);
                update_text(&mut reply.response_model, &event["message"]["model"]);
                self.update_usage(&event["message"]["usage"], reply);
            }
            "content_block_start" => {
                self.block_indexes.insert(event["index"].as_u64(), start_block(&event["content_block"], reply));
            }
            "content_block_delta" => match self.block_indexes.get(&event["index"].as_u64()) {
                Some(index) => self.apply_delta(*index, &event["delta"], reply),
                None => reply.append_text(get_text(&event["delta"]["text"])),
            },
            "message_delta" => {
                update_text(&mut reply.finish_reason, &event["delta"]["stop_reason"]);
                self.update_usage(&event["usage"], reply);
            }
            "message_stop" => reply.has_end_marker = true,
            _ => {}
        }
    }

    pub(in crate::providers::codecs) fn finish(self, reply: &mut Reply) {
        for (index, text) in self.opaque_inputs {
            if let Block::Opaque { data: Value::Object(fields), .. } = &mut reply.blocks[index]
                && let Ok(input) = serde_json::from_str(&text)
            {
                fields.insert("input".to_owned(), input);
            }
        }
    }

    fn apply_delta(&mut self, index: usize, delta: &Value, reply: &mut Reply) {
        match &mut reply.blocks[index] {
            Block::Text { .. } => reply.append(index, get_text(&delta["text"])),
            Block::ToolCall(_) => reply.append(index, get_text(&delta["partial_json"])),
            Block::Reasoning(reasoning) => {
                if let Some(fragment) = delta["signature"].as_str() {
                    reasoning.signature.get_or_insert_default().push_str(fragment);
                }
                reply.append(index, get_text(&delta["thinking"]));
            }
            Block::Opaque { data: Value::Object(fields), .. } => {
                for (key, value) in delta.as_object().into_iter().flatten() {
                    match (key.as_str(), fields.get_mut(key), value) {
                        ("type", ..) => {}
                        ("partial_json", ..) => self.opaque_inputs.entry(index).or_default().push_str(get_text(value)),
                        (_, Some(Value::String(text)), Value::String(fragment)) => text.push_str(fragment),
                        _ => drop(fields.insert(key.clone(), value.clone())),
                    }
                }
            }
            Block::Opaque { .. } => {}
        }
    }

    fn update_usage(&mut self, counts: &Value, reply: &mut Reply) {
        let Some(counts) = counts.as_object() else { return };
        // The counts are cumulative, so `null` or 0 means that an event does not report one.
        self.counts.extend(counts.clone().into_iter().filter(|(_, value)| !value.is_null() && *value != 0));
        if let Some(cache_writes) = self.counts.get("cache_creation") {
            reply.billing.one_hour_cache_write_tokens = get_count(&cache_writes["ephemeral_1h_input_tokens"]);
        }
        let get = |key: &str| self.counts.get(key).map_or(0, get_count);
        let (cached_tokens, cache_write_tokens) = (get("cache_read_input_tokens"), get("cache_creation_input_tokens"));
        reply.usage = Some(Usage {
            // Anthropic's own count excludes the cache.
            input_tokens: get("input_tokens").saturating_add(cached_tokens).saturating_add(cache_write_tokens),
            output_tokens: get("output_tokens"),
            cached_tokens,
            cache_write_tokens,
            reasoning_tokens: self
                .counts
                .get("output_tokens_details")
                .map_or(0, |details| get_count(&details["thinking_tokens"])),
            cost: None,
        });
    }
}

/// Adds `block` with its initial content, and returns its index.
fn start_block(block: &Value, reply: &mut Reply) -> usize {
    let create_reasoning = |format, signature: &Value| {
        Block::Reasoning(Reasoning::default().with_format(format, signature.as_str().map(str::to_owned)))
    };
    let (started, content) = match get_text(&block["type"]) {
        "text" => (Block::text(""), get_text(&block["text"])),
        "thinking" => (create_reasoning(Reasoning::THINKING, &block["signature"]), get_text(&block["thinking"])),
        "redacted_thinking" => (create_reasoning(Reasoning::REDACTED_THINKING, &block["data"]), ""),
        "tool_use" => {
            let index = reply.start_call(get_text(&block["id"]), get_text(&block["name"]));
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                reply.append(index, &block["input"].to_string());
            }
            return index;
        }
        _ => {
            (Block::Opaque { format: Protocol::AnthropicMessages.opaque_format().to_owned(), data: block.clone() }, "")
        }
    };
    let index = reply.start_block(started);
    reply.append(index, content);
    index
}
