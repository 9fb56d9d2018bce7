//! OpenAI's Chat Completions API, and compatible providers.

use futures_util::TryStreamExt;
use serde_json::json;
use superstep_model::{
    ChatModel, ChatRequest, FinishReason, Message, MessageChunk, Model, ModelErrorKind, Part, Reasoning,
    ResponseSchema, ToolCall, ToolChoice,
};

use super::{
    mock::{GEMINI_SIGNATURE, MockBlock, MockResponse, MockServer},
    support::{PNG, build_add_tool, build_follow_up_request, build_png},
};

#[tokio::test]
async fn request_includes_options_and_reply_includes_usage() {
    let server = MockServer::start([MockResponse::text("Hello")]).await;
    let request = ChatRequest::new("hi").system("Be brief.").temperature(0.5).max_tokens(9).stop(["END"]);
    let request = request.tools([build_add_tool()]).tool_choice(ToolChoice::Required).extra("seed", 1);
    let reply = server.model("openai:m").invoke(request).await.unwrap();

    let usage = reply.usage().unwrap();
    assert_eq!((reply.text(), reply.finish_reason()), ("Hello", Some(&FinishReason::Stop)));
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.cached_tokens), (7, 5, 4));
    let function =
        json!({"name": "add", "description": "Adds", "parameters": build_add_tool().parameters, "strict": false});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        "tools": [{"type": "function", "function": function}], "tool_choice": "required",
        "temperature": 0.5, "max_tokens": 9, "stop": ["END"], "seed": 1,
    });
    assert_eq!(server.last_request().body, expected);
}

#[tokio::test]
async fn each_delta_is_a_separate_chunk() {
    let server =
        MockServer::start([MockResponse::deltas([json!({"content": "你"}), json!({"content": "好"})]).finish("stop")])
            .await;
    let chunks: Vec<MessageChunk> = server.model("m").stream("hi").try_collect().await.unwrap();
    assert_eq!(chunks.iter().map(MessageChunk::text).collect::<Vec<_>>(), [Some("你"), Some("好"), None]);
}

#[tokio::test]
async fn model_names_are_sent_unchanged() {
    for (name, expected_model) in [
        ("qwen3-coder-max", "qwen3-coder-max"),
        ("openai:ft:gpt-4o:acme::9x", "ft:gpt-4o:acme::9x"),
        (" OpenAI: gpt-4o ", "gpt-4o"),
        ("ollama:llama3.2:3b", "llama3.2:3b"),
        ("deepseek-r1:8b", "deepseek-r1:8b"),
    ] {
        let server = MockServer::start([MockResponse::text("ok")]).await;
        server.model(name).invoke("hi").await.unwrap();
        let body = server.last_request().body;
        assert_eq!((body["model"].as_str(), body.get("reasoning_effort")), (Some(expected_model), None));
    }
}

