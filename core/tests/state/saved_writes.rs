//! Reading the saved writes of an incomplete step with a different version of the state.

use std::sync::Arc;

use superstep_core::state::{Document, ValueError};
use superstep_core::{Error, Graph, MemoryCheckpointer, Resume, START, State, StateGraph, Update};

#[derive(State, Clone, Debug, Default)]
struct Dollars {
    #[reduce(sum)]
    total: u32,
}

#[derive(State, Clone, Debug, Default)]
#[state(version = 1, migrate = to_cents)]
struct Cents {
    #[reduce(sum)]
    total: u32,
}

fn to_cents(_stored_version: u32, order: &mut Document) -> Result<(), ValueError> {
    let dollars: u32 = order.get("total")?.unwrap_or_default();
    order.set("total", &(dollars * 100))
}

/// Builds a graph in which `charge` finishes and `ask` interrupts. With `nested`, they run in sequence in a subgraph
/// that shares the state. Otherwise they run in parallel.
fn build_checkout<S: State>(checkpointer: &Arc<MemoryCheckpointer>, charge: S::Update, nested: bool) -> Graph<S> {
    let graph = StateGraph::<S>::new()
        .node("charge", |_, _| async { Ok(charge) })
        .node("ask", |_, rt| async move { rt.interrupt::<()>("?") })
        .edge(START, "charge");
    let graph = if nested {
        StateGraph::new().subgraph("pay", graph.edge("charge", "ask").compile().unwrap()).edge(START, "pay")
    } else {
        graph.edge(START, "ask")
    };
    graph.checkpointer(checkpointer.clone()).compile().unwrap()
}

async fn pause_with_dollars(charge: DollarsUpdate, nested: bool) -> Arc<MemoryCheckpointer> {
    let checkpointer = Arc::default();
    let outcome =
        build_checkout::<Dollars>(&checkpointer, charge, nested).invoke(Dollars::update().total(1), "t").await;
    assert_eq!(outcome.unwrap().interrupts().len(), 1);
    checkpointer
}

#[tokio::test]
async fn older_write_is_rejected_and_fork_reruns_the_step() {
    for nested in [false, true] {
        let checkpointer = pause_with_dollars(Dollars::update().total(3), nested).await;
        let graph = build_checkout::<Cents>(&checkpointer, Cents::update().total(300), nested);

        let error = graph.resume(Resume::value(()), "t").await.unwrap_err().to_string();
        assert!(error.contains("`total`") && error.contains("version 0") && error.contains("`fork`"), "{error}");

        let newest = graph.get_state_history("t").next().await.unwrap().unwrap();
        assert_eq!(graph.fork(newest.checkpoint_id, "t").await.unwrap().interrupts().len(), 1);
        assert_eq!(graph.resume(Resume::value(()), "t").await.unwrap().finished().unwrap().total, 400);
    }
}

#[tokio::test]
async fn older_version_can_finish_the_step_after_a_rejection() {
    for nested in [false, true] {
        let checkpointer = pause_with_dollars(Dollars::update().total(3), nested).await;
        let new = build_checkout::<Cents>(&checkpointer, Cents::update(), nested);
        assert!(new.resume(Resume::value(()), "t").await.is_err());

        let old = build_checkout::<Dollars>(&checkpointer, Dollars::update(), nested);
        // The rejected `resume` stored the answer, so `proceed` is enough.
        assert_eq!(old.proceed("t").await.unwrap().finished().unwrap().total, 4);
        assert_eq!(new.get_state("t").await.unwrap().unwrap().values.total, 400);
    }
}

#[tokio::test]
async fn new_input_and_get_state_reject_an_older_write() {
    let checkpointer = pause_with_dollars(Dollars::update().total(3), false).await;
    let graph = build_checkout::<Cents>(&checkpointer, Cents::update(), false);

    assert!(matches!(graph.invoke(Cents::update(), "t").await, Err(Error::StoredState { .. })));
    assert!(matches!(graph.get_state("t").await, Err(Error::StoredState { .. })));
}

#[tokio::test]
async fn step_without_saved_writes_continues_with_the_new_version() {
    let checkpointer = pause_with_dollars(Dollars::update(), false).await;
    let graph = build_checkout::<Cents>(&checkpointer, Cents::update().total(300), false);

    assert_eq!(graph.resume(Resume::value(()), "t").await.unwrap().finished().unwrap().total, 100);
}

#[test]
fn write_decodes_with_its_own_version_but_not_an_older_one() {
    let encoded = Cents::update().total(300).encode().unwrap();

    assert_eq!(CentsUpdate::decode(&encoded).unwrap().total.inputs(), [300]);
    assert_eq!(DollarsUpdate::decode(&encoded).unwrap_err().field(), Some("total"));
}
