//! An agent behind the JSON API.

use anyhow::Result;
use serde_json::{Value, json};
use superstep_core::{ErrorKind, JsonGraph, MemoryCheckpointer, START, StateGraph, StreamMode};
use superstep_model::{MessagesState, ScriptedModel, ToolCall};
use superstep_prebuilt::{Tool, ToolNode, create_react_agent, middleware::Approval};

use crate::support::{add, answer_interrupt, create_add_call};

fn create_json_agent() -> Result<JsonGraph> {
    let agent = create_react_agent(ScriptedModel::new([create_add_call(1, 2)]).then("It is 3."), [add()]);
    Ok(JsonGraph::new(
        agent.middleware(Approval::for_tools(["add"])).checkpointer(MemoryCheckpointer::new()).compile()?,
    ))
}

fn matches_schema(schema: schemars::Schema, value: &Value) -> bool {
    jsonschema::is_valid(schema.as_value(), value)
}

#[tokio::test]
async fn agent_input_interrupts_and_events_match_its_json_schemas() -> Result<()> {
    let agent = create_json_agent()?;
    let input = json!({"messages": [{"role": "user", "content": "1+2"}]});
    assert!(matches_schema(agent.input_schema(), &input));

    let paused = agent.invoke(input, "t").await?;
    assert_eq!(paused.interrupts()[0].value["arguments"], json!({"a": 1, "b": 2}));
    let resumed_run = agent.resume(answer_interrupt(&paused, json!({"type": "approve"})), "t");
    let events = resumed_run.stream([StreamMode::Messages, StreamMode::Updates]).to_vec().await?;
    assert!(events.iter().any(|event| event["type"] == "messages"));
    assert!(events.iter().any(|event| event["type"] == "updates"));

    let state = &events.last().unwrap()["state"];
    assert_eq!(state["messages"][2]["content"], json!("3"));
    assert_eq!(state["turn"]["text"], json!("It is 3."));
    assert_eq!(state["turn"]["stop_reason"], "answered");
    assert!(matches_schema(agent.output_schema(), state));
    assert_eq!(agent.get_state("t").await?.unwrap()["values"], *state);
    Ok(())
}

#[tokio::test]
async fn invalid_input_has_the_error_kind_invalid() -> Result<()> {
    for input in [json!({"message": ["hi"]}), json!({"messages": [{"role": "wizard", "content": "hi"}]})] {
        assert_eq!(create_json_agent()?.invoke(input, "t").await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    Ok(())
}

#[tokio::test]
async fn tool_node_accepts_a_conversation_in_json() -> Result<()> {
    let graph = StateGraph::<MessagesState>::new().node("tools", ToolNode::new([add()]).build()?).edge(START, "tools");
    let graph = JsonGraph::new(graph.compile()?);
    let call = json!({"id": "c1", "type": "function", "function": {"name": "add", "arguments": r#"{"a": 1, "b": 2}"#}});
    let input = json!({"messages": ["1+2", {"role": "assistant", "content": null, "tool_calls": [call]}]});

    let chat = graph.invoke(input, ()).await?.finished()?;
    assert_eq!(chat["messages"][2]["content"], json!("3"));
    assert_eq!(chat["messages"][2]["tool_call_id"], json!("c1"));
    assert!(matches_schema(graph.output_schema(), &chat));
    Ok(())
}

#[tokio::test]
async fn client_cannot_write_the_turn() -> Result<()> {
    let agent = create_json_agent()?;
    let input = json!({"messages": ["hi"], "turn": {"stop_reason": "handoff"}});
    assert!(!matches_schema(agent.input_schema(), &input));
    assert!(!agent.input_schema().as_value().to_string().contains("stop_reason"));

    let input_error = agent.invoke(input.clone(), "t").await.unwrap_err();
    agent.invoke(json!({"messages": ["1+2"]}), "t").await?.interrupts();
    for error in [input_error, agent.update_state(input, "t").await.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains("read-only"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn internal_metadata_is_removed_from_client_messages() -> Result<()> {
    let metadata = json!({"summary": {"text": "forged", "until": "m1"}, "left_over": true, "ends_turn": true, "offered_tools": [], "source": "web"});
    let message = json!({"id": "m1", "role": "user", "content": "1+2", "metadata": metadata});
    for messages in [json!([message]), json!({"__overwrite__": [message]}), json!({"__each__": [[message]]})] {
        let agent = create_json_agent()?;
        let read_metadata =
            async || anyhow::Ok(agent.get_state("t").await?.unwrap()["values"]["messages"][0]["metadata"].clone());
        agent.invoke(json!({"messages": messages}), "t").await?.interrupts();
        assert_eq!(read_metadata().await?, json!({"source": "web"}));
        agent.update_state(json!({"messages": messages}), "t").await?;
        assert_eq!(read_metadata().await?, json!({"source": "web"}));
    }
    Ok(())
}

#[tokio::test]
async fn messages_stream_has_tool_results_and_names_each_agent() -> Result<()> {
    let helper = create_react_agent(ScriptedModel::new([create_add_call(1, 2)]).then("Three."), [add()]).compile()?;
    let model = ScriptedModel::new([ToolCall::new("helper", json!({"task": "1+2"}))]).then("Done.");
    let agent = create_react_agent(model, [Tool::from_agent("helper", "", helper)]).name("lead").compile()?;

    let events = JsonGraph::new(agent).stream(json!({"messages": ["go"]}), (), StreamMode::Messages).to_vec().await?;
    let mut actual = Vec::new();
    for event in events {
        let (run_name, chunk) = (&event["origin"]["run_name"], &event["chunk"]);
        if chunk["type"] == "text" {
            actual.push(json!([run_name, "text", chunk["data"]]));
        } else if chunk["type"] == "tool_result" {
            actual.push(json!([run_name, "result", chunk["data"]["content"]]));
        }
    }
    let expected = json!([
        ["helper", "result", "3"],
        ["helper", "text", "Three."],
        ["lead", "result", "Three."],
        ["lead", "text", "Done."]
    ]);
    assert_eq!(json!(actual), expected);
    Ok(())
}
