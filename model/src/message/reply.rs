//! Reasoning, token usage and finish reason: the parts of a model's reply other than its content.
//!
//! The doc comments on `Reasoning`, `Usage` and their fields are also the descriptions in the JSON Schema of a message.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign},
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

use super::Cost;

/// A block of what the model thought before it answered.
///
/// Some providers refuse a conversation unless their blocks come back unchanged. A block goes back only to a provider
/// that knows its `format`, so a thread can change models.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Reasoning {
    /// The thoughts or a summary of them; empty when the provider hides them.
    #[serde(rename = "text")]
    pub text: String,
    /// The provider's name for this kind of block: `reasoning_content` (DeepSeek), `thinking` and `redacted_thinking`
    /// (Anthropic), `encrypted_content` (OpenAI) or `thought_signature` (Gemini). Without one, the block is only for
    /// people to read.
    #[serde(rename = "format", skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The provider's signature, or its encrypted thoughts.
    #[serde(rename = "signature", skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// The provider's id for the block, which OpenAI requires with `encrypted_content`.
    #[serde(rename = "id", skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Reasoning {
    pub(crate) const REASONING_CONTENT: &str = "reasoning_content";
    pub(crate) const THINKING: &str = "thinking";
    pub(crate) const REDACTED_THINKING: &str = "redacted_thinking";
    /// Gemini's thought signature. The block precedes the part that it signs.
    pub(crate) const THOUGHT_SIGNATURE: &str = "thought_signature";
    /// A reasoning item of OpenAI's Responses API.
    pub(crate) const ENCRYPTED_CONTENT: &str = "encrypted_content";

    /// Creates a display-only block. It has no `format`, so it is never sent to a provider.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets `format` and `signature`. The block is then included in requests to a provider that uses `format`.
    #[must_use]
    pub fn with_format(self, format: impl Into<String>, signature: Option<String>) -> Self {
        Self { format: Some(format.into()), signature, ..self }
    }
}

/// The token counts and cost of one or more model calls. The cost of a sum is unknown if the cost of any term is.
///
/// ```
/// use superstep_model::{Cost, Usage};
///
/// let total: Usage = [Usage::new(10, 2), Usage::new(20, 3)].into_iter().sum();
/// assert_eq!(total.total_tokens(), 35);
///
/// let priced = Usage::new(10, 2).with_cost(Cost::from_usd(0.5));
/// assert_eq!([priced, priced].into_iter().sum::<Usage>().cost, Some(Cost::from_usd(1.0)));
/// assert_eq!((priced + total).cost, None);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    #[serde(rename = "input_tokens")]
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    #[serde(rename = "output_tokens")]
    pub output_tokens: u64,
    /// The input tokens that came from the provider's cache.
    #[serde(rename = "cached_tokens", skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// The output tokens that went on reasoning.
    #[serde(rename = "reasoning_tokens", skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
    /// The input tokens that were written to the provider's cache.
    #[serde(rename = "cache_write_tokens", skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The cost of the tokens, if their price is known.
    #[serde(rename = "cost_nano_usd", skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Creates a usage with no cached tokens, no reasoning tokens and an unknown cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Sets the cost.
    #[must_use]
    pub fn with_cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Returns the sum of `input_tokens` and `output_tokens`, saturating on overflow.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost = match (self.cost, other.cost) {
            (Some(left), Some(right)) => Some(left + right),
            // A usage without tokens, such as the initial value of a sum, costs nothing at any price.
            (Some(cost), None) if other.total_tokens() == 0 => Some(cost),
            (None, Some(cost)) if self.total_tokens() == 0 => Some(cost),
            _ => None,
        };
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            cost,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

/// The reason that a model stopped generating. `From<&str>` accepts the values that each provider uses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model completed its reply, or generated a stop sequence.
    Stop,
    /// The model requested tool calls.
    ToolCalls,
    /// The model reached the token limit, so the reply is incomplete.
    Length,
    /// The model declined the request, or the provider's content filter blocked the reply.
    Refusal,
    /// Any other reason, as reported by the provider.
    Other(Box<str>),
}

impl FinishReason {
    /// Returns the serialized name: `stop`, `tool_calls`, `length`, `refusal`, or the value in [`Other`](Self::Other).
    pub fn as_str(&self) -> &str {
        match self {
            Self::Stop => "stop",
            Self::ToolCalls => "tool_calls",
            Self::Length => "length",
            Self::Refusal => "refusal",
            Self::Other(reason) => reason,
        }
    }
}

impl From<&str> for FinishReason {
    fn from(reason: &str) -> Self {
        match reason {
            "stop" | "end_turn" | "stop_sequence" | "STOP" => Self::Stop,
            "tool_calls" | "tool_use" | "function_call" => Self::ToolCalls,
            "length" | "max_tokens" | "model_context_window_exceeded" | "MAX_TOKENS" => Self::Length,
            "refusal"
            | "content_filter"
            | "SAFETY"
            | "RECITATION"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "IMAGE_SAFETY"
            | "IMAGE_PROHIBITED_CONTENT"
            | "IMAGE_RECITATION" => Self::Refusal,
            other => Self::Other(other.into()),
        }
    }
}

impl fmt::Display for FinishReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for FinishReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for FinishReason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(SmolStr::deserialize(deserializer)?.as_str().into())
    }
}