#[tokio::test]
async fn base_url_forms_are_normalized() {
    for (path, expected_uri) in [
        ("", "/v1/chat/completions"),
        ("/v1", "/v1/chat/completions"),
        ("/v1/ ", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/api/v4?api-version=2", "/api/v4/chat/completions?api-version=2"),
    ] {
        let server = MockServer::start([MockResponse::text("ok")]).await;
        Model::named("m").base_url(format!("{}{path}", server.url)).invoke("hi").await.unwrap();
        assert_eq!(server.last_request().uri, expected_uri);
    }
}

#[test]
fn checked_rejects_an_invalid_name_or_url() {
    for (model, expected_text) in [
        (Model::named("opnai:gpt-4o"), "`openai:`"),
        (Model::named("m").base_url("localhost:8080"), "http://"),
        (Model::named("openai:").base_url("http://127.0.0.1"), "empty"),
        (Model::named("gemini:../files").base_url("http://127.0.0.1"), "only letters"),
    ] {
        let error = model.checked().unwrap_err();
        assert!(error.kind() == ModelErrorKind::InvalidRequest && error.to_string().contains(expected_text), "{error}");
    }
}

#[tokio::test]
async fn invalid_request_fails_before_it_is_sent() {
    let server = MockServer::start([]).await;
    for (request, expected_text) in [
        (ChatRequest::new([("usr", "hi")]), "`usr`"),
        (ChatRequest::default(), "no messages"),
        (ChatRequest::new("hi").temperature(f64::NAN), "finite"),
        (ChatRequest::new("hi").tools([build_add_tool()]).tool_choice(ToolChoice::Tool("sum".into())), "`sum`"),
    ] {
        let error = server.model("m").invoke(request).await.unwrap_err();
        assert!(error.to_string().contains(expected_text), "{error}");
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn tool_results_include_errors_and_images_but_not_artifacts() {
    let server = MockServer::start([MockResponse::text("ok")]).await;
    let calls = [ToolCall::raw("see", "").with_id("a"), ToolCall::raw("add", "{\"x\": oops").with_id("b")];
    let history = [
        Message::user("go"),
        Message::assistant("").with_tool_calls(calls),
        Message::tool("a", [Part::from("seen"), build_png().into()]).with_artifact("hidden"),
        Message::tool_error("b", "not JSON").with_metadata("note", "hidden"),
    ];
    server.model("m").invoke(history).await.unwrap();

    let body = server.last_request().body;
    let messages = &body["messages"].as_array().unwrap()[1..];
    assert_eq!(messages[0]["tool_calls"][1]["function"]["arguments"], r#"{"invalid_arguments":"{\"x\": oops"}"#);
    assert_eq!(messages[1], json!({"role": "tool", "tool_call_id": "a", "content": "seen"}));
    assert_eq!(messages[2], json!({"role": "tool", "tool_call_id": "b", "content": "Error: not JSON"}));
    assert_eq!(messages[3]["content"][1]["image_url"]["url"], format!("data:image/png;base64,{PNG}"));
    assert!(!body.to_string().contains("hidden"));
}

#[tokio::test]
async fn deepseek_reasoning_is_resent_after_a_checkpoint() {
    let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "add", "arguments": "{}"}}]});
    let build_reasoning_delta = |text| json!({"content": null, "reasoning_content": text});
    let first = MockResponse::deltas([build_reasoning_delta("I should "), build_reasoning_delta("add"), call])
        .finish("tool_calls");
    let server = MockServer::start([first, MockResponse::text("3")]).await;
    let model = server.model("deepseek-v4-pro");

    model.invoke(build_follow_up_request(&model.invoke("go").await.unwrap())).await.unwrap();
    assert_eq!(server.last_request().body["messages"][1]["reasoning_content"], "I should add");
}

#[tokio::test]
async fn reasoning_from_another_provider_is_not_sent() {
    let server = MockServer::start([MockResponse::text("3"), MockResponse::text("3")]).await;
    let thinking = Reasoning::new("private").with_format("thinking", Some("sig".into()));
    let reply = Message::from(ToolCall::raw("add", "")).with_reasoning([thinking]);

    server.model("m").invoke(build_follow_up_request(&reply)).await.unwrap();
    assert_eq!(server.last_request().body["messages"][1].get("reasoning_content"), None);
    server.model("deepseek-v4-pro").invoke(build_follow_up_request(&reply)).await.unwrap();
    assert_eq!(server.last_request().body["messages"][1]["reasoning_content"], "");
}

#[tokio::test]
async fn response_schema_uses_the_format_of_each_provider() {
    let server = MockServer::start([MockResponse::text("{}"), MockResponse::text("{}")]).await;
    let schema =
        ResponseSchema::new("Page<City>", json!({"type": "object", "properties": {"city": {"type": "string"}}}));
    let request = ChatRequest::new("hi").response_schema(schema);

    server.model("m").invoke(&request).await.unwrap();
    let format = &server.last_request().body["response_format"]["json_schema"];
    assert_eq!(
        (&format["name"], &format["schema"]["properties"]["city"]),
        (&json!("Page_City_"), &json!({"type": "string"}))
    );

    server.model("deepseek-flash").invoke(&request).await.unwrap();
    let body = server.last_request().body;
    assert_eq!(body["response_format"], json!({"type": "json_object"}));
    assert!(body["messages"][0]["content"].as_str().unwrap().contains("\"city\""));
}

