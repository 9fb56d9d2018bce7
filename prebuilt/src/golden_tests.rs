//! The exact bytes and names that this crate writes to stored threads.
//!
//! Never change or regenerate an expected value here: a mismatch means that existing threads are no longer readable.
//! Each test lists every field or matches every variant, so a new one does not compile until it has a case of its own.

use std::{collections::BTreeSet, fmt::Debug};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use superstep_checkpoint::{
    Threads,
    value::{decode, encode},
};
use superstep_core::{Command, MemoryCheckpointer, Resume, State, Update};
use superstep_model::{Message, ScriptedModel, ToolCall, ToolSpec, Usage, UsageByModel};
use uuid::Uuid;

use crate::{
    agent::{ModelStepInput, create_react_agent},
    middleware::{Approval, ApprovalRequest, Decision, ModelRetry, Summarize, Summary, ToolRetry},
    state::{AgentState, AgentStateUpdate},
    stored_names::*,
    tool::{Tool, ToolCallResult},
    turn::{StopReason, Turn},
};

/// The fingerprint of the call that `create_pay_call` returns.
const PAY_FINGERPRINT: &str = "34614309-51f6-5776-b279-c31e11d35978";

fn create_pay_call() -> ToolCall {
    ToolCall::raw("pay", r#"{"euros":40}"#).with_id("c1")
}

/// Compares the bytes as escaped text, so that a failure shows readable names.
#[track_caller]
fn assert_bytes_eq(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.escape_ascii().to_string(), expected.escape_ascii().to_string());
}

/// Asserts that `value` encodes to `golden_bytes`, and that `golden_bytes` decode to `value`.
#[track_caller]
fn assert_golden<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T, golden_bytes: &[u8]) {
    assert_bytes_eq(&encode(value).unwrap(), golden_bytes);
    assert_eq!(decode::<T>(golden_bytes).unwrap(), *value);
}

#[test]
fn model_step_input_matches_golden_bytes() {
    for input in [ModelStepInput::NewTurn, ModelStepInput::SameTurn] {
        match input {
            ModelStepInput::NewTurn => assert_golden(&input, b"\xa8new_turn"),
            ModelStepInput::SameTurn => assert_golden(&input, b"\xa9same_turn"),
        }
    }
}

#[test]
fn stop_reason_matches_golden_bytes() {
    for reason in [
        StopReason::Answered,
        StopReason::EndedByTool,
        StopReason::Handoff,
        StopReason::StepLimit,
        StopReason::MaxTokens,
        StopReason::ModelCallLimit,
        StopReason::ToolCallLimit,
        StopReason::TokenBudget,
        StopReason::CostBudget,
        StopReason::Stopped("policy".into()),
    ] {
        match reason {
            StopReason::Answered => assert_golden(&reason, b"\xa8answered"),
            StopReason::EndedByTool => assert_golden(&reason, b"\xadended_by_tool"),
            StopReason::Handoff => assert_golden(&reason, b"\xa7handoff"),
            StopReason::StepLimit => assert_golden(&reason, b"\xaastep_limit"),
            StopReason::MaxTokens => assert_golden(&reason, b"\xaamax_tokens"),
            StopReason::ModelCallLimit => assert_golden(&reason, b"\xb0model_call_limit"),
            StopReason::ToolCallLimit => assert_golden(&reason, b"\xaftool_call_limit"),
            StopReason::TokenBudget => assert_golden(&reason, b"\xactoken_budget"),
            StopReason::CostBudget => assert_golden(&reason, b"\xabcost_budget"),
            StopReason::Stopped(_) => assert_golden(&reason, b"\x81\xa7stopped\xa6policy"),
        }
    }
}

#[test]
fn turn_matches_golden_bytes() {
    let turn = Turn {
        stop_reason: Some(StopReason::Answered),
        agent: Some("cashier".into()),
        usage: Usage::new(8, 2),
        usage_by_model: UsageByModel::default(),
        earlier_usage_by_model: UsageByModel::default(),
        model_calls: 3,
        tool_calls: [("pay".to_owned(), 4)].into(),
        text: "Paid.".into(),
        output: Some(json!({"stars": 5})),
        output_tool: Some("Review".into()),
        user_message_id: Some("m1".into()),
        last_reply_id: Some("m2".into()),
        original_call_ids: vec!["c1".into()],
        invalid_replies: Some((6, "not JSON".into())),
    };
    assert_golden(
        &turn,
        b"\x8c\xabstop_reason\xa8answered\xa5agent\xa7cashier\xa5usage\x82\xacinput_tokens\
        \x08\xadoutput_tokens\x02\xabmodel_calls\x03\xaatool_calls\x81\xa3pay\x04\
        \xa4text\xa5Paid.\xa6output\x81\xa5stars\x05\xaboutput_tool\xa6Review\xa8question\
        \xa2m1\xa5reply\xa2m2\xa8call_ids\x91\xa2c1\xa7invalid\x92\x06\xa8not JSON",
    );
    assert_golden(&Turn::default(), b"\x82\xa5usage\x82\xacinput_tokens\x00\xadoutput_tokens\x00\xabmodel_calls\x00");
}

