//! Uses the facade and its macros under another crate name, with no direct dependency on serde or schemars.

use agents::{
    START, State, StateGraph,
    model::{ScriptedModel, ToolCall},
    prebuilt::{create_react_agent, tool},
};

#[derive(State, Clone, Default)]
struct Order {
    #[reduce(append)]
    notes: Vec<String>,
}

/// Adds two numbers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let graph = StateGraph::<Order>::new()
        .node("pack", |_, _| async { Ok(Order::update().notes(["packed"])) })
        .edge(START, "pack")
        .compile()?;
    let order = graph.invoke(Order::update().notes(["paid"]), ()).await?.finished()?;
    assert_eq!(order.notes, ["paid", "packed"]);

    let model = ScriptedModel::new([ToolCall::new("add", r#"{"a": 1, "b": 2}"#.parse()?)]).then("It is 3.");
    let chat = create_react_agent(model, [add()]).compile()?.invoke("1 + 2", ()).await?.finished()?;
    assert_eq!(chat.messages[2].text(), "3");
    Ok(())
}
