//! `EntryPolicy`: the requirements that a graph places on the config of each call.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superstep_core::{ConfigError, EntryPolicy, Error, Graph, MemoryCheckpointer, RunnableConfig};

use crate::fixtures::{Log, build_inspecting_graph, build_loop, collect_configurables, collect_violations, run_to_end};

fn build_graph_with_policy() -> Graph<Log> {
    let policy = EntryPolicy::new().require_key("tenant_id").require_tag("prod").max_recursion_limit(50);
    let policy = policy.require_metadata("user_id").require_metadata("request_id");
    build_inspecting_graph().entry_policy(policy).checkpointer(MemoryCheckpointer::new()).compile().unwrap()
}

#[tokio::test]
async fn rejected_call_reports_all_violations_and_stores_nothing() {
    let graph = build_graph_with_policy();
    let config = RunnableConfig::thread("t").with_value("tenantId", "a").with_recursion_limit(51);

    assert_eq!(
        collect_violations(&graph, config.with_metadata("user_id", " ").with_metadata("request_id", ())).await,
        [
            "/configurable/tenant_id: it is required; did you mean `tenantId`?",
            "/metadata/request_id: it is required, but the value is null",
            "/metadata/user_id: it is required, but the value is blank",
            "/recursion_limit: 51 exceeds this graph's maximum of 50",
            "/tags: the tag `prod` is required",
        ]
    );
    assert!(graph.get_state("t").await.unwrap().is_none());
}

#[tokio::test]
async fn bound_values_satisfy_the_policy_and_every_writing_call_is_checked() {
    let graph =
        build_graph_with_policy().with_config(RunnableConfig::new().with_tag("prod").with_value("tenant_id", "a"));
    let config = RunnableConfig::thread("t").with_metadata("user_id", 0).with_metadata("request_id", "r");
    assert_eq!(run_to_end(&graph, config.with_recursion_limit(50)).await.unwrap().len(), 1);

    let update_error = graph.update_state(Log::update(), "t").await.unwrap_err();
    for error in [update_error, graph.proceed("t").await.unwrap_err(), graph.recover("t").await.unwrap_err()] {
        assert!(matches!(error, Error::Config(ConfigError::Violations(violations)) if violations.len() == 2));
    }
}

#[tokio::test]
async fn max_recursion_limit_below_the_default_becomes_the_default() {
    let graph = build_loop(100).entry_policy(EntryPolicy::new().max_recursion_limit(4)).compile().unwrap();
    assert!(matches!(run_to_end(&graph, ()).await, Err(Error::RecursionLimit(error)) if error.limit() == 4));
    assert!(build_inspecting_graph().entry_policy(EntryPolicy::new().max_recursion_limit(0)).compile().is_err());
}

#[tokio::test]
async fn required_key_need_not_be_in_the_schema() {
    #[derive(Deserialize, JsonSchema)]
    struct EmptySettings {}

    let graph = build_inspecting_graph()
        .config_schema::<EmptySettings>()
        .entry_policy(EntryPolicy::new().require_key("tenant_id"));
    assert_eq!(
        collect_configurables(&graph.compile().unwrap(), json!({"tenant_id": "a"})).await,
        json!([{"tenant_id": "a"}])
    );
}
