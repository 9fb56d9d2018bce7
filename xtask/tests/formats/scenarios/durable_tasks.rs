//! Durable tasks and interrupts, which a resumed node matches to their stored results by call key.

use anyhow::Result;
use serde_json::json;
use superstep::{Graph, NodeError, Resume, Runtime, START, StateGraph, Workflow};

use super::{Release, Session, Trace, assert_paused, collect_ids, get_interrupts};

const WORKFLOW_THREAD: &str = "workflow";

fn build_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("checkout", move |_, rt| async move { Ok(Trace::update().events(run_checkout(release, rt).await?)) })
        .node("review", |_, rt| async move {
            let answer: String = rt.task("ask", async { rt.interrupt("Reviewer?") }).await?;
            Ok(Trace::update().events([answer]))
        })
        .edge(START, "checkout")
        .edge(START, "review");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

async fn run_checkout(release: Release, rt: Runtime) -> Result<Vec<String>, NodeError> {
    let mut events = Vec::new();
    for page in 0..3 {
        events
            .push(rt.task_with_key("fetch", page, async { Ok(release.label_effect(&format!("fetch {page}"))) }).await?);
    }
    events.push(rt.interrupt("Approver?")?);

    // The outer task is paused, so only the inner one has a stored result.
    let payment = rt.task("pay", async {
        let charge = rt.task("charge", async { Ok(release.label_effect("charge")) }).await?;
        let ids = format!("{} {}", rt.task_id(), rt.idempotency_key());
        let carrier: String = rt.interrupt(&ids)?;
        Ok(vec![charge, carrier, ids])
    });
    events.extend(payment.await?);
    events.push(rt.task("fetch", async { Ok(release.label_effect("fetch 3")) }).await?);
    Ok(events)
}

/// Leaves the node `checkout` between two interrupts, after its durable tasks, and the node `review` at its first.
pub(super) async fn write_interrupts(session: &mut Session, thread: &str) -> Result<()> {
    let graph = build_graph(session)?;
    let outcome = graph.invoke(Trace::update(), thread).await?;
    assert_paused(graph.resume(Resume::answer(outcome.interrupts()[0].id, "Ada"), thread).await?);
    session.record_snapshots(&graph, thread).await
}

pub(super) async fn resume_interrupts(session: &mut Session, thread: &str) -> Result<()> {
    let graph = build_graph(session)?;
    session.assert_snapshots(&graph, thread).await?;
    let interrupts = get_interrupts(&graph, thread).await?;
    let [carrier, reviewer] = &interrupts[..] else { panic!("expected two interrupts: {interrupts:?}") };

    let outcome = graph.resume(Resume::answer(carrier.id, "post"), thread).await?;
    assert_eq!(collect_ids(outcome.interrupts()), [reviewer.id]);
    let trace = graph.resume(Resume::answer(reviewer.id, "Grace"), thread).await?.finished()?;

    // The payload holds the task id and idempotency key that the old release derived, and the state the new release's.
    let expected = json!([
        "fetch 0 by old",
        "fetch 1 by old",
        "fetch 2 by old",
        "Ada",
        "charge by old",
        "post",
        carrier.value,
        "fetch 3 by new",
        "Grace",
    ]);
    assert_eq!(json!(trace.events), expected);
    Ok(())
}

/// A workflow that extends its previous output with `page_count` drafts, and interrupts after each of them.
fn build_workflow(session: &Session) -> Result<Workflow<u32, Vec<String>>> {
    let release = session.release;
    let publish = move |page_count: u32, rt: Runtime| async move {
        let mut pages = rt.previous_output::<Vec<String>>()?.unwrap_or_default();
        for page in 0..page_count {
            let draft =
                rt.task_with_key("draft", page, async { Ok(release.label_effect(&format!("page {page}"))) }).await?;
            let answer: String = rt.interrupt(&draft)?;
            pages.push(format!("{draft}: {answer}"));
        }
        Ok::<_, NodeError>(pages)
    };
    Ok(StateGraph::new().checkpointer(session.checkpointer.clone()).entrypoint("publish", publish)?)
}

/// Finishes one run, and leaves a second in the second iteration of its loop.
pub(super) async fn write_workflow(session: &mut Session) -> Result<()> {
    let workflow = build_workflow(session)?;
    assert_paused(workflow.invoke(1u32, WORKFLOW_THREAD).await?);
    workflow.resume(Resume::value("a"), WORKFLOW_THREAD).await?.returned()?;
    assert_paused(workflow.invoke(3u32, WORKFLOW_THREAD).await?);
    assert_paused(workflow.resume(Resume::value("b"), WORKFLOW_THREAD).await?);
    session.record_snapshots(&workflow, WORKFLOW_THREAD).await
}

pub(super) async fn resume_workflow(session: &mut Session) -> Result<()> {
    let workflow = build_workflow(session)?;
    session.assert_snapshots(&workflow, WORKFLOW_THREAD).await?;
    assert_paused(workflow.resume(Resume::value("c"), WORKFLOW_THREAD).await?);
    let pages = workflow.resume(Resume::value("d"), WORKFLOW_THREAD).await?.returned()?;
    assert_eq!(pages, ["page 0 by old: a", "page 0 by old: b", "page 1 by old: c", "page 2 by new: d"]);
    Ok(())
}
