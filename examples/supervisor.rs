//! Three agents work on one request. The supervisor calls a researcher as a tool, then hands the conversation to a publisher,
//! whose tool needs approval. Streamed tokens and the approval interrupt reach the caller from any nesting depth.

use anyhow::Result;
use serde_json::json;
use superstep::{
    Event, Graph, MemoryCheckpointer, Resume, START, StateGraph, StreamMode,
    model::{Delta, MessageEvent, ScriptedModel, ToolCall},
    prebuilt::{
        AgentState, Tool, create_react_agent,
        middleware::{Approval, ApprovalRequest, Decision},
        tool,
    },
};

/// Publishes a post on the blog.
#[tool]
async fn publish(text: String) -> String {
    format!("published {} words", text.split_whitespace().count())
}

/// Builds the three agents on scripted models. For a real model, use `Model::named("deepseek-flash")` or similar.
fn build_team() -> Result<Graph<AgentState>> {
    let model = ScriptedModel::new(["Otters hold hands while they sleep."]);
    let researcher = create_react_agent(model, []).name("researcher").compile()?;

    let model = ScriptedModel::new([
        ToolCall::new("research", json!({"task": "Find one fact about otters."})),
        ToolCall::new("transfer_to_publisher", json!({})),
    ]);
    let tools = [
        Tool::from_agent("research", "Finds facts on a topic.", researcher),
        Tool::handoff("publisher", "Passes the work on, once the facts are in."),
    ];
    let supervisor = create_react_agent(model, tools).name("supervisor").compile()?;

    let model = ScriptedModel::new([ToolCall::new("publish", json!({"text": "Otters sleep hand in hand."}))]);
    let publisher = create_react_agent(model.then("The post is up."), [publish()])
        .name("publisher")
        .middleware(Approval::for_tools(["publish"]))
        .compile()?;

    Ok(StateGraph::new()
        .subgraph("supervisor", supervisor)
        .subgraph("publisher", publisher)
        .edge(START, "supervisor")
        .checkpointer(MemoryCheckpointer::new())
        .compile()?)
}

async fn write_post() -> Result<Vec<String>> {
    let team = build_team()?;
    let mut log = Vec::new();
    let mut events = team.stream("Write a post on otters.", "post-1", StreamMode::Messages);
    while let Some(event) = events.next().await.transpose()? {
        if let Some(Delta::Done(reply)) = event.message_chunk().map(|chunk| chunk.delta()) {
            log.push(format!("[{}] {reply}", event.path().join("/")));
        }
        if let Event::Done(outcome) = event
            && let [interrupt] = outcome.interrupts()
        {
            log.push(format!("approved: {}", interrupt.question::<ApprovalRequest>()?));
            events =
                team.resume(Resume::answer(interrupt.id, Decision::Approve), "post-1").stream(StreamMode::Messages);
        }
    }
    Ok(log)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{}", write_post().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn each_agent_streams_under_its_subgraph_path() -> Result<()> {
    assert_eq!(
        write_post().await?,
        [
            r#"[supervisor] assistant: research({"task":"Find one fact about otters."})"#,
            "[supervisor/tools] assistant: Otters hold hands while they sleep.",
            "[supervisor] assistant: transfer_to_publisher({})",
            r#"[publisher] assistant: publish({"text":"Otters sleep hand in hand."})"#,
            r#"approved: publish({"text":"Otters sleep hand in hand."})"#,
            "[publisher] assistant: The post is up.",
        ]
    );
    Ok(())
}
