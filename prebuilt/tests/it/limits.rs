//! Limits on steps, calls and tokens, and the stop reasons that they produce.

use anyhow::Result;
use superstep_core::{MemoryCheckpointer, RunnableConfig};
use superstep_model::{Cost, Message, ScriptedModel, Usage};
use superstep_prebuilt::{
    AgentError, StopReason, create_react_agent,
    middleware::{Approval, CallLimits, CostBudget, ModelRetry, TokenBudget},
};

use crate::support::{add, answer_interrupt, create_add_call, create_looping_model, extract_results};

#[tokio::test]
async fn recursion_limit_forces_a_partial_answer_in_the_last_step() -> Result<()> {
    for limit in 1..=8 {
        let agent = create_react_agent(create_looping_model(), [add()]).recursion_limit(limit).compile()?;
        let state = agent.invoke("go", ()).await?.finished()?;

        assert_eq!(state.turn.answer(), Err(AgentError::Incomplete(StopReason::StepLimit)));
        assert_eq!(state.turn.partial_answer(), "So far, 3.");
        assert_eq!(extract_results(&state.messages).len(), (limit as usize - 1) / 2);
    }
    Ok(())
}

#[tokio::test]
async fn calls_made_despite_the_recursion_limit_are_closed() -> Result<()> {
    let agent =
        create_react_agent(ScriptedModel::from_fn(|_| create_add_call(1, 2)), [add()]).recursion_limit(99).compile()?;
    let state = agent.invoke("go", RunnableConfig::new().with_recursion_limit(3)).await?.finished()?;

    assert_eq!(extract_results(&state.messages), ["3", "This call did not run: the recursion limit was reached."]);
    assert_eq!(state.turn.stop_reason, Some(StopReason::StepLimit));
    Ok(())
}

#[tokio::test]
async fn agent_without_tools_completes_in_one_step() -> Result<()> {
    let agent = create_react_agent(ScriptedModel::new(["Hi."]), []).recursion_limit(1).compile()?;
    assert_eq!(agent.invoke("go", ()).await?.finished()?.turn.answer()?, "Hi.");
    Ok(())
}

#[tokio::test]
async fn middleware_uses_no_steps() -> Result<()> {
    let create_agent = || create_react_agent(create_looping_model(), [add()]).recursion_limit(9);
    let agent_with_hooks = create_agent().before_model(|_, _| async { Ok(()) }).after_model(|_, _| async { Ok(()) });
    for agent in [create_agent(), agent_with_hooks.middleware(ModelRetry::default())] {
        assert_eq!(agent.compile()?.invoke("go", ()).await?.finished()?.turn.model_calls, 5);
    }
    Ok(())
}

#[tokio::test]
async fn call_limits_apply_to_each_turn() -> Result<()> {
    for (limits, expected_reason, calls_per_turn) in [
        (CallLimits::new().model_calls(2), StopReason::ModelCallLimit, 4),
        (CallLimits::new().tool_calls(3), StopReason::ToolCallLimit, 2),
        (CallLimits::new().tool("add", 4), StopReason::ToolCallLimit, 4),
    ] {
        let agent =
            create_react_agent(ScriptedModel::from_fn(|_| [create_add_call(1, 2), create_add_call(1, 2)]), [add()]);
        let agent = agent.middleware(limits).checkpointer(MemoryCheckpointer::new()).compile()?;
        for turn in 1..=2 {
            let state = agent.invoke("go", "t").await?.finished()?;
            assert_eq!(state.turn.stop_reason.as_ref(), Some(&expected_reason));
            assert_eq!(
                extract_results(&state.messages).iter().filter(|text| **text == "3").count(),
                calls_per_turn * turn
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn token_budget_persists_across_interrupts() -> Result<()> {
    let model = ScriptedModel::from_fn(|_| Message::from(create_add_call(1, 2)).with_usage(Usage::new(50, 10)));
    let agent = create_react_agent(model, [add()]).middleware(TokenBudget::new(100));
    let agent = agent.middleware(Approval::for_tools(["add"])).checkpointer(MemoryCheckpointer::new()).compile()?;

    let first_pause = agent.invoke("go", "t").await?;
    assert_eq!(agent.get_state("t").await?.unwrap().values.turn.answer(), Err(AgentError::NotEnded));
    let second_pause = agent.resume(answer_interrupt(&first_pause, true), "t").await?;
    let state = agent.resume(answer_interrupt(&second_pause, true), "t").await?.finished()?;
    assert_eq!(state.turn.stop_reason, Some(StopReason::TokenBudget));
    assert_eq!(state.turn.usage.total_tokens(), 120);
    Ok(())
}

#[tokio::test]
async fn cost_budget_applies_to_each_turn() -> Result<()> {
    let usage = Usage::new(9, 1).with_cost(Cost::from_usd(0.02));
    let model = ScriptedModel::from_fn(move |_| Message::from(create_add_call(1, 2)).with_usage(usage));
    let agent = create_react_agent(model, [add()]).middleware(CostBudget::new(Cost::from_usd(0.04)));
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

    for _ in 0..2 {
        let turn = agent.invoke("go", "thread").await?.finished()?.turn.clone();
        assert_eq!((turn.stop_reason, turn.usage.cost), (Some(StopReason::CostBudget), Some(Cost::from_usd(0.04))));
    }
    Ok(())
}

#[tokio::test]
async fn cost_budget_fails_if_the_price_is_unknown() -> Result<()> {
    let model = ScriptedModel::from_fn(|_| Message::from(create_add_call(1, 2)).with_usage(Usage::new(9, 1)));
    let agent = create_react_agent(model.clone(), [add()]).middleware(CostBudget::new(Cost::from_usd(1.0)));

    let error = agent.compile()?.invoke("go", ()).await.unwrap_err();

    assert!(error.to_string().contains("unknown price"), "{error}");
    assert_eq!(model.requests().len(), 1);
    Ok(())
}
