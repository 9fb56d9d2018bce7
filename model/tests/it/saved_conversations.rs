//! Importing and exporting the conversations of OpenAI, Anthropic and LangChain.

use serde_json::{Value, json};
use superstep_model::{
    Block, FinishReason, Media, Message, Origin, Part, Reasoning, Role, ToolCall, Usage, import_messages,
};

use crate::support::{round_trip_checkpoint, run_oracle};

/// Imports `saved`, and checks that each message can be stored.
fn import(saved: Value) -> Vec<Message> {
    let messages = import_messages(saved).unwrap();
    assert_eq!(messages.iter().map(round_trip_checkpoint).collect::<Vec<_>>(), messages);
    messages
}

fn format_transcript(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::to_string).collect()
}

fn build_signed_reasoning(format: &str) -> Reasoning {
    let mut reasoning = Reasoning::new("hm").with_format(format, Some("sig".into()));
    reasoning.id = (format == "encrypted_content").then(|| "rs_1".into());
    reasoning
}

/// Returns a conversation that uses every field that LangChain's form can represent.
fn build_conversation() -> Vec<Message> {
    let call = ToolCall::new("add", json!({"x": 1})).with_id("a");
    let invalid_call = ToolCall::raw("add", "{oops").with_id("b");
    let mut signed_call = call.clone();
    signed_call.signature = Some("sig".into());
    let mut usage = Usage::new(9, 4);
    (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens) = (3, 2, 1);
    let image = Media::base64("image/png", "AAAA");
    let pdf = Media::base64("application/pdf", "AAAA").with_name("a.pdf");
    let build_reply = |provider: &str, blocks: &[Block]| {
        Message::assistant("").with_blocks(blocks.to_vec()).with_origin(Origin::new(provider, "m"))
    };
    let anthropic_blocks = [
        Block::text("One."),
        Block::Reasoning(build_signed_reasoning("thinking")),
        Block::Reasoning(Reasoning::default().with_format("redacted_thinking", Some("x".into()))),
        Block::ToolCall(call),
        Block::ToolCall(invalid_call),
    ];
    let commentary = Block::Text { text: "Two.".into(), phase: Some("commentary".into()) };
    vec![
        Message::system("Be brief."),
        Message::user([
            Part::from("See"),
            image.clone().into(),
            pdf.into(),
            Media::image_url("https://example.com/a").into(),
        ])
        .with_name("ann")
        .with_metadata("ticket", 9),
        build_reply("anthropic", &anthropic_blocks).with_usage(usage).with_finish_reason(FinishReason::ToolCalls),
        Message::tool("a", image).with_name("add").with_artifact(json!({"lc": 1})),
        Message::tool_error("b", "not JSON"),
        build_reply("openai", &[Block::Reasoning(build_signed_reasoning("encrypted_content")), commentary]),
        build_reply(
            "gcp.gemini",
            &[Block::Reasoning(build_signed_reasoning("thought_signature")), Block::ToolCall(signed_call)],
        ),
        Message::assistant("3").with_reasoning([Reasoning::new("hm").with_format("reasoning_content", None)]),
    ]
}

#[test]
fn langchain_export_is_imported_unchanged() {
    let conversation = build_conversation();
    assert_eq!(import(conversation.iter().map(Message::to_langchain).collect()), conversation);
}

#[tokio::test]
#[ignore = "installs Python packages"]
async fn langchain_reads_the_export_and_each_of_its_serializations_is_imported() {
    let conversation = build_conversation();
    let input = json!({
        "langchain": conversation.iter().map(Message::to_langchain).collect::<Value>(),
        "openai": conversation.iter().map(Message::to_openai).collect::<Value>(),
    });

    let mut output = run_oracle("convert_messages.py", input).await;

    assert_eq!(output["openai_errors"], json!([]));
    assert_eq!(output["call_counts"], json!([1, 0, 1, 0]));
    assert_eq!(output["statuses"], json!(["success", "error"]));
    for form in ["model_dump", "messages_to_dict", "dumpd"] {
        assert_eq!(import(output[form].take()), conversation, "{form}");
    }
}

#[test]
fn openai_export_keeps_text_calls_and_user_media() {
    let conversation = build_conversation();
    let imported = import(conversation.iter().map(Message::to_openai).collect());
    let mut expected = format_transcript(&conversation);
    expected[3] = "tool: [omitted: content of type image/png]".into();
    assert_eq!(format_transcript(&imported), expected);
    assert_eq!((imported[1].content(), imported[3].tool_call_id()), (conversation[1].content(), Some("a")));
}

