//! Checks of the hosted providers, which cost money. Only `cargo xtask test --hosted` calls a provider.

use std::env;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superstep_model::{ChatModel, ChatRequest, Message, Model, ReasoningEffort, ResponseSchema, ToolSpec};

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::{PROTOCOL_TARGETS, create_model},
};

/// The comma-separated names of the models to check. Without it, no provider is called.
const MODELS_VARIABLE: &str = "SUPERSTEP_TEST_HOSTED_MODELS";

#[derive(Deserialize, JsonSchema)]
struct Stock {
    item_count: u32,
}

/// Runs one thread through all models in turn, so that each model also receives the replies of the earlier ones.
#[tokio::test]
#[ignore = "needs `cargo xtask test --hosted`"]
async fn hosted_models_call_a_tool_and_return_structured_output() {
    let names = env::var(MODELS_VARIABLE).expect("run this test with `cargo xtask test --hosted`");
    let mut history = Vec::new();
    for (name, item_count) in names.split(',').zip(41..) {
        check_model(&Model::named(name), &mut history, item_count).await;
        println!("{name}: passed");
    }
}

async fn check_model(model: &Model, history: &mut Vec<Message>, item_count: u32) {
    let tool = ToolSpec::new("count_items", "Counts the items in stock.", json!({"type": "object"}));
    let build_request = |history: &[Message]| {
        ChatRequest::new(history).tools([tool.clone()]).reasoning_effort(ReasoningEffort::Low).max_tokens(4000)
    };
    history.push(Message::user("The stock has changed. Call `count_items` once, then report the count."));
    let call_reply = model.invoke(build_request(history)).await.unwrap();
    let [call] = call_reply.tool_calls() else { panic!("{}: expected one call in {call_reply:?}", model.name()) };
    history.extend([call_reply.clone(), Message::tool(&call.id, item_count.to_string())]);

    // The new system prompt changes the prefix of any reasoning in the history.
    let request = build_request(history).system("Be brief.").response_schema(ResponseSchema::of::<Stock>());
    let answer = model.invoke(request).await.unwrap();
    assert_eq!(serde_json::from_str::<Stock>(answer.text()).unwrap().item_count, item_count, "{}", model.name());
    assert!(answer.usage().is_some_and(|usage| usage.input_tokens > 0), "{}: {answer:?}", model.name());
    history.push(answer);
}

/// Runs the same check against the mock, so that it is tested without API keys.
#[tokio::test]
async fn check_passes_against_the_mock() {
    let server = MockServer::start([]).await;
    let mut history = Vec::new();
    for target in PROTOCOL_TARGETS {
        let call = MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::call("a", "count_items", json!({}))]);
        server.set_responses([call, MockResponse::text(r#"{"item_count":41}"#)]);
        check_model(&create_model(&server, target), &mut history, 41).await;
    }
}
