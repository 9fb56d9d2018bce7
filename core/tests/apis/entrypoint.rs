//! Workflows that `StateGraph::entrypoint` builds from one function.

use std::{
    fmt::Debug,
    net::Ipv4Addr,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use superstep_core::{
    END, Error, Event, JsonGraph, MemoryCheckpointer, NodeError, Resume, RetryPolicy, RunnableConfig, Runtime, State,
    StateGraph, StreamMode, Workflow, WorkflowState,
};

async fn add_to_total(amount: i32, rt: Runtime) -> Result<i32, NodeError> {
    if amount < 0 && !rt.interrupt::<bool>("Subtract?")? {
        return Err("rejected".into());
    }
    Ok(rt.previous_output()?.unwrap_or(0) + amount)
}

fn build_total_workflow() -> Result<Workflow<i32, i32>> {
    Ok(StateGraph::new().checkpointer(MemoryCheckpointer::new()).entrypoint("total", add_to_total)?)
}

#[tokio::test]
async fn durable_tasks_run_once_across_interrupts() -> Result<()> {
    async fn revise(rounds: u32, rt: Runtime<AtomicU32>) -> Result<Vec<u32>, NodeError> {
        let mut accepted = Vec::new();
        for round in 0..rounds {
            let draft = rt.task_with_key("draft", round, async { Ok(rt.context().fetch_add(1, Relaxed)) }).await?;
            if rt.interrupt::<bool>(draft)? {
                accepted.push(draft);
            }
        }
        Ok(accepted)
    }
    let workflow = StateGraph::new().checkpointer(MemoryCheckpointer::new()).entrypoint("revise", revise)?;
    let call = RunnableConfig::thread("t").with_context(AtomicU32::new(0));

    let mut outcome = workflow.invoke(3u32, &call).await?;
    for accept in [true, false, true] {
        outcome = workflow.resume(Resume::answer(outcome.interrupts()[0].id, accept), &call).await?;
    }
    assert_eq!(outcome.returned()?, [0, 2]);
    Ok(())
}

#[tokio::test]
async fn values_stored_as_null_round_trip() -> Result<()> {
    async fn assert_round_trips<T>(value: T) -> Result<()>
    where
        T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let checkpointer = MemoryCheckpointer::new();
        // Each call compiles a new graph with an empty cache, so the values are read from storage.
        let compile_echo = || {
            StateGraph::new().checkpointer(checkpointer.clone()).entrypoint(
                "echo",
                |input: T, rt: Runtime| async move {
                    rt.interrupt::<()>(rt.previous_output::<T>()?.is_some())?;
                    Ok(input)
                },
            )
        };
        for has_previous in [false, true] {
            assert_eq!(compile_echo()?.invoke(value.clone(), "t").await?.interrupts()[0].value, has_previous);
            assert_eq!(compile_echo()?.resume(Resume::value(()), "t").await?.returned()?, value);
        }
        assert_eq!(compile_echo()?.get_state("t").await?.unwrap().values.output(), Some(&value));
        Ok(())
    }
    assert_round_trips(()).await?;
    assert_round_trips(None::<u8>).await?;
    assert_round_trips(Some(1u8)).await?;
    assert_round_trips(Value::Null).await?;
    // `Ipv4Addr` does not implement `Default`.
    assert_round_trips(Ipv4Addr::LOCALHOST).await
}

#[tokio::test]
async fn previous_output_is_from_the_last_finished_run_of_the_thread() -> Result<()> {
    let workflow = build_total_workflow()?;
    assert_eq!(workflow.invoke(2, "a").await?.returned()?, 2);
    assert_eq!(workflow.invoke(3, "a").await?.returned()?, 5);
    assert_eq!(workflow.invoke(7, "b").await?.returned()?, 7);

    let paused = workflow.invoke(-1, "a").await?.paused().unwrap();
    assert_eq!(*paused.state, None, "a paused run must not report the previous run's output");
    assert!(workflow.resume(Resume::value(false), "a").await.is_err());
    assert_eq!(workflow.invoke(1, "a").await?.returned()?, 6);
    Ok(())
}

#[tokio::test]
async fn run_that_has_not_returned_has_no_result() -> Result<()> {
    let workflow = build_total_workflow()?;
    assert!(matches!(workflow.invoke(-1, "a").await?.returned(), Err(Error::Paused { .. })));

    let _paused = workflow.invoke(1, RunnableConfig::thread("b").with_interrupt_before(["total"])).await?;
    workflow.update_state_as(END, <WorkflowState<i32, i32> as State>::update(), "b").await?;
    assert!(matches!(workflow.proceed("b").await?.returned(), Err(Error::Misuse(_))));
    Ok(())
}

#[tokio::test]
async fn workflow_streams_and_retries_without_a_checkpointer() -> Result<()> {
    let workflow = StateGraph::new()
        .defaults(|node| node.retry(RetryPolicy::new(2).first_delay(Duration::ZERO)))
        .entrypoint("flaky", |(): (), rt: Runtime| async move {
            let first = rt.task("first", async { Ok(rt.attempt()) }).await?;
            rt.stream_writer().write(rt.attempt()).await;
            if rt.attempt() == 1 { Err("not yet".into()) } else { Ok(first) }
        })?;

    let mut events = workflow.stream((), (), StreamMode::Custom);
    let mut received = Vec::new();
    while let Some(event) = events.next().await {
        match event? {
            Event::Custom { data, .. } => received.push(format!("attempt {data}")),
            Event::Done(outcome) => received.push(format!("recorded in {}", outcome.returned()?)),
            _ => {}
        }
    }
    assert_eq!(received, ["attempt 1", "attempt 2", "recorded in 1"]);
    Ok(())
}

#[tokio::test]
async fn nested_workflow_interrupt_pauses_the_caller() -> Result<()> {
    let inner = StateGraph::new().entrypoint("total", add_to_total)?;
    let outer = StateGraph::new()
        .checkpointer(MemoryCheckpointer::new())
        .entrypoint("double", |amount: i32, rt| async move { Ok(2 * inner.invoke(amount, &rt).await?.returned()?) })?;
    assert_eq!(outer.invoke(-4, "t").await?.interrupts()[0].path, ["double"]);
    assert_eq!(outer.resume(Resume::value(true), "t").await?.returned()?, -8);
    Ok(())
}

#[tokio::test]
async fn json_api_uses_the_unwrapped_input_and_output() -> Result<()> {
    let workflow = JsonGraph::new(build_total_workflow()?);
    assert_eq!(*workflow.invoke(json!(2), "t").await?.finished()?, json!(2));
    assert_eq!(workflow.input_schema().as_value()["type"], "integer");
    Ok(())
}

#[tokio::test]
async fn workflow_function_can_be_called_without_a_graph() {
    assert_eq!(add_to_total(2, Runtime::builder(()).previous_output(40).build()).await.unwrap(), 42);
}
