//! Limits on the calls and tokens of one turn.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use superstep_core::{NodeError, Runtime};
use superstep_model::ToolCall;

use crate::{
    history::find_open_calls,
    middleware::{chain::Middleware, flow::Flow},
    state::HasTurn,
    turn::{StopReason, Turn},
};

/// Ends a turn before it exceeds a limit on model calls or tool calls. The counts persist across interrupts and
/// handoffs.
///
/// If the calls of a reply would together exceed a limit, none of them runs. A call of the tool for structured output
/// is not counted.
///
/// ```
/// use superstep_model::{ScriptedModel, ToolCall};
/// use superstep_prebuilt::{StopReason, create_react_agent, middleware::CallLimits, tool};
///
/// /// Searches the catalog.
/// #[tool]
/// async fn search() {}
///
/// let model = ScriptedModel::from_fn(|_| ToolCall::raw("search", ""));
/// let agent = create_react_agent(model, [search()]).middleware(CallLimits::new().tool("search", 2)).compile()?;
///
/// let state = agent.invoke_blocking("Find it", ())?.finished()?;
/// assert_eq!(state.turn.stop_reason, Some(StopReason::ToolCallLimit));
/// assert_eq!(state.turn.tool_calls["search"], 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallLimits {
    max_model_calls: Option<u32>,
    max_tool_calls: Option<u32>,
    max_calls_by_tool: BTreeMap<String, u32>,
}

impl CallLimits {
    /// Creates a middleware with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the number of replies from the model in one turn.
    pub fn model_calls(self, max_calls: u32) -> Self {
        Self { max_model_calls: Some(max_calls), ..self }
    }

    /// Limits the total number of tool calls in one turn.
    pub fn tool_calls(self, max_calls: u32) -> Self {
        Self { max_tool_calls: Some(max_calls), ..self }
    }

    /// Limits the number of calls of the tool `tool_name` in one turn.
    pub fn tool(mut self, tool_name: impl Into<String>, max_calls: u32) -> Self {
        self.max_calls_by_tool.insert(tool_name.into(), max_calls);
        self
    }

    /// Returns whether running `open_calls` would exceed the total limit or the limit of one tool.
    fn would_exceed_tool_limit(&self, turn: &Turn, open_calls: &[&ToolCall]) -> bool {
        if let Some(max_calls) = self.max_tool_calls {
            let finished_count = turn.tool_calls.values().copied().map(u64::from).sum();
            if would_exceed_limit(finished_count, open_calls.len(), max_calls) {
                return true;
            }
        }
        self.max_calls_by_tool.iter().any(|(tool_name, &max_calls)| {
            let finished_count = turn.tool_calls.get(tool_name).copied().unwrap_or(0);
            let open_count = open_calls.iter().filter(|call| call.name == *tool_name).count();
            would_exceed_limit(finished_count.into(), open_count, max_calls)
        })
    }
}

/// A reply that adds no calls is always allowed, even if the turn was handed over with a count above `max_calls`.
fn would_exceed_limit(finished_count: u64, open_count: usize, max_calls: u32) -> bool {
    open_count > 0 && finished_count + open_count as u64 > u64::from(max_calls)
}

#[async_trait]
impl<S: HasTurn, C: 'static> Middleware<S, C> for CallLimits {
    async fn before_model(&self, state: &Arc<S>, _: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        if let Some(max_calls) = self.max_model_calls
            && state.turn().model_calls >= max_calls
        {
            return Ok(Flow::stop(StopReason::ModelCallLimit));
        }
        Ok(Flow::next())
    }

    async fn after_model(&self, state: &Arc<S>, _: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        let turn = state.turn();
        let mut open_calls = find_open_calls(state.messages());
        open_calls.retain(|call| turn.output_tool.as_ref() != Some(&call.name));
        if self.would_exceed_tool_limit(turn, &open_calls) {
            return Ok(Flow::stop(StopReason::ToolCallLimit));
        }
        Ok(Flow::next())
    }

    fn tool_names(&self) -> Vec<&str> {
        self.max_calls_by_tool.keys().map(String::as_str).collect()
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

/// Ends a turn before its next model call, if the turn's [usage](crate::Turn::usage) has reached a number of tokens.
///
/// A model call in progress is never cancelled, so the final usage can exceed the budget. Only the tokens that the
/// provider reports are counted.
#[derive(Clone, Copy, Debug)]
pub struct TokenBudget {
    max_tokens: u64,
}

impl TokenBudget {
    /// Creates a budget of `max_tokens` for the sum of input tokens and output tokens.
    pub fn new(max_tokens: u64) -> Self {
        Self { max_tokens }
    }
}

#[async_trait]
impl<S: HasTurn, C: 'static> Middleware<S, C> for TokenBudget {
    async fn before_model(&self, state: &Arc<S>, _: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        if state.turn().usage.total_tokens() >= self.max_tokens {
            return Ok(Flow::stop(StopReason::TokenBudget));
        }
        Ok(Flow::next())
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tool_limits_count_finished_and_open_calls() {
        let turn = Turn { tool_calls: [("read".to_owned(), 2), ("write".to_owned(), 1)].into(), ..Turn::default() };
        for (limits, open_tool_names, expected) in [
            (CallLimits::new(), &["read"][..], false),
            (CallLimits::new().tool_calls(4), &["read"], false),
            (CallLimits::new().tool_calls(4), &["read", "write"], true),
            (CallLimits::new().tool_calls(0), &[], false),
            (CallLimits::new().tool("read", 3), &["read", "write"], false),
            (CallLimits::new().tool("read", 2), &["read"], true),
            (CallLimits::new().tool("read", 0), &["write"], false),
            (CallLimits::new().tool("delete", 0), &["delete"], true),
        ] {
            let open_calls: Vec<_> = open_tool_names.iter().map(|name| ToolCall::raw(*name, "")).collect();
            let exceeds_limit = limits.would_exceed_tool_limit(&turn, &Vec::from_iter(&open_calls));
            assert_eq!(exceeds_limit, expected, "{limits:?}, {open_tool_names:?}");
        }
    }
}
