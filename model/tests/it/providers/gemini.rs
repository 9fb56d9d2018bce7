//! Gemini's API.

use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, FinishReason, Message, ModelErrorKind, ReasoningEffort, ToolCall};

use super::{
    mock::{GEMINI_SIGNATURE, MockResponse, MockServer},
    support::build_follow_up_request,
};

fn build_event(parts: Value, finish_reason: Option<&str>) -> Value {
    let usage = json!({"promptTokenCount": 7, "candidatesTokenCount": 2, "thoughtsTokenCount": 3});
    json!({"candidates": [{"content": {"parts": parts}, "finishReason": finish_reason}], "usageMetadata": usage})
}

fn build_ok_response() -> MockResponse {
    MockResponse::events([
        json!({"usageMetadata": {"promptTokenCount": 7}}),
        build_event(json!([{"text": "ok"}]), Some("STOP")),
    ])
}

#[tokio::test]
async fn tool_call_signature_is_resent_after_a_checkpoint() {
    let build_call = |x: i32| json!({"name": "add", "args": {"x": x}});
    let first = MockResponse::events([
        build_event(json!([{"text": "hm", "thought": true}, {"text": "Adding."}]), None),
        build_event(json!([{"functionCall": build_call(1), "thoughtSignature": GEMINI_SIGNATURE}]), None),
        build_event(json!([{"functionCall": build_call(2)}]), Some("STOP")),
    ]);
    let server = MockServer::start([first, build_ok_response()]).await;
    let model = server.model("gemini-2.5-flash").api_key("k");

    let reply = model.invoke("go").await.unwrap();
    assert_eq!((reply.finish_reason(), reply.usage().unwrap().output_tokens), (Some(&FinishReason::ToolCalls), 5));
    let [first_call, second_call] = reply.tool_calls() else { panic!("{reply:?}") };
    assert_ne!(first_call.id, second_call.id);
    assert_eq!(model.invoke(build_follow_up_request(&reply)).await.unwrap().text(), "ok");

    let request = server.last_request();
    assert_eq!(request.uri, "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse");
    assert_eq!(request.headers["x-goog-api-key"], "k");
    let expected = json!([
        {"text": "Adding."},
        {"functionCall": {"id": first_call.id, "name": "add", "args": {"x": 1}}, "thoughtSignature": GEMINI_SIGNATURE},
        {"functionCall": {"id": second_call.id, "name": "add", "args": {"x": 2}}},
    ]);
    assert_eq!(request.body["contents"][1]["parts"], expected);
    assert_eq!(request.body["contents"][2]["parts"][1]["functionResponse"]["name"], "add");
}

#[tokio::test]
async fn text_reply_signature_is_resent() {
    let first = MockResponse::events([build_event(
        json!([{"text": "4"}, {"text": "", "thoughtSignature": GEMINI_SIGNATURE}]),
        Some("STOP"),
    )]);
    let server = MockServer::start([first, build_ok_response()]).await;
    let model = server.model("gemini-3-pro");

    model.invoke([Message::user("2+2"), model.invoke("2+2").await.unwrap(), Message::user("why?")]).await.unwrap();
    assert_eq!(
        server.last_request().body["contents"][1]["parts"],
        json!([{"text": "4", "thoughtSignature": GEMINI_SIGNATURE}])
    );
}

#[tokio::test]
async fn blocked_and_incomplete_replies_are_errors() {
    for (event, kind) in [
        (json!({"promptFeedback": {"blockReason": "SAFETY"}}), ModelErrorKind::Refusal),
        (json!({"candidates": [{"finishReason": "SAFETY"}]}), ModelErrorKind::Refusal),
        (json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), ModelErrorKind::BrokenOff),
        (build_event(json!([{"text": "half"}]), None), ModelErrorKind::BrokenOff),
    ] {
        let server = MockServer::start([MockResponse::events([event])]).await;
        assert_eq!(server.model("gemini-3-pro").invoke("go").await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn unknown_model_gets_a_thinking_level_and_a_placeholder_signature() {
    for name in ["gemini-4-argon", "gemini-helium", "gemini-flash-latest"] {
        let server = MockServer::start([build_ok_response()]).await;
        let request: ChatRequest = build_follow_up_request(&ToolCall::raw("add", "{}").into());
        server.model(name).invoke(request.reasoning_effort(ReasoningEffort::High)).await.unwrap();

        let body = server.last_request().body;
        let level = body["generationConfig"]["thinkingConfig"]["thinkingLevel"].as_str();
        assert_eq!(level.map(str::to_uppercase).as_deref(), Some("HIGH"), "{name}");
        assert!(body["contents"][1]["parts"][0]["thoughtSignature"].is_string(), "{name}");
    }
}
