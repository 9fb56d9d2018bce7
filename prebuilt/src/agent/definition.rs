//! The immutable parts of a compiled agent, which its two nodes share.

use std::sync::Arc;

use superstep_core::{NodeError, Runtime};
use superstep_model::{ChatModel, ChatRequest};

use super::{pending_writes::PendingWrites, structured_output::StructuredOutput};
use crate::{
    middleware::{HookStage, Jump, MiddlewareChain, check_not_paused},
    state::HasTurn,
};

pub(super) struct AgentDefinition<S: HasTurn, C: 'static> {
    pub(super) name: Option<String>,
    pub(super) model: Arc<dyn ChatModel>,
    pub(super) chain: Arc<MiddlewareChain<S, C>>,
    /// The request that each model call starts from. It has the tools, but no messages.
    pub(super) base_request: ChatRequest,
    pub(super) structured_output: Option<StructuredOutput>,
    pub(super) max_corrections: u32,
    /// Whether the agent has any tool other than the one for structured output.
    pub(super) has_tools: bool,
}

impl<S: HasTurn, C: 'static> AgentDefinition<S, C> {
    pub(super) fn has_middleware(&self) -> bool {
        !self.chain.middleware.is_empty()
    }

    /// Returns the name of the tool that the model must call to return structured output.
    pub(super) fn output_tool_name(&self) -> Option<&str> {
        self.structured_output.as_ref()?.tool_name()
    }

    /// Runs the `stage` hook of each middleware and adds its updates to `writes`. Stops at the first hook that jumps.
    pub(super) async fn run_hooks(
        &self,
        stage: HookStage,
        writes: &mut PendingWrites<S>,
        runtime: &Runtime<C>,
    ) -> Result<Option<Jump>, NodeError> {
        let mut remaining_middleware = self.chain.middleware.iter();
        loop {
            // The `after_*` hooks run from the innermost middleware to the outermost.
            let middleware =
                if stage.is_after_call() { remaining_middleware.next_back() } else { remaining_middleware.next() };
            let Some(middleware) = middleware else { return Ok(None) };

            let state = writes.get_state()?;
            let hook_future = match stage {
                HookStage::BeforeAgent => middleware.before_agent(state, runtime),
                HookStage::BeforeModel => middleware.before_model(state, runtime),
                HookStage::AfterModel => middleware.after_model(state, runtime),
                HookStage::AfterAgent => middleware.after_agent(state, runtime),
            };
            let flow = hook_future.await?;
            check_not_paused(runtime)?;
            for update in flow.updates {
                writes.add_update(update);
            }
            if flow.jump.is_some() {
                return Ok(flow.jump);
            }
        }
    }
}
