//! Request options are adapted to what each model accepts.

use std::{env, fs, sync::Arc};

use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, Protocol, ReasoningEffort, ResponseSchema, ToolChoice};
use tracing_subscriber::fmt::format::FmtSpan;

use super::{
    mock::{MockResponse, MockServer},
    support::{ALL_TARGETS, PROTOCOL_TARGETS, build_add_tool, create_model, run_test_in_subprocess},
};

/// Sends `request` to the model `name`, and returns the request body. OpenAI's models use the Responses API.
async fn record_body(name: &str, request: ChatRequest) -> Value {
    let server = MockServer::start([MockResponse::text("{}")]).await;
    let model = server.model(name);
    let model = if name.starts_with("gpt") { model.protocol(Protocol::Responses) } else { model };
    model.invoke(request).await.unwrap();
    server.last_request().body
}

#[tokio::test]
async fn every_combination_of_effort_and_tool_choice_is_accepted() {
    use ReasoningEffort::{High, Low, Medium};
    let server = MockServer::start([]).await;
    let mut failures = Vec::new();
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        for effort in [None, Some(ReasoningEffort::None), Some(Low), Some(Medium), Some(High)] {
            for choice in [ToolChoice::Auto, ToolChoice::None, ToolChoice::Required, ToolChoice::Tool("add".into())] {
                let mut request = ChatRequest::new("go").temperature(0.5).top_p(0.5).max_tokens(2000);
                request.reasoning_effort = effort;
                server.set_responses([MockResponse::text("ok")]);
                if let Err(error) = model.invoke(request.tools([build_add_tool()]).tool_choice(choice.clone())).await {
                    failures.push(format!("{target:?} {effort:?} {choice:?}: {error}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn effort_none_selects_the_lowest_accepted_level() {
    for (name, pointer, expected) in [
        ("gpt-6-sol", "/reasoning/effort", "none"),
        ("gpt-6-astra", "/reasoning/effort", "low"),
        ("claude-opus-5-5", "/output_config/effort", "low"),
        ("claude-sonnet-5-6", "/output_config/effort", "low"),
        ("claude-sonnet-5-5", "/thinking/type", "between_tools"),
        ("gemini-3-pro-preview", "/generationConfig/thinkingConfig/thinkingLevel", "low"),
        ("gemini-3-flash-preview", "/generationConfig/thinkingConfig/thinkingLevel", "minimal"),
    ] {
        let body = record_body(name, ChatRequest::new("go").reasoning_effort(ReasoningEffort::None)).await;
        let level = body.pointer(pointer).and_then(Value::as_str).map(str::to_lowercase);
        assert_eq!(level.as_deref(), Some(expected), "{name}: {body}");
    }
}

#[tokio::test]
async fn temperature_is_omitted_only_if_the_model_rejects_it() {
    for (name, expected) in [
        ("gpt-4.1", json!(0.5)),
        ("gpt-6-astra", Value::Null),
        ("claude-sonnet-4-6", json!(0.5)),
        ("claude-opus-4-7", Value::Null),
    ] {
        assert_eq!(record_body(name, ChatRequest::new("go").temperature(0.5)).await["temperature"], expected, "{name}");
    }
}

#[tokio::test]
async fn forced_tool_choice_becomes_an_instruction_if_the_model_rejects_it() {
    let request = ChatRequest::new("go").tools([build_add_tool()]).tool_choice(ToolChoice::Tool("add".into()));
    let forced_body = record_body("claude-sonnet-4-6", request.clone()).await;
    assert_eq!(forced_body["tool_choice"], json!({"type": "tool", "name": "add"}));

    let body = record_body("claude-opus-5-5", request).await;
    assert!(json!([body["system"], body["messages"]]).to_string().contains("`add`"), "{body}");
}

#[tokio::test]
async fn thinking_budget_is_below_max_tokens() {
    let request = ChatRequest::new("go").reasoning_effort(ReasoningEffort::High).max_tokens(4000);
    let body = record_body("claude-haiku-4-5", request).await;
    assert_eq!((&body["thinking"]["type"], &body["max_tokens"]), (&json!("enabled"), &json!(4000)));
}

#[tokio::test]
async fn extra_fields_are_merged_recursively() {
    let schema = ResponseSchema::new("empty", json!({"type": "object", "properties": {}}));
    let request = ChatRequest::new("go").response_schema(schema);

    let extra = json!({"seed": 1, "maxOutputTokens": null});
    let body = record_body("gemini-4-argon", request.clone().max_tokens(99).extra("generationConfig", extra)).await;
    let config = &body["generationConfig"];
    assert_eq!((&config["seed"], config.get("maxOutputTokens")), (&json!(1), None));
    assert_eq!(config["responseJsonSchema"]["type"], "object");

    let body = record_body("claude-opus-5-5", request.extra("output_config", json!({"effort": "max"}))).await;
    assert_eq!(body["output_config"]["effort"], "max");
    assert_eq!(body["output_config"]["format"]["type"], "json_schema");
}

#[tokio::test]
async fn custom_header_is_sent_and_reply_has_usage_and_origin() {
    for target in PROTOCOL_TARGETS {
        let server = MockServer::start([MockResponse::text("ok")]).await;
        let reply = create_model(&server, target).header("x-team", "owls").invoke("go").await.unwrap();

        assert_eq!(server.last_request().headers["x-team"], "owls");
        let usage = reply.usage().unwrap();
        let counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens);
        assert_eq!(counts, (7, 4, 5, 3), "{target:?}");
        let origin = reply.origin().unwrap();
        assert_eq!(origin.response_id.as_deref(), Some("response_1"), "{target:?}");
        assert_eq!(origin.response_model.as_deref(), target.0.split(':').nth(1));
    }
}

#[tokio::test]
async fn cost_is_unknown_unless_the_model_has_a_price() {
    let server = MockServer::start(vec![MockResponse::text("ok"); 2]).await;
    let get_cost = async |name| server.model(name).invoke("go").await.unwrap().usage().unwrap().cost;
    // 2 uncached tokens at $3, 4 cache reads at $0.30, 1 cache write at $3.75 and 5 output tokens at $15, per million.
    assert_eq!(get_cost("claude-sonnet-4-6").await.map(|cost| cost.as_nano_usd()), Some(85_950));
    assert_eq!(get_cost("openai:unlisted").await, None);
}

#[tokio::test]
async fn log_has_the_omitted_option_and_the_time_to_the_first_chunk() {
    const LOG_PATH_VARIABLE: &str = "SUPERSTEP_TEST_LOG";
    if let Ok(path) = env::var(LOG_PATH_VARIABLE) {
        let log = Arc::new(fs::File::create(path).unwrap());
        tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE).with_writer(log).init();
        record_body("claude-opus-4-7", ChatRequest::new("go").temperature(0.5)).await;
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    run_test_in_subprocess("log_has_the_omitted_option", &[(LOG_PATH_VARIABLE, file.path().to_str().unwrap())]).await;
    let log = fs::read_to_string(file).unwrap();
    assert!(log.lines().any(|line| line.contains("WARN") && line.contains(r#""temperature""#)), "{log}");
    assert!(log.contains("gen_ai.response.time_to_first_chunk="), "{log}");
}
