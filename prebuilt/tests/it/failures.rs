//! Failing tools and invalid model output.

use std::{future::pending, time::Duration};

use anyhow::Result;
use superstep_core::MemoryCheckpointer;
use superstep_model::{FinishReason, Message, ModelError, ModelErrorKind, ScriptedModel, ToolCall};
use superstep_prebuilt::{AgentError, Fatal, StopReason, ToolError, ToolRuntime, create_react_agent, tool};

use crate::support::{EventLog, add, create_add_call, create_call, extract_results, find_cause};

/// Fails.
#[tool]
async fn return_error() -> Result<()> {
    anyhow::bail!("out of stock")
}

/// Panics.
#[tool]
async fn raise_panic() -> u32 {
    panic!("oh no")
}

/// Never returns.
#[tool]
async fn wait_forever() {
    pending::<()>().await;
}

#[tokio::test(start_paused = true)]
async fn tool_failures_are_reported_to_the_model_and_the_run_continues() -> Result<()> {
    let expected_results = [
        ("return_error", "Error: out of stock"),
        ("raise_panic", "Error: panicked: oh no"),
        ("wait_forever", "Error: the tool timed out after 5s, and may have done part of its work"),
        ("unknown", "Error: there is no tool `unknown`; the tools are: [return_error, raise_panic, wait_forever]"),
    ];
    // The model makes all the calls in one reply, and then each call in a reply of its own.
    let calls = expected_results.map(|(name, _)| create_call(name));
    let model = ScriptedModel::new([calls.clone()]);
    let model = calls.into_iter().fold(model, ScriptedModel::then).then("Sorry.");
    let agent =
        create_react_agent(model, [return_error(), raise_panic(), wait_forever().timeout(Duration::from_secs(5))])
            .compile()?;

    let state = agent.invoke("go", ()).await?.finished()?;
    assert_eq!(extract_results(&state.messages), expected_results.map(|(_, text)| text).repeat(2));
    assert_eq!(state.messages.iter().filter(|message| message.is_error()).count(), 8);
    assert_eq!(state.turn.answer()?, "Sorry.");
    Ok(())
}

#[tokio::test]
async fn fatal_or_configuration_error_fails_the_run_and_the_thread_stays_usable() -> Result<()> {
    /// Returns a fatal error.
    #[tool]
    async fn fail_fatally() -> Result<()> {
        Err(Fatal::new("the database is unavailable"))?
    }
    /// Needs a store.
    #[tool]
    async fn use_store(runtime: ToolRuntime) -> Result<(), ToolError> {
        Ok(runtime.store().map(drop)?)
    }

    for (name, reason) in [("fail_fatally", "the database is unavailable"), ("use_store", "has no store")] {
        let model = ScriptedModel::new([create_call(name)]).then("Hello again.");
        let agent = create_react_agent(model, [fail_fatally(), use_store()])
            .checkpointer(MemoryCheckpointer::new())
            .compile()?;

        let error = agent.invoke("go", "t").await.unwrap_err().to_string();
        assert!(error.contains(&format!("tool `{name}` failed")), "{error}");
        assert!(error.contains(reason), "{error}");
        let state = agent.invoke("well?", "t").await?.finished()?;
        assert!(extract_results(&state.messages)[0].starts_with("Outcome unknown"));
    }
    Ok(())
}

#[tokio::test]
async fn invalid_calls_are_corrected_up_to_max_corrections() -> Result<()> {
    let deeply_nested_json = "[".repeat(100_000);
    for (invalid_call, expected_error) in [
        (ToolCall::raw("add", r#"{"x": oops"#), "not valid JSON"),
        (ToolCall::raw("add", deeply_nested_json), "not valid JSON"),
        (ToolCall::raw("add", "null"), "object"),
        (create_add_call("one", 2), "`a`: value is not of type"),
        (create_call("\0\u{1f600}"), "there is no tool"),
    ] {
        let model = ScriptedModel::from_fn(move |_| invalid_call.clone());
        let agent = create_react_agent(model.clone(), [add()]).max_corrections(2);
        let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

        let error = agent.invoke("go", "t").await.unwrap_err();
        assert!(matches!(find_cause(&error), AgentError::InvalidReplies { replies: 3, .. }), "{error}");
        let state = agent.get_state("t").await?.unwrap().values;
        assert!(
            extract_results(&state.messages).iter().all(|text| text.contains(expected_error)),
            "{:?}",
            state.messages[2]
        );
        assert_eq!(model.calls(), 3);
    }
    Ok(())
}

#[tokio::test]
async fn valid_call_resets_the_invalid_reply_count() -> Result<()> {
    let model =
        ScriptedModel::new([create_add_call("one", 2), create_add_call(1, 2), create_add_call("one", 2)]).then("3");
    let agent = create_react_agent(model, [add()]).max_corrections(1).compile()?;
    assert_eq!(agent.invoke("go", ()).await?.finished()?.turn.answer()?, "3");
    Ok(())
}

#[tokio::test]
async fn truncated_call_never_runs() -> Result<()> {
    let truncated_reply = Message::from(ToolCall::raw("pay", r#"{"x": 12}"#)).with_finish_reason(FinishReason::Length);
    let log = EventLog::default();
    let agent = create_react_agent(ScriptedModel::new([truncated_reply]), [log.create_tool("pay")]).compile()?;

    let error = agent.invoke("go", ()).await.unwrap_err();
    assert_eq!(find_cause::<ModelError>(&error).kind(), ModelErrorKind::Truncated);
    assert!(log.events().is_empty());
    Ok(())
}

#[tokio::test]
async fn truncated_answer_is_partial() -> Result<()> {
    let model = ScriptedModel::new([Message::assistant("It is").with_finish_reason(FinishReason::Length)]);
    let state = create_react_agent(model, []).compile()?.invoke("go", ()).await?.finished()?;
    assert_eq!(state.turn.answer(), Err(AgentError::Incomplete(StopReason::MaxTokens)));
    assert_eq!(state.turn.partial_answer(), "It is");
    Ok(())
}
