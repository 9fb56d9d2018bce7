//! New input that discards a pending step retains the results and updates of the calls that had finished.

use std::future::pending;

use anyhow::Result;
use superstep_core::{CancellationToken, Error, MemoryCheckpointer, RunnableConfig, START, StateGraph};
use superstep_model::{Message, ScriptedModel};
use superstep_prebuilt::{
    Agent, Fatal, NoArguments, Tool, ToolError, ToolOutput, ToolRuntime, create_react_agent, middleware::Approval, tool,
};

use crate::support::{ShopState, answer_interrupt, create_call, extract_results};

const NOT_COMPLETED: &str = "This call was not completed: it waited for an answer or an approval, and none was given.";

/// Sends an email.
#[tool]
async fn send_email() -> ToolOutput {
    ToolOutput::new("sent").update(ShopState::update().cart(["email"]))
}

/// Refunds an order.
#[tool]
async fn refund() -> Result<(), Fatal> {
    Err(Fatal::new("the bank is down"))
}

/// Builds an agent whose `refund` tool requires approval.
fn build_agent(model: ScriptedModel, checkpointer: &MemoryCheckpointer) -> Result<Agent<ShopState>> {
    let agent = create_react_agent(model, [send_email(), refund()]).state::<ShopState>();
    Ok(agent.middleware(Approval::for_tools(["refund"])).checkpointer(checkpointer.clone()).compile()?)
}

fn create_model() -> ScriptedModel {
    ScriptedModel::new([[create_call("refund"), create_call("send_email")]]).then("Fine.")
}

#[tokio::test]
async fn finished_call_retains_its_result_and_update_after_a_restart() -> Result<()> {
    let model = create_model();
    let checkpointer = MemoryCheckpointer::new();
    assert_eq!(build_agent(model.clone(), &checkpointer)?.invoke("Go", "t").await?.interrupts().len(), 1);
    let state = build_agent(model.clone(), &checkpointer)?.invoke("Never mind.", "t").await?.finished()?;

    assert_eq!(extract_results(&model.last_request().unwrap().messages), [NOT_COMPLETED, "sent"]);
    assert_eq!(state.messages[4].text(), "Never mind.");
    assert_eq!(state.cart, ["email"]);
    Ok(())
}

#[tokio::test]
async fn approved_call_that_fails_has_an_unknown_outcome() -> Result<()> {
    let agent = build_agent(create_model(), &MemoryCheckpointer::new())?;
    let paused = agent.invoke("Go", "t").await?;
    let error = anyhow::Error::new(agent.resume(answer_interrupt(&paused, true), "t").await.unwrap_err());
    assert_eq!(format!("{error:#}").matches("the bank is down").count(), 1, "{error:#}");

    let state = agent.invoke("Well?", "t").await?.finished()?;
    assert!(matches!(extract_results(&state.messages)[..], [refund, "sent"] if refund.starts_with("Outcome unknown")));
    Ok(())
}

#[tokio::test]
async fn call_answered_or_removed_by_an_edit_gets_no_second_result() -> Result<()> {
    for (removes_calls, expected) in [(false, &["manual result", "sent"][..]), (true, &[])] {
        let agent = build_agent(create_model(), &MemoryCheckpointer::new())?;
        let reply = agent.invoke("Go", "t").await?.paused().unwrap().state.messages[1].clone();
        let edit = if removes_calls {
            reply.with_tool_calls([])
        } else {
            Message::tool(&reply.tool_calls()[0].id, "manual result")
        };
        agent.update_state(ShopState::update().messages([edit]), "t").await?;
        assert_eq!(extract_results(&agent.invoke("Well?", "t").await?.finished()?.messages), expected);
    }
    Ok(())
}