#[test]
fn turn_with_usage_by_model_matches_golden_bytes() {
    let mut turn = Turn::default();
    turn.usage_by_model.add_usage("a", Usage::new(8, 2));
    turn.earlier_usage_by_model.add_usage("b", Usage::new(7, 1));
    assert_golden(
        &turn,
        b"\x84\xa5usage\x82\xacinput_tokens\x00\xadoutput_tokens\x00\
        \xaeusage_by_model\x81\xa1a\x82\xacinput_tokens\x08\xadoutput_tokens\x02\
        \xb6earlier_usage_by_model\x81\xa1b\x82\xacinput_tokens\x07\xadoutput_tokens\x01\
        \xabmodel_calls\x00",
    );
}

#[test]
fn agent_state_update_matches_golden_bytes() {
    let golden_bytes = b"\x93\x05\xa8messages\x91\x81\xa3put\x83\xa2id\xa2m1\xa4role\xa4user\xa7content\
        \xa2hi\x93\x05\xa4turn\x82\xa5usage\x82\xacinput_tokens\x00\xadoutput_tokens\
        \x00\xabmodel_calls\x00";
    let expected = AgentState { messages: [Message::user("hi").with_id("m1")].into(), turn: Turn::default() };
    let update = AgentState::update().messages([expected.messages[0].clone()]).turn(expected.turn.clone());
    assert_bytes_eq(&update.encode().unwrap(), golden_bytes);

    let mut state = AgentState::default();
    state.turn.model_calls = 1;
    state.apply(AgentStateUpdate::decode(golden_bytes).unwrap(), None).unwrap();
    assert_eq!(state, expected);
}

#[test]
fn approval_request_matches_golden_bytes() {
    let request = ApprovalRequest { tool: "pay".into(), arguments: json!({"euros": 40}), tool_call_id: "c1".into() };
    assert_golden(&request, b"\x83\xa4tool\xa3pay\xa9arguments\x81\xa5euros(\xactool_call_id\xa2c1");
}

#[test]
fn decision_matches_golden_bytes() {
    for decision in [
        Decision::Approve,
        Decision::edit(json!({"euros": 4})),
        Decision::reject("no"),
        Decision::Reject { reason: None },
    ] {
        match decision {
            Decision::Approve => assert_golden(&decision, b"\x81\xa4type\xa7approve"),
            Decision::Edit { arguments: _ } => {
                assert_golden(&decision, b"\x82\xa4type\xa4edit\xa9arguments\x81\xa5euros\x04")
            }
            Decision::Reject { reason: Some(_) } => assert_golden(&decision, b"\x82\xa4type\xa6reject\xa6reason\xa2no"),
            Decision::Reject { reason: None } => assert_golden(&decision, b"\x82\xa4type\xa6reject\xa6reason\xc0"),
        }
    }
    // The answer to an interrupt is stored as it was sent, so it can also be a boolean.
    assert_eq!(decode::<Decision>(b"\xc3").unwrap(), Decision::Approve);
    assert_eq!(decode::<Decision>(b"\xc2").unwrap(), Decision::Reject { reason: None });
}

#[test]
fn tool_call_result_matches_golden_bytes() {
    let golden_bytes = b"\x84\xa7message\x84\xa2id\xa2m3\xa4role\xa4tool\xa7content\xa4paid\xactool_call_id\
        \xa2c1\xa7command\xc4\x0c\x93\x90\x91\x92\xa5audit\xc0\x90\xa7handoff\xa7billing\
        \xa7invalid\xc3";
    let result = ToolCallResult::<AgentState> {
        message: Message::tool("c1", "paid").with_id("m3"),
        command: Command::new().goto("audit"),
        handoff_target: Some("billing".into()),
        is_invalid_call: true,
    };
    assert_bytes_eq(&encode(&result).unwrap(), golden_bytes);

    let decoded: ToolCallResult<AgentState> = decode(golden_bytes).unwrap();
    assert_eq!(decoded.message, result.message);
    assert_eq!(decoded.command.encode().unwrap(), result.command.encode().unwrap());
    assert_eq!(decoded.handoff_target, result.handoff_target);
    assert!(decoded.is_invalid_call);
}

#[test]
fn summary_matches_golden_bytes() {
    assert_golden(
        &Summary { text: "A greeting.".into(), end_message_id: "m2".into() },
        b"\x82\xa4text\xabA greeting.\xa5until\xa2m2",
    );
}

#[test]
fn node_names_and_metadata_keys_are_stable() {
    assert_eq!([MODEL, TOOLS], ["model", "tools"]);
    assert_eq!(
        [LEFT_OVER_KEY, ENDS_TURN_KEY, OFFERED_TOOLS_KEY, SUMMARY_KEY],
        ["left_over", "ends_turn", "offered_tools", "summary"]
    );
}

