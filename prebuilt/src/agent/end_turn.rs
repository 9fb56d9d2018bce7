//! Ends a turn, from either of the agent's nodes.

use std::ops::ControlFlow;

use superstep_core::{NodeError, Runtime};

use super::{
    definition::AgentDefinition,
    pending_writes::PendingWrites,
    transitions::{self, TurnEnd},
};
use crate::{middleware::HookStage, state::HasTurn, turn::StopReason};

/// Ends the turn and runs the `after_agent` hooks, which can change the stop reason or continue the turn.
pub(super) async fn end_turn<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    writes: &mut PendingWrites<S>,
    mut turn_end: TurnEnd,
    runtime: &Runtime<C>,
) -> Result<(), NodeError> {
    transitions::stop_turn(writes, &turn_end)?;
    if !agent.has_middleware() {
        return Ok(());
    }

    // A jump cannot override a handoff, whose command already leaves the graph.
    if let Some(jump) = agent.run_hooks(HookStage::AfterAgent, writes, runtime).await?
        && turn_end.reason != StopReason::Handoff
    {
        match transitions::prepare_next_step(writes, jump, runtime.remaining_steps())? {
            ControlFlow::Continue(()) => return Ok(()),
            ControlFlow::Break(reason) => turn_end.reason = reason,
        }
    }
    // A hook may have rewritten the last reply or added calls, so the final text and the open calls are evaluated
    // again.
    transitions::stop_turn(writes, &turn_end)
}
