//! The reply to one HTTP request, which a codec assembles from the response's events.

use std::collections::HashMap;

use serde_json::Value;

use super::capabilities::BillingDetails;
use crate::{Block, Delta, FinishReason, ModelError, ModelErrorKind, Reasoning, ToolCall, Usage};

/// Finish reasons that mean that the server aborted the generation, so that a retry may succeed.
const SERVER_FAILURE_REASONS: [&str; 8] = [
    "error",
    "insufficient_system_resource",
    "schema_enforcement_failed",
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
];

#[derive(Default)]
pub(super) struct Reply {
    pub(super) blocks: Vec<Block>,
    /// The deltas that have not been streamed yet.
    pub(super) deltas: Vec<Delta>,
    pub(super) usage: Option<Usage>,
    /// The finish reason in the provider's spelling.
    pub(super) finish_reason: Option<String>,
    pub(super) is_refusal: bool,
    /// Whether the protocol's last event was received.
    pub(super) has_end_marker: bool,
    pub(super) response_model: Option<String>,
    pub(super) response_id: Option<String>,
    pub(super) billing: BillingDetails,
    /// The token with which Gemini continues a paused reply.
    pub(super) continuation_token: Option<String>,
    /// The server's id of each call that was renamed because that id was already used, by generated id.
    server_ids: HashMap<String, String>,
}

pub(super) enum ReplyStatus {
    Finished(FinishReason),
    /// The provider continues the reply in another request.
    Paused,
    Failed(ModelError),
}

impl Reply {
    /// Appends `block`, which must have no text or arguments yet, and returns its index.
    pub(super) fn start_block(&mut self, block: Block) -> usize {
        if let Block::ToolCall(call) = &block {
            self.deltas.push(Delta::ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: String::new(),
            });
        }
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    /// Starts a tool call and returns its index. The call gets a generated id if `server_id` is empty or already used.
    pub(super) fn start_call(&mut self, server_id: &str, name: &str) -> usize {
        let is_used = self.blocks.iter().any(|block| matches!(block, Block::ToolCall(call) if call.id == server_id));
        let id = (!is_used).then(|| server_id.to_owned());
        let call = ToolCall::from_parts(id, name.to_owned(), String::new());
        if is_used {
            self.server_ids.insert(call.id.clone(), server_id.to_owned());
        }
        self.start_block(Block::ToolCall(ToolCall { arguments: String::new(), ..call }))
    }

    /// Removes each call that has the server id, the name and the arguments of an earlier call, so that the tool runs
    /// once. This invalidates block indexes, so the decoder must have finished.
    pub(super) fn remove_repeated_calls(&mut self) {
        for index in (0..self.blocks.len()).rev() {
            if let Block::ToolCall(call) = &self.blocks[index]
                && let Some(server_id) = self.server_ids.get(&call.id)
                && self.blocks[..index].iter().any(|block| {
                    matches!(block, Block::ToolCall(earlier)
                        if self.server_ids.get(&earlier.id).unwrap_or(&earlier.id) == server_id
                            && earlier.name == call.name
                            && are_arguments_equal(&earlier.arguments, &call.arguments))
                })
            {
                self.blocks.remove(index);
            }
        }
    }

    /// Appends `fragment` to the text, the reasoning or the arguments of the block at `index`.
    pub(super) fn append(&mut self, index: usize, fragment: &str) {
        if fragment.is_empty() {
            return;
        }
        let (content, delta) = match &mut self.blocks[index] {
            Block::Text { text, .. } => (text, Delta::Text(fragment.to_owned())),
            Block::Reasoning(reasoning) => (&mut reasoning.text, Delta::Reasoning(fragment.to_owned())),
            Block::ToolCall(call) => {
                let delta =
                    Delta::ToolCall { id: call.id.clone(), name: call.name.clone(), arguments: fragment.to_owned() };
                (&mut call.arguments, delta)
            }
            Block::Opaque { .. } => return,
        };
        content.push_str(fragment);
        // An event that starts a call and has arguments is one chunk.
        if let Delta::ToolCall { id, .. } = &delta {
            self.deltas.pop_if(|last| matches!(last, Delta::ToolCall { id: last_id, arguments, .. } if last_id == id && arguments.is_empty()));
        }
        self.deltas.push(delta);
    }

