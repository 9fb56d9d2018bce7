//! Subgraphs that are paused as a node, inside a node, and with a memory.

use anyhow::Result;
use superstep::{Command, Graph, Resume, RunnableConfig, START, State, StateGraph, send};

use super::{Session, Trace, assert_paused, compact_thread, get_interrupts, record_effect};

const PAUSED_THREAD: &str = "subgraphs";
const COMPACTED_THREAD: &str = "subgraphs-compacted";
const DISCARDED_THREAD: &str = "subgraphs-discarded";

/// Values of [`Trace::title`] that select the first step.
const TUTOR_ONLY: &str = "tutor only";

#[derive(State, Clone, Default)]
struct Child {
    interactive: bool,
    #[reduce(append)]
    lines: Vec<String>,
}

/// A graph with its own state that performs `effect`, and then interrupts if its input is `interactive`.
fn define_child(session: &Session, effect: &'static str) -> StateGraph<Child> {
    let release = session.release;
    StateGraph::<Child>::new()
        .name(effect)
        .node("work", move |_, _| async move { Ok(Child::update().lines([release.label_effect(effect)])) })
        .node("ask", move |child, rt| async move {
            let mut update = Child::update();
            if child.interactive {
                update = update.lines([rt.interrupt::<String>(effect)?]);
            }
            Ok(update)
        })
        .sequence([START, "work", "ask"])
}

fn build_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let review = StateGraph::<Trace>::new()
        .node("check", move |_, _| async move { Ok(record_effect(release, "check")) })
        .node("approve", |_, rt| async move { Ok(Trace::update().events([rt.interrupt::<String>("approve")?])) })
        .sequence([START, "check", "approve"])
        .compile()?;
    let escalate = StateGraph::<Child>::new()
        .name("escalate")
        .node("report", move |_, _| async move {
            let command = Command::<Child>::new().update_parent(record_effect(release, "report"));
            Ok(command.goto_parent(send("notify", release.label_effect("alert"))))
        })
        .edge(START, "report")
        .compile()?;
    let search = define_child(session, "search").compile()?;
    let tutor = define_child(session, "teach").keep_memory("tutor").compile()?;

    let graph = StateGraph::<Trace>::new()
        .node("research", move |_, rt| async move {
            escalate.invoke(Child::update(), &rt).await?.finished()?;
            let first = search.invoke(Child::update(), &rt).await?.finished()?;
            let second = search.invoke(Child::update().interactive(true), &rt).await?.finished()?;
            Ok(Trace::update().events(first.lines.iter().chain(&second.lines)))
        })
        .subgraph("review", review)
        .subgraph_with(
            "tutor",
            tutor,
            |trace| Child::update().interactive(trace.title != TUTOR_ONLY),
            |child| Trace::update().events([child.lines.join(", ")]),
        )
        .worker("notify", |alert: String, _| async move { Ok(Trace::update().events([alert])) })
        .route(START, |trace, _| match trace.title.as_str() {
            TUTOR_ONLY => vec!["tutor"],
            _ => vec!["research", "review", "tutor"],
        });
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

fn build_request(thread: &str) -> RunnableConfig {
    RunnableConfig::thread(thread).with_idempotency_key("all nodes")
}

/// On each thread, finishes a run that fills the memory, and then pauses a run in all three subgraphs.
pub(super) async fn write_threads(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    for thread in [PAUSED_THREAD, COMPACTED_THREAD, DISCARDED_THREAD] {
        graph.invoke(Trace::update().title(TUTOR_ONLY), thread).await?.finished()?;
        assert_paused(graph.invoke(Trace::update().title("all nodes"), build_request(thread)).await?);
        if thread == COMPACTED_THREAD {
            compact_thread(&graph, thread).await?;
        }
        session.record_snapshots(&graph, thread).await?;
    }
    Ok(())
}

pub(super) async fn resume_threads(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    for thread in [PAUSED_THREAD, COMPACTED_THREAD] {
        session.assert_snapshots(&graph, thread).await?;
        let interrupts = get_interrupts(&graph, thread).await?;
        let repeated = graph.invoke(Trace::update().title("all nodes"), build_request(thread)).await?;
        assert_eq!(repeated.interrupts(), interrupts);

        let [search, approve, teach] = &interrupts[..] else { panic!("expected three interrupts: {interrupts:?}") };
        let answers = Resume::answer(search.id, "owls").and(approve.id, "approved").and(teach.id, "understood");
        let trace = graph.resume(answers, thread).await?.finished()?;
        let expected = [
            "teach by old",
            "report by old",
            "search by old",
            "search by old",
            "owls",
            "check by old",
            "approved",
            "teach by old, teach by old, understood",
            "alert by old",
        ];
        assert_eq!(trace.events, expected);
    }

    // New input retains the writes of the subgraph on the same state, and the memory of the last finished call.
    session.assert_snapshots(&graph, DISCARDED_THREAD).await?;
    let trace = graph.invoke(Trace::update().title(TUTOR_ONLY), DISCARDED_THREAD).await?.finished()?;
    assert_eq!(trace.events, ["teach by old", "check by old", "teach by old, teach by new"]);
    Ok(())
}
