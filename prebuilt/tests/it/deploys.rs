//! Calls keep their identity when the middleware or the order of its calls changes during a pause.

use anyhow::Result;
use serde_json::json;
use superstep_core::{MemoryCheckpointer, RetryPolicy};
use superstep_model::{ModelError, ModelErrorKind, ScriptedModel, ToolCall};
use superstep_prebuilt::{
    AgentBuilder, NoArguments, Tool, create_react_agent,
    middleware::{Approval, Decision, ModelFallback, ModelRetry, ToolRetry, Trim},
};

use crate::support::{EventLog, answer_interrupt, create_call, extract_results};

type ConfigureAgent = fn(AgentBuilder) -> AgentBuilder;

fn add_wrap_hooks(agent: AgentBuilder) -> AgentBuilder {
    agent
        .wrap_tool(|request, next| async move { next.run(request).await })
        .wrap_model(|request, next| async move { next.run(request).await })
}

fn add_builtin_middleware(agent: AgentBuilder) -> AgentBuilder {
    agent.middleware(ToolRetry::default()).middleware(ModelRetry::default()).middleware(Trim::to_tokens(1))
}

/// Returns every pair of an old and a new middleware stack.
fn list_deploys() -> Vec<(ConfigureAgent, ConfigureAgent)> {
    let stacks: [ConfigureAgent; 5] = [
        |agent| agent,
        add_wrap_hooks,
        add_builtin_middleware,
        |agent| add_wrap_hooks(add_builtin_middleware(agent)),
        |agent| add_builtin_middleware(add_wrap_hooks(add_wrap_hooks(agent))),
    ];
    stacks.into_iter().flat_map(|old_stack| stacks.map(|new_stack| (old_stack, new_stack))).collect()
}

#[tokio::test]
async fn tool_keeps_its_approval_tasks_sub_agent_interrupt_and_key() -> Result<()> {
    for (old_stack, new_stack) in list_deploys() {
        let (log, checkpointer) = (EventLog::default(), MemoryCheckpointer::new());
        let helper_model = ScriptedModel::from_fn(|_| "Checked.");
        let helper = create_react_agent(helper_model.clone(), []).compile()?;
        let tool_log = log.clone();
        let order = Tool::new("order", "", |NoArguments {}, runtime| async move {
            runtime.task("charge", async { Ok(tool_log.record_event("charge")) }).await?;
            helper.invoke("Check.", &runtime).await?.finished()?;
            runtime.interrupt::<String>(runtime.idempotency_key())
        });
        let model = ScriptedModel::new([create_call("order")]).then("Done.");
        let build_agent = |stack: ConfigureAgent| {
            let agent = create_react_agent(model.clone(), [order.clone()]).checkpointer(checkpointer.clone());
            stack(agent).middleware(Approval::for_tools(["order"])).compile()
        };

        let approval_pause = build_agent(old_stack)?.invoke("go", "t").await?;
        let tool_pause = build_agent(new_stack)?.resume(answer_interrupt(&approval_pause, true), "t").await?;
        let state = build_agent(old_stack)?.resume(answer_interrupt(&tool_pause, "sent"), "t").await?.finished()?;
        assert_eq!(extract_results(&state.messages), ["sent"]);
        assert_eq!((log.events().len(), helper_model.calls()), (1, 1));
    }
    Ok(())
}

#[tokio::test]
async fn hook_keeps_the_reply_and_the_output_that_it_paused_on() -> Result<()> {
    for (old_stack, new_stack) in list_deploys() {
        let (log, checkpointer) = (EventLog::default(), MemoryCheckpointer::new());
        let model = ScriptedModel::new([create_call("pay")]).then("Done.");
        let build_agent = |stack: ConfigureAgent| {
            stack(create_react_agent(model.clone(), [log.create_tool("pay")]).checkpointer(checkpointer.clone()))
                .dynamic_prompt(|_, _| async { Ok(uuid::Uuid::new_v4().to_string()) })
                .wrap_model(|request, next| async move {
                    let reply = next.run(request.clone()).await?;
                    request.runtime.interrupt::<()>(reply.id())?;
                    Ok(reply)
                })
                .wrap_tool(|request, next| async move {
                    let output = next.run(request.clone()).await?;
                    request.runtime.interrupt::<()>(output.text())?;
                    Ok(output)
                })
                .compile()
        };

        let mut outcome = build_agent(old_stack)?.invoke("go", "t").await?;
        for stack in [new_stack, old_stack, new_stack] {
            outcome = build_agent(stack)?.resume(answer_interrupt(&outcome, ()), "t").await?;
        }
        assert_eq!(outcome.finished()?.turn.answer()?, "Done.");
        assert_eq!((log.events().len(), model.calls()), (1, 2));
    }
    Ok(())
}

