//! Agents keep working with irregular replies and histories, against the strict mock.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superstep_core::{MemoryCheckpointer, START, StateGraph};
use superstep_model::{Message, ToolSpec};
use superstep_prebuilt::{AgentState, StructuredOutput, Tool, create_react_agent, middleware::Trim};

use super::{
    mock::{MockBlock, MockReply, MockResponse, MockServer},
    support::{PROTOCOL_TARGETS, create_model},
};

/// Returns the tool `refund`, and the arguments of each of its executions.
fn create_refund_tool() -> (Tool, Arc<Mutex<Vec<Value>>>) {
    let executions = Arc::new(Mutex::new(Vec::new()));
    let recorded_executions = Arc::clone(&executions);
    let spec = ToolSpec::new("refund", "Refunds an order.", json!({"type": "object"}));
    let tool = Tool::dynamic(spec, |arguments, _| async move {
        recorded_executions.lock().push(arguments);
        Ok("done")
    });
    (tool.unwrap(), executions)
}

fn build_call_response(name: &str, arguments: Value) -> MockResponse {
    MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::call("a", name, arguments)])
}

#[tokio::test]
async fn call_that_a_gateway_streams_twice_runs_once() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "refund", "arguments": r#"{"order":7}"#}});
    let response = MockResponse::deltas(vec![json!({"tool_calls": [call]}); 2]).finish("tool_calls");
    let server = MockServer::start([response, MockResponse::text("Refunded.")]).await;
    let (tool, executions) = create_refund_tool();

    create_react_agent(server.model("gpt-4.1"), [tool])
        .compile()
        .unwrap()
        .invoke("go", ())
        .await
        .unwrap()
        .finished()
        .unwrap();

    assert_eq!(*executions.lock(), [json!({"order": 7})]);
}

#[tokio::test]
async fn call_in_an_incomplete_reply_does_not_run() {
    for target in PROTOCOL_TARGETS {
        let reply = MockReply::new([MockBlock::call("a", "refund", json!({}))]).with_finish_reason("OTHER");
        let server = MockServer::start([reply.into(), MockResponse::text("Refunded.")]).await;
        let (tool, executions) = create_refund_tool();
        let agent = create_react_agent(create_model(&server, target), [tool]).compile().unwrap();

        let error = agent.invoke("go", ()).await.unwrap_err();

        assert!(error.to_string().contains("OTHER") && executions.lock().is_empty(), "{target:?}: {error}");
    }
}

#[tokio::test]
async fn orphan_result_and_invented_tool_name_leave_the_thread_usable() {
    for target in PROTOCOL_TARGETS {
        let responses =
            [build_call_response("orders.lookup", json!({})), MockResponse::text("1"), MockResponse::text("2")];
        let server = MockServer::start(responses).await;
        let agent = create_react_agent(create_model(&server, target), [create_refund_tool().0]);
        let agent = agent.checkpointer(MemoryCheckpointer::new()).compile().unwrap();

        agent
            .invoke([Message::tool("a", "in transit"), Message::user("When?")], "thread")
            .await
            .unwrap()
            .finished()
            .unwrap();
        let state = agent.invoke("And order 8?", "thread").await.unwrap().finished().unwrap();

        assert_eq!(state.turn.answer().unwrap(), "2");
        assert_eq!(state.messages[0].tool_call_id(), Some("a"));
        assert_eq!(state.messages[2].tool_calls()[0].name, "orders.lookup");
    }
}

#[tokio::test]
async fn second_agent_in_a_sequence_gets_an_answer() {
    for target in PROTOCOL_TARGETS {
        let build_response = |text| MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::text(text)]);
        let server = MockServer::start(["Owls hunt at night.", "Approved."].map(build_response)).await;
        let create_agent =
            |prompt| create_react_agent(create_model(&server, target), []).system_prompt(prompt).compile().unwrap();
        let graph = StateGraph::<AgentState>::new()
            .subgraph("writer", create_agent("Write one line."))
            .subgraph("reviewer", create_agent("Review the line."))
            .sequence([START, "writer", "reviewer"]);

        let state = graph.compile().unwrap().invoke("Owls, please.", ()).await.unwrap().finished().unwrap();

        assert_eq!((state.turn.answer().unwrap(), state.messages.len()), ("Approved.", 3));
    }
}

#[tokio::test]
async fn trimmed_agent_returns_structured_output_by_tool() {
    #[derive(Deserialize, JsonSchema)]
    struct Receipt {
        amount: u32,
    }

    for target in PROTOCOL_TARGETS {
        let refund = build_call_response("refund", json!({}));
        let output = build_call_response("Receipt", json!({"amount": 7}));
        let server = MockServer::start([refund.clone(), refund, MockResponse::text("It is 7."), output]).await;
        let agent = create_react_agent(create_model(&server, target), [create_refund_tool().0])
            .structured_output(StructuredOutput::by_tool::<Receipt>())
            .middleware(Trim::to_tokens(1));

        let state = agent.compile().unwrap().invoke("go", ()).await.unwrap().finished().unwrap();

        assert_eq!(state.turn.output::<Receipt>().unwrap().amount, 7, "{target:?}");
    }
}
