//! The cached state of a thread always equals its stored state.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use superstep_checkpoint::{Checkpointer, backend::Span};
use superstep_core::{
    Edit, Error, Graph, Keyed, KeyedList, NodeError, Resume, RunnableConfig, Runtime, START, State, StateGraph,
};

use crate::{fixtures::*, instrumented_backend::InstrumentedBackend};

#[derive(State, Clone, Debug, Default, PartialEq)]
struct Board {
    seed: u64,
    title: Option<String>,
    #[reduce(append)]
    notes: Vec<String>,
    #[reduce(sum)]
    total: u64,
    #[reduce(merge)]
    scores: BTreeMap<u8, i64>,
    #[reduce(by_id)]
    cards: KeyedList<Card>,
    #[reduce(with = keep_highest)]
    highest: u32,
    #[state(transient)]
    scratch: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Card {
    id: String,
    value: u8,
}

impl Keyed for Card {
    fn key(&self) -> &str {
        &self.id
    }
}

fn keep_highest(highest: &mut u32, new: u32) {
    *highest = new.max(*highest);
}

/// Generates an update to fields with reducers, which several tasks of a step may write.
fn generate_shared_update(rng: &mut Rng) -> BoardUpdate {
    let update = Board::update().total(rng.u64(..9)).highest(rng.u32(..));
    match rng.u8(..5) {
        0 => update.notes(["n".repeat(rng.usize(..40))]),
        1 => update.scores(BTreeMap::from([(rng.u8(..6), rng.i64(..))])),
        2 => update.cards([Card { id: rng.u8(..4).to_string(), value: rng.u8(..) }]),
        // This often fails its reducer, because the card does not exist.
        3 if rng.u8(..3) == 0 => update.cards([Edit::<Card>::remove(rng.u8(..4).to_string())]),
        _ => update,
    }
}

fn generate_update(rng: &mut Rng) -> BoardUpdate {
    let update = generate_shared_update(rng).seed(rng.u64(..));
    match rng.u8(..5) {
        // The title is large enough to trigger snapshots.
        0 | 1 => update.title(Some("t".repeat(rng.usize(..9000)))),
        2 => update.title(None::<String>),
        3 => update.overwrite_notes(vec![rng.u8(..).to_string()]),
        _ => update,
    }
}

async fn run_branch(board: std::sync::Arc<Board>, rt: Runtime) -> Result<BoardUpdate, NodeError> {
    let mut rng = Rng::with_seed(board.seed ^ rt.node().len() as u64);
    match rng.u8(..8) {
        0 => Ok(generate_shared_update(&mut rng).notes([rt.interrupt::<String>("Continue?")?])),
        1 => Err("injected failure".into()),
        _ => Ok(generate_shared_update(&mut rng)),
    }
}

fn compile_graph(backend: &InstrumentedBackend) -> Graph<Board> {
    let inner = StateGraph::<Board>::new().node("inside", run_branch).edge(START, "inside").compile().unwrap();
    StateGraph::<Board>::new()
        .node("first", |board, _| async move {
            assert_eq!(board.scratch, 0, "the transient field `scratch` has a value from an earlier run");
            Ok(generate_update(&mut Rng::with_seed(board.seed)).scratch(1))
        })
        .node("left", run_branch)
        .subgraph("right", inner)
        .edge(START, "first")
        .edge("first", "left")
        .edge("first", "right")
        .compile_with(backend)
}

/// Performs a random operation on thread `t`, and returns the resulting state if the operation returns one.
async fn run_random_operation(graph: &Graph<Board>, rng: &mut Rng) -> superstep_core::Result<Option<Board>> {
    let Some(latest) = graph.get_state_history("t").limit(1).next().await.transpose()? else {
        return graph.update_state_as(START, generate_update(rng), "t").await.map(|_| None);
    };
    let choose_checkpoint = async |rng: &mut Rng| {
        let history = graph.get_state_history("t").to_vec().await?;
        Ok::<_, Error>(rng.choice(history).unwrap_or(latest).checkpoint_id)
    };
    let create_config_at = |checkpoint| RunnableConfig::thread("t").with_checkpoint_id(checkpoint);
    let outcome = match rng.u8(..24) {
        0..=8 => graph.invoke(generate_update(rng), "t").await?,
        9..=11 => graph.resume(Resume::value("fine"), "t").await?,
        12 | 13 => graph.proceed("t").await?,
        14 | 15 => graph.fork(choose_checkpoint(rng).await?, "t").await?,
        16 => graph.invoke(generate_update(rng), create_config_at(choose_checkpoint(rng).await?)).await?,
        17 => {
            return graph
                .update_state(generate_update(rng), create_config_at(choose_checkpoint(rng).await?))
                .await
                .map(|_| None);
        }
        18 | 19 => return graph.update_state(generate_update(rng), "t").await.map(|_| None),
        20..=22 => return Ok(graph.threads()?.prune("t", rng.usize(..6)).await.map(|()| None)?),
        _ => return Ok(graph.threads()?.delete("t").await.map(|_| None)?),
    };
    let state = match outcome {
        superstep_core::Outcome::Finished(finished) => finished.state,
        superstep_core::Outcome::Paused(paused) => paused.state,
    };
    Ok(Some(Board { scratch: 0, ..Board::clone(&state) }))
}

async fn read_thread(graph: &Graph<Board>) -> Option<(Board, String)> {
    let latest = graph.get_state("t").await.unwrap()?;
    let details = (latest.checkpoint_id, latest.status, &latest.next, &latest.interrupts, &latest.tasks, &latest.error);
    Some((Board::clone(&latest.values), format!("{details:?}")))
}

#[tokio::test]
async fn cached_state_equals_stored_state_after_random_updates_forks_and_prunes() {
    let mut outcome_count = 0;
    for seed in 0..24 {
        let backend = InstrumentedBackend::default();
        let mut rng = Rng::with_seed(seed);
        let processes = [compile_graph(&backend), compile_graph(&backend), compile_graph(&backend)];
        for turn in 0..60 {
            let returned = match run_random_operation(&processes[rng.usize(..3)], &mut rng).await {
                Ok(state) => state,
                Err(Error::Node { source, .. }) if source.to_string() == "injected failure" => None,
                Err(Error::Resume(_) | Error::Input(_) | Error::Write { .. }) => None,
                Err(error) => panic!("seed {seed}, turn {turn}: {error}"),
            };
            let uncached = read_thread(&compile_graph(&backend)).await;
            if let Some(returned) = returned {
                assert_eq!(Some(&returned), uncached.as_ref().map(|(state, _)| state), "seed {seed}, turn {turn}");
                outcome_count += 1;
            }
            // Only one process reads, so that the caches of the others become stale.
            assert_eq!(read_thread(&processes[rng.usize(..3)]).await, uncached, "seed {seed}, turn {turn}");
        }
    }
    assert!(outcome_count > 400, "only {outcome_count} runs returned an outcome");
}

#[tokio::test]
async fn cached_process_reads_only_its_last_record_and_newer_records() {
    let backend = InstrumentedBackend::default();
    let local = build_echo().compile_with(&backend);
    let remote = build_echo().compile_with(&backend.create_peer());
    for _ in 0..50 {
        expect_finished(local.invoke(append_line("local"), "t").await);
    }
    assert_eq!(backend.lock_state().records_read, 49);

    expect_finished(remote.invoke(append_line("remote"), "t").await);
    let chat = expect_finished(local.invoke(append_line("local"), "t").await);
    assert_eq!(chat.lines[100..], ["remote", "ok", "local", "ok"]);
    assert_eq!(backend.lock_state().records_read, 49 + 1 + 2);
}

#[tokio::test]
async fn recreated_thread_shares_nothing_with_the_deleted_thread() {
    for later_turn_count in 0..3 {
        let backend = InstrumentedBackend::default();
        let local = build_echo().compile_with(&backend);
        let remote = build_echo().compile_with(&backend);
        let keyed_config = RunnableConfig::thread("t").with_idempotency_key("a");
        expect_finished(local.invoke(append_line("old"), &keyed_config).await);
        assert!(remote.threads().unwrap().delete("t").await.unwrap());
        for _ in 0..later_turn_count {
            expect_finished(remote.invoke(append_line("new"), "t").await);
        }

        assert_eq!(
            expect_finished(local.invoke(append_line("new"), &keyed_config).await).lines,
            ["new", "ok"].repeat(later_turn_count + 1)
        );
    }
}

/// A restore, a failover or a power loss can drop commits, whose sequence numbers another process then reuses.
#[tokio::test]
async fn cache_discards_commits_that_the_database_lost() {
    // The last record of a paused run does not depend on the input, so that record alone cannot reveal the loss.
    let build_interrupting = || {
        build_echo()
            .node("ask", |_, rt| async move { rt.interrupt::<bool>("Continue?").map(drop) })
            .edge("reply", "ask")
    };
    for (graph, later_turn_count) in
        (0..3).flat_map(|turns| [(build_echo as fn() -> _, turns), (build_interrupting, turns)])
    {
        let backend = InstrumentedBackend::default();
        let local = graph().compile_with(&backend);
        let remote = graph().compile_with(&backend);
        drop(local.invoke(append_line("retained"), "t").await.unwrap());
        let backup = backend.memory.read(&"t".into(), Span::default()).await.unwrap().unwrap();
        drop(local.invoke(append_line("lost"), "t").await.unwrap());
        restore_thread(&backend.memory, backup.row.head.life, backup.records).await;
        // Checkpoint ids include a millisecond timestamp, and no real database is restored within one millisecond.
        tokio::time::sleep(Duration::from_millis(2)).await;
        for _ in 0..later_turn_count {
            drop(remote.invoke(append_line("new"), "t").await.unwrap());
        }

        assert_eq!(
            get_lines(&local, "t").await,
            [vec!["retained", "ok"], ["new", "ok"].repeat(later_turn_count)].concat()
        );
    }
}
