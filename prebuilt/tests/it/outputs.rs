//! The outputs that a tool can return, and the order of results.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::json;
use superstep_core::RunnableConfig;
use superstep_model::{Media, Message, Part, ScriptedModel, ToolCall, Usage};
use superstep_prebuilt::{
    HasMessages, IntoToolOutput, NoArguments, StopReason, Tool, ToolOutput, create_react_agent, tool,
};
use tokio::{sync::Barrier, time::sleep};

use crate::support::{EventLog, ShopState, add, create_add_call, create_call, extract_results};

fn create_constant_tool(name: &str, output: ToolOutput) -> Tool {
    Tool::new(name, "", |NoArguments {}, _| async move { Ok(output) })
}

#[test]
fn strings_are_sent_unchanged_and_other_values_as_json() {
    let get_text = |output: Result<ToolOutput, _>| output.map(|output| output.text().to_owned()).unwrap();
    assert_eq!(get_text("say \"hi\"\n".into_tool_output()), "say \"hi\"\n");
    assert_eq!(get_text(json!({"n": [1]}).into_tool_output()), r#"{"n":[1]}"#);
    assert_eq!(get_text(().into_tool_output()), "done");
}

#[test]
fn image_is_not_converted_to_text() {
    let image = Part::from(Media::bytes("image/png", b"\x89PNG"));
    for output in [image.clone().into_tool_output(), vec![image.clone()].into_tool_output()] {
        assert_eq!(*output.unwrap().content().parts(), *std::slice::from_ref(&image));
    }
}

#[tokio::test]
async fn images_artifacts_and_usage_are_stored_on_the_result() -> Result<()> {
    let parts = [Part::from("Sales"), Media::bytes("image/png", b"\x89PNG").into()];
    let chart = ToolOutput::new(parts.clone()).with_artifact(json!({"rows": 12})).with_usage(Usage::new(3, 4));
    let model = ScriptedModel::new([Message::from(create_call("chart")).with_usage(Usage::new(10, 20))]).then("There.");

    let state = create_react_agent(model, [create_constant_tool("chart", chart)])
        .compile()?
        .invoke("go", ())
        .await?
        .finished()?;
    let result = &state.messages[2];
    assert_eq!(&*result.content().parts(), &parts[..]);
    assert_eq!(result.artifact(), Some(&json!({"rows": 12})));
    assert_eq!(state.turn.usage, Usage::new(13, 24));
    assert_eq!(state.total_usage(), Usage::new(13, 24));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn results_and_updates_follow_call_order_not_completion_order() -> Result<()> {
    /// Buys an item, slowly.
    #[tool]
    async fn buy(item: String, seconds: u64) -> ToolOutput {
        sleep(Duration::from_secs(seconds)).await;
        ToolOutput::new(&item).update(ShopState::update().cart([item]))
    }
    let calls = [("tea", 3), ("jam", 1), ("ham", 2)];
    let calls = calls.map(|(item, seconds)| ToolCall::new("buy", json!({"item": item, "seconds": seconds})));
    let agent =
        create_react_agent(ScriptedModel::new([calls]).then("Bought."), [buy()]).state::<ShopState>().compile()?;

    let state = agent.invoke("go", ()).await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["tea", "jam", "ham"]);
    assert_eq!(state.cart, ["tea", "jam", "ham"]);
    assert_eq!(state.turn.model_calls, 2);
    assert_eq!(state.turn.tool_calls["buy"], 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn calls_run_concurrently_up_to_max_concurrency() -> Result<()> {
    for (max_concurrency, expected_timeout_count) in [(2, 0), (1, 1)] {
        let barrier = Arc::new(Barrier::new(2));
        let wait_at_barrier =
            Tool::new("wait_at_barrier", "", |NoArguments {}, _| async move { Ok(barrier.wait().await.is_leader()) });
        let model =
            ScriptedModel::new([[create_call("wait_at_barrier"), create_call("wait_at_barrier")]]).then("Done.");
        let agent = create_react_agent(model, [wait_at_barrier.timeout(Duration::from_secs(1))]).compile()?;

        let state =
            agent.invoke("go", RunnableConfig::new().with_max_concurrency(max_concurrency)).await?.finished()?;
        assert_eq!(state.messages.iter().filter(|message| message.is_error()).count(), expected_timeout_count);
    }
    Ok(())
}

#[tokio::test]
async fn tool_ends_the_turn_after_the_other_calls_finish() -> Result<()> {
    let log = EventLog::default();
    let model = ScriptedModel::new([[create_add_call(1, 2), create_call("note")]]);
    let agent = create_react_agent(model, [add().ends_turn(), log.create_tool("note")]).compile()?;

    let state = agent.invoke("go", ()).await?.finished()?;
    assert_eq!(state.turn.answer()?, "3");
    assert_eq!(state.turn.stop_reason, Some(StopReason::EndedByTool));
    assert_eq!(extract_results(&state.messages), ["3", "note done"]);
    Ok(())
}

#[tokio::test]
async fn error_output_does_not_end_the_turn() -> Result<()> {
    let tools = [create_constant_tool("find", ToolOutput::error("not found")).ends_turn()];
    let agent = create_react_agent(ScriptedModel::new([create_call("find")]).then("Sorry."), tools).compile()?;
    assert_eq!(agent.invoke("go", ()).await?.finished()?.turn.answer()?, "Sorry.");
    Ok(())
}

#[tokio::test]
async fn update_for_another_state_type_fails_the_run() -> Result<()> {
    let tools = [create_constant_tool("buy", ToolOutput::new("ok").update(ShopState::update().cart(["tea"])))];
    let agent = create_react_agent(ScriptedModel::new([create_call("buy")]).then("Done."), tools).compile()?;
    let error = agent.invoke("go", ()).await.unwrap_err().to_string();
    assert!(error.contains("tool `buy`"), "{error}");
    assert!(error.contains("Shop"), "{error}");
    Ok(())
}
