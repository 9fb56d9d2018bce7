//! A tool that reads the caller's identity from the context, which the model can neither see nor set.

use anyhow::{Result, ensure};
use serde_json::json;
use superstep::{
    RunnableConfig,
    model::{ScriptedModel, ToolCall},
    prebuilt::{Agent, AgentState, ToolRuntime, create_react_agent, tool},
};

struct Context {
    user_id: String,
}

/// Adds two numbers.
#[tool]
async fn add(a: i64, b: i64, rt: ToolRuntime<Context>) -> Result<i128> {
    ensure!(!rt.context().user_id.is_empty(), "only a signed-in user may add");
    Ok(i128::from(a) + i128::from(b))
}

fn build_agent(model: ScriptedModel) -> Result<Agent<AgentState, Context>> {
    let agent = create_react_agent(model, [add()]).context::<Context>().before_model(|_, rt| async move {
        println!("calling the model for user {:?}", rt.context().user_id);
        Ok(())
    });
    Ok(agent.compile()?)
}

/// Returns a scripted substitute for a real model such as `Model::named("deepseek-flash")`.
fn create_model() -> ScriptedModel {
    ScriptedModel::new([ToolCall::new("add", json!({"a": 1, "b": 2}))]).then("1 + 2 = 3")
}

async fn run_agent(model: ScriptedModel, user_id: &str) -> Result<Vec<String>> {
    let config = RunnableConfig::new().with_context(Context { user_id: user_id.into() });
    let state = build_agent(model)?.invoke("1+2", config).await?.finished()?;
    Ok(state.messages.iter().map(ToString::to_string).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("the model is sent this schema: {}", add().spec().parameters);
    println!("{}", run_agent(create_model(), "u1").await?.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn tool_schema_omits_runtime_and_model_receives_sum() -> Result<()> {
        let model = create_model();
        let lines = run_agent(model.clone(), "u1").await?;
        assert_eq!(lines, ["user: 1+2", r#"assistant: add({"a":1,"b":2})"#, "tool: 3", "assistant: 1 + 2 = 3"]);
        let integer_schema = json!({"type": "integer", "format": "int64"});
        assert_eq!(
            model.requests()[0].tools[0].parameters["properties"],
            json!({"a": integer_schema, "b": integer_schema})
        );
        Ok(())
    }

    #[tokio::test]
    async fn empty_user_id_is_rejected() -> Result<()> {
        assert_eq!(run_agent(create_model(), "").await?[2], "tool: Error: only a signed-in user may add");
        Ok(())
    }
}
