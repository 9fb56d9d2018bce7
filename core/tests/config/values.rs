//! Reading config values, merging configs, and thread ids.

use std::collections::HashMap;

use serde_json::json;
use superstep_core::{ConfigError, Error, MemoryCheckpointer, RunnableConfig, START, StateGraph};
use uuid::Uuid;

use crate::fixtures::{
    Log, append_line, build_inspecting_graph, build_loop, collect_configurables, collect_violations,
    create_config_with, run_to_end,
};

#[test]
fn missing_key_error_suggests_the_nearest_key_and_type_error_names_the_key() {
    let config = create_config_with(json!({"temperature": "hot", "model": "small", "depth": 3.0, "user": null}));

    let missing = config.get::<f64>("temprature").unwrap_err();
    assert_eq!(missing.to_string(), "`configurable` has no key `temprature`; did you mean `temperature`?");
    let type_error = config.get_or("temperature", 0.5).unwrap_err();
    assert_eq!(
        type_error.to_string(),
        "`temperature` is not valid: the value is a string that cannot be read as `f64`"
    );
    assert_eq!(config.get::<u8>("depth"), Ok(3));
    assert_eq!((config.get_or("user", 1), config.get_or("absent", 2)), (Ok(1), Ok(2)));
}

#[tokio::test]
async fn unserializable_value_fails_the_call() {
    let config = RunnableConfig::new().with_value("grid", HashMap::from([((1, 2), 3)]));
    let error = run_to_end(&build_inspecting_graph().compile().unwrap(), config).await.unwrap_err();
    assert!(matches!(error, Error::Config(ConfigError::Invalid { key, .. }) if key == "grid"));
}

#[tokio::test]
async fn top_level_setting_inside_configurable_is_rejected() {
    let violations = collect_violations(
        &build_inspecting_graph().compile().unwrap(),
        create_config_with(json!({"recursion_limit": 100})),
    )
    .await;
    assert_eq!(
        violations,
        [
            "/configurable/recursion_limit: this setting has no effect inside `configurable`; set it at the top level of the config"
        ]
    );
}

#[tokio::test]
async fn merge_combines_maps_and_tags_and_prefers_call_values() {
    let report = StateGraph::<Log>::new().edge(START, "report").node("report", |_, rt| async move {
        let config = rt.config();
        append_line(json!([config.configurable(), config.tags(), config.metadata(), config.run_name()]))
    });
    let bound = RunnableConfig::new().with_value("a", 1).with_value("b", 1).with_tag("x").with_run_name("bound");
    let graph = report.compile().unwrap().with_config(bound).with_config(RunnableConfig::new().with_metadata("m", 1));
    let call = RunnableConfig::new().with_value("b", 2).with_tag("y").with_tag("x").with_metadata("n", 2);

    let reported = run_to_end(&graph, call.with_run_name("called")).await.unwrap();
    let metadata = json!({"m": 1, "n": 2, "langgraph_step": 1, "langgraph_node": "report"});
    let reported: serde_json::Value = serde_json::from_str(&reported[0]).unwrap();
    assert_eq!(reported, json!([{"a": 1, "b": 2}, ["x", "y"], metadata, "called"]));
}

#[tokio::test]
async fn binding_and_calling_do_not_modify_the_graph() {
    let plain = build_inspecting_graph().compile().unwrap();
    let bound = plain.with_config(RunnableConfig::new().with_value("a", 1));

    assert_eq!(collect_configurables(&bound, json!({"b": 2})).await, json!([{"a": 1, "b": 2}]));
    assert_eq!(collect_configurables(&bound, json!({})).await, json!([{"a": 1}]));
    assert_eq!(collect_configurables(&plain, json!({})).await, json!([{}]));
}

#[tokio::test]
async fn explicit_run_id_is_used_and_default_run_id_is_unique() {
    let graph = StateGraph::<Log>::new()
        .node("id", |_, rt| async move { append_line(rt.config().run_id().ok_or("no id")?) })
        .edge(START, "id")
        .compile()
        .unwrap();
    let id = Uuid::from_u128(7);
    let reused = RunnableConfig::new().with_tag("t");

    assert_eq!(run_to_end(&graph, reused.clone().with_run_id(id)).await.unwrap(), [id.to_string()]);
    assert_ne!(run_to_end(&graph, &reused).await.unwrap(), run_to_end(&graph, &reused).await.unwrap());
}

#[tokio::test]
async fn checkpointer_requires_a_non_blank_thread_id() {
    let graph = build_inspecting_graph().checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    for config in [().into(), "".into(), " \t".into(), create_config_with(json!({"thread_id": null}))] {
        let expected = "thread_id is required when checkpointer is provided";
        assert_eq!(run_to_end(&graph, &config).await.unwrap_err().to_string(), expected);
        assert_eq!(graph.proceed(&config).await.unwrap_err().to_string(), expected);
        assert_eq!(graph.get_state(&config).await.unwrap_err().to_string(), expected);
        assert_eq!(graph.update_state(Log::update(), &config).await.unwrap_err().to_string(), expected);
    }
}

#[tokio::test]
async fn equal_thread_ids_share_state_in_every_form_and_different_ids_do_not() {
    let graph = build_loop(0).checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    let bound = graph.with_config(RunnableConfig::thread("42"));

    assert_eq!(run_to_end(&graph, "42").await.unwrap().len(), 1);
    assert_eq!(run_to_end(&graph, create_config_with(json!({"thread_id": 42}))).await.unwrap().len(), 2);
    assert_eq!(run_to_end(&graph, RunnableConfig::new().with_value("thread_id", 42)).await.unwrap().len(), 3);
    assert_eq!(run_to_end(&bound, ()).await.unwrap().len(), 4);
    assert_eq!(bound.get_state(()).await.unwrap().unwrap().values.lines.len(), 4);
    assert_eq!(run_to_end(&bound, "042").await.unwrap().len(), 1);
}
