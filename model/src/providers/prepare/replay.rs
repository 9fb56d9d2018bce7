//! Selects the blocks of a stored reply that the target model accepts.

use super::{reduction::Reductions, target::Target};
use crate::{
    Block, Message, Protocol, Reasoning,
    providers::{
        protocol::{ENCRYPTED_CONTENT, THOUGHT_SIGNATURE},
        provider::Provider,
    },
};

/// The value that Gemini documents for a tool call that it did not generate.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

/// Returns the blocks to send for `message`, in their original order. Returns none if it has no text and no tool calls,
/// because providers reject such a message even though they sometimes generate one.
pub(super) fn select_blocks(message: &Message, target: &Target<'_>, reductions: Reductions) -> Vec<Block> {
    if message.text().trim().is_empty() && message.tool_calls().is_empty() {
        return Vec::new();
    }
    // Only the service that issued a signature can verify it. An imported message has no origin.
    let is_verifiable = !reductions.omits_reasoning && (message.origin().is_none() || target.is_provider_of(message));
    let is_gemini = target.protocol == Protocol::Gemini || target.capabilities.requires_call_signature;
    let keeps_call_signatures = if is_gemini { is_verifiable } else { is_verifiable && target.is_model_of(message) };
    let mut needs_signature = target.capabilities.requires_call_signature;

    let mut blocks = message.blocks();
    blocks.retain_mut(|block| match block {
        Block::Text { text, phase } => {
            phase.take_if(|_| !target.capabilities.is_openai_reasoning_model && !target.is_model_of(message));
            target.protocol != Protocol::AnthropicMessages || !text.trim().is_empty()
        }
        Block::ToolCall(call) => {
            call.signature.take_if(|signature| !keeps_call_signatures || signature.is_empty());
            if std::mem::take(&mut needs_signature) {
                call.signature.get_or_insert_with(|| PLACEHOLDER_SIGNATURE.to_owned());
            }
            true
        }
        Block::Reasoning(reasoning) if target.protocol == Protocol::AnthropicMessages => {
            // Anthropic's signatures are also valid on Bedrock and Vertex.
            let is_thinking =
                matches!(reasoning.format.as_deref(), Some(Reasoning::THINKING | Reasoning::REDACTED_THINKING));
            !reductions.omits_reasoning && is_thinking && is_signed(reasoning)
        }
        Block::Reasoning(reasoning) => match (reasoning.format.as_deref(), target.protocol) {
            (Some(Reasoning::REASONING_CONTENT), Protocol::ChatCompletions) => {
                let is_compatible_server = target.provider == Provider::OpenAi && !target.is_official_api;
                let is_accepted = is_compatible_server && !target.model.starts_with("gpt-");
                !reductions.omits_reasoning
                    && (target.provider == Provider::DeepSeek || is_accepted || target.is_model_of(message))
            }
            (Some(ENCRYPTED_CONTENT), Protocol::Responses) => {
                let is_accepted = target.capabilities.is_openai_reasoning_model || target.is_model_of(message);
                is_verifiable && is_accepted && is_signed(reasoning) && reasoning.id.is_some()
            }
            (Some(THOUGHT_SIGNATURE), Protocol::Gemini) => is_verifiable && is_signed(reasoning),
            _ => false,
        },
        Block::Opaque { format, data } => {
            let is_own = match target.protocol {
                // One gateway serves the models of many providers.
                Protocol::ChatCompletions => target.is_model_of(message),
                _ => target.is_provider_of(message),
            };
            is_verifiable && is_own && format == target.protocol.opaque_format() && data.is_object()
        }
    });
    // OpenAI and Anthropic reject reasoning that no other block follows.
    if matches!(target.protocol, Protocol::Responses | Protocol::AnthropicMessages) {
        while blocks.pop_if(|block| matches!(block, Block::Reasoning(_))).is_some() {}
    }
    blocks
}

fn is_signed(reasoning: &Reasoning) -> bool {
    reasoning.signature.as_ref().is_some_and(|signature| !signature.is_empty())
}