#[tokio::test]
async fn subgraph_agent_retains_its_earlier_rounds() -> Result<()> {
    let model = ScriptedModel::new([create_call("send_email")])
        .then([create_call("send_email"), create_call("refund")])
        .then("Fine.");
    let checkpointer = MemoryCheckpointer::new();
    let graph =
        StateGraph::<ShopState>::new().subgraph("agent", build_agent(model, &checkpointer)?).edge(START, "agent");
    let graph = graph.checkpointer(checkpointer).compile()?;

    assert_eq!(graph.invoke("Go", "t").await?.interrupts().len(), 1);
    let state = graph.invoke("Never mind.", "t").await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["sent", "sent", NOT_COMPLETED]);
    assert_eq!(state.cart.len(), 2);
    Ok(())
}

#[tokio::test]
async fn cancelled_batch_retains_the_finished_calls() -> Result<()> {
    let token = CancellationToken::new();
    let config = RunnableConfig::thread("t").with_cancellation(token.clone()).with_max_concurrency(1);
    let blocking_refund = Tool::new("refund", "", |NoArguments {}, _| async move {
        token.cancel();
        pending::<()>().await;
        Ok(())
    });
    let model = ScriptedModel::new([[create_call("send_email"), create_call("refund")]]).then("Fine.");
    let agent = create_react_agent(model, [send_email(), blocking_refund]).state::<ShopState>();
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

    assert!(matches!(agent.invoke("Go", config).await, Err(Error::Cancelled)));
    let state = agent.invoke("Well?", "t").await?.finished()?;
    assert!(matches!(extract_results(&state.messages)[..], ["sent", refund] if refund.starts_with("Outcome unknown")));
    assert_eq!(state.cart, ["email"]);
    Ok(())
}

#[tokio::test]
async fn call_with_an_invalid_approval_is_closed_as_not_completed() -> Result<()> {
    let agent = build_agent(create_model(), &MemoryCheckpointer::new())?;
    let paused = agent.invoke("Go", "t").await?;
    assert!(matches!(agent.resume(answer_interrupt(&paused, "maybe"), "t").await, Err(Error::Resume(_))));
    assert_eq!(extract_results(&agent.invoke("Never mind.", "t").await?.finished()?.messages), [NOT_COMPLETED, "sent"]);
    Ok(())
}

/// Charges, and asks whether to ship.
#[tool]
async fn order(runtime: ToolRuntime) -> Result<(), ToolError> {
    runtime.keep([ShopState::update().cart(["charged"])])?;
    let result = runtime.interrupt("Ship?");
    if result.is_err() {
        runtime.keep([ShopState::update().cart(["not shipped"])])?;
    }
    result
}

/// Packs a parcel.
#[tool]
async fn pack(runtime: ToolRuntime) -> Result<ToolOutput, ToolError> {
    runtime.task("box", async { runtime.keep([ShopState::update().cart(["boxed"])]) }).await?;
    runtime.keep([ShopState::update().cart(["taped"])])?;
    Ok(ToolOutput::new("packed").update(ShopState::update().cart(["boxed", "taped"])))
}

#[tokio::test]
async fn fallback_updates_of_a_tool_apply_unless_it_returned() -> Result<()> {
    for (calls, expected_results, expected_cart) in [
        (vec![create_call("order")], vec![NOT_COMPLETED], vec!["charged", "not shipped"]),
        (
            vec![create_call("pack"), create_call("order")],
            vec!["packed", NOT_COMPLETED],
            vec!["boxed", "taped", "charged", "not shipped"],
        ),
    ] {
        let model = ScriptedModel::new([Message::assistant("").with_tool_calls(calls)]).then("Fine.");
        let agent = create_react_agent(model, [order(), pack()]).state::<ShopState>();
        let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;

        assert_eq!(agent.invoke("Go", "t").await?.interrupts().len(), 1);
        let state = agent.invoke("Never mind.", "t").await?.finished()?;
        assert_eq!(extract_results(&state.messages), expected_results);
        assert_eq!(state.cart, expected_cart);
    }
    Ok(())
}
