//! The agent's `model` node.

use std::{mem, ops::ControlFlow};

use superstep_core::{Command, NodeError, Runtime};
use superstep_model::{Message, Messages, ModelError, ModelErrorKind, ToolChoice, UsageMeter};

use super::{
    definition::AgentDefinition,
    end_turn::end_turn,
    pending_writes::PendingWrites,
    transitions::{self, ModelStepInput, STEPS_FOR_TOOLS, TurnEnd},
};
use crate::{
    history,
    middleware::{HookStage, Jump, ModelRequest},
    state::HasTurn,
    truncate::{list_truncation_limits, truncate_messages},
    turn::StopReason,
    usage::record_reported_usage,
};

/// Calls the model between its hooks, and then prepares the next step or ends the turn.
pub(super) async fn run_model_step<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    input: ModelStepInput,
    runtime: Runtime<C>,
) -> Result<Command<S>, NodeError> {
    let meter = UsageMeter::start(&runtime)?;
    agent.chain.attach_approval_rules(&runtime);
    let mut writes = PendingWrites::new(runtime.state::<S>()?);
    if input == ModelStepInput::NewTurn {
        let previous_turn = mem::take(&mut writes.turn);
        writes.turn = transitions::start_turn(previous_turn, writes.get_messages()?);
        writes.turn.agent = agent.name.clone();
        writes.turn.output_tool = agent.output_tool_name().map(str::to_owned);
    }
    transitions::close_stale_calls(&mut writes)?;
    transitions::check_correction_limit(&writes.turn, agent.max_corrections)?;

    let jump = match run_before_hooks(agent, &mut writes, input, &runtime).await? {
        Some(jump) => jump,
        None => process_next_reply(agent, &mut writes, &meter, &runtime).await?,
    };
    if let ControlFlow::Break(reason) = transitions::prepare_next_step(&mut writes, jump, runtime.remaining_steps())? {
        end_turn(agent, &mut writes, TurnEnd { reason, text: None }, &runtime).await?;
    }
    writes.set_step_usage(&meter);
    Ok(writes.into_command())
}

/// Runs the `before_agent` hooks if the turn is new, and then the `before_model` hooks. A jump skips the model call.
async fn run_before_hooks<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    writes: &mut PendingWrites<S>,
    input: ModelStepInput,
    runtime: &Runtime<C>,
) -> Result<Option<Jump>, NodeError> {
    // A jump from `before_agent` to the model needs no new step, because this step is about to call the model.
    if input == ModelStepInput::NewTurn
        && let Some(jump) = agent.run_hooks(HookStage::BeforeAgent, writes, runtime).await?
        && jump != Jump::Model
    {
        return Ok(Some(jump));
    }
    agent.run_hooks(HookStage::BeforeModel, writes, runtime).await
}

/// Calls the model, records its reply, runs the `after_model` hooks, and returns where the agent continues.
async fn process_next_reply<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    writes: &mut PendingWrites<S>,
    meter: &UsageMeter,
    runtime: &Runtime<C>,
) -> Result<Jump, NodeError> {
    let must_answer = agent.has_tools && runtime.remaining_steps() < STEPS_FOR_TOOLS;
    // The tools remain in the request, because providers need their definitions to interpret the earlier calls.
    let forced_choice = must_answer.then(|| match agent.output_tool_name() {
        Some(tool_name) => ToolChoice::Tool(tool_name.to_owned()),
        None => ToolChoice::None,
    });
    let mut reply = call_model(agent, writes, forced_choice, runtime).await?;
    // Format 1 stored no metered total. Otherwise a reply that was not metered, such as a cached one, cost nothing.
    if runtime.has_positional_calls() {
        record_reported_usage(meter, runtime, reply.usage().unwrap_or_default());
    }
    writes.set_step_usage(meter);
    transitions::record_reply(writes, &reply);

    if agent.has_middleware() {
        if let Some(jump) = agent.run_hooks(HookStage::AfterModel, writes, runtime).await? {
            return Ok(jump);
        }
        // A hook may have edited or replaced the reply.
        let messages = writes.get_messages()?;
        if let Some(reply_index) = history::find_last_reply_index(messages) {
            reply = messages[reply_index].clone();
        }
    }

    match transitions::classify_reply(writes, &reply, agent.structured_output.as_ref()) {
        // An answer that the recursion limit forced is only partial.
        Jump::End(_) if must_answer => Ok(Jump::End(StopReason::StepLimit)),
        jump => Ok(jump),
    }
}

/// Sends the conversation through the `wrap_model` hooks, and returns a reply that is ready to append.
///
/// A request that exceeds the model's context window is repeated with its largest messages truncated. Otherwise one
/// large message would fail every later turn of the thread.
async fn call_model<S: HasTurn, C: 'static>(
    agent: &AgentDefinition<S, C>,
    writes: &mut PendingWrites<S>,
    forced_choice: Option<ToolChoice>,
    runtime: &Runtime<C>,
) -> Result<Message, NodeError> {
    let state = writes.get_state()?.clone();
    let send_request = |messages: Messages| {
        let mut chat = agent.base_request.clone();
        chat.messages = messages;
        if let Some(tool_choice) = &forced_choice {
            chat.tool_choice = tool_choice.clone();
        }
        let request = ModelRequest { model: agent.model.clone(), chat, state: state.clone(), runtime: runtime.clone() };
        agent.chain.call_model(request)
    };

    let mut result = send_request(state.messages().clone()).await;
    if is_context_overflow(&result) {
        for max_bytes in list_truncation_limits(state.messages(), state.turn()) {
            tracing::warn!(max_bytes, "the request exceeds the context window; truncating its largest messages");
            result = Box::pin(send_request(truncate_messages(state.messages(), state.turn(), max_bytes))).await;
            if !is_context_overflow(&result) {
                break;
            }
        }
    }
    drop(state);

    let mut reply = result?;
    if !history::is_reply(&reply) {
        let role = reply.role();
        let message =
            format!("the model's reply has the role `{role}`, not `assistant`; create it with `Message::assistant`");
        return Err(message.into());
    }
    reply = history::ensure_unique_message_id(reply, writes.get_messages()?);
    reply = history::ensure_unique_call_ids(reply);
    if let Some(name) = &agent.name {
        reply = reply.with_name(name);
    }
    Ok(reply)
}

fn is_context_overflow(result: &Result<Message, NodeError>) -> bool {
    let model_error = result.as_ref().err().and_then(NodeError::find::<ModelError>);
    model_error.is_some_and(|error| error.kind() == ModelErrorKind::ContextOverflow)
}
