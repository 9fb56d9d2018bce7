//! Golden tests of the MessagePack bytes that a checkpoint stores for a message.
//!
//! Stored threads contain these bytes, so never regenerate or edit them. Each enum is matched exhaustively and each
//! struct is built without `..`, so a new variant or field does not compile until it has a case here.

use std::sync::Arc;

use serde_json::{Map, json};
use superstep_checkpoint::value::{decode, encode};

use super::{
    Block, Cost, Fields, FinishReason, Media, MediaSource, Message, Origin, Part, Reasoning, Role, ToolCall, Usage,
};

/// Asserts that `message`, with the id `m`, encodes to `expected`, and that `expected` decodes to it.
#[track_caller]
fn assert_golden(message: Message, expected: &[u8]) {
    let message = message.with_id("m");
    assert_eq!(encode(&message).unwrap().escape_ascii().to_string(), expected.escape_ascii().to_string());
    assert_eq!(decode::<Message>(expected).unwrap(), message);
}

#[test]
fn roles_match_golden_bytes() {
    for role in [Role::System, Role::User, Role::Assistant, Role::Tool, Role::Unknown("usr".into())] {
        let message = Message::new(role.clone(), "hi");
        let expected: &[u8] = match role {
            Role::System => b"\x83\xa2id\xa1m\xa4role\xa6system\xa7content\xa2hi",
            Role::User => b"\x83\xa2id\xa1m\xa4role\xa4user\xa7content\xa2hi",
            Role::Assistant => b"\x83\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa2hi",
            Role::Tool => b"\x83\xa2id\xa1m\xa4role\xa4tool\xa7content\xa2hi",
            Role::Unknown(_) => {
                assert!(encode(&message).unwrap_err().to_string().contains("unknown message role `usr`"));
                continue;
            }
        };
        assert_golden(message, expected);
    }
}

#[test]
fn content_parts_match_golden_bytes() {
    let image = Media { media_type: "image/*".into(), source: MediaSource::Url("https://a.test/b".into()), name: None };
    let file = Media::base64("application/pdf", "AAAA").with_name("a.pdf");
    for part in [Part::from("two"), image.into(), file.into()] {
        let expected: &[u8] = match &part {
            Part::Text(_) => {
                b"\x83\xa2id\xa1m\xa4role\xa4user\xa7content\x92\x82\xa4type\xa4text\xa4text\xa3one\
                \x82\xa4type\xa4text\xa4text\xa3two"
            }
            Part::Media(Media { source: MediaSource::Url(_), .. }) => {
                b"\x83\xa2id\xa1m\xa4role\xa4user\xa7content\x92\x82\xa4type\xa4text\xa4text\xa3one\
                \x83\xa4type\xa5image\xa9mime_type\xa7image/*\xa3url\xb0https://a.test/b"
            }
            Part::Media(Media { source: MediaSource::Base64(_), .. }) => {
                b"\x83\xa2id\xa1m\xa4role\xa4user\xa7content\x92\x82\xa4type\xa4text\xa4text\xa3one\
                \x84\xa4type\xa4file\xa9mime_type\xafapplication/pdf\xa6base64\xa4AAAA\xa8filename\
                \xa5a.pdf"
            }
        };
        assert_golden(Message::user([Part::from("one"), part]), expected);
    }
}

#[test]
fn finish_reasons_match_golden_bytes() {
    use FinishReason::{Length, Other, Refusal, Stop, ToolCalls};
    for reason in [Stop, ToolCalls, Length, Refusal, Other("pause_turn".into())] {
        let expected: &[u8] = match reason {
            Stop => b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xadfinish_reason\xa4stop",
            ToolCalls => b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xadfinish_reason\xaatool_calls",
            Length => b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xadfinish_reason\xa6length",
            Refusal => b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xadfinish_reason\xa7refusal",
            Other(_) => b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xadfinish_reason\xaapause_turn",
        };
        assert_golden(Message::assistant("").with_finish_reason(reason), expected);
    }
}

#[test]
fn reasoning_formats_match_golden_bytes() {
    let formats = [Reasoning::REASONING_CONTENT, Reasoning::THINKING, Reasoning::REDACTED_THINKING];
    let blocks = formats.map(|format| Reasoning::new("").with_format(format, None));
    let expected = b"\x84\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xa9reasoning\x93\x82\xa4text\
                \xa0\xa6format\xb1reasoning_content\x82\xa4text\xa0\xa6format\xa8thinking\x82\xa4text\
                \xa0\xa6format\xb1redacted_thinking";
    assert_golden(Message::assistant("").with_reasoning(blocks), expected);
}

