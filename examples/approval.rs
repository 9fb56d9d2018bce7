//! A refund pauses for a person's approval and survives a restart. It is paid once, although the answer is sent twice.
//!
//! Run it with `cargo run --example approval`.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use serde::{Deserialize, Serialize};
use superstep::{
    END, Graph, NodeError, Resume, RunnableConfig, Runtime, START, State, StateGraph, sqlite::SqliteCheckpointer,
};

#[derive(State, Clone, Default)]
struct Refund {
    euros: u32,
    approved: bool,
    receipt: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ApprovalRequest {
    euros: u32,
    hold_id: String,
}

#[derive(Serialize, Deserialize)]
enum Decision {
    Approve,
    Reject,
}

/// A fake payment service that records each call.
#[derive(Clone, Default)]
struct Bank(Arc<Mutex<Vec<String>>>);

impl Bank {
    async fn send_request(&self, operation: &str, euros: u32) -> Result<String, NodeError> {
        let mut calls = self.0.lock().expect("the call log's mutex is not poisoned");
        calls.push(format!("{operation} {euros}"));
        Ok(format!("{operation}-{}", calls.len()))
    }

    fn list_calls(&self) -> Vec<String> {
        self.0.lock().expect("the call log's mutex is not poisoned").clone()
    }
}

async fn review_refund(refund: Arc<Refund>, rt: Runtime<Bank>) -> Result<RefundUpdate, NodeError> {
    // On resume, this node runs again from its start. The durable task then returns its stored result, so the bank
    // receives only one `hold` request.
    let hold_id = rt.task("hold", rt.context().send_request("hold", refund.euros)).await?;
    let decision = rt.interrupt(ApprovalRequest { euros: refund.euros, hold_id })?;
    Ok(Refund::update().approved(matches!(decision, Decision::Approve)))
}

async fn pay_refund(refund: Arc<Refund>, rt: Runtime<Bank>) -> Result<RefundUpdate, NodeError> {
    let receipt = rt.task("pay", rt.context().send_request("pay", refund.euros)).await?;
    Ok(Refund::update().receipt(receipt))
}

async fn build_graph(database_path: &Path) -> anyhow::Result<Graph<Refund, Bank>> {
    Ok(StateGraph::new()
        .node("review", review_refund)
        .node("pay", pay_refund)
        .edge(START, "review")
        .route_among("review", ["pay", END], |refund, _| if refund.approved { "pay" } else { END })
        .checkpointer(SqliteCheckpointer::open(database_path).await?)
        .compile()?)
}

async fn run_demo(print_line: &mut impl FnMut(String)) -> anyhow::Result<()> {
    let bank = Bank::default();
    let directory = tempfile::tempdir()?;
    let database_path = directory.path().join("refunds.db");
    let config = RunnableConfig::thread("order-7").with_context(bank.clone());

    let graph = build_graph(&database_path).await?;
    let paused = graph.invoke(Refund::update().euros(40), &config).await?;
    let interrupt = &paused.interrupts()[0];
    let request: ApprovalRequest = interrupt.question()?;
    print_line(format!("Refund {} EUR, held as {}?", request.euros, request.hold_id));
    drop(graph);

    // This can run days later, in another process. It needs only the thread id and the interrupt id.
    let graph = build_graph(&database_path).await?;
    let answer = Resume::answer(interrupt.id, Decision::Approve);
    let refund = graph.resume(answer.clone(), &config).await?.finished()?;
    print_line(format!("Approved; the receipt is {:?}", refund.receipt));

    if let Err(error) = graph.resume(answer, &config).await {
        print_line(format!("The same answer again: {:?}", error.kind()));
    }
    print_line(format!("The bank received {:?}", bank.list_calls()));
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run_demo(&mut |line| println!("{line}")).await
}

#[tokio::test]
async fn refund_is_held_once_and_paid_once() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;
    assert_eq!(
        lines,
        [
            "Refund 40 EUR, held as hold-1?",
            r#"Approved; the receipt is Some("pay-2")"#,
            "The same answer again: AlreadyAnswered",
            r#"The bank received ["hold 40", "pay 40"]"#,
        ]
    );
    Ok(())
}
