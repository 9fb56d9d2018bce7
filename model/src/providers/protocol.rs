//! The wire protocols of chat models.

/// The HTTP API through which a [`Model`](crate::Model) is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI's Responses API.
    Responses,
    /// OpenAI's Chat Completions API, which most compatible servers implement.
    ChatCompletions,
    /// Anthropic's Messages API.
    AnthropicMessages,
    /// Gemini's `streamGenerateContent` API.
    Gemini,
}

impl Protocol {
    pub(super) fn is_openai(self) -> bool {
        matches!(self, Self::Responses | Self::ChatCompletions)
    }

    /// Returns the `format` of the opaque blocks that this protocol stores and replays.
    pub(super) fn opaque_format(self) -> &'static str {
        match self {
            Self::Responses => "openai_responses",
            Self::ChatCompletions => "reasoning_details",
            Self::AnthropicMessages => "anthropic",
            Self::Gemini => "gemini",
        }
    }
}

/// The lowest `max_output_tokens` that the Responses API accepts.
pub(super) const MIN_RESPONSES_OUTPUT_TOKENS: u32 = 16;
/// The `Reasoning::format` of a Gemini thought signature. The block precedes the part that it signs.
pub(super) const THOUGHT_SIGNATURE: &str = crate::Reasoning::THOUGHT_SIGNATURE;
/// The `Reasoning::format` of a reasoning item of the Responses API.
pub(super) const ENCRYPTED_CONTENT: &str = crate::Reasoning::ENCRYPTED_CONTENT;

#[cfg(test)]
mod tests {
    use super::{Protocol::*, *};

    /// Stored threads contain these values.
    #[test]
    fn format_names_are_stable() {
        assert_eq!([THOUGHT_SIGNATURE, ENCRYPTED_CONTENT], ["thought_signature", "encrypted_content"]);
        assert_eq!(
            [Responses, ChatCompletions, AnthropicMessages, Gemini].map(Protocol::opaque_format),
            ["openai_responses", "reasoning_details", "anthropic", "gemini"]
        );
    }
}
