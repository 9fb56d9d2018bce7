//! Executes a scenario's calls, and records their results as a trace.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use superstep::{Error, Event, Graph, Resume, Run, RunnableConfig, State, StateSnapshot, StreamMode, ThreadId};
use xtask::test_database::Connection;

use crate::{
    graph::{ExecutionLog, InjectedFailure, ScenarioState, ScenarioStateUpdate, build_graph},
    scenario::{Call, Scenario, UpdateSpec},
};

/// Runs one scenario on one thread.
pub(crate) struct ScenarioRunner<'a> {
    scenario: &'a Scenario,
    connection: &'a Connection,
    thread: ThreadId,
    execution_log: ExecutionLog,
    /// On the memory backend, one graph serves every call, which tests the thread cache. On a database, this is `None`
    /// and each call compiles a new graph, which tests loading from storage.
    shared_graph: Option<Graph<ScenarioState>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum CallOutcome {
    /// The run finished or paused.
    Ok,
    RecursionLimit,
    Conflict,
    Failed,
}

impl<'a> ScenarioRunner<'a> {
    pub(crate) fn new(scenario: &'a Scenario, connection: &'a Connection, thread: ThreadId) -> Self {
        Self { scenario, connection, thread, execution_log: ExecutionLog::default(), shared_graph: None }
    }

    /// Returns the trace: an object with the keys `results` and `history`.
    pub(crate) async fn record_trace(mut self) -> Result<Value> {
        if let Connection::Memory(..) = self.connection {
            self.shared_graph = Some(self.get_graph().await?);
        }
        let mut results = Vec::new();
        for (index, call) in self.scenario.calls.iter().enumerate() {
            let (outcome, custom_events) =
                self.execute_call(call).await.with_context(|| format!("call {index} failed"))?;
            if outcome == CallOutcome::Conflict {
                results.push(json!({"outcome": outcome}));
                return Ok(json!({"results": results, "history": null}));
            }
            let snapshot = self.get_state().await?;
            results.push(json!({
                "outcome": outcome,
                "ran": collect_sorted(self.execution_log.take_recent_labels()),
                "custom": collect_sorted(custom_events),
                "values": snapshot.values.to_json()?,
                "next": collect_sorted(&snapshot.next),
                "questions": collect_sorted(snapshot.interrupts.iter().map(|interrupt| interrupt.value.as_str())),
            }));
        }
        let history: Value = self.get_history().await?.iter().map(summarize_checkpoint).collect();
        Ok(json!({"results": results, "history": history}))
    }

    /// Returns the outcome of `call` and the custom events that it streamed.
    async fn execute_call(&self, call: &Call) -> Result<(CallOutcome, Vec<String>)> {
        let graph = self.get_graph().await?;
        let create_config = |limit: &u32, user: &str| {
            RunnableConfig::thread(&self.thread).with_recursion_limit(*limit).with_value("user", user)
        };
        let run = match call {
            Call::Invoke { input, limit, user } => graph.invoke(to_update(input), create_config(limit, user)),
            Call::Continue { limit, user } => graph.proceed(create_config(limit, user)),
            Call::Resume { answers, limit, user } => {
                let open_interrupts = self.get_state().await?.interrupts;
                let mut answers_by_id = Vec::new();
                for (payload, answer) in answers {
                    let interrupt = open_interrupts.iter().find(|interrupt| interrupt.value == *payload);
                    let interrupt =
                        interrupt.with_context(|| format!("no open interrupt has the payload `{payload}`"))?;
                    answers_by_id.push((interrupt.id, answer));
                }
                graph.resume(Resume::from_iter(answers_by_id), create_config(limit, user))
            }
            Call::Fork { history_index, limit, user } => {
                let history = self.get_history().await?;
                let checkpoint = history
                    .get(*history_index)
                    .with_context(|| format!("the history has no checkpoint at index {history_index}"))?;
                graph.fork(checkpoint.checkpoint_id, create_config(limit, user))
            }
            Call::Update { values, as_node } => {
                graph.update_state_as(as_node, to_update(values), &self.thread).await?;
                return Ok((CallOutcome::Ok, Vec::new()));
            }
        };
        stream_to_end(run).await
    }

    async fn get_graph(&self) -> Result<Graph<ScenarioState>> {
        match &self.shared_graph {
            Some(graph) => Ok(graph.clone()),
            None => self.connection.compile(build_graph(&self.scenario.graph, &self.execution_log)?).await,
        }
    }

    async fn get_state(&self) -> Result<StateSnapshot<ScenarioState>> {
        self.get_graph().await?.get_state(&self.thread).await?.context("the thread does not exist")
    }

    async fn get_history(&self) -> Result<Vec<StateSnapshot<ScenarioState>>> {
        Ok(self.get_graph().await?.get_state_history(&self.thread).to_vec().await?)
    }
}

/// Returns the outcome of `run` and its custom events. Returns `Err` for an error that has no `CallOutcome`.
async fn stream_to_end(run: Run<ScenarioState>) -> Result<(CallOutcome, Vec<String>)> {
    let mut events = run.stream(StreamMode::Custom);
    let mut custom_events = Vec::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Custom { data, .. }) => custom_events.push(data.to_string()),
            Ok(_) => {}
            Err(Error::RecursionLimit(_)) => return Ok((CallOutcome::RecursionLimit, custom_events)),
            Err(Error::Conflict { .. }) => return Ok((CallOutcome::Conflict, custom_events)),
            Err(Error::Node { source, .. }) if source.is::<InjectedFailure>() => {
                return Ok((CallOutcome::Failed, custom_events));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok((CallOutcome::Ok, custom_events))
}

fn summarize_checkpoint(checkpoint: &StateSnapshot<ScenarioState>) -> Value {
    let state = &checkpoint.values;
    json!([checkpoint.step, checkpoint.source, collect_sorted(&checkpoint.next), state.total, state.log.len()])
}

fn to_update(spec: &UpdateSpec) -> ScenarioStateUpdate {
    ScenarioState::update().total(spec.total).log(spec.log.clone())
}

fn collect_sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}
