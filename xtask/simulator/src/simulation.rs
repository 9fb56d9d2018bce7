//! Runs the program of one seed twice, undisturbed and with faults, and compares the outcomes.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use fastrand::Rng;
use superstep::NodeError;

use crate::{
    application::{Receipts, Release, compile_releases},
    client::Client,
    program::{EffectId, Node, Program},
    statistics::{Event, Statistics},
    violation::{Check, Violation},
    world::{Schedule, Trace, World, format_receipt},
};

/// Runs seeds on the current OS thread.
pub(crate) struct Simulator {
    releases: Vec<Arc<Release>>,
}

pub(crate) struct SeedResult {
    pub(crate) violation: Option<Violation>,
    pub(crate) statement_count: usize,
    /// The events of the run with faults.
    pub(crate) statistics: Statistics,
    pub(crate) trace: Trace,
}

#[derive(Debug, PartialEq, Eq)]
struct FinalState {
    receipts: Receipts,
    /// The side effects that happened, in ascending order.
    effects: Vec<EffectId>,
}

pub(crate) fn generate_program(seed: u64) -> Program {
    Program::generate(Rng::with_seed(seed).fork())
}

impl Simulator {
    pub(crate) fn new() -> Self {
        Self { releases: compile_releases() }
    }

    pub(crate) fn run_seed(&self, seed: u64, trace: Trace) -> SeedResult {
        // The jitter of Superstep's storage retries comes from this thread-local generator.
        fastrand::seed(seed);
        let program = Arc::new(generate_program(seed));
        let statement_count = program.count_statements();
        let mut result = SeedResult { violation: None, statement_count, statistics: Statistics::default(), trace };
        let schedule = Schedule::generate(Rng::with_seed(seed));
        result.violation = match catch_unwind(AssertUnwindSafe(|| self.compare_runs(&program, schedule, &mut result))) {
            Ok(comparison) => comparison.err(),
            Err(panic) => Some(Violation::new(Check::Finishes, NodeError::from_panic(panic).to_string())),
        };
        result
    }

    fn compare_runs(
        &self,
        program: &Arc<Program>,
        schedule: Schedule,
        result: &mut SeedResult,
    ) -> Result<(), Violation> {
        result.trace.write_line(format_args!("undisturbed run:"));
        let undisturbed = self.run_program(program, Schedule::undisturbed(), result)?;
        check_final_state("the undisturbed run", &undisturbed, &compute_expected_state(program))?;

        result.trace.write_line(format_args!("run with faults:"));
        let disturbed = self.run_program(program, schedule, result)?;
        count_node_events(program, &mut result.statistics);
        check_final_state("the run with faults", &disturbed, &undisturbed)
    }

    fn run_program(
        &self,
        program: &Arc<Program>,
        schedule: Schedule,
        result: &mut SeedResult,
    ) -> Result<FinalState, Violation> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime without I/O needs no OS resources").block_on(async {
            let world = World::new(program.clone(), schedule, mem::take(&mut result.trace));
            let receipts = Client::new(&world, &self.releases).run_to_completion().await;
            // This disconnects the last process, so that a run that was dropped cannot add to the trace.
            world.start_process();
            let mut state = world.lock_state();
            result.trace = mem::take(&mut state.trace);
            result.statistics = mem::take(&mut state.statistics);
            Ok(FinalState { receipts: receipts?, effects: state.effect_log.list_effects() })
        })
    }
}

fn compute_expected_state(program: &Program) -> FinalState {
    let mut effects = program.list_expected_effects();
    let receipts = effects.iter().copied().map(format_receipt).collect();
    effects.sort_unstable();
    FinalState { receipts, effects }
}

fn check_final_state(run_name: &str, actual: &FinalState, expected: &FinalState) -> Result<(), Violation> {
    if actual != expected {
        return Err(Violation::new(Check::FinalState, format!("{run_name} ended with {actual:?}, not {expected:?}")));
    }
    Ok(())
}

/// Counts the constructs that Superstep runs without calling the application. A finished run has run each of them.
fn count_node_events(program: &Program, statistics: &mut Statistics) {
    for nodes in &program.steps {
        if nodes.len() > 1 {
            statistics.count_event(Event::ParallelStep);
        }
        for node in nodes {
            match node {
                Node::Subgraph(_) | Node::SharedStateSubgraph(_) => statistics.count_event(Event::SubgraphNode),
                Node::Agent(..) => statistics.count_event(Event::AgentNode),
                Node::Function(_) | Node::FunctionWithRetryPolicy(_) => {}
            }
        }
    }
}
