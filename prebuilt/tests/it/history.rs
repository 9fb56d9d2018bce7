//! Each tool call is followed by its result, however a run ends.

use std::future::pending;

use anyhow::Result;
use superstep_core::{CancellationToken, Error, MemoryCheckpointer, RunnableConfig};
use superstep_model::{Message, Reasoning, ScriptedModel};
use superstep_prebuilt::{AgentState, NoArguments, TOOLS, Tool, create_react_agent};

use crate::support::{EventLog, add, create_add_call, create_call, extract_results, format_messages};

#[tokio::test]
async fn cancelled_call_is_closed_before_the_next_model_call() -> Result<()> {
    let token = CancellationToken::new();
    let config = RunnableConfig::thread("t").with_cancellation(token.clone());
    let pay = Tool::new("pay", "", |NoArguments {}, _| async move {
        token.cancel();
        pending::<()>().await;
        Ok(())
    });
    let model = ScriptedModel::new([create_call("pay")]).then("I cannot tell.");
    let agent = create_react_agent(model.clone(), [pay]).checkpointer(MemoryCheckpointer::new()).compile()?;

    assert!(matches!(agent.invoke("Pay", config).await, Err(Error::Cancelled)));
    let state = agent.invoke("Well?", "t").await?.finished()?;

    let sent_messages = model.last_request().unwrap().messages;
    assert!(extract_results(&sent_messages)[0].starts_with("Outcome unknown"));
    assert_eq!(sent_messages[3].text(), "Well?");
    assert_eq!(format_messages(&state.messages)[..4], format_messages(&sent_messages));
    Ok(())
}

#[tokio::test]
async fn open_calls_of_an_imported_history_are_closed_without_running() -> Result<()> {
    let log = EventLog::default();
    let answered_call = create_call("pay");
    let history = [
        Message::user("one"),
        Message::assistant("").with_tool_calls([answered_call.clone(), create_call("pay")]),
        Message::user("two"),
        Message::tool(&answered_call.id, "paid"),
        create_call("pay").into(),
    ];
    let agent = create_react_agent(ScriptedModel::new(["Hm."]), [log.create_tool("pay")]).compile()?;

    let state = agent.invoke(history, ()).await?.finished()?;
    let has_unknown_outcome: Vec<_> =
        extract_results(&state.messages).iter().map(|text| text.starts_with("Outcome unknown")).collect();
    assert_eq!(has_unknown_outcome, [false, true, true]);
    assert!(log.events().is_empty());
    Ok(())
}

#[tokio::test]
async fn calls_with_duplicate_ids_each_get_a_result() -> Result<()> {
    let reply = [create_add_call(1, 2).with_id("0"), create_add_call(2, 2).with_id("0")];
    let model = ScriptedModel::new([reply.clone(), reply]).then("Done.");
    let state = create_react_agent(model, [add()]).compile()?.invoke("go", ()).await?.finished()?;

    assert_eq!(extract_results(&state.messages), ["3", "4", "3", "4"]);
    assert_ne!(state.messages[2].tool_call_id(), state.messages[3].tool_call_id());
    Ok(())
}

#[tokio::test]
async fn calls_and_messages_can_be_edited_at_a_breakpoint() -> Result<()> {
    let model = ScriptedModel::new([[create_add_call(1, 2), create_add_call(3, 4)]]).then("Done.");
    let agent = create_react_agent(model, [add()]).checkpointer(MemoryCheckpointer::new());
    let agent = agent.graph(|graph| graph.interrupt_before([TOOLS])).compile()?;

    let reply = agent.invoke("go", "t").await?.paused().unwrap().state.messages[1].clone();
    let first_call = reply.tool_calls()[0].clone();
    let manual_result = Message::tool(&first_call.id, "manual result");
    let edits = [reply.with_tool_calls([first_call, create_add_call(5, 5)]), manual_result, Message::user("Hurry.")];
    agent.update_state(AgentState::update().messages(edits), "t").await?;

    let state = agent.proceed("t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["manual result", "10"]);
    assert_eq!(state.messages[4].text(), "Hurry.");
    Ok(())
}

#[tokio::test]
async fn reasoning_is_sent_back_to_the_model_after_a_restart() -> Result<()> {
    let reasoning = Reasoning::new("Add them.").with_format("thinking", Some("signed".into()));
    let model = ScriptedModel::new([Message::from(create_add_call(1, 2)).with_reasoning([reasoning.clone()])])
        .then("3")
        .then("Bye.");
    let checkpointer = MemoryCheckpointer::new();
    let build_agent = || create_react_agent(model.clone(), [add()]).checkpointer(checkpointer.clone()).compile();

    build_agent()?.invoke("1+2", "t").await?.finished()?;
    let state = build_agent()?.invoke("Thanks.", "t").await?.finished()?;
    assert_eq!(model.last_request().unwrap().messages[1].reasoning(), [reasoning]);
    assert_eq!(state.turn.model_calls, 1);
    assert_eq!(state.turn.tool_calls.len(), 0);
    Ok(())
}
