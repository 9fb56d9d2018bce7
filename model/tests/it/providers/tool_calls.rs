//! Assembly of tool calls from the delta sequences that OpenAI-compatible servers send in practice.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, Delta, FinishReason, MessageChunk, ModelErrorKind};
use tokio::sync::Notify;

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::{PROTOCOL_TARGETS, build_add_tool, create_model},
};

/// The index, id, name and arguments of a delta. A negative index, an empty id and an empty name are omitted from the
/// JSON.
type CallDelta = (i32, &'static str, &'static str, &'static str);

fn build_response(deltas: &[CallDelta]) -> MockResponse {
    MockResponse::deltas(deltas.iter().map(|&(index, id, name, arguments)| {
        let mut call = json!({"function": {"arguments": arguments}});
        if index >= 0 {
            call["index"] = index.into();
        }
        if !id.is_empty() {
            call["id"] = id.into();
        }
        if !name.is_empty() {
            call["function"]["name"] = name.into();
        }
        json!({"tool_calls": [call]})
    }))
}

/// Asserts that `deltas` produce the `expected` calls, each formatted as name and arguments, and that the streamed
/// chunks concatenate to the same arguments.
async fn assert_calls(deltas: &[CallDelta], expected: &[&str]) {
    let server = MockServer::start([build_response(deltas).finish("stop")]).await;
    let chunks: Vec<MessageChunk> = server.model("m").stream("go").try_collect().await.unwrap();
    let Delta::Done(reply) = chunks.last().unwrap().delta() else { panic!("{chunks:?}") };

    let calls = reply.tool_calls();
    assert_eq!(calls.iter().map(|call| format!("{}{}", call.name, call.arguments)).collect::<Vec<_>>(), expected);
    assert_eq!(calls.iter().map(|call| &call.id).collect::<HashSet<_>>().len(), calls.len());
    assert_eq!(reply.finish_reason(), Some(&FinishReason::ToolCalls));
    for call in calls {
        let deltas = chunks.iter().filter_map(|chunk| match chunk.delta() {
            Delta::ToolCall { id, arguments, .. } if *id == call.id => Some(arguments.as_str()),
            _ => None,
        });
        assert_eq!(deltas.collect::<String>(), call.arguments.trim_start_matches("{}"));
    }
}

const DIFFERENT_TOOL_CALLS: &[&str] = &[r#"f{"x":1}"#, r#"g{"x":2}"#];
const SAME_TOOL_CALLS: &[&str] = &[r#"f{"x":1}"#, r#"f{"x":2}"#];

#[tokio::test]
async fn interleaved_calls_are_separate() {
    assert_calls(
        &[(1, "a", "f", ""), (2, "b", "g", r#"{"x""#), (1, "", "", r#"{"x":1}"#), (2, "", "", ":2}")],
        DIFFERENT_TOOL_CALLS,
    )
    .await;
}

#[tokio::test]
async fn calls_that_reuse_an_index_are_separate() {
    assert_calls(&[(0, "a", "f", r#"{"x":1}"#), (0, "b", "f", r#"{"x""#), (0, "", "", ":2}")], SAME_TOOL_CALLS).await;
    assert_calls(&[(0, "", "f", r#"{"x":1}"#), (0, "", "f", r#"{"x":2}"#)], SAME_TOOL_CALLS).await;
    assert_calls(
        &[(0, "", "f", ""), (0, "", "", r#"{"x":1}"#), (0, "", "f", ""), (0, "", "", r#"{"x":2}"#)],
        SAME_TOOL_CALLS,
    )
    .await;
}

#[tokio::test]
async fn calls_with_no_index_are_separate() {
    assert_calls(&[(-1, "a", "f", r#"{"x""#), (-1, "", "", ":1}"), (-1, "b", "g", r#"{"x":2}"#)], DIFFERENT_TOOL_CALLS)
        .await;
    assert_calls(
        &[(-1, "a", "f", ""), (-1, "b", "g", ""), (-1, "a", "", r#"{"x":1}"#), (-1, "b", "", r#"{"x":2}"#)],
        DIFFERENT_TOOL_CALLS,
    )
    .await;
    assert_calls(&[(-1, "", "f", r#"{"x":1}"#), (-1, "", "g", r#"{"x":2}"#)], DIFFERENT_TOOL_CALLS).await;
}

#[tokio::test]
async fn calls_that_share_an_id_get_unique_ids() {
    assert_calls(&[(0, "a", "f", r#"{"x":1}"#), (1, "a", "f", r#"{"x""#), (1, "a", "", ":2}")], SAME_TOOL_CALLS).await;
}

#[tokio::test]
async fn name_repeated_in_every_delta_is_one_call() {
    let deltas = [(0, "a", "f", r#"{"x":"#), (0, "a", "f", r#"{"y":1}"#), (0, "", "f", "}"), (0, "a", "f", "")];
    assert_calls(&deltas, &[r#"f{"x":{"y":1}}"#]).await;
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object() {
    assert_calls(&[(0, "a", "f", ""), (0, "b", "f", ""), (7, "", "", "")], &["f{}", "f{}"]).await;
}

#[tokio::test]
async fn invalid_json_arguments_are_preserved() {
    assert_calls(&[(0, "a", "f", r#"{"x": oops"#)], &[r#"f{"x": oops"#]).await;
}

#[tokio::test]
async fn arguments_sent_as_an_object_are_accepted() {
    let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "f", "arguments": {"x": 1}}}]});
    let server = MockServer::start([MockResponse::deltas([call]).finish("tool_calls")]).await;
    let reply = server.model("m").invoke("go").await.unwrap();
    assert_eq!((&*reply.tool_calls()[0].id, reply.tool_calls()[0].parse::<Value>().unwrap()), ("a", json!({"x": 1})));
}

#[tokio::test]
async fn truncated_call_is_an_error() {
    let build_truncated = || build_response(&[(0, "a", "pay", r#"{"x": 12"#)]);
    for (response, kind) in [
        (build_truncated().finish("length"), ModelErrorKind::Truncated),
        (build_truncated(), ModelErrorKind::BrokenOff),
        (build_truncated().append_raw("data: {\"choices\": [{\"del"), ModelErrorKind::BrokenOff),
        (build_truncated().append_raw("data: [DONE]\n\n"), ModelErrorKind::BrokenOff),
        (build_truncated().finish("insufficient_system_resource"), ModelErrorKind::BrokenOff),
    ] {
        let error = MockServer::start([response]).await.model("m").invoke("go").await.unwrap_err();
        assert_eq!((error.kind(), &*error.partial().unwrap().tool_calls()[0].arguments), (kind, r#"{"x": 12"#));
    }
}

#[tokio::test]
async fn disconnect_after_a_complete_call_is_an_error() {
    let disconnect = Arc::new(Notify::new());
    let server =
        MockServer::start([build_response(&[(0, "a", "pay", "{}")]).keep_open_until(Arc::clone(&disconnect))]).await;
    let model = server.model("m");
    let mut chunks = model.stream("go");

    let has_arguments =
        |chunk: MessageChunk| matches!(chunk.delta(), Delta::ToolCall { arguments, .. } if arguments == "{}");
    while !has_arguments(chunks.next().await.unwrap().unwrap()) {}
    disconnect.notify_one();
    assert_eq!(chunks.next().await.unwrap().unwrap_err().kind(), ModelErrorKind::BrokenOff);
}

#[tokio::test]
async fn finish_reason_completes_a_reply_without_the_end_marker() {
    let response = build_response(&[(0, "a", "f", "{}")])
        .append_raw("data: {\"choices\": [{\"finish_reason\": \"tool_calls\"}]}\n\n");
    assert_eq!(MockServer::start([response]).await.model("m").invoke("go").await.unwrap().tool_calls().len(), 1);
}

#[tokio::test]
async fn call_repeated_after_its_deltas_is_one_call() {
    let fragments = [(0, "a", "f", ""), (0, "", "", r#"{"x""#), (0, "", "", ":1}")];
    for repetition in [(0, "a", "f", r#"{"x":1}"#), (0, "a", "", r#"{"x":1}"#), (0, "", "", r#"{"x":1}"#)] {
        assert_calls(&[&fragments[..], &[repetition]].concat(), &[r#"f{"x":1}"#]).await;
    }
}

#[tokio::test]
async fn identical_calls_with_different_ids_are_separate() {
    assert_calls(&[(0, "a", "f", r#"{"x":1}"#), (1, "b", "f", r#"{"x":1}"#)], &[r#"f{"x":1}"#; 2]).await;
}

#[tokio::test]
async fn repeated_call_is_removed_in_every_protocol() {
    for target in PROTOCOL_TARGETS {
        let blocks = [1, 2, 1, 2].map(|x| MockBlock::call("a", "add", json!({"x": x})));
        let server = MockServer::start([MockResponse::reply(blocks)]).await;
        let request = ChatRequest::new("go").tools([build_add_tool()]);
        let reply = create_model(&server, target).invoke(request).await.unwrap();
        let arguments: Vec<Value> = reply.tool_calls().iter().map(|call| call.parse().unwrap()).collect();
        assert_eq!(arguments, [json!({"x": 1}), json!({"x": 2})], "{target:?}");
    }
}
