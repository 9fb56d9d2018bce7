//! Deserializes token usage.

use serde::Deserialize;

use super::count::TokenCount;
use crate::{Cost, Usage};

/// The union of the usage fields in all supported formats.
#[derive(Deserialize)]
pub(super) struct RawUsage {
    #[serde(rename = "input_tokens", alias = "prompt_tokens")]
    input_tokens: Option<TokenCount>,
    #[serde(rename = "output_tokens", alias = "completion_tokens")]
    output_tokens: Option<TokenCount>,
    #[serde(rename = "cached_tokens")]
    cached_tokens: Option<TokenCount>,
    #[serde(rename = "reasoning_tokens")]
    reasoning_tokens: Option<TokenCount>,
    #[serde(rename = "cache_write_tokens")]
    cache_write_tokens: Option<TokenCount>,
    #[serde(rename = "cost_nano_usd")]
    cost: Option<Cost>,
    #[serde(alias = "prompt_tokens_details", alias = "input_tokens_details")]
    input_token_details: Option<Box<TokenDetails>>,
    #[serde(alias = "completion_tokens_details", alias = "output_tokens_details")]
    output_token_details: Option<Box<TokenDetails>>,
    // Anthropic does not include these two counts in `input_tokens`.
    cache_read_input_tokens: Option<TokenCount>,
    cache_creation_input_tokens: Option<TokenCount>,
}

#[derive(Default, Deserialize)]
struct TokenDetails {
    #[serde(alias = "cached_tokens")]
    cache_read: Option<TokenCount>,
    #[serde(alias = "cache_write_tokens")]
    cache_creation: Option<TokenCount>,
    #[serde(alias = "reasoning_tokens", alias = "thinking_tokens")]
    reasoning: Option<TokenCount>,
}

impl From<RawUsage> for Usage {
    fn from(raw: RawUsage) -> Self {
        let or_zero = |count: Option<TokenCount>| count.map_or(0, |TokenCount(tokens)| tokens);
        let details = raw.input_token_details.map_or_else(TokenDetails::default, |details| *details);
        let cached_tokens = raw.cached_tokens.or(details.cache_read);
        // A gateway that reports both forms has already added the cache counts to the input.
        let is_input_total = cached_tokens.is_some();
        let mut usage = Self {
            input_tokens: or_zero(raw.input_tokens),
            output_tokens: or_zero(raw.output_tokens),
            cached_tokens: or_zero(cached_tokens),
            reasoning_tokens: or_zero(raw.reasoning_tokens.or_else(|| raw.output_token_details?.reasoning)),
            cache_write_tokens: or_zero(raw.cache_write_tokens.or(details.cache_creation)),
            cost: raw.cost,
        };
        if !is_input_total && (raw.cache_read_input_tokens.is_some() || raw.cache_creation_input_tokens.is_some()) {
            usage.cached_tokens = or_zero(raw.cache_read_input_tokens);
            usage.cache_write_tokens = or_zero(raw.cache_creation_input_tokens);
            usage.input_tokens =
                usage.input_tokens.saturating_add(usage.cached_tokens).saturating_add(usage.cache_write_tokens);
        }
        usage
    }
}
