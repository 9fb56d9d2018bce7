//! A call that continues a run must provide the `configurable` keys that the run started with.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use superstep_core::{
    CancellationToken, ConfigError, Error, Graph, MemoryCheckpointer, Outcome, Result, Resume, RunnableConfig, START,
    StateGraph,
};

use crate::fixtures::{Log, append_line};

fn build_interrupting_graph(checkpointer: &Arc<MemoryCheckpointer>) -> StateGraph<Log> {
    let graph = StateGraph::<Log>::new().edge(START, "ask").checkpointer(checkpointer.clone());
    graph.node("ask", |_, rt| async move {
        rt.interrupt::<()>("?")?;
        append_line(rt.config().get_or("tenant_id", "public".to_owned())?)
    })
}

fn create_tenant_config(id: &str) -> RunnableConfig {
    RunnableConfig::thread("t").with_value("tenant_id", id)
}

async fn run_until_interrupt(graph: &Graph<Log>, config: RunnableConfig) {
    assert_eq!(graph.invoke(Log::update(), config).await.unwrap().interrupts().len(), 1);
}

async fn resume_to_end(graph: &Graph<Log>, config: RunnableConfig) -> Vec<String> {
    graph.resume(Resume::value(()), config).await.unwrap().finished().unwrap().lines.clone()
}

#[track_caller]
fn assert_tenant_key_required(result: Result<Outcome<Log>>) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains("`tenant_id`"), "{error}");
    assert!(matches!(error, Error::Config(ConfigError::KeysNotRepeated(keys)) if keys == ["tenant_id"]));
}

#[tokio::test]
async fn resume_proceed_and_fork_without_the_key_are_rejected_and_the_interrupt_stays_pending() {
    let graph = build_interrupting_graph(&Arc::default()).compile().unwrap();
    run_until_interrupt(&graph, create_tenant_config("a")).await;
    let checkpoint = graph.get_state("t").await.unwrap().unwrap().checkpoint_id;

    assert_tenant_key_required(graph.resume(Resume::value(()), "t").await);
    assert_tenant_key_required(graph.proceed("t").await);
    assert_tenant_key_required(graph.fork(checkpoint, "t").await);
    assert_eq!(resume_to_end(&graph, create_tenant_config("a")).await, ["a"]);
}

#[tokio::test]
async fn recover_without_the_key_is_rejected() {
    let checkpointer = Arc::default();
    let drain = CancellationToken::new();
    drain.cancel();
    let drained = build_interrupting_graph(&checkpointer)
        .compile()
        .unwrap()
        .invoke(Log::update(), create_tenant_config("a").with_drain(drain))
        .await;
    assert_eq!(drained.unwrap().paused().unwrap().next, ["ask"]);

    let worker = build_interrupting_graph(&checkpointer).compile().unwrap();
    assert_tenant_key_required(worker.recover("t").await);
    assert_eq!(worker.recover(create_tenant_config("a")).await.unwrap().interrupts().len(), 1);
}

#[tokio::test]
async fn defaults_and_state_updates_do_not_remove_the_key_requirement() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Settings {
        #[serde(default)]
        tenant_id: String,
    }
    let graph = build_interrupting_graph(&Arc::default()).config_schema::<Settings>().compile().unwrap();
    run_until_interrupt(&graph, create_tenant_config("a")).await;
    graph.update_state(append_line("edited").unwrap(), "t").await.unwrap();

    assert_tenant_key_required(graph.resume(Resume::value(()), "t").await);
    assert_tenant_key_required(graph.with_config(create_tenant_config("default")).resume(Resume::value(()), "t").await);
}

#[tokio::test]
async fn bound_key_must_be_bound_or_passed_on_resume() {
    let graph = build_interrupting_graph(&Arc::default()).compile().unwrap();
    let bound = graph.with_config(create_tenant_config("a"));
    run_until_interrupt(&bound, RunnableConfig::new()).await;

    assert_tenant_key_required(graph.resume(Resume::value(()), "t").await);
    assert_eq!(resume_to_end(&bound, RunnableConfig::new()).await, ["a"]);
}

#[tokio::test]
async fn key_removed_from_the_schema_is_not_required() {
    #[derive(Deserialize, JsonSchema)]
    struct EmptySettings {}

    let checkpointer = Arc::default();
    run_until_interrupt(&build_interrupting_graph(&checkpointer).compile().unwrap(), create_tenant_config("a")).await;

    let deployed = build_interrupting_graph(&checkpointer).config_schema::<EmptySettings>().compile().unwrap();
    assert_eq!(resume_to_end(&deployed, "t".into()).await, ["public"]);
}

#[tokio::test]
async fn new_input_resets_the_required_keys() {
    let graph = build_interrupting_graph(&Arc::default()).compile().unwrap();
    run_until_interrupt(&graph, create_tenant_config("a")).await;
    run_until_interrupt(&graph, "t".into()).await;

    assert_eq!(resume_to_end(&graph, "t".into()).await, ["public"]);
}
