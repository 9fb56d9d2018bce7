//! `ToolNode` in a user-defined graph.

use anyhow::Result;
use superstep_core::{Command, END, MemoryCheckpointer, START, StateGraph};
use superstep_model::{ChatModel, MessagesState, MessagesStateUpdate, ScriptedModel};
use superstep_prebuilt::{
    NoArguments, TOOLS, Tool, ToolNode, ToolOutput, close_open_calls, ended_by_tool, middleware::Approval,
    tools_condition,
};

use crate::support::{EventLog, add, answer_interrupt, create_add_call, create_call, extract_results};

fn create_graph(model: ScriptedModel, tools: ToolNode<MessagesState>) -> Result<StateGraph<MessagesState>> {
    Ok(StateGraph::<MessagesState>::new()
        .node("repair", |chat, _| async move { Ok(MessagesState::update().messages(close_open_calls(&chat.messages))) })
        .node(
            "model",
            |chat, _| async move { Ok(MessagesState::update().messages([model.invoke(&chat.messages).await?])) },
        )
        .node(TOOLS, tools.build()?)
        .sequence([START, "repair", "model"])
        .route("model", tools_condition)
        .route(TOOLS, |chat, _| if ended_by_tool(chat) { END } else { "model" })
        .checkpointer(MemoryCheckpointer::new()))
}

fn create_user_input(text: &str) -> MessagesStateUpdate {
    MessagesState::update().messages([("user", text)])
}

#[tokio::test]
async fn tool_node_runs_valid_calls_and_reports_invalid_ones() -> Result<()> {
    let model =
        ScriptedModel::new([[create_add_call(1, 2), create_call("unknown"), create_add_call(3, 4)]]).then("Done.");
    let chat = create_graph(model, ToolNode::new([add()]))?
        .compile()?
        .invoke(create_user_input("go"), "t")
        .await?
        .finished()?;

    assert_eq!(extract_results(&chat.messages), ["3", "Error: there is no tool `unknown`; the tools are: [add]", "7"]);
    assert_eq!(chat.messages[5].text(), "Done.");
    Ok(())
}

#[tokio::test]
async fn tool_node_supports_approval_and_a_discarded_call_is_closed() -> Result<()> {
    let log = EventLog::default();
    let model = ScriptedModel::new([create_call("pay"), create_call("pay")]).then("Done.");
    let graph = create_graph(model, ToolNode::new([log.create_tool("pay")]).middleware(Approval::for_tools(["pay"])))?
        .compile()?;

    assert_eq!(graph.invoke(create_user_input("go"), "t").await?.interrupts().len(), 1);
    let paused = graph.invoke(create_user_input("again"), "t").await?;
    let chat = graph.resume(answer_interrupt(&paused, true), "t").await?.finished()?;
    assert_eq!(extract_results(&chat.messages)[1], "pay done");
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn tool_can_end_the_loop_and_route_the_graph() -> Result<()> {
    let escalate = Tool::new("escalate", "", |NoArguments {}, _| async {
        Ok(ToolOutput::new("ok").end_turn().command(Command::<MessagesState>::new().goto("person")))
    });
    let graph = create_graph(ScriptedModel::new([create_call("escalate")]), ToolNode::new([escalate]))?;
    let graph = graph.node("person", |_, _| async { Ok(create_user_input("I am here.")) }).compile()?;

    assert_eq!(graph.invoke(create_user_input("go"), "t").await?.finished()?.messages[3].text(), "I am here.");
    Ok(())
}