#[test]
fn unknown_blocks_are_retained_in_a_reply_and_are_text_elsewhere() {
    let blocks = json!([
        {"type": "server_tool_call", "id": "s", "name": "web_search", "args": {}},
        {"type": "text", "text": "Found."},
        {"type": "non_standard", "value": {"type": "hologram"}},
    ]);
    let messages = import(json!([
        {"type": "ai", "content": blocks},
        {"type": "tool", "tool_call_id": "a", "content": [{"url": "https://example.com"}]},
        {"type": "human", "content": [{"type": "text-plain", "mime_type": "text/plain", "text": "notes"}, {"cachePoint": {}}]},
        {"role": "user", "content": [{"type": "file", "file": {"file_id": "file_1"}}]},
    ]));
    assert_eq!((messages[0].text(), &messages[0].to_langchain()["content"]), ("Found.", &blocks));
    assert_eq!((messages[1].text(), messages[2].text()), (r#"{"url":"https://example.com"}"#, "notes"));
    assert!(messages[3].text().contains("file_1"));
}

#[test]
fn signature_format_follows_the_model_provider() {
    for (provider, format) in [("anthropic", "thinking"), ("google_genai", "thought_signature")] {
        let block = json!({"type": "thinking", "thinking": "hm", "signature": "sig"});
        let messages =
            import(json!({"type": "ai", "content": [block], "response_metadata": {"model_provider": provider}}));
        assert_eq!(messages[0].reasoning(), [build_signed_reasoning(format)]);
    }
}

/// These are the forms that `@langchain/core` 1.5 writes.
#[test]
fn javascript_messages_are_imported() {
    let build_message = |class: &str, kwargs: Value| {
        let class_path = ["langchain_core", "messages", class];
        json!({"lc": 1, "type": "constructor", "id": class_path, "kwargs": kwargs})
    };
    let image = json!({"type": "image", "mimeType": "image/png", "data": {"0": 1, "1": 2}});
    let messages = import(json!([
        build_message("HumanMessage", json!({"content_blocks": [{"type": "text", "text": "a"}, image]})),
        build_message("AIMessage", json!({
            "content": [{"type": "functionCall", "functionCall": {"name": "add", "args": {"x": 1}}}],
            "tool_calls": [{"id": "c", "name": "add", "args": {"x": 1}}],
            "invalid_tool_calls": [{"args": "{oops", "error": "Malformed args."}],
            "response_metadata": {"finishReason": "STOP"},
        })),
        {"type": "tool", "data": {"content": "3", "tool_call_id": "c", "artifact": {"__lc_escaped__": {"lc": 1}}}},
        {"type": "generic", "data": {"content": "hi", "role": "user"}},
    ]));
    assert_eq!(
        format_transcript(&messages),
        ["user: a [image/png]", r#"assistant: add({"x":1}) ({oops)"#, "tool: 3", "user: hi"]
    );
    assert_eq!(messages[0].content().media().next(), Some(&Media::bytes("image/png", [1, 2])));
    assert_eq!(
        (messages[1].finish_reason(), messages[2].artifact()),
        (Some(&FinishReason::Stop), Some(&json!({"lc": 1})))
    );
}

#[test]
fn anthropic_results_are_split_and_cache_tokens_count_as_input() {
    let build_call = |id: &str| json!({"type": "tool_use", "id": id, "name": "add", "input": {}});
    let messages = import(json!([
        {
            "type": "message", "role": "assistant", "model": "claude", "content": [build_call("a"), build_call("b")],
            "usage": {"input_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 1, "output_tokens": 5},
        },
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "3"}]},
            {"type": "tool_result", "tool_use_id": "b", "is_error": true},
            {"type": "text", "text": "Go on."},
        ]},
    ]));
    assert_eq!(format_transcript(&messages), ["assistant: add({}) add({})", "tool: 3", "tool:", "user: Go on."]);
    assert_eq!((messages[2].tool_call_id(), messages[2].is_error()), (Some("b"), true));
    let usage = messages[0].usage().unwrap();
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens), (7, 4, 1));
}

#[test]
fn responses_items_of_one_reply_become_one_message() {
    let messages = import(json!({"instructions": "Be brief.", "input": [
        {"role": "user", "content": "go"},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": "sig"},
        {"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "Adding."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "3"},
    ]}));
    let expected = [
        Block::Reasoning(build_signed_reasoning("encrypted_content")),
        Block::Text { text: "Adding.".into(), phase: Some("commentary".into()) },
        Block::ToolCall(ToolCall::raw("add", "{}").with_id("a")),
    ];
    assert_eq!((messages.len(), messages[0].role(), messages[2].blocks()), (4, &Role::System, expected.into()));
    assert_eq!(messages[3].tool_call_id(), Some("a"));
}

#[test]
fn response_body_becomes_a_reply_with_usage() {
    let message = json!({"type": "message", "role": "assistant", "content": "4"});
    for body in [
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}),
        json!({"output": [message], "instructions": "Be brief.", "usage": {"input_tokens": 7, "output_tokens": 2}}),
    ] {
        let [reply] = &import(body)[..] else { panic!("expected one message") };
        assert_eq!((reply.text(), reply.usage()), ("4", Some(Usage::new(7, 2))));
    }
}

#[test]
fn error_names_the_index_of_the_invalid_item() {
    for invalid_item in [json!({"role": "usr", "content": "hi"}), json!(null), json!({"role": "user", "content": [[]]})]
    {
        let error = import_messages(json!(["hi", invalid_item])).unwrap_err().to_string();
        assert!(error.contains("index 1"), "{error}");
    }
}
