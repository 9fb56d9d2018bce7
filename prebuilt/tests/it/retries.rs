//! Retries of model calls and tool calls, and model fallback.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use superstep_core::{MemoryCheckpointer, RetryPolicy};
use superstep_model::{ModelError, ModelErrorKind, ScriptedModel, ScriptedReply};
use superstep_prebuilt::{
    AgentBuilder, Fatal, NoArguments, Tool, create_react_agent,
    middleware::{Approval, ModelFallback, ModelRetry, ToolRetry},
};
use tokio::time::Instant;

use crate::support::{EventLog, answer_interrupt, create_call, extract_results, find_cause};

fn create_model_error(kind: ModelErrorKind) -> ModelError {
    ModelError::new(kind, "no")
}

/// Creates an agent whose `fetch` tool fails twice. The tool records the idempotency key of each attempt in `keys`.
fn create_flaky_agent(keys: &EventLog, model: ScriptedModel) -> AgentBuilder {
    let keys = keys.clone();
    let fetch = Tool::new("fetch", "", |NoArguments {}, runtime| async move {
        if keys.record_event(runtime.idempotency_key()) < 3 { Err("try later".into()) } else { Ok("fetched") }
    });
    create_react_agent(model.then("Done."), [fetch, EventLog::default().create_tool("other")])
}

