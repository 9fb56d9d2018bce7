//! A turn's usage counts each billed token exactly once.

use anyhow::Result;
use serde_json::json;
use superstep_core::{MemoryCheckpointer, RetryPolicy};
use superstep_model::{
    ChatModel, Cost, FinishReason, Message, ModelError, ModelErrorKind, ScriptedModel, ToolCall, Usage,
};
use superstep_prebuilt::{
    Agent, MODEL, NoArguments, StopReason, Tool, ToolOutput, ToolRuntime, create_react_agent,
    middleware::{Approval, ModelFallback, Summarize, TokenBudget},
};

use crate::support::{add, answer_interrupt, create_add_call, create_call};

fn bill_reply(reply: impl Into<Message>, token_count: u64) -> Message {
    reply.into().with_usage(Usage::new(token_count, 0))
}

fn create_answer(token_count: u64) -> Message {
    bill_reply(Message::assistant("Done."), token_count)
}

/// Creates a reply that is billed, and that `invoke` converts to an error.
fn create_truncated_reply(token_count: u64) -> Message {
    bill_reply(create_add_call(1, 2), token_count).with_finish_reason(FinishReason::Length)
}

fn create_delegation_call() -> ToolCall {
    ToolCall::new("helper", json!({"task": "Add."}))
}

/// Creates an agent that delegates once to `helper`, and uses 2 tokens of its own.
fn wrap_agent(helper: Agent) -> superstep_prebuilt::AgentBuilder {
    let model = ScriptedModel::new([bill_reply(create_delegation_call(), 1), create_answer(1)]);
    create_react_agent(model, [Tool::from_agent("helper", "", helper)])
}

#[tokio::test]
async fn nested_agent_that_pauses_and_then_fails_is_counted_once() -> Result<()> {
    let model = ScriptedModel::new([bill_reply(create_add_call(1, 2), 100), create_truncated_reply(1000)]);
    let inner_agent = create_react_agent(model, [add()]).middleware(Approval::for_tools(["add"])).compile()?;
    let agent = wrap_agent(wrap_agent(inner_agent).compile()?).checkpointer(MemoryCheckpointer::new()).compile()?;

    let paused = agent.invoke("go", "t").await?;
    let state = agent.resume(answer_interrupt(&paused, true), "t").await?.finished()?;
    assert_eq!(state.turn.usage, Usage::new(1104, 0));
    assert_eq!(state.messages[2].usage(), Some(Usage::new(1102, 0)));
    Ok(())
}

#[tokio::test]
async fn budget_counts_parallel_agents_that_fail() -> Result<()> {
    let helper = create_react_agent(ScriptedModel::from_fn(|_| create_truncated_reply(100)), [add()]).compile()?;
    let model = ScriptedModel::from_fn(|_| [create_delegation_call(), create_delegation_call()]);
    let agent = create_react_agent(model, [Tool::from_agent("helper", "", helper)]).middleware(TokenBudget::new(300));

    let state = agent.compile()?.invoke("go", ()).await?.finished()?;
    assert_eq!(state.turn.stop_reason, Some(StopReason::TokenBudget));
    assert_eq!(state.turn.usage.total_tokens(), 400);
    Ok(())
}

#[tokio::test]
async fn discarded_reply_is_counted_once_across_an_interrupt() -> Result<()> {
    let agent = create_react_agent(ScriptedModel::new([create_answer(1), create_answer(10)]), [])
        .wrap_model(|request, next| async move {
            next.run(request.clone()).await?;
            request.runtime.interrupt::<()>("Generate another reply?")?;
            next.run(request).await
        })
        .checkpointer(MemoryCheckpointer::new())
        .compile()?;

    let paused = agent.invoke("go", "t").await?;
    assert_eq!(agent.resume(answer_interrupt(&paused, ()), "t").await?.finished()?.turn.usage.total_tokens(), 11);
    Ok(())
}