#[test]
fn unset_nested_fields_are_omitted() {
    let message = Message::from(ToolCall::raw("add", "").with_id("c"))
        .with_reasoning([Reasoning::new("hm")])
        .with_usage(Usage::default());
    let expected = b"\x86\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xa9reasoning\x91\x81\xa4text\xa2hm\
                \xaatool_calls\x91\x83\xa2id\xa1c\xa4name\xa3add\xa9arguments\xa2{}\xa5usage\
                \x82\xacinput_tokens\x00\xadoutput_tokens\x00";
    assert_golden(message, expected);
}

#[test]
fn all_fields_match_golden_bytes() {
    let call = ToolCall { id: "c".into(), name: "add".into(), arguments: "{}".into(), signature: Some("cs".into()) };
    let fields = Fields {
        id: "m".into(),
        role: Role::Assistant,
        content: "hi".into(),
        name: Some("ann".into()),
        reasoning: vec![Reasoning {
            text: "hm".into(),
            format: Some("thinking".into()),
            signature: Some("rs".into()),
            id: None,
        }],
        tool_calls: vec![call],
        tool_call_id: Some("p".into()),
        is_error: true,
        artifact: Some(Box::new(json!([1, null]))),
        usage: Some(Usage {
            input_tokens: 1000,
            output_tokens: 5,
            cached_tokens: 4,
            reasoning_tokens: 3,
            cache_write_tokens: 0,
            cost: None,
        }),
        finish_reason: Some(FinishReason::ToolCalls),
        metadata: Some(Box::new(Map::from_iter([("key".to_owned(), json!(2))]))),
        layout: Box::default(),
        origin: None,
    };
    let expected = b"\x8c\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa2hi\xa4name\xa3ann\xa9reasoning\
                \x91\x83\xa4text\xa2hm\xa6format\xa8thinking\xa9signature\xa2rs\xaatool_calls\
                \x91\x84\xa2id\xa1c\xa4name\xa3add\xa9arguments\xa2{}\xa9signature\xa2cs\xactool_call_id\
                \xa1p\xa8is_error\xc3\xa8artifact\x92\x01\xc0\xa5usage\x84\xacinput_tokens\
                \xcd\x03\xe8\xadoutput_tokens\x05\xadcached_tokens\x04\xb0reasoning_tokens\
                \x03\xadfinish_reason\xaatool_calls\xa8metadata\x81\xa3key\x02";
    assert_golden(Message(Arc::new(fields)), expected);
}

#[test]
fn layout_matches_golden_bytes() {
    let blocks = [
        Block::Text { text: "a".into(), phase: Some("p".into()) },
        Block::ToolCall(ToolCall::raw("add", "").with_id("c")),
        Block::Reasoning(Reasoning { id: Some("r".into()), ..Reasoning::default() }),
        Block::Opaque { format: "f".into(), data: json!([1]) },
        Block::text("bc"),
    ];
    let expected =
        b"\x86\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa3abc\xa9reasoning\x91\x82\xa4text\xa0\xa2id\xa1r\
                \xaatool_calls\x91\x83\xa2id\xa1c\xa4name\xa3add\xa9arguments\xa2{}\xa6layout\x95\
                \x83\xa4type\xa4text\xa5bytes\x01\xa5phase\xa1p\x81\xa4type\xa9tool_call\x81\xa4type\xa9reasoning\
                \x83\xa4type\xa6opaque\xa6format\xa1f\xa4data\x91\x01\x82\xa4type\xa4text\xa5bytes\x02";
    assert_golden(Message::assistant("").with_blocks(blocks), expected);
}

#[test]
fn origin_and_cost_match_golden_bytes() {
    let origin = Origin {
        provider: "p".into(),
        model: "a".into(),
        response_model: Some("b".into()),
        response_id: Some("r".into()),
    };
    let usage = Usage { cache_write_tokens: 3, ..Usage::new(4, 1) }.with_cost(Cost::from_nano_usd(9));
    let expected = b"\x85\xa2id\xa1m\xa4role\xa9assistant\xa7content\xa0\xa5usage\x84\xacinput_tokens\x04\
                \xadoutput_tokens\x01\xb2cache_write_tokens\x03\xadcost_nano_usd\x09\xa6origin\x84\xa8provider\xa1p\
                \xa5model\xa1a\xaeresponse_model\xa1b\xabresponse_id\xa1r";
    assert_golden(Message::assistant("").with_usage(usage).with_origin(origin), expected);
}