#[test]
fn task_names_and_fingerprint_are_stable() {
    let call = create_pay_call();
    assert_eq!(compute_fingerprint(&call).to_string(), PAY_FINGERPRINT);
    assert_eq!(derive_call_key(Uuid::from_u128(1), &call).to_string(), "e043e844-16d2-5028-a7c6-4a9c347cb610");
    assert_eq!([MODEL_TASK, TOOL_TASK, RETRY_SCOPE, REVIEW_SCOPE], ["model", "tool", "retry", "review"]);
    assert_eq!(format_call_task_name(7, &call), format!("0007 {PAY_FINGERPRINT}"));
    assert_eq!(format_approval_task_name(&call), format!("approve {PAY_FINGERPRINT}"));
    assert_eq!(format_summary_task_name("m2"), "summarize m2");
}

/// Returns the call keys in `archive`, which are the MessagePack strings that start with an anchored call's prefix.
fn extract_call_keys(archive: &[u8]) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for offset in 0..archive.len() {
        let (length, text) = match &archive[offset..] {
            [marker @ 0xa0..=0xbf, text @ ..] => (usize::from(marker - 0xa0), text),
            [0xd9, length, text @ ..] => (usize::from(*length), text),
            _ => continue,
        };
        if let Some(key_bytes) = text.get(..length)
            && let Ok(key) = str::from_utf8(key_bytes)
            && key.starts_with("T000")
        {
            keys.insert(key.replace(PAY_FINGERPRINT, "<call>").replace(&PAY_FINGERPRINT.replace('-', ""), "<call>"));
        }
    }
    keys
}

/// A resumed node finds its results by these keys of format 2. `xtask/tests/formats` resumes the keys of format 1.
#[tokio::test]
async fn call_keys_in_a_stored_thread_are_stable() -> anyhow::Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let pay = Tool::dynamic(ToolSpec::new("pay", "", json!({"type": "object"})), |_, runtime| async move {
        runtime.task("charge", async { Ok("charged".to_owned()) }).await
    })?;
    let agent = create_react_agent(ScriptedModel::new([create_pay_call()]).then("Paid."), [pay])
        .middleware(
            Summarize::new(ScriptedModel::from_fn(|_| "A greeting."), 2)
                .counter(|message| usize::from(message.text() == "hi")),
        )
        .middleware(ModelRetry::default())
        .middleware(ToolRetry::default())
        .middleware(Approval::for_tools(["pay"]))
        .wrap_model(|request, next| async move { next.run(request).await })
        .wrap_tool(|request, next| async move { next.run(request).await })
        .checkpointer(checkpointer.clone())
        .compile()?;

    let input = ["m1", "m2", "m3"].map(|id| Message::user("hi").with_id(id));
    let paused = agent.invoke(input, "t").await?;
    agent.resume(Resume::answer(paused.interrupts()[0].id, true), "t").await?.finished()?;

    let directory = tempfile::tempdir()?;
    let archive_path = directory.path().join("thread");
    Threads::new(checkpointer).export("t", &archive_path).await?;
    let expected = [
        "T0001.41:0000 <call>",
        "T0001.41:0000 <call>T0001.39:tool 1 <call>",
        "T0001.41:0000 <call>T0001.39:tool 1 <call>t0001.6:charge",
        "T0001.41:0000 <call>T0001.44:approve <call>",
        "T0001.41:0000 <call>T0001.44:approve <call>Q0001.32:ac23961fa4a952fd9d8ad35dff1d0378",
        "T0001.5:model",
        "T0001.5:modelT0001.40:reply 1 00000000000000000000000000000000",
        "T0001.5:modelt0001.12:summarize m3",
    ];
    assert_eq!(Vec::from_iter(extract_call_keys(&std::fs::read(archive_path)?)), expected);
    Ok(())
}

#[cfg(feature = "mcp")]
#[test]
fn mcp_tool_name_hashes_are_stable() {
    use crate::mcp::assign_tool_names;

    let (max_length_name, overlong_name) = ("x".repeat(64), "x".repeat(65));
    let truncated_name = format!("{}_b9fa0cac", "x".repeat(55));
    for (prefix, server_names, expected) in [
        (None, &["files.read"][..], &["files_read"][..]),
        (None, &["a.b", "a_b"], &["a_b_6a9e99ec", "a_b"]),
        (None, &["a_b", "a.b"], &["a_b", "a_b_6a9e99ec"]),
        (Some("wiki"), &["a.b", "a_b"], &["wiki_a_b_8db17b4d", "wiki_a_b"]),
        (None, &[&max_length_name, &overlong_name], &[&max_length_name, &truncated_name]),
        (None, &[""], &["_0a68eb57"]),
    ] {
        assert_eq!(assign_tool_names(prefix, server_names.iter().copied()), expected);
    }
}
