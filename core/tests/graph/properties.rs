//! Properties that hold for every graph, tested on seeded random graphs.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use superstep_core::{
    Command, END, Graph, MemoryCheckpointer, NodeError, Outcome, PauseReason, Runtime, START, StateGraph, Target, send,
};

use crate::fixtures::*;

const SEED_COUNT: u64 = 150;
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Delays and pauses to inject into a run. None of them may change its result.
#[derive(Clone, Default)]
struct Perturbation {
    /// The seed from which each task's delay is derived, or `None` for no delays.
    delay_seed: Option<u64>,
    /// Whether each task interrupts once, and each step has a breakpoint.
    pauses: bool,
    effects: CallLog,
}

impl Perturbation {
    /// Runs a durable task, injects the configured delay and interrupt, and returns an update that logs `line`.
    async fn run_node(&self, line: String, rt: &Runtime) -> Result<DocUpdate, NodeError> {
        let line = format!("{}/{}@{} {line}", rt.path(), rt.node(), rt.step());
        rt.task("effect", async { Ok(self.effects.record(&line)) }).await?;
        if let Some(seed) = self.delay_seed {
            let mut rng = Rng::with_seed(line.bytes().fold(seed, |seed, byte| seed.rotate_left(5) ^ u64::from(byte)));
            tokio::time::sleep(Duration::from_millis(rng.u64(..50))).await;
        }
        if self.pauses {
            assert_eq!(rt.interrupt::<String>(&line)?, line);
        }
        Ok(append_log(line))
    }
}

/// Generates a graph of branches, joins, deferred nodes, loops, sends, commands and subgraphs. Every loop ends when the
/// log reaches a length limit.
fn generate_graph(rng: &mut Rng, depth: u32, perturbation: &Perturbation) -> StateGraph<Doc> {
    let names = &NAMES[..rng.usize(1..=NAMES.len() >> depth)];
    let node_perturbation = perturbation.clone();
    let mut graph =
        new_graph().worker("w", |arg: u8, rt| async move { node_perturbation.run_node(arg.to_string(), &rt).await });
    graph = graph.route(START, |_, _| END);
    for (index, &name) in names.iter().enumerate() {
        let node_perturbation = perturbation.clone();
        let goto = if rng.u8(..4) == 0 { Some(generate_route(rng, names)) } else { None };
        graph = if depth < 2 && rng.u8(..5) == 0 {
            graph.subgraph(name, generate_graph(rng, depth + 1, perturbation).compile_without_checkpointer())
        } else {
            graph.node(name, |doc: Arc<Doc>, rt| async move {
                let update = node_perturbation.run_node(format!("saw {}", doc.log.len()), &rt).await?;
                Ok(Command::new().update(update).goto(goto.map(|route| route(&doc))))
            })
        };
        let mut choose_source = || rng.choice(&names[..index]).copied().unwrap_or(START);
        let first_source = choose_source();
        let second_source = choose_source();
        graph = match rng.u8(..4) {
            0 => graph.join([first_source, second_source], name),
            1 => graph.edge(first_source, name).edge(second_source, name),
            2 => graph.edge(START, name),
            _ => graph.edge(first_source, name).configure(name, |node| node.defer()),
        };
        if rng.u8(..3) == 0 {
            let route = generate_route(rng, names);
            graph = graph.route(name, move |doc, _| route(doc));
        }
    }
    if perturbation.pauses { graph.interrupt_before(names.iter().copied().chain(["w"])) } else { graph }
}

fn generate_route(rng: &mut Rng, names: &[&'static str]) -> impl Fn(&Doc) -> Vec<Target> + Clone + use<> {
    let max_log_length = rng.usize(1..12);
    let mut targets: Vec<_> = (0..rng.u8(..4)).map(|arg| send("w", arg)).collect();
    targets.extend(rng.choice(names).map(|&name| name.into()));
    move |doc| if doc.log.len() < max_log_length { targets.clone() } else { Vec::new() }
}

/// Runs the graph for `seed`, and returns its checkpoints and side effects. After each pause, the run continues on a
/// newly compiled graph, as it would in another process.
async fn trace_run(seed: u64, perturbation: Perturbation) -> (Vec<String>, Vec<String>) {
    let checkpointer = MemoryCheckpointer::new();
    let deploy_graph = || -> Graph<Doc> {
        let graph = generate_graph(&mut Rng::with_seed(seed), 0, &perturbation).compile_with(&checkpointer);
        graph.with_config(create_thread_config().with_recursion_limit(200))
    };
    let mut rng = Rng::with_seed(seed);
    let mut pause_count = 0;
    let mut outcome = deploy_graph().invoke(create_empty_update(), ()).await.unwrap();
    while let Outcome::Paused(mut paused) = outcome {
        pause_count += 1;
        rng.shuffle(&mut paused.interrupts);
        let answers = paused.interrupts.iter().take(rng.usize(1..4)).map(|interrupt| (interrupt.id, &interrupt.value));
        let run = match paused.reason {
            PauseReason::Interrupt => deploy_graph().resume(answers.collect(), ()),
            _ => deploy_graph().proceed(()),
        };
        outcome = run.await.unwrap();
    }
    let history = get_history(&deploy_graph()).await;
    assert!(!perturbation.pauses || pause_count >= 2 * history[0].step);
    let rows = history.iter().map(|snapshot| format!("{} {:?} {:?}", snapshot.step, snapshot.next, snapshot.values));
    (rows.collect(), perturbation.effects.to_sorted_vec())
}

#[tokio::test(start_paused = true)]
async fn task_delays_do_not_change_the_result() {
    for seed in 0..SEED_COUNT {
        let expected = trace_run(seed, Perturbation::default()).await;
        for delay_seed in [Some(seed), Some(!seed)] {
            assert_eq!(
                trace_run(seed, Perturbation { delay_seed, ..Perturbation::default() }).await,
                expected,
                "seed {seed}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn pausing_at_every_step_does_not_change_the_result() {
    for seed in 0..SEED_COUNT {
        let paused = trace_run(seed, Perturbation { pauses: true, ..Perturbation::default() }).await;
        assert_eq!(paused, trace_run(seed, Perturbation::default()).await, "seed {seed}");
    }
}
