//! The graph under test. It has parallel tasks, durable tasks, and a subgraph that interrupts.

use std::sync::Arc;

use anyhow::Result;
use superstep::{Interrupt, NodeError, Resume, Runtime, START, State, StateGraph, send};

use crate::{observer::CommitObserver, report::ResultToken};

/// The number of inputs that each thread receives.
pub(crate) const TURN_COUNT: u32 = 2;

#[derive(State, Clone, Debug, Default)]
pub(crate) struct Order {
    /// Each input adds 1, so an input that is applied twice is detected.
    #[reduce(sum)]
    pub(crate) turn: u32,
    #[reduce(append)]
    pub(crate) tokens: Vec<ResultToken>,
    #[reduce(append)]
    pub(crate) answers: Vec<String>,
}

pub(crate) fn build_graph(observer: &CommitObserver) -> Result<StateGraph<Order>> {
    let create_node = |name: &'static str| {
        let observer = observer.clone();
        move |order: Arc<Order>, rt| async move { run_node_body(&observer, &rt, order.turn, name).await }
    };
    let approve_observer = observer.clone();
    let review = StateGraph::<Order>::new()
        .node("check", create_node("check"))
        .node("approve", |order, rt| async move {
            let update = run_node_body(&approve_observer, &rt, order.turn, "approve").await?;
            Ok(update.answers([rt.interrupt::<String>(order.turn)?]))
        })
        .sequence([START, "check", "approve"])
        .compile()?;
    let pack_observer = observer.clone();
    Ok(StateGraph::new()
        .node("plan", create_node("plan"))
        .subgraph("review", review)
        .worker("pack", |(turn, parcel): (u32, u32), rt| async move {
            run_node_body(&pack_observer, &rt, turn, &format!("pack{parcel}")).await
        })
        .node("ship", create_node("ship"))
        .sequence([START, "plan", "review", "ship"])
        .route("plan", |order, _| [0u32, 1].map(|parcel| send("pack", (order.turn, parcel))).to_vec()))
}

/// Produces one result in the node itself and one in a durable task.
async fn run_node_body(
    observer: &CommitObserver,
    rt: &Runtime,
    turn: u32,
    node_name: &str,
) -> Result<OrderUpdate, NodeError> {
    let thread = rt.config().thread_id().ok_or("the run has no thread")?;
    let node_token = observer.simulate_task(thread, turn, node_name).await;
    let effect = async { Ok(observer.simulate_task(thread, turn, &format!("{node_name}/effect")).await) };
    let effect_token = rt.task("effect", effect).await?;
    observer.report_returned_result(thread, &effect_token);
    Ok(Order::update().tokens([node_token, effect_token]))
}

pub(crate) fn answer_interrupts(interrupts: &[Interrupt]) -> Resume {
    interrupts.iter().map(|interrupt| (interrupt.id, format!("yes to {}", interrupt.value))).collect()
}
