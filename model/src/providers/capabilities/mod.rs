//! What a model accepts, and what it costs.

mod price;
mod table;

pub use self::price::{Price, PriceList};
pub(super) use self::{price::BillingDetails, table::find_capabilities};

/// The rules that a [`Model`](crate::Model) follows when it builds a request.
///
/// The defaults depend on the model's name. An unknown model of a known family, such as a new Claude model, gets the
/// rules of the family's newest model. For any other name, each option is sent as it is set.
///
/// ```
/// use superstep_model::{ChatModel, Model, Price};
///
/// let model = Model::named("ollama:qwen3").override_capabilities(|capabilities| {
///     capabilities.context_window = Some(32_768);
///     capabilities.accepts_images = false;
///     capabilities.price = Some(Price::per_million_tokens(0.0, 0.0));
/// });
/// assert_eq!(model.context_window(), Some(32_768));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The maximum number of tokens in a request and its reply together.
    pub context_window: Option<u64>,
    /// The upper limit of `max_tokens`. It is also the default where the protocol requires a value.
    pub max_output_tokens: Option<u32>,
    /// A price that takes precedence over the model's [`PriceList`].
    pub price: Option<Price>,

    /// If `false`, each image is replaced with a text note.
    pub accepts_images: bool,
    /// If `false`, each PDF or office document is replaced with a text note.
    pub accepts_documents: bool,
    /// If `false`, each audio or video file is replaced with a text note.
    pub accepts_audio_and_video: bool,
    /// If `false`, a system message after the start of the conversation is sent as a user message in `<system>` tags.
    pub accepts_late_system_messages: bool,
    /// If `false`, a tool choice that forces a call is replaced with an instruction in the system prompt.
    pub accepts_forced_tool_choice: bool,
    /// If `false`, stop sequences are omitted.
    pub accepts_stop_sequences: bool,
    /// When the model accepts `temperature` and `top_p`.
    pub sampling: SamplingSupport,
    /// How the model is given a response schema.
    pub response_schema: SchemaSupport,

    /// The accepted levels, in ascending order. A request gets the lowest one that is at least its effort. Empty if the
    /// model does not reason.
    pub reasoning_levels: Vec<ReasoningLevel>,
    /// Whether the model reasons if the request sets no effort.
    pub reasons_by_default: bool,
    /// Whether Anthropic's and Gemini's protocols send the level as a token budget.
    pub uses_reasoning_budget: bool,
    /// Whether a Claude thinking block becomes invalid when anything before it changes.
    pub binds_reasoning_to_prefix: bool,
    /// Whether the first tool call of each reply needs a Gemini thought signature.
    pub requires_call_signature: bool,

    /// Whether OpenAI's reasoning is returned encrypted, and `max_tokens` is sent as `max_completion_tokens`.
    pub is_openai_reasoning_model: bool,
    /// Which requests the model accepts through Chat Completions.
    pub chat_completions: ChatCompletionsSupport,
    /// If `false`, a Chat Completions stream that ends with `[DONE]` is complete even without a finish reason.
    pub requires_finish_reason: bool,
}

/// When a model accepts `temperature` and `top_p`. Otherwise they are omitted, with a `tracing` warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SamplingSupport {
    /// In every request.
    Always,
    /// Only while reasoning is off.
    WithoutReasoning,
    /// In no request.
    Never,
}

/// How a model is given a response schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchemaSupport {
    /// In the protocol's field for it.
    Native,
    /// As `Native` in a request without tools, and as `Tool` otherwise.
    NativeWithoutTools,
    /// In the system prompt, with Chat Completions' JSON mode.
    JsonMode,
    /// As the parameters of an additional tool, whose arguments become the text of the reply.
    Tool,
}

/// Which requests a model accepts through Chat Completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChatCompletionsSupport {
    /// All requests.
    Full,
    /// Requests with tools or with reasoning, but not with both.
    ToolsOrReasoning,
    /// None: the model requires the Responses API.
    Unsupported,
}

/// An amount of reasoning, as providers define it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ReasoningLevel {
    /// No reasoning.
    Off,
    /// Anthropic's `between_tools`: only short notes between tool calls.
    BetweenTools,
    /// `minimal`.
    Minimal,
    /// `low`.
    Low,
    /// `medium`.
    Medium,
    /// `high`.
    High,
}

impl ReasoningLevel {
    pub(super) fn is_on(self) -> bool {
        self >= Self::Minimal
    }

    pub(super) fn as_effort(self) -> &'static str {
        match self {
            Self::Off | Self::BetweenTools => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }

    pub(super) fn to_token_budget(self) -> u32 {
        match self {
            Self::Off | Self::BetweenTools => 0,
            Self::Minimal => 128,
            Self::Low => 1024,
            Self::Medium => 8000,
            Self::High => 24_000,
        }
    }
}
