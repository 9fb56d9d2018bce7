//! A subgraph declares the `configurable` keys that it accepts, and cannot read any other key.

use std::io::{Write, stdout};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use superstep::{Graph, RunnableConfig, START, State, StateGraph};

#[derive(State, Clone, Default)]
struct Report {
    #[reduce(append)]
    lines: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ResearchSettings {
    model: String,
    #[schemars(range(min = 0, max = 2))]
    temperature: f64,
    #[serde(default = "default_depth")]
    #[schemars(range(min = 1, max = 10))]
    search_depth: u8,
    user_id: String,
}

fn default_depth() -> u8 {
    3
}

fn build_graph() -> Result<Graph<Report>> {
    let research = StateGraph::<Report>::new()
        .node("search", |_, rt| async move {
            let ResearchSettings { model, temperature, search_depth, user_id } = rt.settings()?;
            Ok(Report::update().lines([
                format!("child: {model} at {temperature}, depth {search_depth}, for {user_id}"),
                format!("child sees {:?}", rt.config().configurable().keys()),
            ]))
        })
        .edge(START, "search")
        .config_schema::<ResearchSettings>()
        .compile()?;

    let assistant = StateGraph::<Report>::new()
        .node("plan", |_, rt| async move {
            let tenant: String = rt.config().get("tenant_id")?;
            Ok(Report::update().lines([format!("parent: tenant {tenant}")]))
        })
        .subgraph("research", research)
        .sequence([START, "plan", "research"]);
    Ok(assistant.compile()?)
}

async fn run_demo(output: &mut impl Write) -> Result<()> {
    let assistant = build_graph()?;
    let config: RunnableConfig = serde_json::from_str(
        r#"{"configurable": {"tenant_id": "t1", "model": "small", "temperature": 0.2, "user_id": "u1"}}"#,
    )?;

    let report = assistant.invoke(Report::update(), &config).await?.finished()?;
    writeln!(output, "{}", report.lines.join("\n"))?;

    // The out-of-range `search_depth` is rejected before the parent's first node runs.
    match assistant.invoke(Report::update(), config.with_value("search_depth", 11)).await {
        Ok(_) => bail!("a `search_depth` of 11 was accepted"),
        Err(error) => Ok(writeln!(output, "{error}")?),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    run_demo(&mut stdout()).await
}

#[tokio::test]
async fn subgraph_schema_applies_defaults_hides_undeclared_keys_and_rejects_invalid_values() -> Result<()> {
    let mut output = Vec::new();
    run_demo(&mut output).await?;
    assert_eq!(
        String::from_utf8(output)?.lines().collect::<Vec<_>>(),
        [
            "parent: tenant t1",
            "child: small at 0.2, depth 3, for u1",
            r#"child sees ["model", "search_depth", "temperature", "user_id"]"#,
            "the config was refused:",
            "  /configurable/search_depth: value is greater than the maximum of 10",
        ]
    );
    Ok(())
}
