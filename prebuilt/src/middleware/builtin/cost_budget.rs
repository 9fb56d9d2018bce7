//! A limit on the cost of one turn.

use std::sync::Arc;

use async_trait::async_trait;
use superstep_core::{NodeError, Runtime};
use superstep_model::Cost;

use crate::{
    middleware::{chain::Middleware, flow::Flow},
    state::HasTurn,
    turn::StopReason,
};

/// Ends a turn before its next model call, if the cost of the turn's [usage](crate::Turn::usage) has reached a limit.
///
/// A model call in progress is never cancelled, so the final cost can exceed the budget. If the turn has used a model
/// whose price is unknown, the budget cannot be enforced, and the run fails instead of making another model call.
///
/// ```
/// use superstep_model::{Cost, Message, ScriptedModel, ToolCall, Usage};
/// use superstep_prebuilt::{StopReason, create_react_agent, middleware::CostBudget, tool};
///
/// /// Searches the catalog.
/// #[tool]
/// async fn search() {}
///
/// let usage = Usage::new(900, 100).with_cost(Cost::from_usd(0.02));
/// let model = ScriptedModel::from_fn(move |_| Message::from(ToolCall::raw("search", "")).with_usage(usage));
/// let agent = create_react_agent(model, [search()]).middleware(CostBudget::new(Cost::from_usd(0.05))).compile()?;
///
/// let turn = agent.invoke_blocking("Find it", ())?.finished()?.turn.clone();
/// assert_eq!((turn.stop_reason, turn.model_calls), (Some(StopReason::CostBudget), 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CostBudget {
    max_cost: Cost,
}

impl CostBudget {
    /// Creates a budget of `max_cost` for each turn.
    pub fn new(max_cost: Cost) -> Self {
        Self { max_cost }
    }
}

#[async_trait]
impl<S: HasTurn, C: 'static> Middleware<S, C> for CostBudget {
    async fn before_model(&self, state: &Arc<S>, _: &Runtime<C>) -> Result<Flow<S>, NodeError> {
        let usage = state.turn().usage;
        if usage.cost.is_none() && usage.total_tokens() > 0 {
            return Err("`CostBudget` cannot be enforced, because the turn used a model with an unknown price; set \
                `price` with `Model::override_capabilities`, or use `TokenBudget`"
                .into());
        }
        if usage.cost.unwrap_or(Cost::ZERO) >= self.max_cost {
            return Ok(Flow::stop(StopReason::CostBudget));
        }
        Ok(Flow::next())
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}
