//! The JSON schemas of a graph's config, input and output.

#![allow(dead_code, reason = "the settings exist for their schemas")]

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superstep_core::{EntryPolicy, Graph, JsonGraph, RunnableConfig, START, State, StateGraph};

use crate::json::{Request, Summary, build_order_graph};

#[derive(State, Clone, Default)]
struct Empty {}

#[derive(Deserialize, JsonSchema)]
struct Support {
    tenant: String,
    mode: Option<Mode>,
    #[schemars(range(min = 1))]
    depth: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
enum Mode {
    Fast,
}

mod search {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    pub(super) struct Search {
        #[schemars(range(max = 10))]
        depth: Option<u32>,
        search_mode: Option<Mode>,
        fallback: Option<Box<Search>>,
    }

    /// This enum has the same name as the outer `Mode`, to test that the two definitions do not collide.
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    enum Mode {
        Thorough,
    }
}

fn wrap_in_parent(child: Option<Graph<Empty>>) -> StateGraph<Empty> {
    let graph = StateGraph::new().edge(START, "work");
    match child {
        Some(child) => graph.subgraph("work", child),
        None => graph.node("work", |_, _| async { Ok(()) }),
    }
}

#[tokio::test]
async fn config_schema_accepts_the_same_values_as_the_graph() -> Result<()> {
    let search = wrap_in_parent(None).config_schema::<search::Search>().compile()?;
    let support = wrap_in_parent(Some(wrap_in_parent(Some(search)).compile()?));
    let support = support.config_schema::<Support>().entry_policy(EntryPolicy::new().require_key("user")).compile()?;
    let validator = jsonschema::validator_for(support.config_schema().as_value())?;

    let create_config_with = |key: &str, value: Value| json!({"tenant": "a", "user": "u1", key: value});
    for (configurable, accepted) in [
        (create_config_with("thread_id", json!(7)), true),
        (create_config_with("mode", json!("Fast")), true),
        (create_config_with("search_mode", json!("Thorough")), true),
        (create_config_with("search_mode", json!("Fast")), false),
        (create_config_with("depth", json!(5)), true),
        (create_config_with("depth", json!(0)), false),
        (create_config_with("depth", json!(11)), false),
        (create_config_with("fallback", json!({"search_mode": "Thorough"})), true),
        (create_config_with("fallback", json!({"depth": 11})), false),
        (create_config_with("tenat", json!("b")), false),
        (json!({"tenant": "a"}), false),
        (json!({"user": "u1"}), false),
    ] {
        assert_eq!(validator.is_valid(&configurable), accepted, "the schema, on {configurable}");
        let config: RunnableConfig = serde_json::from_value(json!({"configurable": configurable}))?;
        assert_eq!(support.invoke(Empty::update(), config).await.is_ok(), accepted, "the graph, on {configurable}");
    }
    Ok(())
}

#[test]
fn graph_without_a_schema_accepts_any_key_and_lists_subgraph_keys() -> Result<()> {
    let schema = wrap_in_parent(Some(wrap_in_parent(None).config_schema::<Support>().compile()?))
        .compile()?
        .config_schema()
        .to_value();
    assert!(jsonschema::is_valid(&schema, &json!({"anything": 1})));
    assert!(!jsonschema::is_valid(&schema, &json!({"tenant": 1})));
    Ok(())
}

#[test]
fn bound_key_is_not_required_and_its_value_is_not_exposed() -> Result<()> {
    let graph = wrap_in_parent(None).config_schema::<Support>().compile()?;
    assert!(!jsonschema::is_valid(graph.config_schema().as_value(), &json!({})));
    let schema = graph.with_config(RunnableConfig::new().with_value("tenant", "secret")).config_schema().to_value();
    assert!(jsonschema::is_valid(&schema, &json!({})));
    assert!(!schema.to_string().contains("secret"));
    Ok(())
}

#[tokio::test]
async fn input_and_output_schemas_describe_the_json() -> Result<()> {
    let narrowed = JsonGraph::new(build_order_graph()?.with_input::<Request>().with_output::<Summary>());
    for (graph, input) in
        [(JsonGraph::new(build_order_graph()?), json!({"itemName": "pen"})), (narrowed, json!({"item": "pen"}))]
    {
        let input_schema = graph.input_schema().to_value();
        let output_schema = graph.output_schema().to_value();
        assert!(jsonschema::is_valid(&input_schema, &input));
        assert!(!jsonschema::is_valid(&input_schema, &json!({"token": "forged"})));
        assert!(jsonschema::is_valid(&output_schema, &*graph.invoke(input, "t").await?.finished()?));
        assert!(!jsonschema::is_valid(&output_schema, &json!({})));
        assert!(!output_schema.to_string().contains("token"));
    }
    Ok(())
}

#[test]
fn keys_of_a_flattened_enum_are_accepted() -> Result<()> {
    #[derive(Deserialize, JsonSchema)]
    struct Model {
        #[serde(flatten)]
        provider: Provider,
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "provider")]
    enum Provider {
        Local { path: String },
        Hosted { url: String },
    }
    let model = wrap_in_parent(None).config_schema::<Model>().compile()?;
    let support = wrap_in_parent(Some(model.clone())).config_schema::<Support>().compile()?;
    let model = model.config_schema().to_value();
    let support = support.config_schema().to_value();

    assert!(jsonschema::is_valid(&model, &json!({"provider": "Local", "path": "p"})));
    assert!(!jsonschema::is_valid(&model, &json!({"provider": "Local", "path": "p", "tenant": "a"})));
    assert!(jsonschema::is_valid(&support, &json!({"provider": "Local", "path": "p", "tenant": "a"})));
    Ok(())
}
