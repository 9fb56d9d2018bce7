//! A support desk with two subgraphs. One shares the parent's state type; the other has its own state and an interrupt.
//!
//! Run it with `cargo run --example subgraphs`. With `-- --mermaid`, it prints the graph's Mermaid diagram instead.

use anyhow::Context;
use superstep::{CompileError, END, Event, Graph, MemoryCheckpointer, Resume, START, State, StateGraph, StreamMode};

#[derive(State, Clone, Default)]
struct Ticket {
    message: String,
    order_euros: u32,
    #[reduce(append)]
    notes: Vec<String>,
    reply: String,
}

#[derive(State, Clone, Default)]
struct Refund {
    price: u32,
    offer: u32,
    approved: bool,
}

/// Builds a subgraph with the parent's state type, so its updates are applied to the parent's `Ticket`.
fn build_research_graph() -> Result<Graph<Ticket>, CompileError> {
    StateGraph::<Ticket>::new()
        .node("customer", |_, _| async { Ok(Ticket::update().notes(["a customer for 3 years"])) })
        .node("order", |_, _| async { Ok(Ticket::update().order_euros(50).notes(["delivered on Monday"])) })
        .edge(START, "customer")
        .edge(START, "order")
        .compile()
}

/// Builds a subgraph with its own state type. It needs no checkpointer, because it is saved in its parent's thread.
fn build_refund_graph() -> Result<Graph<Refund>, CompileError> {
    StateGraph::<Refund>::new()
        .node("quote", |refund, _| async move { Ok(Refund::update().offer(refund.price * 4 / 5)) })
        .node("approve", |refund, rt| async move {
            Ok(Refund::update().approved(rt.interrupt(format!("Refund {} EUR?", refund.offer))?))
        })
        .sequence([START, "quote", "approve"])
        .compile()
}

fn build_desk_graph() -> Result<Graph<Ticket>, CompileError> {
    StateGraph::<Ticket>::new()
        .subgraph("research", build_research_graph()?)
        .subgraph_with(
            "refund",
            build_refund_graph()?,
            |ticket| Refund::update().price(ticket.order_euros),
            |refund| Ticket::update().notes(refund.approved.then(|| format!("refunded {} EUR", refund.offer))),
        )
        .node("reply", |ticket, _| async move { Ok(Ticket::update().reply(ticket.notes.join("; "))) })
        .edge(START, "research")
        .route_among("research", ["refund", "reply"], |ticket, _| {
            if ticket.message.contains("broken") { "refund" } else { "reply" }
        })
        .sequence(["refund", "reply", END])
        .checkpointer(MemoryCheckpointer::new())
        .compile()
}

async fn run_demo(print_line: &mut impl FnMut(String)) -> anyhow::Result<()> {
    let desk = build_desk_graph()?;
    let outcome = desk.invoke(Ticket::update().message("My lamp came broken"), "ticket-1").await?;

    // An interrupt in a subgraph pauses the entire run. The subgraph's path selects its state in the snapshot.
    let interrupt = &outcome.interrupts()[0];
    print_line(format!("{}/{} asks {}", interrupt.path, interrupt.node, interrupt.value));
    let snapshot = desk.get_state("ticket-1").await?.context("thread `ticket-1` does not exist")?;
    let refund = snapshot.subgraph::<Refund>(&["refund"])?.context("subgraph `refund` is not pending")?;
    print_line(format!("The offer is {} of {} EUR", refund.values.offer, refund.values.price));

    // The subgraph continues from the node that paused, so `quote` does not run again.
    let mut events = desk.resume(Resume::answer(interrupt.id, true), "ticket-1").stream(StreamMode::Updates);
    while let Some(event) = events.next().await {
        match event? {
            Event::SubgraphUpdates { origin, update } => {
                print_line(format!("{}/{} wrote {update}", origin.path, origin.node))
            }
            Event::Done(outcome) => print_line(format!("Reply: {}", outcome.finished()?.reply)),
            _ => {}
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|argument| argument == "--mermaid") {
        print!("{}", build_desk_graph()?.to_mermaid());
        return Ok(());
    }
    run_demo(&mut |line| println!("{line}")).await
}

#[tokio::test]
async fn subgraph_interrupt_is_answered_through_parent_graph() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;
    assert_eq!(
        lines,
        [
            r#"refund/approve asks "Refund 40 EUR?""#,
            "The offer is 40 of 50 EUR",
            r#"refund/approve wrote {"approved":true}"#,
            "Reply: a customer for 3 years; delivered on Monday; refunded 40 EUR",
        ]
    );
    Ok(())
}
