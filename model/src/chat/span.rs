//! The tracing span of a model call, which follows OpenTelemetry's GenAI semantic conventions.

use std::time::Instant;

use serde_json::{Value, json};
use tracing::{Span, field::Empty};

use crate::{ChatRequest, FinishReason, Message, ModelError, Part, Role};

pub(super) struct ChatSpan {
    span: Span,
    records_content: bool,
    /// `None` if the span is disabled.
    start_time: Option<Instant>,
}

impl ChatSpan {
    /// Opens the span. `traces_content` returns whether to record message content, and is called only if the span is
    /// enabled.
    pub(super) fn open(
        model_name: &str,
        provider_name: &str,
        request: &ChatRequest,
        traces_content: impl FnOnce() -> bool,
    ) -> Self {
        let span = tracing::info_span!(
            "chat",
            otel.name = format_args!("chat {model_name}"),
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider_name,
            gen_ai.request.model = model_name,
            gen_ai.request.temperature = request.temperature,
            gen_ai.request.top_p = request.top_p,
            gen_ai.request.max_tokens = request.max_tokens.map(i64::from),
            gen_ai.output.type = request.response_schema.as_ref().map(|_| "json"),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.time_to_first_chunk = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
        );
        let records_content = !span.is_disabled() && traces_content();
        if records_content {
            let system = request.system.as_ref().map(|system| json!([{"type": "text", "content": system}]).to_string());
            span.record("gen_ai.system_instructions", system);
            span.record(
                "gen_ai.input.messages",
                request.messages.iter().map(to_span_message).collect::<Value>().to_string(),
            );
        }
        let start_time = (!span.is_disabled()).then(Instant::now);
        Self { span, records_content, start_time }
    }

    pub(super) fn handle(&self) -> Span {
        self.span.clone()
    }

    /// Records the error kind, finish reason and token usage of `result`, and closes the span.
    pub(super) fn close(self, result: &Result<Message, ModelError>, first_chunk_time: Option<Instant>) {
        let Self { span, records_content, start_time: Some(start_time) } = self else { return };
        span.record(
            "gen_ai.response.time_to_first_chunk",
            first_chunk_time.map(|time| (time - start_time).as_secs_f64()),
        );
        if let Err(error) = result {
            // Record only the kind, because a provider's error message may quote the conversation.
            span.record("otel.status_code", "error").record("error.type", format_args!("{:?}", error.kind()));
        }
        let Some(reply) = result.as_ref().map_or_else(ModelError::partial, Some) else { return };
        span.record("gen_ai.response.finish_reasons", reply.finish_reason().map(|reason| json!([reason]).to_string()));
        if let Some(origin) = reply.origin() {
            span.record("gen_ai.response.id", origin.response_id.as_deref())
                .record("gen_ai.response.model", origin.response_model.as_deref());
        }
        if let Some(usage) = reply.usage() {
            // OpenTelemetry has no unsigned integer type, and would export a `u64` as a string.
            let to_signed = |tokens: u64| i64::try_from(tokens).ok();
            span.record("gen_ai.usage.input_tokens", to_signed(usage.input_tokens))
                .record("gen_ai.usage.output_tokens", to_signed(usage.output_tokens))
                .record("gen_ai.usage.cache_read.input_tokens", to_signed(usage.cached_tokens))
                .record("gen_ai.usage.cache_write.input_tokens", to_signed(usage.cache_write_tokens))
                .record("gen_ai.usage.reasoning.output_tokens", to_signed(usage.reasoning_tokens));
        }
        if records_content {
            let mut output_message = to_span_message(reply);
            output_message["finish_reason"] = reply.finish_reason().unwrap_or(&FinishReason::Stop).as_str().into();
            span.record("gen_ai.output.messages", json!([output_message]).to_string());
        }
    }
}

/// Converts `message` to the JSON format of the GenAI conventions. For images and files, only the media type is
/// recorded.
fn to_span_message(message: &Message) -> Value {
    if *message.role() == Role::Tool {
        let part = json!({"type": "tool_call_response", "id": message.tool_call_id(), "response": message.text()});
        return json!({"role": "tool", "parts": [part]});
    }
    let content = message.content().parts();
    let reasoning = message.reasoning().iter().map(|block| json!({"type": "reasoning", "content": block.text}));
    let content = content.iter().map(|part| match part {
        Part::Text(text) => json!({"type": "text", "content": text}),
        Part::Media(media) => json!({"type": "media", "mime_type": media.media_type}),
    });
    let calls = message
        .tool_calls()
        .iter()
        .map(|call| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}));
    json!({"role": message.role().as_str(), "parts": reasoning.chain(content).chain(calls).collect::<Value>()})
}
