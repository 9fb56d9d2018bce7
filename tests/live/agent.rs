use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use superstep::{
    MemoryCheckpointer, StreamMode,
    model::{Delta, Message, MessageEvent, Model, Role, ToolCall},
    prebuilt::{AgentState, Tool, ToolRuntime, create_react_agent, mcp::McpServer, tool},
};

use super::get_required_env;

/// Get the weather for a city
#[tool]
async fn get_weather(city: String) -> &'static str {
    if city == "Paris" { "Sunny, 21C" } else { "Unknown" }
}

/// Builds one few-shot example of a tool call. The test model is so small that it calls a tool only at temperature 0
/// and after several such examples.
fn build_example(question: String, call: ToolCall, result: &str, answer: String) -> [Message; 4] {
    let result = Message::tool(&call.id, result);
    [Message::user(question), call.into(), result, Message::assistant(answer)]
}

/// Streams one turn and asserts that it consists of one tool call, its result and an answer. Returns those three.
async fn run_tool_round_trip(model: &str, tool: Tool, history: Vec<Message>) -> Result<(ToolCall, Message, String)> {
    let model = Model::named(model).base_url(get_required_env("SUPERSTEP_TEST_CHAT_URL"));
    let agent = create_react_agent(model, [tool])
        .request(|request| request.temperature(0.0).max_tokens(96))
        .checkpointer(MemoryCheckpointer::new())
        .compile()?;

    let history_length = history.len();
    let mut events = agent.stream(AgentState::update().messages(history), "thread", StreamMode::Messages);
    let mut arguments = String::new();
    let mut tokens = Vec::new();
    while let Some(event) = events.next().await.transpose()? {
        match event.message_chunk().map(|chunk| chunk.delta()) {
            Some(Delta::ToolCall { arguments: delta, .. }) => arguments.push_str(delta),
            Some(Delta::Text(token)) => tokens.push(token.clone()),
            _ => {}
        }
    }

    let state = agent.get_state("thread").await?.unwrap().values;
    let new_messages: Vec<_> = state.messages.iter().skip(history_length).collect();
    let [call_message, result, answer] = new_messages[..] else { panic!("{new_messages:#?}") };
    let [call] = call_message.tool_calls() else { panic!("{new_messages:#?}") };
    assert!(*result.role() == Role::Tool && !result.is_error(), "{new_messages:#?}");
    assert_eq!((&arguments, &*tokens.concat()), (&call.arguments, answer.text()));
    assert!(tokens.len() > 1, "{tokens:?}");
    Ok((call.clone(), result.clone(), state.turn.answer()?.to_owned()))
}

async fn assert_weather_round_trip(model: &str) -> Result<()> {
    let format_question = |city| format!("What is the weather in {city}?");
    let examples = ["Rome", "Oslo"].into_iter().flat_map(|city| {
        let call = ToolCall::new("get_weather", json!({"city": city})).with_id(city);
        build_example(format_question(city), call, "Sunny, 21C", format!("It is sunny and 21C in {city}."))
    });
    let history = examples.chain([Message::user(format_question("Paris"))]).collect();

    let (call, result, answer) = run_tool_round_trip(model, get_weather(), history).await?;
    assert_eq!((call.parse::<Value>()?, result.text()), (json!({"city": "Paris"}), "Sunny, 21C"));
    assert!(answer.contains("21C"), "{answer}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_round_trip_streams_over_openai_protocol() -> Result<()> {
    assert_weather_round_trip("openai:smol").await
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_round_trip_streams_over_anthropic_protocol() -> Result<()> {
    assert_weather_round_trip("anthropic:smol").await
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn model_calls_tool_of_reference_mcp_server() -> Result<()> {
    let mut command = Command::new(get_required_env("SUPERSTEP_TEST_MCP_PYTHON"));
    let server = McpServer::stdio(command.args(["-m", "mcp_server_time", "--local-timezone", "UTC"])).connect().await?;
    let time_tool = server.tools().await?.into_iter().find(|tool| tool.name() == "get_current_time").unwrap();
    assert!(time_tool.call(json!({"timezone": "Nowhere/Land"}), ToolRuntime::default()).await.unwrap().is_error());

    let format_question = |zone| format!("What time is it in {zone}?");
    let examples = ["Europe/Rome", "America/Lima", "Africa/Cairo", "Europe/Oslo"].into_iter().flat_map(|zone| {
        let call = ToolCall::new("get_current_time", json!({"timezone": zone})).with_id(zone);
        build_example(format_question(zone), call, "12:00", format!("It is 12:00 in {zone}."))
    });
    let history = examples.chain([Message::user(format_question("Asia/Tokyo"))]).collect();

    let (call, result, _) = run_tool_round_trip("openai:smol", time_tool, history).await?;
    assert_eq!(call.parse::<Value>()?, json!({"timezone": "Asia/Tokyo"}));
    assert!(result.text().contains("+09:00"), "{result:?}");
    server.close().await;
    Ok(())
}
