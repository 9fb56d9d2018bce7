//! After a prune, no record contains data that only the pruned checkpoints had.

use superstep_checkpoint::MemoryCheckpointer;
use superstep_core::{Graph, Resume, START, State, StateGraph};

use crate::fixtures::*;

const SECRET: &str = "4111-1111";

#[derive(State, Clone, Debug, Default)]
struct Order {
    card: String,
    needs_approval: bool,
}

fn build_graph(backend: &MemoryCheckpointer) -> Graph<Order> {
    StateGraph::<Order>::new()
        .node("approve", |order, rt| async move {
            if order.needs_approval && rt.interrupt::<String>("Card?")? == SECRET {
                return Ok(Order::update().card("charged"));
            }
            Ok(Order::update())
        })
        .edge(START, "approve")
        .compile_with(backend)
}

async fn assert_prune_removes_secret(backend: &MemoryCheckpointer, expected_card: &str) {
    let is_stored = async || {
        let records = read_records(backend, "t").await;
        records.iter().any(|record| String::from_utf8_lossy(&record.bytes).contains(SECRET))
    };
    assert!(is_stored().await);
    build_graph(backend).threads().unwrap().prune("t", 1).await.unwrap();
    assert!(!is_stored().await);

    let history = build_graph(backend).get_state_history("t").to_vec().await.unwrap();
    assert_eq!(Vec::from_iter(history.iter().map(|snapshot| &snapshot.values.card)), [expected_card]);
}

#[tokio::test]
async fn prune_removes_a_value_that_an_update_replaced() {
    for needs_approval in [false, true] {
        let backend = MemoryCheckpointer::new();
        let graph = build_graph(&backend);
        expect_finished(graph.invoke(Order::update().card(SECRET), "t").await);
        let outcome = graph.invoke(Order::update().needs_approval(needs_approval), "t").await.unwrap();
        assert_eq!(outcome.paused().is_some(), needs_approval);
        graph.update_state(Order::update().card("redacted"), "t").await.unwrap();
        assert_prune_removes_secret(&backend, "redacted").await;
    }
}

#[tokio::test]
async fn prune_removes_the_answers_and_values_of_the_last_step() {
    let backend = MemoryCheckpointer::new();
    let graph = build_graph(&backend);
    graph.invoke(Order::update().card(SECRET).needs_approval(true), "t").await.unwrap().paused().unwrap();
    expect_finished(graph.resume(Resume::value(SECRET), "t").await);
    assert_prune_removes_secret(&backend, "charged").await;
}
