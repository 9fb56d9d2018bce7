//! Anthropic's Messages API.

use serde_json::json;
use superstep_model::{
    Block, ChatModel, ChatRequest, FinishReason, Media, Message, ModelErrorKind, ToolCall, ToolSpec,
};

use super::{
    mock::{MockBlock, MockReply, MockResponse, MockServer},
    support::{PNG, build_add_tool, build_follow_up_request, build_png},
};

fn build_ok_response() -> MockResponse {
    MockResponse::text("ok")
}

#[tokio::test]
async fn signed_thinking_is_resent_in_order_after_a_checkpoint() {
    let blocks = [
        MockBlock::reasoning("I should add"),
        MockBlock::reasoning(""),
        MockBlock::call("a", "add", json!({"x": 1})),
        MockBlock::call("b", "add", json!({})),
    ];
    let server = MockServer::start([MockResponse::reply(blocks), build_ok_response()]).await;
    let model = server.model("claude-x").api_key("k");

    let first = model.invoke("go").await.unwrap();
    let usage = first.usage().unwrap();
    assert_eq!((first.finish_reason(), first.reasoning().len()), (Some(&FinishReason::ToolCalls), 2));
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (7, 4, 5));
    assert_eq!(model.invoke(build_follow_up_request(&first)).await.unwrap().text(), "ok");

    let request = server.last_request();
    assert_eq!((&*request.uri, request.headers["x-api-key"].to_str().unwrap()), ("/v1/messages", "k"));
    let expected = json!([
        {"type": "thinking", "thinking": "I should add", "signature": first.reasoning()[0].signature},
        {"type": "redacted_thinking", "data": "redacted"},
        {"type": "tool_use", "id": "a", "name": "add", "input": {"x": 1}},
        {"type": "tool_use", "id": "b", "name": "add", "input": {}},
    ]);
    assert_eq!(request.body["messages"][1]["content"], expected);
    assert_eq!(request.body["messages"][2]["content"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn history_from_another_provider_is_converted() {
    let server = MockServer::start([build_ok_response()]).await;
    let history = [
        Message::user(Media::image_url("https://example.com/a.png")),
        Message::assistant(" "),
        ToolCall::raw("web_search", "{}").with_id("functions.search:0").into(),
        Message::tool("functions.search:0", build_png()),
    ];
    let search = ToolSpec::new("web_search", "Ours", json!({"type": "object"}));
    server.model("claude-x").invoke(ChatRequest::new(history).tools([search])).await.unwrap();

    let body = server.last_request().body;
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}});
    let result =
        json!({"type": "tool_result", "tool_use_id": "functions_search_0", "content": [image], "is_error": false});
    assert_eq!(body["messages"][0]["content"][0]["source"], json!({"type": "url", "url": "https://example.com/a.png"}));
    assert_eq!(body["messages"][1]["content"][0]["id"], "functions_search_0");
    assert_eq!(body["messages"][2]["content"], json!([result]));
    assert_eq!(
        body["tools"],
        json!([{"name": "web_search", "description": "Ours", "input_schema": {"type": "object"}}])
    );
}

