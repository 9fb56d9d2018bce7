//! Fault injection: fails each backend call in turn, continues the thread, and compares it with a run without faults.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use superstep_core::{
    Durability, Error, Graph, NodeError, NodeName, Result, Resume, RunnableConfig, Runtime, START, StateGraph,
    ThreadStatus, send,
};

use crate::{
    fixtures::*,
    instrumented_backend::{FaultKind, InstrumentedBackend},
};

/// Maps each durable task to its execution count, and to whether its result was returned to its node.
type Effects = Arc<Mutex<BTreeMap<String, (usize, bool)>>>;

/// Runs a durable task that takes `millis`. An execution after its result was acknowledged adds
/// `RAN_AFTER_ACKNOWLEDGED` to its count instead of 1.
async fn run_effect(effects: Effects, rt: Runtime, name: String, millis: u64) -> Result<ChatUpdate, NodeError> {
    let name = format!("{name} of {}", rt.state::<Chat>()?.lines.iter().filter(|line| *line == "input").count());
    let effect = async {
        tokio::time::sleep(Duration::from_millis(millis)).await;
        let mut effects = effects.lock();
        let (runs, acknowledged) = effects.entry(name.clone()).or_default();
        *runs += if *acknowledged { RAN_AFTER_ACKNOWLEDGED } else { 1 };
        Ok(name.clone())
    };
    let result = rt.task("effect", effect).await?;
    effects.lock().entry(name).or_default().1 = true;
    Ok(append_line(result))
}

const RAN_AFTER_ACKNOWLEDGED: usize = 1000;

fn build_workload(effects: &Effects) -> StateGraph<Chat> {
    let create_node = |name: &'static str| {
        let effects = effects.clone();
        move |_, rt| run_effect(effects, rt, name.into(), 3)
    };
    let approve = create_node("approve");
    let pack_effects = effects.clone();
    let review = StateGraph::<Chat>::new()
        .node("check", create_node("check"))
        .node("approve", |chat, rt: Runtime| async move {
            let update = approve(chat, rt.clone()).await?;
            Ok(update.lines([rt.interrupt::<String>("Ship it?")?]))
        })
        .sequence([START, "check", "approve"]);
    StateGraph::new()
        .node("plan", create_node("plan"))
        .subgraph("review", review.compile().unwrap())
        .worker("pack", |parcel: u64, rt| run_effect(pack_effects, rt, format!("pack {parcel}"), parcel))
        .node("ship", create_node("ship"))
        .sequence([START, "plan", "review", "ship"])
        .route("plan", |_, _| vec![send("pack", 1u64), send("pack", 5u64)])
        .claim_lease(LONG_LEASE)
}

/// Runs two turns, a state update and a prune. The calls are idempotent, so this can be retried after a failure.
async fn run_workload(graph: &Graph<Chat>, durability: Durability) -> Result<()> {
    let config = create_no_wait_config("t").with_durability(durability);
    let create_keyed_config = |key: &str| -> RunnableConfig { config.clone().with_idempotency_key(key) };
    for turn in ["one", "two"] {
        if let Some(paused) = graph.invoke(append_line("input"), create_keyed_config(turn)).await?.paused() {
            graph.resume(Resume::answer(paused.interrupts[0].id, "yes"), &config).await?.finished()?;
        }
    }
    graph.update_state(append_line("edited"), create_keyed_config("edit")).await?;
    Ok(graph.threads()?.prune("t", 8).await?)
}

type FinalState = (ThreadStatus, Vec<(i64, Vec<NodeName>, Vec<String>)>);

async fn read_final_state(backend: &InstrumentedBackend) -> FinalState {
    let graph = build_workload(&Effects::default()).compile_with(&backend.create_peer());
    let history = graph.get_state_history("t").to_vec().await.unwrap();
    let history = history.into_iter().map(|snapshot| (snapshot.step, snapshot.next, snapshot.values.lines.clone()));
    (get_status(&graph, "t").await, history.collect())
}

async fn fail_each_call(kind: FaultKind) {
    for durability in [Durability::Sync, Durability::Async, Durability::Exit] {
        let fault_free = InstrumentedBackend::default();
        run_workload(&build_workload(&Effects::default()).compile_with(&fault_free), durability).await.unwrap();
        let call_count = fault_free.lock_state().calls;
        let expected = read_final_state(&fault_free).await;
        assert!(call_count > 10 && expected.1[0].2.len() == 17, "{call_count} calls, {expected:?}");

        for (call, takes_effect) in (1..=call_count).flat_map(|call| [(call, false), (call, true)]) {
            let case = format!("{durability:?}, call {call} of {call_count}, takes effect: {takes_effect}");
            let backend = InstrumentedBackend::default();
            let effects = Effects::default();
            backend.fail_call(call, takes_effect, kind);
            let graph = build_workload(&effects).compile_with(&backend);
            match run_workload(&graph, durability).await {
                Ok(()) if kind == FaultKind::Transient => {}
                Err(Error::Checkpoint(_)) if kind != FaultKind::Transient => {
                    backend.lock_state().fault = None;
                    backend.expire_claim().await;
                    // Half of the cases continue on the graph that saw the failure, to test the state that it cached.
                    let successor = if call % 2 == 0 { graph } else { build_workload(&effects).compile_with(&backend) };
                    run_workload(&successor, durability).await.unwrap_or_else(|error| panic!("{case}: {error}"));
                }
                other => panic!("{case}: {other:?}"),
            }

            assert_eq!(read_final_state(&backend).await, expected, "{case}");
            let max_run_count = match (kind, durability) {
                (FaultKind::Transient, _) => 1,
                (_, Durability::Sync) => 2,
                _ => 1 + RAN_AFTER_ACKNOWLEDGED,
            };
            assert!(effects.lock().values().all(|(runs, _)| *runs <= max_run_count), "{case}: {effects:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn transient_failure_is_retried_and_stores_nothing_twice() {
    fail_each_call(FaultKind::Transient).await;
}

#[tokio::test(start_paused = true)]
async fn rejected_call_fails_the_run_and_the_thread_can_continue() {
    fail_each_call(FaultKind::Rejection).await;
}

#[tokio::test(start_paused = true)]
async fn outage_fails_the_run_and_the_thread_can_continue() {
    fail_each_call(FaultKind::Outage).await;
}
