//! Edits the state at an earlier checkpoint and continues from there. The original branch remains readable.
//!
//! Run it with `cargo run --example time_travel`.

use anyhow::Context;
use superstep::{CompileError, Graph, MemoryCheckpointer, START, State, StateGraph};

#[derive(State, Clone, Default)]
struct Trip {
    city: String,
    #[reduce(append)]
    bookings: Vec<String>,
}

fn build_graph() -> Result<Graph<Trip>, CompileError> {
    StateGraph::<Trip>::new()
        .node("choose", |_, _| async { Ok(Trip::update().city("Oslo")) })
        .node("flight", |trip, _| async move { Ok(Trip::update().bookings([format!("flight to {}", trip.city)])) })
        .node("hotel", |trip, _| async move { Ok(Trip::update().bookings([format!("hotel in {}", trip.city)])) })
        .sequence([START, "choose", "flight", "hotel"])
        .checkpointer(MemoryCheckpointer::new())
        .compile()
}

async fn run_demo(print_line: &mut impl FnMut(String)) -> anyhow::Result<()> {
    let graph = build_graph()?;
    let trip = graph.invoke(Trip::update(), "trip").await?.finished()?;
    print_line(format!("First plan: {}", trip.bookings.join(", ")));

    // The history is newest first.
    let history = graph.get_state_history("trip").to_vec().await?;
    let before_flight = history
        .iter()
        .find(|snapshot| snapshot.next == ["flight"])
        .context("no checkpoint has `flight` as its next node")?;
    print_line(format!(
        "After step {}, the city was {} and nothing was booked",
        before_flight.step, before_flight.values.city
    ));

    // Editing an earlier checkpoint forks the thread, and the new branch becomes the current one.
    graph.update_state(Trip::update().city("Lisbon"), before_flight.config()).await?;
    let trip = graph.proceed("trip").await?.finished()?;
    print_line(format!("Second plan: {}", trip.bookings.join(", ")));

    let original = graph.get_state(history[0].config()).await?.context("thread `trip` does not exist")?;
    print_line(format!("Still in the history: {}", original.values.bookings.join(", ")));
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run_demo(&mut |line| println!("{line}")).await
}

#[tokio::test]
async fn fork_preserves_original_branch() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;
    assert_eq!(
        lines,
        [
            "First plan: flight to Oslo, hotel in Oslo",
            "After step 1, the city was Oslo and nothing was booked",
            "Second plan: flight to Lisbon, hotel in Lisbon",
            "Still in the history: flight to Oslo, hotel in Oslo",
        ]
    );
    Ok(())
}
