//! Decodes the events of a response.

use serde_json::Value;

use crate::{
    Block, Protocol, Reasoning, Usage,
    providers::{
        codecs::json::{get_count, get_list, get_text, to_arguments_text, update_text},
        protocol::ENCRYPTED_CONTENT,
        reply::Reply,
    },
};

const SUMMARY_SEPARATOR: &str = "\n\n";

#[derive(Default)]
pub(in crate::providers) struct Decoder {
    items: Vec<OutputItem>,
}

/// An output item that has started. Compatible servers may identify it by only one of `id` and `output_index`.
struct OutputItem {
    id: String,
    call_id: String,
    output_index: Option<u64>,
    block_index: usize,
}

impl Decoder {
    pub(in crate::providers::codecs) fn decode_event(&mut self, event: &Value, reply: &mut Reply) {
        let output_index = event["output_index"].as_u64();
        let block_index = self.find_block(get_text(&event["item_id"]), output_index);
        let delta = get_text(&event["delta"]);
        match (get_text(&event["type"]).trim_start_matches("response."), block_index) {
            ("output_item.added", _) => {
                self.find_or_start_item(&event["item"], output_index, reply);
            }
            ("output_item.done", _) => self.complete_item(&event["item"], output_index, reply),
            (
                "output_text.delta"
                | "function_call_arguments.delta"
                | "reasoning_summary_text.delta"
                | "reasoning_text.delta",
                Some(index),
            ) => {
                reply.append(index, delta);
            }
            ("reasoning_summary_part.added", Some(index)) if get_count(&event["summary_index"]) > 0 => {
                reply.append(index, SUMMARY_SEPARATOR);
            }
            ("refusal.delta", _) => reply.is_refusal = true,
            (status @ ("completed" | "incomplete"), _) => self.complete_response(&event["response"], status, reply),
            _ => {}
        }
    }

    fn find_block(&self, id: &str, output_index: Option<u64>) -> Option<usize> {
        let by_index = self.items.iter().rfind(|item| output_index.is_some() && item.output_index == output_index);
        let by_id = || self.items.iter().rfind(|item| !id.is_empty() && item.id == id);
        by_index.or_else(by_id).map(|item| item.block_index)
    }

    fn find_or_start_item(&mut self, item: &Value, output_index: Option<u64>, reply: &mut Reply) -> usize {
        let (id, call_id) = (get_text(&item["id"]), get_text(&item["call_id"]));
        let is_call = item["type"] == "function_call";
        if let Some(index) = self.find_block(id, output_index) {
            return index;
        }
        // A gateway can repeat a call as a new item. At another `output_index`, it may also be a different call that
        // reuses `call_id`, so `Reply::remove_repeated_calls` compares the two when they are complete.
        if is_call
            && !call_id.is_empty()
            && let Some(known) = self
                .items
                .iter()
                .find(|known| known.call_id == call_id && (output_index.is_none() || known.output_index.is_none()))
        {
            return known.block_index;
        }
        let block_index = match get_text(&item["type"]) {
            "function_call" => reply.start_call(call_id, get_text(&item["name"])),
            "message" => reply.start_block(Block::text("")),
            "reasoning" => reply.start_block(Block::Reasoning(Reasoning::default())),
            _ => reply.start_block(Block::Opaque {
                format: Protocol::Responses.opaque_format().to_owned(),
                data: item.clone(),
            }),
        };
        self.items.push(OutputItem { id: id.to_owned(), call_id: call_id.to_owned(), output_index, block_index });
        block_index
    }

    /// Applies the final form of `item`, which takes precedence over its deltas.
    fn complete_item(&mut self, item: &Value, output_index: Option<u64>, reply: &mut Reply) {
        let index = self.find_or_start_item(item, output_index, reply);
        let parts = get_list(&item["content"]);
        let content = match &mut reply.blocks[index] {
            Block::Text { phase, .. } => {
                update_text(phase, &item["phase"]);
                reply.is_refusal |= parts.iter().any(|part| part["type"] == "refusal");
                parts.iter().map(|part| get_text(part.get("refusal").unwrap_or(&part["text"]))).collect()
            }
            Block::Reasoning(reasoning) => {
                update_text(&mut reasoning.signature, &item["encrypted_content"]);
                if reasoning.signature.is_some() {
                    reasoning.format = Some(ENCRYPTED_CONTENT.to_owned());
                    update_text(&mut reasoning.id, &item["id"]);
                }
                let summary = get_list(&item["summary"]);
                let parts = if summary.is_empty() { parts } else { summary };
                parts.iter().map(|part| get_text(&part["text"])).collect::<Vec<_>>().join(SUMMARY_SEPARATOR)
            }
            Block::ToolCall(_) => to_arguments_text(&item["arguments"]),
            Block::Opaque { data, .. } => {
                data.clone_from(item);
                return;
            }
        };
        reply.complete(index, &content);
    }

    fn complete_response(&mut self, response: &Value, event_status: &str, reply: &mut Reply) {
        let has_streamed_items = !self.items.is_empty();
        for item in get_list(&response["output"]) {
            // Some gateways give an item a different id here, so an unknown id does not mean a new item.
            if !has_streamed_items || self.find_block(get_text(&item["id"]), None).is_some() {
                self.complete_item(item, None, reply);
            }
        }
        update_text(&mut reply.response_id, &response["id"]);
        update_text(&mut reply.response_model, &response["model"]);
        update_text(&mut reply.billing.service_tier, &response["service_tier"]);
        let reason = match response["status"].as_str().unwrap_or(event_status) {
            "completed" if event_status == "completed" => "stop",
            status => response["incomplete_details"]["reason"].as_str().unwrap_or(status),
        };
        reply.finish_reason = Some(reason.to_owned());
        reply.has_end_marker = true;

        let counts = &response["usage"];
        reply.usage = counts["input_tokens"].as_u64().map(|input_tokens| Usage {
            input_tokens,
            output_tokens: get_count(&counts["output_tokens"]),
            cached_tokens: get_count(&counts["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: get_count(&counts["input_tokens_details"]["cache_write_tokens"]),
            reasoning_tokens: get_count(&counts["output_tokens_details"]["reasoning_tokens"]),
            cost: None,
        });
    }
}
