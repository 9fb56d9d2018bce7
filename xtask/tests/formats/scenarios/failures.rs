//! Runs that stopped without an interrupt: a failed task, rejected writes, a drain and a crash.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use superstep::{
    CancellationToken, Command, Edit, Graph, MemoryCheckpointer, RunnableConfig, START, StateGraph, ThreadStatus,
    checkpoint::{
        Checkpointer,
        backend::{ClaimId, Commit, Span},
    },
    send,
};
use tokio::sync::Notify;

use super::{Item, Release, Session, Trace, assert_paused, record_effect};

const FAILED_THREAD: &str = "failed-task";
const CONFLICT_THREAD: &str = "write-conflict";
const DRAINED_THREAD: &str = "drained";
const CRASHED_THREAD: &str = "crashed";

/// In the old release `upload` fails, while `plan` finishes in the same step with every kind of write and target.
fn build_failing_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("plan", move |_, _| async move {
            let edits = [Edit::Clear, Edit::Put(Item::new("b")), Edit::Put(Item::new("c")), Edit::remove("b")];
            let update = record_effect(release, "plan").items(edits).overwrite_total(7u32);
            Ok(Command::new().update(update).goto("ship").goto(send("pack", release.label_effect("parcel"))))
        })
        .node("upload", move |_, rt| async move {
            let archive = rt.task("compress", async { Ok(release.label_effect("compress")) }).await?;
            if release == Release::Old {
                return Err("the upload server is unavailable".into());
            }
            Ok(Trace::update().events([archive, release.label_effect("upload")]))
        })
        .node("ship", move |_, _| async move { Ok(record_effect(release, "ship")) })
        .worker("pack", |parcel: String, _| async move { Ok(Trace::update().events([parcel])) })
        .edge(START, "plan")
        .edge(START, "upload");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// In the old release both nodes write `title`, which has no reducer, so the writes of both are rejected.
fn build_conflicting_graph(session: &Session) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("left", move |_, _| async move { Ok(record_effect(release, "left").title("left")) })
        .node("right", move |_, _| async move {
            let update = record_effect(release, "right");
            Ok(if release == Release::Old { update.title("right") } else { update })
        })
        .edge(START, "left")
        .edge(START, "right");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// `plan` cancels `drain` and sends two payloads. A join and a deferred node wait for the workers.
