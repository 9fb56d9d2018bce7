//! Which parts of the caller's config a subgraph inherits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superstep_core::{MemoryCheckpointer, Resume, RunnableConfig, START, StateGraph};

use crate::fixtures::{
    Log, append_line, build_inspecting_graph, collect_configurables, collect_violations, create_config_with,
    run_to_end, wrap_in_parent,
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Outer {
    tenant_id: String,
    #[serde(default)]
    depth: Option<u8>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Middle {
    model: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Inner {
    user_id: String,
    #[serde(default = "default_depth")]
    #[schemars(range(min = 1, max = 10))]
    depth: u8,
}

fn default_depth() -> u8 {
    3
}

fn build_inner_graph() -> StateGraph<Log> {
    build_inspecting_graph().config_schema::<Inner>()
}

#[tokio::test]
async fn subgraph_without_a_schema_inherits_all_keys_at_any_depth() {
    let values = json!({"tenant_id": "t", "anything": [1]});
    let graph = wrap_in_parent(wrap_in_parent(build_inspecting_graph())).compile().unwrap();
    assert_eq!(collect_configurables(&graph, values.clone()).await, json!([values, values, values]));
}

#[tokio::test]
async fn subgraph_with_a_schema_reads_its_own_keys_and_forwards_descendant_keys() {
    let middle = wrap_in_parent(wrap_in_parent(build_inner_graph())).config_schema::<Middle>();
    let graph = wrap_in_parent(middle).config_schema::<Outer>().compile().unwrap();
    let values = json!({"tenant_id": "t", "model": "m", "user_id": "u"});

    assert_eq!(
        collect_configurables(&graph, values.clone()).await,
        json!([values, {"model": "m"}, {"model": "m", "user_id": "u"}, {"user_id": "u", "depth": 3}])
    );
}

#[tokio::test]
async fn invalid_value_for_a_nested_subgraph_is_rejected_before_any_node_runs() {
    let graph =
        wrap_in_parent(wrap_in_parent(build_inner_graph())).checkpointer(MemoryCheckpointer::new()).compile().unwrap();

    assert_eq!(
        collect_violations(&graph, create_config_with(json!({"thread_id": "t", "userId": "u", "depth": 11}))).await,
        [
            "/configurable/depth: value is greater than the maximum of 10",
            "/configurable/user_id: it is required, but the call sets `userId` instead",
        ]
    );
    assert!(graph.get_state("t").await.unwrap().is_none());
}

#[tokio::test]
async fn node_can_supply_keys_and_calls_declares_the_other_keys() {
    let child = build_inner_graph().compile().unwrap();
    let invoked_child = child.clone();
    let graph = StateGraph::<Log>::new()
        .node("call", |_, _| async move {
            append_line(
                &run_to_end(&invoked_child, RunnableConfig::new().with_value("user_id", "from the node")).await?[0],
            )
        })
        .edge(START, "call")
        .configure("call", |node| node.calls(&child))
        .config_schema::<Middle>()
        .compile()
        .unwrap();

    let expected = json!([{"user_id": "from the node", "depth": 5}]);
    assert_eq!(collect_configurables(&graph, json!({"model": "m", "depth": 5})).await, expected);
}

#[tokio::test]
async fn bound_subgraph_values_override_inherited_values_without_affecting_the_parent() {
    let child =
        build_inspecting_graph().compile().unwrap().with_config(RunnableConfig::new().with_value("model", "child"));
    let graph = build_inspecting_graph()
        .subgraph("child", child)
        .sequence([START, "child"])
        .edge("child", "inspect")
        .compile()
        .unwrap();

    let child_values = json!({"model": "child", "a": 1});
    let inherited = json!({"model": "parent", "a": 1});
    assert_eq!(collect_configurables(&graph, inherited.clone()).await, json!([child_values, inherited, inherited]));
}

#[tokio::test]
async fn nested_key_is_accepted_if_any_schema_declares_it() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct WithOptions<T> {
        options: T,
    }
    let child = build_inspecting_graph().config_schema::<WithOptions<Middle>>();
    let graph = wrap_in_parent(child).config_schema::<WithOptions<Outer>>().compile().unwrap();

    let values = json!({"options": {"model": "m", "tenant_id": "t"}});
    assert_eq!(collect_configurables(&graph, values.clone()).await, json!([values, values]));
    let violations =
        collect_violations(&graph, create_config_with(json!({"options": {"model": "m", "tenant_id": "t", "dept": 1}})))
            .await;
    assert_eq!(violations, ["/configurable/options/dept: there is no such field; did you mean `depth`?"]);
}

#[tokio::test]
async fn subgraph_with_a_schema_inherits_the_thread_id_and_can_pause() {
    let child = StateGraph::<Log>::new().edge(START, "ask").config_schema::<Middle>().node("ask", |_, rt| async move {
        let answer: String = rt.interrupt("?")?;
        append_line(format!("{answer} on {}", rt.config().get::<String>("thread_id")?))
    });
    let graph = wrap_in_parent(child).checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    let config = RunnableConfig::thread("t").with_value("model", "m");

    assert_eq!(graph.invoke(Log::update(), &config).await.unwrap().interrupts().len(), 1);
    let log = graph.resume(Resume::value("yes"), &config).await.unwrap().finished().unwrap();
    assert_eq!(log.lines[1..], ["yes on t"]);
}
