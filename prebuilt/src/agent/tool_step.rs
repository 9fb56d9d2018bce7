//! The agent's `tools` node.

use std::sync::Arc;

use superstep_core::{Command, NodeError, Runtime};
use superstep_model::{Message, UsageMeter};

use super::{definition::AgentDefinition, end_turn::end_turn, pending_writes::PendingWrites, transitions};
use crate::{state::HasTurn, tool_node::ToolBatch, usage::record_reported_usage};

/// Runs the open calls of the latest reply, and ends the turn if one of the tools requests it.
pub(super) async fn run_tool_step<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    state: Arc<S>,
    runtime: Runtime<C>,
) -> Result<Command<S>, NodeError> {
    let meter = UsageMeter::start(&runtime)?;
    agent.chain.attach_approval_rules(&runtime);
    let batch =
        ToolBatch::run_open_calls(&agent.chain, &state, &runtime, &meter, &state.turn().original_call_ids).await?;

    let mut writes = PendingWrites::new(state.clone());
    record_reported_usage(&meter, &runtime, batch.results.iter().filter_map(Message::usage).sum());
    writes.set_step_usage(&meter);
    transitions::record_tool_results(&mut writes.turn, &batch);
    let turn_end = transitions::find_turn_end(&batch);
    writes.add_command(batch.into_command(state.messages()));
    if let Some(turn_end) = turn_end {
        end_turn(agent, &mut writes, turn_end, &runtime).await?;
        writes.set_step_usage(&meter);
    }
    Ok(writes.into_command())
}