#[tokio::test]
async fn null_error_field_is_ignored() {
    let deltas = [json!({"reasoning_content": "Hm"}), json!({"content": "Hel"}), json!({"content": "lo"})];
    let events = deltas.map(|delta| json!({"choices": [{"delta": delta}], "error": null}));
    let reply =
        MockServer::start([MockResponse::events(events).finish("stop")]).await.model("m").invoke("hi").await.unwrap();
    assert_eq!((reply.text(), &*reply.reasoning()[0].text), ("Hello", "Hm"));
}

#[tokio::test]
async fn openai_automatic_caching_is_not_disabled() {
    for name in ["gpt-4o", "gpt-5.6"] {
        let server = MockServer::start([MockResponse::text("ok")]).await;
        server.model(name).invoke("hi").await.unwrap();
        let body = server.last_request().body.to_string();
        assert!(!body.contains("cache"), "{body}");
    }
}

#[tokio::test]
async fn deepseek_history_has_reasoning_content_in_every_reply() {
    let server = MockServer::start([MockResponse::text("3")]).await;
    let request = ChatRequest::new([("user", "hi"), ("ai", "Hello"), ("user", "1+2")]).tools([build_add_tool()]);
    server.model("deepseek-flash").invoke(request).await.unwrap();
    assert_eq!(server.last_request().body["messages"][1]["reasoning_content"], "");
}

#[tokio::test]
async fn deepseek_thinking_is_disabled_for_a_forced_tool_call() {
    for (choice, thinking) in [(ToolChoice::Auto, json!(null)), (ToolChoice::Required, json!({"type": "disabled"}))] {
        let server = MockServer::start([MockResponse::text("3")]).await;
        let request = ChatRequest::new("1+2").tools([build_add_tool()]).tool_choice(choice);
        server.model("deepseek-flash").invoke(request).await.unwrap();
        assert_eq!(server.last_request().body["thinking"], thinking);
    }
}

#[tokio::test]
async fn reasoning_is_disabled_if_the_model_cannot_combine_it_with_tools() {
    for (name, tools, effort) in [("gpt-5.6", 1, json!("none")), ("gpt-5.6", 0, json!(null)), ("gpt-5", 1, json!(null))]
    {
        let server = MockServer::start([MockResponse::text("3")]).await;
        server.model(name).invoke(ChatRequest::new("1+2").tools(vec![build_add_tool(); tools])).await.unwrap();
        assert_eq!(server.last_request().body["reasoning_effort"], effort);
    }
}

#[tokio::test]
async fn gemini_signature_and_reasoning_details_are_resent_after_a_checkpoint() {
    let server = MockServer::start([MockResponse::reply([MockBlock::call("a", "add", json!({}))])]).await;
    let model = server.model("openai:gemini-4-argon");
    let reply = model.invoke("go").await.unwrap();
    server.set_responses([MockResponse::text("3")]);
    model.invoke(build_follow_up_request(&reply)).await.unwrap();
    let call = &server.last_request().body["messages"][1]["tool_calls"][0];
    assert_eq!(call["extra_content"], json!({"google": {"thought_signature": GEMINI_SIGNATURE}}));

    let details = json!([{"type": "reasoning.encrypted", "data": "xyz", "format": "anthropic-claude-v1", "index": 0}]);
    let call = json!({"index": 0, "id": "a", "function": {"name": "add", "arguments": "{}"}});
    let deltas = [json!({"reasoning_details": details}), json!({"tool_calls": [call]})];
    server.set_responses([MockResponse::deltas(deltas).finish("tool_calls"), MockResponse::text("3")]);
    let model = server.model("openai:anthropic/claude-opus-5.5");
    model.invoke(build_follow_up_request(&model.invoke("go").await.unwrap())).await.unwrap();
    assert_eq!(server.last_request().body["messages"][1]["reasoning_details"], details);
}

#[tokio::test]
async fn request_above_the_rate_limit_is_a_context_overflow_and_is_not_retried() {
    let server = MockServer::start([]).await;
    let error = server.model("gpt-4.1").max_retries(2).invoke("word ".repeat(500_000)).await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (ModelErrorKind::ContextOverflow, Some(429)));
    assert_eq!(server.take_rejections().len(), 1);
}