#[tokio::test(start_paused = true)]
async fn model_retry_waits_for_the_requested_delay() -> Result<()> {
    let retry_after = Duration::from_secs(90);
    let broken_stream = ScriptedReply::chunks(["Hel"]).then_fail(create_model_error(ModelErrorKind::Unavailable));
    let model = ScriptedModel::new([broken_stream])
        .then(create_model_error(ModelErrorKind::Unavailable).with_retry_after(retry_after))
        .then("Hello.");
    let agent = create_react_agent(model, []).middleware(ModelRetry::new(RetryPolicy::new(3))).compile()?;

    let start_time = Instant::now();
    let state = agent.invoke("hi", ()).await?.finished()?;
    assert_eq!(state.turn.answer()?, "Hello.");
    assert_eq!(state.messages.len(), 2);
    assert!(start_time.elapsed() >= retry_after);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_transient_model_errors_are_retried_up_to_the_attempt_limit() -> Result<()> {
    for (kind, expected_call_count) in [(ModelErrorKind::Quota, 1), (ModelErrorKind::Unavailable, 3)] {
        let model = ScriptedModel::from_fn(move |_| create_model_error(kind));
        let agent = create_react_agent(model.clone(), []).middleware(ModelRetry::new(RetryPolicy::new(3))).compile()?;
        let error = agent.invoke("hi", ()).await.unwrap_err();
        assert_eq!(find_cause::<ModelError>(&error).kind(), kind);
        assert_eq!(model.calls(), expected_call_count);
    }
    Ok(())
}

#[tokio::test]
async fn fallback_models_are_called_in_order_until_one_succeeds() -> Result<()> {
    let create_failing_model = |kind| ScriptedModel::from_fn(move |_| create_model_error(kind));
    let last_model = ScriptedModel::new(["Hello."]).then(create_model_error(ModelErrorKind::ContextOverflow));
    let fallback = ModelFallback::to(create_failing_model(ModelErrorKind::Unavailable)).then(last_model);
    let agent = create_react_agent(create_failing_model(ModelErrorKind::Quota), []).middleware(fallback).compile()?;

    assert_eq!(agent.invoke("hi", ()).await?.finished()?.turn.answer()?, "Hello.");
    assert_eq!(
        find_cause::<ModelError>(&agent.invoke("hi", ()).await.unwrap_err()).kind(),
        ModelErrorKind::ContextOverflow
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn model_receives_only_the_last_attempt_of_a_tool() -> Result<()> {
    let create_retry = |attempts| ToolRetry::new(RetryPolicy::new(attempts));
    for (retry, expected_attempt_count, expected_result) in [
        (create_retry(3), 3, "fetched"),
        (create_retry(2), 2, "Error: try later"),
        (create_retry(3).only(["other"]), 1, "Error: try later"),
    ] {
        let keys = EventLog::default();
        let agent =
            create_flaky_agent(&keys, ScriptedModel::new([create_call("fetch")])).middleware(retry).compile()?;
        let state = agent.invoke("go", ()).await?.finished()?;
        assert_eq!(extract_results(&state.messages), [expected_result]);
        assert_eq!(keys.events().len(), expected_attempt_count);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn idempotency_key_is_shared_by_attempts_and_unique_to_the_call() -> Result<()> {
    let add_wrap_tool_hook =
        |agent: AgentBuilder| agent.wrap_tool(|request, next| async move { next.run(request).await });
    for configure_agent in [|agent| agent, add_wrap_tool_hook] as [fn(_) -> _; 2] {
        let keys = EventLog::default();
        let model = ScriptedModel::new([create_call("fetch")]).then([create_call("fetch"), create_call("fetch")]);
        let agent = configure_agent(create_flaky_agent(&keys, model).middleware(ToolRetry::new(RetryPolicy::new(3))));
        agent.compile()?.invoke("go", ()).await?.finished()?;

        let keys = keys.events();
        assert_eq!([&keys[1], &keys[2]], [&keys[0]; 2]);
        assert_eq!(HashSet::<_>::from_iter(&keys).len(), 3);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn one_approval_covers_every_attempt() -> Result<()> {
    let agent = create_flaky_agent(&EventLog::default(), ScriptedModel::new([create_call("fetch")]))
        .checkpointer(MemoryCheckpointer::new());
    let agent =
        agent.middleware(ToolRetry::new(RetryPolicy::new(3))).middleware(Approval::for_tools(["fetch"])).compile()?;

    let paused = agent.invoke("go", "t").await?;
    assert_eq!(
        extract_results(&agent.resume(answer_interrupt(&paused, true), "t").await?.finished()?.messages),
        ["fetched"]
    );
    Ok(())
}

/// Creates an agent that retries its `order` tool. The tool charges in a durable task, interrupts for an address if
/// `interrupts` is true, and then fails in its first two attempts.
fn create_order_agent(log: &EventLog, interrupts: bool) -> AgentBuilder {
    let log = log.clone();
    let attempt_log = EventLog::default();
    let order = Tool::new("order", "", move |NoArguments {}, runtime| async move {
        let receipt = runtime.task("charge", async { Ok(log.record_event("charge")) }).await?;
        let town: String = if interrupts { runtime.interrupt("Where to?")? } else { "the shop".into() };
        if attempt_log.record_event("ship") < 3 {
            Err("try later".into())
        } else {
            Ok(format!("{receipt} goes to {town}"))
        }
    });
    let model = ScriptedModel::new([create_call("order")]).then("Done.");
    create_react_agent(model, [order]).middleware(ToolRetry::new(RetryPolicy::new(3)))
}

#[tokio::test(start_paused = true)]
async fn retried_tool_repeats_no_durable_task() -> Result<()> {
    let add_checkpointer = |agent: AgentBuilder| agent.checkpointer(MemoryCheckpointer::new());
    let add_wrap_tool_hook =
        |agent: AgentBuilder| agent.wrap_tool(|request, next| async move { next.run(request).await });
    for configure_agent in [|agent| agent, add_checkpointer, add_wrap_tool_hook] as [fn(_) -> _; 3] {
        let log = EventLog::default();
        let state = configure_agent(create_order_agent(&log, false)).compile()?.invoke("go", "t").await?.finished()?;
        assert_eq!(extract_results(&state.messages), ["1 goes to the shop"]);
        assert_eq!(log.events().len(), 1);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn retried_tool_keeps_its_interrupts_separate_from_its_approval() -> Result<()> {
    let log = EventLog::default();
    let agent = create_order_agent(&log, true).middleware(Approval::for_tools(["order"]));
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

    let approval_pause = agent.invoke("go", "t").await?;
    let address_pause = agent.resume(answer_interrupt(&approval_pause, true), "t").await?;
    let state = agent.resume(answer_interrupt(&address_pause, "Oslo"), "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["1 goes to Oslo"]);
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn fatal_error_is_not_retried() -> Result<()> {
    let log = EventLog::default();
    let attempt_log = log.clone();
    let failing_tool = Tool::new("fail", "", |NoArguments {}, _| async move {
        attempt_log.record_event("try");
        Err::<(), _>(Fatal::new("unrecoverable").into())
    });
    let agent =
        create_react_agent(ScriptedModel::new([create_call("fail")]), [failing_tool]).middleware(ToolRetry::default());
    assert!(agent.compile()?.invoke("go", ()).await.is_err());
    assert_eq!(log.events().len(), 1);
    Ok(())
}