#[tokio::test]
async fn truncation_refusal_and_overload_are_errors() {
    let call = json!({"type": "tool_use", "id": "a", "name": "add", "input": {}});
    let delta = json!({"type": "input_json_delta", "partial_json": "{\"x\": 12"});
    let unfinished = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": call}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
    ];
    let limit_events = [
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ];
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    for (response, kind) in [
        (MockResponse::events(unfinished.iter().cloned().chain(limit_events)), ModelErrorKind::Truncated),
        (MockResponse::events(unfinished), ModelErrorKind::BrokenOff),
        (MockReply::new([]).with_finish_reason("refusal").into(), ModelErrorKind::Refusal),
        (MockResponse::events([overloaded]), ModelErrorKind::Unavailable),
    ] {
        assert_eq!(MockServer::start([response]).await.model("claude-x").invoke("go").await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn request_has_max_tokens_no_blank_blocks_and_text_only_errors() {
    let server = MockServer::start([build_ok_response()]).await;
    let calls = ["a", "b"].map(|id| ToolCall::raw("add", "{}").with_id(id));
    let history = [
        Message::user("go"),
        Message::assistant("").with_tool_calls(calls),
        Message::tool("a", "\n"),
        Message::tool_error("b", build_png()),
        Message::user(" "),
    ];
    server.model("claude-x").invoke(history).await.unwrap();

    let body = server.last_request().body;
    let [_, _, results, attached] = &body["messages"].as_array().unwrap()[..] else { panic!("{body}") };
    assert_eq!(results["content"][0]["content"], json!([]));
    let error = json!({"type": "tool_result", "tool_use_id": "b", "content": [{"type": "text", "text": "Error"}], "is_error": true});
    assert_eq!((&results["content"][1], &attached["content"][1]["type"]), (&error, &json!("image")));
    assert!(body["max_tokens"].as_u64() >= Some(4096), "{body}");
}

#[tokio::test]
async fn interleaved_and_unknown_blocks_are_resent_in_order() {
    let blocks = [
        MockBlock::text("First. "),
        MockBlock::HostedTool,
        MockBlock::reasoning("hm"),
        MockBlock::call("a", "add", json!({})),
        MockBlock::text("Second."),
    ];
    let server = MockServer::start([MockResponse::reply(blocks), build_ok_response()]).await;
    let model = server.model("claude-opus-5-5");

    let reply = model.invoke("go").await.unwrap();
    model.invoke(build_follow_up_request(&reply)).await.unwrap();

    assert!(matches!(reply.blocks()[1], Block::Opaque { .. }), "{reply:?}");
    let content = server.last_request().body["messages"][1]["content"].take();
    let types: Vec<_> = content.as_array().unwrap().iter().map(|block| block["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["text", "server_tool_use", "thinking", "tool_use", "text"]);
    assert_eq!(content[1]["input"], json!({"query": "owls"}));
}

#[tokio::test]
async fn thread_continues_after_the_prefix_of_a_thinking_block_changes() {
    let changes: [fn(ChatRequest) -> ChatRequest; 4] = [
        |request| request.system("Another prompt."),
        |request| request.tools([build_add_tool()]),
        |request| ChatRequest::new([Message::user("Summary."), request.messages[1].clone(), Message::user("next")]),
        |mut request| {
            request.messages.extend([Message::system("Be brief."), Message::user("Why?")]);
            request
        },
    ];
    for name in ["claude-opus-5-5", "claude-sonnet-5-5", "claude-fable-5-1"] {
        for change in changes {
            let response = MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::text("ok")]);
            let server = MockServer::start(vec![response; 2]).await;
            let model = server.model(name);
            let history = [Message::user("go"), model.invoke("go").await.unwrap(), Message::user("next")];

            model.invoke(change(ChatRequest::new(history))).await.unwrap();

            assert_eq!(server.requests().len(), 2, "{name}");
        }
    }
}

#[tokio::test]
async fn paused_reply_is_continued() {
    let paused =
        MockReply::new([MockBlock::text("Searching. "), MockBlock::HostedTool]).with_finish_reason("pause_turn");
    let rest = MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::text("Found.")]);
    let server = MockServer::start([paused.into(), rest, build_ok_response()]).await;
    let model = server.model("claude-opus-5-5");

    let reply = model.invoke("go").await.unwrap();

    assert_eq!((reply.text(), reply.finish_reason()), ("Searching. Found.", Some(&FinishReason::Stop)));
    assert_eq!(reply.usage().unwrap().total_tokens(), 24);
    assert_eq!(server.last_request().body["messages"][1]["content"][1]["type"], "server_tool_use");
    model.invoke([Message::user("go"), reply, Message::user("next")]).await.unwrap();
}

#[tokio::test]
async fn prompt_caching_is_on_by_default_and_writes_are_counted() {
    let server = MockServer::start(vec![build_ok_response(); 2]).await;
    let model = server.model("claude-sonnet-4-6");

    let usage = model.invoke("go").await.unwrap().usage().unwrap();
    assert_eq!(server.last_request().body["cache_control"], json!({"type": "ephemeral"}));
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens), (7, 4, 1));

    model.without_prompt_caching().invoke("go").await.unwrap();
    assert!(!server.last_request().body.to_string().contains("cache_control"));
}
