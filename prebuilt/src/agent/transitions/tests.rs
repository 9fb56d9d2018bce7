use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use schemars::JsonSchema;
use serde_json::json;
use superstep_core::Command;
use superstep_model::ToolCall;

use super::*;
use crate::{
    state::AgentState,
    tool::{ToolCallResult, ToolOutput},
};

fn create_call() -> ToolCall {
    ToolCall::raw("pay", "").with_id("c1")
}

fn create_state(messages: Vec<Message>, turn: Turn) -> AgentState {
    AgentState { messages: messages.into_iter().collect(), turn }
}

fn create_writes(messages: Vec<Message>, turn: Turn) -> PendingWrites<AgentState> {
    PendingWrites::new(Arc::new(create_state(messages, turn)))
}

fn create_batch(outputs: Vec<ToolOutput>) -> ToolBatch<AgentState> {
    let results = outputs.into_iter().map(|output| ToolCallResult::from_output(output, &create_call()).unwrap());
    ToolBatch::merge_results(results)
}

#[test]
fn open_calls_take_precedence_over_the_stop_reason_in_routing() {
    for (messages, stop_reason, expected) in [
        (vec![], None, NextNode::Model),
        (vec![create_call().into()], None, NextNode::Tools),
        (vec![create_call().into()], Some(StopReason::Answered), NextNode::Tools),
        (vec![create_call().into(), Message::tool("c1", "paid")], None, NextNode::Model),
        (vec![Message::assistant("Done.")], Some(StopReason::Answered), NextNode::End),
    ] {
        let state = create_state(messages, Turn { stop_reason, ..Turn::default() });
        assert_eq!(select_next_node(&state), expected, "{state:?}");
    }
}

#[test]
fn turn_continues_only_directly_after_a_handoff() {
    let last_reply_id = Some("m2".to_owned());
    let continued_turn = Turn {
        model_calls: 3,
        user_message_id: Some("m0".into()),
        last_reply_id: last_reply_id.clone(),
        ..Turn::default()
    };
    let new_turn = Turn { user_message_id: Some("m1".into()), last_reply_id, ..Turn::default() };
    let user_message = Message::user("Pay.").with_id("m1");
    let result = Message::tool("c1", "Handed to billing.");

    for (stop_reason, messages, expected) in [
        (Some(StopReason::Handoff), [&user_message, &result], &continued_turn),
        (Some(StopReason::Handoff), [&result, &user_message], &new_turn),
        (Some(StopReason::EndedByTool), [&user_message, &result], &new_turn),
        (None, [&user_message, &result], &new_turn),
    ] {
        let invalid_replies = Some((1, "error".to_owned()));
        let previous_turn = Turn { stop_reason, text: "text".into(), invalid_replies, ..continued_turn.clone() };
        assert_eq!(start_turn(previous_turn, &messages.into_iter().cloned().collect()), *expected);
    }
}

#[test]
fn correction_limit_counts_only_consecutive_invalid_replies() {
    let mut turn = Turn::default();
    for (validation_error, expected) in [
        (Some("first"), Ok(())),
        (None, Ok(())),
        (Some("second"), Ok(())),
        (Some("third"), Err(AgentError::InvalidReplies { replies: 2, problem: "third".into() })),
    ] {
        turn.update_invalid_replies(validation_error.map(String::from));
        assert_eq!(check_correction_limit(&turn, 1), expected);
    }
}

#[test]
fn reply_is_classified_by_its_calls_and_finish_reason() {
    let truncated_reply = Message::assistant("It is").with_finish_reason(FinishReason::Length);
    for (reply, expected_jump, expected_call_ids) in [
        (Message::assistant("Done."), Jump::End(StopReason::Answered), &[][..]),
        (truncated_reply, Jump::End(StopReason::MaxTokens), &[]),
        (create_call().into(), Jump::Tools, &["c1"]),
    ] {
        let mut writes = create_writes(vec![reply.clone()], Turn::default());
        assert_eq!(classify_reply(&mut writes, &reply, None), expected_jump);
        assert_eq!(writes.turn.original_call_ids, expected_call_ids);
    }
}