#[tokio::test]
async fn summary_fallback_and_failed_run_are_counted_once() -> Result<()> {
    let fallback_model = ScriptedModel::new([ModelError::new(ModelErrorKind::Quota, "no")]).then(create_answer(1000));
    let agent = create_react_agent(ScriptedModel::from_fn(|_| create_truncated_reply(10)), [add()])
        .middleware(Summarize::new(ScriptedModel::new([create_answer(1)]), 1).counter(|_| 1))
        .middleware(ModelFallback::to(fallback_model))
        .checkpointer(MemoryCheckpointer::new())
        .compile()?;

    agent.invoke(["1", "2"], "t").await.unwrap_err();
    assert_eq!(agent.proceed("t").await?.finished()?.turn.usage.total_tokens(), 1021);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn attempts_of_a_retried_node_are_counted_without_a_checkpointer() -> Result<()> {
    let agent = create_react_agent(ScriptedModel::new([create_truncated_reply(1), create_answer(10)]), [add()])
        .graph(|graph| graph.configure(MODEL, |node| node.retry(RetryPolicy::new(2))))
        .compile()?;
    assert_eq!(agent.invoke("go", ()).await?.finished()?.turn.usage.total_tokens(), 11);
    Ok(())
}

#[tokio::test]
async fn calls_in_tools_and_hooks_are_counted_once_whether_or_not_they_are_reported() -> Result<()> {
    for (reported_tokens, expected_tokens) in [(0, 111), (11, 111), (15, 115)] {
        let model = ScriptedModel::new([create_answer(1)]);
        let helper = create_react_agent(ScriptedModel::new([create_answer(10)]), []).compile()?;
        let research = Tool::new("research", "", move |NoArguments {}, runtime: ToolRuntime| async move {
            model.invoke("Plan.").await?;
            helper.invoke("Search.", &runtime).await?.finished()?;
            Ok(ToolOutput::new("found").with_usage(Usage::new(reported_tokens, 0)))
        });
        let moderator = ScriptedModel::new([create_answer(100)]);
        let agent = create_react_agent(ScriptedModel::new([create_call("research")]).then("Done."), [research])
            .after_agent(|_, _| async move { Ok(moderator.invoke("Check.").await.map(drop)?) })
            .compile()?;
        assert_eq!(agent.invoke("go", ()).await?.finished()?.turn.usage.total_tokens(), expected_tokens);
    }
    Ok(())
}

#[tokio::test]
async fn cached_reply_is_not_counted() -> Result<()> {
    let agent =
        create_react_agent(ScriptedModel::new(["Unused."]), []).wrap_model(|_, _| async { Ok(create_answer(10)) });
    assert_eq!(agent.compile()?.invoke("go", ()).await?.finished()?.turn.usage, Usage::default());
    Ok(())
}

#[tokio::test]
async fn turn_and_thread_have_the_usage_and_cost_of_each_model() -> Result<()> {
    let create_usage = |token_count| Usage::new(token_count, 0).with_cost(Cost::from_nano_usd(token_count * 3));
    let helper_model = ScriptedModel::new([bill_reply(create_add_call(1, 2), 100), create_answer(100)]);
    let helper = create_react_agent(helper_model.with_name("small"), [add()]).middleware(Approval::for_tools(["add"]));
    let replies = [create_delegation_call().into(), Message::assistant("One."), Message::assistant("Two.")];
    let model = ScriptedModel::new(replies.map(|reply| reply.with_usage(create_usage(1)))).with_name("large");
    let agent = create_react_agent(model, [Tool::from_agent("helper", "", helper.compile()?)]);
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;
    let build_map =
        |large_count| [("large".into(), create_usage(large_count)), ("small".into(), Usage::new(200, 0))].into();

    let paused = agent.invoke("go", "t").await?;
    let first = agent.resume(answer_interrupt(&paused, true), "t").await?.finished()?;
    let second = agent.invoke("again", "t").await?.finished()?;

    assert_eq!(*first.turn.usage_by_model, build_map(2));
    assert_eq!((first.turn.usage, first.turn.usage_by_model.get_total()), (Usage::new(202, 0), Usage::new(202, 0)));
    assert_eq!((second.turn.usage, second.turn.usage_by_model.len()), (create_usage(1), 1));
    assert_eq!(*second.turn.thread_usage_by_model(), build_map(3));
    Ok(())
}

#[tokio::test]
async fn cost_that_a_tool_reports_is_added_to_the_metered_cost() -> Result<()> {
    let usage = Usage::new(1, 0).with_cost(Cost::from_nano_usd(5));
    let model = ScriptedModel::from_fn(move |request| match request.messages.len() {
        1 => Message::from(ToolCall::raw("search", "")).with_usage(usage),
        _ => Message::assistant("Done.").with_usage(usage),
    });
    let tool_model = model.clone();
    let search = Tool::new("search", "", move |_: NoArguments, _: ToolRuntime| async move {
        let fee = Usage::default().with_cost(Cost::from_nano_usd(100));
        let reply = tool_model.invoke("go").await?;
        Ok(ToolOutput::new("found").with_usage(reply.usage().unwrap_or_default() + fee))
    });

    let state = create_react_agent(model, [search]).compile()?.invoke("go", ()).await?.finished()?;

    assert_eq!(state.turn.usage, Usage::new(3, 0).with_cost(Cost::from_nano_usd(115)));
    Ok(())
}
