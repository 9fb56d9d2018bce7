//! A run inside a task of another run. It is stored in the thread of that run.

use std::sync::Arc;

use superstep_checkpoint::log::{CheckpointSource, GraphState};
use uuid::Uuid;

use super::{
    cancellation::run_until_stopped,
    driver::Driver,
    request::Request,
    validate::{CallConfigs, ValidatedCall},
};
use crate::{
    END, Error, NodeName, Outcome, Result, START, State, TaskContext, Update,
    catch_panic::catch_panic,
    compiled::{CompiledGraph, Topology},
    context::{DurableCall, GraphSignature, Pause, RunScope, SubgraphIdentity, SubgraphTarget},
    engine::{
        record::{CheckpointBuilder, restore_pending_tasks, restore_position},
        step::{GraphRole, StepMachine},
    },
    recorder::{MemoryCheck, Recorder},
    stored_state::{decode_state, has_same_schema},
};

/// The call of a subgraph in its calling task.
pub(super) struct SubgraphCaller<S> {
    call: DurableCall,
    /// The state of the caller's graph, if the subgraph shares it.
    shared_state: Option<Arc<S>>,
}

impl<S: State> SubgraphCaller<S> {
    /// Registers the call of the graph that was added as the node of `task`.
    pub(super) fn for_node(task: TaskContext, subgraph: &Topology, shared_state: Option<Arc<S>>) -> Self {
        let graph_name = task.find_stored_graph_alias(&subgraph.graph_aliases).unwrap_or(&subgraph.name);
        Self { call: DurableCall::new(task.register_node_subgraph(graph_name)), shared_state }
    }

    /// Registers a call from the body of `task`, which is identified by its graph and its input.
    pub(super) fn for_request(
        task: TaskContext,
        graph: &Arc<CompiledGraph<S>>,
        configs: &CallConfigs,
        request: &Request<S>,
    ) -> Result<Self> {
        let subgraph = &graph.topology;
        let mut signature = None;
        let graph_name = task.find_stored_graph_alias(&subgraph.graph_aliases).unwrap_or(&subgraph.name);
        if graph_name == Topology::DEFAULT_NAME {
            let node_names =
                subgraph.nodes.iter().map(|node| node.name.as_str()).filter(|&name| name != START && name != END);
            signature = Some(GraphSignature::new(node_names, subgraph.aliases.keys().map(NodeName::as_str)));
        }
        // Other requests, and input that cannot be serialized, fail with their own errors when the call runs.
        let fingerprint_input = || match request {
            Request::Invoke(input) => catch_panic(|| input.fingerprint()).unwrap_or_default(),
            _ => Uuid::nil(),
        };
        let configurable = [&configs.explicit, &configs.bound].map(|config| config.settings().configurable.clone());
        let target = SubgraphTarget { graph: graph.clone(), configurable };
        let identity = SubgraphIdentity { graph_name, signature, target, fingerprint_input };
        Ok(Self { call: DurableCall::new(task.register_subgraph_call(identity)?), shared_state: None })
    }

    pub(super) fn task(&self) -> &TaskContext {
        &self.call.link().context
    }

    /// Derives the scope of the subgraph from the scope of the calling task.
    pub(super) fn derive_scope(&self) -> RunScope {
        let mut scope = RunScope::clone(self.task().run_scope());
        let settings = scope.config.settings_mut();
        settings.run_name = None;
        if let Some(configurable) = scope.inherited_configurable.take() {
            settings.configurable = configurable;
        }
        scope.path = scope.path.with(&self.task().node().into());
        if let Some(recorder) = &mut scope.recorder {
            recorder.enter_subgraph(self.task().position(), self.call.link().call_key.clone());
        }
        scope.task_id_seed = self.task().derive_id(&self.call.link().call_key);
        scope.result_memo = self.task().find_result_memo().cloned();
        scope
    }
}

