//! An agent that answers with a Rust type. If an answer violates the schema, the model receives the validation
//! error and tries again.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superstep::{
    model::{ScriptedModel, ToolCall},
    prebuilt::{StructuredOutput, create_react_agent, tool},
};

/// Advice for a day out.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Forecast {
    city: String,
    /// The chance of rain, in percent.
    #[schemars(range(max = 100))]
    rain: u8,
    bring: Vec<Gear>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Gear {
    Umbrella,
    Sunscreen,
}

/// Returns today's weather in a city.
#[tool]
async fn get_weather(city: &str) -> String {
    format!("{city}: showers, four chances in five")
}

/// Returns a scripted substitute for a real model. In its first answer, `rain` exceeds the schema's maximum.
fn create_model() -> ScriptedModel {
    ScriptedModel::new([
        ToolCall::new("get_weather", json!({"city": "Bergen"})),
        ToolCall::new("Forecast", json!({"city": "Bergen", "rain": 180, "bring": ["umbrella"]})),
        ToolCall::new("Forecast", json!({"city": "Bergen", "rain": 80, "bring": ["umbrella"]})),
    ])
}

async fn request_forecast() -> Result<Forecast> {
    let agent = create_react_agent(create_model(), [get_weather()])
        .structured_output(StructuredOutput::by_tool::<Forecast>())
        .compile()?;

    let state = agent.invoke("What should I bring to Bergen?", ()).await?.finished()?;
    for message in state.messages.iter() {
        println!("{message}");
    }
    Ok(state.turn.output()?)
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{:#?}", request_forecast().await?);
    Ok(())
}

#[tokio::test]
async fn corrected_answer_is_returned_as_typed_output() -> Result<()> {
    assert_eq!(request_forecast().await?, Forecast { city: "Bergen".into(), rain: 80, bring: vec![Gear::Umbrella] });
    Ok(())
}
