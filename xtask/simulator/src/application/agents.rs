//! The agents and their tools.

use schemars::JsonSchema;
use serde::Deserialize;
use superstep::{
    NodeError,
    prebuilt::{
        Agent, AgentBuilder, AgentState, Fatal, Tool, ToolRuntime, create_react_agent,
        middleware::{Approval, ModelRetry, ToolRetry},
    },
};

use super::{
    context::{Context, create_retry_policy},
    interpreter::run_block,
    model::{DELEGATE_TOOL, ScriptFollower, get_tool_name},
};
use crate::{
    program::{BlockId, EffectId, ToolKind},
    statistics::Event,
    world::{EffectRequest, is_transient},
};

/// More attempts than a run has faults, so that no injected error reaches the model.
const TOOL_ATTEMPT_COUNT: u32 = 16;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ToolArguments {
    body: BlockId,
    pub(crate) effect: EffectId,
}

pub(super) fn compile_plain_agent(version: usize) -> Agent<AgentState, Context> {
    let builder =
        create_agent_builder(version).name("plain").tools([ToolKind::Plain, ToolKind::Guarded].map(create_tool));
    builder.compile().expect("the plain agent is valid")
}

pub(super) fn compile_supervisor(version: usize) -> Agent<AgentState, Context> {
    create_agent_builder(version)
        .name("supervisor")
        .tools([ToolKind::Plain, ToolKind::Guarded, ToolKind::Retried].map(create_tool))
        .tools([Tool::from_agent(DELEGATE_TOOL, "Runs a script.", compile_plain_agent(version))])
        .middleware(ToolRetry::new(create_retry_policy(TOOL_ATTEMPT_COUNT)).only([get_tool_name(ToolKind::Retried)]))
        .middleware(Approval::for_tools([get_tool_name(ToolKind::Guarded)]))
        .compile()
        .expect("the supervisor is valid")
}

/// Each version adds middleware that does not change what the agent does.
fn create_agent_builder(version: usize) -> AgentBuilder<AgentState, Context> {
    let mut builder = create_react_agent(ScriptFollower, []).context::<Context>();
    if version >= 2 {
        builder = builder
            .middleware(ModelRetry::new(create_retry_policy(2)))
            .middleware(ToolRetry::new(create_retry_policy(1)))
            .wrap_model(|request, next| async move { next.run(request).await })
            .after_model(|_, _| async { Ok(()) });
    }
    if version >= 1 {
        builder = builder.wrap_tool(|request, next| async move { next.run(request).await });
    }
    builder
}

fn create_tool(kind: ToolKind) -> Tool {
    Tool::with_context(get_tool_name(kind), "Runs a block.", move |arguments, rt: ToolRuntime<Context>| async move {
        match run_tool(arguments, &rt).await {
            Err(error) if rt.is_paused() || (kind == ToolKind::Retried && is_transient(&error)) => Err(error),
            Err(error) => Err(Fatal::new(error).into()),
            Ok(receipts) => Ok(receipts),
        }
    })
}

async fn run_tool(
    ToolArguments { body, effect }: ToolArguments,
    rt: &ToolRuntime<Context>,
) -> Result<String, NodeError> {
    let process = &rt.context().process;
    process.count_event(Event::ToolCall);
    let mut receipts = run_block(&rt.runtime()?, body).await?;
    let request = EffectRequest { effect, branch: 0, amount: 0, idempotency_key: rt.idempotency_key().as_u128() };
    receipts.push(process.perform_effect(request).await?);
    Ok(receipts.join(" "))
}