#[tokio::test]
async fn reordered_requests_of_a_hook_receive_their_own_results() -> Result<()> {
    let (log, checkpointer) = (EventLog::default(), MemoryCheckpointer::new());
    let model = ScriptedModel::from_fn(|request| ToolCall::new("pay", json!({"prompt": request.system.as_deref()})));
    let tool_log = log.clone();
    let pay = Tool::dynamic(log.create_tool("pay").spec().clone(), |arguments, _| async move {
        tool_log.record_event(&arguments);
        Ok(arguments["prompt"].clone())
    })?;
    let build_agent = |prompts: [&'static str; 3]| {
        create_react_agent(model.clone(), [pay.clone().ends_turn()])
            .wrap_model(move |request, next| async move {
                for prompt in prompts {
                    let mut request = request.clone();
                    request.chat.system = Some(prompt.into());
                    assert_eq!(
                        next.run(request).await?.tool_calls()[0].arguments,
                        json!({"prompt": prompt}).to_string()
                    );
                }
                request.runtime.interrupt::<()>("model")?;
                next.run(request).await
            })
            .wrap_tool(move |request, next| async move {
                for prompt in prompts {
                    let mut request = request.clone();
                    request.call.arguments = json!({"prompt": prompt}).to_string();
                    assert_eq!(next.run(request).await?.text(), prompt);
                }
                request.runtime.interrupt::<()>("tool")?;
                next.run(request).await
            })
            // An inner hook can use one task name for every request.
            .wrap_tool(|request, next| async move {
                request.runtime.task("audit", async { Ok(()) }).await?;
                next.run(request).await
            })
            .checkpointer(checkpointer.clone())
            .compile()
    };

    let mut outcome = build_agent(["a", "b", "a"])?.invoke("go", "t").await?;
    for prompts in [["b", "a", "a"], ["a", "a", "b"]] {
        outcome = build_agent(prompts)?.resume(answer_interrupt(&outcome, ()), "t").await?;
    }
    outcome.finished()?;
    assert_eq!((log.events().len(), model.calls()), (4, 4));
    Ok(())
}

#[tokio::test]
async fn decision_applies_after_its_rule_is_removed() -> Result<()> {
    for (decision, expected_events) in
        [(Decision::reject("No."), &[][..]), (Decision::edit(json!({"euros": 4})), &[r#"pay {"euros":4}"#])]
    {
        let (log, checkpointer) = (EventLog::default(), MemoryCheckpointer::new());
        let model = ScriptedModel::new([create_call("pay")]).then("Done.");
        let create_agent =
            || create_react_agent(model.clone(), [log.create_tool("pay")]).checkpointer(checkpointer.clone());

        let paused = create_agent().middleware(Approval::for_tools(["pay"])).compile()?.invoke("go", "t").await?;
        create_agent().compile()?.resume(answer_interrupt(&paused, decision), "t").await?.finished()?;
        assert_eq!(log.events(), expected_events);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn failures_before_a_pause_are_not_repeated() -> Result<()> {
    let log = EventLog::default();
    let tool_log = log.clone();
    let pay = Tool::new("pay", "", |NoArguments {}, _| async move {
        tool_log.record_event("pay");
        Err::<(), _>("declined".into())
    });
    let primary_model = ScriptedModel::from_fn(|_| ModelError::new(ModelErrorKind::Unavailable, "down"));
    let agent = create_react_agent(primary_model.clone(), [pay])
        .wrap_model(|request, next| async move {
            let reply = next.run(request.clone()).await?;
            request.runtime.interrupt::<()>(reply.id())?;
            Ok(reply)
        })
        .wrap_tool(|request, next| async move {
            let result = next.run(request.clone()).await;
            request.runtime.interrupt::<()>(result.is_ok())?;
            result
        })
        .middleware(ModelFallback::to(ScriptedModel::new([create_call("pay")]).then("Done.")))
        .middleware(ModelRetry::new(RetryPolicy::new(2)))
        .checkpointer(MemoryCheckpointer::new())
        .compile()?;

    let mut outcome = agent.invoke("go", "t").await?;
    for _ in 0..3 {
        outcome = agent.resume(answer_interrupt(&outcome, ()), "t").await?;
    }
    assert_eq!(extract_results(&outcome.finished()?.messages), ["Error: declined"]);
    assert_eq!((log.events().len(), primary_model.calls()), (1, 4));
    Ok(())
}