fn build_draining_graph(session: &Session, drain: CancellationToken) -> Result<Graph<Trace>> {
    let release = session.release;
    let graph = StateGraph::<Trace>::new()
        .node("plan", move |_, _| async move {
            drain.cancel();
            Ok(record_effect(release, "plan"))
        })
        .worker(
            "pack",
            move |parcel: String, _| async move { Ok(record_effect(release, &format!("{parcel}, packed"))) },
        )
        .node("ship", move |_, _| async move { Ok(record_effect(release, "ship")) })
        .node("audit", move |_, _| async move { Ok(record_effect(release, "audit")) })
        .configure("audit", |node| node.defer())
        .sequence([START, "plan", "audit"])
        .route("plan", move |_, _| {
            vec![send("pack", release.label_effect("parcel 1")), send("pack", release.label_effect("parcel 2"))]
        })
        .join(["plan", "pack"], "ship");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// In the old release `charge` notifies `charged` after its durable task, and then never returns.
fn build_crashing_graph(
    release: Release,
    checkpointer: impl Checkpointer,
    charged: Arc<Notify>,
) -> Result<Graph<Trace>> {
    let graph = StateGraph::<Trace>::new()
        .node("plan", move |_, _| async move { Ok(record_effect(release, "plan")) })
        .node("charge", move |_, rt| async move {
            let charge = rt.task("charge", async { Ok(release.label_effect("charge")) }).await?;
            if release == Release::Old {
                charged.notify_one();
                pending::<()>().await;
            }
            Ok(Trace::update().events([charge, release.label_effect("receipt")]))
        })
        .node("ship", move |_, _| async move { Ok(record_effect(release, "ship")) })
        .sequence([START, "plan", "charge", "ship"]);
    Ok(graph.checkpointer(checkpointer).compile()?)
}

/// Stores what a crash leaves: the log of a run that has not ended, under a claim whose lease has expired.
///
/// Dropping a run would record its end, so the run uses another checkpointer, whose log is copied while it is running.
async fn write_crashed_thread(session: &mut Session) -> Result<()> {
    let memory = MemoryCheckpointer::new();
    let charged = Arc::new(Notify::new());
    let graph = build_crashing_graph(session.release, memory.clone(), charged.clone())?;
    let config = RunnableConfig::thread(CRASHED_THREAD).with_recursion_limit(9).with_interrupt_after(["charge"]);
    let read_log = async {
        charged.notified().await;
        memory.read(&CRASHED_THREAD.into(), Span::default()).await
    };
    let log = tokio::select! {
        outcome = graph.invoke(Trace::update(), config) => bail!("the run ended: {outcome:?}"),
        log = read_log => log?.context("the run stored no thread")?,
    };
    let commit = Commit {
        thread: log.row.id,
        life: log.row.head.life,
        after: 0,
        records: log.records,
        claim: ClaimId([1; 16]),
        status: ThreadStatus::Running,
        lease: Duration::ZERO,
        metadata: Some(log.row.metadata),
        ttl: None,
    };
    session.checkpointer.commit(&commit).await?;
    let graph = build_crashing_graph(session.release, session.checkpointer.clone(), Arc::default())?;
    session.record_snapshots(&graph, CRASHED_THREAD).await
}

pub(super) async fn write_threads(session: &mut Session) -> Result<()> {
    let graph = build_failing_graph(session)?;
    let input = Trace::update().total(100).items([Item::new("a")]);
    // One task at a time, so that `plan` has finished before `upload` fails.
    let config = RunnableConfig::thread(FAILED_THREAD).with_max_concurrency(1);
    assert!(graph.invoke(input, config).await.is_err());
    session.record_snapshots(&graph, FAILED_THREAD).await?;

    let graph = build_conflicting_graph(session)?;
    assert!(graph.invoke(Trace::update(), CONFLICT_THREAD).await.is_err());
    session.record_snapshots(&graph, CONFLICT_THREAD).await?;

    let drain = CancellationToken::new();
    let graph = build_draining_graph(session, drain.clone())?;
    assert_paused(graph.invoke(Trace::update(), RunnableConfig::thread(DRAINED_THREAD).with_drain(drain)).await?);
    session.record_snapshots(&graph, DRAINED_THREAD).await?;

    write_crashed_thread(session).await
}

pub(super) async fn resume_threads(session: &mut Session) -> Result<()> {
    let graph = build_failing_graph(session)?;
    for (status, expected) in [
        (ThreadStatus::Failed, [FAILED_THREAD, CONFLICT_THREAD]),
        (ThreadStatus::Abandoned, [CRASHED_THREAD, DRAINED_THREAD]),
    ] {
        let threads = graph.threads()?.list().status(status).to_vec().await?;
        assert_eq!(threads.iter().map(|thread| thread.id.as_str()).collect::<Vec<_>>(), expected);
    }

    session.assert_snapshots(&graph, FAILED_THREAD).await?;
    let trace = graph.proceed(FAILED_THREAD).await?.finished()?;
    assert_eq!(trace.events, ["plan by old", "compress by old", "upload by new", "ship by new", "parcel by old"]);
    assert_eq!(trace.items, [Item::new("c")]);
    assert_eq!(trace.total, 7);

    let graph = build_conflicting_graph(session)?;
    session.assert_snapshots(&graph, CONFLICT_THREAD).await?;
    assert_eq!(graph.proceed(CONFLICT_THREAD).await?.finished()?.events, ["left by new", "right by new"]);

    let graph = build_draining_graph(session, CancellationToken::new())?;
    session.assert_snapshots(&graph, DRAINED_THREAD).await?;
    let expected = [
        "plan by old",
        "parcel 1 by old, packed by new",
        "parcel 2 by old, packed by new",
        "ship by new",
        "audit by new",
    ];
    assert_eq!(graph.recover(DRAINED_THREAD).await?.finished()?.events, expected);

    let graph = build_crashing_graph(session.release, session.checkpointer.clone(), Arc::default())?;
    session.assert_snapshots(&graph, CRASHED_THREAD).await?;
    graph.recover(CRASHED_THREAD).await?.paused().context("`recover` ignored the crashed run's breakpoint")?;
    let trace = graph.proceed(CRASHED_THREAD).await?.finished()?;
    assert_eq!(trace.events, ["plan by old", "charge by old", "receipt by new", "ship by new"]);
    Ok(())
}
