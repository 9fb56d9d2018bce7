//! OpenAI's Responses API.

use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, Message, ModelErrorKind, Protocol, ResponseSchema};

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::{build_add_tool, build_follow_up_request},
};

#[tokio::test]
async fn tool_round_trip_resends_encrypted_reasoning_and_phase() {
    let blocks = [
        MockBlock::reasoning("I should add"),
        MockBlock::HostedTool,
        MockBlock::text("Adding."),
        MockBlock::call("a", "add", json!({"x": 1})),
    ];
    let server = MockServer::start([MockResponse::reply(blocks), MockResponse::text("3")]).await;
    // The protocol is not set: this model cannot use tools in Chat Completions.
    let model = server.model("openai:gpt-6-astra");

    let reply = model.invoke(ChatRequest::new("go").tools([build_add_tool()])).await.unwrap();
    let answer = model.invoke(build_follow_up_request(&reply).tools([build_add_tool()])).await.unwrap();

    assert_eq!((&*reply.reasoning()[0].text, answer.text()), ("I should add", "3"));
    let request = server.last_request();
    assert_eq!((&*request.uri, &request.body["store"]), ("/v1/responses", &json!(false)));
    let items = &request.body["input"].as_array().unwrap()[1..];
    let types: Vec<_> = items.iter().map(|item| item["type"].as_str().unwrap_or("message")).collect();
    assert_eq!(types, ["reasoning", "web_search_call", "message", "function_call", "function_call_output"]);
    assert_eq!(items[2]["phase"], "commentary");
}

#[tokio::test]
async fn reply_with_only_reasoning_leaves_the_thread_usable() {
    let server = MockServer::start([MockResponse::reply([MockBlock::reasoning("hm")]), MockResponse::text("ok")]).await;
    let model = server.model("gpt-6-astra").protocol(Protocol::Responses);
    let history = [Message::user("go"), model.invoke("go").await.unwrap(), Message::user("And?")];
    assert_eq!(model.invoke(history).await.unwrap().text(), "ok");
}

#[tokio::test]
async fn failed_refused_and_unfinished_responses_are_errors() {
    let refusal =
        json!({"type": "message", "id": "m", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]});
    let refusal_events = vec![
        json!({"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "id": "m"}}),
        json!({"type": "response.refusal.delta", "output_index": 0, "content_index": 0, "delta": "No."}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": refusal}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": [refusal]}}),
    ];
    let failed = json!({"status": "failed", "error": {"code": "server_error", "message": "Try again."}});
    let overflow =
        json!({"type": "error", "code": "context_length_exceeded", "message": "Too long.", "param": "input"});
    for (events, kind) in [
        (refusal_events, ModelErrorKind::Refusal),
        (vec![json!({"type": "response.failed", "response": failed})], ModelErrorKind::Unavailable),
        (vec![overflow], ModelErrorKind::ContextOverflow),
        (vec![json!({"type": "response.created", "response": {"status": "in_progress"}})], ModelErrorKind::BrokenOff),
    ] {
        let server = MockServer::start([MockResponse::events(events)]).await;
        let error = server.model("gpt-6-astra").protocol(Protocol::Responses).invoke("go").await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
}

fn build_response(items: impl IntoIterator<Item = Value>) -> MockResponse {
    let events = items
        .into_iter()
        .enumerate()
        .map(|(index, item)| json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    MockResponse::events(events.chain([json!({"type": "response.completed", "response": {"status": "completed"}})]))
}

#[tokio::test]
async fn commentary_is_omitted_from_structured_output() {
    let items = [("commentary", "Adding."), ("final_answer", r#"{"x":1}"#)]
        .map(|(phase, text)| json!({"type": "message", "phase": phase, "content": [{"text": text}]}));
    let server = MockServer::start([build_response(items)]).await;
    let schema = json!({"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]});
    let request = ChatRequest::new("go").response_schema(ResponseSchema::new("sum", schema));
    let reply = server.model("gpt-6-astra").protocol(Protocol::Responses).invoke(request).await.unwrap();
    assert_eq!(reply.text(), r#"{"x":1}"#);
}

#[tokio::test]
async fn call_id_reused_at_another_output_index_is_a_separate_call() {
    let expected = [r#"{"x":1}"#, r#"{"x":2}"#];
    let items = expected
        .map(|arguments| json!({"type": "function_call", "call_id": "a", "name": "add", "arguments": arguments}));
    let server = MockServer::start([build_response(items)]).await;
    let reply = server.model("gpt-6-astra").protocol(Protocol::Responses).invoke("go").await.unwrap();
    assert_eq!(reply.tool_calls().iter().map(|call| &*call.arguments).collect::<Vec<_>>(), expected);
}
