//! Structured output.

use std::net::Ipv4Addr;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superstep_core::MemoryCheckpointer;
use superstep_model::{ScriptedModel, ToolCall, ToolChoice};
use superstep_prebuilt::{
    AgentBuilder, AgentError, StopReason, StructuredOutput, create_react_agent, middleware::CallLimits,
};

use crate::support::{add, create_add_call, extract_results, find_cause};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Review {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
}

fn create_review_call(stars: u8) -> ToolCall {
    ToolCall::new("Review", json!({"stars": stars}))
}

fn create_review_agent(model: &ScriptedModel) -> AgentBuilder {
    create_react_agent(model.clone(), [add()]).structured_output(StructuredOutput::by_tool::<Review>())
}

#[tokio::test]
async fn native_output_is_retried_with_the_error_and_may_be_fenced() -> Result<()> {
    let model = ScriptedModel::new(["Five!", r#"{"stars": 9}"#, "```json\n{\"stars\": 5}\n```"]);
    let agent =
        create_react_agent(model.clone(), []).structured_output(StructuredOutput::native::<Review>()).compile()?;

    let state = agent.invoke("go", ()).await?.finished()?;
    assert_eq!(state.turn.output::<Review>()?, Review { stars: 5 });
    assert!(state.messages[2].text().contains("not valid JSON"));
    assert!(state.messages[4].text().contains("maximum of 5"));
    assert_eq!(model.requests()[0].response_schema.as_ref().unwrap().schema["required"], json!(["stars"]));
    Ok(())
}

#[tokio::test]
async fn output_tool_call_must_be_valid_and_the_only_call() -> Result<()> {
    let model = ScriptedModel::new([[create_add_call(1, 2), create_review_call(1)]])
        .then(create_review_call(9))
        .then("Three.")
        .then(create_review_call(3));
    let state = create_review_agent(&model).compile()?.invoke("go", ()).await?.finished()?;

    assert_eq!(state.turn.output::<Review>()?, Review { stars: 3 });
    let texts = extract_results(&state.messages);
    assert_eq!(texts[0], "3");
    assert!(texts[1].contains("only call"), "{texts:?}");
    assert!(texts[2].contains("maximum of 5"), "{texts:?}");
    assert_eq!(model.requests()[0].tool_choice, ToolChoice::Required);
    Ok(())
}

#[tokio::test]
async fn output_that_matches_the_schema_but_not_the_type_exhausts_corrections() -> Result<()> {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Host {
        #[schemars(with = "String")]
        #[serde(rename = "address")]
        _address: Ipv4Addr,
    }
    let model = ScriptedModel::from_fn(|_| r#"{"address": "here"}"#);
    let agent = create_react_agent(model, []).structured_output(StructuredOutput::native::<Host>()).compile()?;

    let error = agent.invoke("go", ()).await.unwrap_err();
    assert!(
        matches!(find_cause(&error), AgentError::InvalidReplies { replies: 4, problem } if problem.contains("address"))
    );
    Ok(())
}

#[tokio::test]
async fn output_forced_by_the_recursion_limit_is_partial() -> Result<()> {
    let model = ScriptedModel::new([create_add_call(1, 2), create_review_call(3)]);
    let state = create_review_agent(&model).recursion_limit(3).compile()?.invoke("go", ()).await?.finished()?;

    assert_eq!(model.requests()[1].tool_choice, ToolChoice::Tool("Review".into()));
    assert_eq!(state.turn.output::<Review>(), Err(AgentError::Incomplete(StopReason::StepLimit)));
    assert_eq!(state.turn.partial_output::<Review>()?, Review { stars: 3 });
    Ok(())
}

#[tokio::test]
async fn output_tool_is_exempt_from_call_limits_and_tool_filters() -> Result<()> {
    let model = ScriptedModel::new([create_review_call(3)]);
    let agent = create_review_agent(&model).middleware(CallLimits::new().tool_calls(0)).prepare_request(|request| {
        request.retain_tools(|_| false);
        Ok(())
    });

    assert_eq!(agent.compile()?.invoke("go", ()).await?.finished()?.turn.output::<Review>()?, Review { stars: 3 });
    assert_eq!(model.requests()[0].tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["Review"]);
    Ok(())
}

#[tokio::test]
async fn output_is_reset_for_each_turn() -> Result<()> {
    let agent = create_review_agent(&ScriptedModel::new([create_review_call(3), create_add_call(1, 2)]))
        .middleware(CallLimits::new().model_calls(1));
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

    agent.invoke("one", "t").await?.finished()?.turn.output::<Review>()?;
    let state = agent.invoke("two", "t").await?.finished()?;
    assert!(matches!(state.turn.partial_output::<Review>(), Err(AgentError::NoOutput(_))));
    Ok(())
}

#[test]
fn non_object_output_type_is_rejected() {
    let agent =
        create_react_agent(ScriptedModel::new(["[]"]), []).structured_output(StructuredOutput::native::<Vec<u8>>());
    assert!(agent.compile().unwrap_err().to_string().contains("use a struct"));
}
