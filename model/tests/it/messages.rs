//! Serialization, schema and state updates of messages.

use serde_json::json;
use superstep_core::{Edit, State};
use superstep_model::{FinishReason, Media, Message, MessagesState, Part, Reasoning, Role, ToolCall, Usage};

use crate::support::round_trip_checkpoint;

fn build_sample_messages() -> [Message; 5] {
    let mut signed = ToolCall::new("add", json!({"a": u64::MAX}));
    signed.signature = Some("sig".into());
    let mut usage = Usage::new(10, 5);
    usage.cached_tokens = 4;
    usage.reasoning_tokens = 3;
    [
        Message::system("a\0b 你好"),
        Message::user([
            Part::from("one"),
            Media::image_url("https://example.com/a.png").into(),
            "two".into(),
            Media::bytes("application/pdf", b"%PDF").with_name("a.pdf").into(),
        ])
        .with_name("ann"),
        Message::assistant("")
            .with_reasoning([Reasoning::new("hm").with_format("thinking", Some("s".into())), Reasoning::new("so")])
            .with_tool_calls([signed, ToolCall::raw("add", r#"{"x": oops"#)])
            .with_usage(usage)
            .with_finish_reason(FinishReason::ToolCalls),
        Message::tool_error("call_1", "no")
            .with_artifact(json!({"rows": [1, null]}))
            .with_metadata("seen", json!(null)),
        Message::tool("call_2", "").with_artifact(json!(null)),
    ]
}

#[test]
fn all_fields_round_trip_through_a_checkpoint_and_json() {
    for message in build_sample_messages() {
        assert_eq!(round_trip_checkpoint(&message), message);
        assert_eq!(serde_json::from_str::<Message>(&serde_json::to_string(&message).unwrap()).unwrap(), message);
    }
}

#[test]
fn text_message_serializes_only_id_role_and_content() {
    let message = Message::user("hi").with_id("1");
    assert_eq!(serde_json::to_value(message).unwrap(), json!({"id": "1", "role": "user", "content": "hi"}));
}

#[test]
fn schema_accepts_serialized_messages_and_requires_a_role() {
    let schema = jsonschema::validator_for(schemars::schema_for!(Message).as_value()).unwrap();
    for message in build_sample_messages() {
        schema.validate(&serde_json::to_value(message).unwrap()).unwrap();
    }
    assert!(schema.is_valid(&json!(["user", "hi"])));
    assert!(!schema.is_valid(&json!({"content": "hi"})));
}

#[test]
fn unknown_role_fails_serialization() {
    let message = Message::from(("usr", "hi"));
    assert_eq!(message.role(), &Role::Unknown("usr".into()));
    let error = serde_json::to_string(&message).unwrap_err().to_string();
    assert!(error.contains("unknown message role `usr`"), "{error}");
}

#[test]
fn modifying_a_clone_does_not_affect_the_original() {
    let original = Message::user("a");
    let changed = original.clone().with_content("b");
    assert_eq!((original.text(), changed.text(), changed.id()), ("a", "b", original.id()));
}

#[test]
fn updates_append_replace_remove_and_clear() {
    let join_texts = |state: &MessagesState| state.messages.iter().map(Message::text).collect::<Vec<_>>().join(" ");
    let mut state = MessagesState::default();

    state.apply(MessagesState::update().messages([("user", "a"), ("user", "a"), ("ai", "c")]), None).unwrap();
    assert_eq!(join_texts(&state), "a a c");
    state.apply(MessagesState::update().messages([state.messages[1].clone().with_content("b")]), None).unwrap();
    assert_eq!(join_texts(&state), "a b c");
    state.apply(MessagesState::update().messages([Edit::remove(state.messages[0].id())]), None).unwrap();
    assert_eq!(join_texts(&state), "b c");
    state.apply(MessagesState::update().messages([Edit::Clear, Message::user("d").into()]), None).unwrap();
    assert_eq!(join_texts(&state), "d");
}

#[test]
fn debug_output_omits_file_data() {
    let formatted = format!("{:?}", Message::user(Media::bytes("image/png", [7; 30_000])));
    assert!(formatted.len() < 300, "{formatted}");
}
