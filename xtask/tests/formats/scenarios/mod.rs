//! Threads that together contain every stored variant of the log, each left with pending work.
//!
//! A scenario has a `write_*` function, which the release that creates a fixture runs, and a `resume_*` function, which
//! every later release runs on the restored fixture. Every side effect is labelled with the release that performed it
//! (`charge by old`, `ship by new`), so the final state shows whether a finished effect ran again.
//!
//! The fixtures contain these graphs' node, task, tool and field names, so those names must not change. A new scenario
//! needs new fixture files.

mod agents;
mod durable_tasks;
mod failures;
mod fallback_updates;
mod history;
mod subgraphs;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use superstep::{
    Graph, Interrupt, InterruptId, Keyed, Outcome, State,
    checkpoint::{Checkpointer, Encrypted},
};

use self::agents::MiddlewareStack;

const ENCRYPTION_KEY: &[u8; 32] = &[9; 32];

/// For each thread id, the JSON of `get_state` followed by that of each snapshot in `get_state_history`.
pub(crate) type Snapshots = BTreeMap<String, Vec<Value>>;

/// Writes every scenario's threads, and returns the snapshots that the writing release read back from them.
pub(crate) async fn write_all(checkpointer: impl Checkpointer) -> Result<Snapshots> {
    let mut session =
        Session { release: Release::Old, checkpointer: Arc::new(checkpointer), snapshots: BTreeMap::new() };
    durable_tasks::write_interrupts(&mut session, "interrupts").await?;
    durable_tasks::write_workflow(&mut session).await?;
    fallback_updates::write_thread(&mut session).await?;
    subgraphs::write_threads(&mut session).await?;
    failures::write_threads(&mut session).await?;
    history::write_threads(&mut session).await?;
    agents::write_threads(&mut session).await?;

    session.enable_encryption();
    durable_tasks::write_interrupts(&mut session, "encrypted-interrupts").await?;
    agents::write_approval(&mut session, "encrypted-agent", MiddlewareStack::ApprovalOnly).await?;
    Ok(session.snapshots)
}

/// Checks every scenario's threads against `snapshots`, runs them to completion, and checks their final states.
pub(crate) async fn resume_all(checkpointer: impl Checkpointer, snapshots: Snapshots) -> Result<()> {
    let mut session = Session { release: Release::New, checkpointer: Arc::new(checkpointer), snapshots };
    durable_tasks::resume_interrupts(&mut session, "interrupts").await?;
    durable_tasks::resume_workflow(&mut session).await?;
    fallback_updates::resume_thread(&mut session).await?;
    subgraphs::resume_threads(&mut session).await?;
    failures::resume_threads(&mut session).await?;
    history::resume_threads(&mut session).await?;
    agents::resume_threads(&mut session).await?;

    session.enable_encryption();
    durable_tasks::resume_interrupts(&mut session, "encrypted-interrupts").await?;
    agents::resume_approval(&mut session, "encrypted-agent", MiddlewareStack::ApprovalOnly).await?;

    assert!(session.snapshots.is_empty(), "no scenario checked the threads {:?}", session.snapshots.keys());
    Ok(())
}

/// The release that runs a graph: the one that writes a fixture, or the one that resumes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    Old,
    New,
}

impl Release {
    /// Labels `effect` with the release that performed it.
    pub(crate) fn label_effect(self, effect: &str) -> String {
        match self {
            Self::Old => format!("{effect} by old"),
            Self::New => format!("{effect} by new"),
        }
    }
}

/// One release's access to the database that holds the scenarios.
struct Session {
    release: Release,
    checkpointer: Arc<dyn Checkpointer>,
    /// The snapshots recorded so far when writing, and those not yet checked when resuming.
    snapshots: Snapshots,
}

impl Session {
    fn enable_encryption(&mut self) {
        self.checkpointer = Arc::new(Encrypted::new(self.checkpointer.clone(), ENCRYPTION_KEY));
    }

    async fn record_snapshots<S: State, I, O>(&mut self, graph: &Graph<S, (), I, O>, thread: &str) -> Result<()> {
        self.snapshots.insert(thread.to_owned(), read_snapshots(graph, thread).await?);
        Ok(())
    }

    /// Asserts that the state and history of `thread` read as they did for the release that wrote it.
    async fn assert_snapshots<S: State, I, O>(&mut self, graph: &Graph<S, (), I, O>, thread: &str) -> Result<()> {
        let expected = self.snapshots.remove(thread).with_context(|| format!("no snapshots of thread `{thread}`"))?;
        let actual = read_snapshots(graph, thread).await?;
        assert_eq!(actual.len(), expected.len(), "the snapshot count of thread `{thread}`");
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            // Only the recorded keys are compared, because a later release may add keys to a snapshot's JSON.
            for (key, value) in expected.as_object().context("a snapshot is not a JSON object")? {
                assert_eq!(actual.get(key), Some(value), "`{key}` in snapshot {index} of thread `{thread}`");
            }
        }
        Ok(())
    }
}

async fn read_snapshots<S: State, I, O>(graph: &Graph<S, (), I, O>, thread: &str) -> Result<Vec<Value>> {
    let state = graph.get_state(thread).await?.with_context(|| format!("thread `{thread}` does not exist"))?;
    let mut snapshots = vec![serde_json::to_value(state)?];
    for snapshot in graph.get_state_history(thread).to_vec().await? {
        snapshots.push(serde_json::to_value(snapshot)?);
    }
    Ok(snapshots)
}

async fn get_interrupts<S: State, I, O>(graph: &Graph<S, (), I, O>, thread: &str) -> Result<Vec<Interrupt>> {
    let state = graph.get_state(thread).await?.with_context(|| format!("thread `{thread}` does not exist"))?;
    Ok(state.interrupts)
}

#[track_caller]
fn assert_paused<O>(outcome: Outcome<O>) {
    assert!(outcome.paused().is_some(), "the run finished instead of pausing");
}

fn collect_ids(interrupts: &[Interrupt]) -> Vec<InterruptId> {
    interrupts.iter().map(|interrupt| interrupt.id).collect()
}

/// Moves the progress of the pending tasks of `thread` into a snapshot record.
///
/// An edit writes a checkpoint that retains that progress, and pruning replaces the log up to it with a snapshot.
async fn compact_thread<S: State, I, O>(graph: &Graph<S, (), I, O>, thread: &str) -> Result<()> {
    graph.update_state(S::update(), thread).await?;
    Ok(graph.threads()?.prune(thread, 1).await?)
}

/// The state of most scenarios.
#[derive(State, Clone, Debug, Default)]
struct Trace {
    #[reduce(append)]
    events: Vec<String>,
    title: String,
    #[reduce(sum)]
    total: u32,
    #[reduce(by_id)]
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    id: String,
}

impl Item {
    fn new(id: &str) -> Self {
        Self { id: id.to_owned() }
    }
}

impl Keyed for Item {
    fn key(&self) -> &str {
        &self.id
    }
}

/// An update that appends `effect`, labelled with `release`, to [`Trace::events`].
fn record_effect(release: Release, effect: &str) -> TraceUpdate {
    Trace::update().events([release.label_effect(effect)])
}
