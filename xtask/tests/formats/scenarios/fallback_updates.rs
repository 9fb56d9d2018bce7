//! The updates stored by `keep` and `keep_instead`, which apply when new input discards a pending task.

use anyhow::Result;
use superstep::{END, Graph, START, StateGraph};

use super::{Session, Trace, assert_paused, record_effect};

const THREAD: &str = "fallback-updates";

fn build_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("book", move |_, rt| async move {
            let hotel = rt.task("hotel", async { rt.keep([record_effect(release, "hotel").title("kept title")]) });
            hotel.await?;
            // This key sorts before the key of `hotel`, so only the stored position puts the updates in code order.
            let flight = rt.task("air", async {
                rt.task("hold", async { rt.keep([record_effect(release, "hold")]) }).await?;
                rt.keep_instead([record_effect(release, "flight")])
            });
            flight.await?;
            rt.keep([record_effect(release, "itinerary")])?;

            let answer = rt.interrupt::<String>("Confirm?");
            if answer.is_err() {
                rt.keep([record_effect(release, "unconfirmed")])?;
            }
            Ok(Trace::update().events([answer?]))
        })
        .route(START, |trace, _| if trace.total == 0 { "book" } else { END });
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// Pauses the node, and then edits a field that one of its fallback updates also writes.
pub(super) async fn write_thread(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    assert_paused(graph.invoke(Trace::update(), THREAD).await?);
    graph.update_state(Trace::update().title("edited title"), THREAD).await?;
    session.record_snapshots(&graph, THREAD).await
}

pub(super) async fn resume_thread(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    session.assert_snapshots(&graph, THREAD).await?;
    let trace = graph.invoke(Trace::update().total(1), THREAD).await?.finished()?;
    assert_eq!(trace.events, ["hotel by old", "flight by old", "itinerary by old", "unconfirmed by old"]);
    assert_eq!(trace.title, "edited title");
    Ok(())
}
