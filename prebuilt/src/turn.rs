//! The record of an agent's work on one input.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use superstep_model::{Usage, UsageByModel};

use crate::error::AgentError;

/// The record of an agent's work on its latest input: the stop reason, the result and the usage.
///
/// A turn continues across interrupts and handoffs, so it may span several runs.
///
/// ```
/// use superstep_model::{Message, ScriptedModel, Usage};
/// use superstep_prebuilt::{StopReason, create_react_agent};
///
/// let model = ScriptedModel::new([Message::assistant("Hello!").with_usage(Usage::new(8, 2))]);
/// let state = create_react_agent(model, []).compile()?.invoke_blocking("hi", ())?.finished()?;
///
/// assert_eq!(state.turn.answer()?, "Hello!");
/// assert_eq!(state.turn.stop_reason, Some(StopReason::Answered));
/// assert_eq!(state.turn.usage.total_tokens(), 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Turn {
    /// The reason why the turn ended, or `None` while it is in progress.
    #[serde(rename = "stop_reason", skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// The [name](crate::AgentBuilder::name) of the agent that worked on the turn most recently.
    #[serde(rename = "agent", skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The tokens of every model call of the turn, including the calls of hooks, tools and sub-agents, and replies that
    /// failed or were discarded.
    #[serde(rename = "usage")]
    pub usage: Usage,
    /// The part of `usage` that each model caused. Usage that a tool or a hook reports itself belongs to no model.
    #[serde(rename = "usage_by_model", skip_serializing_if = "UsageByModel::is_empty")]
    pub usage_by_model: UsageByModel,
    /// The sum of `usage_by_model` over the earlier turns of the thread.
    #[serde(rename = "earlier_usage_by_model", skip_serializing_if = "UsageByModel::is_empty")]
    pub(crate) earlier_usage_by_model: UsageByModel,
    /// The number of replies from the model.
    #[serde(rename = "model_calls")]
    pub model_calls: u32,
    /// The number of calls that have a result, by tool name.
    #[serde(rename = "tool_calls", skip_serializing_if = "BTreeMap::is_empty")]
    pub tool_calls: BTreeMap<String, u32>,
    /// The final text of the turn.
    #[serde(rename = "text", skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    /// The validated structured output.
    #[serde(rename = "output", skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Value>,
    /// The name of the tool that the model must call to return the structured output.
    #[serde(rename = "output_tool", skip_serializing_if = "Option::is_none")]
    pub(crate) output_tool: Option<String>,
    /// The id of the user message that started the turn.
    #[serde(rename = "question", skip_serializing_if = "Option::is_none")]
    pub(crate) user_message_id: Option<String>,
    /// The id of the model's latest reply. Every call before that reply has a result.
    #[serde(rename = "reply", skip_serializing_if = "Option::is_none")]
    pub(crate) last_reply_id: Option<String>,
    /// The call ids of the latest reply in their original order, which later edits of the reply do not change.
    #[serde(rename = "call_ids", skip_serializing_if = "Vec::is_empty")]
    pub(crate) original_call_ids: Vec<String>,
    /// The number of consecutive invalid replies, and the error message for the last of them.
    #[serde(rename = "invalid", skip_serializing_if = "Option::is_none")]
    pub(crate) invalid_replies: Option<(u32, String)>,
}

impl Turn {
    /// Returns the model's final text, or the result of the tool that ended the turn.
    ///
    /// # Errors
    ///
    /// Returns [`AgentError::NotEnded`] if the turn has not ended, and [`AgentError::Incomplete`] if it ended but is
    /// not [complete](StopReason::is_complete). This prevents a partial answer from being mistaken for a complete one.
    pub fn answer(&self) -> Result<&str, AgentError> {
        match &self.stop_reason {
            Some(reason) if reason.is_complete() => Ok(&self.text),
            Some(reason) => Err(AgentError::Incomplete(reason.clone())),
            None => Err(AgentError::NotEnded),
        }
    }

    /// Returns the final text of the turn, whether or not the turn is complete.
    pub fn partial_answer(&self) -> &str {
        &self.text
    }

