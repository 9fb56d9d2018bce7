//! The recursion limit counts steps. Nodes and routes can read how many steps remain, and end a loop before the limit.

use std::{
    io::{Write, stdout},
    sync::Arc,
};

use anyhow::{Result, bail};
use superstep::{END, Error, NodeError, RunnableConfig, Runtime, START, State, StateGraph};

#[derive(State, Clone, Default)]
struct StepLog {
    /// For each task, its step number and the number of steps that remained after that step.
    #[reduce(append)]
    steps: Vec<(i64, u32)>,
}

async fn record_step(_: Arc<StepLog>, rt: Runtime) -> Result<StepLogUpdate, NodeError> {
    Ok(StepLog::update().steps([(rt.step(), rt.remaining_steps())]))
}

fn list_step_numbers(step_log: &StepLog) -> Vec<i64> {
    step_log.steps.iter().map(|&(step, _)| step).collect()
}

async fn run_demo(output: &mut impl Write) -> Result<()> {
    let linear_graph = StateGraph::<StepLog>::new()
        .node("first", record_step)
        .node("second", record_step)
        .node("third", record_step)
        .sequence([START, "first", "second", "third"])
        .compile()?;
    let step_log = linear_graph.invoke(StepLog::update(), ()).await?.finished()?;
    writeln!(output, "three in a row: steps {:?}", list_step_numbers(&step_log))?;

    let config = RunnableConfig::new().with_recursion_limit(10);

    let bounded_loop = StateGraph::<StepLog>::new()
        .node("think", record_step)
        .edge(START, "think")
        .route("think", |_, rt| if rt.remaining_steps() < 3 { END } else { "think" })
        .compile()?;
    let step_log = bounded_loop.invoke(StepLog::update(), &config).await?.finished()?;
    writeln!(output, "a loop that exits early: {:?}", step_log.steps)?;

    let endless_loop =
        StateGraph::<StepLog>::new().node("spin", record_step).sequence([START, "spin", "spin"]).compile()?;
    let Err(Error::RecursionLimit(error)) = endless_loop.invoke(StepLog::update(), &config).await else {
        bail!("the endless loop did not reach its limit");
    };
    writeln!(output, "an endless loop: steps {:?}", list_step_numbers(&error.state().unwrap_or_default()))?;
    writeln!(output, "{error}")?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    run_demo(&mut stdout()).await
}

#[tokio::test]
async fn bounded_loop_finishes_and_endless_loop_hits_recursion_limit() -> Result<()> {
    let mut output = Vec::new();
    run_demo(&mut output).await?;
    assert_eq!(
        String::from_utf8(output)?.lines().collect::<Vec<_>>(),
        [
            "three in a row: steps [1, 2, 3]",
            "a loop that exits early: [(1, 9), (2, 8), (3, 7), (4, 6), (5, 5), (6, 4), (7, 3), (8, 2)]",
            "an endless loop: steps [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]",
            "Recursion limit of 10 reached without hitting a stop condition; still running: `spin`. \
             Add a way out of the loop, or raise `recursion_limit`",
        ]
    );
    Ok(())
}
