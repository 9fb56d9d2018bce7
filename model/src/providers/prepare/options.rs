//! Adapts the sampling and reasoning options to the model.

use super::{history::Turn, target::Target, tools::Toolset};
use crate::{
    Block, ChatCompletionsSupport, ChatRequest, ModelError, Protocol, ReasoningEffort, ReasoningLevel, SamplingSupport,
    ToolChoice, providers::provider::Provider,
};

/// Anthropic's lowest `budget_tokens`, which must also be less than `max_tokens`.
const MIN_THINKING_BUDGET: u32 = 1024;

pub(in crate::providers) struct Options {
    pub(in crate::providers) temperature: Option<f64>,
    pub(in crate::providers) top_p: Option<f64>,
    pub(in crate::providers) max_tokens: Option<u32>,
    pub(in crate::providers) stop: Vec<String>,
    /// `None` leaves the level to the model.
    pub(in crate::providers) reasoning_level: Option<ReasoningLevel>,
    pub(in crate::providers) is_reasoning: bool,
}

impl Options {
    pub(super) fn new(request: &ChatRequest, target: &Target<'_>, toolset: &Toolset) -> Result<Self, ModelError> {
        if [request.temperature, request.top_p].into_iter().flatten().any(|number| !number.is_finite()) {
            return Err(ModelError::invalid_request("`temperature` and `top_p` must be finite numbers"));
        }
        let capabilities = &target.capabilities;
        let reasoning_level = select_reasoning_level(request, target, toolset);
        let mut options = Self {
            temperature: request.temperature,
            top_p: request.top_p,
            max_tokens: request.max_tokens.map(|limit| limit.min(capabilities.max_output_tokens.unwrap_or(limit))),
            stop: request.stop.clone(),
            reasoning_level,
            is_reasoning: reasoning_level.map_or(capabilities.reasons_by_default, ReasoningLevel::is_on),
        };

        let accepts_sampling = match capabilities.sampling {
            SamplingSupport::Always => true,
            SamplingSupport::WithoutReasoning => !options.is_reasoning,
            SamplingSupport::Never => false,
        };
        if !accepts_sampling && options.temperature.take().is_some() {
            warn_of_omission("temperature", target);
        }
        // Anthropic accepts only one of the two.
        let is_conflicting = target.protocol == Protocol::AnthropicMessages && options.temperature.is_some();
        if (!accepts_sampling || is_conflicting) && options.top_p.take().is_some() {
            warn_of_omission("top_p", target);
        }
        if !options.stop.is_empty() && (!capabilities.accepts_stop_sequences || target.protocol == Protocol::Responses)
        {
            options.stop.clear();
            warn_of_omission("stop", target);
        }
        Ok(options)
    }

    /// Turns Anthropic's budgeted thinking off in a tool loop that started without it, which Anthropic rejects.
    pub(super) fn adapt_to_history(&mut self, turns: &[Turn], target: &Target<'_>) {
        if !self.is_reasoning || !uses_thinking_budget(target) {
            return;
        }
        let mut first_block = None;
        for turn in turns.iter().rev() {
            match turn {
                Turn::Assistant(blocks) if blocks.iter().any(|block| matches!(block, Block::ToolCall(_))) => {
                    first_block = blocks.first()
                }
                Turn::Assistant(_) => break,
                _ => {}
            }
        }
        if first_block.is_some_and(|block| !matches!(block, Block::Reasoning(_))) {
            self.reasoning_level = None;
            self.is_reasoning = false;
            warn_of_omission("reasoning_effort", target);
        }
    }

    pub(super) fn allows_forced_tool_choice(&self, target: &Target<'_>) -> bool {
        let excludes_reasoning = target.provider == Provider::DeepSeek || uses_thinking_budget(target);
        target.capabilities.accepts_forced_tool_choice && !(self.is_reasoning && excludes_reasoning)
    }
}

fn select_reasoning_level(request: &ChatRequest, target: &Target<'_>, toolset: &Toolset) -> Option<ReasoningLevel> {
    let capabilities = &target.capabilities;
    let mut requested = request.reasoning_effort.map(|effort| match effort {
        ReasoningEffort::None => ReasoningLevel::Off,
        ReasoningEffort::Low => ReasoningLevel::Low,
        ReasoningEffort::Medium => ReasoningLevel::Medium,
        ReasoningEffort::High => ReasoningLevel::High,
    });
    // DeepSeek reasons by default, and rejects a forced tool call while it reasons.
    if target.provider == Provider::DeepSeek && matches!(toolset.choice, ToolChoice::Required | ToolChoice::Tool(_)) {
        requested.get_or_insert(ReasoningLevel::Off);
    }
    let conflicts_with_tools = target.protocol == Protocol::ChatCompletions
        && capabilities.chat_completions == ChatCompletionsSupport::ToolsOrReasoning
        && !toolset.tools.is_empty();
    let exceeds_max_tokens =
        uses_thinking_budget(target) && request.max_tokens.is_some_and(|limit| limit <= MIN_THINKING_BUDGET);
    if conflicts_with_tools || exceeds_max_tokens || capabilities.reasoning_levels.is_empty() {
        if requested.is_some_and(ReasoningLevel::is_on) {
            warn_of_omission("reasoning_effort", target);
        }
        requested = conflicts_with_tools.then_some(ReasoningLevel::Off);
    }
    let requested = requested?;
    let levels = &capabilities.reasoning_levels;
    levels.iter().find(|level| **level >= requested).or(levels.last()).copied()
}

fn uses_thinking_budget(target: &Target<'_>) -> bool {
    target.protocol == Protocol::AnthropicMessages && target.capabilities.uses_reasoning_budget
}

fn warn_of_omission(option: &str, target: &Target<'_>) {
    tracing::warn!(model = target.model, option, "the model rejects this option in this request, so it was omitted");
}