/// Runs a subgraph call, and signals its exports or its pause to the calling task.
pub(super) async fn run_subgraph<S: State>(
    call: ValidatedCall<S>,
    request: Request<S>,
    caller: SubgraphCaller<S>,
) -> Result<Outcome<S>> {
    let (Request::Invoke(input), None) = (request, call.local.checkpoint_id) else {
        return Err(Error::Misuse(
            "a subgraph can only be invoked; call `resume`, `update_state` or `fork` on the root graph, or give this \
             graph its own checkpointer and thread id"
                .into(),
        ));
    };
    let SubgraphCaller { call: mut durable_call, shared_state } = caller;
    durable_call.start_subgraph().await?;
    let link = durable_call.link().clone();
    link.mark_effect();

    let cancellation = call.local.cancellation.clone();
    let deadline = call.local.deadline;
    let run = async {
        // The first checkpoints need no commit of their own: after a crash, the calling task repeats the call.
        let mut driver = start_subgraph(call, input, &link.context, shared_state)?;
        driver.update_stop_reason()?;
        let outcome = run_until_stopped(driver.run(), cancellation.as_ref(), deadline).await?;
        Ok((driver, outcome))
    };
    let (mut driver, outcome) = run.await.inspect_err(|error| durable_call.fail_subgraph(error))?;
    durable_call.end();
    match &outcome {
        Outcome::Finished(_) => link.forward_exports(driver.into_machine().into_exports()),
        Outcome::Paused(paused) => {
            let interrupts = paused.interrupts.iter().map(|interrupt| (link.sort_key.clone(), interrupt.clone()));
            link.context.signal_pause(Pause {
                subgraph_interrupts: interrupts.collect(),
                invalid_answer: driver.take_invalid_answer(),
                ..Pause::new(paused.reason)
            });
        }
    }
    Ok(outcome)
}

/// Continues the call from where an earlier run of the calling task left it, or starts it with `input`.
fn start_subgraph<S: State>(
    call: ValidatedCall<S>,
    input: S::Update,
    caller: &TaskContext,
    shared_state: Option<Arc<S>>,
) -> Result<Driver<S>> {
    let role = if shared_state.is_some() { GraphRole::SharedStateSubgraph } else { GraphRole::Subgraph };
    let mut state = shared_state;
    let mut checkpoints = CheckpointBuilder::new();
    let mut memory_step = None;

    if let (Some(recorder), Some(caller_recorder)) = (&call.scope.recorder, &caller.run_scope().recorder) {
        if let Some(stored) = recorder.read_graph(|graph| graph.filter(|graph| graph.checkpoint.is_some()).cloned())? {
            let recorder = recorder.clone();
            return continue_subgraph(call, input, role, &recorder, &stored);
        }
        let has_parent_schema =
            |parent: Option<&GraphState>| parent.is_some_and(|parent| has_same_schema::<S>(&parent.values));
        if role == GraphRole::SharedStateSubgraph && caller_recorder.read_graph(has_parent_schema)? {
            checkpoints.inherit_parent_values();
        }
        if let Some(name) = &call.graph.topology.memory_name {
            let memory = recorder.find_memory(name);
            if let Some(memory) = &memory {
                state = Some(decode_state(recorder.thread(), &memory.values)?);
                memory_step = Some(memory.step);
            }
            let caller = caller_recorder.get_task_address(caller.position().index);
            let check = MemoryCheck { name: name.clone(), loaded_step: memory_step, caller };
            checkpoints.inherit_memory::<S>(memory.as_ref(), check);
        }
    }

    let mut machine =
        StepMachine::new(call.graph.topology.clone(), call.machine_options(role), state.unwrap_or_default());
    if let Some(step) = memory_step {
        machine.restore_position(step, 0);
    }
    let mut driver = Driver::new(call.graph, call.scope, machine, checkpoints);
    driver.accept_input(input)?;
    Ok(driver)
}

/// Continues a call that the thread has `stored`.
fn continue_subgraph<S: State>(
    call: ValidatedCall<S>,
    input: S::Update,
    role: GraphRole,
    recorder: &Recorder,
    stored: &GraphState,
) -> Result<Driver<S>> {
    let state = decode_state(recorder.thread(), &stored.values)?;
    let mut machine = StepMachine::new(call.graph.topology.clone(), call.machine_options(role), state);
    restore_position(&mut machine, stored);
    // The latest checkpoint marks new input only if that input was rejected. The caller may now pass valid input.
    let needs_input = stored.checkpoint.as_ref().is_some_and(|latest| latest.source == CheckpointSource::Input);
    if !needs_input {
        restore_pending_tasks(&mut machine, recorder.thread(), stored)?;
    }
    let mut driver = Driver::new(call.graph, call.scope, machine, CheckpointBuilder::after::<S>(stored));
    if needs_input {
        driver.apply_input(input)?;
    }
    Ok(driver)
}