    /// Sets the content of the block at `index`, and streams the part of it that has not been received yet.
    pub(super) fn complete(&mut self, index: usize, final_content: &str) {
        let content = match &mut self.blocks[index] {
            _ if final_content.is_empty() => return,
            Block::Text { text, .. } | Block::Reasoning(Reasoning { text, .. }) => text,
            Block::ToolCall(call) => &mut call.arguments,
            Block::Opaque { .. } => return,
        };
        match final_content.strip_prefix(content.as_str()) {
            Some(suffix) => self.append(index, suffix),
            None => final_content.clone_into(content),
        }
    }

    /// Appends `text` to the last block if that is text, and to a new block otherwise.
    pub(super) fn append_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if !matches!(self.blocks.last(), Some(Block::Text { .. })) {
            self.start_block(Block::text(""));
        }
        self.append(self.blocks.len() - 1, text);
    }

    /// Appends `text` to the last block if that is reasoning in `format`, and to a new block otherwise.
    pub(super) fn append_reasoning(&mut self, text: &str, format: Option<&str>) {
        if text.is_empty() {
            return;
        }
        if !matches!(self.blocks.last(), Some(Block::Reasoning(last)) if last.format.as_deref() == format) {
            self.start_block(Block::Reasoning(Reasoning { format: format.map(str::to_owned), ..Reasoning::default() }));
        }
        self.append(self.blocks.len() - 1, text);
    }

    /// Appends `text`, which explains a refusal. It is not streamed, because the caller gets it as an error.
    pub(super) fn append_refusal(&mut self, text: &str) {
        let delta_count = self.deltas.len();
        self.append_text(text);
        self.deltas.truncate(delta_count);
        self.is_refusal = true;
    }

    /// Determines the outcome after the stream has ended. `stream_error` is the error that ended it, if any.
    pub(super) fn determine_status(&self, stream_error: Option<ModelError>) -> ReplyStatus {
        if self.is_refusal {
            return ReplyStatus::Finished(FinishReason::Refusal);
        }
        let Some(reason) = self.finish_reason.as_deref() else {
            let missing_reason =
                || ModelError::new(ModelErrorKind::BrokenOff, "the stream ended without a finish reason");
            return ReplyStatus::Failed(stream_error.unwrap_or_else(missing_reason));
        };
        let finish_reason = match reason {
            "pause_turn" => return ReplyStatus::Paused,
            "CONTINUATION" if self.continuation_token.is_some() => return ReplyStatus::Paused,
            // Some compatible servers use these names.
            "eos" | "eos_token" => FinishReason::Stop,
            "max_output_tokens" | "model_length" => FinishReason::Length,
            "MODEL_ARMOR" => FinishReason::Refusal,
            reason => reason.into(),
        };
        let has_calls = self.blocks.iter().any(|block| matches!(block, Block::ToolCall(_)));
        match finish_reason {
            FinishReason::Other(_) => ReplyStatus::Failed(stream_error.unwrap_or_else(|| {
                let kind = if SERVER_FAILURE_REASONS.contains(&reason) {
                    ModelErrorKind::BrokenOff
                } else {
                    ModelErrorKind::Other
                };
                ModelError::new(kind, format!("the generation ended with the unsuccessful finish reason `{reason}`"))
            })),
            // Only the usage can follow a finish reason, so a later stream error does not invalidate the reply.
            FinishReason::Stop if has_calls => ReplyStatus::Finished(FinishReason::ToolCalls),
            finish_reason => ReplyStatus::Finished(finish_reason),
        }
    }
}

/// Compares arguments as JSON, because a gateway may serialize a repetition differently. Empty arguments equal `{}`.
fn are_arguments_equal(left: &str, right: &str) -> bool {
    let parse = |text: &str| serde_json::from_str::<Value>(if text.trim().is_empty() { "{}" } else { text }).ok();
    left == right || parse(left).is_some_and(|value| Some(value) == parse(right))
}