#[test]
fn valid_structured_output_ends_the_turn_and_invalid_output_returns_to_the_model() {
    #[derive(Deserialize, JsonSchema)]
    struct Review {
        #[serde(rename = "stars")]
        _stars: u8,
    }
    let structured_output = StructuredOutput::by_tool::<Review>();
    let output = json!({"stars": 5});
    let answered = Jump::End(StopReason::Answered);

    for (reply, expected_jump, expected_output, expected_feedback_role) in [
        (ToolCall::new("Review", output.clone()).into(), &answered, Some(&output), Some(Role::Tool)),
        (ToolCall::new("Review", json!({})).into(), &Jump::Model, None, Some(Role::Tool)),
        (Message::assistant(output.to_string()), &answered, Some(&output), None),
        (Message::assistant("Five."), &Jump::Model, None, Some(Role::User)),
        (create_call().into(), &Jump::Tools, None, None),
    ] {
        let mut writes = create_writes(vec![reply.clone()], Turn::default());
        assert_eq!(classify_reply(&mut writes, &reply, Some(&structured_output)), *expected_jump);
        assert_eq!(writes.turn.output.as_ref(), expected_output);
        assert_eq!(writes.turn.invalid_replies.is_some(), *expected_jump == Jump::Model);
        assert_eq!(writes.get_messages().unwrap().iter().nth(1).map(Message::role), expected_feedback_role.as_ref());
    }
}

#[test]
fn tool_results_add_to_the_call_counts() {
    let mut turn = Turn { original_call_ids: vec!["c1".into()], ..Turn::default() };
    let batch = create_batch(vec![ToolOutput::new("paid"), ToolOutput::error("failed")]);

    record_tool_results(&mut turn, &batch);
    assert_eq!(turn, Turn { tool_calls: [("pay".to_owned(), 2)].into(), ..Turn::default() });
}

#[test]
fn tool_ends_the_turn_by_flag_route_or_handoff() {
    let goto_end = Command::<AgentState>::new().goto(END);
    for (first_output, expected) in [
        (ToolOutput::new("first"), None),
        (ToolOutput::new("first").end_turn(), Some((StopReason::EndedByTool, "first"))),
        (ToolOutput::new("first").command(goto_end), Some((StopReason::EndedByTool, "last"))),
        (ToolOutput::new("first").handoff("billing"), Some((StopReason::Handoff, "last"))),
        (ToolOutput::new("first").handoff("billing").end_turn(), Some((StopReason::Handoff, "first"))),
    ] {
        let batch = create_batch(vec![first_output, ToolOutput::new("last")]);
        let expected = expected.map(|(reason, text)| TurnEnd { reason, text: Some(text.into()) });
        assert_eq!(find_turn_end(&batch), expected);
    }
}

#[test]
fn jump_is_followed_only_if_enough_steps_remain() {
    for (jump, remaining_steps, expected) in [
        (Jump::Model, 0, Break(StopReason::StepLimit)),
        (Jump::Model, 1, Continue(NextNode::Model)),
        (Jump::Tools, 1, Break(StopReason::StepLimit)),
        (Jump::Tools, 2, Continue(NextNode::Tools)),
        (Jump::End(StopReason::TokenBudget), 0, Break(StopReason::TokenBudget)),
    ] {
        let turn = Turn { stop_reason: Some(StopReason::Answered), ..Turn::default() };
        let mut writes = create_writes(vec![create_call().into()], turn);

        let control_flow = prepare_next_step(&mut writes, jump, remaining_steps).unwrap();
        assert_eq!(control_flow.map_continue(|()| select_next_node(&**writes.get_state().unwrap())), expected);
    }
}

#[test]
fn final_text_is_the_explicit_text_or_the_last_reply_of_this_turn() {
    let user_message = Message::user("Pay.").with_id("m1");
    let reply = Message::assistant("Paying.").with_tool_calls([create_call()]);
    for (messages, text, expected) in [
        (vec![user_message.clone(), reply.clone()], None, "Paying."),
        (vec![user_message.clone(), reply], Some("paid"), "paid"),
        (vec![Message::assistant("An earlier answer."), user_message], None, ""),
    ] {
        let mut writes = create_writes(messages, Turn { user_message_id: Some("m1".into()), ..Turn::default() });

        stop_turn(&mut writes, &TurnEnd { reason: StopReason::StepLimit, text: text.map(String::from) }).unwrap();
        assert_eq!(writes.turn.partial_answer(), expected);
        assert_eq!(select_next_node(&**writes.get_state().unwrap()), NextNode::End);
    }
}
