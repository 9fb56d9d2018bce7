//! Decodes the events of a response.

use serde_json::Value;

use super::calls::{CallAssembler, CallDelta};
use crate::{
    Block, Capabilities, Protocol, Reasoning, Usage,
    providers::{
        codecs::json::{get_count, get_list, get_text, to_arguments_text, update_text},
        reply::Reply,
    },
};

pub(in crate::providers) struct Decoder {
    calls: CallAssembler,
    /// OpenRouter's `reasoning_details`, with the fragments of each entry joined.
    reasoning_details: Vec<Value>,
    requires_finish_reason: bool,
}

impl Decoder {
    pub(in crate::providers::codecs) fn new(capabilities: &Capabilities) -> Self {
        Self {
            calls: CallAssembler::default(),
            reasoning_details: Vec::new(),
            requires_finish_reason: capabilities.requires_finish_reason,
        }
    }

    pub(in crate::providers::codecs) fn decode_event(&mut self, event: &Value, reply: &mut Reply) {
        update_text(&mut reply.response_id, &event["id"]);
        update_text(&mut reply.response_model, &event["model"]);
        update_text(&mut reply.billing.service_tier, &event["service_tier"]);
        if let Some(usage) = decode_usage(&event["usage"]).or_else(|| decode_usage(&event["x_groq"]["usage"])) {
            reply.usage = Some(usage);
        }
        // A request with `n` above 1 has more choices, which must not be mixed into the first.
        let Some(choice) = get_list(&event["choices"]).iter().find(|choice| get_count(&choice["index"]) == 0) else {
            return;
        };
        update_text(&mut reply.finish_reason, &choice["finish_reason"]);

        let delta = &choice["delta"];
        match get_text(&delta["reasoning_content"]) {
            "" => reply.append_reasoning(get_text(&delta["reasoning"]), None),
            text => reply.append_reasoning(text, Some(Reasoning::REASONING_CONTENT)),
        }
        for detail in get_list(&delta["reasoning_details"]) {
            self.add_reasoning_detail(detail);
        }
        reply.append_text(get_text(&delta["content"]));
        // Mistral sends a list of parts.
        for part in get_list(&delta["content"]) {
            for thought in get_list(&part["thinking"]) {
                reply.append_reasoning(get_text(&thought["text"]), None);
            }
            reply.append_text(get_text(&part["text"]));
        }
        let refusal = get_text(&delta["refusal"]);
        if !refusal.is_empty() {
            reply.append_refusal(refusal);
        }
        for call in get_list(&delta["tool_calls"]) {
            let call_delta = CallDelta {
                index: call["index"].as_i64(),
                id: get_text(&call["id"]),
                name: get_text(&call["function"]["name"]),
                arguments: &to_arguments_text(&call["function"]["arguments"]),
                signature: call["extra_content"]["google"]["thought_signature"].as_str(),
            };
            self.calls.add_delta(call_delta, reply);
        }
    }

    pub(in crate::providers::codecs) fn finish(self, reply: &mut Reply) {
        if reply.has_end_marker && !self.requires_finish_reason && !self.calls.is_last_call_incomplete(reply) {
            reply.finish_reason.get_or_insert_with(|| "stop".to_owned());
        }
        self.calls.remove_repeated_arguments(reply);
        let format = Protocol::ChatCompletions.opaque_format();
        let details = self.reasoning_details.into_iter().map(|data| Block::Opaque { format: format.to_owned(), data });
        reply.blocks.splice(..0, details);
    }

    fn add_reasoning_detail(&mut self, detail: &Value) {
        let is_continued = |last: &Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail.get("data").is_none()
        };
        let Some(Value::Object(fields)) = self.reasoning_details.last_mut().filter(|last| is_continued(last)) else {
            self.reasoning_details.push(detail.clone());
            return;
        };
        for (key, value) in detail.as_object().into_iter().flatten() {
            match (key.as_str(), fields.get_mut(key)) {
                ("text" | "summary", Some(Value::String(text))) => text.push_str(get_text(value)),
                _ if value.is_null() || value == "" => {}
                _ => drop(fields.insert(key.clone(), value.clone())),
            }
        }
    }
}

fn decode_usage(counts: &Value) -> Option<Usage> {
    let input_tokens = counts["prompt_tokens"].as_u64()?;
    let input_details = &counts["prompt_tokens_details"];
    // Gemini and xAI count reasoning in `total_tokens`, but not in `completion_tokens`.
    let output_tokens =
        get_count(&counts["completion_tokens"]).max(get_count(&counts["total_tokens"]).saturating_sub(input_tokens));
    Some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens: get_count(&input_details["cached_tokens"]).max(get_count(&counts["prompt_cache_hit_tokens"])),
        cache_write_tokens: get_count(&input_details["cache_write_tokens"]),
        reasoning_tokens: get_count(&counts["completion_tokens_details"]["reasoning_tokens"]),
        cost: None,
    })
}
