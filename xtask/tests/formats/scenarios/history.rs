//! Forks, state edits, breakpoints, idempotency keys and a change of the state type.

use std::assert_matches;

use anyhow::{Context, Result};
use superstep::{CheckpointId, Error, Graph, Resume, ResumeError, RunnableConfig, START, State, StateGraph};

use super::{Session, Trace, assert_paused, compact_thread, record_effect};

const FORKED_THREAD: &str = "forks";
const REQUEST_THREAD: &str = "idempotency-keys";
const MIGRATED_THREAD: &str = "renamed-field";

/// The node `book` also reports the `title` that the thread's last finished run ended with.
fn build_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("choose", move |trace, rt| async move {
            if trace.title == "interactive" {
                rt.interrupt::<bool>("Continue?")?;
            }
            Ok(record_effect(release, "choose"))
        })
        .node("book", move |trace, rt| async move {
            let previous_title = rt.previous::<Trace>()?.map(|previous| previous.title.clone()).unwrap_or_default();
            Ok(record_effect(release, &format!("book {} after [{previous_title}]", trace.title)))
        })
        .sequence([START, "choose", "book"]);
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// The newest checkpoint of `FORKED_THREAD` that has this `title` and is about to run `book`.
async fn find_checkpoint_before_book(graph: &Graph<Trace>, title: &str) -> Result<CheckpointId> {
    let history = graph.get_state_history(FORKED_THREAD).to_vec().await?;
    let snapshot = history.iter().find(|snapshot| snapshot.values.title == title && snapshot.next == ["book"]);
    Ok(snapshot.with_context(|| format!("no checkpoint before `book` has the title `{title}`"))?.checkpoint_id)
}

/// Forks from a checkpoint with no finished run before it, from one that ends a run, and from one in a later run.
async fn write_forks(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    let config = RunnableConfig::thread(FORKED_THREAD);
    assert_paused(graph.invoke(Trace::update().title("Oslo"), config.clone().with_interrupt_before(["book"])).await?);
    let final_checkpoint = graph.proceed(&config).await?.checkpoint_id().context("the run has no checkpoint")?;

    graph.fork(find_checkpoint_before_book(&graph, "Oslo").await?, &config).await?.finished()?;
    graph
        .invoke(Trace::update().title("Rome"), config.clone().with_checkpoint_id(final_checkpoint))
        .await?
        .finished()?;

    let fork_config = config.with_checkpoint_id(find_checkpoint_before_book(&graph, "Rome").await?);
    graph.update_state(Trace::update().title("Lisbon"), fork_config).await?;
    graph.update_state_as("choose", Trace::update().events(["edit"]), FORKED_THREAD).await?;
    session.record_snapshots(&graph, FORKED_THREAD).await
}

async fn resume_forks(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    session.assert_snapshots(&graph, FORKED_THREAD).await?;
    let trace = graph.proceed(FORKED_THREAD).await?.finished()?;
    let expected =
        ["choose by old", "book Oslo after [] by old", "choose by old", "edit", "book Lisbon after [Oslo] by new"];
    assert_eq!(trace.events, expected);

    let trace = graph.fork(find_checkpoint_before_book(&graph, "Oslo").await?, FORKED_THREAD).await?.finished()?;
    assert_eq!(trace.events, ["choose by old", "book Oslo after [] by new"]);
    Ok(())
}

fn build_request(idempotency_key: &str) -> RunnableConfig {
    RunnableConfig::thread(REQUEST_THREAD).with_idempotency_key(idempotency_key).with_run_name("booking")
}

/// Stores two idempotency keys and an answered interrupt in a snapshot record, and a third key after it.
async fn write_requests(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    graph.invoke(Trace::update().title("Oslo"), build_request("pruned")).await?.finished()?;
    let outcome = graph.invoke(Trace::update().title("interactive"), build_request("replaced")).await?;
    let interrupt_id = outcome.interrupts()[0].id;
    graph.resume(Resume::answer(interrupt_id, true), REQUEST_THREAD).await?.finished()?;
    graph.threads()?.prune(REQUEST_THREAD, 1).await?;

    let config = build_request("latest").with_interrupt_before(["book"]).with_tag(interrupt_id.to_string());
    assert_paused(graph.invoke(Trace::update().title("Rome"), config).await?);
    session.record_snapshots(&graph, REQUEST_THREAD).await
}

async fn resume_requests(session: &mut Session) -> Result<()> {
    let graph = build_graph(session)?;
    session.assert_snapshots(&graph, REQUEST_THREAD).await?;
    let repeat_request = |key, title: &str| graph.invoke(Trace::update().title(title), build_request(key));
    assert_matches!(repeat_request("pruned", "Oslo").await, Err(Error::UnknownCheckpoint { .. }));
    assert_eq!(repeat_request("replaced", "interactive").await?.finished()?.title, "interactive");
    repeat_request("latest", "Rome").await?.paused().context("the repeated request passed the breakpoint")?;

    // The newest run's tag is the id of the interrupt that was answered before the log was pruned.
    let state = graph.get_state(REQUEST_THREAD).await?.context("the thread does not exist")?;
    let repeated_answer = graph.resume(Resume::answer(state.run.tags[0].parse()?, true), REQUEST_THREAD).await;
    assert_matches!(repeated_answer, Err(Error::Resume(ResumeError::AlreadyAnswered(_))));

    let trace = graph.proceed(REQUEST_THREAD).await?.finished()?;
    assert_eq!(trace.events[4..], ["choose by old", "book Rome after [interactive] by new"]);
    Ok(())
}

/// The state type of an earlier deploy of the application.
#[derive(State, Clone, Default)]
struct OldTrace {
    heading: String,
}

#[derive(State, Clone, Default)]
struct RenamedTrace {
    #[state(alias = "heading")]
    title: String,
}

fn build_empty_graph<S: State>(session: &Session) -> Result<Graph<S>> {
    let graph = StateGraph::<S>::new().node("noop", |_, _| async { Ok(()) }).edge(START, "noop");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// The first checkpoint after a change of the state type stores every field, instead of the changes.
async fn write_renamed_field(session: &mut Session) -> Result<()> {
    let old_graph = build_empty_graph::<OldTrace>(session)?;
    old_graph.invoke(OldTrace::update().heading("Oslo"), MIGRATED_THREAD).await?.finished()?;
    compact_thread(&old_graph, MIGRATED_THREAD).await?;
    let graph = build_empty_graph::<RenamedTrace>(session)?;
    graph.invoke(RenamedTrace::update(), MIGRATED_THREAD).await?.finished()?;
    session.record_snapshots(&graph, MIGRATED_THREAD).await
}

async fn resume_renamed_field(session: &mut Session) -> Result<()> {
    session.assert_snapshots(&build_empty_graph::<RenamedTrace>(session)?, MIGRATED_THREAD).await?;
    // `Trace` has no alias for `heading`, so this fails if the old field is still stored.
    let trace = build_empty_graph::<Trace>(session)?.invoke(Trace::update(), MIGRATED_THREAD).await?.finished()?;
    assert_eq!(trace.title, "Oslo");
    Ok(())
}

pub(super) async fn write_threads(session: &mut Session) -> Result<()> {
    write_forks(session).await?;
    write_requests(session).await?;
    write_renamed_field(session).await
}

pub(super) async fn resume_threads(session: &mut Session) -> Result<()> {
    resume_forks(session).await?;
    resume_requests(session).await?;
    resume_renamed_field(session).await
}
