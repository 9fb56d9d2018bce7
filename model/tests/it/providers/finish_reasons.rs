//! A reply is complete only if its finish reason is known to mean success.

use serde_json::json;
use superstep_model::{ChatModel, FinishReason, Protocol};

use super::{
    mock::{MockBlock, MockReply, MockServer},
    support::{PROTOCOL_TARGETS, create_model},
};

/// The finish reasons of a protocol. Each list is separated by spaces.
pub(super) struct FinishReasons {
    pub(super) successful: &'static str,
    pub(super) token_limit: &'static str,
    pub(super) other: &'static str,
}

/// The tests in `oracle` check that these lists are complete.
pub(super) fn list_finish_reasons(protocol: Protocol) -> FinishReasons {
    match protocol {
        Protocol::Responses => FinishReasons {
            successful: "completed",
            token_limit: "max_output_tokens",
            other: "max_messages content_filter steered reasoning_deadline_exceeded",
        },
        Protocol::ChatCompletions => FinishReasons {
            successful: "stop tool_calls function_call",
            token_limit: "length",
            other: "content_filter",
        },
        Protocol::AnthropicMessages => FinishReasons {
            successful: "end_turn stop_sequence tool_use",
            token_limit: "max_tokens model_context_window_exceeded",
            other: "pause_turn refusal schema_enforcement_failed",
        },
        _ => FinishReasons {
            successful: "STOP",
            token_limit: "MAX_TOKENS",
            other: "FINISH_REASON_UNSPECIFIED SAFETY RECITATION LANGUAGE OTHER BLOCKLIST PROHIBITED_CONTENT SPII \
                MALFORMED_FUNCTION_CALL IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_OTHER NO_IMAGE IMAGE_RECITATION \
                UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE ESCALATION \
                PUP_LIMITED_DISABLED CONTINUATION MODEL_ARMOR",
        },
    }
}

#[tokio::test]
async fn tool_calls_are_returned_only_for_a_successful_reason() {
    let server = MockServer::start([]).await;
    for target in PROTOCOL_TARGETS {
        let model = create_model(&server, target);
        let FinishReasons { successful, token_limit, other } = list_finish_reasons(target.1);
        // A paused reply is continued, which has its own test.
        let all_reasons = format!("{successful} {token_limit} {other} a_future_reason").replace("pause_turn", "");
        for reason in all_reasons.split_whitespace() {
            let reply = MockReply::new([MockBlock::call("a", "pay", json!({}))]);
            server.set_responses([reply.with_finish_reason(reason).into()]);

            let result = model.invoke("go").await;

            let is_successful = successful.split(' ').any(|candidate| candidate == reason);
            let call_count = result.as_ref().ok().map(|reply| reply.tool_calls().len());
            assert_eq!(call_count, is_successful.then_some(1), "{target:?} {reason}: {result:?}");
        }
    }
}

#[tokio::test]
async fn text_is_marked_at_the_token_limit_and_is_an_error_for_other_reasons() {
    let server = MockServer::start([]).await;
    for target in PROTOCOL_TARGETS {
        let model = create_model(&server, target);
        let FinishReasons { token_limit, other, .. } = list_finish_reasons(target.1);
        let invoke_with_reason = |reason| {
            let blocks = [MockBlock::text("Half"), MockBlock::HostedTool];
            server.set_responses([MockReply::new(blocks).with_finish_reason(reason).into()]);
            model.invoke("go")
        };
        for reason in token_limit.split(' ') {
            let reply = invoke_with_reason(reason).await.unwrap();
            assert_eq!((reply.text(), reply.finish_reason()), ("Half", Some(&FinishReason::Length)), "{reason}");
        }
        for reason in other.split(' ').filter(|reason| *reason != "pause_turn").chain(["a_future_reason"]) {
            let error = invoke_with_reason(reason).await.expect_err(reason);
            assert_eq!(error.partial().map(|reply| reply.text()), Some("Half"), "{reason}: {error}");
        }
    }
}
