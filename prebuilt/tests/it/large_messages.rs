//! Outputs and messages that exceed the limits of a checkpoint or the context window of a model.

use anyhow::Result;
use serde_json::{Value, json};
use superstep_checkpoint::value::{MAX_DEPTH, MAX_VALUE_BYTES};
use superstep_core::MemoryCheckpointer;
use superstep_model::{ChatRequest, ModelError, ModelErrorKind, ScriptedModel};
use superstep_prebuilt::{
    AgentBuilder, NoArguments, Tool, ToolOutput, create_react_agent,
    middleware::{Summarize, Trim},
};

use crate::support::{EventLog, ShopState, create_call, extract_results, find_cause};

fn create_export_tool(log: &EventLog, output: ToolOutput) -> Tool {
    let log = log.clone();
    Tool::new("export", "", |NoArguments {}, _| async move {
        log.record_event("export");
        Ok(output)
    })
}

/// Creates a model whose context window holds 20,000 bytes of text.
fn create_small_model() -> ScriptedModel {
    ScriptedModel::from_fn(|request: &ChatRequest| {
        let byte_count: usize = request.messages.iter().map(|message| message.text().len()).sum();
        if byte_count > 20_000 {
            Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long"))
        } else {
            Ok("Done.")
        }
    })
}

#[tokio::test]
async fn output_that_cannot_be_stored_is_reduced_and_its_tool_runs_once() -> Result<()> {
    let create_text = |byte_count: usize| "x".repeat(byte_count);
    let deep_value = (0..MAX_DEPTH).fold(Value::Null, |value, _| json!([value]));
    let large_update = ShopState::update().cart([create_text(MAX_VALUE_BYTES)]);
    for (output, call_count, expected_notice) in [
        (ToolOutput::new(create_text(MAX_VALUE_BYTES)), 1, "[Truncated"),
        (ToolOutput::new(create_text(MAX_VALUE_BYTES / 2)).end_turn(), 1, "[Truncated"),
        (ToolOutput::new("ok").with_artifact(create_text(MAX_VALUE_BYTES)), 2, "artifact could not be stored"),
        (ToolOutput::new("ok").with_artifact(deep_value), 1, "artifact could not be stored"),
        (ToolOutput::new("ok").update(large_update), 1, "state updates could not be stored"),
    ] {
        let log = EventLog::default();
        let model = ScriptedModel::new([Vec::from_iter((0..call_count).map(|_| create_call("export")))]).then("Done.");
        let agent = create_react_agent(model, [create_export_tool(&log, output)])
            .state::<ShopState>()
            .wrap_tool(|request, next| async move { next.run(request).await })
            .checkpointer(MemoryCheckpointer::new())
            .compile()?;

        let state = agent.invoke("go", "t").await?.finished()?;
        assert!(
            extract_results(&state.messages).iter().all(|text| text.contains(expected_notice)),
            "{expected_notice}"
        );
        assert_eq!(log.events().len(), call_count);
    }
    Ok(())
}

#[tokio::test]
async fn large_message_is_truncated_only_in_requests_that_overflow() -> Result<()> {
    let add_trim = |agent: AgentBuilder| agent.middleware(Trim::to_tokens(1000));
    let add_summarize = |agent: AgentBuilder| agent.middleware(Summarize::new(create_small_model(), 1000));
    for configure_agent in [|agent| agent, add_trim, add_summarize] as [fn(_) -> _; 3] {
        let log = EventLog::default();
        let export = create_export_tool(&log, ToolOutput::new("x".repeat(100_000)));
        let agent = create_react_agent(create_small_model().then(create_call("export")), [export]);
        let agent = configure_agent(agent).checkpointer(MemoryCheckpointer::new()).compile()?;

        let state = agent.invoke("go", "t").await?.finished()?;
        assert_eq!((state.turn.answer()?, state.messages[2].text().len()), ("Done.", 100_000));

        // The user's own message is not truncated in its turn, and does not fail the next one.
        let error = agent.invoke("y".repeat(100_000), "t").await.unwrap_err();
        assert_eq!(find_cause::<ModelError>(&error).kind(), ModelErrorKind::ContextOverflow);
        assert_eq!(agent.invoke("hi", "t").await?.finished()?.turn.answer()?, "Done.");
        assert_eq!(log.events().len(), 1);
    }
    Ok(())
}
