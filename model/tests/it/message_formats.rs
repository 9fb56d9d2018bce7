//! Deserialization of messages in the formats of other libraries.

use serde_json::{Value, json};
use superstep_model::{FinishReason, Media, Message, Part, Reasoning, Role, ToolCall, Usage};

fn parse_message(serialized: Value) -> Message {
    serde_json::from_str(&serialized.to_string()).unwrap_or_else(|error| panic!("{serialized}: {error}"))
}

#[test]
fn user_message_formats_are_equivalent() {
    for serialized in [
        json!("hi"),
        json!(["user", "hi"]),
        json!(["Human", [{"type": "text", "text": "hi"}]]),
        json!({"role": "user", "content": "hi", "id": null, "name": null, "tool_calls": null}),
        json!({"role": " USER ", "content": ["hi"], "id": ""}),
        json!({"role": "user", "content": {"type": "text", "text": "hi"}}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hi"}]}),
        json!({"type": "human", "content": "hi", "additional_kwargs": {}, "response_metadata": {}, "example": false}),
        json!({"type": "chat", "role": "user", "content": "hi"}),
        json!({"type": "human", "data": {"content": "hi", "additional_kwargs": {}}}),
        json!({"lc": 1, "type": "constructor", "id": ["langchain", "messages", "HumanMessage"], "kwargs": {"content": "hi"}}),
        json!({"kwargs": {"type": "human", "content": "hi"}, "id": ["HumanMessage"], "type": "constructor", "lc": 1}),
    ] {
        let message = parse_message(serialized);
        assert_eq!(message.id().len(), 22);
        assert_eq!(message.with_id("1"), Message::user("hi").with_id("1"));
    }
}

#[test]
fn tool_call_formats_are_equivalent() {
    let nested = json!({"id": "c", "type": "function", "function": {"name": "add", "arguments": "{\"a\":1}"}});
    let flat = json!({"id": "c", "name": "add", "args": {"a": 1}, "type": "tool_call"});
    let block = json!({"type": "tool_use", "id": "c", "name": "add", "input": {"a": 1}});
    let expected = Message::from(ToolCall::new("add", json!({"a": 1})).with_id("c")).with_id("1");
    for serialized in [
        json!({"role": "assistant", "content": null, "refusal": null, "annotations": [], "tool_calls": [nested]}),
        json!({"role": "assistant", "tool_calls": [nested]}),
        json!({"role": "assistant", "content": [block]}),
        json!({"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [nested]}, "tool_calls": []}),
        json!({"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [nested]}, "tool_calls": [flat]}),
        json!({"type": "AIMessageChunk", "content": [block], "tool_calls": [flat], "invalid_tool_calls": []}),
    ] {
        assert_eq!(parse_message(serialized).with_id("1"), expected);
    }
}

#[test]
fn invalid_json_arguments_are_preserved() {
    let invalid = json!({"name": "add", "args": "{\"x\": oops", "id": "c", "error": "bad"});
    let message =
        parse_message(json!({"type": "ai", "content": "", "tool_calls": [], "invalid_tool_calls": [invalid]}));
    assert_eq!(message.tool_calls(), [ToolCall::raw("add", "{\"x\": oops").with_id("c")]);
}

#[test]
fn legacy_function_call_is_paired_with_its_result() {
    let call =
        parse_message(json!({"role": "assistant", "content": null, "function_call": {"name": "now", "arguments": ""}}));
    let result = parse_message(json!({"role": "function", "name": "now", "content": "noon"}));
    assert_eq!((result.role(), result.tool_call_id()), (&Role::Tool, Some(call.tool_calls()[0].id.as_str())));
    assert_eq!(call.tool_calls()[0].arguments, "{}");
}

#[test]
fn langchain_reply_preserves_reasoning_usage_and_metadata() {
    let message = parse_message(json!({
        "type": "ai", "id": 7, "content": "4",
        "additional_kwargs": {"reasoning_content": "2+2", "refusal": null, "ticket": 9},
        "response_metadata": {"finish_reason": "length", "model_name": "m"},
        "usage_metadata": {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13,
            "input_token_details": {"cache_read": 2}, "output_token_details": {"reasoning": 3}},
    }));
    let usage = message.usage().unwrap();
    assert_eq!((message.id(), message.finish_reason()), ("7", Some(&FinishReason::Length)));
    assert_eq!(message.reasoning(), [Reasoning::new("2+2").with_format("reasoning_content", None)]);
    assert_eq!((usage.total_tokens(), usage.cached_tokens, usage.reasoning_tokens), (13, 2, 3));
    assert_eq!(message.metadata("ticket"), Some(&json!(9)));
}

#[test]
fn thinking_blocks_preserve_their_signatures() {
    let message = parse_message(json!({"type": "ai", "content": [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "text", "text": "4"},
    ]}));
    let thinking = Reasoning::new("hm").with_format("thinking", Some("s".into()));
    let redacted = Reasoning::new("").with_format("redacted_thinking", Some("x".into()));
    assert_eq!((message.reasoning(), message.text()), (&[thinking, redacted][..], "4"));
}

#[test]
fn failed_tool_result_preserves_its_error_flag_and_artifact() {
    let serialized =
        json!({"type": "tool", "id": "1", "content": "no", "tool_call_id": 5, "status": "error", "artifact": [1]});
    assert_eq!(parse_message(serialized), Message::tool_error("5", "no").with_artifact(json!([1])).with_id("1"));
}

#[test]
fn image_and_file_formats_are_equivalent() {
    let png = Media::base64("image/png", "AAAA");
    let linked = Media::image_url("https://example.com/a");
    let pdf = Media::base64("application/pdf", "AAAA").with_name("a.pdf");
    for (part, expected) in [
        (json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}), &png),
        (json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}), &png),
        (json!({"type": "image", "source_type": "base64", "mime_type": "image/png", "data": "AAAA"}), &png),
        (json!({"type": "input_image", "image_url": "https://example.com/a"}), &linked),
        (json!({"type": "image", "url": "https://example.com/a"}), &linked),
        (json!({"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}}), &pdf),
    ] {
        let message = parse_message(json!({"role": "user", "content": [part]}));
        assert_eq!(*message.content().parts(), [Part::Media(expected.clone())]);
    }
}

#[test]
fn token_count_formats_are_equivalent() {
    for count in [json!(1200), json!(1200.0), json!("1200")] {
        let serialized =
            json!({"role": "ai", "content": "", "usage": {"prompt_tokens": count, "completion_tokens": null}});
        assert_eq!(parse_message(serialized).usage(), Some(Usage::new(1200, 0)));
    }
}

#[test]
fn invalid_message_error_identifies_the_cause() {
    for (serialized, expected_text) in [
        (json!({"role": "usr", "content": "hi"}), "unknown message role `usr`"),
        (json!(["hi", "there"]), "unknown message role `hi`"),
        (json!({"content": "hi"}), "needs a `role`"),
        (json!({"role": "user", "contnet": "hi"}), "no `content`"),
        (json!(["user", "a", "b"]), "[role, content]"),
        (json!(null), "null"),
        (json!({"role": "tool", "content": "", "status": "eror"}), "status `eror`"),
        (json!({"role": "user", "content": [{"type": "hologram"}]}), "`hologram`"),
        (json!({"role": "user", "content": [{"type": "file", "file": {"filename": "f"}}]}), "URL or Base64"),
        (json!({"role": "assistant", "tool_calls": [{"id": "c"}]}), "needs a `name`"),
        (json!({"role": "ai", "content": "", "usage": {"input_tokens": 1.5}}), "non-negative integer token count"),
        (json!({"role": "ai", "content": "", "usage": {"input_tokens": "n/a"}}), "non-negative integer token count"),
    ] {
        let error = serde_json::from_value::<Message>(serialized).unwrap_err().to_string();
        assert!(error.contains(expected_text), "{error}");
    }
}
