//! Side effects are not repeated after an interrupt, a failure or a restart.

use anyhow::Result;
use serde_json::json;
use superstep_core::{MemoryCheckpointer, Resume};
use superstep_model::{ModelError, ModelErrorKind, ScriptedModel, ToolCall};
use superstep_prebuilt::{Fatal, NoArguments, Tool, ToolError, ToolOutput, ToolRuntime, create_react_agent, tool};

use crate::support::{EventLog, ShopState, answer_interrupt, create_call, extract_results};

/// Interrupts with `prompt`, and returns the answer.
#[tool]
async fn ask_user(prompt: String, runtime: ToolRuntime) -> Result<String, ToolError> {
    runtime.interrupt(prompt)
}

fn create_ask_call(prompt: &str) -> ToolCall {
    ToolCall::new("ask_user", json!({"prompt": prompt}))
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_tools_receive_their_own_answers_in_any_order() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let model = ScriptedModel::new([["A?", "B?", "A?"].map(create_ask_call)]).then("Done.");
    let build_agent = || create_react_agent(model.clone(), [ask_user()]).checkpointer(checkpointer.clone()).compile();

    let paused = build_agent()?.invoke("go", "t").await?;
    let [first, second, third] = paused.interrupts() else { panic!("{paused:?}") };
    assert_eq!([&first.value, &second.value, &third.value], ["A?", "B?", "A?"]);

    let still_paused = build_agent()?.resume(Resume::answer(third.id, "third"), "t").await?;
    assert_eq!(
        still_paused.interrupts().iter().map(|interrupt| interrupt.id).collect::<Vec<_>>(),
        [first.id, second.id]
    );
    let state =
        build_agent()?.resume(Resume::answer(second.id, "second").and(first.id, "first"), "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["first", "second", "third"]);
    Ok(())
}

#[tokio::test]
async fn call_that_finished_during_a_pause_runs_once_and_retains_its_update() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let log = EventLog::default();
    let purchase_log = log.clone();
    let buy = Tool::new("buy", "", |NoArguments {}, _| async move {
        purchase_log.record_event("tea");
        Ok(ToolOutput::new("bought").update(ShopState::update().cart(["tea"])))
    });
    let model = ScriptedModel::new([[create_ask_call("Milk?"), ToolCall::raw("buy", " { } ")]]).then("Done.");
    let build_agent = || {
        create_react_agent(model.clone(), [ask_user(), buy.clone()])
            .state::<ShopState>()
            .checkpointer(checkpointer.clone())
            .compile()
    };

    let paused = build_agent()?.invoke("go", "t").await?;
    let state = build_agent()?.resume(answer_interrupt(&paused, "no"), "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["no", "bought"]);
    assert_eq!(state.cart, ["tea"]);
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn proceed_reruns_only_the_failed_call() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let log = EventLog::default();
    let attempt_log = EventLog::default();
    let ship = Tool::new("ship", "", |NoArguments {}, _| async move {
        if attempt_log.record_event("try") == 1 { Err(Fatal::new("shipping failed").into()) } else { Ok("shipped") }
    });
    let outage = ModelError::new(ModelErrorKind::Unavailable, "down");
    let model = ScriptedModel::new([[create_call("ship"), create_call("pay")]]).then(outage).then("Done.");
    let build_agent = || {
        create_react_agent(model.clone(), [ship.clone(), log.create_tool("pay")])
            .checkpointer(checkpointer.clone())
            .compile()
    };

    assert!(build_agent()?.invoke("go", "t").await.unwrap_err().to_string().contains("shipping failed"));
    assert!(build_agent()?.proceed("t").await.unwrap_err().to_string().contains("down"));
    let state = build_agent()?.proceed("t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["shipped", "pay done"]);
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn tool_that_discards_its_interrupt_error_pauses_and_runs_its_durable_task_once() -> Result<()> {
    let log = EventLog::default();
    let charge_log = log.clone();
    let buy = Tool::new("buy", "", |NoArguments {}, runtime| async move {
        runtime.task("charge", async { Ok(charge_log.record_event("charge")) }).await?;
        Ok(runtime.interrupt::<String>("Where to?").unwrap_or_default())
    });
    let model = ScriptedModel::new([create_call("buy")]).then("Done.");
    let agent = create_react_agent(model, [buy]).checkpointer(MemoryCheckpointer::new()).compile()?;

    let paused = agent.invoke("go", "t").await?;
    let state = agent.resume(answer_interrupt(&paused, "Oslo"), "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["Oslo"]);
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn interrupt_in_a_later_hook_repeats_neither_model_nor_tool() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let log = EventLog::default();
    let model = ScriptedModel::new([create_call("pay")]).then("Done.");
    let build_agent = || {
        create_react_agent(model.clone(), [log.create_tool("pay")])
            .after_agent(|_, runtime| async move { runtime.interrupt::<()>("after the agent") })
            .after_model(|_, runtime| async move { runtime.interrupt::<()>("after the model") })
            .wrap_tool(|request, next| async move {
                let output = next.run(request.clone()).await?;
                request.runtime.interrupt::<()>("after the tool")?;
                Ok(output)
            })
            .checkpointer(checkpointer.clone())
            .compile()
    };

    let mut outcome = build_agent()?.invoke("go", "t").await?;
    for payload in ["after the model", "after the tool", "after the model", "after the agent"] {
        assert_eq!(outcome.interrupts()[0].value, payload);
        outcome = build_agent()?.resume(answer_interrupt(&outcome, ()), "t").await?;
    }
    assert_eq!(outcome.finished()?.turn.answer()?, "Done.");
    assert_eq!(model.calls(), 2);
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn tool_that_returns_anyhow_result_can_pause_and_run_tasks() -> Result<()> {
    /// Charges and ships an order.
    #[tool]
    async fn ship(runtime: ToolRuntime) -> Result<String> {
        let receipt = runtime.task("charge", async { Ok(7) }).await?;
        let town: String = runtime.interrupt("Where to?")?;
        Ok(format!("{receipt} goes to {town}"))
    }

    let model = ScriptedModel::new([create_call("ship")]).then("Done.");
    let agent = create_react_agent(model, [ship()]).checkpointer(MemoryCheckpointer::new()).compile()?;
    let paused = agent.invoke("go", "t").await?;
    let state = agent.resume(answer_interrupt(&paused, "Oslo"), "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["7 goes to Oslo"]);
    Ok(())
}

#[tokio::test]
async fn fatal_error_of_a_task_stays_fatal_in_an_anyhow_result() -> Result<()> {
    /// Charges an order.
    #[tool]
    async fn charge(runtime: ToolRuntime) -> Result<()> {
        Ok(runtime.task("charge", async { Err(Fatal::new("no database").into()) }).await?)
    }

    let agent = create_react_agent(ScriptedModel::new([create_call("charge")]).then("Done."), [charge()]).compile()?;
    assert!(agent.invoke("go", ()).await.unwrap_err().to_string().ends_with("no database"));
    Ok(())
}
