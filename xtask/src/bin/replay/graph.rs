//! Builds the graph that a scenario describes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;
use superstep::{Command, Graph, NodeError, RetryPolicy, Runtime, State, StateGraph, Target, get_config, send};

use crate::scenario::{GraphSpec, NodeSpec, RouteSpec, TargetSpec};

/// The state type of every scenario. Its field names are keys in the recorded traces.
#[derive(State, Clone, Default)]
pub(crate) struct ScenarioState {
    pub(crate) n: i64,
    #[reduce(sum)]
    pub(crate) total: i64,
    #[reduce(append)]
    pub(crate) log: Vec<String>,
    #[reduce(merge)]
    pub(crate) tags: BTreeMap<String, i64>,
}

/// Records the executions of node bodies outside the graph's state, to include executions that fail or pause.
#[derive(Clone, Default)]
pub(crate) struct ExecutionLog(Arc<Mutex<Executions>>);

#[derive(Default)]
struct Executions {
    /// The label of each execution since the last [`ExecutionLog::take_recent_labels`].
    recent_labels: Vec<String>,
    /// The number of executions of each label in the scenario.
    counts: HashMap<String, u32>,
}

impl ExecutionLog {
    /// Returns the labels of the tasks that ran since the previous call of this method.
    pub(crate) fn take_recent_labels(&self) -> Vec<String> {
        std::mem::take(&mut self.lock().recent_labels)
    }

    /// Records one execution of the task `label`, and returns its number of executions in the scenario so far.
    fn record_execution(&self, label: &str) -> u32 {
        let mut executions = self.lock();
        executions.recent_labels.push(label.to_owned());
        let count = executions.counts.entry(label.to_owned()).or_default();
        *count += 1;
        *count
    }

    fn lock(&self) -> MutexGuard<'_, Executions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The error that a node returns because of its `fails` setting. Any other node error fails the scenario.
#[derive(Debug, thiserror::Error)]
#[error("the scenario injected a failure")]
pub(crate) struct InjectedFailure;

pub(crate) fn build_graph(spec: &GraphSpec, execution_log: &ExecutionLog) -> Result<StateGraph<ScenarioState>> {
    let mut graph = StateGraph::new().interrupt_before(&spec.interrupt_before).interrupt_after(&spec.interrupt_after);
    for node in &spec.nodes {
        graph = add_node(graph, node, execution_log)?;
    }
    for (source, target) in &spec.edges {
        graph = graph.edge(source, target);
    }
    for (sources, target) in &spec.joins {
        graph = graph.join(sources, target);
    }
    for (source, route) in spec.routes.iter().cloned() {
        graph = graph.route(source, move |state, _| select_targets(&route, state));
    }
    Ok(graph)
}

fn add_node(
    graph: StateGraph<ScenarioState>,
    spec: &NodeSpec,
    execution_log: &ExecutionLog,
) -> Result<StateGraph<ScenarioState>> {
    let subgraph = match &spec.child {
        Some(child) => Some(build_graph(child, execution_log)?.compile()?),
        None => None,
    };
    let node = Arc::new(ScenarioNode { spec: spec.clone(), subgraph, execution_log: execution_log.clone() });
    let mut graph = if spec.is_worker {
        graph.worker(&spec.name, |argument, rt| async move { node.run_as_worker(argument, rt).await })
    } else {
        graph.node(&spec.name, |state, rt| async move { node.run_as_node(&state, rt).await })
    };
    if spec.is_deferred {
        graph = graph.configure(&spec.name, |options| options.defer());
    }
    if let Some(max_attempts) = spec.max_attempts {
        let retry = RetryPolicy::new(max_attempts).first_delay(Duration::ZERO).when(NodeError::is::<InjectedFailure>);
        graph = graph.configure(&spec.name, |options| options.retry(retry));
    }
    Ok(graph)
}

fn select_targets(route: &RouteSpec, state: &ScenarioState) -> Vec<Target> {
    let specs = if state.total < route.threshold { &route.then_targets } else { &route.else_targets };
    let to_target = |spec| match spec {
        TargetSpec::Node(name) => name.into(),
        TargetSpec::Send { worker, argument } => send(worker, argument),
    };
    specs.iter().cloned().map(to_target).collect()
}

/// The Rust equivalent of `create_node_body` in `xtask/conformance/oracle.py`.
struct ScenarioNode {
    spec: NodeSpec,
    subgraph: Option<Graph<ScenarioState>>,
    execution_log: ExecutionLog,
}

impl ScenarioNode {
    async fn run_as_node(&self, state: &ScenarioState, rt: Runtime) -> Result<Command<ScenarioState>, NodeError> {
        let label = &self.spec.name;
        let observed_state = format!("n{} t{} l{}", state.n, state.total, state.log.len());
        let remaining_steps = if rt.path().is_empty() { format!(" r{}", rt.remaining_steps()) } else { String::new() };
        let user: String = get_config()?.get("user")?;
        let log_line = format!("{label}@{} {observed_state}{remaining_steps} {user}", rt.step());
        self.run_body(label, log_line, state, rt).await
    }

    async fn run_as_worker(&self, argument: i64, rt: Runtime) -> Result<Command<ScenarioState>, NodeError> {
        let label = format!("{}#{argument}", self.spec.name);
        self.run_body(&label, format!("{label}@{}", rt.step()), &ScenarioState::default(), rt).await
    }

    async fn run_body(
        &self,
        label: &str,
        mut log_line: String,
        state: &ScenarioState,
        rt: Runtime,
    ) -> Result<Command<ScenarioState>, NodeError> {
        let spec = &self.spec;
        let execution_count = self.execution_log.record_execution(label);
        if spec.emits_event {
            rt.stream_writer().write(label.to_owned()).await;
        }
        if execution_count <= spec.failure_count {
            return Err(InjectedFailure.into());
        }
        for interrupt_index in 0..spec.interrupt_count {
            let answer: Value = rt.interrupt(format!("{label}?{interrupt_index}"))?;
            log_line += &format!(" {answer}");
        }
        if let Some(subgraph) = &self.subgraph {
            let output = subgraph.invoke(ScenarioState::update().total(state.total % 3), ()).await?.finished()?;
            log_line += &format!(" [{}]", output.log.join("; "));
        }

        let mut update = ScenarioState::update();
        update = if spec.overwrites_log { update.overwrite_log([log_line]) } else { update.log([log_line]) };
        if let Some(addend) = spec.addend {
            update = update.total(addend);
        }
        if spec.increments_n {
            update = update.n(state.n + 1);
        }
        if let Some(tag) = &spec.tag {
            update = update.tags([(tag.clone(), rt.step())]);
        }
        Ok(Command::new().update(update).goto(spec.goto.as_ref().map(|route| select_targets(route, state))))
    }
}