    /// Returns the [structured output](crate::AgentBuilder::structured_output).
    ///
    /// # Errors
    ///
    /// Returns the errors of [`answer`](Self::answer) and of [`partial_output`](Self::partial_output).
    pub fn output<T: DeserializeOwned>(&self) -> Result<T, AgentError> {
        self.answer()?;
        self.partial_output()
    }

    /// Returns the structured output, even if a limit forced the model to produce it before the work was complete.
    ///
    /// # Errors
    ///
    /// Returns [`AgentError::NoOutput`] if the turn has no output, or if the output cannot be deserialized as a `T`.
    pub fn partial_output<T: DeserializeOwned>(&self) -> Result<T, AgentError> {
        let output = self.output.as_ref().ok_or_else(|| AgentError::NoOutput("the model returned no output".into()))?;
        T::deserialize(output).map_err(|error| AgentError::NoOutput(error.to_string()))
    }

    /// Returns the sum of [`usage_by_model`](#structfield.usage_by_model) over this turn and the earlier turns of the
    /// thread. Removing messages from the conversation does not reduce it.
    pub fn thread_usage_by_model(&self) -> UsageByModel {
        let mut usage_by_model = self.earlier_usage_by_model.clone();
        usage_by_model += &self.usage_by_model;
        usage_by_model
    }

    /// Increments the count of consecutive invalid replies if there is a `validation_error`, and resets it otherwise.
    pub(crate) fn update_invalid_replies(&mut self, validation_error: Option<String>) {
        let previous_count = self.invalid_replies.take().map_or(0, |(count, _)| count);
        self.invalid_replies = validation_error.map(|error| (previous_count.saturating_add(1), error));
    }
}

/// The reason why a [`Turn`] ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum StopReason {
    /// The model returned its final answer.
    #[serde(rename = "answered")]
    Answered,
    /// A tool [ended the turn](crate::ToolOutput::end_turn), and its result is the answer.
    #[serde(rename = "ended_by_tool")]
    EndedByTool,
    /// A tool handed the conversation off to a node of the parent graph.
    #[serde(rename = "handoff")]
    Handoff,
    /// The recursion limit left no steps for tools, so the model had to answer without calling any more.
    #[serde(rename = "step_limit")]
    StepLimit,
    /// The model's answer was truncated at its limit on output tokens.
    #[serde(rename = "max_tokens")]
    MaxTokens,
    /// The [limit](crate::middleware::CallLimits) on model calls was reached.
    #[serde(rename = "model_call_limit")]
    ModelCallLimit,
    /// A [limit](crate::middleware::CallLimits) on tool calls was reached.
    #[serde(rename = "tool_call_limit")]
    ToolCallLimit,
    /// The [token budget](crate::middleware::TokenBudget) was exhausted.
    #[serde(rename = "token_budget")]
    TokenBudget,
    /// A middleware stopped the turn, for the reason in the string.
    #[serde(rename = "stopped")]
    Stopped(String),
    /// The [cost budget](crate::middleware::CostBudget) was exhausted.
    #[serde(rename = "cost_budget")]
    CostBudget,
}

impl StopReason {
    /// Returns whether the agent finished its work, which is true for `Answered` and `EndedByTool`.
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Answered | Self::EndedByTool)
    }
}

impl From<&str> for StopReason {
    fn from(reason: &str) -> Self {
        Self::Stopped(reason.to_owned())
    }
}

impl From<String> for StopReason {
    fn from(reason: String) -> Self {
        Self::Stopped(reason)
    }
}

// The model reads these texts in the results of calls that did not run.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Answered => "the model answered",
            Self::EndedByTool => "a tool ended the turn",
            Self::Handoff => "the work was handed off",
            Self::StepLimit => "the recursion limit was reached",
            Self::MaxTokens => "the model ran out of tokens",
            Self::ModelCallLimit => "the limit on model calls was reached",
            Self::ToolCallLimit => "the limit on tool calls was reached",
            Self::TokenBudget => "the token budget was spent",
            Self::CostBudget => "the cost budget was spent",
            Self::Stopped(reason) => reason,
        })
    }
}
